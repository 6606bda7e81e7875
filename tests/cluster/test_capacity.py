import pytest

from swacal_ray.cluster.capacity import Nodes, Workers, size_workers
from swacal_ray.cluster.places import cluster_address
from swacal_ray.config.sections import Cluster
from swacal_ray.errors import InputError

HEAD = Nodes(cpus=0, gpus=0)


@pytest.mark.parametrize(
    ("settings", "nodes", "team", "copies"),
    [
        ({}, [Nodes(1, 0)], Workers(1, 1, False), 1),
        ({}, [Nodes(2, 0)], Workers(1, 2, False), 1),
        ({}, [HEAD, Nodes(1, 0, count=2)], Workers(2, 1, False), 1),
        ({}, [Nodes(64, 0)], Workers(2, 8, False), 4),
        ({"workers": 2}, [Nodes(2, 0)], Workers(2, 1, False), 1),
        ({"workers": 3}, [HEAD, Nodes(4, 0, count=2)], Workers(3, 2, False), 1),
        ({}, [Nodes(32, 4)], Workers(4, 2, True, decoders=6), 1),
        ({}, [Nodes(96, 8, count=8)], Workers(4, 2, True, decoders=8), 16),  # a batch of 64 feeds no more
        ({"workers": 1}, [HEAD, Nodes(96, 8, count=8)], Workers(1, 2, True, decoders=8), 64),
        ({}, [Nodes(2, 1)], Workers(1, 2, True, decoders=0), 1),
        ({"device": "cpu"}, [Nodes(8, 1)], Workers(1, 8, False), 1),
    ],
)
def test_the_workers_are_sized_to_the_cluster(settings, nodes, team, copies):
    assert size_workers(Cluster(**settings), 64, nodes, nodes) == team
    assert team.copies(nodes) == copies


def test_an_idle_autoscaling_cluster_is_asked_for_one_node_of_gpus():
    assert size_workers(Cluster(), 256, [HEAD], [HEAD, Nodes(48, 4, count=16)]) == Workers(4, 2, True, decoders=8)


@pytest.mark.parametrize(
    ("settings", "batch", "message"),
    [
        ({"workers": 9}, 64, "9 worker.* a CPU each, but there can be only 8"),
        ({"device": "gpu"}, 64, "a GPU each, but there can be only 0"),
        ({"workers": 4}, 7, "fewer than two images"),
    ],
)
def test_what_the_cluster_can_never_hold_is_refused(settings, batch, message):
    with pytest.raises(InputError, match=message):
        size_workers(Cluster(**settings), batch, [HEAD], [HEAD, Nodes(4, 0, count=2)])


@pytest.mark.parametrize("variable", ["", "local"])
def test_no_address_leads_to_a_stock_ray_on_this_machine(monkeypatch, variable):
    monkeypatch.setenv("RAY_ADDRESS", variable)
    assert (cluster_address(Cluster()), cluster_address(Cluster(address="head:6379"))) == (None, "head:6379")

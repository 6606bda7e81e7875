"""The files that describe a cluster, as far as they can be checked without a cloud."""

import re
import shlex

import yaml

from support import PROJECT, load_settings
from swacal_ray.cluster.autoscaler import worker_nodes
from swacal_ray.cluster.capacity import Nodes

TEXT = (PROJECT / "cluster.yaml").read_text()


def test_cluster_yaml_passes_rays_own_validation():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load(TEXT))
    validate_config(config)
    assert worker_nodes(config) == [Nodes(48, 4, count=8), Nodes(32, 0, count=4)]


def test_cluster_yaml_holds_no_secret_and_opens_no_port():
    config = yaml.safe_load(TEXT)
    assert not re.search(r"0\.0\.0\.0|::/0|secret|password|access_key", TEXT, re.IGNORECASE)
    assert config["provider"]["use_internal_ips"]
    for name, kind in config["available_node_types"].items():
        assert {"SecurityGroupIds", "IamInstanceProfile"} <= kind["node_config"].keys()
        assert ("InstanceMarketOptions" in kind["node_config"]) == (name != "head")


def test_the_kuberay_job_runs_a_valid_command():
    program, command, recipe, *words = shlex.split(
        yaml.safe_load((PROJECT / "jobs/rayjob.yaml").read_text())["spec"]["entrypoint"]
    )
    assert (program, command, load_settings(recipe, words).cluster.device) == ("swacal", "train", "gpu")


def test_rays_autoscaler_reads_the_kuberay_cluster_and_can_grow_to_the_jobs_workers():
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    spec = yaml.safe_load((PROJECT / "jobs/rayjob.yaml").read_text())["spec"]["rayClusterSpec"]
    config = _derive_autoscaling_config_from_ray_cr({"metadata": {"name": "a", "namespace": "b"}, "spec": spec})
    assert worker_nodes(config) == [Nodes(8, 1, count=4)]

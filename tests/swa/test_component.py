"""`swacal_ray.swa` in a loop of one's own."""

import io
import os
import re
import sys

import pytest
import torch
import torch.distributed as dist
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch import nn

from support import PROJECT
from swacal_ray import InputError, StorageError, SwacalError, swa
from swacal_ray.swa.world import World

INPUTS = torch.randn(40, 3, generator=torch.Generator().manual_seed(0))


def parts(place, total=40, **options):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))
    groups = [{"params": model[0].parameters()}, {"params": model[1:].parameters(), "lr": 0.01}]
    scheduler = swa.Scheduler(optimizer := torch.optim.SGD(groups, lr=0.1, momentum=0.9), total, **options)
    return model, optimizer, scheduler, swa.Snapshots(place, scheduler)


def train(model, optimizer, scheduler, snapshots, steps, inputs=INPUTS):
    rates = []
    for _ in range(steps):
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        rates.append([group["lr"] for group in optimizer.param_groups])
        optimizer.step()
        scheduler.step()
        snapshots.step(model)
    return rates


def test_each_group_decays_along_a_cosine_then_cycles_and_stays_at_the_floor(tmp_path):
    first, second = zip(*train(*parts(tmp_path, 12, start=0.5, cycles=2, floor=0.1), steps=14), strict=True)
    assert first[:6:2] == pytest.approx([0.1, 0.05 * (1 + 3**0.5 / 2), 0.075])
    assert first[6:] == pytest.approx([0.05, 0.03, 0.01, 0.05, 0.03, 0.01, 0.01, 0.01])
    assert second == pytest.approx([rate / 10 for rate in first])


@given(total=st.integers(40, 300), start=st.floats(0, 0.75), cycles=st.integers(2, 5))
def test_a_cycle_ends_exactly_at_each_minimum(total, start, cycles):
    optimizer, ends = torch.optim.SGD([torch.zeros(1)], lr=1), []
    scheduler = swa.Scheduler(optimizer, total, start, cycles)
    for _ in range(total):
        rate = optimizer.param_groups[0]["lr"]
        optimizer.step()
        scheduler.step()
        assert scheduler.ends_cycle == (rate == 0.005)
        ends.append(scheduler.ends_cycle)
    assert (sum(ends), ends[-1]) == (cycles, True)


@pytest.mark.parametrize("options", [{"total": 20}, {"cycles": 1}, {"start": 1}, {"floor": 2}])
def test_a_schedule_that_cannot_average_is_refused(tmp_path, options):
    with pytest.raises(InputError):
        parts(tmp_path, **options)


def test_the_average_is_the_mean_of_the_minima_with_the_statistics_of_the_loader(tmp_path):
    model, *_, snapshots = everything = parts(tmp_path)
    train(*everything, steps=40)
    swa.average(model, snapshots, [(INPUTS[:30], "labels"), [INPUTS[30:39]], INPUTS[39:]])
    assert [int(re.search(r"\d+", file.name)[0]) for file in sorted(tmp_path.iterdir())] == [32, 35, 37, 40]
    stored = torch.stack([load_file(file)["0.weight"] for file in tmp_path.iterdir()])
    assert not torch.equal(stored[0], stored[1])
    torch.testing.assert_close(model[0].weight, stored.mean(0))
    torch.testing.assert_close(model[1].running_mean, model[0](INPUTS[:39]).mean(0))
    assert (model.training, model[1].momentum) == (True, 0.1)


def test_frozen_batchnorm_stays_frozen_and_a_used_up_loader_is_refused(tmp_path):
    model, *_, snapshots = everything = parts(tmp_path)
    model[1].eval()
    train(*everything, steps=40)
    swa.average(model, snapshots, [INPUTS])
    assert (model[1].running_mean.tolist(), model[1].training) == ([0] * 4, False)
    with pytest.raises(InputError, match="no batch"):
        swa.average(model.train(), snapshots, iter(()))


def test_a_loop_that_resumes_inside_a_cycle_ends_with_the_same_bits(tmp_path):
    unbroken, first, second = parts(tmp_path / "unbroken"), parts(tmp_path / "broken"), parts(tmp_path / "broken")
    rates = train(*unbroken, steps=40)
    train(*first, steps=33)
    first[3].wait()
    torch.save([part.state_dict() for part in first[:3]], file := io.BytesIO())
    for part, state in zip(second, torch.load(io.BytesIO(file.getvalue())), strict=False):
        part.load_state_dict(state)
    assert train(*second, steps=7) == rates[33:]
    for model, *_, snapshots in (unbroken, second):
        swa.average(model, snapshots, [INPUTS])
    torch.testing.assert_close(second[0].state_dict(), unbroken[0].state_dict(), rtol=0, atol=0)


def test_snapshots_that_are_missing_or_of_another_training_are_not_averaged(tmp_path):
    train(*(whole := parts(tmp_path)), steps=40)
    whole[3].wait()
    train(*(cut := parts(tmp_path)), steps=36)
    with pytest.raises(SwacalError, match="ended after 36 of the scheduler's 40"):
        swa.average(cut[0], cut[3], [INPUTS])
    next(tmp_path.glob("*37*")).unlink()
    with pytest.raises(SwacalError, match=r"steps \[32, 35, 40\]"):
        swa.average(whole[0], whole[3], [INPUTS])


def test_a_place_that_cannot_be_written_fails_long_before_the_first_snapshot(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError):
        train(*parts(tmp_path / "file/below", total=10**6), steps=10**4)


def rank_of_two(rank, folder):
    dist.init_process_group("gloo", init_method=(folder / "meeting").as_uri(), rank=rank, world_size=2)
    model, optimizer, scheduler, snapshots = parts(folder / f"seen-by-{rank}")
    wrapped = torch.compile(nn.parallel.DistributedDataParallel(model), backend="eager")
    train(wrapped, optimizer, scheduler, snapshots, 40, INPUTS[rank::2])
    swa.average(wrapped, snapshots, INPUTS[:10].split(5) if rank else [INPUTS[10:]])
    torch.save(model.state_dict(), folder / f"{rank}.pt")
    dist.barrier()
    os._exit(0)  # Gloo's threads can abort an interpreter that is shutting down


@pytest.mark.ray
def test_under_ddp_the_first_rank_stores_plain_keys_and_all_end_with_one_model(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(rank_of_two, (tmp_path,), 2)
    model, (first, second) = parts(tmp_path)[0], (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    assert [file.parent.name for file in tmp_path.glob("seen-*/*")] == ["seen-by-0"] * 4
    model.load_state_dict(load_file(next(tmp_path.glob("seen-*/*"))))
    del first["1.num_batches_tracked"], second["1.num_batches_tracked"]
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first["1.running_mean"], (INPUTS @ first["0.weight"].T + first["0.bias"]).mean(0))


@pytest.mark.ray
@pytest.mark.parametrize("example", ["plain_loop", "with_lightning"])
def test_the_example_averages_four_snapshots(commands, example):
    output = commands.run(sys.executable, PROJECT / f"examples/{example}.py", "snapshots")
    assert float(re.search(r"Accuracy of the average: (\S+)", output)[1]) > 0.9
    assert len(list(commands.folder.glob("snapshots/*"))) == 4


def test_no_pass_on_a_gpu_takes_more_than_a_workers_share_of_the_batch():
    assert [World(0, 8, torch.device(kind)).pass_size(256) for kind in ("cuda", "cpu")] == [32, 256]

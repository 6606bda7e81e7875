from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import prepare, tiny
from swacal_ray.errors import InputError
from swacal_ray.run.graph import Graph
from swacal_ray.run.planning import plan_run
from swacal_ray.stages.train import Trunk, baseline, tail
from swacal_ray.swa.schedule import Cycles, Decay


def test_cycles_fall_in_a_line_and_start_again():
    cycles = Cycles(start=10, stop=16, count=2, peak_lr=0.5, floor_lr=0.1)
    assert [cycles.lr(step) for step in range(10, 16)] == pytest.approx([0.5, 0.3, 0.1, 0.5, 0.3, 0.1])
    assert cycles.snapshot_steps == (13, 16)


@given(start=st.integers(0, 500), count=st.integers(2, 20), spare=st.integers(0, 200))
def test_snapshots_are_exactly_the_minima_and_evenly_spread(start, count, spare):
    cycles = Cycles(start, start + 2 * count + spare, count, peak_lr=1, floor_lr=0.01)
    assert [step + 1 for step in range(start, cycles.stop) if cycles.lr(step) == 0.01] == list(cycles.snapshot_steps)
    assert (len(cycles.snapshot_steps), cycles.snapshot_steps[-1]) == (count, cycles.stop)
    lengths = [b - a for a, b in pairwise((start, *cycles.snapshot_steps))]
    assert max(lengths) - min(lengths) <= 1


def test_the_baseline_warms_up_and_then_follows_a_cosine_or_steps():
    cosine = Decay(0, 104, 104, base_lr=0.2, warmup=4)
    assert [cosine.lr(step) for step in (0, 3, 4, 54)] == pytest.approx([0.05, 0.2, 0.2, 0.1])
    steps = Decay(0, 30, 30, base_lr=1, drop_every=7)
    assert [steps.lr(step) for step in (6, 7, 14)] == pytest.approx([1, 0.1, 0.01])


@pytest.fixture
def plan(images, tmp_path):
    dataset = prepare(tiny(images, tmp_path))
    return lambda *words: plan_run(tiny(images, tmp_path, *words), dataset)


def test_cycle_settings_leave_the_trunk_and_the_baseline_alone(plan):
    one, other = plan(), plan("swa.shape=constant", "swa.cycle_epochs=1", "swa.peak_lr=0.5")
    assert (one.run, Trunk(one).key, baseline(one).key) == (other.run, Trunk(other).key, baseline(other).key)
    assert tail(one).key != tail(other).key
    assert {other.cycles.lr(step) for step in range(30, 40)} == {0.5}


def test_the_branches_are_equally_long_and_the_baseline_continues_the_trunks_curve(plan):
    run = plan()
    assert (Trunk(run).steps, baseline(run).steps, tail(run).steps) == (30, 10, 10)
    assert all(Trunk(run).schedule.lr(step) == baseline(run).schedule.lr(step) for step in range(40))


def test_settings_that_come_to_the_same_schedule_share_a_branch(plan):
    assert tail(plan("swa.cycle_epochs=0.9")).key == tail(plan("swa.cycle_epochs=1", "swa.start=0.76")).key


@pytest.mark.parametrize("word", ["seed=1", "train.lr=0.5", "swa.start=0.5", "model.dropout=0"])
def test_another_trunk_gets_another_name(plan, word):
    assert plan(word).run.name != plan().run.name


def test_cycles_too_short_to_fall_are_refused(plan):
    with pytest.raises(InputError, match=r"10 step.*too few for 20 cycles"):
        Graph(plan("swa.cycle_epochs=0.1"))


def test_a_small_data_set_gets_as_many_default_cycles_as_fit(plan):
    small = plan("swa.cycle_epochs=auto", "train.batch_size=64", "train.epochs=20")
    assert (tail(small).steps, small.cycles.count, small.settings.cycle_epochs) == (5, 2, 2.5)

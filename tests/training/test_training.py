import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from swacal_ray.networks.architecture import Architecture
from swacal_ray.networks.building import build
from swacal_ray.swa.batchnorm import evaluating
from swacal_ray.swa.world import World
from swacal_ray.training.acceleration import needs_sync_batchnorm, repays_compiling
from swacal_ray.training.augmentations.basic import Augmentation
from swacal_ray.training.batches import Batches
from swacal_ray.training.examples import InMemory, thinned
from swacal_ray.training.state import Optimization, TrainState
from swacal_ray.training.throughput import Throughput

PIXELS = torch.randint(256, (23, 8, 8, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
LABELS = torch.arange(23) % 3


def update(state, pixels, labels, lr):
    state.optimizer.param_groups[0]["lr"] = lr
    state.update(pixels, labels)


def steps(start, stop, size=5, rank=0, workers=1):
    batches = Batches(InMemory(PIXELS, torch.arange(23)), size, Augmentation(2, True), 0, World(rank, workers))
    return list(batches.between(start, stop))


def fresh_state(dropout=0.0, precision="auto", seed=0, compile=False):
    torch.manual_seed(seed)
    options = Optimization(batch_size=23, weight_decay=0.01, precision=precision, compile=compile)
    return TrainState(build(Architecture("small_cnn", 3, 8, dropout)), options, World())


@given(st.integers(-3, 3), st.integers(-3, 3), st.integers(0, 3))
def test_augmentation_equals_padding_with_a_mirror_and_cropping(down, right, flip):
    image = PIXELS[0].numpy()
    padded = np.pad(np.flip(image, [(), 1, 0, (0, 1)][flip]), ((3, 3), (3, 3), (0, 0)), mode="reflect")
    moved = Augmentation(3, True).apply(PIXELS[:1], torch.tensor([[down, right, flip]]))
    np.testing.assert_array_equal(moved[0], padded[3 - down : 11 - down, 3 - right : 11 - right])


def test_nothing_is_flipped_unless_asked():
    generator = np.random.default_rng(0)
    assert [set(column) for column in Augmentation(1, False).draw(generator, 200).T] == [{-1, 0, 1}, {-1, 0, 1}, {0}]
    assert set(Augmentation(0, True).draw(generator, 200)[:, 2]) == {0, 1}
    assert set(Augmentation(0, False, True).draw(generator, 200)[:, 2]) == {0, 2}


@given(size=st.integers(4, 23), workers=st.integers(1, 4), start=st.integers(0, 9))
def test_a_step_sees_the_same_batch_at_any_number_of_workers_and_from_any_start(size, workers, start):
    shares = zip(*(steps(start, 10, size, rank, workers) for rank in range(workers)), strict=True)
    for parts, (pixels, labels) in zip(shares, steps(0, 10, size)[start:], strict=True):
        assert torch.equal(torch.cat([part[0] for part in parts]), pixels)
        assert torch.equal(torch.cat([part[1] for part in parts]), labels)


def test_an_epoch_repeats_no_example_and_the_next_has_another_order():
    first, second = (torch.cat([labels for _, labels in steps(start, start + 4)]).tolist() for start in (0, 4))
    assert len(set(first)) == len(set(second)) == 20
    assert first != second


def test_updates_equal_those_of_a_plain_pytorch_loop():
    state, plain = fresh_state(), fresh_state().classifier
    optimizer = torch.optim.SGD(plain.parameters(), lr=0.02, momentum=0.9, weight_decay=0.01)
    for _ in range(3):
        update(state, PIXELS, LABELS, lr=0.02)
        optimizer.zero_grad()
        F.cross_entropy(plain(PIXELS), LABELS).backward()
        optimizer.step()
    torch.testing.assert_close(state.classifier.weights(), plain.weights())


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_a_restored_state_takes_the_same_next_step(precision):
    state, other = fresh_state(0.5, precision), fresh_state(0.5, precision, seed=1)
    for _ in range(4):
        update(state, PIXELS, LABELS, lr=0.01)
    assert state.settle()
    assert not torch.equal(state.classifier.weights()["7.weight"], other.classifier.weights()["7.weight"])
    other.restore(*state.capture())
    for one in (state, other):
        update(one, PIXELS, LABELS, lr=0.01)
    torch.testing.assert_close(other.capture()[0], state.capture()[0], rtol=0, atol=0)


def test_a_step_never_reads_a_value_back_from_the_device():
    class Reads(TorchDispatchMode):
        count = 0

        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            self.count += operation in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero.default)
            return operation(*args, **(kwargs or {}))

    state = fresh_state(0.5)
    with Reads() as reads:
        update(state, Augmentation(1, True).apply(PIXELS, torch.ones(23, 3, dtype=torch.int64)), LABELS, lr=0.1)
        assert reads.count == 0
        state.settle()
        assert reads.count > 0


def test_evaluation_turns_tf32_off_and_puts_everything_back():
    model = fresh_state().classifier
    with evaluating(model):
        assert (model.training, torch.backends.cudnn.conv.fp32_precision) == (False, "ieee")
        assert model(PIXELS).dtype == torch.float32
    assert (model.training, torch.backends.cudnn.allow_tf32) == (True, True)


@pytest.mark.parametrize(
    ("workers", "device", "pooled"), [(8, "cuda", True), (4, "cuda", False), (1, "cuda", False), (8, "cpu", False)]
)
def test_batchnorm_is_pooled_on_gpus_with_small_shares(workers, device, pooled):
    assert needs_sync_batchnorm(64, World(0, workers, torch.device(device))) is pooled


def test_the_pace_tells_waiting_for_data_from_working_on_it(monkeypatch):
    clock, pace = [0], Throughput()
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])

    def slow_batches():
        for wait in (100, 1, 2):  # the first also starts the decoders
            clock[0] += wait
            yield

    for _ in pace.timing(slow_batches()):
        clock[0] += 5
    assert pace == Throughput(steps=2, seconds=13, waiting=3)


@pytest.mark.cluster
def test_a_compiled_step_equals_a_plain_one_and_stores_the_same_keys():
    plain, compiled = (fresh_state(compile=compile) for compile in (False, True))
    for state in (plain, compiled):
        for _ in range(2):
            update(state, PIXELS, LABELS, lr=0.01)
        assert state.settle()
    assert compiled.capture()[0].keys() == plain.capture()[0].keys()
    numbers = [(one.classifier.weights(), one.optimizer.state_dict()["state"]) for one in (compiled, plain)]
    torch.testing.assert_close(*numbers, atol=1e-3, rtol=1e-3)
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1


@pytest.mark.parametrize(
    ("name", "device", "steps", "expected"),
    [
        ("timm/resnet50", "cuda", 10_000, True),
        ("timm/resnet50", "cuda", 500, False),
        ("timm/resnet50", "cpu", 10**6, False),
        ("my:net", "cuda", 10**6, False),
    ],
)
def test_only_long_gpu_runs_are_compiled_unasked(name, device, steps, expected, monkeypatch):
    monkeypatch.setattr("swacal_ray.training.acceleration._has_toolchain", lambda: True)
    assert repays_compiling(Architecture(name, 3, 8), 64, steps, World(device=torch.device(device))) is expected


def test_nothing_is_compiled_unasked_without_a_compiler(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert not repays_compiling(Architecture("timm/resnet50", 3, 8), 64, 10**6, World(device=torch.device("cuda")))


@pytest.mark.parametrize(("most", "counts"), [(10, [8, 2]), (1000, [16, 4])])
def test_the_curves_sample_keeps_each_class_in_proportion_and_with_its_own_pixels(most, counts):
    labels = (torch.arange(20) % 5 == 1).long()  # every second row would have none of them, or too many
    sample = thinned(InMemory(100 * labels + torch.arange(20), labels), most)
    (pixels,) = sample.read(np.arange(len(sample.labels)), 100)
    assert sample.labels.bincount().tolist() == counts
    assert torch.equal(pixels // 100, sample.labels)
    assert len(pixels.unique()) == len(pixels)

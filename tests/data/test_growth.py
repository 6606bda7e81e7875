"""What was held out stays so as the data grows."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runs import at_step, killed_at
from support import flip, make_images, plan_here, tiny
from swacal_ray.stages.train import Trunk

FRACTIONS = {"test": 0.1, "val": 0.1, "calib": 0.03}
USUAL = "data.exact_splits=auto"


def cut(examples, earlier):
    """As `(id, label, group, digest)`."""
    from swacal_ray.data.manifest import Example
    from swacal_ray.data.splits import cut_by_hash, find_units

    listed = [Example(name, "", "", label, group=group) for name, label, group, _ in examples]
    digests = [example[3] for example in examples]
    placed = cut_by_hash(
        listed, digests, find_units(listed, digests), FRACTIONS, 0, kept=[earlier.get(one) for one in digests]
    )
    return {digest: example.split for digest, example in zip(digests, placed, strict=True)}


def grown(generator, examples, count, groups, shares):
    for _ in range(count):
        name, label = f"{generator.integers(2**60):x}", str(generator.choice(len(shares), p=shares))
        if examples and not groups and generator.random() < 0.05:  # a copy
            _, label, _, digest = examples[generator.integers(len(examples))]
            examples.append((name, label, "", digest))
        else:
            examples.append((name, label, f"g{generator.integers(groups)}" if groups else "", name))
    return examples


@given(st.integers(0, 10_000), st.booleans(), st.integers(2, 12))
def test_nothing_held_out_ever_moves_into_train_and_every_class_is_present_where_it_can_be(seed, grouped, classes):
    generator, examples, earlier = np.random.default_rng(seed), [], {}
    shares = generator.dirichlet(np.ones(classes))
    for count in (60, 1, 5, 40, 600):
        groups = grouped * (len(examples) + count) // 2
        splits = cut(grown(generator, examples, count, groups, shares), earlier)
        assert not [digest for digest, split in earlier.items() if split != "train" and splits[digest] == "train"]
        assert len({(group, splits[digest]) for _, _, group, digest in examples if group}) == len(
            {group for _, _, group, _ in examples if group}
        )
        earlier = splits
        for label in {example[1] for example in examples}:
            units = {group or digest: splits[digest] for _, own, group, digest in examples if own == label}
            if len(units) >= (10 if grouped else 3):  # a group may be needed elsewhere for another class
                assert {"train", "val", "test"} <= set(units.values())
    sizes = Counter(splits.values())
    for split, fraction in FRACTIONS.items():
        assert sizes[split] / sizes.total() == pytest.approx(fraction, abs=0.07)


@given(st.integers(0, 10_000), st.booleans())
def test_with_enough_of_each_class_that_holds_even_where_no_earlier_run_is_known(seed, grouped):
    generator = np.random.default_rng(seed)
    examples = [e for e in grown(generator, [], 500, 400 * grouped, [0.5, 0.5]) if e[0] == e[3]]
    before = cut(examples[:400], {})
    assert before.items() <= cut(examples, {}).items()


def test_a_few_large_groups_leave_most_for_training_and_give_every_split_one():
    for first in range(100):
        examples = [(str(row), str(row % 2), f"{first}-{row // 10}", str(row)) for row in range(60)]
        sizes = Counter(cut(examples, {}).values())
        assert min(sizes["val"], sizes["test"]) >= 10, sizes
        assert sizes["train"] >= 20, sizes


def held_out(plan):
    return {(name, example) for name, split in plan.held_out.items() for example in split.ids}


def test_more_files_move_no_held_out_example_in_any_storage(tmp_path):
    data = make_images(tmp_path / "data", count=100)
    before = held_out(plan_here(tiny(data, tmp_path / "one", USUAL)))
    for file in sorted(data.glob("*/*"))[::2]:  # a new name moves nothing either
        shutil.copy(file, file.with_name(f"0-{file.name}"))
    for file in make_images(tmp_path / "more", count=3, seed=1).glob("*/*"):
        shutil.copy(file, data / file.parent.name / f"new-{file.name}")
    assert before <= held_out(plan_here(tiny(data, tmp_path / "other", USUAL)))


def test_a_new_file_in_each_group_moves_no_group(tmp_path):
    files = sorted(make_images(tmp_path, count=100).glob("*/*"))
    found = []
    for rows in (files[1::2], files):
        lines = [f"{file},{file.parent.name},{file.parent.name}{int(file.stem) // 2}" for file in rows]
        (tmp_path / "labels.csv").write_text("\n".join(["path,label,group", *lines]))
        found.append(held_out(plan_here(tiny("", tmp_path / "runs", USUAL, f"data.manifest={tmp_path}/labels.csv"))))
    assert found[0] <= found[1]


def test_an_exact_cut_is_kept_by_later_runs_and_a_run_keeps_its_own_when_it_is_moved(tmp_path):
    data, storage = make_images(tmp_path / "data", count=40), tmp_path / "runs"
    first = killed_at(tiny(data, storage), at_step(Trunk, 0))
    for file in make_images(tmp_path / "more", count=10, seed=1).glob("*/*"):
        shutil.copy(file, data / file.parent.name / f"new-{file.name}")
    second = killed_at(tiny(data, storage, "name=second"), at_step(Trunk, 0))
    assert held_out(first) < held_out(second)
    assert set(first.dataset.splits["train"].ids) < set(second.dataset.splits["train"].ids)

    shutil.copytree(storage / "second", tmp_path / "elsewhere/second")
    for harm in (lambda file: None, flip, Path.unlink):
        harm(tmp_path / "elsewhere/second" / second.dataset.cut.file)
        assert held_out(plan_here(tiny(data, tmp_path / "elsewhere", "name=second"))) == held_out(second)


def sizes(plan):
    return {name: len(split) for name, split in plan.dataset.splits.items()}


@pytest.mark.parametrize("part", ["train", "test"])
@pytest.mark.slow
def test_what_an_earlier_run_was_given_or_left_out_is_cut_as_if_it_were_new(tmp_path, part):
    for seed, split in enumerate(("train", "val", "test")):
        make_images(tmp_path / "data" / split, count=70, seed=seed)
    killed_at(tiny(tmp_path / "data", tmp_path / "runs", USUAL), at_step(Trunk, 0))
    for words in (["data.classes=ant,bee"], []):
        later = killed_at(tiny(tmp_path / "data" / part, tmp_path / "runs", USUAL, *words), at_step(Trunk, 0))
        assert held_out(later) == held_out(plan_here(tiny(tmp_path / "data" / part, tmp_path / "new", USUAL, *words)))


def test_groups_that_are_added_later_do_not_empty_the_training_split(tmp_path):
    rows = [f"{file},{file.parent.name},{file.stem[:2]}" for file in make_images(tmp_path, count=100).glob("*/*")]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,patient", *rows]))
    words = USUAL, f"data.manifest={tmp_path}/labels.csv"
    killed_at(tiny("", tmp_path / "runs", *words, "data.group_column=none"), at_step(Trunk, 0))
    grouped = plan_here(tiny("", tmp_path / "runs", *words))
    assert sizes(grouped) == sizes(plan_here(tiny("", tmp_path / "new", *words)))
    assert "The splits are cut anew" in grouped.dataset.notes[-1]

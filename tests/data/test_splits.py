from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.layouts import write_lines
from tinyasc.data.layouts.table import load_manifest
from tinyasc.data.manifest import Clip, build_manifest
from tinyasc.data.splits import split_clips
from tinyasc.errors import InputError


def manifest_of(labels, **columns):
    """Each clip is its own file and group unless `columns` say otherwise."""
    clips = [
        Clip(f"{row}.wav", f"{row}.wav", tuple(label), f"{row:03}")._replace(
            **{name: values[row] for name, values in columns.items()}
        )
        for row, label in enumerate(labels)
    ]
    return build_manifest(clips, name="set", source=Path("set.csv"))


def sides(split):
    return split.train, split.validation, split.test


def apart(values, split):
    sets = [set(np.asarray(values)[side]) for side in sides(split)]
    return sum(map(len, sets)) == len(set.union(*sets))


@given(
    sizes=st.lists(st.lists(st.integers(1, 9), min_size=4, max_size=9), min_size=2, max_size=4),
    seed=st.integers(0, 1000),
)
def test_groups_stay_whole_and_every_class_trains_and_tests(sizes, seed):
    rows = [
        ("abcd"[number], f"{number}-{group}")
        for number, groups in enumerate(sizes)
        for group, size in enumerate(groups)
        for _ in range(size)
    ]
    labels, groups = zip(*rows, strict=True)
    manifest = manifest_of(labels, group=groups)
    split = split_clips(manifest, seed=seed)
    assert sorted(np.concatenate(sides(split))) == list(range(len(rows)))
    assert apart(groups, split)
    assert manifest.targets[split.train].any(axis=0).all()
    assert manifest.targets[split.test].any(axis=0).all()


@given(sizes=st.lists(st.integers(1, 4), min_size=3, max_size=15), seed=st.integers(0, 1000))
def test_a_detector_holds_out_one_small_group_of_few_and_at_most_the_share_of_many(sizes, seed):
    groups = [*np.repeat(np.arange(len(sizes)), sizes), *range(100, 150)]
    manifest = manifest_of("a" * sum(sizes) + "b" * 50, group=list(map(str, groups)))
    split = split_clips(manifest, seed=seed, validation_share=0.1, detector=True)
    left = dict(enumerate(sizes))
    for side, most in ((split.test, 10), (split.validation, 4)):
        (group,) = {groups[row] for row in side if row < sum(sizes)}
        assert np.mean([*left.values()]) >= left.pop(group)
        assert 1 <= (side >= sum(sizes)).sum() <= most


def test_each_class_gives_about_its_share():
    manifest = manifest_of("a" * 4000 + "b" * 1000)
    shares = [
        manifest.targets[side].sum(axis=0) / [4000, 1000] for side in sides(split_clips(manifest))
    ]
    np.testing.assert_allclose(shares, [[0.64] * 2, [0.16] * 2, [0.2] * 2], atol=0.04)


def side_by_group(manifest, **options):
    groups, split = manifest.clips["group"], split_clips(manifest, **options)
    return {group: number for number, side in enumerate(sides(split)) for group in groups[side]}


@pytest.mark.parametrize("seed", range(5))
def test_a_recording_keeps_its_side_when_others_come_and_go(seed):
    manifest = manifest_of("abc" * 60)
    before = side_by_group(manifest, seed=seed)
    kept = np.random.default_rng(seed).permutation(180)[:150]
    assert side_by_group(manifest.select(kept), seed=seed).items() <= before.items()
    assert before.items() <= side_by_group(manifest_of("abc" * 70 + "d" * 3), seed=seed).items()


@given(sizes=st.lists(st.integers(3, 8), min_size=1, max_size=4), seed=st.integers(0, 1000))
def test_three_recordings_put_a_class_in_all_three_sets(sizes, seed):
    manifest = manifest_of("".join(name * size for name, size in zip("abcd", sizes, strict=False)))
    for side in sides(split_clips(manifest, seed=seed, validation_share=0.1)):
        assert manifest.targets[side].any(axis=0).all()


def test_a_recording_keeps_its_side_when_a_list_of_whole_paths_moves(tmp_path):
    tests = []
    for folder in (tmp_path / "here", tmp_path / "there"):
        rows = (f"{folder}/{take}.wav,{take % 2}" for take in range(40))
        tests.append(
            split_clips(load_manifest(write_lines(folder / "a.csv", ["file,label", *rows]))).test
        )
    assert tests[0].tolist() == tests[1].tolist()


def test_the_test_set_follows_only_the_seed():
    manifest = manifest_of("ab" * 25)
    test = split_clips(manifest, seed=1).test.tolist()
    without_validation = split_clips(manifest, seed=1, validation_share=0)
    assert (without_validation.test.tolist(), len(without_validation.validation)) == (test, 0)
    assert sorted(49 - split_clips(manifest.select(np.arange(50)[::-1]), seed=1).test) == test
    assert split_clips(manifest, seed=2).test.tolist() != test


@pytest.mark.parametrize("seed", range(5))
def test_copies_and_segments_of_a_file_stay_together(seed):
    paths, copies = np.arange(60) // 2, (np.arange(60) + 1) // 2 + np.arange(60) // 4 * 100
    manifest = manifest_of("a" * 32 + "b" * 28, path=[f"{path}.wav" for path in paths])
    split = split_clips(manifest, seed=seed, copies=copies)
    assert apart(paths, split)
    assert apart(copies, split)


def test_groups_can_part_the_one_long_file_of_a_class():
    labels = "a" * 10 + "b" * 10
    split = split_clips(manifest_of(labels, path=[f"{label}.wav" for label in labels]))
    assert [{labels[row] for row in side} for side in sides(split)] == [{"a", "b"}] * 3


def test_a_manifests_own_splits_are_kept():
    split = split_clips(manifest_of("aaabbb", split=["train", "validation", "test"] * 2))
    assert [side.tolist() for side in sides(split)] == [[0, 3], [1, 4], [2, 5]]


@pytest.mark.parametrize(("fold", "name"), [(None, "10"), ("2", "2"), ("02", "2"), (9, "9")])
def test_a_fold_is_the_test_set(fold, name):
    folds = np.array(["2", "9", "10"] * 8, object)
    split = split_clips(manifest_of("ab" * 12, fold=folds), fold=fold)
    assert split.test_fold == name
    assert split.test.tolist() == np.flatnonzero(folds == name).tolist()
    assert name not in folds[split.validation]


def test_rare_tags_stay_in_training():
    manifest = manifest_of(["ab", "a", "b"] * 10 + ["ac", "bd"])
    for seed in range(10):
        assert manifest.targets[split_clips(manifest, seed=seed).train].any(axis=0).all()


@pytest.mark.parametrize(
    ("manifest", "fold", "message"),
    [
        (manifest_of("ab"), None, "too few separate recordings to hold out a test set"),
        (manifest_of("ab" * 9), "1", "has no folds"),
        (manifest_of("ab", fold="12"), "7", "has the folds 1, 2"),
        (manifest_of("ab", fold="11"), "1", "no clips are left for training"),
    ],
)
def test_an_impossible_split_is_refused(manifest, fold, message):
    with pytest.raises(InputError, match=message):
        split_clips(manifest, fold=fold)

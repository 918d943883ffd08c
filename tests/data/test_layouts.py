import math
import shutil
import zipfile

import numpy as np
import pytest

from tests import layouts
from tinyasc.data.layouts.table import load_manifest
from tinyasc.data.splits import split_clips
from tinyasc.errors import InputError
from tinyasc.evaluation.data_check import check_data


@pytest.mark.parametrize(
    ("build", "name", "classes", "train_and_validation", "test"),
    [
        (layouts.tau2022, "tau2022", layouts.SCENES, 24, 9),
        (layouts.tau2019, "tau2019", layouts.SCENES, 12, 3),
        (layouts.esc50, "esc50", ("dog", "rain", "siren"), 24, 6),
        (layouts.esc10, "set", ("Dog bark", "Rain"), 16, 4),
        (layouts.speech_commands, "speech-commands-v2", layouts.WORDS, 15, 3),
        (layouts.audioset, "audioset", sorted(layouts.TAGS.values()), 18, 6),
        (layouts.arrays, "set", ("beach", "cafe/restaurant"), 8, 4),
        (layouts.class_folders, "set", ("cat", "dog"), 10, 2),
    ],
)
def test_a_layout_is_recognised_and_trainable(
    tmp_path, build, name, classes, train_and_validation, test
):
    build(tmp_path / "unzipped" / "set")
    result = check_data(tmp_path / "unzipped")
    sizes = {side: part["clips"] for side, part in result["splits"].items()}
    assert (result["data"], list(result["classes"])) == (name, list(classes))
    assert (sizes["train"] + sizes["validation"], sizes["test"]) == (train_and_validation, test)
    assert result["trainable"]
    assert result["multi_label"] == (name == "audioset")


def test_the_real_tau_lists_give_the_official_split(shared, tmp_path):
    with zipfile.ZipFile(shared / "data/tau/lists-2022.zip") as lists:
        lists.extractall(tmp_path)
    manifest = load_manifest(tmp_path)
    split = split_clips(manifest)
    assert (len(split.train) + len(split.validation), len(split.test)) == (139_620, 29_680)
    rows = (line.split("\t") for line in (tmp_path / "meta.csv").read_text().splitlines())
    facts = {filename: rest for filename, _, *rest in rows}
    locations, devices = np.array([facts[name] for name in manifest.clips["filename"]]).T
    assert (devices == manifest.clips["device"]).all()
    assert not set(locations[split.train]) & set(locations[split.validation])
    shares = manifest.targets[split.validation].sum(axis=0) / 13_962
    assert abs(shares.mean() - 0.2) < 0.04
    assert 0.05 < shares.min() < shares.max() < 0.35


def test_the_real_esc10_has_five_folds_that_keep_recordings_apart(shared):
    manifest = load_manifest(shared / "data/esc10")
    assert (manifest.name, len(manifest.classes)) == ("esc10", 10)
    assert manifest.clips["fold"].value_counts().tolist() == [80] * 5
    assert manifest.clips["group"].nunique() < 400
    assert manifest.clips.groupby("group")["fold"].nunique().max() == 1


def test_esc10_can_be_taken_from_esc50(tmp_path):
    manifest = load_manifest(f"esc10:{layouts.esc50(tmp_path)}")
    assert (manifest.classes, len(manifest)) == (("dog", "rain"), 20)
    assert load_manifest(manifest.source).fingerprint == manifest.fingerprint


def test_speech_commands_keeps_its_own_validation_speakers(tmp_path):
    manifest = load_manifest(layouts.speech_commands(tmp_path, ("no", "yes")))
    assert manifest.name == "speech-commands-v1"
    assert set(manifest.clips["group"][split_clips(manifest).validation]) == {"0a7c2a84"}


def test_audioset_cuts_whole_videos_only(tmp_path):
    manifest = load_manifest(layouts.audioset(tmp_path))
    clips = manifest.clips.set_index("group")
    assert clips.loc["-eval_00000", ["start", "end"]].tolist() == [3, 4]
    assert clips.loc["-eval_00001", ["start", "end"]].tolist() == [0, math.inf]
    tagged = manifest.targets[clips.index.get_loc("-eval_00001")]
    assert np.array(manifest.classes)[tagged].tolist() == ["Music", "Speech"]


def touched(folder, names):
    for name in names:
        layouts.write_lines(folder / name, [])
    return load_manifest(folder)


@pytest.mark.parametrize(
    ("train", "other", "split"),
    [
        ("Training/{}/", "test/{}/", "test"),
        ("Training_Set/{}/", "Validation_Set/{}/", "validation"),
        ("train data/{}/", "eval-split/{}/", "test"),
        ("trainset/{}/", "TestData/{}/", "test"),
        ("{}/train/", "{}/val/", "validation"),
        ("training/{}.id", "testing/{}.id", "test"),
    ],
)
def test_folders_that_name_sets_are_splits(tmp_path, train, other, split):
    names = [f"{each.format(label)}a.wav" for each in (train, other) for label in ("cat", "dog")]
    manifest = touched(tmp_path, names)
    assert manifest.classes == ("cat", "dog")
    assert (
        manifest.clips.set_index("filename")["split"][names].tolist() == ["train"] * 2 + [split] * 2
    )


def test_folders_that_name_folds_hold_the_classes(tmp_path):
    manifest = touched(tmp_path, ["fold01/cat/a.wav", "Fold_2/dog/b.wav"])
    assert (manifest.classes, manifest.folds) == (("cat", "dog"), ("1", "2"))


def test_a_folder_may_hold_two_classes_or_deny_one(tmp_path):
    folders = ("owl", "owl,frog", "owl, bat", "-owl", "-ve", "Bee, wasp", "1,5 kHz")
    manifest = touched(tmp_path, [f"{folder}/a.wav" for folder in folders])
    assert manifest.classes == ("-ve", "1,5 kHz", "Bee, wasp", "bat", "frog", "owl")
    assert manifest.targets.sum(axis=0).tolist() == [1, 1, 1, 1, 1, 3]
    assert manifest.negatives[["filename", "absent"]].values.tolist() == [["-owl/a.wav", ("owl",)]]


@pytest.mark.parametrize(
    "form",
    [
        "take{take}_{piece:03}",
        "take{take}-{next:02}",
        "{next:02}-take{take}",
        "dog_take{take}_{next}",
        "{place}_{piece:03}",
        "{place}-{next:02}",
        "{place}{next:03}",
        "dog_{place}_{piece:03}",
        "{place}/out{piece:03}",
        "{place}_chunk{piece}",
        "2024010{take}_053000_{piece:05}",
        "0.9{piece}1_{next}_{place}_{piece}.0s_{next}.0s",
        "dog.{place}.s{next}",
    ],
)
def test_pieces_of_a_recording_share_a_group(tmp_path, form):
    takes = {
        f"dog/{form.format(take=take, place=place, piece=piece, next=piece + 1)}.wav": take
        for take, place in enumerate(("yard", "park", "hall"))
        for piece in range(4)
    }
    clips = touched(tmp_path, [*takes, "cat/a.wav"]).clips[1:]
    assert clips.groupby(clips["filename"].map(takes))["group"].nunique().tolist() == [1, 1, 1]
    assert clips["group"].nunique() == 3


@pytest.mark.parametrize(
    "forms",
    [
        ["dog_{:03}"],
        ["dog_{:03}", "dog_bark_{:03}", "Dog growl-{:02}", "dog_howl_{:03}"],
        ["dog{:03}", "ZOOM{:04}"],
        ["REC_{:03}", "clip_{}"],
        ["{:03}", "{:02}-dog"],
        ["mic1_{:03}"],
        ["2024-01-{:02}", "2024-02-{:02}", "rec 2024-03-{:02}", "rec 2024-04-{:02}"],
        ["20240101_05{:02}00", "20240102_05{:02}00"],
    ],
)
def test_numbered_examples_stay_apart(tmp_path, forms):
    names = [f"dog/{form.format(count)}.wav" for form in forms for count in range(1, 6)]
    assert (
        touched(tmp_path, [*names, "cat/cat_000.wav", "cat/cat_001.wav"]).clips["group"].is_unique
    )


def test_pieces_stay_together_across_classes_and_show_a_leak_across_sets(tmp_path):
    sorted_by_ear = ["train/cat/take0_000.wav", "train/dog/take0_001.wav", "test/dog/take0_002.wav"]
    assert set(touched(tmp_path / "one", sorted_by_ear).clips["group"]) == {"take0"}
    counted_anew = [f"{side}/dog/take0_00{n}.wav" for side in ("train", "test") for n in (0, 1)]
    assert touched(tmp_path / "two", counted_anew).clips["group"].nunique() == 2


@pytest.mark.parametrize(("header", "groups"), [("file,label,note", 1), ("file,label,group", 2)])
def test_a_group_column_overrides_the_names(tmp_path, header, groups):
    rows = [f"take0_00{n}.wav,dog,take0_00{n}.wav" for n in (0, 1)]
    listed = layouts.write_lines(tmp_path / "list.csv", [header, *rows])
    assert load_manifest(listed).clips["group"].nunique() == groups


def test_a_class_may_be_called_train(tmp_path):
    assert load_manifest(layouts.class_folders(tmp_path, ("bus", "train"))).classes == (
        "bus",
        "train",
    )


def test_takes_of_one_recording_share_a_group(tmp_path):
    for name in ("dog/1-77-A.wav", "dog/1-77-B.wav", "dog/x.wav", "dog/x.flac", "cat/x.wav"):
        layouts.write_sound(tmp_path / name, seconds=0.1)
    assert load_manifest(tmp_path).clips["group"].tolist() == [
        "cat/x",
        "77",
        "77",
        "dog/x",
        "dog/x",
    ]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "no recordings"),
        (["a.wav"], "not in a subfolder for each class"),
        (["dog/a.wav", "Dog /b.wav"], "differ only in case"),
        (["train/a.wav", "test/b.wav"], "not in a class folder"),
        (["fold1/a.wav", "fold2/b.wav"], "folds, not classes"),
        (["audio/a.wav", "train.csv", "test.csv"], "give one of its lists"),
    ],
)
def test_a_folder_without_classes_is_refused(tmp_path, names, message):
    for name in names:
        layouts.write_lines(tmp_path / name, [])
    with pytest.raises(InputError, match=message):
        load_manifest(tmp_path)


def test_a_list_beside_class_folders_is_used_only_if_they_agree(tmp_path):
    layouts.class_folders(tmp_path, files=1)
    rows = ["file,label,group", "cat/0.wav,cat,garden"]
    layouts.write_lines(tmp_path / "labels.csv", [*rows, "dog/0.wav,dog,garden"])
    assert set(load_manifest(tmp_path).clips["group"]) == {"garden"}
    layouts.write_lines(tmp_path / "labels.csv", [*rows, "dog/0.wav,fox,garden"])
    with pytest.raises(InputError, match="give different labels"):
        load_manifest(tmp_path)


def test_what_a_folder_leaves_out_is_named(tmp_path, caplog):
    layouts.write_sound(layouts.class_folders(tmp_path) / "stray.wav")
    (tmp_path / "owl").mkdir()
    assert len(load_manifest(tmp_path)) == 12
    assert "stray.wav" in caplog.text
    assert "no class, in owl" in caplog.text


def test_the_fingerprint_follows_the_labels_not_the_place(tmp_path):
    original = load_manifest(layouts.class_folders(tmp_path / "here")).fingerprint
    moved = shutil.move(tmp_path / "here", tmp_path / "there")
    assert load_manifest(moved).fingerprint == original
    (moved / "cat" / "0.wav").rename(moved / "dog" / "9.wav")
    assert load_manifest(moved).fingerprint != original


@pytest.mark.parametrize(
    ("data", "message"),
    [("nowhere", "no such file"), ("", "no such file"), ("tau2022", "data download tau2022")],
)
def test_a_name_without_data_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        load_manifest(data)


def test_the_demo_set_stays_synthetic_when_copied(cli, tmp_path):
    outcome = cli("data", "download", "demo", "--to", tmp_path / "copy")
    demo, copy = load_manifest(), load_manifest(outcome.out.strip())
    assert demo.synthetic
    assert copy.synthetic
    assert copy.fingerprint == demo.fingerprint
    assert check_data()["problems"] == []

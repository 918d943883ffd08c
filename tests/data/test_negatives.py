import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests import layouts
from tinyasc.data.layouts.table import load_manifest
from tinyasc.data.negatives import load_negatives
from tinyasc.data.splits import SIDES, split_clips
from tinyasc.errors import InputError
from tinyasc.evaluation.data_check import check_data
from tinyasc.feature_cache.extraction import extract, extract_negatives
from tinyasc.feature_cache.problems import require_trainable
from tinyasc.settings.features import FeatureSettings

SETTINGS = FeatureSettings.parse({"sample_rate": 16000})


def sounds(folder, names, seconds=1.0):
    for name in names:
        layouts.write_sound(folder / name, 0, rate=16000, seconds=seconds)
    return folder


def annotated(folder, recordings, events):
    for name in recordings:
        sounds(folder, [f"{name}.wav"], seconds=3 * events)
        rows = [f"{3 * n + 1}\t{3 * n + 2}\tbell" for n in range(events)]
        layouts.write_lines(folder / f"{name}.txt", rows)
    return folder


ONE_CLASS = {
    "class folder": lambda top: sounds(top / "bell", [f"{n}.wav" for n in "abcde"]).parent,
    "flat folder": lambda top: sounds(top / "bell", [f"Recording {n}.wav" for n in range(5)]),
    "manifest": lambda top: layouts.write_lines(
        sounds(top, [f"{n}.wav" for n in "abcde"]) / "list.csv",
        ["file,label", *(f"{n}.wav,bell" for n in "abcde")],
    ),
    "five recordings": lambda top: annotated(top, "abcde", 1),
    "one recording": lambda top: annotated(top, "a", 5),
}


@pytest.mark.parametrize("layout", ONE_CLASS)
def test_five_clips_of_one_class_can_train_a_detector(tmp_path, layout):
    manifest = load_manifest(data := ONE_CLASS[layout](tmp_path))
    features = extract(manifest, SETTINGS)
    split = split_clips(manifest, copies=features.copies, detector=True)
    require_trainable(manifest, split, features, detector=True)
    sides = [getattr(split, side).tolist() for side in SIDES]
    assert manifest.classes == ("bell",)
    assert all(sides)
    assert sorted(np.concatenate(sides)) == list(range(5))
    assert split.parts_recordings == (layout == "one recording")
    assert check_data(data)["trainable"]


@pytest.mark.parametrize(
    "names",
    [
        ["dog1.wav", "dog2.wav", "cat1.wav"],
        ["1-11-A-0.wav", "1-12-A-0.wav", "1-13-A-7.wav"],
        ["1.wav", "2.wav", "3.wav", "labels.xlsx"],
    ],
)
def test_a_flat_folder_that_may_hold_several_classes_is_refused(tmp_path, names):
    for name in names:
        layouts.write_lines(tmp_path / "sounds" / name, [])
    with pytest.raises(InputError, match="subfolder for each class"):
        load_manifest(tmp_path / "sounds")


def test_negatives_come_from_any_depth_once_and_keep_a_speaker_together(tmp_path, notes):
    data = load_manifest(sounds(tmp_path / "bell", ["1.wav", "2.wav", "3.wav"]))
    sounds(
        tmp_path, ["a/b/7f_nohash_0.wav", "c/7f_nohash_1.wav", "19/5/19-5-1.wav", "19/6/19-6-1.wav"]
    )
    negatives = load_negatives([tmp_path, tmp_path / "a", tmp_path / "c/7f_nohash_1.wav"], data)
    assert negatives.clips["group"].value_counts().to_dict() == {"7f": 2, "reader 19": 2}
    assert "leaving out 3 that the data has" in notes.text
    assert not negatives.targets.any()
    assert extract(negatives, SETTINGS).facts["seconds"].sum() == 4


def test_a_list_of_negatives_needs_no_labels(tmp_path):
    rows = ["file;start;end", "a.wav;0,25;", "b.wav;;0,5"]
    listing = layouts.write_lines(sounds(tmp_path, ["a.wav", "b.wav", "c.wav"]) / "list.csv", rows)
    assert extract(load_negatives([listing]), SETTINGS).facts["seconds"].tolist() == [0.75, 0.5]


def test_bad_negatives_are_named(tmp_path):
    with pytest.raises(InputError, match="holds no recordings"):
        load_negatives([tmp_path])
    with pytest.raises(InputError, match="gone: no such"):
        load_negatives([tmp_path / "gone"])
    layouts.write_lines(tmp_path / "broken.wav", ["text"])
    with pytest.raises(InputError, match=r"broken\.wav"):
        extract_negatives(load_negatives([tmp_path]), SETTINGS)
    assert len(extract(load_negatives(), SETTINGS)) == 0
    data = load_manifest(layouts.class_folders(tmp_path / "sounds", ("bell", "noise"), files=1))
    with pytest.raises(InputError, match="keep negatives outside the data's folder"):
        load_negatives([tmp_path / "sounds" / "noise"], data)


def test_unreadable_silent_and_repeated_negatives_count_for_nothing(tmp_path, notes):
    shutil.copy(sounds(tmp_path, ["a.wav", "b.wav"]) / "a.wav", tmp_path / "copy.wav")
    soundfile.write(tmp_path / "muted.wav", np.zeros(8000), 8000)
    (tmp_path / "broken.wav").touch()
    kept, features = extract_negatives(load_negatives([tmp_path]), SETTINGS)
    assert [Path(path).name for path in kept.clips["path"]] == ["a.wav", "b.wav"]
    assert features.facts["seconds"].tolist() == [1, 1]
    assert "1 unreadable" in notes.text and "2 silent or repeated" in notes.text


def test_a_gap_is_on_the_side_of_its_recording(tmp_path):
    data = load_manifest(annotated(tmp_path / "data", "abcde", 2))
    split = split_clips(data)
    paths = [sounds(tmp_path / "more", ["x.wav"]), tmp_path / "data"]
    negatives = load_negatives(paths, data, split).clips
    for side in SIDES:
        theirs = negatives[negatives["split"] == side]
        assert set(theirs["path"]) == set(data.clips["path"][getattr(split, side)])
        assert (theirs["end"] - theirs["start"]).sum() == 2 * len(getattr(split, side))
    assert negatives["filename"][negatives["split"] == ""].tolist() == ["more/x.wav"]


def test_the_noise_of_speech_commands_is_negative(tmp_path):
    negatives = load_negatives((), load_manifest(layouts.speech_commands(tmp_path))).clips
    assert set(negatives["filename"].str.split("/").str[0]) == {"_background_noise_"}

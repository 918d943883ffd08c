import shutil

import numpy as np
import pytest
import soundfile

import tinyasc
from tests import layouts
from tests.tones import RATE, detector, tone, write, write_model
from tinyasc.data.layouts.table import load_manifest
from tinyasc.data.negatives import load_negatives
from tinyasc.data.splits import split_clips
from tinyasc.errors import InputError
from tinyasc.results.events import ScanResult


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model") / "tones.tflite", **detector())


@pytest.fixture
def night(tmp_path):
    sounds = ((("low",), 2), ((), 6), (("high",), 20), ((), 6), (("low",), 1), ((), 4))
    return write(tmp_path / "night.wav", tone(seconds=3), *(tone(*s, seconds=n) for s, n in sounds))


def test_the_clips_hold_the_sound_that_their_labels_name(model, night, tmp_path, cli):
    (tmp_path / "broken.wav").write_text("text")
    result = cli("scan", model, tmp_path, "-o", tmp_path / "review", "--json").json
    assert set(result) == ScanResult.__required_keys__
    assert (result["alarms"], result["left"], len(result["errors"])) == (3, 0, 1)
    original, clips = (soundfile.read(path)[0] for path in (night, tmp_path / "review/clips.wav"))
    rows = [line.split("\t") for line in (tmp_path / "review/clips.txt").read_text().splitlines()]
    assert [label for *_, label in rows] == ["low", "high", "low"]
    for (start, end, label), clip in zip(rows, result["clips"], strict=True):
        part = clips[round(float(start) * RATE) : round(float(end) * RATE)]
        assert np.array_equal(
            part, original[round(clip["events"][0]["start"] * RATE) :][: len(part)]
        )
        assert tinyasc.predict(part, model=model)["results"][0]["label"] == label
        assert len(part) <= 5 * RATE
    with pytest.raises(InputError, match="your corrections"):
        tinyasc.scan(model, night, output=tmp_path / "review")


def test_classes_take_turns_and_a_later_scan_goes_on(model, night, tmp_path, cli):
    rounds = [tinyasc.scan(model, night, output=tmp_path / name, most=2) for name in "abc"]
    labels = [sorted(clip["events"][0]["label"] for clip in each["clips"]) for each in rounds]
    assert labels == [["high", "low"], ["low"], []]
    assert [each["left"] for each in rounds] == [1, 0, 0]
    assert "nothing new" in cli("scan", model, night, "-o", tmp_path / "c").out
    assert not (tmp_path / "c").exists()


def test_near_misses_are_taken_too(night, tmp_path):
    model = write_model(tmp_path / "m.tflite", gain=0.3, **detector(thresholds=[0.5] * 3))
    peak = tinyasc.scan(model, night, output=tmp_path / "a/a")["clips"][0]["events"][0]["score"]
    write_model(model, gain=0.3, **detector(thresholds=[(1 + peak) / 2, 1, 1]))
    result = tinyasc.scan(model, night, output=tmp_path / "b/b")
    assert (result["alarms"], result["near_misses"], len(result["clips"])) == (0, 2, 2)


def annotated(folder):
    for name in "abcd":
        layouts.write_sound(folder / f"{name}.wav", 0, seconds=3)
        layouts.write_lines(folder / f"{name}.txt", ["1\t2\tlow"])


DATA = {
    "classes": lambda top: layouts.class_folders(top, ["low", "high"], files=4),
    "one class": lambda top: layouts.class_folders(top, ["low"], files=4),
    "flat": lambda top: [layouts.write_sound(top / f"{n}.wav", 0) for n in range(4)],
    "annotated": annotated,
}


@pytest.mark.parametrize("kept", [0, 1])
@pytest.mark.parametrize("layout", DATA)
def test_corrections_join_the_training_side_of_any_data(model, night, tmp_path, layout, kept):
    DATA[layout](data := tmp_path / "low")
    before = load_manifest(data)
    track = data / ("round 1" if kept else "low/1") / "clips.txt"
    tinyasc.scan(model, night, output=track.parent)
    layouts.write_lines(track, track.read_text().splitlines()[:kept])
    after = load_manifest(shutil.move(data, tmp_path / "moved/low"))
    assert (after.classes, len(after)) == (before.classes, len(before) + kept)
    old, new = split_clips(before), split_clips(after)
    assert new.train.tolist() == [*old.train, *range(len(before), len(after))]
    negatives = load_negatives((), after, new).clips
    assert len(negatives) == len(before.negatives) + 3 - kept
    assert set(negatives["split"][len(before.negatives) :]) == {"reviewed"}
    assert set(negatives["absent"]) == {before.classes}


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("clips.txt", "1\t2\tno", "'no' is none of the classes"),
        ("clips.txt", "100\t102\tlow", "after the end"),
        ("Labels 1.txt", "1\t2\tlow", "it needs just one"),
        ("clips.wav", "", "gone or edited"),
        ("tinyasc-scan.json", "{}", "damaged"),
    ],
)
def test_a_slip_in_a_review_is_named(model, night, tmp_path, file, text, cause):
    DATA["classes"](tmp_path / "data")
    tinyasc.scan(model, night, output=tmp_path / "data/review")
    (tmp_path / "data/review" / file).write_text(text)
    with pytest.raises(InputError, match=cause):
        load_manifest(tmp_path / "data")


def test_a_guess_is_rejected_though_its_clip_keeps_another(model, tmp_path, notes):
    path = write(tmp_path / "a.wav", tone("low", seconds=2), tone(seconds=1.8), tone("mid"))
    assert len(tinyasc.scan(model, path, output=tmp_path / "review")["clips"]) == 1
    assert not len(load_manifest(tmp_path / "review").negatives)
    assert "all 2 count as right" in notes.text
    layouts.write_lines(tmp_path / "review/clips.txt", ["0\t2\tlow"])
    (span,) = load_manifest(tmp_path / "review").negatives[["start", "end"]].to_numpy()
    assert span == pytest.approx([2.7, 4.8], abs=0.2)


def test_a_review_can_be_the_whole_data(model, night, tmp_path):
    tinyasc.scan(model, night, output=tmp_path / "review")
    assert tinyasc.evaluate(model, tmp_path / "review", events=True)["found"] == 3

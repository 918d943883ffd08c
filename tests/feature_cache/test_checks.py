import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr

from tests import layouts
from tinyasc.data.layouts.table import load_manifest
from tinyasc.data.splits import split_clips
from tinyasc.errors import InputError
from tinyasc.evaluation.data_check import check_data
from tinyasc.feature_cache.extraction import extract, feature_settings
from tinyasc.feature_cache.problems import require_trainable
from tinyasc.settings.training import TrainSettings
from tinyasc.training import preparation


@pytest.fixture
def data(tmp_path):
    return layouts.class_folders(tmp_path / "data")


def prepare(data, settings=None, **options):
    manifest = load_manifest(data)
    feature_set = extract(manifest, feature_settings(manifest, settings or {}))
    require_trainable(
        manifest, split_clips(manifest, copies=feature_set.copies), feature_set, **options
    )


def problems(data, **options):
    found = check_data(data, **options)["problems"]
    return {problem["kind"]: problem["items"] for problem in found}


def with_test_row(data, row):
    """All files of `data` train, from 0 to 0.5 s, and `row` is the test set."""
    names = sorted(path.relative_to(data) for path in data.glob("*/*.wav"))
    rows = [f"{name},{name.parent},train,{name},0,0.5" for name in names]
    return layouts.write_lines(data / "list.csv", ["file,label,split,group,start,end", *rows, row])


def test_counts_and_hours_by_class_split_and_device(tmp_path, cli):
    outcome = cli("data", "check", layouts.tau2022(tmp_path), "--json")
    result = outcome.json
    assert (outcome.status, result["clips"], result["problems"]) == (0, 33, [])
    assert result["classes"]["bus"] == {"clips": 11, "hours": pytest.approx(11 / 3600)}
    assert {name: part["clips"] for name, part in result["devices"].items()} == {
        "a": 15,
        "s1": 15,
        "s4": 3,
    }
    assert result["splits"]["test"]["clips"] == 9


def test_each_flawed_file_is_listed_and_none_stops_training(data):
    noise = np.random.default_rng(0).normal(0, 0.1, 44100)
    flawed = {
        "silent": 0 * noise,
        "silent too": 0 * noise + 0.01,
        "clipped": (20 * noise).clip(-1, 1),
        "short": noise[:441],
        "cut": noise,
        "antiphase": np.stack([noise, -noise], axis=1),
        "upsampled": soxr.resample(noise[:16000], 16000, 44100),
    }
    for name, samples in flawed.items():
        soundfile.write(data / "cat" / f"{name}.wav", samples, 44100)
    (data / "cat/cut.wav").write_bytes((data / "cat/cut.wav").read_bytes()[:50_000])
    soundfile.write(data / "dog/copy.flac", *soundfile.read(data / "dog/0.wav", dtype="int16"))
    assert problems(data, model="ascnet-m") == {
        "silent": ["cat/silent too.wav", "cat/silent.wav"],
        "clipped": ["cat/clipped.wav"],
        "very_short": ["cat/short.wav"],
        "cut_short": ["cat/cut.wav"],
        "cancelling": ["cat/antiphase.wav"],
        "duplicate": ["dog/0.wav", "dog/copy.flac"],
        "narrow": ["cat/upsampled.wav"],
    }
    assert check_data(data)["trainable"]


def test_a_check_goes_on_past_unreadable_files(data, cli):
    (data / "cat" / "[red]1.wav").touch()
    outcome = cli("data", "check", data)
    assert outcome.status == 1
    assert "12 clips" in outcome.out
    assert "[red]1.wav: no audio" in outcome.out


def test_a_check_survives_when_nothing_is_readable(tmp_path):
    listed = layouts.write_lines(tmp_path / "list.csv", ["file,label", "a.wav,x", "b.wav,y"])
    assert len(problems(listed)["unreadable"]) == 2


def test_one_sound_under_two_labels_is_pointed_out(data):
    shutil.copy(data / "cat" / "0.wav", data / "dog" / "same.wav")
    assert problems(data)["conflicting"] == ["cat/0.wav", "dog/same.wav"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("new.wav,cat,test,cat/0.wav,,", "1 test clip is in a group .* also in the"),
        ("copy.wav,cat,test,new,0,0.5", "1 test clip is audio that is also in the .*: copy.wav"),
        ("cat/0.wav,cat,test,new,0.4,1", "audio that is also in the .*: cat/0.wav from 0.4 s"),
        ("new.wav,owl,test,new,,", "classes without a training clip: owl"),
    ],
)
def test_what_would_make_the_score_wrong_stops_training(data, row, message):
    layouts.write_sound(data / "new.wav")
    shutil.copy(data / "cat" / "0.wav", data / "copy.wav")
    with pytest.raises(InputError, match=message):
        prepare(with_test_row(data, row))
    assert not check_data(data / "list.csv")["trainable"]


def test_separate_stretches_of_a_file_may_be_separate_groups(data):
    assert check_data(with_test_row(data, "cat/0.wav,cat,test,new,0.5,1"))["trainable"]


def test_a_leak_that_is_allowed_is_still_named(data, caplog):
    prepare(with_test_row(data, "cat/0.wav,cat,test,new,0,0.5"), allow_leaks=True)
    assert "audio that is also in the" in caplog.text


def test_only_an_official_split_may_leak_slightly(tmp_path):
    layouts.class_folders(tmp_path / "train", seconds=0.05)
    layouts.class_folders(tmp_path / "test", files=50, seconds=0.05)
    shutil.copy(tmp_path / "train/cat/0.wav", tmp_path / "test/cat/0.wav")
    manifest = load_manifest(tmp_path)
    feature_set = extract(manifest, feature_settings(manifest, {}))
    require_trainable(replace(manifest, official=True), split_clips(manifest), feature_set)
    with pytest.raises(InputError, match="1 test clip is audio"):
        require_trainable(manifest, split_clips(manifest), feature_set)


def test_ultrasound_stops_training_until_the_rate_fits(tmp_path):
    for label, tone in (("bat", 8), ("moth", 7.5)):
        for take in range(3):
            layouts.write_sound(
                tmp_path / label / f"{take}.wav", tone, tone, tone, seconds=0.3, rate=250_000
            )
    (problem,) = [each for each in check_data(tmp_path)["problems"] if each["stops_training"]]
    assert (problem["kind"], len(problem["items"])) == ("above_range", 6)
    assert "--sample-rate 192000 fits" in problem["message"]
    with pytest.raises(InputError, match="--sample-rate 192000"):
        prepare(tmp_path)
    assert check_data(tmp_path, sample_rate=192_000)["trainable"]


def test_the_real_bat_stops_the_check(shared, data):
    shutil.copy(shared / "layout-cases/ultrasound/bat.flac", data / "cat")
    assert problems(data)["above_range"] == ["cat/bat.flac"]
    assert not check_data(data)["trainable"]


def test_no_test_clip_shares_a_take_with_training(tmp_path):
    for take, piece in np.ndindex(6, 10):
        path = tmp_path / ("cat", "dog")[take % 2] / f"take{take}_{piece:03}.wav"
        layouts.write_sound(path, take % 2, seconds=0.3)
    assert [part["clips"] for part in check_data(tmp_path)["splits"].values()] == [20, 20, 20]
    manifest = load_manifest(tmp_path)
    takes, split = manifest.clips["filename"].str[:9], split_clips(manifest)
    assert not set(takes[split.test]) & set(takes[split.train])


def test_one_class_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs two classes; found: dog"):
        prepare(layouts.class_folders(tmp_path, ("dog",)))


def test_silence_alone_is_refused(data):
    for path in data.glob("*/*.wav"):
        soundfile.write(path, np.zeros(44100), 44100)
    with pytest.raises(InputError, match="every training clip is silent"):
        prepare(data)


def test_a_low_rate_throughout_trains_with_a_hint(tmp_path, caplog):
    prepare(layouts.class_folders(tmp_path, rate=16000))
    assert "--sample-rate 16000" in caplog.text


def test_a_low_rate_in_one_class_is_refused_until_all_are_heard_alike(data):
    layouts.class_folders(data, ("owl",), rate=16000)
    with pytest.raises(InputError, match=r"gives the label away: 'owl'.*--sample-rate 16000"):
        prepare(data)
    prepare(data, {"sample_rate": 16000})


def test_the_real_tut_arrays_are_trainable(shared):
    result = check_data(shared / "data/tut2016", fold="1")
    assert (result["clips"], len(result["classes"]), result["problems"]) == (1170, 15, [])


def test_a_small_class_may_have_only_low_rates_by_chance(tmp_path):
    rates = {"cat": [16000] + [44100] * 7, "dog": [16000, 44100] * 4, "owl": [16000] * 3}
    for label, each in rates.items():
        (tmp_path / label).mkdir()
        for index, rate in enumerate(each):
            noise = np.random.default_rng([index, *label.encode()]).normal(0, 0.1, rate // 2)
            soundfile.write(tmp_path / label / f"{index}.wav", noise, rate)
    assert check_data(tmp_path)["trainable"]


def test_the_check_is_of_the_features_and_the_split_that_train_takes(tmp_path):
    layouts.class_folders(tmp_path, files=20, seconds=0.3)
    layouts.class_folders(tmp_path, ("owl",), files=20, seconds=0.3, rate=32000)
    checked, prepared = check_data(tmp_path), preparation.prepare(TrainSettings(data=str(tmp_path)))
    assert checked["trainable"]
    assert checked["splits"]["validation"]["clips"] == len(prepared.split.validation) == 3
    assert not check_data(tmp_path, model="convsep")["trainable"]


def test_a_class_that_no_score_covers_is_pointed_out(data):
    layouts.class_folders(data, ("owl",), files=1)
    assert problems(data) == {"untested_class": ["owl"]}

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.special import logit

import tinyasc
from tinyasc.data.layouts.table import load_manifest
from tinyasc.errors import InputError
from tinyasc.evaluation.operating_point import choose_operating_point, unmeasured_point
from tinyasc.feature_cache.activity import activities
from tinyasc.feature_cache.extraction import extract
from tinyasc.feature_cache.feature_set import FeatureSet
from tinyasc.models.pretrained import read_pretrained
from tinyasc.runs import open_run
from tinyasc.settings.decision import Decision
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.metadata import Metadata, Normalisation
from tinyasc.settings.training import TrainSettings
from tinyasc.training import loop
from tinyasc.training.detector import half_across_a_room
from tinyasc.training.preparation import prepare
from tinyasc.training.start import SHIPPED

RATE = 16000


def hiss(seconds, random):
    return 0.003 * random.standard_normal(round(seconds * RATE))


def with_call(samples, at, random, rising=True):
    """A glide of a third of a second, from second `at`."""
    hertz = np.linspace(900, 1800, RATE // 3)[:: 1 if rising else -1] * random.uniform(0.95, 1.05)
    call = np.sin(2 * np.pi * np.cumsum(hertz) / RATE) * np.hanning(len(hertz))
    samples[round(at * RATE) :][: len(call)] += 0.2 * call
    return samples


def write(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE)
    return path


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """One class, a rising call. The negatives have falling ones, and `long-b` one that rises."""
    folder, random = tmp_path_factory.mktemp("home"), np.random.default_rng(0)
    for name in "abcdefghij":
        samples = with_call(hiss(3, random), random.uniform(0.2, 2.4), random)
        write(folder / "calls" / "rise" / f"{name}.wav", samples)
    for name in "abcdef":
        samples = hiss(65, random)
        for at in range(2, 64, 10):
            with_call(samples, at, random, rising=(name, at) == ("b", 32))
        write(folder / "negatives" / f"long-{name}.wav", samples)
    return folder


@pytest.fixture(scope="module")
def detector(home):
    options = {"epochs": 5, "batch_size": 8, "refit": False, "false_alarms": 3, "head_only": False}
    return tinyasc.train(home / "calls", negatives=home / "negatives", out=home / "run", **options)


def prepared(data, **options):
    return prepare(TrainSettings.from_options({"data": data, **options}))


def test_a_detector_of_one_class_fires_once_for_each_call_and_not_for_others(detector):
    random = np.random.default_rng(1)
    samples = hiss(20, random)
    for at, rising in ((2, True), (6, False), (10, True), (15, False)):
        with_call(samples, at, random, rising)
    model = tinyasc.export(detector["run"])["model"]
    (result,) = tinyasc.predict([write(Path("day.wav"), samples)], model=model, timeline=True)[
        "results"
    ]
    middles = [(each["start"] + each["end"]) / 2 for each in result["segments"]]
    assert middles == pytest.approx([2.17, 10.17], abs=0.3)
    classifier = tinyasc.Classifier(model)
    assert classifier.predict(hiss(2, random), RATE)["status"] == "unknown"
    point = classifier.metadata.operating_point
    assert point == open_run(detector["run"]).record.metadata.operating_point
    assert (point.false_alarms, point.negative_hours) == (3, pytest.approx(130 / 3600, abs=1e-3))


def test_without_negatives_the_last_layer_learns_against_usual_sound(home):
    run = open_run(tinyasc.train(home / "calls", negatives="none", epochs=8, refit=False)["run"])
    *body, kernel, bias = run.weights()
    shipped = read_pretrained(SHIPPED / "earnet-m.npz")
    for ours, theirs in zip(body, shipped.weights[:-2], strict=True):
        np.testing.assert_array_equal(ours, theirs)
    mean, spread = shipped.usual.mean @ kernel + bias, np.linalg.norm(shipped.usual.factor @ kernel)
    assert logit(run.record.metadata.operating_point.thresholds) > mean + 3.5 * spread
    random = np.random.default_rng(1)
    samples = with_call(hiss(12, random), 2, random)
    samples[6 * RATE : 7 * RATE] += 0.2 * np.sin(np.arange(RATE) * 2 * np.pi * 300 / RATE)
    samples[9 * RATE : 10 * RATE] *= 50
    model = tinyasc.export(run.folder)["model"]
    found = tinyasc.predict([write(Path("day.wav"), samples)], model=model, timeline=True)
    (event,) = found["results"][0]["segments"]
    assert event["start"] < 2.17 < event["end"]


def test_all_layers_learn_when_negatives_or_compression_call_for_it(home):
    def is_head_only(**options):
        return prepared(home / "calls", **options).record.recipe.head_only

    write(Path("night.wav"), hiss(16 * 60, np.random.default_rng(2)))
    assert is_head_only(negatives=home / "negatives")
    assert not is_head_only(negatives="night.wav")
    assert not any(is_head_only(**each) for each in ({"prune": 0.5}, {"start_from": "none"}))


def test_many_clips_without_negatives_are_mostly_heard_as_they_were_recorded():
    random = np.random.default_rng(7)
    for number in range(300):
        rising = bool(number % 2)
        write(Path(f"many/{rising}/{number}.wav"), with_call(hiss(1, random), 0.3, random, rising))
    recipe = prepared("many", task="detect", negatives="none").record.recipe
    assert (recipe.surroundings_share, recipe.mixup, recipe.head_only) == (0.3, 0, False)


def test_the_users_own_sound_among_the_negatives_is_listed(detector, home):
    first = pd.read_csv(home / "run" / "suspects.csv").iloc[0]
    assert first["file"].endswith("long-b.wav")
    assert first["seconds"] == pytest.approx(32.17, abs=0.5)


def test_an_interrupted_detector_resumes_to_the_same_model(small, home, monkeypatch):
    options = small | {"task": "detect", "epochs": 3, "negatives": home / "negatives/long-a.wav"}
    whole, write = open_run(tinyasc.train(**options)["run"]), loop.write_arrays

    def stopping(path, arrays):
        write(path, arrays)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "write_arrays", stopping)
        tinyasc.train(**options)
    assert open_run(tinyasc.train(**options)["run"]).digest() == whole.digest()


def test_held_out_negatives_are_whole_recordings_and_copies_of_clips_are_left_out(home, notes):
    shutil.copytree(home / "negatives", "more")
    shutil.copy(home / "calls" / "rise" / "a.wav", "more/copy.wav")
    found = prepared(home / "calls", negatives="more")
    learnt, held = (
        set(each.clips["filename"]) for each in (found.negatives, found.held_out_negatives)
    )
    assert (len(learnt), len(held), learnt & held) == (4, 2, set())
    assert "more/copy.wav" in notes.text


def test_one_long_recording_of_negatives_is_parted_in_time(home):
    write(Path("night.wav"), hiss(359, np.random.default_rng(2)))
    found = prepared(home / "calls", negatives="night.wav")
    assert found.held_out_negatives.hours * 3600 == pytest.approx(120, abs=1)
    pieces = pd.concat([found.negatives.clips, found.held_out_negatives.clips]).sort_values("start")
    assert pieces["start"].tolist()[1:] == pytest.approx(pieces["end"].tolist()[:-1])


def test_the_stretches_between_annotated_events_are_negatives_clear_of_them():
    random = np.random.default_rng(3)
    samples, times = hiss(100, random), np.arange(5, 100, 10)
    for at in times:
        with_call(samples, at, random)
    write(Path("garden/day.wav"), samples)
    Path("garden/day.txt").write_text("".join(f"{at}\t{at + 0.4}\trise\n" for at in times))
    found = prepared("garden")
    pieces = pd.concat([found.negatives.clips, found.held_out_negatives.clips])
    assert found.record.settings.task == "detect" and len(pieces) >= 6
    for start, end in zip(pieces["start"], pieces["end"], strict=True):
        assert ((times + 0.69 < start) | (times - 0.29 > end)).all()


def test_the_task_follows_the_data_unless_it_is_given(home):
    def task(data, **options):
        return prepared(data, **options).record.settings.task

    random = np.random.default_rng(6)
    for name in "abcde":
        write(Path(f"scenes/hiss/{name}.wav"), hiss(2, random))
        write(Path(f"scenes/rumble/{name}.wav"), np.convolve(hiss(2, random), np.ones(9)))
    assert task("scenes") == "classify"
    assert task("scenes", task="detect") == task("scenes", false_alarms=2) == "detect"
    shutil.copytree(home / "calls", "two")
    shutil.copytree("scenes/hiss", "two/hiss")
    assert task("two") == "detect"
    assert task("two", task="classify") == task("two", recipe="paper") == "classify"
    with pytest.raises(InputError, match="are for --task detect"):
        task("two", task="classify", negatives=home / "negatives")


def test_the_event_is_found_in_its_clip_and_a_steady_sound_is_all_of_it():
    random = np.random.default_rng(4)
    hum = 0.5 * np.sin(np.arange(4 * RATE) * 2 * np.pi * 100 / RATE)
    write(Path("set/call/a.wav"), with_call(hiss(4, random), 2.5, random))
    write(Path("set/hum/a.wav"), hum + hiss(4, random))
    manifest = load_manifest("set")
    call, steady = activities(
        extract(manifest, FeatureSettings(sample_rate=RATE)), manifest.targets
    )
    assert 2.35 < call.active.min() / 50 < 2.67 < call.active.max() / 50 < 3
    assert len(call.pauses) > 50 and np.abs(call.pauses / 50 - 2.67).min() > 0.6
    assert (len(steady.active), len(steady.pauses)) == (201, 0)


@pytest.mark.parametrize("own_sounds", [0, 6])
def test_thresholds_give_the_asked_rate_for_a_known_law(own_sounds):
    """Logits are exponential, so the level that so many windows an hour pass is a logarithm."""
    settings = FeatureSettings(sample_rate=RATE, bands=4, frames=1, stride=1, hop_length=8000)
    point = unmeasured_point(1).changed(smoothing=1)
    metadata = Metadata(
        labels=("a",),
        features=settings,
        normalisation=Normalisation(mean=(0,) * 4, std=(1,) * 4),
        decision=Decision(events=point),
    )
    frames = np.random.default_rng(5).exponential(size=(3 * 7200, 4)).astype(np.float32)
    frames[: 100 * own_sounds : 100] = 20
    negatives = FeatureSet(settings, frames, np.array([0]), np.array([len(frames)]), pd.DataFrame())
    choice = choose_operating_point(lambda x: x[:, 0, 0], metadata, negatives, 1)
    for rate, (threshold,) in choice.point.curve[2:-1]:
        assert logit(threshold) == pytest.approx(np.log(7200 / rate), abs=0.8)
    assert set(np.arange(own_sounds) * 50) <= set(choice.alarms["seconds"].round())


def test_every_second_held_out_negative_gets_an_echo_and_noise():
    settings = FeatureSettings(sample_rate=RATE, bands=4)
    frames = np.full((3, 100, 4), -20, np.float32)
    frames[:, 10:20] = 0
    starts, lengths = np.array([200, 100, 0]), np.full(3, 100)
    heard = half_across_a_room(FeatureSet(settings, frames.reshape(-1, 4), starts, lengths, None))
    first, second, third = (heard.frames[start:][:100] for start in heard.starts)
    np.testing.assert_array_equal([first, third], frames[:2])
    before, burst, after = (np.exp(second[at : at + 3]).mean() for at in (5, 17, 20))
    assert burst > after > 2 * before and 0.005 < before < 0.3

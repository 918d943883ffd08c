import numpy as np
import pytest

import tinyasc
from benchmarks.frontend import agreement
from benchmarks.listener import Listener
from tests.references import YAMNET
from tests.tones import BANDS, MEAN, STD, tone, tone_network, write, write_model
from tinyasc.attachment import attach
from tinyasc.audio.recordings import read_audio
from tinyasc.compiler.library import compile_library
from tinyasc.errors import InputError
from tinyasc.tflite.metadata import read_metadata
from tinyasc.tflite.reader import read_graph

TONES = {"labels": list(BANDS), "sample_rate": 16000, "bands": 16, "mean": MEAN, "std": STD}
SCENES = "airport bus metro metro_station park public_square shopping_mall street_pedestrian"
DCASE = {"sample_rate": 44100, "bands": 40, "spectrum": "magnitude", "window": "hamming"}
DCASE |= {"floor": 2.2e-16, "unit_peak": True}


@pytest.fixture
def bare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bare.tflite").write_bytes(tone_network())
    return tmp_path / "bare.tflite"


def answer(model, audio):
    return tinyasc.predict(audio, model=model)["results"][0]


def test_the_command_gives_the_answers_of_an_export(bare, cli, tmp_path):
    given = "--labels low,mid,high --sample-rate 16000 --bands 16 --mean -9 --std 4"
    assert "3 labels; 16 bands by 51 frames" in cli("attach", bare, *given.split()).out
    assert "exists; name it with -o" in cli("attach", bare, *given.split()).err
    sound = write(tmp_path / "a.wav", tone("high"))
    ours, exported = (answer(model, sound) for model in ("bare-attached.tflite", write_model(bare)))
    assert ours["probabilities"] == pytest.approx(exported["probabilities"], rel=1e-12)


def test_decibels_are_a_change_of_scale(bare):
    in_db = {"mean": MEAN * 4.342945, "std": [STD * 4.342945] * 16, "decibels": True}
    found = read_metadata(read_graph(attach(bare, **TONES | in_db)["model"])).normalisation
    np.testing.assert_allclose([found.mean, found.std], [[MEAN] * 16, [STD] * 16], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\ufefflow\r\nmid, or so\r\n\r\n high \r\n"),
        ("a.txt", "0 low\n1 mid, or so\n2 high"),
        ("a.csv", 'index,mid,display_name\n0,/m/1,low\n1,/m/2,"mid, or so"\n2,/m/3,high\n'),
    ],
)
def test_label_files(bare, tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert attach(bare, **TONES | {"labels": name})["labels"] == ["low", "mid, or so", "high"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"labels": "a,b"}, "2 labels, but its network gives 3"),
        ({"labels": "a,b,a"}, "'a' is given twice"),
        ({"labels": None}, "give the --labels"),
        ({"bands": 40}, "not a spectrogram of 40 bands"),
        ({"frames_first": True}, "network takes"),
        ({"multi_label": True}, "SOFTMAX decides"),
        ({"mean": [1, 2]}, "2 numbers for 16 bands"),
        ({"std": 0}, "greater than 0"),
        ({"like": "other.tflite"}, "takes no others"),
    ],
)
def test_what_cannot_be_right_is_refused(bare, changes, cause):
    with pytest.raises(InputError, match=cause):
        attach(bare, **TONES | changes)
    assert list(bare.parent.iterdir()) == [bare]


def test_a_square_input_needs_its_order(bare):
    bare.write_bytes(tone_network(frames=16))
    with pytest.raises(InputError, match="--frames-first or --bands-first"):
        attach(bare, **TONES)
    assert attach(bare, **TONES, frames_first=False)["features"]["frames"] == 16


def test_features_outside_the_inputs_range_get_a_note(bare):
    assert not attach(bare, **TONES, output="a.tflite")["notes"]
    assert "check --spectrum" in attach(bare, **TONES, decibels=True)["notes"][0]


def test_a_reworked_network_takes_the_metadata_of_its_original(bare, tmp_path):
    original = write_model(tmp_path / "original.tflite", gain=2)
    copy = attach(bare, like=original)["model"]
    assert read_metadata(read_graph(copy)) == read_metadata(read_graph(original))


def test_a_network_with_state_is_refused(shared, bare):
    with pytest.raises(InputError, match="keeps state"):
        attach(shared / "models/microwakeword_okay_nabu.tflite", **TONES)


def test_evaluate_takes_an_attached_file(bare, tmp_path):
    for label in BANDS:
        write(tmp_path / "data" / label / "a.wav", tone(label))
    assert (
        tinyasc.evaluate(attach(bare, **TONES)["model"], data=tmp_path / "data")["clip_accuracy"]
        == 1
    )


def test_the_dcase_baseline_in_python_and_in_c(shared, tmp_path):
    labels = [*SCENES.split(), "street_traffic", "tram"]
    source, model = shared / "models/dcase2022_baseline.tflite", tmp_path / "a.tflite"
    assert not attach(source, labels=labels, output=model, **DCASE)["notes"]
    clips = sorted((shared / "data/tau").glob("*/*.wav"))
    right = [answer(model, clip)["label"] == clip.name.split("-")[0] for clip in clips]
    assert sum(right) >= 5  # of 8, where chance gives 0.8
    found = agreement(read_graph(model), clips)
    assert (found["same_label"], found["largest_feature_difference"]) == (1, 1)


def test_yamnet_hears_a_dog_in_python_and_in_c(shared, tmp_path):
    folder, model = shared / "models", tmp_path / "a.tflite"
    result = attach(
        folder / "yamnet.tflite", labels=folder / "yamnet_labels.txt", output=model, **YAMNET
    )
    assert (result["multi_label"], result["frames_first"], result["notes"]) == (True, True, [])
    clip = min((shared / "data/esc10").glob("*[dD]og*/5-*.ogg"))
    python = answer(model, clip)
    assert "Dog" in python["labels"]
    graph = read_graph(model)
    listener = Listener(compile_library(graph, target="portable").files, read_metadata(graph))
    heard = listener.hear((read_audio(clip, 16000) * 32767).round().astype("i2"))
    scores = heard["scores"][heard["label"] != -1].mean(axis=0)
    assert scores[result["labels"].index("Dog")] == pytest.approx(
        python["probabilities"]["Dog"], abs=0.05
    )

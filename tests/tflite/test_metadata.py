import hashlib
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.tones import FEATURES, tone, tone_metadata, tone_network, write, write_model
from tinyasc.audio.logmel import log_mel
from tinyasc.audio.mel import mel_tables
from tinyasc.errors import InputError
from tinyasc.tflite.metadata import find_metadata, read_metadata, with_metadata
from tinyasc.tflite.reader import parse_graph
from tinyasc.tflite.verdict import check_graph
from tinyasc.tflite.writer import pack_model, unpack_model


def with_raw_metadata(raw):
    model = unpack_model(with_metadata(tone_network(), tone_metadata()))
    text, tables, checksums = (model.buffers[entry.buffer] for entry in model.metadata)
    text.data = raw
    checksums.data = hashlib.sha256(raw + bytes(tables.data)).hexdigest().encode() + b"0" * 64
    return parse_graph(pack_model(model), "m.tflite")


def test_metadata_returns_as_written_and_replaces_the_old():
    metadata = tone_metadata(labels=["NA", "007", 'caf\u00e9/"x"'])
    content = with_metadata(with_metadata(tone_network(), tone_metadata()), metadata)
    assert read_metadata(parse_graph(content)) == metadata
    assert content == with_metadata(tone_network(), metadata)


def test_weights_stay_aligned():
    content = with_metadata(tone_network(), tone_metadata())
    weights = [t.data.tobytes() for t in parse_graph(content).tensors if t.nbytes > 16]
    assert [content.index(stored) % 16 for stored in weights] == [0]


def test_a_foreign_file():
    graph = parse_graph(tone_network(), "other.tflite")
    assert find_metadata(graph) is None
    with pytest.raises(InputError, match=r"other\.tflite: has no labels"):
        read_metadata(graph)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 99, "novelty": 1}, "format version 99 is newer"),
        ({"format_version": None}, "no format version"),
        ({"labels": ["a", "b"]}, "2 labels, but its network gives 3"),
        ({"features": FEATURES.changed(frames=40).model_dump()}, "16 bands by 40 frames"),
        ({"normalisation": {"mean": [0], "std": [1]}}, "does not have 16 bands"),
    ],
)
def test_metadata_that_cannot_be_right(changes, cause):
    graph = with_raw_metadata(json.dumps(tone_metadata().model_dump() | changes).encode())
    with pytest.raises(InputError, match=rf"m\.tflite: .*{cause}"):
        read_metadata(graph)


@pytest.mark.parametrize("raw", [b"\xff\xfe\x00", b"{", b"[" * 100_000, b"[]"], ids=range(4))
def test_metadata_that_is_no_json_object(raw):
    with pytest.raises(InputError, match="damaged"):
        read_metadata(with_raw_metadata(raw))


def test_a_flipped_bit_anywhere_is_an_error():
    content = with_metadata(tone_network(), tone_metadata())
    tables = mel_tables(FEATURES).packed
    inside = range(content.index(tables) + 8, content.index(tables) + len(tables) - 8)
    for place in (place for place in range(len(content)) if place not in inside or not place % 50):
        damaged = bytearray(content)
        damaged[place] ^= 1 << place % 8
        with pytest.raises(InputError):
            find_metadata(parse_graph(damaged))


@pytest.mark.parametrize(
    ("old", "new"), [(b":-70", b":-30"), (b'version":2', b'version":1'), (b"_sha256", b"_sha257")]
)
def test_check_refuses_changed_metadata_too(old, new):
    content = with_metadata(tone_network(), tone_metadata())
    with pytest.raises(InputError, match="metadata changed after export"):
        check_graph(parse_graph(content.replace(old, new)))


def test_format_1_opens_and_is_rewritten_as_the_newest():
    graph = parse_graph((Path(__file__).parents[1] / "stored/v1/model.tflite").read_bytes())
    old = read_metadata(graph)
    new = read_metadata(parse_graph(with_metadata(graph.content, old)))
    assert (old.format_version, new.format_version) == (1, 2)
    assert new.changed(format_version=1) == old


def test_the_filters_in_the_file_are_the_ones_in_use():
    other = FEATURES.changed(fmax=4000)
    carrying = tone_metadata(features=FEATURES.with_tables(mel_tables(other).packed))
    metadata = read_metadata(parse_graph(with_metadata(tone_network(), carrying)))
    features = pickle.loads(pickle.dumps(metadata.changed(background="low"))).features
    samples = tone("mid")
    np.testing.assert_array_equal(
        log_mel(samples, features.changed(stride=3)), log_mel(samples, other)
    )


def test_predict_does_not_import_librosa(tmp_path, monkeypatch):
    files = write_model(tmp_path / "m.tflite"), write(tmp_path / "a.wav", tone("mid"))
    monkeypatch.setenv("TINYASC_CACHE", str(tmp_path / "empty"))
    script = (
        "import sys, tinyasc; result = tinyasc.predict(sys.argv[2], model=sys.argv[1])\n"
        "print(result['results'][0]['label'], 'librosa' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, *files]) == b"mid False\n"


def test_one_changed_weight_is_noticed():
    content = bytearray(with_metadata(tone_network(), tone_metadata()))
    weights = max(parse_graph(content).tensors, key=lambda tensor: tensor.nbytes)
    content[content.index(weights.data.tobytes()) + 7] ^= 1
    with pytest.raises(InputError, match="weights changed after export"):
        read_metadata(parse_graph(content))
    assert check_graph(parse_graph(content))["passes"]

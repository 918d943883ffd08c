import subprocess
import sys

import librosa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.references import YAMNET, librosa_log_mel
from tinyasc.audio import mel
from tinyasc.audio.logmel import log_mel, log_mel_blocks
from tinyasc.audio.mel import mel_bank
from tinyasc.audio.recordings import Recording, read_audio
from tinyasc.audio.windows import WindowStream, window_blocks, window_levels, window_starts
from tinyasc.errors import InputError
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.model import PRETRAINED_MODEL, ModelSettings

DEFAULT = FeatureSettings()
NOISE = np.random.default_rng(0).normal(0, 0.1, 300_000).astype(np.float32)


def test_a_second_is_51_frames_of_64_bands():
    assert log_mel(NOISE[:44100], DEFAULT).shape == (51, 64)


@pytest.mark.parametrize(
    "given_settings",
    [
        {},
        YAMNET,
        {"sample_rate": 16000, "bands": 40, "window": "hamming"},
        {"sample_rate": 32000, "window_length": 3072, "hop_length": 500, "bands": 256},
        {"window_length": 1001, "fft_size": 1200, "bands": 33, "fmin": 50, "fmax": 9000},
        {"window_length": 512, "hop_length": 2000, "bands": 1, "floor": 1e-5},
    ],
)
def test_equals_librosa(given_settings):
    settings = FeatureSettings(**given_settings)
    np.testing.assert_allclose(
        log_mel(NOISE, settings), librosa_log_mel(NOISE, settings), atol=1e-3
    )


def test_equals_librosa_from_real_files(shared):
    paths = [*(shared / "data/tau").glob("*/*.wav"), *(shared / "data/esc10").glob("*/5-*1-A.ogg")]
    assert len(paths) > 8
    for path in paths:
        expected = librosa_log_mel(librosa.load(path, sr=44100)[0], DEFAULT)
        np.testing.assert_allclose(log_mel(read_audio(path, 44100), DEFAULT), expected, atol=1e-3)


def test_a_short_recording_is_filled_with_silence():
    padded = np.pad(NOISE[:441], (0, 44100 - 441))
    np.testing.assert_allclose(
        log_mel(NOISE[:441], DEFAULT), librosa_log_mel(padded, DEFAULT), atol=1e-3
    )


@given(
    length=st.integers(0, 3000),
    cuts=st.lists(st.integers(0, 3000), max_size=30),
    window=st.integers(33, 64),
    hop=st.integers(5, 150),
    live=st.booleans(),
)
def test_blocks_of_any_sizes_give_the_same_frames(length, cuts, window, hop, live):
    settings = FeatureSettings(
        sample_rate=1000, window_length=window, hop_length=hop, bands=4, frames=7
    )
    pieces = log_mel_blocks(np.split(NOISE[:length], sorted(cuts)), settings, live=live)
    expected = librosa_log_mel(np.pad(NOISE[:length], (0, 1000)), settings)[
        : max(7, 1 + length // hop)
    ]
    np.testing.assert_allclose(np.concatenate(list(pieces)), expected, atol=1e-3)


def test_a_live_frame_does_not_wait_for_later_blocks():
    blocks = iter([NOISE[:882], NOISE[882:]])
    assert len(next(log_mel_blocks(blocks, DEFAULT, live=True))) == 1
    assert len(list(blocks)) == 1


@given(
    extra=st.integers(0, 100),
    frames=st.integers(1, 30),
    stride=st.integers(1, 45),
    cuts=st.lists(st.integers(0, 130), max_size=10),
)
def test_streamed_windows_are_the_regular_ones(extra, frames, stride, cuts):
    settings = FeatureSettings(bands=1, frames=frames, stride=stride)
    rows = np.arange(frames + extra, dtype=np.float32)[:, None]
    starts, windows = zip(*window_blocks(np.split(rows, sorted(cuts)), settings), strict=True)
    expected = window_starts(len(rows), settings)
    assert np.concatenate(starts).tolist() == expected.tolist()
    assert (np.concatenate(windows)[..., 0] == expected[:, None] + np.arange(frames)).all()


@pytest.mark.parametrize(
    ("count", "starts"), [(51, [0]), (55, [0]), (76, [0, 25]), (151, [0, 50, 100])]
)
def test_a_tail_earns_a_window_flush_with_the_end(count, starts):
    assert window_starts(count, DEFAULT).tolist() == starts


def test_a_full_scale_sine_is_at_minus_3_db():
    sine = np.sin(2 * np.pi * 2000 * np.arange(44100) / 44100).astype(np.float32)
    assert window_levels(log_mel(sine, DEFAULT), DEFAULT) == pytest.approx(-3, abs=0.2)


@pytest.mark.parametrize("seconds", [0.1, 0.5, 1, 1.31, 3])
@pytest.mark.parametrize(
    "given", [{}, {"sample_rate": 32000, "window_length": 1024}, {"hop_length": 320}]
)
def test_a_dc_offset_is_no_sound(given, seconds):
    settings = FeatureSettings(**given)
    frames = log_mel(np.full(round(seconds * settings.sample_rate), 0.01, np.float32), settings)
    windows = frames[window_starts(len(frames), settings)[:, None] + np.arange(settings.frames)]
    assert window_levels(windows, settings).max() < -80


def test_empty_bands_are_refused():
    with pytest.raises(InputError, match="of 256 mel bands would be empty"):
        mel_bank(FeatureSettings(window_length=256, bands=256))


@given(
    cuts=st.lists(st.integers(0, 9000), max_size=40),
    rate=st.sampled_from([2000, 3000, 1234]),
    stereo=st.booleans(),
)
def test_pushed_chunks_give_the_windows_of_the_whole(cuts, rate, stereo):
    settings = FeatureSettings(sample_rate=2000, bands=8, stride=17)
    noise = np.pad(NOISE[:8800], (200, 0))  # soxr drops what rings before the first sample
    samples = np.stack([noise, noise / 2], axis=1) if stereo else noise
    stream, found = WindowStream(settings, rate=rate), []
    for chunk in np.split(samples.copy(), sorted(cuts)):
        found.append(stream.push(chunk))
        chunk[:] = 9  # as a sound card reuses its buffer
    found.append(stream.finish())
    whole = Recording(samples, 2000, rate=rate)
    expected = list(window_blocks(log_mel_blocks(whole, settings), settings))
    for ours, theirs in zip(zip(*found, strict=True), zip(*expected, strict=True), strict=True):
        np.testing.assert_allclose(np.concatenate(ours), np.concatenate(theirs), atol=0.01)
    assert stream.condition.seconds == whole.condition.seconds
    assert stream.condition.spread == pytest.approx(whole.condition.spread, rel=1e-4)


def test_a_pushed_window_comes_with_its_last_sample():
    stream = WindowStream(DEFAULT)
    assert not len(stream.push(NOISE[: 44100 + 881])[0])
    assert stream.push(NOISE[:1])[0].tolist() == [0]


@pytest.mark.parametrize("chosen", [{}, ModelSettings(model=PRETRAINED_MODEL).features_with({})])
def test_the_default_tables_are_shipped_and_are_librosas(chosen):
    """To renew one, delete it, run `features`, and copy it from `mel/` in the cache."""
    settings = FeatureSettings.parse(chosen)
    stored = (mel.SHIPPED / mel.tables_name(settings)).read_bytes()
    ours, theirs = (mel._unpacked(each, settings) for each in (stored, mel._from_librosa(settings)))
    for name in ("edges", "window", "filters"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7)


def test_only_the_first_start_imports_librosa(tmp_path, monkeypatch):
    monkeypatch.setenv("TINYASC_CACHE", str(tmp_path))
    script = (
        "import sys, tinyasc.audio.mel as m\n"
        "print(m.mel_bank(m.FeatureSettings(bands=40)).sum(), 'librosa' in sys.modules)"
    )
    starts = [subprocess.check_output([sys.executable, "-c", script]).split() for _ in range(2)]
    assert starts == [[starts[0][0], b"True"], [starts[0][0], b"False"]]


def test_a_damaged_cache_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("TINYASC_CACHE", str(tmp_path))
    expected = mel_bank(FeatureSettings(fmin=7))
    (path,) = tmp_path.glob("mel/*")
    path.write_bytes(path.read_bytes()[:-9])
    np.testing.assert_array_equal(mel_bank(FeatureSettings(fmin=7, frames=9)), expected)


@pytest.mark.parametrize("value", [10**20, -(10**20), 10**400])
def test_no_setting_takes_a_huge_number(value):
    for name in FeatureSettings.model_fields:
        with pytest.raises(InputError, match=name):
            FeatureSettings.parse({name: value})


def test_the_highest_rate_works():
    settings = FeatureSettings.parse({"sample_rate": 768_000})
    assert log_mel(NOISE, settings).shape == (51, 64)

"""The window and the mel filters behind a frame, for Python and for the generated C.

librosa defines them. Importing it takes seconds, so a .tflite file carries its own, those of the
default settings come in `tables/`, and those of other settings are kept in the cache folder.
"""

import hashlib
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from tinyasc.errors import InputError
from tinyasc.files import cache_folder, write_whole
from tinyasc.settings.features import FeatureSettings

SHIPPED = Path(__file__).with_name("tables")
"""Copies of the cache's files for the settings of `features` and of the default network."""


@dataclass(frozen=True, eq=False)
class MelTables:
    """`packed` is the first three arrays, little-endian and one after another, through zlib."""

    edges: np.ndarray  # (bands + 2,) float64 Hz: band i rises from edge i and ends at i + 2
    window: np.ndarray  # (window_length,) float32
    filters: np.ndarray  # (bands, fft_size // 2 + 1) float32
    packed: bytes
    level_weights: np.ndarray  # (bands,) from mel powers, or squared magnitudes, to a mean square


def mel_tables(settings: FeatureSettings) -> MelTables:
    """The tables that came with `settings`, or else librosa's."""
    return _tables(settings, settings.tables)


def band_edges(settings: FeatureSettings) -> np.ndarray:
    return mel_tables(settings).edges


def mel_bank(settings: FeatureSettings) -> np.ndarray:
    return mel_tables(settings).filters


def level_weights(settings: FeatureSettings) -> np.ndarray:
    return mel_tables(settings).level_weights


def _level_weights(
    settings: FeatureSettings, edges: np.ndarray, window: np.ndarray, filters: np.ndarray
) -> np.ndarray:
    heights = 2 / (edges[2:] - edges[:-2]) if settings.mel_norm == "slaney" else 1
    weights = 2 / (heights * settings.fft_size * np.square(window, dtype=float).sum())
    if settings.spectrum == "magnitude":
        weights = weights / filters.sum(axis=1)
    # Bands that a converter's DC offset leaks into count for nothing, or silence could seem loud.
    clear_of_dc = edges[:-2] >= 1.9 * settings.sample_rate / settings.window_length
    clear_of_dc[-1] = True
    return (weights * clear_of_dc).astype(np.float32)


@lru_cache(maxsize=16)
def _tables(settings: FeatureSettings, carried: bytes | None) -> MelTables:
    if carried:
        return _unpacked(carried, settings)
    path = cache_folder() / "mel" / tables_name(settings)
    for stored in (SHIPPED / path.name, path):
        with suppress(OSError, InputError):
            return _unpacked(stored.read_bytes(), settings)
    packed = _from_librosa(settings)
    with suppress(OSError):  # a read-only cache only makes the next start slower
        write_whole(path, packed)
    return _unpacked(packed, settings)


def tables_name(settings: FeatureSettings) -> str:
    key = settings.model_dump_json(exclude={"hop_length", "floor", "frames", "stride"})
    return hashlib.sha256(key.encode()).hexdigest()[:24]


def _from_librosa(settings: FeatureSettings) -> bytes:
    import librosa

    scale: dict = {"fmin": settings.fmin, "fmax": settings.fmax, "htk": settings.mel_scale == "htk"}
    edges = librosa.mel_frequencies(settings.bands + 2, **scale)
    bins = librosa.fft_frequencies(sr=settings.sample_rate, n_fft=settings.fft_size)
    inside = np.searchsorted(bins, edges[2:] - 1e-6) - np.searchsorted(bins, edges[:-2] + 1e-6)
    if empty := int((inside < 1).sum()):
        raise InputError(
            f"{empty} of {settings.bands} mel bands would be empty with fft_size "
            f"{settings.fft_size}; use fewer bands or a larger FFT"
        )
    filters = librosa.filters.mel(
        sr=settings.sample_rate,
        n_fft=settings.fft_size,
        n_mels=settings.bands,
        norm="slaney" if settings.mel_norm == "slaney" else None,
        **scale,
    )
    window = librosa.filters.get_window(settings.window, settings.window_length)
    parts = edges.astype("<f8"), window.astype("<f4"), np.abs(filters).astype("<f4")
    return zlib.compress(b"".join(part.tobytes() for part in parts))


def _unpacked(packed: bytes, settings: FeatureSettings) -> MelTables:
    layout = np.dtype(
        [
            ("edges", "<f8", (settings.bands + 2,)),
            ("window", "<f4", (settings.window_length,)),
            ("filters", "<f4", (settings.bands, settings.fft_size // 2 + 1)),
        ]
    )
    try:
        (record,) = np.frombuffer(zlib.decompress(packed), layout)
    except zlib.error, ValueError:
        raise InputError("damaged: the mel filters do not fit the feature settings") from None
    edges, window, filters = (record[name].copy() for name in ("edges", "window", "filters"))
    return MelTables(
        edges, window, filters, packed, _level_weights(settings, edges, window, filters)
    )

"""The front end's declarations and sources, from a file's metadata."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tinyasc.audio import condition
from tinyasc.audio.microphone import TAP_BITS, plan_chain
from tinyasc.audio.windows import edge_frames, shortest_tail
from tinyasc.compiler.ctext import c_float, render
from tinyasc.compiler.frontend.floating import float_tables
from tinyasc.compiler.frontend.integer import integer_tables
from tinyasc.decision.answers import TIE, thresholds
from tinyasc.decision.events import least_sums, pause_samples
from tinyasc.errors import InputError
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.metadata import Metadata
from tinyasc.settings.microphone import Microphone

RING_SLACK_MS = 40  # a chunk of 20 ms, and as long again for the feature task to get to it

_TEMPLATES = Path(__file__).parent / "templates"
_TABLES = {"float": float_tables, "integer": integer_tables}
_FULL_SCALE = 32768
_MOST_SAMPLES = 1 << 29  # the C counts them in 32 bits
_LIMITS = {
    "full_scale": round(condition.FULL_SCALE * _FULL_SCALE),
    "one_clipped_in": round(1 / condition.CLIPPED_SHARE),
    "quiet_peak": round(condition.QUIET_PEAK * _FULL_SCALE),
    "offsets": [round(offset * _FULL_SCALE) for offset in condition.OFFSETS],
}


class _Stored(NamedTuple):
    """The C type in which the stream keeps frames, which runs from `-half` to `half - 1`."""

    type: str
    half: int
    one: int = 0  # if not 0, what stands for 1; else they are kept as the network takes them


def _stored(metadata: Metadata) -> _Stored:
    if metadata.normalisation.unit_peak:
        return _Stored("int16_t", 1 << 15, 512)
    return _Stored("int8_t", 128)


def ring_samples(features: FeatureSettings, *, busy_ms: int = 0) -> int:
    """Samples in a ring that loses none when features have to wait `busy_ms` for the network."""
    waiting = features.sample_rate * (RING_SLACK_MS + busy_ms) / 1000
    return features.window_length + math.ceil(waiting)


def front_end_header(
    metadata: Metadata, *, name: str, arithmetic: str = "float", mic: Microphone | None = None
) -> str:
    """Declarations that go into `name`.h, after those of the network."""
    values = _values(metadata, arithmetic, mic)
    return f"#include <stddef.h>\n\n{render(_TEMPLATES, 'header.h', name=name, **values)}"


def front_end_sources(
    metadata: Metadata,
    *,
    name: str,
    scale: float,
    zero_point: int,
    logits_scale: float,
    arithmetic: str = "float",
    mic: Microphone | None = None,
) -> dict[str, str]:
    """File names and their text. `scale` and `zero_point` are those of the network's input."""
    features, values = metadata.features, _values(metadata, arithmetic, mic)
    files = {f"{name}_labels.c": render(_TEMPLATES, "labels.c", name=name, **values)}
    if features.source == "arrays":
        return files
    _require_possible(features)
    if metadata.is_detector:
        values["least_sums"] = least_sums(metadata, logits_scale)
        values["pause_samples"] = pause_samples(metadata)
    points = features.fft_size // 2
    files[f"{name}_audio.c"] = render(
        _TEMPLATES,
        "audio.c",
        name=name,
        **values,
        **_TABLES[arithmetic](metadata, *_band_factors(metadata, scale, zero_point)),
        rotations=-1j * np.exp(-1j * np.pi * np.arange(1, points // 2 + 1) / points),
        limits=_LIMITS,
        tap_bits=TAP_BITS,
        scale=scale,
        zero_point=zero_point,
        shortest_tail=shortest_tail(features),
        edge_frames=edge_frames(features),
    )
    return files


def _require_possible(features: FeatureSettings) -> None:
    if features.fft_size.bit_count() != 1:
        raise InputError(
            f"the C front end needs an fft_size that is a power of two, and the model has "
            f"{features.fft_size}; train with --fft-size {1 << features.fft_size.bit_length()}"
        )
    if max(features.frames, features.stride) * features.hop_length > _MOST_SAMPLES:
        raise InputError(
            f"the C front end needs frames and stride, times hop_length, within {_MOST_SAMPLES:,}"
        )


def _band_factors(
    metadata: Metadata, scale: float, zero_point: int
) -> tuple[np.ndarray, np.ndarray]:
    """The gains and offsets (bands,) from log-mel values to what the stream stores."""
    if (stored := _stored(metadata)).one:
        scale, zero_point = 1 / stored.one, 0
    gains = 1 / (np.array(metadata.normalisation.std) * scale)
    return gains, zero_point - np.array(metadata.normalisation.mean) * gains


def _values(metadata: Metadata, arithmetic: str, mic: Microphone | None) -> dict[str, object]:
    """What all the templates use."""
    chain = plan_chain(mic or Microphone(), metadata.features.sample_rate)
    return {
        "metadata": metadata,
        "features": metadata.features,
        "among_unknown": metadata.is_detector and not metadata.multi_label,
        "arithmetic": arithmetic,
        "chain": chain,
        "mic_block": 32 if chain.taps is None else 96,
        "plain_mic": chain.taps is None and chain.mic.changed(rate=None) == Microphone(),
        "stored": _stored(metadata),
        "slack_ms": RING_SLACK_MS,
        "score": c_float if arithmetic == "float" else lambda value: math.ceil(value * 32768),
        "tie": TIE,
        "alpha": metadata.decision.alpha,
        "threshold": thresholds(metadata, clip=False)[0],
        "clip_threshold": thresholds(metadata, clip=True)[0],
    }

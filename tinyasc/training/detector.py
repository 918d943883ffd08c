"""The end of a detector's training: its operating point, and the negatives that are suspect."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from tinyasc.conversion.converter import convert
from tinyasc.decision.votes import sigmoid
from tinyasc.evaluation.operating_point import FEWEST_HOURS, choose_operating_point
from tinyasc.feature_cache.feature_set import FeatureSet
from tinyasc.inference.runtime import load_runtime
from tinyasc.models.framework import keras
from tinyasc.runs.folder import CALIBRATION, NEGATIVES, OPERATING_POINT, SUSPECTS
from tinyasc.runs.storage import read_arrays, write_json, write_table
from tinyasc.settings.decision import OperatingPoint
from tinyasc.training.acoustics import HARSH, Random
from tinyasc.training.preparation import Prepared

logger = logging.getLogger(__name__)

_PLACED_CLIPS, _LONGEST_PLACED_SECONDS = 200, 10
_PLACED_OVER_NOISE_DB = (5, 15)
_LISTED, _FEW_FOUND = 5, 0.5


def finish_detector(
    prepared: Prepared, model: keras.Model, set_aside: pd.DataFrame, folder: Path
) -> OperatingPoint:
    """Choose the point for the int8 `model`, and write it into the run with the suspects.

    Those are what training `set_aside`, and what fires in the held-out negatives.
    """
    record, held_out = prepared.record, prepared.held_out_negatives
    metadata, settings, point = record.metadata, record.settings, record.metadata.operating_point
    spans = held_out.clips[["path", "group", "start", "end"]]
    suspects = set_aside.assign(side="train")
    if held_out.hours < FEWEST_HOURS:
        logger.warning(
            "The rate of false alarms was not measured, as that needs six minutes of negatives or "
            "more: give --negatives, or run `tinyasc data download negatives`"
        )
    else:
        inputs = metadata.normalisation.apply(read_arrays(folder / CALIBRATION)[0])
        inputs = np.ascontiguousarray(inputs)
        graph = convert(model, metadata, calibration=inputs, name=folder.name, qat=settings.qat)
        logits_of, rate = load_runtime(graph, trusted=True).logits, settings.false_alarms or 1.0
        negatives, positives = half_across_a_room(held_out.features), _placed(prepared)
        choice = choose_operating_point(logits_of, metadata, negatives, rate, positives)
        point, clips = choice.point, spans.iloc[choice.alarms["clip"]].reset_index()
        alarms = choice.alarms.assign(path=clips["path"], side="held out")
        alarms["seconds"] += clips["start"]
        suspects = pd.concat([each for each in (alarms, suspects) if len(each)] or [suspects])
        logger.info(
            f"Thresholds are set for a false-alarm rate of {rate:g} an hour. Alarms in "
            f"{point.negative_hours:.2f} hours of held-out negatives: {len(alarms)}. "
            f"Training clips that fire in noise: {choice.found or 0:.0%}"
        )
        if (choice.found or 0) < _FEW_FOUND:
            logger.warning(
                "warning: at this rate it misses most events. Add clips, and negatives like those "
                "in suspects.csv, or allow more with `tinyasc tune --false-alarms`"
            )
        write_table(folder / NEGATIVES, ("filename", *spans.columns[1:]), spans.to_numpy())
    _write_suspects(suspects.sort_values("logit", ascending=False), metadata.labels, folder)
    write_json(folder / OPERATING_POINT, point.model_dump(mode="json"))
    return point


def _placed(prepared: Prepared) -> list[tuple[int, np.ndarray]]:
    """Training clips with some quiet before and after them, in noise."""
    random, features = np.random.default_rng(0), prepared.features
    metadata, negatives = prepared.record.metadata, prepared.held_out_negatives.features
    count, frames, placed = features.settings.frames, np.asarray(features.frames), []
    most = round(_LONGEST_PLACED_SECONDS / features.settings.hop_seconds)
    for clip in np.resize(random.permutation(prepared.split.train), _PLACED_CLIPS):
        label = int(prepared.manifest.targets[clip].argmax())
        first = max(0, random.choice(prepared.activities[clip].active) - most // 2)
        own = frames[features.starts[clip] :][first : features.lengths[clip]][:most]
        power = np.pad(np.exp(own), ((count + int(random.integers(count)), count), (0, 0)))
        noisy = _in_noise(power, negatives, random)
        if metadata.labels[label] != metadata.background:
            placed.append((label, noisy))
    return placed


def half_across_a_room(negatives: FeatureSet) -> FeatureSet:
    """With every second piece in an echo and in noise, where other words sound more like one's own.

    The echo is a decay of each band's power, which needs no samples.
    """
    from scipy.signal import lfilter  # slow to import, and no other run needs it

    random, pieces = np.random.default_rng(0), []
    for index, (start, length) in enumerate(zip(negatives.starts, negatives.lengths, strict=True)):
        frames = np.asarray(negatives.frames)[start : start + length]
        if index % 2:
            seconds = np.exp(random.uniform(*np.log(HARSH.decay_seconds)))
            kept, power = 1e-6 ** (negatives.settings.hop_seconds / seconds), np.exp(frames)
            echo = lfilter([1 - kept], [1, -kept], power, axis=0) * _speckle(power, random)
            share = 1 / (1 + 10 ** (-random.uniform(*HARSH.echo_db) / 10))
            frames = _in_noise((1 - share) * power + share * echo, negatives, random)
        pieces.append(frames)
    starts = np.cumsum(negatives.lengths) - negatives.lengths
    return replace(negatives, frames=np.concatenate(pieces), starts=starts)


def _in_noise(power: np.ndarray, negatives: FeatureSet, random: Random) -> np.ndarray:
    """Log-mel frames of mel `power` (frames, bands), over a negative's average spectrum."""
    span = negatives.settings.frames // 4 + 1
    loudest = np.convolve(power.sum(axis=1), np.ones(span), "valid").max() / span
    colour = np.exp(negatives.gather(random.choice(negatives.starts))).mean(axis=0)
    noise = colour / colour.sum() * _speckle(power, random)
    below = 10 ** (-random.uniform(*_PLACED_OVER_NOISE_DB) / 10)
    return np.log(power + noise * loudest * below, dtype=np.float32)


def _speckle(power: np.ndarray, random: Random) -> np.ndarray:
    """How the mel powers of noise scatter around their mean."""
    return random.gamma(3, 1 / 3, power.shape)


def _write_suspects(suspects: pd.DataFrame, labels: tuple[str, ...], folder: Path) -> None:
    rows = [
        (row.path, round(row.seconds, 2), labels[row.label], round(row.score, 4), row.side)
        for row in suspects.assign(score=sigmoid(suspects["logit"].to_numpy(float))).itertuples()
    ]
    write_table(folder / SUSPECTS, ("file", "seconds", "label", "score", "side"), rows)
    if rows:
        logger.info(f"Negatives that may hold one of your sounds; all are in {folder / SUSPECTS}:")
    for path, seconds, label, *_ in rows[:_LISTED]:
        logger.info(f"  {path} at {seconds:.1f} s: {label}")

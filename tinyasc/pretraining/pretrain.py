"""`pretrain`: from folders of any audio and a teacher to a file of weights for `train --from`."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tinyasc.data.layouts.table import load_manifest
from tinyasc.errors import InputError
from tinyasc.evaluation import leaks
from tinyasc.evaluation.microphones import read_responses
from tinyasc.files import locked_if_free
from tinyasc.models.pretrained import read_pretrained, write_pretrained
from tinyasc.pretraining.mixtures import Mixtures
from tinyasc.pretraining.teacher import Teacher
from tinyasc.results.pretraining import PretrainResult
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.metadata import Normalisation
from tinyasc.settings.model import NATURAL_SPREAD
from tinyasc.settings.pretraining import PretrainSettings, WeightsRecord
from tinyasc.training.sounds import Sounds, Span, span_stretches, spans_under

logger = logging.getLogger(__name__)
_SAMPLED_MIXTURES = 2048


def pretrain(
    audio: str | Path | Sequence[str | Path],
    *,
    teacher: str | Path,
    output: str | Path,
    model: str = "earnet-m",
    words: str | Path | None = None,
    rooms: str | Path | None = None,
    start_from: str | Path | None = None,
    epochs: int = 50,
    mixtures: int = 16384,
    seed: int = 0,
) -> PretrainResult:
    """Distil the .tflite file `teacher` into `model`, and write the weights to `output`.

    Each of `audio`, a folder or a file, is drawn from equally often. `words` is labelled data of
    spoken words, `rooms` a folder of impulse responses, and `start_from` an earlier output. An
    epoch makes `mixtures` new examples. The same call resumes an interrupted one.
    """
    chosen = {"model": model, "epochs": epochs, "mixtures": mixtures, "seed": seed}
    settings, output = PretrainSettings.parse(chosen), Path(output)
    if not settings.is_pretrained:
        raise InputError(f"model: pretrain takes earnet-m or earnet-s, got {model!r}")
    if output.exists():
        raise InputError(f"{output}: it exists, and is not replaced; choose another name")
    features = FeatureSettings.parse(settings.features_with({}))
    start = read_pretrained(Path(start_from)) if start_from else None
    if start and start.record.settings.model != settings.model:
        raise InputError(f"{start_from}: its weights are {start.record.settings.model}'s")
    judge = Teacher(Path(teacher), features.sample_rate)
    responses = read_responses(rooms, features.sample_rate) if rooms else []
    folders = [spans_under(each) for each in ([audio] if isinstance(audio, str | Path) else audio)]
    if not folders:
        raise InputError("audio: name at least one folder of recordings")
    spoken, numbers, names = _words(words)
    spans = [span for each in (*folders, spoken) for span in each]
    sounds, heard = Sounds(spans, features.sample_rate), [span_stretches(spans)]
    heard += [leaks.unpack(start.record.heard)] if start and start.record.heard else []
    hours = float(sounds.lengths.sum()) / features.sample_rate / 3600
    logger.info(f"{len(sounds):,} recordings, {hours:.1f} hours, {len(names)} words")
    # Bad audio and settings have been refused by now, without the wait for TensorFlow.
    from tinyasc.pretraining.student import SPARE_FRAMES, distil

    sources = np.repeat(np.arange(len(folders) + 1), [*map(len, folders), len(spoken)])
    source = Mixtures(
        sounds,
        sources,
        np.pad(numbers, (len(sounds) - len(spoken), 0)),
        features=features.changed(frames=features.frames + SPARE_FRAMES),
        teacher=judge,
        rooms=responses,
    )
    sample = source.pool(min(mixtures, _SAMPLED_MIXTURES), np.random.default_rng(seed))
    learnt = [sounds.digest, Path(teacher).read_bytes(), sources, numbers, *responses]
    learnt += start.weights if start else []
    record = WeightsRecord(
        settings=settings,
        features=features,
        normalisation=start.record.normalisation if start else _normalisation(sample.windows),
        embedding_size=judge.embedding_size,
        teacher_classes=judge.classes,
        words=names,
        heard=leaks.pack(pd.concat(heard, ignore_index=True)),
        learnt_from=hashlib.sha256(b"".join(map(bytes, learnt))).hexdigest()[:16],
    )
    # Named after all that decides the weights, so that a changed call never resumes another's.
    call = hashlib.sha256((settings.model_dump_json() + record.learnt_from).encode()).hexdigest()
    checkpoint = output.with_name(f"{output.stem}-checkpoint-{call[:8]}.npz")
    with locked_if_free(lock := output.with_name(f".{output.name}.lock")) as held:
        if not held:
            raise InputError(f"{output}: another process is training towards it")
        logger.info(f"{'Resuming from' if checkpoint.exists() else 'Training with'} {checkpoint}")
        weights, history = distil(record, source, sample, start=start, checkpoint=checkpoint)
        write_pretrained(output, weights)
        checkpoint.unlink(missing_ok=True)
    lock.unlink(missing_ok=True)
    return {
        "weights": str(output),
        "model": settings.model,
        "recordings": len(sounds),
        "hours": hours,
        "words": list(names),
        "epochs": len(history),
        "loss": float(history[-1]["loss"]),
        "agreement": float(history[-1]["accuracy"]),
    }


def _words(data: str | Path | None) -> tuple[list[Span], np.ndarray, tuple[str, ...]]:
    """The clips of labelled `data`, each one's class from 1, and the classes."""
    if data is None:
        return [], np.zeros(0, int), ()
    manifest = load_manifest(data)
    if manifest.multi_label or manifest.has_arrays:
        raise InputError(f"words: {manifest.name} must be audio with one label for each clip")
    spans = list(map(Span._make, manifest.clips[["path", "start", "end"]].to_numpy()))
    return spans, 1 + manifest.targets.argmax(axis=1), tuple(manifest.classes)


def _normalisation(windows: np.ndarray) -> Normalisation:
    mean = windows.mean(axis=(0, 1), dtype=float).round(3)
    return Normalisation(mean=tuple(mean), std=(NATURAL_SPREAD,) * len(mean))

"""Training a prepared run, and writing its folder."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from tinyasc.conversion.frozen import store_graphs
from tinyasc.conversion.untrained import graph_before_training
from tinyasc.evaluation import leaks
from tinyasc.evaluation.held_out import SPLIT
from tinyasc.evaluation.scores import score_clips
from tinyasc.models.framework import keras, tf
from tinyasc.models.own import structure_digest
from tinyasc.models.trained import new_model
from tinyasc.results.check import CheckResult
from tinyasc.results.runs import TrainResult
from tinyasc.runs import Run, open_run
from tinyasc.runs.folder import (
    CALIBRATION,
    CLIP_SCORES,
    HISTORY,
    HISTORY_COLUMNS,
    LEARNT,
    RESULT,
    TEST_AUDIO,
    WEIGHTS,
)
from tinyasc.runs.storage import write_arrays, write_json, write_manifest, write_table
from tinyasc.tflite.verdict import check_graph
from tinyasc.training.augmentation import Augmentation
from tinyasc.training.detector import finish_detector
from tinyasc.training.loop import Epoch
from tinyasc.training.microphones import microphone_gains
from tinyasc.training.phases import Trained, Training
from tinyasc.training.preparation import Prepared
from tinyasc.training.run_folder import claimed
from tinyasc.training.teachers import inherited_audio, open_teachers, unless_tested

logger = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 5


def train_prepared(
    prepared: Prepared, out: Path | None, on_folder: Callable[[Path], None] = lambda _: None
) -> TrainResult:
    """Train or resume into `out`, or into runs/. `on_folder` gets the folder before any epoch."""
    record, features, started = prepared.record, prepared.features, time.process_time()
    teachers = open_teachers(record.settings.teacher, prepared.manifest)
    learnt = _other_audio(prepared, teachers)
    microphones = microphone_gains(record.settings.microphones, features.settings)
    augmentation = Augmentation(record.recipe, features.settings, microphones, prepared.unit)
    model = new_model(record)
    sources = _sources(prepared, model, teachers, microphones)
    record = record.model_copy(update={"sources": record.sources | sources})
    cost = check_graph(
        graph_before_training(model, record.metadata, name=record.settings.network_name)
    )
    tf.config.experimental.enable_op_determinism()
    with claimed(record, out) as folder:
        on_folder(folder)
        if (folder / RESULT).exists():
            logger.info("%s is already trained with these settings", folder)
            return open_run(folder).result
        _announce(prepared, folder, cost)
        reporter = _epoch_reporter(folder)
        training = Training(prepared, model, augmentation, teachers, folder, reporter)
        write_arrays(folder / CALIBRATION, [training.calibration()])
        trained = training.run()
        _write_split(prepared, folder, learnt)
        _write_history(folder, trained.history)
        write_arrays(folder / WEIGHTS, trained.weights)
        if trained.set_aside is not None:
            record = record.at(finish_detector(prepared, model, trained.set_aside, folder))
        store_graphs(model, record, folder)
        result = _scored(prepared, trained, cost, folder, started)
        write_json(folder / RESULT, {key: value for key, value in result.items() if key != "run"})
        for leftover in (*folder.glob("checkpoint-*.npz"), *folder.glob(".partial-*")):
            leftover.unlink()
    return result


def _other_audio(prepared: Prepared, teachers: list[Run]) -> list[pd.DataFrame]:
    """The stretches that reach a run other than as its clips. None may be a test clip."""
    learnt = [inherited_audio("--teacher", teacher, prepared) for teacher in teachers]
    if (start := prepared.start) and start.run:
        learnt.append(inherited_audio("--from", start.run, prepared))
    elif start and start.heard:
        origin = f"--from {prepared.record.settings.start_from}"
        advice = "pretrain on recordings that will not be scored"
        learnt.append(
            unless_tested(leaks.unpack(start.heard), prepared, origin=origin, advice=advice)
        )
    return learnt + ([prepared.surroundings.learnt] if prepared.surroundings else [])


def _sources(
    prepared: Prepared, model: keras.Model, teachers: list[Run], microphones: np.ndarray
) -> dict[str, str]:
    """A digest of each input that can change while the settings stay the same."""
    split, settings = prepared.split, prepared.record.settings
    test = prepared.manifest.select(split.test), prepared.features.select(split.test)
    sources = {
        "the split": leaks.digest([split.train, "|", split.validation]),
        TEST_AUDIO: "-".join(leaks.set_fingerprint(*test)),
    }
    if teachers:
        sources["--teacher"] = leaks.digest(teacher.digest() for teacher in teachers)
    if settings.microphones:
        sources["--microphones"] = leaks.digest([microphones])
    if settings.architecture is None:
        sources["--model"] = structure_digest(model)
    return sources


def _announce(prepared: Prepared, folder: Path, cost: CheckResult) -> None:
    manifest, split, settings = prepared.manifest, prepared.split, prepared.record.settings
    synthetic = " (synthetic)" if manifest.synthetic else ""
    classes = f"{len(manifest.classes)} class{'es' * (len(manifest.classes) > 1)}"
    fold = f" (fold {split.test_fold})" if split.test_fold else ""
    logger.info(
        f"{manifest.name}{synthetic}: {classes}; {len(split.train):,} "
        f"training, {len(split.validation):,} validation and {len(split.test):,} test clips{fold}"
    )
    start = (
        (settings.start_from or "the pretrained weights") if prepared.start else "random weights"
    )
    logger.info(
        f"{settings.network_name} from {start}: {cost['parameters']:,} parameters, "
        f"{cost['macs']:,} MACs"
    )
    if settings.task == "detect":
        hours = prepared.negatives.hours, prepared.held_out_negatives.hours
        given = f"{hours[0]:.2f} hours of negatives, and {hours[1]:.2f} held out"
        logger.info(f"Task: detect, against {given if any(hours) else 'generated sound only'}")
    else:
        logger.info("Task: classify; every sound gets one of the labels")
    if cost["problems"]:
        problems = "; ".join(cost["problems"])
        logger.warning(f"warning: {problems}. It trains, but export will need a larger --budget")
    resuming = any(folder.glob("checkpoint-*.npz"))
    logger.info(f"{'Resuming' if resuming else 'Training into'} {folder}")


def _write_split(prepared: Prepared, folder: Path, inherited: list[pd.DataFrame]) -> None:
    """Write the clips as a manifest, and the audio that the run and its teachers learnt from."""
    sides = {name: getattr(prepared.split, name) for name in ("train", "validation", "test")}
    order = np.concatenate(list(sides.values()))
    clips, features = prepared.manifest.select(order), prepared.features.select(order)
    names = np.repeat(list(sides), [len(indices) for indices in sides.values()])
    write_manifest(folder / SPLIT, clips, "split", names, fingerprint=leaks.fingerprints(features))
    own = leaks.stretches(clips, features)
    learnt = pd.concat([own[names[own.index] != "test"], *inherited]).drop_duplicates()
    write_arrays(folder / LEARNT, [learnt[leaks.COLUMNS].to_numpy()])


def _write_history(folder: Path, history: list[Epoch]) -> None:
    numbered = ({"epoch": number} | epoch for number, epoch in enumerate(history, 1))
    rows = ([epoch[key] for key in HISTORY_COLUMNS] for epoch in numbered)
    write_table(folder / HISTORY, HISTORY_COLUMNS, rows)


def _epoch_reporter(folder: Path) -> Callable[[list[Epoch], int], None]:
    next_line = 0.0

    def report(history: list[Epoch], last: int) -> None:
        nonlocal next_line
        if time.monotonic() < next_line and len(history) < last:
            return
        next_line, epoch = time.monotonic() + _SECONDS_BETWEEN_LINES, history[-1]
        _write_history(folder, history)
        line = f"{epoch['phase']} epoch {len(history)}/{last}: loss {epoch['loss']:.3f}"
        if epoch["validation_accuracy"] is not None:
            line += f", validation windows {epoch['validation_accuracy']:.1%}"
        logger.info(line)

    return report


def _scored(
    prepared: Prepared, trained: Trained, cost: CheckResult, folder: Path, started: float
) -> TrainResult:
    """The test clips are first looked at here, when nothing is left to choose."""
    record, test = prepared.record, prepared.split.test
    manifest, features = prepared.manifest.select(test), prepared.features.select(test)
    scores, test_clips = score_clips(trained.logits_of, manifest, features, record.metadata)
    for name, table in (("validation", trained.validation_clips), ("test", test_clips)):
        write_table(folder / CLIP_SCORES.format(name), list(table), table.itertuples(index=False))
    kernels = [weight for weight in trained.weights if weight.ndim > 1]
    return {
        "run": str(folder),
        "data": manifest.name,
        "synthetic": manifest.synthetic,
        "model": record.settings.network_name,
        "recipe": record.settings.recipe,
        "task": str(record.settings.task),
        "test_fold": prepared.split.test_fold,
        "epochs": len(trained.history),
        "temperature": trained.temperature,
        "zero_share": sum(int((k == 0).sum()) for k in kernels) / sum(k.size for k in kernels),
        "validation": trained.validation,
        "test": scores,
        "parameters": cost["parameters"],
        "macs": cost["macs"],
        "nessi_parameters": cost["nessi_parameters"],
        "nessi_macs": cost["nessi_macs"],
        "within_budget": cost["within_budget"],
        "problems": cost["problems"],
        "cpu_seconds": round(time.process_time() - started, 1),
    }

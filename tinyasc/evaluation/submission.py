"""An entry for DCASE Task 1: `LABEL.output.csv` and `LABEL.meta.yaml`, in the 2022 format."""

import csv
import io
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from tinyasc.data.cells import safe_cell
from tinyasc.errors import CheckFailed, InputError
from tinyasc.evaluation.scores import evaluate
from tinyasc.files import replacing
from tinyasc.inference.classifier import Classifier
from tinyasc.inference.predictions import describe_errors, predict_inputs
from tinyasc.inference.sources import find_inputs
from tinyasc.results.check import CheckResult, SubmitResult
from tinyasc.results.predictions import Prediction
from tinyasc.results.scores import Scores
from tinyasc.tflite.verdict import check_graph

logger = logging.getLogger(__name__)

_LABEL = re.compile(r"[A-Za-z0-9-]+_[A-Za-z0-9-]+_task1_[1-4]")
_TO_FILL_IN = "FILL IN"


def submit(
    model: str | Path,
    audio: str | Path,
    *,
    label: str,
    data: str | Path | None = None,
    out: str | Path = "submission",
    force: bool = False,
) -> SubmitResult:
    """Label the folder `audio`, and write the two files into `out/task1/label`.

    `label` is as in "Lastname_Institute_task1_1". `data` is the development set, whose scores the
    organisers ask for. Fields that only the authors know are left as "FILL IN".
    """
    if not _LABEL.fullmatch(label):
        raise InputError(
            f"--label must be Lastname_Institute_task1_N, N from 1 to 4; got {label!r}"
        )
    if not Path(audio).is_dir():
        raise InputError(f"{audio}: not a folder of recordings")
    folder = Path(out, "task1", label)
    output, meta = (folder / f"{label}.{end}" for end in ("output.csv", "meta.yaml"))
    if not force and (existing := [path for path in (meta, output) if path.exists()]):
        raise InputError(f"{existing[0]}: exists already; --force replaces it")
    classifier = Classifier(model)
    if classifier.metadata.multi_label:
        raise InputError(f"{model}: it is multi-label, and the task takes one scene a clip")
    verdict = check_graph(classifier.graph)
    if not verdict["passes"]:
        raise CheckFailed(f"{model} breaks the task's rules: {'; '.join(verdict['problems'])}")

    scores = None if data is None else evaluate(model, data)
    results = _label_every_file(classifier, audio)
    description = _description(label, classifier, verdict, scores)
    with replacing(output) as table_file, replacing(meta) as meta_file:
        table_file.write_bytes(_table(results, Path(audio), classifier).encode(errors="replace"))
        meta_file.write_bytes(
            yaml.safe_dump(description, sort_keys=False, allow_unicode=True, encoding="utf-8")
        )
    if scores is None:
        logger.warning("warning: the organisers ask for development results; --data adds them")
    return {"label": label, "output": str(output), "meta": str(meta), "clips": len(results)}


def _label_every_file(classifier: Classifier, folder: str | Path) -> list[Prediction]:
    """The task has no "silence" or "unknown", so every clip gets one of the labels."""
    classifier = classifier.changed(decision=classifier.metadata.decision.changed(events=None))
    files = find_inputs([folder], classifier.metadata.features)
    results, errors = predict_inputs(classifier, files)
    if errors:
        raise InputError(describe_errors(errors))
    silent = [result["file"] for result in results if result["status"] == "silent"]
    ungated = classifier.changed(decision={})
    again = {result["file"]: result for result in predict_inputs(ungated, silent)[0]}
    return [again.get(result["file"], result) for result in results]


def _table(results: list[Prediction], folder: Path, classifier: Classifier) -> str:
    labels = sorted(classifier.metadata.labels)
    # The organisers' lists say "audio/0.wav", whichever of the two folders was named.
    prefix = "audio/" if folder.resolve().name == "audio" else ""
    named = {prefix + Path(row["file"]).relative_to(folder).as_posix(): row for row in results}
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(map(safe_cell, ("filename", "scene_label", *labels)))
    for name in sorted(named, key=lambda name: (len(name), name)):
        scores = (f"{named[name]['probabilities'][label]:.8g}" for label in labels)
        writer.writerow((safe_cell(name), safe_cell(named[name]["label"]), *scores))
    return text.getvalue()


def _description(
    label: str, classifier: Classifier, verdict: CheckResult, scores: Scores | None
) -> dict[str, Any]:
    lastname, institute, *_ = label.split("_")
    author = {
        "lastname": lastname,
        "firstname": _TO_FILL_IN,
        "email": _TO_FILL_IN,
        "corresponding": True,
        "affiliation": {
            "abbreviation": institute,
            **dict.fromkeys(("institute", "department", "location"), _TO_FILL_IN),
        },
    }
    name = classifier.metadata.provenance.model or "tinyasc"
    return {
        "submission": {
            "label": label,
            "name": name,
            "abbreviation": name[:10],
            "authors": [author],
        },
        "system": _system(classifier, verdict),
        "results": {"development_dataset": _development_results(scores) if scores else _TO_FILL_IN},
    }


def _system(classifier: Classifier, verdict: CheckResult) -> dict[str, Any]:
    metadata = classifier.metadata
    ours = bool(metadata.provenance.recipe)  # a file made elsewhere has none
    weights = (t.data for t in classifier.graph.tensors if t.data is not None and t.quantization)
    return {
        "description": {
            "input_sampling_rate": f"{metadata.features.sample_rate / 1000:g}kHz",
            "acoustic_features": "log-mel energies",
            "embeddings": None,
            "data_augmentation": None if metadata.provenance.recipe == "paper" else _TO_FILL_IN,
            "machine_learning_method": "CNN",
            "ensemble_method_subsystem_count": None,
            "decision_making": None,
            "external_data_usage": None,
            "complexity_management": "weight quantization",
            "pipeline": "training, weight quantization" if ours else _TO_FILL_IN,
            "framework": "keras/tensorflow" if ours else _TO_FILL_IN,
        },
        "complexity": {
            "total_parameters": verdict["counted"]["parameters"],
            "total_parameters_non_zero": sum(int(np.count_nonzero(data)) for data in weights),
            "memory_use": verdict["peak_activation_bytes"],
            "macs": verdict["counted"]["macs"],
        },
        "external_datasets": [],
        "source_code": None,
    }


def _development_results(scores: Scores) -> dict[str, Any]:
    def pair(row: Mapping[str, Any], accuracy: str = "clip_accuracy") -> dict[str, float]:
        return {
            "logloss": round(row["clip_log_loss"], 3),
            "accuracy": round(100 * row[accuracy], 1),
        }

    return {
        "overall": pair(scores, "clip_macro_accuracy"),
        "class_wise": {name: pair(row) for name, row in scores["by_class"].items()},
        "device_wise": {name: pair(row) for name, row in scores["by_device"].items()},
    }

"""The work that needs TensorFlow: costing a network, and training and scoring a point.

A job's files are named after all that decides its answer, so a stale answer is never found.
"""

import gc
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.machinery import PathFinder
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Self

import cloudpickle
import filelock
import numpy as np

from tinyasc import runs
from tinyasc.audio.folders import find_audio
from tinyasc.conversion.export import export_run
from tinyasc.errors import InputError
from tinyasc.evaluation import leaks
from tinyasc.evaluation.operating_point import unmeasured_point
from tinyasc.files import cache_folder, write_whole
from tinyasc.inference.latency import benchmark
from tinyasc.results.check import Counts
from tinyasc.settings.decision import Decision
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.metadata import Metadata, Normalisation
from tinyasc.settings.model import GIVEN_FUNCTIONS, ModelSettings
from tinyasc.settings.training import TrainSettings
from tinyasc.sweeps.points import Point
from tinyasc.targets.toolchains import describe_compiler
from tinyasc.text import file_safe
from tinyasc.tflite.budget import Budget, budget_counts
from tinyasc.tflite.verdict import check_graph
from tinyasc.training.microphones import microphone_gains
from tinyasc.training.preparation import Prepared, prepare
from tinyasc.training.presets import skip_dropped_frames

SCORES = ("clip_accuracy", "window_accuracy", "log_loss", "map")
# No microcontroller has the flash or the time for more, and building it would take minutes.
_LARGEST_EMULATED = {"parameters": 2_000_000, "macs": 1_000_000_000}

type Chip = Mapping[str, Any] | None
"""The options of `benchmark` that say what to emulate, or None for no emulation."""
type Answer = dict[str, Any]
"""Scores and costs, named as in a sweep's `points`, and in `clips` each side's clip table."""


class Inputs(NamedTuple):
    """Digests of what a run reads: with the frames as computed `here`, and `anywhere` the files."""

    here: str
    anywhere: str


@dataclass(frozen=True)
class Network:
    """All that decides what a point costs.

    For a user's own network, `source` is a digest of its code, and `function` holds it pickled if
    it was given as an object.
    """

    settings: ModelSettings
    features: FeatureSettings
    classes: int
    multi_label: bool
    detector: bool
    source: str
    function: bytes

    @classmethod
    def of(cls, point: Point, classes: int | None = None) -> Self:
        """`classes` is for a point without data."""
        settings, features = skip_dropped_frames(point.settings, point.features)
        manifest, settings = point.manifest, settings.for_features(features)
        function = GIVEN_FUNCTIONS.get(settings.model)
        return cls(
            ModelSettings.parse(settings.model_dump(include=set(ModelSettings.model_fields))),
            features,
            classes=(classes or 0) if manifest is None else len(manifest.classes),
            multi_label=manifest is not None and manifest.multi_label,
            detector=settings.asks_to_detect,
            source=_source_digest(settings),
            function=cloudpickle.dumps(function) if function else b"",
        )

    def activate(self) -> None:
        """Make this process ready to build it. Keras would keep the graphs of all earlier jobs."""
        from tinyasc.models.framework import keras

        keras.backend.clear_session()
        gc.collect()
        if _source_digest(self.settings) != self.source:
            raise InputError(f"{self.settings.model} has changed during the sweep; run it again")
        if self.function:
            GIVEN_FUNCTIONS[self.settings.model] = cloudpickle.loads(self.function)

    def build(self) -> bool:
        """Refuse settings that give no network."""
        from tinyasc.models.architectures import build_model

        self.activate()
        build_model(self.settings, self.features, self.classes)
        return True

    def cost(self, chip: Chip) -> Answer:
        """The counts of the untrained network and, on a `chip`, its cycles and memory."""
        from tinyasc.conversion.untrained import untrained_graph
        from tinyasc.firmware.footprint import benchmark_target

        self.activate()
        bands = self.features.bands
        metadata = Metadata(
            labels=tuple(f"class {index}" for index in range(self.classes)),
            multi_label=self.multi_label,
            features=self.features,
            normalisation=Normalisation(mean=(-8.0,) * bands, std=(4.0,) * bands),
            decision=Decision(events=unmeasured_point(self.classes) if self.detector else None),
        )
        graph = untrained_graph(self.settings, metadata)
        cost = _counts(check_graph(graph), self)
        if chip and all(cost[name] <= most for name, most in _LARGEST_EMULATED.items()):
            cost |= _on_chip(benchmark_target(graph, **chip))
        return cost


@dataclass(frozen=True)
class Trial:
    """Trains a point, exports it if it is within the budget, and scores it. Paths are absolute.

    `inputs` is the `inputs_digest` that the point is named after.
    """

    settings: TrainSettings
    network: Network
    inputs: str
    budget: Budget
    chip: Chip
    cache: Path
    run: Path
    model: Path

    def __call__(self) -> Answer:
        from tinyasc.training.run import train_prepared

        os.environ["TINYASC_CACHE"] = str(self.cache)
        prepared = prepare(self.settings)
        if inputs_digest(prepared).here != self.inputs:
            raise InputError("its data or teacher has changed during the sweep; run it again")
        self.network.activate()
        result = train_prepared(prepared, self.run)
        run = runs.open_run(self.run)
        answer: Answer = _counts(result, self.network) | {
            "epochs_trained": result["epochs"],
            "clips": {},
        }
        _add_scores(answer, "validation", result["validation"], run.clip_scores("validation"))
        _add_scores(answer, "float", result["test"], run.clip_scores("test"))
        parameters, macs = answer["counted_parameters"], answer["macs_per_second"]
        if parameters > self.budget.parameters or macs > self.budget.macs:
            return answer
        self.network.activate()
        exported, clips = export_run(self.run, output=self.model, budget=self.budget)
        if exported["exported"] is None:
            raise InputError(f"{prepared.manifest.name}: its test clips can no longer be read")
        _add_scores(answer, "int8", exported["exported"], clips)
        on_chip = _on_chip(benchmark(self.model, **self.chip)) if self.chip else {}
        return answer | _counts(exported, self.network) | on_chip


@dataclass(frozen=True, eq=False)
class Job:
    """Calls `measure` and stores its answer, which holds while the `outputs` stay as they are."""

    label: str
    network: Network
    measure: Callable[[], Answer]
    answer_file: Path
    outputs: tuple[Path, ...] = ()

    def stored(self) -> Answer | None:
        try:
            answer = json.loads(self.answer_file.read_bytes())
            return answer if answer["outputs"] == _files_digest(self.outputs) else None
        except FileNotFoundError, ValueError, TypeError, KeyError:
            return None

    def __call__(self) -> Answer:
        # A worker of an interrupted sweep may still be at this very job.
        with filelock.FileLock(self.answer_file.with_suffix(".lock")):
            if (answer := self.stored()) is None:
                answer = self.measure() | {"outputs": _files_digest(self.outputs)}
                write_whole(self.answer_file, json.dumps(answer))
        return answer


def costing_job(network: Network, out: Path, *, chip: Chip) -> Job:
    label = network.settings.network_name
    file = _answer_file(out, f"cost-{label}", network, chip=chip)
    return Job(label, network, partial(network.cost, chip), file)


def training_job(point: Point, inputs: str, out: Path, *, budget: Budget, chip: Chip) -> Job:
    network, out = Network.of(point), out.resolve()
    name = f"{file_safe(point.label, 80)}-{digest(point.options, network, inputs)}"
    run, model = out / "runs" / name, out / "models" / f"{name}.tflite"
    cache = cache_folder().resolve()
    trial = Trial(point.settings, network, inputs, budget, chip, cache, run, model)
    file = _answer_file(out, name, budget, chip=chip)
    return Job(point.label, network, trial, file, (run / runs.RESULT, run / runs.WEIGHTS, model))


def inputs_digest(prepared: Prepared) -> Inputs:
    """Stands for what a run reads: audio, labels, split, teachers, first weights and sounds."""
    settings, split = prepared.record.settings, prepared.split
    teachers, files = [runs.open_run(teacher).digest() for teacher in settings.teacher], []
    if settings.microphones:
        microphone_gains(settings.microphones, prepared.features.settings)  # refuses bad ones
        files = list(map(Path, find_audio(settings.microphones)))
    clips, features, sources = (
        prepared.manifest.fingerprint,
        prepared.features,
        prepared.record.sources,
    )
    rest = (split.validation, split.test, teachers, _files_digest(files))
    return Inputs(
        here=digest((clips, features.fingerprint, sources), *rest),
        anywhere=leaks.digest([clips, features.file_ids, sources, *rest]),
    )


def digest(*parts: object) -> str:
    """Ten characters that stand for `parts` and the version of tinyasc."""
    return leaks.digest([version("tinyasc"), *parts])[:10]


def _answer_file(out: Path, name: str, terms: object, *, chip: Chip) -> Path:
    emulated = chip and (chip, describe_compiler(None))
    return out.resolve() / "answers" / f"{name}-{digest(terms, emulated)}.json"


def _files_digest(files: Iterable[Path]) -> str:
    return leaks.digest(file.is_file() and np.fromfile(file, np.uint8) for file in files)


def _source_digest(settings: ModelSettings) -> str:
    """Of the whole package of a user's network, since its function may call the other modules."""
    package = settings.model.partition(":")[0].partition(".")[0]
    if settings.architecture or package == "__main__":
        return ""
    spec = PathFinder.find_spec(package, [str(Path.cwd()), *sys.path]) or find_spec(package)
    if spec is None:
        return ""
    folders = map(Path, spec.submodule_search_locations or ())
    modules = sorted(module for folder in folders for module in folder.rglob("*.py"))
    return _files_digest(modules or [Path(spec.origin or "")])


def _add_scores(answer: Answer, side: str, scores: Mapping[str, Any], clips: Any) -> None:
    answer |= {f"{side}_{name}": scores.get(name) for name in SCORES}
    answer["clips"][side] = clips.to_dict("list")


def _counts(counts: Counts, network: Network) -> Answer:
    counted = budget_counts(counts, network.features, detector=network.detector)
    return {name: count for name, count in counts.items() if name in Counts.__annotations__} | {
        "counted_parameters": counted["parameters"],
        "macs_per_second": counted["macs"],
    }


def _on_chip(measured: Mapping[str, Any]) -> Answer:
    """The front end is included, where the model has one."""
    return {
        "cycles_per_second": measured["cycles_per_second"],
        "ram_bytes": measured.get("two_tasks_ram_bytes", measured["ram_bytes"]),
        "flash_bytes": measured.get("total_flash_bytes", measured["flash_bytes"]),
    }

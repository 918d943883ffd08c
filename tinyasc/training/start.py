"""The weights that a run starts from: the shipped ones, a file of `pretrain`, or another run."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tinyasc.data.manifest import Manifest
from tinyasc.errors import InputError
from tinyasc.models.pretrained import UsualSound, read_pretrained
from tinyasc.runs import Run, open_run
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.metadata import Normalisation
from tinyasc.settings.model import ModelSettings
from tinyasc.settings.recipes import FINE_TUNING
from tinyasc.settings.training import NO_START, TrainSettings

SHIPPED = Path(__file__).parent.parent / "pretrained"
_MANY_CLIPS_A_CLASS = 150
_WINDOWING = {"frames", "stride"}


@dataclass(frozen=True, eq=False)
class Start:
    """`weights` end in a kernel and a bias, which are for `labels` if it is a `run`."""

    network: ModelSettings
    features: FeatureSettings
    normalisation: Normalisation
    weights: list[np.ndarray]
    labels: tuple[str, ...] = ()
    run: Run | None = None
    heard: str = ""  # of a file: the fingerprints of its audio
    usual: UsualSound | None = None  # likewise

    def conflict(self, settings: TrainSettings) -> str | None:
        """The first thing that the user chose and these weights cannot have, in words."""
        ours = self.network.model_dump() | self.features.model_dump(exclude=_WINDOWING)
        typed = settings.model_dump(include=settings.model_fields_set) | settings.features
        for name in (*ModelSettings.model_fields, *settings.features):
            if typed.get(name) is not None and name in ours and typed[name] != (ours[name] or 0):
                return f"its {name} is {ours[name]}, not {typed[name]}"
        return None


def choose_start(
    settings: TrainSettings, manifest: Manifest | None
) -> tuple[TrainSettings, Start | None]:
    """`settings` with the network and the recipe decided for `manifest`, and the first weights.

    Unless the user says otherwise, audio gets the pretrained default wherever its weights fit.
    """
    settings, start = _network_and_weights(settings, arrays=bool(manifest and manifest.has_arrays))
    is_few = manifest and np.median(manifest.targets.sum(axis=0)) < _MANY_CLIPS_A_CLASS
    if start and is_few and settings.recipe == "default":
        settings = settings.changed(recipe_changes=FINE_TUNING | settings.recipe_changes)
    return settings, start


def _network_and_weights(
    settings: TrainSettings, *, arrays: bool
) -> tuple[TrainSettings, Start | None]:
    if settings.start_from not in (None, NO_START):
        return _from_named(settings, arrays=arrays)
    is_usable = not arrays and settings.recipe == "default"
    is_open = (settings.relative_level, settings.peaks) == (None, None)
    if is_usable and is_open:
        settings = settings.or_pretrained(settings.features)
    if is_usable and settings.fits_pretrained(settings.features) and not settings.start_from:
        return settings, _open(SHIPPED / f"{settings.model}.npz")
    return settings, None


def _from_named(settings: TrainSettings, *, arrays: bool) -> tuple[TrainSettings, Start]:
    start, origin = _open(Path(str(settings.start_from))), f"--from {settings.start_from}"
    if cause := start.conflict(settings):
        raise InputError(f"{origin}: {cause}")
    if (start.features.source == "arrays") != arrays:
        raise InputError(f"{origin}: it takes {start.features.source}")
    if start.network.architecture is None and "model" not in settings.model_fields_set:
        raise InputError(f"{origin}: a run holds no code, so name its network with --model")
    network = start.network.model_dump() | {"relative_level": bool(start.network.relative_level)}
    # The stride follows the task, and the weights do not depend on it.
    features = start.features.model_dump(exclude={"source", "stride"}) | settings.features
    return settings.changed(**network, features=features), start


def _open(path: Path) -> Start:
    if path.is_file():
        stored = read_pretrained(path)
        record = stored.record
        return Start(
            _network(record.settings),
            record.features,
            record.normalisation,
            stored.weights,
            heard=record.heard,
            usual=stored.usual,
        )
    run = open_run(path)
    metadata = run.record.metadata
    network, weights = _network(run.record.settings), run.weights()
    return Start(network, metadata.features, metadata.normalisation, weights, metadata.labels, run)


def _network(settings: ModelSettings) -> ModelSettings:
    return ModelSettings.parse(settings.model_dump(include=set(ModelSettings.model_fields)))

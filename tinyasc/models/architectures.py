"""From settings to a Keras model."""

from pkgutil import resolve_name

from tinyasc.errors import InputError
from tinyasc.models.framework import Tensor, keras
from tinyasc.models.level import RelativeLevel
from tinyasc.models.own import own_logits
from tinyasc.models.report_training import ReportModel
from tinyasc.models.simpf import simpf
from tinyasc.settings.architectures import Architecture
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.model import ModelSettings


def build_model(
    settings: ModelSettings, features: FeatureSettings, classes: int, *, seed: int = 0
) -> keras.Model:
    """A model from normalised windows (batch, bands, frames, 1) to logits (batch, classes)."""
    keras.utils.set_random_seed(seed)
    x = window = keras.Input((features.bands, features.frames, 1), name="log_mel")
    if settings.relative_level:
        x = RelativeLevel()(x)
    if settings.pooling:
        x = simpf(x, settings.pooling)
    if settings.architecture is None:
        return keras.Model(window, own_logits(x, settings.model, classes))
    vector = _vector(x, settings.architecture, settings, classes)
    kind = ReportModel if settings.model in ("convsep", "convmixer") else keras.Model
    return kind(window, keras.layers.Dense(classes, name="logits")(vector))


def _vector(x: Tensor, row: Architecture, settings: ModelSettings, classes: int) -> Tensor:
    widths = settings.widths or row.widths
    if row.widest and not widths[0] == widths[1] <= row.widest:
        raise InputError(
            f"filters: {settings.model} takes one width, that of its first layer, up to "
            f"{row.widest}; got {settings.filters}"
        )
    known = {"classes": classes, "peaks": settings.peaks is not False}
    function = resolve_name(f"tinyasc.models.{row.function}")
    return function(x, widths, **row.options, **{name: known[name] for name in row.needs})

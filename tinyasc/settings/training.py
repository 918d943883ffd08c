"""Everything that a user chooses about a run."""

import difflib
from collections.abc import Collection, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator

from tinyasc.errors import InputError
from tinyasc.settings.features import CONVENTIONS, FeatureSettings
from tinyasc.settings.model import ModelSettings
from tinyasc.settings.recipes import RECIPES, SURROUNDINGS_SHARE, Recipe, RecipeName

_GROUPS = {
    "features": FeatureSettings.model_fields.keys() - {"source", *CONVENTIONS},
    "recipe_changes": Recipe.model_fields.keys(),
}
_PATHS = ("data", "microphones", "teacher", "start_from", "rooms", "noise", "negatives")
NO_START = "none"
_NAMES = (("data", "demo"), ("start_from", NO_START), ("negatives", "none"))
Task = Literal["classify", "detect"]


class TrainSettings(ModelSettings):
    """`features` and `recipe_changes` hold only what the user set.

    Without `negatives` a detector takes the standard ones, if they have been downloaded.
    """

    data: str = "demo"
    fold: str | None = None
    task: Task | None = None
    negatives: tuple[str, ...] | None = None
    false_alarms: float | None = Field(default=None, gt=0, le=3600)
    recipe: RecipeName = "default"
    seed: int = Field(default=0, ge=0, lt=2**31)
    split_seed: int = Field(default=0, ge=0, lt=2**31)
    background: str | None = None
    microphones: str | None = None
    rooms: str | None = None
    noise: str | None = None
    start_from: str | None = None
    teacher: tuple[str, ...] = ()
    allow_leaks: bool = False
    qat: bool = False
    prune: float = Field(default=0.0, ge=0, le=0.95)
    features: dict[str, Any] = Field(default_factory=dict)
    recipe_changes: dict[str, Any] = Field(default_factory=dict)

    @field_validator(
        "data", "fold", "background", "microphones", "rooms", "noise", "start_from", mode="before"
    )
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        is_number = isinstance(value, Integral) and not isinstance(value, bool)
        return str(value) if is_number or isinstance(value, Path) else value

    @field_validator("teacher", "negatives", mode="before")
    @classmethod
    def _one_or_several(cls, paths: Any) -> Any:
        if paths is None:
            return None
        return tuple(map(str, paths if isinstance(paths, list | tuple) else [paths]))

    @property
    def asks_to_detect(self) -> bool:
        """Whether the user has said so, by `task` or by an option that only a detector has."""
        implied = bool(self.false_alarms or set(self.negatives or ()) - {"none"})
        if implied and self.task == "classify":
            raise InputError("--negatives and --false-alarms are for --task detect")
        return implied or self.task == "detect"

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Validate options named as on the command line, feature and recipe settings among them."""
        values: dict[str, Any] = {group: {} for group in _GROUPS}
        for name, value in plain_options(options).items():
            group = next((group for group, names in _GROUPS.items() if name in names), None)
            (values[group] if group else values)[name] = value
        settings = cls.parse(values)
        features = FeatureSettings.parse(settings.features_with(settings.features))
        recipe = RECIPES[settings.recipe].model_dump() | settings.recipe_changes
        groups = {"features": features, "recipe_changes": Recipe.parse(recipe)}
        # As validated, so that "40" or a NumPy integer is stored as the plain number.
        return settings.changed(
            **{name: group.model_dump(include=set(values[name])) for name, group in groups.items()}
        )

    def for_features(self, features: FeatureSettings) -> Self:
        """With `relative_level` decided: arrays have no known scale, and the papers keep theirs."""
        if self.relative_level and features.source == "arrays":
            raise InputError("relative_level needs audio; the scale of .npy features is unknown")
        if self.relative_level is not None:
            return self
        wanted = features.source == "audio" and self.recipe == "default"
        return self.changed(relative_level=wanted and not self.is_pretrained)

    @property
    def full_recipe(self) -> Recipe:
        """The named recipe with the user's changes, and with rooms and noise where they suit."""
        mixes = self.rooms or self.noise or (self.recipe == "default" and self.is_pretrained)
        suited = {"surroundings_share": SURROUNDINGS_SHARE if mixes else 0}
        return RECIPES[self.recipe].changed(**suited | self.recipe_changes)


def option_names() -> set[str]:
    return (TrainSettings.model_fields.keys() - _GROUPS.keys()).union(*_GROUPS.values())


def plain_options(
    options: Mapping[str, Any], *, extra: Collection[str] = (), plurals: bool = False
) -> dict[str, Any]:
    """The options that have a value, under plain names; a `features` table is merged in.

    `Sample-Rate` is `sample_rate` and, with `plurals`, `seeds` is `seed`.
    The `extra` names are known too.
    """
    known, plain = {*option_names(), *extra}, dict[str, Any]()
    entries = list(options.items())
    for typed, value in entries:
        name = typed.strip().lower().replace("-", "_")
        name = "start_from" if name == "from" else name  # a keyword in Python
        if name == "features" and isinstance(value, Mapping):
            entries += value.items()
            continue
        name = name.removesuffix("s") if plurals and name not in known else name
        if name not in known:
            close = difflib.get_close_matches(name, sorted(known), 1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise InputError(f"unknown setting {typed!r}{hint}")
        if name in plain:
            raise InputError(f"{name} is set twice")
        if value is not None:
            plain[name] = value
    return plain


def anchor_paths(options: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """`options` with each path that exists from `folder` made absolute. Data sets' names stay."""

    def anchor(value: Any, name: str) -> Any:
        if isinstance(value, list | tuple):
            return [anchor(item, name) for item in value]
        if not isinstance(value, str | Path) or not value or (name, value) in _NAMES:
            return value
        path = folder / Path(value).expanduser()
        if path.is_file():  # a linked manifest lists the files beside the link
            return str(path.parent.resolve() / path.name)
        return str(path.resolve()) if path.exists() else value

    return {
        name: anchor(value, name) if name in _PATHS else value for name, value in options.items()
    }

"""Everything that a user chooses about a run."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator

from tinyasc.errors import InputError
from tinyasc.settings.features import FeatureSettings
from tinyasc.settings.model import ModelSettings
from tinyasc.settings.recipes import RECIPES, Recipe, RecipeName

_GROUPS = {
    "features": FeatureSettings.model_fields.keys() - {"source"},
    "recipe_changes": Recipe.model_fields.keys(),
}
_PATHS = ("data", "microphones", "teacher")


class TrainSettings(ModelSettings):
    """`features` and `recipe_changes` hold only what the user set."""

    data: str = "demo"
    fold: str | None = None
    recipe: RecipeName = "default"
    seed: int = Field(0, ge=0, lt=2**31)
    split_seed: int = Field(0, ge=0, lt=2**31)
    background: str | None = None
    microphones: str | None = None
    teacher: tuple[str, ...] = ()
    allow_leaks: bool = False
    qat: bool = False
    prune: float = Field(0.0, ge=0, le=0.95)
    features: dict[str, Any] = Field(default_factory=dict)
    recipe_changes: dict[str, Any] = Field(default_factory=dict)

    @field_validator("data", "fold", "background", "microphones", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, Path) or type(value) is int else value

    @field_validator("teacher", mode="before")
    @classmethod
    def _one_or_several(cls, runs: Any) -> Any:
        return tuple(map(str, runs if isinstance(runs, list | tuple) else [runs]))

    @classmethod
    def from_options(cls, options: Mapping[str, Any], *, origin: object = None) -> Self:
        """Validate options named as on the command line, feature and recipe settings among them."""
        values: dict[str, Any] = {group: {} for group in _GROUPS}
        for name, value in plain_options(options, origin=origin).items():
            group = next((group for group, names in _GROUPS.items() if name in names), None)
            (values[group] if group else values)[name] = value
        settings = cls.parse(values, origin=origin)
        FeatureSettings.parse(settings.features_with(settings.features), origin=origin)
        Recipe.parse(RECIPES[settings.recipe].model_dump() | settings.recipe_changes, origin=origin)
        return settings

    @property
    def full_recipe(self) -> Recipe:
        return RECIPES[self.recipe].changed(**self.recipe_changes)

    def anchored(self, folder: Path) -> Self:
        """A copy whose paths, taken from `folder`, are absolute."""
        return self.changed(**anchor_paths(self.model_dump(include=set(_PATHS)), folder))


def option_names() -> set[str]:
    return (TrainSettings.model_fields.keys() - _GROUPS.keys()).union(*_GROUPS.values())


def plain_options(options: Mapping[str, Any], *, origin: object = None) -> dict[str, Any]:
    """The options that have a value, spelled with underscores; a `features` table is merged in."""
    prefix = f"{origin}: " if origin else ""
    plain: dict[str, Any] = {}
    nested = options.get("features")
    entries = [
        item for item in options.items() if not isinstance(nested, Mapping) or item[0] != "features"
    ]
    for typed, value in (*entries, *(nested.items() if isinstance(nested, Mapping) else ())):
        name = typed.strip().lower().replace("-", "_")
        if name not in option_names():
            close = difflib.get_close_matches(name, sorted(option_names()), 1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise InputError(f"{prefix}unknown setting {typed!r}{hint}")
        if name in plain:
            raise InputError(f"{prefix}{name} is set twice")
        if value is not None:
            plain[name] = value
    return plain


def anchor_paths(options: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """`options` with each path that exists from `folder` made absolute. Data sets' names stay."""

    def anchor(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [anchor(item) for item in value]
        if not isinstance(value, str | Path) or not value:
            return value
        path = folder / Path(value).expanduser()
        return str(path.resolve()) if path.exists() else value

    return {name: anchor(value) if name in _PATHS else value for name, value in options.items()}

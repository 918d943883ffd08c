"""Sweep files: which settings to combine, and what to ask of the results."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from tinyasc.data.manifest import MAX_CLASSES
from tinyasc.errors import InputError, naming
from tinyasc.settings.base import Settings
from tinyasc.settings.toml import read_toml
from tinyasc.settings.training import anchor_paths, plain_options
from tinyasc.sweeps.limits import LIMIT_NAMES, Limits
from tinyasc.sweeps.published import Published

SHIPPED = Path(__file__).with_name("papers")

Grid = dict[str, list[Any]]
_named = partial(plain_options, plurals=True)


class Heading(Settings):
    """What a sweep file says of the sweep as a whole. `classes` stands in for the data."""

    title: str = ""
    out: str | None = None
    metric: Literal["clip_accuracy", "window_accuracy", "log_loss", "map"] | None = None
    costs_only: bool = False
    classes: int | None = Field(default=None, ge=1, le=MAX_CLASSES)
    published: Published | None = None


@dataclass(frozen=True)
class Sweep:
    """Its points are all combinations of each grid's values. `origin` starts every error."""

    origin: str
    grids: list[Grid]
    heading: Heading = field(default_factory=Heading)
    limits: Limits = field(default_factory=Limits)


def shipped_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}


def find_sweep(file: str | Path) -> Path:
    """A file, or the name of one that comes with the package."""
    path, shipped = Path(file).expanduser(), shipped_sweeps()
    if path.is_file():
        return path
    if (name := str(file).removesuffix(".toml")) in shipped:
        return shipped[name]
    raise InputError(f"{file}: no such file, and not a sweep of the papers ({', '.join(shipped)})")


def read_sweep(path: Path) -> Sweep:
    content = read_toml(path)
    with naming(path):
        return _parse(content, path)


def as_grid(options: Mapping[str, Any], folder: Path) -> Grid:
    """Every option as a list of values. Paths start from `folder`, or else from the working one."""
    plain = anchor_paths(anchor_paths(plain_options(options), folder), Path())
    if empty := [name for name, values in plain.items() if values in ([], ())]:
        raise InputError(f"{empty[0]} is an empty list, so there is no point to run")
    return {
        name: list(values) if isinstance(values, list | tuple) else [values]
        for name, values in plain.items()
    }


def _parse(content: dict[str, Any], path: Path) -> Sweep:
    if not content:
        raise InputError("it sets nothing")
    top = _named(content, extra=(*Heading.model_fields, *LIMIT_NAMES, "grid", "limits"))
    heading = Heading.parse(_take(top, *Heading.model_fields))
    if heading.classes and not heading.costs_only:
        raise InputError("classes stands in for the data, so it needs costs_only = true")
    limits = _take(top, *LIMIT_NAMES)
    for table in _tables(top, "limits"):
        named = _named(table, extra=LIMIT_NAMES)
        if misplaced := [name for name in named if name not in LIMIT_NAMES or name in limits]:
            raise InputError(f"[limits]: {misplaced[0]} is not a limit, or is set twice")
        limits |= named
    tables = _tables(top, "grid") or [{}]
    common = as_grid(top, path.parent)
    grids = [common | as_grid(_grid_options(table), path.parent) for table in tables]
    return Sweep(str(path), grids, heading, Limits.parse(limits))


def _grid_options(table: Mapping[str, Any]) -> dict[str, Any]:
    whole = (*Heading.model_fields, *LIMIT_NAMES)
    options = _named(table, extra=whole)
    if misplaced := _take(options, *whole):
        name = next(iter(misplaced))
        raise InputError(f"{name} holds for the whole sweep; move it above the first table")
    return options


def _take(table: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: table.pop(name) for name in names if name in table}


def _tables(top: dict[str, Any], name: str) -> list[dict[str, Any]]:
    value = top.pop(name, [])
    tables = value if isinstance(value, list) else [value]
    if not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{name} must be a table of settings, under a line [[{name}]]")
    return tables

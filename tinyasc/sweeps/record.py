"""One small file with the scores and costs of finished points, which holds on any machine."""

import json
import lzma
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tinyasc.errors import InputError
from tinyasc.evaluation.leaks import digest
from tinyasc.files import write_whole
from tinyasc.sweeps.jobs import Answer, Inputs, Network
from tinyasc.sweeps.limits import Limits
from tinyasc.sweeps.points import Point

_FORMAT = "tinyasc sweep record 1"
_LOSS_DIGITS = 3


@dataclass(frozen=True)
class Record:
    """`answers` are those of training jobs, by `point_key`. The file is JSON, packed with xz."""

    path: Path
    answers: dict[str, Answer]

    @classmethod
    def open(cls, path: Path) -> Self:
        """Empty if there is no such file yet."""
        try:
            return cls(path, json.loads(lzma.decompress(path.read_bytes()))[_FORMAT])
        except FileNotFoundError:
            return cls(path, {})
        except IsADirectoryError, lzma.LZMAError, ValueError, TypeError, KeyError:
            raise InputError(f"--record {path}: damaged, or not a sweep's record") from None

    def add(self, answers: dict[str, Answer]) -> None:
        """Write `answers` beside all that the file holds by now, unless it has them already."""
        compact = {key: _compact(answer) for key, answer in answers.items()}
        if not compact.items() <= self.answers.items():
            self.answers.update(self.open(self.path).answers | compact)
            write_whole(self.path, lzma.compress(json.dumps({_FORMAT: self.answers}).encode()))


def point_key(point: Point, inputs: Inputs, limits: Limits) -> str:
    """Stands for a point's settings, inputs and chip, but not for where the data lies.

    Defaults are left out, so that a later version's new option changes no key.
    """
    parts = (point.settings, point.features, point.settings.full_recipe, limits.budget)
    chosen = [part.model_dump(exclude={"data"}, exclude_defaults=True) for part in parts]
    terms = [*chosen, limits.chip, inputs.anywhere, Network.of(point).source]
    return f"{point.label}-{digest([json.dumps(terms, sort_keys=True)])}"


def _compact(answer: Answer) -> Answer:
    """Without the digest of files, and the digits of each clip's loss that no table shows."""
    clips = {
        side: table | {"window_loss": [round(loss, _LOSS_DIGITS) for loss in table["window_loss"]]}
        for side, table in answer["clips"].items()
    }
    return {name: value for name, value in answer.items() if name != "outputs"} | {"clips": clips}

"""The file or folder that a user gives as DATA, and the recordings around it."""

import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from itertools import product
from pathlib import Path

from tinyasc.audio.folders import ARRAY_SUFFIX, find_audio
from tinyasc.data.manifest import identifier, tidy_text
from tinyasc.errors import InputError

LIST_FOLDER = re.compile(r"(?i)(.+\.)?(meta(data)?|ground.?truth|(annotation|label|list)s?)")


class DataPath:
    """`path` is absolute. Names of recordings are relative to `folder`, with forward slashes.

    The subfolders in `without`, whose names end in a slash, are passed over.
    """

    def __init__(self, path: Path, without: tuple[str, ...] = ()) -> None:
        self.path, self.without = path, without
        self.folder = home = path if path.is_dir() else path.parent
        self._bases = [home, home / "audio", home.parent, home.parent / "audio"]

    def names(self, suffixes: tuple[str, ...]) -> list[str]:
        """The files at any depth that end in one of `suffixes`, sorted."""
        return self._relative(find_audio(self.folder, suffixes=suffixes))

    @cached_property
    def recordings(self) -> list[str]:
        """The audio at any depth, or else the arrays."""
        return self._relative(find_audio(self.folder)) or self.names((ARRAY_SUFFIX,))

    def _relative(self, paths: list[str]) -> list[str]:
        prefix = len(str(self.folder / "x")) - 1
        names = sorted(path[prefix:].replace(os.sep, "/") for path in paths)
        return [name for name in names if not name.startswith(self.without)]

    def locate(self, listed: str) -> str:
        """The path of a file that a list names; where it should be, if it is nowhere."""
        if Path(listed).is_absolute():
            return listed
        spellings = (listed, *(unicodedata.normalize(form, listed) for form in ("NFC", "NFD")))
        for base, spelling in product(self._bases, spellings):
            if os.path.lexists(path := f"{base}{os.sep}{spelling}"):
                # One base serves all rows, or a missing file could be taken from elsewhere.
                self._bases = [base]
                return os.path.normpath(path)
        found = len(self._bases) > 1 and self.find(identifier(listed))
        return os.path.normpath(self.folder / found if found else self._bases[0] / listed)

    def find(self, *endings: str) -> str | None:
        """The recording whose path has the first of `endings` that fits, suffix or none."""
        found = next(filter(None, (self._by_ending.get(tidy_text(end)) for end in endings)), [])
        if len(found) > 1:
            raise InputError(f"{endings[0]} could be {found[0]} or {found[1]}; give its folder")
        return found[0] if found else None

    def find_moved(self, *paths: str) -> str:
        """The recording that shares the longest ending with a path from another computer."""
        parts = [re.split(r"[\\/]", path) for path in paths]
        endings = ("/".join(each[first:]) for each in parts for first in range(len(each)))
        return self.find(*endings) or (paths[0] if Path(paths[0]).is_file() else parts[-1][-1])

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        names = self.recordings
        if not names and LIST_FOLDER.fullmatch(self.folder.name):
            names = [f"../{name}" for name in DataPath(self.folder.parent).recordings]
        endings = defaultdict(list)
        for name in names:
            parts = tidy_text(name).split("/")
            for ending in ("/".join(parts[first:]) for first in range(len(parts))):
                endings[ending].append(name)
                endings[ending.rpartition(".")[0]].append(name)
        return endings

"""The cache on disk: for each data folder and feature settings, a file of frames and an index.

Frames are only ever appended, and are on the disk before the index names them. So a kill or a
full disk loses seconds of work at most, and a map that another process holds stays valid.
"""

import hashlib
import logging
import os
import shutil
import sqlite3
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from tinyasc.errors import InputError
from tinyasc.feature_cache.clips import FACT_TYPES, PART_PREFIX, Facts, Source, file_stamp
from tinyasc.files import cache_folder
from tinyasc.settings.base import require_format
from tinyasc.settings.features import FeatureSettings

FORMAT_VERSION = 5
"""Goes up with any change to the files, or to the frames that a recording gives."""

_INDEX = "index.sqlite"
_UNUSED_SECONDS = 30 * 24 * 3600
_SAVE_EVERY_SECONDS = 2.0
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE clips (
        path, start, end, stamp, first, {", ".join(FACT_TYPES)}, UNIQUE (path, start, end)
    );
    CREATE TABLE frames AS SELECT '' AS file, 0 AS length;
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    """A clip's frames start at row `first`, and hold while its file's stamp is `stamp`.

    `facts` are in the order of `FACT_TYPES`: as `Facts`, a large set's would take seconds to load.
    """

    stamp: str
    first: int
    facts: tuple[Any, ...]

    @property
    def length(self) -> int:
        return self.facts[0]


class Store:
    """One open cache entry. It lies in `home`, and writes into `folder`, which is a temporary one
    if `home` is read-only.
    """

    def __init__(self, home: Path, folder: Path, index: sqlite3.Connection, bands: int) -> None:
        self.home, self.folder = home, folder
        self._index, self._bands, self._row_bytes = index, bands, 4 * bands
        name, self._length = index.execute("SELECT file, length FROM frames").fetchone()
        self._file = home / Path(name).name
        self._saved_at = time.monotonic()
        if not self._file.is_file() or self._file.stat().st_size < self._length * self._row_bytes:
            self._rewrite({})
        self.entries = {
            Source(os.fsdecode(row[0]), row[1], row[2]): Entry(row[3], row[4], row[5:])
            for row in index.execute("SELECT * FROM clips")
        }
        self._remove_leftovers()

    def append(self, part: Path, clips: Iterable[tuple[Source, str, Facts]]) -> None:
        """Take over a worker's file, which holds the frames of `clips` (source, stamp, facts)."""
        if self._file.parent != self.folder:
            self._rewrite(self.entries)
        with part.open("rb") as frames, self._file.open("r+b") as stream:
            stream.seek(self._length * self._row_bytes)
            shutil.copyfileobj(frames, stream, 1 << 20)
        part.unlink()
        added = {}
        for source, stamp, facts in clips:
            added[source] = Entry(stamp, self._length, (*facts[:-1], *facts.condition))
            self._length += facts.length
        self.entries.update(added)
        self._insert(added)
        if time.monotonic() > self._saved_at + _SAVE_EVERY_SECONDS:
            self.save()

    def save(self) -> None:
        with self._file.open("r+b") as stream:
            os.fsync(stream.fileno())
        self._index.execute("UPDATE frames SET file=?, length=?", (self._file.name, self._length))
        self._index.commit()
        self._saved_at = time.monotonic()

    def compact(self, in_use: set[Source]) -> None:
        """Drop the frames of files that were changed, deleted or cut anew, once they are two
        thirds of all.
        """
        used = sum(self.entries[source].length for source in in_use)
        if 3 * used > self._length or self.folder != self.home:
            return
        paths = {source.path for source in in_use}
        live = {
            source: entry
            for source, entry in self.entries.items()
            if source in in_use
            or (source.path not in paths and entry.stamp == file_stamp(source.path))
        }
        if 3 * sum(entry.length for entry in live.values()) < self._length:
            self._rewrite(live)

    def frames(self) -> np.ndarray:
        """All frames, (rows, bands) float32, mapped read-only."""
        if not self._length:
            return np.empty((0, self._bands), np.float32)
        return np.memmap(self._file, np.float32, "r", shape=(self._length, self._bands))

    def _insert(self, entries: dict[Source, Entry]) -> None:
        marks = ", ".join("?" * (5 + len(FACT_TYPES)))
        rows = (
            (os.fsencode(path), start, end, stamp, first, *facts)
            for (path, start, end), (stamp, first, facts) in entries.items()
        )
        self._index.executemany(f"INSERT OR REPLACE INTO clips VALUES ({marks})", rows)

    def _rewrite(self, kept: dict[Source, Entry]) -> None:
        """Move to a new file, since others may still have the old one mapped."""
        if self._index.in_transaction:
            self.save()
        old = self.frames() if kept else np.empty(0)
        self._file, self._length = self.folder / f"frames-{uuid.uuid4().hex}.f32", 0
        self.entries = {}
        with self._file.open("wb") as stream:
            for source, entry in kept.items():
                stream.write(old[entry.first : entry.first + entry.length].data)
                self.entries[source] = entry._replace(first=self._length)
                self._length += entry.length
        with self._index:  # all or nothing
            self._index.execute("DELETE FROM clips")
            self._insert(self.entries)
            self.save()
        self._remove_leftovers()

    def _remove_leftovers(self) -> None:
        for path in self.home.glob("*") if self.folder == self.home else ():
            if path.name.startswith((PART_PREFIX, "frames-")) and path != self._file:
                with suppress(OSError):  # Windows keeps a file that is mapped
                    path.unlink()


@contextmanager
def open_store(data_folder: Path, settings: FeatureSettings) -> Iterator[Store]:
    """Lock and open the entry for this data and these settings. Other processes wait."""
    key = os.fsencode(data_folder) + settings.model_dump_json(exclude={"stride"}).encode()
    home = (cache_folder() / "features" / hashlib.sha256(key).hexdigest()[:24]).absolute()
    with _writable(home) as folder:
        try:
            with closing(_open_index(folder / _INDEX)) as index:
                store = Store(home, folder, index, settings.bands)
                try:
                    yield store
                finally:
                    if index.in_transaction:
                        store.save()
        except (OSError, sqlite3.Error) as error:
            for part in folder.glob(f"{PART_PREFIX}*"):
                part.unlink(missing_ok=True)
            cause = getattr(error, "strerror", None) or error
            raise InputError(
                f"{folder}: cannot write the feature cache ({cause}); make room and run again, "
                "or set TINYASC_CACHE to another folder"
            ) from error


@contextmanager
def _writable(home: Path) -> Iterator[Path]:
    """`home`, locked; or if that is read-only, a temporary folder with a copy of its index."""
    nearest = next(folder for folder in home.parents if os.path.lexists(folder))
    needed = [nearest, *home.parent.glob(f"{home.name}*"), *home.glob(_INDEX)]
    if all(os.access(path, os.W_OK) for path in needed):
        home.parent.mkdir(parents=True, exist_ok=True)
        with _acquired(_lock(home)):
            home.mkdir(exist_ok=True)
            os.utime(home)
            _remove_unused(home.parent)
            yield home
        return
    with TemporaryDirectory(prefix="tinyasc-", ignore_cleanup_errors=True) as temporary:
        with suppress(OSError):
            shutil.copyfile(home / _INDEX, Path(temporary, _INDEX))
        yield Path(temporary)


def _lock(folder: Path) -> FileLock:
    return FileLock(folder.with_suffix(".lock"))


def _acquired(lock: FileLock) -> AbstractContextManager[object]:
    try:
        return lock.acquire(timeout=3)
    except Timeout:
        log.info("Waiting for another process that is extracting the same features.")
        return lock.acquire()


def _open_index(path: Path) -> sqlite3.Connection:
    """The index, started afresh if it is missing, damaged or of an older format."""
    version, sound = 0, False
    with closing(sqlite3.connect(path)) as index:
        try:
            (version,) = index.execute("PRAGMA user_version").fetchone()
            sound = index.execute("PRAGMA quick_check").fetchone() == ("ok",)
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:
            pass
    require_format({"format_version": version}, newest=FORMAT_VERSION, origin=path.parent)
    if sound and version == FORMAT_VERSION:
        return sqlite3.connect(path)
    path.unlink(missing_ok=True)
    index = sqlite3.connect(path)
    index.executescript(_SCHEMA)
    return index


def _remove_unused(root: Path) -> None:
    """Entries of moved folders and abandoned settings would otherwise stay for ever."""
    for folder in root.glob("[0-9a-f]" * 24):
        with suppress(OSError, Timeout):
            if folder.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                with _lock(folder).acquire(blocking=False):
                    shutil.rmtree(folder)

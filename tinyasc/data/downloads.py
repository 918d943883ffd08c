"""Fetching a known data set, so that a rerun continues and nothing partial passes for whole."""

import errno
import logging
import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock

from tinyasc.audio.folders import is_hidden
from tinyasc.data.archives import DamagedArchive, fetch, require_checksum, unpack
from tinyasc.data.catalogue import (
    DATASETS,
    UNFINISHED,
    Archive,
    Dataset,
    dataset_folder,
    is_downloaded,
)
from tinyasc.data.demo import demo_folder
from tinyasc.errors import InputError
from tinyasc.files import write_whole
from tinyasc.results.data import Download

_NAME_FILE = ".tinyasc-dataset"

log = logging.getLogger(__name__)


def download(name: str, *, to: str | Path | None = None, mirror: str | None = None) -> Download:
    """Fetch a known data set into the cache, or into the new or empty folder `to`.

    `mirror` is the address of a folder that holds the publisher's archives under their own names.
    """
    dataset = _known(name, mirror)
    folder = (dataset_folder(name) if to is None else Path(to).expanduser()).resolve()
    if folder != dataset_folder(name).resolve():
        _require_ours_or_empty(folder, name)
    log.info("%s. Licence: %s", dataset.title, dataset.licence)
    if name != "demo" or folder != demo_folder():
        write_whole(folder / _NAME_FILE, name)
        with FileLock(folder / ".tinyasc-lock"):
            if not is_downloaded(folder):
                _complete(dataset, folder)
    return {"name": name, "folder": str(folder), "licence": dataset.licence}


def _known(name: str, mirror: str | None) -> Dataset:
    if name not in DATASETS:
        raise InputError(f"{name}: not a known data set ({', '.join(DATASETS)})")
    dataset = DATASETS[name]
    if name == "audioset":
        raise InputError("audioset: only lists are published; put them in a folder with your audio")
    if mirror is None:
        return dataset
    if not mirror.startswith(("http://", "https://")):
        raise InputError(f"--mirror {mirror}: not an http or https address")
    moved = (replace(each, url=f"{mirror.rstrip('/')}/{_name(each)}") for each in dataset.archives)
    return replace(dataset, archives=tuple(moved))


def _name(archive: Archive) -> str:
    return Path(urlsplit(archive.url).path).name


def _require_ours_or_empty(folder: Path, name: str) -> None:
    if (folder / _NAME_FILE).is_file():
        if (folder / _NAME_FILE).read_bytes() != name.encode():
            raise InputError(f"{folder}: holds another data set; give a new or empty folder")
    elif folder.exists() and not all(is_hidden(entry.name) for entry in folder.iterdir()):
        raise InputError(f"{folder}: not empty; give a new or empty folder")


def _complete(dataset: Dataset, folder: Path) -> None:
    work = folder / UNFINISHED
    unpacked = work / "files"
    unpacked.mkdir(parents=True, exist_ok=True)
    waiting = [each for each in dataset.archives if not (work / f"{_name(each)}.done").exists()]
    try:
        if not dataset.archives:
            shutil.copytree(demo_folder(), unpacked, dirs_exist_ok=True)
        if waiting:
            _require_room(dataset, len(waiting), work)
        for archive in waiting:
            log.info("Fetching %s", archive.url)
            _install(archive, dataset, work, unpacked)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(f"{folder}: {error.strerror}; make room and run again to resume") from None
    for entry in list(unpacked.iterdir()):
        entry.replace(folder / entry.name)
    # One rename ends the download: deleting file by file could lose the marks first.
    shutil.rmtree(work.replace(folder / ".tinyasc-finished"))


def _require_room(dataset: Dataset, waiting: int, work: Path) -> None:
    """Archives are deleted as they are unpacked, so there is room to find for only one."""
    fetched = sum(entry.stat().st_size for entry in work.iterdir() if entry.is_file())
    each = dataset.gigabytes / len(dataset.archives)
    needed = (each * waiting + (dataset.archive_gigabytes or each)) * 1e9 - fetched
    if (free := shutil.disk_usage(work).free) < needed:
        raise InputError(
            f"{work.parent}: needs about {needed / 1e9:.1f} GB and has {free / 1e9:.1f} GB free; "
            "make room, or name another folder with --to"
        )


def _install(archive: Archive, dataset: Dataset, work: Path, unpacked: Path) -> None:
    path = work / _name(archive)
    limit = int((2 * (dataset.gigabytes + dataset.archive_gigabytes) + 0.1) * 1e9)
    for last_try in (False, True):
        fetch(archive.url, path, limit=limit)
        try:
            if archive.checksum:
                require_checksum(path, archive.checksum)
            unpack(path, unpacked, limit=limit, excerpts=dataset.excerpts)
            break
        except DamagedArchive:
            path.unlink()
            if last_try:
                raise
    path.replace(done := work / f"{path.name}.done")
    done.write_bytes(b"")

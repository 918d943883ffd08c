"""Writing files so that a kill or a full disk leaves the old content or the new, never a part."""

import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs

from tinyasc.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary file's path, which becomes `path` if the block succeeds.

    The temporary files that killed writers left in the same folder are removed first.
    """
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(path.parent)
    stem = f".partial-{uuid.uuid4().hex}"
    partial, lock = path.with_name(f"{stem}.new{path.suffix}"), path.with_name(f"{stem}.lock")
    try:
        with filelock.FileLock(lock):  # a sign of life: the system frees it when this process ends
            yield partial
            with partial.open("rb+") as stream:
                os.fsync(stream.fileno())
            partial.replace(path)
    except OSError as error:
        # The temporary name means nothing to the user, and a full disk gives no name at all.
        if error.errno and error.filename in (None, str(partial), str(lock)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        for temporary in (partial, lock):
            with suppress(OSError):  # it may never have been made, and then the cause is above
                temporary.unlink()


def _remove_abandoned(folder: Path) -> None:
    for leftover in folder.glob(f".partial-{'[0-9a-f]' * 32}*"):
        lock = leftover.with_name(f".{leftover.name.split('.')[1]}.lock")
        with suppress(OSError), locked_if_free(lock) as abandoned:  # it may be another user's
            if abandoned:
                leftover.unlink(missing_ok=True)
                lock.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes | str) -> None:
    """Replace `path` with `content`; text is written as UTF-8."""
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def output_path(given: str | Path | None, default: str) -> Path:
    """Only a file that the user has named may be replaced."""
    if not given and Path(default).exists():
        raise InputError(f"{default}: exists; name it with -o to replace it")
    return Path(given or default)


def is_in_use(folder: Path) -> bool:
    """Whether `folder` is a file, or holds anything that is not hidden."""
    return folder.is_file() or any(folder.glob("[!.]*"))


@contextmanager
def locked_if_free(path: Path) -> Iterator[bool]:
    """Hold the lock `path` unless another process does, and yield whether it is held."""
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(filelock.FileLock(path, blocking=False))
            free = True
        except filelock.Timeout:
            free = False
        yield free


def cache_folder() -> Path:
    """Where features, downloads and builds are kept: `$TINYASC_CACHE`, or the user's cache."""
    return Path(os.environ.get("TINYASC_CACHE") or platformdirs.user_cache_dir("tinyasc"))

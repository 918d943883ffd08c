"""A sweep's folder, held while the sweep runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from tinyasc.errors import InputError

_MARK, _LOCK = ".sweep", ".sweep.lock"


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    """`out`, if it is new, empty or a sweep's. A sweep that is refused leaves no folder behind."""
    if not (out / _MARK).exists() and (out.is_file() or any(out.glob("[!.]*"))):
        raise InputError(f"--out {out}: it exists and is not a sweep's; choose another folder")
    created = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(out / _LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"--out {out}: another sweep is running there") from None
    try:
        (out / _MARK).touch()
        yield
    finally:
        lock.release()
        if not any(out.glob("[!.]*")):
            for name in (_MARK, _LOCK):
                (out / name).unlink(missing_ok=True)
            if created and not any(out.iterdir()):
                out.rmdir()

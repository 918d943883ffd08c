"""A sweep's folder, held while the sweep runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tinyasc.errors import InputError
from tinyasc.files import is_in_use, locked_if_free

_MARK, _LOCK = ".sweep", ".sweep.lock"


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    """`out`, if it is new, empty or a sweep's. A sweep that is refused leaves no folder behind."""
    if not (out / _MARK).exists() and is_in_use(out):
        raise InputError(f"--out {out}: it exists and is not a sweep's; choose another folder")
    created, held = not out.exists(), False
    try:
        with locked_if_free(out / _LOCK) as held:
            if not held:
                raise InputError(f"--out {out}: another sweep is running there")
            (out / _MARK).touch()
            yield
    finally:
        if held and not is_in_use(out):
            for name in (_MARK, _LOCK):
                (out / name).unlink(missing_ok=True)
            if created and not any(out.iterdir()):
                out.rmdir()

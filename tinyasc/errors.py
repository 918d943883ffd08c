"""The errors that users are meant to see. Each message names the cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class TinyascError(Exception):
    """Base of every error that tinyasc raises on purpose."""

    exit_status = 2


class InputError(TinyascError):
    """A file, an option or a setting cannot be used."""


class CheckFailed(TinyascError):
    """The input was understood, and it fails a check such as the budget."""

    exit_status = 1


@contextmanager
def naming(origin: object) -> Iterator[None]:
    """Start the block's `InputError` with `origin`, a file say, if there is one."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error}" if origin else str(error)) from None


def is_out_of_memory(error: BaseException) -> bool:
    """TensorFlow has an error of its own for it, which only its name tells without importing it."""
    return isinstance(error, MemoryError) or type(error).__name__ == "ResourceExhaustedError"

"""The errors that users are meant to see. Each message names the cause."""


class TinyascError(Exception):
    """Base of every error that tinyasc raises on purpose."""

    exit_status = 2


class InputError(TinyascError):
    """A file, an option or a setting cannot be used."""


class CheckFailed(TinyascError):
    """The input was understood, and it fails a check such as the budget."""

    exit_status = 1

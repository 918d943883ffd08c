"""Users' text on a terminal and in file names."""

import re


def printable(text: str) -> str:
    """`text` on one line, with no character that a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def file_safe(text: str, longest: int) -> str:
    """`text` as part of a file's name."""
    return re.sub(r"[^\w-]+", "-", text).strip("-")[:longest] or "unnamed"

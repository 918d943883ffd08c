"""Users' text on a terminal."""


def printable(text: str) -> str:
    """`text` on one line, with no character that a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)

"""Shows a user's text, such as a layer's name, without letting it act on a terminal."""

import unicodedata


def printable(text: str) -> str:
    """On one line, with control characters escaped as in a Python string."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def width(text: str) -> int:
    """The terminal columns that printable text takes."""
    if text.isascii():
        return len(text)
    marks = sum(unicodedata.category(c) in ("Mn", "Me") for c in text)
    return len(text) - marks + sum(unicodedata.east_asian_width(c) in "WF" for c in text)


def padded(text: str, columns: int) -> str:
    return text + " " * (columns - width(text))

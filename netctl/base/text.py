"""Other people's text, made safe to show."""

import json


def quoted(value: str, limit: int = 256) -> str:
    """Quote a value for a message: cut to `limit` characters, with control characters escaped."""
    shown = printable(json.dumps(value[:limit], ensure_ascii=False))
    return shown + "..." if len(value) > limit else shown


def printable(text: str) -> str:
    """Spell out line breaks, escape codes and whatever else a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def describe(error: BaseException) -> str:
    """Give an exception's message or, as timeouts have none, its type."""
    try:
        return str(error) or type(error).__name__
    except Exception:  # a faulty `__str__` must not fail the code that reports the error
        return type(error).__name__

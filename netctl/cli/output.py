"""Standard output, for the commands that report."""

import logging
import os
import sys


def emit(text: str) -> bool:
    """Write and flush. False if the reader has gone, as `head` does, which is no error."""
    encoding = sys.stdout.encoding
    try:
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes again as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return False
    return True


def silence_logs() -> None:
    """Drop the library's log records. These commands say what went wrong in their own words."""
    logging.getLogger().addHandler(logging.NullHandler())


def counted(number: int, noun: str) -> str:
    """Give `1 finding` or `2 findings`."""
    return f"{number} {noun}{'' if number == 1 else 's'}"

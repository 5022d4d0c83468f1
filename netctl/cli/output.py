"""Standard output, for the commands that report."""

import contextlib
import logging
import select
import sys


def emit(text: str) -> None:
    """Write and flush. It is no error if the reader has gone, as `head` does."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        # Else Python would flush again as it exits, and complain.
        with contextlib.suppress(BrokenPipeError):
            sys.stdout.close()


def reader_gone() -> bool:
    """Say, without writing, whether the pipe has been closed. Windows cannot tell."""
    if sys.stdout.closed or sys.platform == "win32" or sys.stdout is not sys.__stdout__:
        return bool(sys.stdout.closed)
    poller = select.poll()
    poller.register(1, 0)  # errors and hang-ups are reported unasked
    return any(event & (select.POLLERR | select.POLLHUP) for _, event in poller.poll(0))


def silence_logs() -> None:
    """Drop the library's log records. These commands say what went wrong in their own words."""
    logging.getLogger().addHandler(logging.NullHandler())


def counted(number: int, noun: str) -> str:
    """Give `1 finding` or `2 findings`."""
    return f"{number} {noun}{'' if number == 1 else 's'}"

"""Named pipes, by which processes on one machine wake each other at once and at no idle cost.

Some file systems have none, such as exFAT. A listener there only pauses, and its caller finds the
news by looking.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path

_PAUSE_SECONDS = 0.05


def listen(pipe: Path) -> int | None:
    """Makes the pipe if it is missing. Returns a descriptor to `receive` from, or None."""
    with suppress(OSError):
        if pipe.is_file():  # A folder's copy may hold one, which would always seem to have news.
            pipe.unlink()
        os.mkfifo(pipe)
    return os.open(pipe, os.O_RDWR | os.O_NONBLOCK) if pipe.is_fifo() else None


def send(pipe: Path, message: bytes = b"!") -> bool:
    """Writes to the pipe without blocking, and returns whether a process is listening.

    A short message arrives whole or not at all.
    """
    try:
        descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with suppress(OSError):  # The pipe is full, so its listener will wake anyway.
        os.write(descriptor, message)
    os.close(descriptor)
    return True


def receive(listeners: Sequence[int | None], seconds: float) -> bytes:
    """Returns the messages sent since the last call, joined. Waits up to `seconds` for one."""
    piped, messages = [listener for listener in listeners if listener is not None], b""
    for listener in wait(piped, min(seconds, _PAUSE_SECONDS) if None in listeners else seconds):
        assert isinstance(listener, int)
        with suppress(BlockingIOError):  # Another process read it first.
            messages += os.read(listener, 2**16)
    return messages

"""Named pipes, by which processes on one machine wake each other at once and at no idle cost."""

import os
import select
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path


def listen(bell: Path) -> int:
    with suppress(FileExistsError):
        os.mkfifo(bell)
    return os.open(bell, os.O_RDWR | os.O_NONBLOCK)


def ring(bell: Path, word: bytes = b"!") -> bool:
    """Whether a process is listening. It never blocks, and a short word arrives whole or not."""
    try:
        descriptor = os.open(bell, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with suppress(OSError):  # It has been rung enough.
        os.write(descriptor, word)
    os.close(descriptor)
    return True


def hear(listeners: Sequence[int], seconds: float) -> bytes:
    """The words rung since the last call. If there are none, it waits up to `seconds` for one."""
    poll, words = select.poll(), b""
    for listener in listeners:
        poll.register(listener, select.POLLIN)
    for listener, _ in poll.poll(seconds * 1000):
        with suppress(BlockingIOError):  # Another process heard it first.
            words += os.read(listener, 2**16)
    return words

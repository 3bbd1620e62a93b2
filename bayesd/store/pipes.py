"""Named pipes, by which processes on one machine wake each other at once and at no idle cost."""

import os
import select
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path


def listen(pipe: Path) -> int:
    """Makes the pipe if it is missing, and returns a descriptor to `receive` from."""
    with suppress(FileExistsError):
        os.mkfifo(pipe)
    return os.open(pipe, os.O_RDWR | os.O_NONBLOCK)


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


def receive(listeners: Sequence[int], seconds: float) -> bytes:
    """Returns the messages sent since the last call, joined. Waits up to `seconds` for one."""
    poll, messages = select.poll(), b""
    for listener in listeners:
        poll.register(listener, select.POLLIN)
    for listener, _ in poll.poll(seconds * 1000):
        with suppress(BlockingIOError):  # Another process read it first.
            messages += os.read(listener, 2**16)
    return messages

"""A service of one's own, for a notebook or a script."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from bayesd.client.cells import stated
from bayesd.client.client import Client
from bayesd.client.errors import Unavailable

_START_SECONDS = 300  # The first start compiles the samplers.
# Without -P, a file such as random.py in the user's folder would be imported in place of Python's.
_PYTHON = (sys.executable, "-P")


def serve(data_dir: str | os.PathLike[str] | None = None, **settings: Any) -> Client:
    """Starts a service on a free port of 127.0.0.1, and returns its client once it is ready.

    The service stops when the client is closed, or this process ends. Its fits go with it, unless
    `data_dir` names a folder to keep them in. `settings` are an operator's, as in `max_rows=10**7`;
    none is taken from the environment, which may name the storage of another service.
    """
    if sys.platform == "win32":
        raise Unavailable("The service does not run on Windows. Run it in WSL or in Docker.")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    scratch = tempfile.mkdtemp(prefix="bayesd-private-")
    folder = Path(data_dir).expanduser() if data_dir else scratch
    own = {"port": port, "data_dir": folder, "log_level": "warning"} | stated(**settings)
    environment = {name: v for name, v in os.environ.items() if not name.startswith("BAYESD_")}
    environment |= {f"BAYESD_{name.upper()}": str(value) for name, value in own.items()}
    keeper = (*_PYTHON, str(Path(__file__).with_name("keeper.py")), scratch)
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [*keeper, *_PYTHON, "-m", "bayesd.cli", "serve"],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,  # Ctrl-C is meant for a fit, and not for the service.
        )
        client = _Owner(f"http://127.0.0.1:{own['port']}", process)
        try:
            if not _comes_up(client.url, process):
                log.seek(0)
                said = log.read().decode(errors="replace").strip()[-2000:]
                raise Unavailable(f"The service did not start.\n{said}")
        except BaseException:
            client.close()
            raise
    return client


def _comes_up(url: str, process: "subprocess.Popen[bytes]") -> bool:
    deadline = time.monotonic() + _START_SECONDS
    with Client(url, retries=0, timeout=5) as probe:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(Unavailable):
                probe.ask("/ready")
                return True
            time.sleep(0.05)
    return False


class _Owner(Client):
    """A client that stops its service when it is closed."""

    def __init__(self, url: str, process: "subprocess.Popen[bytes]") -> None:
        super().__init__(url)
        self._process = process

    def close(self) -> None:
        super().close()
        if self._process.returncode is None:
            # A word, and not only the pipe's end: a process forked from this one holds that too.
            self._process.communicate(b"stop")

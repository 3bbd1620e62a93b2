"""`python keeper.py FOLDER COMMAND...` runs a service until its own standard input speaks or ends.

So a private service ends with its owner, even with a notebook's kernel that is killed. The folder
is then removed.
"""

import os
import shutil
import subprocess
import sys
import threading


def keep(folder: str, *command: str) -> int:
    service = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def stop_with_owner() -> None:
        os.read(0, 1)
        service.terminate()

    threading.Thread(target=stop_with_owner, daemon=True).start()
    code = service.wait()
    shutil.rmtree(folder, ignore_errors=True)
    return code


if __name__ == "__main__":
    sys.exit(keep(*sys.argv[1:]))

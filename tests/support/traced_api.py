"""The API, with routes that tell its peak of live memory. Run it with a port and a data folder.

Resident memory will not do for a test. It includes freed blocks until the API's timer gives them
back, which may or may not happen in the middle of a request.
"""

import sys
import tracemalloc

import uvicorn

from bayesd.service.app import create_app
from bayesd.store.migrations import upgrade
from bayesd.store.settings import Settings


def main(port, folder):
    upgrade(settings := Settings(data_dir=folder))
    app = create_app(settings)

    @app.post("/trace")
    def trace():
        tracemalloc.start()

    @app.post("/peak")
    def peak():
        """The most bytes in use at once, of those allocated since `/trace`."""
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    uvicorn.run(app, port=int(port), log_level="error")


if __name__ == "__main__":
    main(*sys.argv[1:])

import os
import tempfile

# As in the service: one thread for each process, set before NumPy loads.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# Or each function that a test compiles would leave a file of its own in the temporary folder.
os.environ.setdefault(
    "PYTENSOR_FLAGS", f"generated_src_dir={tempfile.gettempdir()}/pytensor-{os.getuid()}"
)

import pytest
from hypothesis import settings

from tests.support.servers import serving
from tests.support.storage import S3, PostgreSQL

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    """A client of one service that the tests share. A test that harms a service starts its own."""
    with serving(tmp_path_factory.mktemp("service")) as client:
        yield client


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with S3() as server:
        yield server

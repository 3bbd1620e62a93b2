import pytest

import bayesd


@pytest.fixture(scope="session")
def client(api):
    with bayesd.Client(api.base_url, key="", progress=False) as own:
        yield own

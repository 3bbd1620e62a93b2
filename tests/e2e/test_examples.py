"""Runs each worked example, which asserts its own conclusion."""

import runpy

import pytest

from tests.support.environment import ROOT

FOLDER = ROOT / "examples"
SCRIPTS = sorted(path for path in FOLDER.glob("*.py") if path.stem != "checks")


@pytest.fixture(scope="module")
def _pointed_at_the_service(api):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BAYESD_URL", str(api.base_url))
        patch.syspath_prepend(FOLDER)
        yield


@pytest.mark.filterwarnings("ignore::bayesd.ResultWarning", "error::bayesd.ConvergenceWarning")
@pytest.mark.usefixtures("_pointed_at_the_service")
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_the_example_holds(script):
    runpy.run_path(str(script), run_name="__main__")["client"].close()
    assert f"({script.name})" in (FOLDER / "README.md").read_text()

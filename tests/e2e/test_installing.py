"""As a user installs it: into a new environment, with no checkout in sight."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
import zlib
from contextlib import contextmanager
from importlib.metadata import distributions
from pathlib import Path

import pytest

from tests.support.environment import ROOT, code_blocks, require, shared, uv
from tests.support.servers import Client, eventually, free_port, only_with, running

LINKED = ("schemas", "service", "worker")
FIT = """
import bayesd.inference
from bayesd.inference import engine
from bayesd.inference.run import Unwatched

engine.warm_up()
data = {"y": [1.1, 2.9, 5.2, 6.8, 9.1, 11, 12.9, 15], "x": [*range(8)]}
posterior = engine.fit(engine.made_up_task({"formula": "y ~ x"}, data), Unwatched()).posterior
print(posterior.pooled[posterior.names.index("x")].mean())
"""
CACHED = """
import json
from numba.extending import is_jitted
from bayesd.inference.numerics import cholesky

stats = [each.stats for each in vars(cholesky).values() if is_jitted(each) and each.signatures]
print(json.dumps([bool(each.cache_hits and not each.cache_misses) for each in stats]))
"""
EXAMPLES = ("checks.py", "ab_test.py", "batches.py", "coin.py", "line.py")
ON_THE_SAME_SERVICE = """
import os, sys
assert bayesd.__file__.startswith(sys.prefix)
os.environ["BAYESD_URL"] = client.url
with client:
    for script in sys.argv[1:]:
        exec(script, {})
"""


def git(*arguments):
    require(shutil.which("git") and (ROOT / ".git").exists(), "a git checkout")
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).splitlines()


def as_installed(paths):
    """Those of the repository's paths that belong to the package, each as it is named there."""
    own = [path for path in paths if path.split("/")[0] in ("bayesd", *LINKED)]
    named = [path if path.startswith("bayesd/") else f"bayesd/{path}" for path in own]
    return sorted(path for path in named if path.removeprefix("bayesd/") not in LINKED)


def working_files():
    paths = git("ls-files", "--cached", "--others", "--exclude-standard")
    return as_installed(path for path in paths if (ROOT / path).exists())


def without_metadata(paths):
    return sorted(path for path in map(str, paths) if not re.match(r"bayesd-.*\.dist-info/", path))


def built(project, folder, *options):
    """The wheel, and the files in it."""
    uv("build", *options, "--python", sys.executable, "--out-dir", folder, project)
    with zipfile.ZipFile(path := next(folder.glob("*.whl"))) as archive:
        return path, without_metadata(archive.namelist())


def wheel(folder):
    # By way of the source archive, so that a file missing from either is noticed.
    path, files = built(ROOT, folder)
    assert files == working_files()
    return path, files


def git_url(_):
    (commit,) = git("rev-parse", "HEAD")
    return f"git+{ROOT.as_uri()}@{commit}", as_installed(
        git("ls-tree", "-r", "--name-only", commit)
    )


class Installation:
    def __init__(self, environment, requirement, expected_files):
        uv("venv", "--clear", "--python", sys.executable, environment)
        uv("pip", "install", "--python", environment, "-c", ROOT / "constraints.txt", requirement)
        self.programs, self.expected_files = environment / "bin", expected_files
        self.packages = next(environment.glob("lib/*/site-packages"))
        # Compiling is most of a first start. The caches go by dates, so date files by content.
        for path in (self.packages / "bayesd").rglob("*.py"):
            os.utime(path, (0, zlib.crc32(path.read_bytes()) // 2))
        caches = ["NUMBA_CACHE_DIR", "PYTHONPYCACHEPREFIX"]
        self.variables = dict.fromkeys(caches, f"{environment}-compiled") | {"PYTHONPATH": ""}

    def output(self, name, *arguments, cwd):
        command, variables = [self.programs / name, *arguments], only_with(self.variables)
        return json.loads(subprocess.check_output(command, cwd=cwd, env=variables, timeout=300))

    @contextmanager
    def serving(self, cwd):
        command = [self.programs / "bayesd", "serve", "--port", str(port := free_port())]
        with running(command, self.variables, cwd=cwd) as service, Client(port, None) as api:
            eventually(lambda: service.poll() is not None or api.answers("/health"), 180)
            yield api


@pytest.fixture(scope="module", params=[wheel, git_url])
def installed(request, tmp_path_factory):
    # At one place for both, since the caches go by paths too.
    environment = tmp_path_factory.getbasetemp() / "installed"
    return Installation(environment, *request.param(tmp_path_factory.mktemp("built")))


@pytest.fixture
def home(tmp_path):
    """A user's folder, with modules of their own that are named like our subpackages."""
    for module in ("cli", "inference", "reading", "schemas", "service", "store", "worker"):
        (tmp_path / f"{module}.py").write_text("raise SystemExit('the wrong module')")
    return tmp_path


def test_one_name_is_installed_with_each_of_its_files_once(installed):
    (distribution,) = distributions(name="bayesd", path=[str(installed.packages)])
    assert without_metadata(distribution.files) == [
        "../../../bin/bayesd",
        *installed.expected_files,
    ]


def test_the_library_fits_a_model_and_keeps_what_it_compiled(installed, home):
    assert installed.output("python", "-c", FIT, cwd=home) == pytest.approx(2, abs=0.05)
    assert set(installed.output("python", "-c", CACHED, cwd=home)) == {True}


def test_the_service_fits_a_model_and_serves_the_page(installed, home):
    (home / "a.csv").write_text("y,x\n1.1,0\n2.9,1\n5.2,2\n6.8,3\n9.1,4\n11,5\n12.9,6\n15,7\n")
    with installed.serving(home) as api:
        fit = ["fit", "a.csv", "y ~ x", "--seed", "1", "--json", "--url", str(api.base_url)]
        reply = installed.output("bayesd", *fit, cwd=home)
        assert reply["parameters"]["x"]["mean"] == pytest.approx(2, abs=0.05)
        assets = re.findall(r'"(static/[^"]+)"', api.get("/").text)
        assert assets and all(api.answers(asset) for asset in assets)


@pytest.mark.parametrize("installed", [wheel], indirect=True)
def test_the_clients_examples_run_on_a_private_service(installed, home):
    scripts = [Path(shutil.copy(ROOT / "examples" / name, home)).read_text() for name in EXAMPLES]
    script = code_blocks(ROOT / "docs" / "clients.md", "python") + ON_THE_SAME_SERVICE
    readme = code_blocks(ROOT / "README.md", "python").replace('"localhost:8000"', "")
    command = [installed.programs / "python", "-c", script, readme, *scripts]
    subprocess.run(command, cwd=home, env=only_with(installed.variables), timeout=600, check=True)


def test_the_service_migrates_a_released_data_folder_and_opens_its_fits(installed, home):
    recorded = json.loads(shared("released", "format-1.json").read_text())["fits"]["statements"]
    with tarfile.open(shared("released", "format-1.tar.xz")) as archive:
        archive.extractall(home / "bayesd-data", filter="data")
    with installed.serving(home) as api:
        # With another `prob` than the stored summary's, so that the draws are read.
        summary = api.get(f"{recorded['job']}/summary?prob=0.8&wait=300").raise_for_status().json()
    means = {name: summary["parameters"][name]["mean"] for name in recorded["means"]}
    assert means == pytest.approx(recorded["means"])


def test_what_docker_is_given_builds_the_whole_wheel(tmp_path):
    rules = re.findall(r"^[^#\n].*", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert (rules[0], rules[-1]) == ("*", "**/__pycache__")
    (context := tmp_path / "context").mkdir()
    for rule in rules[1:-1]:
        assert rule.startswith("!")
        if (path := ROOT / rule[1:]).is_dir():  # Docker, too, copies a link as a link.
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(path, context / path.name, symlinks=True, ignore=ignore)
        else:
            shutil.copy(path, context)
    assert (context / "constraints.txt").exists()
    assert built(context, tmp_path / "built", "--wheel")[1] == working_files()

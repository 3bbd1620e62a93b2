"""As a user installs it: into a new environment, with no checkout in sight."""

import json
import os
import re
import shutil
import subprocess
import sys
import zlib

import pytest

from tests.support.environment import ROOT, program, require
from tests.support.servers import Client, eventually, free_port, running

PACKAGES = ("cli", "inference", "schemas", "service", "store", "worker")


def uv(*arguments):
    own = ROOT / ".tools" / "bin" / "uv"
    subprocess.run([own if own.exists() else program("uv"), "--quiet", *arguments], check=True)


def wheel(folder):
    # By way of the source archive, so that a file missing from either is noticed.
    uv("build", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(_):
    require(shutil.which("git") and (ROOT / ".git").exists(), "a git checkout")
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    return f"git+{ROOT.as_uri()}@{commit}"


def keep_compiled_code(installed):
    """Compiling is most of a first start. The caches go by dates, so date files by content."""
    for package in PACKAGES:
        for path in (installed / package).rglob("*.py"):
            os.utime(path, (0, zlib.crc32(path.read_bytes()) // 2))


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_service_fits_a_model_and_serves_the_page(source, tmp_path):
    environment, home, port = tmp_path.parent / "installed", tmp_path / "home", free_port()
    uv("venv", "--clear", "--python", sys.executable, environment)
    uv("pip", "install", "--python", environment, "-c", ROOT / "constraints.txt", source(tmp_path))
    keep_compiled_code(installed := next(environment.glob("lib/*/site-packages")))
    caches = dict.fromkeys(["NUMBA_CACHE_DIR", "PYTHONPYCACHEPREFIX"], f"{environment}-compiled")
    (home / "schemas").mkdir(parents=True)
    for module in ("worker.py", "schemas/__init__.py"):
        (home / module).write_text("raise SystemExit('the wrong module')")
    (home / "a.csv").write_text("y,x\n1.1,0\n2.9,1\n5.2,2\n6.8,3\n9.1,4\n11,5\n12.9,6\n15,7\n")
    bayesd = environment / "bin" / "bayesd"
    serve = [bayesd, "serve", "--port", str(port)]
    with (
        running(serve, caches | {"PYTHONPATH": ""}, cwd=home) as service,
        Client(port, None) as api,
    ):
        eventually(lambda: service.poll() is not None or api.answers("/health"), 180)
        fit = [bayesd, "fit", "a.csv", "y ~ x", "--seed", "1", "--json", "--url", str(api.base_url)]
        reply = json.loads(subprocess.check_output(fit, cwd=home, timeout=300))
        assert reply["parameters"]["x"]["mean"] == pytest.approx(2, abs=0.05)
        assets = re.findall(r'"(static/[^"]+)"', api.get("/").text)
        assert assets and all(api.answers(asset) for asset in assets)
        for package in PACKAGES:
            data = [path for path in (ROOT / package).rglob("*.*") if ".py" not in path.suffixes]
            data = [path.relative_to(ROOT) for path in data if "__pycache__" not in path.parts]
            assert source is git_url or all((installed / path).exists() for path in data)

"""What a test needs from outside the repository."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def require(present, what):
    """Skips the test where something is absent, except in CI, where that is a failure."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")


def program(name):
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    require(path, name)
    return path


def uv(*arguments):
    own = ROOT / ".tools" / "bin" / "uv"
    subprocess.run([own if own.exists() else program("uv"), "--quiet", *arguments], check=True)


def code_blocks(page, language):
    """Those of a Markdown page, as one script."""
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S))


def shared(*parts):
    path = SHARED.joinpath(*parts)
    require(path.exists(), f"../shared/{'/'.join(parts)}")
    return path


def reference_case(name):
    """A case's request, with its data, and what it expects."""
    case = json.loads(shared("cases", f"{name}.json").read_text())
    if "data_file" in case:
        case["request"]["data"] = json.loads(shared("data", case["data_file"]).read_text())
    return case

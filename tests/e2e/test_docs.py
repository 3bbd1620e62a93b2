"""Runs the examples of the docs: a page's `sh` blocks as one script, then its `python` blocks."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.environment import ROOT, code_blocks, program

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
STRICT_SHELL = (
    """
set -euo pipefail
curl() { command curl --silent --show-error --fail-with-body --noproxy '*' "$@"; }
"""
    + f"PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH\n"
)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if code_blocks(page, "(?:sh|python)")],
    ids=lambda page: page.name,
)
def test_the_examples_run(api, page, tmp_path):
    program("curl")
    for command, script in (
        ("bash", STRICT_SHELL + code_blocks(page, "sh")),
        (sys.executable, code_blocks(page, "python")),
    ):
        script = script.replace("localhost:8000", f"127.0.0.1:{api.base_url.port}")
        run = subprocess.run([command, "-c", script], cwd=tmp_path, capture_output=True)
        assert run.returncode == 0, (run.stdout[-1500:] + run.stderr).decode(errors="replace")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_listed():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert not broken
    for page in PAGES[1:]:
        index = PAGES[0] if page.parent.name == "docs" else page.parent.with_suffix(".md")
        assert f"({page.relative_to(index.parent)})" in index.read_text()

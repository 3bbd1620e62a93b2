"""What a user does on the page."""

import csv
import re
from contextlib import contextmanager

import pandas as pd
from playwright.sync_api import expect

PATIENCE = 60_000
expect.set_options(timeout=PATIENCE)


@contextmanager
def visiting(browser, address):
    """The page on a phone's screen. A script's error or a request elsewhere fails the test."""
    faults = []
    with browser.new_context(viewport={"width": 360, "height": 700}) as context:
        context.set_default_timeout(PATIENCE)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: str(address) in sent.url or faults.append(sent.url))
        assert "default-src 'none'" in page.goto(str(address)).headers["content-security-policy"]
        yield page
        assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
    assert not faults


def choose(page, table, name="a.csv"):
    """A file's text, or its columns."""
    text = table if isinstance(table, str) else pd.DataFrame(table).to_csv(index=False)
    page.set_input_files("#file", {"name": name, "mimeType": "", "buffer": text.encode()})


def press(page, name):
    page.get_by_role("button", name=name, exact=True).press("Enter")


def unfold(page, title):
    page.get_by_text(title, exact=True).evaluate("summary => summary.parentElement.open = true")


def says(page, place, words):
    expect(page.locator(place)).to_contain_text(words)


def write(page, formula, family="gaussian"):
    says(page, "#data-status", "column")
    page.fill("#model", formula)
    page.select_option("#family", family)


def fit(page):
    """The id of the new fit, once its results show."""
    before = page.url
    press(page, "Fit")
    expect(page).not_to_have_url(before)
    says(page, "#verdict", "Converged")
    return page.url.split("fit=")[1]


def fitted(page, table, formula, family="gaussian"):
    choose(page, table)
    write(page, formula, family)
    return fit(page)


def number(page, table, row, column):
    cells = page.get_by_role("table", name=table).get_by_role("row").filter(has_text=row).last
    return float(cells.get_by_role("cell").nth(column).inner_text())


def numbers_in(page, place, pattern):
    """Each # of the pattern stands for a number."""
    found = re.compile(re.escape(pattern).replace(r"\#", r"(-?\d+(?:\.\d+)?)").replace("\\ ", " "))
    says(page, place, found)
    return [float(each) for each in found.search(page.inner_text(place)).groups()]


def saved(page, name):
    with page.expect_download() as started:
        press(page, name)
    return started.value.path()


def download(page, name):
    return list(csv.DictReader(saved(page, name).read_text("utf-8-sig").splitlines()))

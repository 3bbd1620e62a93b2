"""The page, in Debian's Chromium."""

import csv
import json
import os
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.servers import BAYESD, Client, eventually, free_port, running

HOSTILE = "=<img src=x onerror=alert(1)>'$(touch made)`touch made`"
expect.set_options(timeout=60_000)


@contextmanager
def visiting(browser, address):
    """The page on a phone's screen. A script's error or a request elsewhere fails the test."""
    faults = []
    with browser.new_context(viewport={"width": 360, "height": 700}) as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: str(address) in sent.url or faults.append(sent.url))
        assert "default-src 'none'" in page.goto(str(address)).headers["content-security-policy"]
        yield page
        assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
    assert not faults


@pytest.fixture
def page(browser, api):
    with visiting(browser, api.base_url) as page:
        yield page


def choose(page, text):
    page.set_input_files("#file", {"name": "a.csv", "mimeType": "", "buffer": text.encode()})


def press(page, name):
    page.get_by_role("button", name=name, exact=True).press("Enter")


def number(page, table, row, column):
    cells = page.get_by_role("table", name=table).get_by_role("row").filter(has_text=row).last
    return float(cells.get_by_role("cell").nth(column).inner_text())


def download(page, name):
    with page.expect_download() as started:
        press(page, name)
    return list(csv.reader(started.value.path().read_text().splitlines()))


def test_from_upload_to_prediction_with_text_that_stays_text(page, api, tmp_path):
    x = np.linspace(0, 10, 40)
    y = 1 + 2 * x + np.random.default_rng(1).normal(0, 0.5, 40)
    rows = (f"{y[i]:.2f};{x[i]:.2f};{['0', HOSTILE][i % 2]}z".replace(".", ",") for i in range(40))
    choose(page, "\r\n".join(["y;dose;g", *rows]))
    expect(page.locator("#data-status")).to_contain_text("40 rows, 3 columns")
    page.fill("#model", "y ~ g + dsoe")
    expect(page.locator("#model-error mark")).to_have_text("dsoe")
    page.fill("#model", "y ~ g + dose")
    page.fill("#name", HOSTILE)
    expect(page.get_by_role("table", name="Priors")).to_contain_text("sigma")
    page.press("#model", "Control+Enter")
    expect(page.locator("#verdict")).to_contain_text("Converged")
    expect(page.locator("#results-title")).to_be_focused()
    expect(page.locator("#estimates")).to_contain_text(f"g[{HOSTILE}z]")
    assert number(page, "Estimates", "dose", 1) == pytest.approx(2, abs=0.1)
    expect(page.locator("#plot img")).not_to_have_js_property("naturalWidth", 0)
    assert page.locator("img").count() == 1
    assert "dose" in [row[0] for row in download(page, "Summary (CSV)")]

    command = page.locator("#curl").text_content()
    shell = {"cwd": tmp_path, "env": os.environ | {"no_proxy": "*"}}
    assert json.loads(subprocess.check_output(["sh", "-c", command], **shell))["name"] == HOSTILE
    assert not list(tmp_path.iterdir())

    page.reload()
    page.get_by_role("button", name=HOSTILE).first.click()
    expect(page.locator("#new-rows")).to_have_value("g,dose\n0z,0\n")
    page.fill("#new-rows", f"dose;g;unused\n5,5;{HOSTILE}z;1")
    press(page, "Predict")
    assert [number(page, "Predictions of y", HOSTILE, column) for column in (0, 2)] == [
        5.5,
        pytest.approx(12, abs=0.4),
    ]
    assert float(download(page, "Download predictions (CSV)")[1][1]) == pytest.approx(12, abs=0.4)


def test_ordered_answers_go_from_a_file_to_an_effect(page, api):
    def uploads():
        return {each["id"] for each in api.get("/datasets").json()["datasets"]}

    rng, order, before = np.random.default_rng(0), ["poor", "fair", "good"], uploads()
    wait = rng.uniform(0, 10, 200)
    answers = np.searchsorted([-3.5, -1.5], rng.logistic(-0.5 * wait))
    choose(page, "\n".join(["How (1)?,wait", *map("{},{}".format, np.take(order, answers), wait)]))
    for column in ("How (1)?", "wait"):
        press(page, column)
    expect(page.locator("#model")).to_have_value("`How (1)?` ~ wait")
    page.select_option("#family", "cumulative")
    for label in order:
        press(page, label)
    press(page, "Fit")
    assert number(page, "Estimates", "wait", 1) == pytest.approx(-0.5, abs=0.2)
    press(page, "Show effects")
    assert number(page, "Changes", "= poor)", 6) == 1
    press(page, "Predict")
    expect(page.locator("#predictions")).to_contain_text("good")
    press(page, "Heights")
    expect(page.locator("#data-status")).to_contain_text("100 rows")
    eventually(lambda: len(uploads() - before) == 1)


def test_an_ambiguous_file_is_settled_in_place(page):
    choose(page, "y;k\n1.200;1\n1.300;2")
    expect(page.locator("#data-error")).to_contain_text("decimal=comma")
    page.fill("#options", "decimal=comma")
    page.press("#options", "Enter")
    expect(page.locator("#columns")).to_contain_text("1200")


def test_fits_of_an_example_are_compared(page):
    press(page, "Heights")
    expect(page.locator("#data-status")).to_contain_text("100 rows")
    for formula in ("height ~ weight", "height ~ 1"):
        page.fill("#model", formula)
        press(page, "Fit")
        page.get_by_role("checkbox", name=f"Compare {formula}").check()
    press(page, "Compare the ticked fits")
    expect(page.locator("#comparison")).to_contain_text("“height ~ weight” predicts best")


def test_a_running_job_shows_progress_and_is_canceled(page, api):
    job = api.start_walk(fields={"name": "slow walk"})
    page.reload()
    press(page, "slow walk")
    expect(page.locator("#progress")).not_to_have_js_property("value", 0)
    press(page, "Cancel")
    expect(page.locator("#results-error")).to_contain_text("canceled")
    assert api.job(job)["status"] == "canceled"


def test_both_clients_use_a_key(browser, tmp_path):
    port, folder = free_port(), ["--data-dir", str(tmp_path)]
    key = subprocess.check_output([BAYESD, "keys", "add", "ana", *folder], text=True).strip()
    with running([BAYESD, "api", "--port", str(port), *folder]), Client(port, tmp_path) as api:
        eventually(lambda: api.answers("/health"))
        with visiting(browser, api.base_url) as page:
            for attempt, reason in (("wrong", "keys add"), (key, "unknown")):
                expect(page.get_by_role("dialog")).to_contain_text(reason)
                page.fill("#key", attempt)
                page.press("#key", "Enter")
            press(page, "An A/B test")
            expect(page.locator("#preview")).to_contain_text("1,000 rows")
            command = page.locator("#curl").text_content()
            assert "$BAYESD_API_KEY" in command and key not in command
        for given, code in (("", 1), (key, 0)):
            with running(
                [BAYESD, "jobs", "--url", str(api.base_url)], {"BAYESD_API_KEY": given}
            ) as run:
                assert run.wait(30) == code

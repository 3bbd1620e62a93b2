"""The main paths through the page, in Debian's Chromium."""

import json
import os
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.service.web.browsing import (
    choose,
    download,
    fit,
    fitted,
    number,
    press,
    saved,
    says,
    write,
)
from tests.support.servers import eventually

HOSTILE = "=<img src=x onerror=alert(1)>'$(touch made)`touch made`"


def test_from_upload_to_prediction_with_text_that_stays_text(page, api, tmp_path):
    x = np.linspace(0, 10, 40)
    y = 1 + 2 * x + np.random.default_rng(1).normal(0, 0.5, 40)
    rows = (f"{y[i]:.2f};{x[i]:.2f};{['0', HOSTILE][i % 2]}z".replace(".", ",") for i in range(40))
    choose(page, "\r\n".join(["y;dose;g", *rows]))
    expect(page.locator("#data-status")).to_contain_text("40 rows, 3 columns")
    page.fill("#model", "y ~ g + dsoe")
    expect(page.locator("#preview mark")).to_have_text("dsoe")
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
    assert "dose" in [next(iter(row.values())) for row in download(page, "Summary (CSV)")]

    command = page.locator("#curl").text_content()
    shell = {"cwd": tmp_path, "env": os.environ | {"no_proxy": "*"}}
    again = json.loads(subprocess.check_output(["sh", "-c", command], **shell))
    assert (again["name"], again["seed"]) == (HOSTILE, api.job(page.url.split("fit=")[1])["seed"])
    assert not list(tmp_path.iterdir())

    page.reload()
    says(page, "#data-status", "a.csv: 40 rows")
    expect(page.locator("#model")).to_have_value("y ~ g + dose")
    says(page, "#job", f"{HOSTILE}, fitted to a.csv")
    expect(page.locator("#new-rows")).to_have_value("g,dose\n0z,0\n")
    page.fill("#new-rows", f"dose;g;unused\n5,5;{HOSTILE}z;1")
    press(page, "Predict")
    assert [number(page, "Predictions of y", HOSTILE, column) for column in (0, 2)] == [
        5.5,
        pytest.approx(12, abs=0.4),
    ]
    header = saved(page, "Download predictions (CSV)").read_text().splitlines()[0].split(",")
    assert len(set(header)) == len(header)
    (row,) = download(page, "Download predictions (CSV)")
    assert float(row["dose"]) == 5.5 and HOSTILE in row["g"]
    assert float(next(row[name] for name in row if "mean" in name)) == pytest.approx(12, abs=0.4)


def test_names_of_columns_stay_text_in_sentences_and_downloads(page):
    name, yes = "=<b>&\"'", "=<i>yes"
    table = {name: np.repeat([yes, "no", yes, "no"], [5, 25, 25, 5]), "@g": [*"a" * 30, *"b" * 30]}
    choose(page, table)
    for column in table:
        press(page, column)
    press(page, "Use bernoulli")
    page.select_option("#success", yes)
    fit(page)
    says(page, "#headline", f"With @g = b, the chance of {name} = {yes} is higher")
    press(page, "Predict")
    says(page, "#predictions", f"P({name} = {yes})")
    expect(page.locator("main :is(b, i)")).to_have_count(0)
    for button in ("Summary (CSV)", "Draws (CSV)", "Download predictions (CSV)"):
        row = download(page, button)[-1]
        assert not any(cell.startswith(("=", "@")) for cell in (*row, *row.values()))
    report = saved(page, "Report").read_text()
    assert "=&lt;b&gt;" in report and "=<b>" not in report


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
    assert number(page, "Changes", "= poor)", 2) > 0.3
    says(page, "#effects", "> 0.999")
    press(page, "Predict")
    expect(page.locator("#predictions")).to_contain_text("good")
    press(page, "Heights")
    expect(page.locator("#data-status")).to_contain_text("100 rows")
    eventually(lambda: len(uploads() - before) == 1)


def test_a_comparison_says_who_is_out_and_what_to_do_about_a_tie(page):
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 60))
    choose(page, {"y": 2 * x + noise, "x": x, "z": z})
    jobs = []
    for formula in ("y ~ 1", "y ~ x", "y ~ x + z"):
        write(page, formula)
        jobs.append(fit(page))
        page.check(f"#tick-{jobs[-1]}")
    press(page, "Compare the ticked fits")
    says(page, "#comparison", "“y ~ 1” is out")
    says(page, "#comparison", "Take the simplest")
    assert not any(job in page.inner_text("#comparison") for job in jobs)
    page.uncheck(f"#tick-{jobs[2]}")
    expect(page.locator("#comparison")).to_be_empty()
    press(page, "Compare the ticked fits")
    says(page, "#comparison", "“y ~ x” predicts best")


def test_a_model_with_no_predictor_predicts(page):
    fitted(page, {"y": np.linspace(9, 11, 30)}, "y ~ 1")
    press(page, "Predict")
    assert number(page, "Predictions of y", "1", 1) == pytest.approx(10, abs=0.1)

"""Nothing on the page outlives the file, the fit, the key or the service that it was about."""

import subprocess
from contextlib import ExitStack

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.service.web.browsing import (
    choose,
    fit,
    fitted,
    number,
    press,
    says,
    unfold,
    visiting,
    write,
)
from tests.support.servers import BAYESD, REGRESSION, free_port, running, serving

X = np.arange(30) / 10
LINE = {"y": 2 * X + np.random.default_rng(0).normal(0, 0.1, 30), "x": X}
DROP = """(place, text) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], "new.csv"));
  place.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def test_a_second_file_starts_afresh(page):
    choose(page, {"y": [1, 2, 3, 4, 5, 7] * 5, "g": ["low", "high"] * 15})
    write(page, "y ~ g", "poisson")
    page.fill("#name", "the first")
    unfold(page, "Categories (levels)")
    for label in ("low", "high"):
        press(page, label)
    fit(page)
    page.select_option("#plot-kind", "trace")
    unfold(page, "Reading options for the new rows")
    page.select_option("#new-reading [name=decimal]", "comma")
    page.fill("#new-rows", "other\n1")
    press(page, "Predict")
    expect(page.locator("#predictions .error")).to_be_visible()

    choose(page, LINE | {"g": ["a", "b", "c"] * 10}, "b.csv")
    expect(page.locator("#results")).to_be_hidden()
    for field, value in (("#name", ""), ("#family", "gaussian"), ("#model", "")):
        expect(page.locator(field)).to_have_value(value)
    write(page, "y ~ x + g")
    fit(page)
    says(page, "#job", "y ~ x + g, fitted to b.csv")
    expect(page.locator("#plot-kind")).to_have_value("posterior")
    expect(page.locator("#predictions")).to_be_empty()
    page.fill("#new-rows", "x,g\n1.225,a")
    press(page, "Predict")
    assert number(page, "Predictions of y", "1.225", 2) == pytest.approx(2.45, abs=0.15)


def test_an_answer_goes_with_its_question(page):
    fitted(page, LINE | {"g": ["a", "b", "c"] * 10}, "y ~ x + (1|g)")
    press(page, "Show effects")
    says(page, "#effects", "As x goes")
    page.select_option("#variable", "g")
    expect(page.locator("#effects")).to_be_empty()
    page.fill("#new-rows", "x,g\n1,z\n1,a\n1,z")
    press(page, "Predict")
    says(page, "#predictions", "In rows 1, 3 (counting from 1)")
    page.fill("#new-rows", "x,g\n2,a")
    expect(page.locator("#predictions")).to_be_empty()
    unfold(page, "Reading options")
    page.fill("#reading [name=footer]", "1")
    press(page, "Read again")
    says(page, "#data-status", "29 rows")
    expect(page.locator("#results")).to_be_hidden()


def test_advice_on_a_new_group_can_be_followed(page):
    fitted(page, {"y": LINE["y"] + np.tile([0, 10, 20], 10), "g": [*"abc"] * 10}, "y ~ (1|g)")
    page.fill("#new-rows", "g,y\nz,4\nz,5\nz,6\nz,")
    press(page, "Predict")
    says(page, "#predictions", "'given'")
    page.get_by_label("(given)").select_option("y")
    press(page, "Predict")
    assert number(page, "Predictions of y", "z", 1) == pytest.approx(5, abs=1)


def test_a_double_click_starts_one_job_and_dropped_rows_are_predicted(page, api):
    choose(page, LINE)
    write(page, "y ~ x")
    page.fill("#name", "clicked twice")
    page.dblclick("#fit")
    says(page, "#verdict", "Converged")
    with page.expect_response("**/fit?*"):
        page.click("#fit")
    assert len(api.get("/jobs", params={"name": "clicked twice"}).json()["jobs"]) == 1
    page.locator("#new-rows").evaluate(DROP, "x\n2.5")
    assert number(page, "Predictions of y", "2.5", 1) == pytest.approx(5, abs=0.15)
    says(page, "#data-status", "a.csv: 30 rows")


def test_an_old_fit_is_reached_and_has_an_address(page, api):
    old = fitted(page, LINE, "y ~ x")
    for _ in range(20):
        api.fit(["k ~ Binomial(9, p)", "p ~ Beta(1, 1)"], {"k": 3}, draws=100)
    page.goto(str(api.base_url))
    press(page, "Older")
    says(page, f"tr:has(#open-{old})", "a.csv")
    page.click(f"#open-{old}")
    says(page, "#job", "y ~ x, fitted to a.csv")
    page.go_back()
    expect(page.locator("#results")).to_be_hidden()


def test_a_slow_step_shows_life(page):
    page.route("**/datasets?*", lambda _: None)
    choose(page, LINE)
    says(page, "#dataset", "Reading the table…1 s")


def test_the_status_stays_true_through_a_restart_and_another_fit(browser, tmp_path):
    settings = {"port": free_port(), "preload": False}
    with ExitStack() as stack:
        with serving(tmp_path, **settings) as api:
            slow = api.start_walk(fields={"name": "slow"})
            quick = api.fit(REGRESSION, LINE).split("/")[-1]
            page = stack.enter_context(visiting(browser, api.base_url))
            page.click(f"#open-{slow}")
            expect(page.locator("#progress")).not_to_have_js_property("value", 0)
        says(page, "#results-error", "status is unknown")
        expect(page.locator("#running")).to_be_hidden()
        with serving(tmp_path, **settings) as api:
            press(page, "Cancel")
            says(page, "#results-error", "canceled")
            says(page, f"tr:has(#open-{slow})", "canceled")
            assert api.job(slow)["status"] == "canceled"

            other = api.start_walk()
            page.reload()
            page.click(f"#open-{other}")
            expect(page.locator("#running")).to_be_visible()
            page.click(f"#open-{quick}")
            says(page, "#verdict", "Converged")
            expect(page.locator("#running")).to_be_hidden()
            api.post(f"/jobs/{other}/cancel")
            says(page, f"tr:has(#open-{other})", "canceled")


def use_key(page, key):
    page.fill("#key", key)
    page.press("#key", "Enter")


def test_keys_are_asked_for_changed_and_forgotten(browser, tmp_path):
    folder = ["--data-dir", str(tmp_path)]
    ana = subprocess.check_output([BAYESD, "keys", "add", "ana", *folder], text=True).strip()
    with serving(tmp_path, preload=False) as api, visiting(browser, api.base_url) as page:
        for attempt, reason in (("wrong", "keys add"), (ana, "unknown")):
            says(page, "dialog[open]", reason)
            use_key(page, attempt)
        job = fitted(page, LINE, "y ~ x")
        command = page.locator("#curl").text_content()
        assert "$BAYESD_API_KEY" in command and ana not in command

        press(page, "API key")
        use_key(page, api.backend.keys.add("ben"))
        says(page, "#fits", "None yet")
        assert "a.csv" not in page.inner_text("main")

        press(page, "API key")
        use_key(page, api.backend.keys.add("ana", read_only=True))
        page.click(f"#open-{job}")
        page.fill("#new-rows", "x\n2.5")
        press(page, "Predict")
        assert number(page, "Predictions of y", "2.5", 1) == pytest.approx(5, abs=0.15)

        press(page, "API key")
        press(page, "Forget the key")
        says(page, "dialog[open]", "keys add")
        assert "a.csv" not in page.inner_text("main")
        assert page.evaluate("() => sessionStorage.getItem('key')") is None
        for given, code in (("", 1), (ana, 0)):
            command = [BAYESD, "jobs", "--url", str(api.base_url)]
            with running(command, {"BAYESD_API_KEY": given}) as run:
                assert run.wait(30) == code

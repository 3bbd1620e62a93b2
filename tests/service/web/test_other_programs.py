"""The page with Debian's Firefox, with axe-core and with LibreOffice."""

import subprocess

import openpyxl
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from tests.service.web.browsing import (
    fit,
    number,
    press,
    saved,
    says,
    write,
)
from tests.support.environment import program


def test_the_main_path_in_firefox(api, tmp_path):
    """Playwright's `firefox` is a patched build, so Debian's is driven by geckodriver."""
    rows = (f"{1 + 2 * x + (x % 3 - 1) / 5},{x}" for x in range(31))
    (tmp_path / "line.csv").write_text("\n".join(["y,x", *rows]))
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr")
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as firefox:

        def find(place):
            return firefox.find_element("css selector", place)

        def until(place, words):
            WebDriverWait(firefox, 60, 0.05).until(lambda _: words in find(place).text, words)

        firefox.get(str(api.base_url))
        find("#file").send_keys(str(tmp_path / "line.csv"))
        until("#dataset", "31 rows")
        find("#model").send_keys("y ~ x")
        find("#fit").click()
        until("#headline", "rises with probability over 0.99")
        firefox.refresh()
        until("#verdict", "Converged")
        WebDriverWait(firefox, 60, 0.05).until(
            lambda _: find("#plot img").get_property("naturalWidth")
        )
        assert find("#model").get_property("value") == "y ~ x"
        find("#new-rows").clear()
        find("#new-rows").send_keys("x\n10")
        find("#predict-form button").click()
        until("#predictions", "Mean y")
        assert float(find("#predictions td.number").text) == pytest.approx(21, abs=0.2)


def test_axe_finds_nothing_in_light_or_dark(page):
    def audit():
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            found = Axe().run(page)
            assert not found.violations_count, found.generate_report()

    audit()
    press(page, "Pupils in schools")
    says(page, "#preview", "160 rows")
    fit(page)
    for button in ("Show effects", "Predict", "Compare the ticked fits"):
        press(page, button)
    for shown in ("#plot img", "#effects .answer", "#predictions table", "#comparison .error"):
        expect(page.locator(shown)).to_be_visible()
    page.locator("details").evaluate_all("all => all.forEach((each) => each.open = true)")
    audit()


def as_workbooks(folder, *paths):
    """LibreOffice opens each file, and saves it as xlsx."""
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    command = [program("localc"), profile, "--headless", "--convert-to", "xlsx", "--outdir", folder]
    subprocess.run([*command, *paths], check=True, capture_output=True, timeout=120)
    return [folder / f"{path.stem}.xlsx" for path in paths]


def test_libreoffice_saves_the_table_and_opens_the_downloads(page, tmp_path):
    """`=1+1` is a formula in the control, and must be text wherever the service wrote it."""
    book = openpyxl.Workbook()
    book.active.append(["y", "x", "g"])
    for x in range(30):
        book.active.append([f"=2*B{x + 2}+{x % 3 / 5}", x, ['="=1+1"', '="+2"', "b"][x // 2 % 3]])
    book.save(tmp_path / "table.xlsx")
    page.set_input_files("#file", as_workbooks(tmp_path / "calc", tmp_path / "table.xlsx"))
    write(page, "y ~ x + g")
    fit(page)
    assert number(page, "Estimates", "x", 1) == pytest.approx(2, abs=0.05)
    page.fill("#new-rows", "x,g\n-1.5,=1+1")
    press(page, "Predict")
    files = [tmp_path / f"{name}.csv" for name in ("control", "summary", "draws", "predictions")]
    files[0].write_text("g\n=1+1\n")
    buttons = ("Summary (CSV)", "Draws (CSV)", "Download predictions (CSV)")
    for path, button in zip(files[1:], buttons, strict=True):
        path.write_bytes(saved(page, button).read_bytes())
    control, *sheets = (
        openpyxl.load_workbook(path).active for path in as_workbooks(tmp_path / "calc", *files)
    )
    assert control["A2"].data_type == "f"
    for sheet in sheets:
        kinds = {cell.data_type for row in sheet for cell in row if cell.value is not None}
        assert kinds == {"s", "n"}
    row = dict(zip(*sheets[-1].values, strict=True))
    assert row["x"] == -1.5 and row["g"].endswith("=1+1")

"""Files on their way in, and models as they are written."""

import openpyxl
from playwright.sync_api import expect

from tests.service.web.browsing import (
    choose,
    fit,
    press,
    says,
    unfold,
    write,
)


def test_a_sheet_is_chosen_and_its_gaps_are_listed_by_their_lines(page, tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, 2], [3, 4]):
        book.active.append(row)
    sheet = book.create_sheet("R&D")
    for row in (["Yields of the spring"], [], ["y", "x"]):
        sheet.append(row)
    for line in range(4, 34):
        sheet.append([None if line in (4, 12, 22) else line + line % 3, line])
    book.save(tmp_path / "book.xlsx")
    page.set_input_files("#file", tmp_path / "book.xlsx")
    says(page, "#dataset .error", "R&D")
    page.fill("#reading [name=sheet]", "R&D")
    press(page, "Read again")
    write(page, "y ~ x")
    says(page, "#preview .error", "choose “leave out”")
    page.select_option("#missing", "drop")
    says(page, "#preview", "Lines of the file: 4, 12, 22.")
    fit(page)
    says(page, "#estimates", "Lines of the file: 4, 12, 22.")


def test_a_mended_file_keeps_the_option_that_its_error_asked_for(page, tmp_path):
    path = tmp_path / "towns.csv"
    path.write_text("y;k\n1.200;1\n1.300;2")
    page.set_input_files("#file", path)
    says(page, "#dataset .error", "decimal=comma")
    page.select_option("#reading [name=decimal]", "comma")
    path.write_text("y;k\n1.200;1\n1.300;2\n1.400;3")
    press(page, "Read again")
    says(page, "#dataset .error", "changed on disk")
    page.set_input_files("#file", path)
    says(page, "#data-status", "3 rows, 2 columns, read with decimal=comma")
    says(page, "#dataset", "1200")


def test_many_categories_with_commas_are_ordered(page, api):
    labels = [f"{word}, or so" for word in "jihgfedcba"]
    choose(page, {"y": [n % 10 + n % 7 for n in range(60)], "g": labels * 6})
    write(page, "y ~ g")
    unfold(page, "Categories (levels)")
    for label in labels:
        press(page, label)
    fit(page)
    says(page, "#estimates", "g[a, or so]")
    expect(page.locator("#estimates")).not_to_contain_text("g[j, or so]")


def test_a_pressed_column_is_written_in_sight_and_never_glued(page):
    choose(page, {"y": [1, 2, 4], "dose": [1, 3, 2], "age": [5, 7, 6]})
    for caret, text in ((8, "y ~ dose + age"), (6, "y ~ dose + age"), (4, "y ~ age + dose")):
        write(page, "y ~ dose")
        page.locator("#model").evaluate("(box, at) => box.setSelectionRange(at, at)", caret)
        press(page, "age")
        expect(page.locator("#model")).to_have_value(text)
        expect(page.locator("#model")).to_be_in_viewport()


def test_an_unclosed_bracket_is_marked(page):
    choose(page, {"y": [1, 2, 4], "x": [1, 3, 2], "g": list("aab")})
    write(page, "y ~ log(x + (1|g)")
    expect(page.locator("#preview mark")).to_have_text("(")
    page.select_option("#kind", "statements")
    page.fill("#model", "m ~ Normal(0, 1)\ny ~ Normal(m, 1")
    says(page, "#preview .error pre", "y ~ Normal(m, 1")
    expect(page.locator("#preview")).not_to_contain_text("tatement 1")


def test_advice_on_draws_can_be_followed(page, api):
    choose(page, {"y": [n % 7 + n for n in range(30)], "x": range(30)})
    write(page, "y ~ x")
    unfold(page, "More options")
    page.fill("#draws", "20")
    press(page, "Fit")
    says(page, "#verdict", "draws in all")
    page.fill("#draws", "1500")
    page.get_by_label("target_accept").fill("0.95")
    says(page, "#curl", '"target_accept": 0.95')
    assert api.job(fit(page))["size"]["draws"] == 6000
    page.fill("#plot-vars", "absent")
    press(page, "Draw")
    says(page, "#plot .error", "absent")

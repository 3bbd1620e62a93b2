"""Money, per cent, codes with a point, factors in quotes, and marks for missing."""

import numpy as np
import pytest

from bayesd.schemas.errors import InputError
from tests.reading.files import notes, read, sheet, table_of, text


def column(cells, save=text, **options):
    return read(save([["a", "b"], *([cell, "x"] for cell in cells)]), **options)["a"]


@pytest.mark.parametrize("save", [text, sheet])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$2,029.78", "-$4.50", "$-4.50", "($12.00)", "NA"], [2029.78, -4.5, -4.5, -12, None]),
        ([" $ -   ", " $ 1,200.00 ", " $ (3.10)"], [0, 1200, -3.1]),
        (["$1,200", "$35,000"], [1200, 35000]),
        (["1.234,50\xa0€", "-3,00\xa0€"], [1234.5, -3]),
        (["R$ 7,50", "R$ 1.000,00"], [7.5, 1000]),
        (["CHF 1'250.50", "CHF 3.00"], [1250.5, 3]),
        (["12 kr", "0", "7 kr"], [12, 0, 7]),
        (["12.3%", "100%", "-0.7%", "#DIV/0!"], [0.123, 1, -0.007, None]),
        (["12,3 %", "5,0 %"], [0.123, 0.05]),
    ],
)
def test_formatted_cells_are_the_numbers_that_a_workbook_stores(cells, expected, save):
    assert column(cells, save) == expected == column(expected, sheet)


def test_the_reply_says_that_per_cent_became_fractions():
    assert "5% is 0.05" in notes("a\n12%\n7%")["a"]


@pytest.mark.parametrize("cells", [["$5", "€6"], ["5%", "0.06"], ["$5", "6%"], ["1.5", "(0.2)"]])
def test_mixed_units_are_not_guessed(cells):
    with pytest.raises(InputError, match="not a bare number"):
        column(cells)


@pytest.mark.parametrize("save", [text, sheet])
@pytest.mark.parametrize(
    "cells",
    [
        ["1.1", "1.2", "1.10", "1.20"],
        ["3,9", "3,10", "3,1", "4,0"],
        [f"2.{item}" for item in range(1, 120)],
        ["250.6", "250.60", "401.9"] * 3,
        [*["1.1", "1.2"] * 200, "1.10"],
    ],
)
def test_codes_that_are_one_number_never_merge(cells, save):
    with pytest.raises(InputError, match=r"may be two codes.*number=a.*text=a"):
        column(cells, save)
    assert column(cells, save, text=["a"]) == cells
    assert column(cells, save, number=["a"]) == [float(c.replace(",", ".")) for c in cells]


def test_a_code_typed_as_text_differs_from_a_stored_number():
    with pytest.raises(InputError, match="may be two codes"):
        column([1.1, 1.2, "1.10"], sheet)


@pytest.mark.parametrize("save", [text, sheet])
@pytest.mark.parametrize(
    "cells",
    [
        ["1.10", "1.20", "1.35"],
        ["1.5", "2.25", "3", "4.10"],
        ["1.1", "1.10", "2.05"],
        ["1.1", "1.10", "-0.3"],
        ["2.5", "2.50", "3.75", "4"],
        ["2", "2.0", "3.1"],
        [f"{x:.{1 + k % 2}f}" for k, x in enumerate(np.random.default_rng(1).normal(5, 1, 300))],
    ],
)
def test_measurements_with_ragged_decimals_are_numbers(cells, save):
    assert column(cells, save) == [float(cell) for cell in cells]


@pytest.mark.parametrize("save", [text, sheet])
@pytest.mark.parametrize("mark", [".", "#NULL!", "#DIV/0!", "#REF!", "#WERT!", r"\N"])
def test_a_mark_for_missing_is_no_category(mark, save):
    assert column(["m", mark, "f", "-"], save) == ["m", None, "f", "-"]


def test_a_number_for_missing_matches_by_value():
    assert column(["1.5", "-999.0", "-999"], na=["-999"]) == [1.5, None, None]


def test_another_column_s_decimal_point_does_not_make_thousands():
    content = 'a,b\n"4,086",51.7\n"3,912",48.2\n'
    with pytest.raises(InputError, match="'4,086' on line 2 is ambiguous"):
        read(content)
    assert read(content, decimal="comma") == {"a": [4.086, 3.912], "b": [51.7, 48.2]}
    assert read(content, decimal="point") == {"a": [4086, 3912], "b": [51.7, 48.2]}
    assert read(content + "987,50.1")["a"] == [4086, 3912, 987]
    assert read(content + '"1,001","1,050.1"')["a"] == [4086, 3912, 1001]


@pytest.mark.parametrize("first", ['"4"', "NA"])
def test_numbers_that_r_has_quoted_are_a_factor(first):
    content = f'"cyl","mpg"\n{first},21.5\n' + '"6",18.1\n"4",30\n"8",15\n' * 2
    assert read(content)["cyl"][1:4] == ["6", "4", "8"]
    assert table_of(content)["cyl"].verbatim and "number=cyl" in notes(content)["cyl"]
    assert read(content, number=["cyl"])["cyl"][1:4] == [6, 4, 8]


@pytest.mark.parametrize(
    "content",
    [
        '"a","b"\n"1","2"\n"1","3"\n',
        '"a","b"\n"1",""\n"1","3"\n',
        '"a","b"\n"1",\n"1","3"\n',
        '"a","b"\n"1,0",2\n"1,0",3\n',
        '"a","b"\n"1.0",2\n"1.25",3\n',
    ],
)
def test_other_quotes_make_no_factor(content):
    assert read(content)["a"][0] == 1

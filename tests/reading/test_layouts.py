"""Merged cells, headers of several lines, and the line of each row."""

import pytest

from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from tests.reading.files import notes, read, sheet, table_of, text, workbook


def test_a_merged_cell_holds_for_every_cell_that_it_covers():
    rows = [
        [],
        [None, "Field trial"],
        [None, "plot", "area", "Yield"],
        [None, None, None, "early", "late"],
        [None, "P0", 12.5, 1, 2],
        [None, None, None, 3],
        [None, "P1", 9, 5, 6],
        [None, None, None, None, 8],
        [None, None, 4, 9, 10],
    ]
    merged = ["B2:E2", "B3:B4", "C3:C4", "D3:E3", "B5:B6", "C5:C6", "D6:E6", "B7:B8", "C7:C8"]
    assert read(workbook(merged, data=rows)) == {
        "plot": ["P0", "P0", "P1", "P1", None],
        "area": [12.5, 12.5, 9, 9, 4],
        "early": [1, 3, 5, None, 9],
        "late": [2, 3, 6, 8, 10],
    }


def test_merging_that_only_makes_cells_larger_adds_no_row_or_column():
    rows = [["g", None, "y"], [], ["a", None, 1], [], ["b", None, 5], []]
    merged = [f"{left}{top}:{right}{top + 1}" for top in (1, 3, 5) for left, right in ("AB", "CC")]
    assert read(workbook(merged, data=rows)) == {"g": ["a", "b"], "y": [1, 5]}


def test_a_long_label_merged_down_a_sheet_counts_against_the_limit():
    content = workbook(["A2:A100"], data=[["g", "y"], ["x" * 30_000, 1], *[[None, 1]] * 98])
    with pytest.raises(InputError, match="Unpacked"):
        table_of(content, Limits(max_body_bytes=2**20))


@pytest.mark.parametrize("save", [text, sheet])
@pytest.mark.parametrize("name", ["Weight\n(kg)", "Weight \r\n (kg)\n"])
def test_a_line_break_in_a_name_is_a_space(name, save):
    content = save([["g", name], ["a", 1], ["b", 2]])
    assert read(content) == {"g": ["a", "b"], "Weight (kg)": [1, 2]}
    assert read(content, text=[name])["Weight (kg)"] == ["1", "2"]


ANSWERS = [["Yes", "Agree"], ["No", "Disagree"], ["Yes", "Disagree"], ["No", "Agree"]] * 2
QUESTIONS = ["Do you smoke?", "I sleep well"]
DAYS = ["2024-03-01", "2024-03-02"]
SURVEYS = {
    "qualtrics": (
        [["Q1", "Q2"], QUESTIONS, ['{"ImportId":"QID1"}', '{"ImportId":"QID2"}']],
        ["Q1", "Q2"],
        ANSWERS,
    ),
    "qualtrics without ids": (
        [["StartDate", "EndDate", "Q1", "Q2"], ["Start Date", "End Date", *QUESTIONS]],
        ["StartDate", "EndDate", "Q1", "Q2"],
        [DAYS + row for row in ANSWERS],
    ),
    "surveymonkey": ([QUESTIONS, ["Response", "Response"]], QUESTIONS, ANSWERS),
    "surveymonkey with choices": (
        [["Respondent ID", "Smoker", "Pets", None], [None, "Response", "Cat", "Dog"]],
        ["Respondent ID", "Smoker", "Pets - Cat", "Pets - Dog"],
        [[1101, "Yes", "Cat", None], [1102, "No", "Cat", "Dog"]],
    ),
}


@pytest.mark.parametrize("save", [text, sheet])
@pytest.mark.parametrize("form", SURVEYS)
def test_a_survey_s_header_is_no_answer(form, save):
    header, names, rows = SURVEYS[form]
    assert read(save(header + rows)) == read(text([names, *rows]))
    assert "survey's header" in notes(save(header + rows))[names[0]]


def test_questions_below_any_other_header_are_asked_about():
    content = text([["q1", "q2"], QUESTIONS, *ANSWERS])
    with pytest.raises(InputError, match=r"Line 2 .* looks like questions.*skip=1"):
        read(content)
    assert read(content, skip=1) == read(text([["q1", "q2"], *ANSWERS]))


@pytest.mark.parametrize(
    "first", [["Response", "Agree"], ["Maybe", "Neither"], ["Prefer not to say", "Agree"]]
)
def test_a_rare_first_answer_is_an_answer(first):
    assert read(text([["q1", "q2"], first, *ANSWERS]))["q1"][0] == first[0]


def test_a_survey_s_header_is_looked_for_only_below_titles():
    header, names, rows = SURVEYS["qualtrics"]
    assert read(text([["Wave 2"], *header, *rows])) == read(text([names, *rows]))
    rows = [["q1", "q2"], *ANSWERS[:3], ["Response", "Response"], *ANSWERS]
    assert len(table_of(text(rows)).lines) == len(rows) - 1


ROWS = [["Trial"], [], ["g", "y"], ["a", 1.5], [], ["b\nc\r\nd", 2.5], [None, None], ["e", 7.25]]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_each_row_knows_its_line(end):
    table = table_of(text([*ROWS, ["Total", 11.25], ["  "]], lineterminator=end))
    assert table.lines.tolist() == table.from_bytes(table.to_bytes()).lines.tolist() == [4, 6, 10]


def test_each_row_knows_its_number_in_a_workbook():
    assert table_of(sheet([[], *ROWS])).lines.tolist() == [5, 7, 9]


def test_lines_are_counted_through_a_long_file():
    content = '"g\nh",y\n' + ('"a\nb",1\n' + "c,2\n" * 99_999) * 3
    assert table_of(content).lines[[0, 1, 100_001, -1]].tolist() == [3, 5, 100_006, 300_005]


@pytest.mark.parametrize(("row", "fault"), [("f,oops", "on line 11"), ("f,1,2", "Line 11 has 3")])
def test_a_message_counts_the_line_breaks_within_cells(row, fault):
    with pytest.raises(InputError, match=fault):
        read(text(ROWS) + row + "\ng,4\nh,6\ni,8")

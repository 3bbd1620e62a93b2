"""The extra header rows of a survey export, in which the questions are written out."""

import re
from collections import Counter
from collections.abc import Sequence

from bayesd.inference.tables.spelling import is_figure

type Cells = Sequence[str]

_ANSWER_KINDS = ("Response", "Open-Ended Response")
_RESPONDENT = ("respondentid", "collectorid")
_QUALTRICS_NAMES = {"startdate", "enddate", "ipaddress", "responseid", "recordeddate", "finished"}


def survey_header(rows: Sequence[Cells]) -> tuple[list[str], int] | None:
    """If these rows start with a header of Qualtrics or SurveyMonkey: its names and its height."""
    if len(rows) < 2:
        return None
    names, second = rows[:2]
    for height, cells in enumerate(rows[1:3], 2):
        if any(cell.startswith('{"ImportId"') for cell in cells):
            # Two rows up, there may be a title instead.
            return (list(names), height) if all(names[:2]) and len(names) == len(cells) else None
    if len(names) != len(second):
        return None
    # Qualtrics' workbooks and older exports have no row of import ids.
    if len(_QUALTRICS_NAMES.intersection(map(_letters, second))) > 1 and all(names[:2]):
        is_header = len(_QUALTRICS_NAMES.intersection(map(_letters, names))) > 1 or names[0] == "V1"
        return (list(names), 2) if is_header else None
    is_from_monkey = _letters(names[0]) in _RESPONDENT and not second[0]
    kinds = [place for place, cell in enumerate(second) if cell in _ANSWER_KINDS]
    is_marked = len(kinds) > 1 or "Open-Ended Response" in second
    # In a trial, 'Response' is an outcome, which other rows have too.
    is_marked = is_marked and not any(cell in _ANSWER_KINDS for cells in rows[2:] for cell in cells)
    if (is_from_monkey and (kinds or "" in names)) or (is_marked and len(rows) > 2 and names[0]):
        return _joined(names, second), 2
    return None


def holds_questions(first: Cells, below: Sequence[Cells]) -> bool:
    """Whether a row of words has a long or asking text wherever the others repeat a few answers."""
    if len(below) < 4 or any(map(is_figure, first)):
        return False
    signs = 0
    for place, cell in enumerate(first):
        answers = Counter(cells[place] for cells in below if place < len(cells) and cells[place])
        if not cell or not answers or 2 * len(answers) > answers.total():
            continue
        if cell in answers:
            return False
        is_question = cell.endswith(("?", ":")) and len(cell) > 3
        signs += 2 if is_question else " " in cell and len(cell) > max(map(len, answers))
    return signs > 1


def _letters(cell: str) -> str:
    return re.sub(r"[ _]", "", cell).lower()


def _joined(questions: Cells, choices: Cells) -> list[str]:
    """A question with several choices is named once, above the first of its columns."""
    names, question = [], ""
    for own, choice in zip(questions, choices, strict=True):
        question = own or question
        names.append(own if choice in ("", *_ANSWER_KINDS) else f"{question} - {choice}")
    return names

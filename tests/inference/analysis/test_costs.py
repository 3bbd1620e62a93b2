"""A question's cost decides whether it is answered at once or sent to a worker."""

import pytest

from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.questions import QUESTIONS
from bayesd.schemas.jobs import Size
from bayesd.schemas.prediction import QueryRequest
from bayesd.service.answers import CHEAP_SECONDS
from tests.support.asking import line_data, line_fit


@pytest.mark.parametrize(
    ("text", "is_cheap"),
    [("b / a", True), ("a + b * mean(x)", True), ("a + b * x", False), ("max(b * x)", False)],
)
def test_a_query_is_costly_only_if_it_computes_by_row(text, is_cheap):
    fit, size = line_fit(line_data(4000)), Size(rows=4000, parameters=2, draws=4000)
    request = QueryRequest(expressions={"answer": text})
    seconds = QUESTIONS["query"].seconds(size, request, QuestionContext(), lambda: fit)
    assert (seconds < CHEAP_SECONDS) == is_cheap


def test_a_large_fit_is_not_opened_to_learn_a_cost():
    size, request = Size(rows=10**6, parameters=2, draws=4000), QueryRequest(expressions={"a": "a"})
    assert QUESTIONS["query"].seconds(size, request, QuestionContext(), pytest.fail) > CHEAP_SECONDS

"""Results read a fit through its view alone, so that none can forget a weight or a warning."""

import ast
import gc
import weakref
from dataclasses import replace
from pathlib import Path

import pytest

from bayesd.inference import analysis
from tests.support.asking import ask, line_fit

FOLDER = Path(analysis.__file__).parent
RESULTS = sorted(
    str(p.relative_to(FOLDER)) for p in FOLDER.rglob("*.py") if p.parent.name != "view"
)
# They write other models, whose evidence is wanted.
MODEL_WRITERS = {"evidence.py", "point_null.py"}
# What only the view may name, and the modules that are excepted.
RESERVED = {
    **dict.fromkeys(("weights", "weights_in", "frequencies", "censored", "Censored"), ()),
    **dict.fromkeys(("verdict", "log_likelihood", "pooled_variables"), ()),
    **dict.fromkeys(("_fit", "_observation"), ()),
    "observations": MODEL_WRITERS,
    "Observation": MODEL_WRITERS,
    "Fit": {"questions.py", "context.py"},
    "sampler_verdict": {"summary.py", "parts.py", "diagnostics.py", "plots/report.py"},
}
# The objects that have another attribute of such a name.
NAMESAKES = {
    "weights": {"cases", "self", "request", "asked", "grouping", "ours", "theirs"},
    "verdict": {"compared", "reply"},
}


def reserved_names(source):
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.alias):
            found.add(node.name)
        elif isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value).rpartition(".")[2]
            if owner not in NAMESAKES.get(node.attr, ()):
                found.add(node.attr)
    return found & RESERVED.keys()


@pytest.mark.parametrize("module", RESULTS)
def test_no_result_reads_around_the_view(module):
    names = reserved_names((FOLDER / module).read_text("utf-8"))
    assert {name for name in names if module not in RESERVED[name]} == set()


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("total = observation.weights", {"weights"}),
        ("view.model.observations[name].weights_in(table)", {"observations", "weights_in"}),
        ("from bayesd.inference.model.laws import Censored as Cut", {"Censored"}),
        ("isinstance(response.law, laws.Censored)", {"Censored"}),
        ("context.other_fit(job).verdict.warnings", {"verdict"}),
        ("response.cases.weights", set()),
    ],
)
def test_a_read_around_the_view_is_seen(source, names):
    assert reserved_names(source) == names


def test_the_draws_are_described_without_building_the_model():
    fit = replace(line_fit(), known_model=None)
    for route in ("summary", "diagnostics", "draws"):
        assert ask(fit, route)["converged"]
    assert "model" not in vars(fit)


def test_a_closed_fit_is_freed_without_the_collector():
    fit = line_fit()
    gc.disable()
    try:
        ask(fit, "predict", data={"x": [1.0]})
        ask(fit, "loo")
        held = weakref.ref(fit)
        del fit
        assert held() is None
    finally:
        gc.enable()

"""A new kind of term is one class, and needs no line elsewhere."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy import stats

from bayesd.inference.formulas.priors import WIDTH, scale_text
from bayesd.inference.formulas.script import Declaration, quoted, subscript
from bayesd.inference.formulas.terms import TERMS
from bayesd.inference.formulas.terms.term import FormulaTerm
from bayesd.inference.language import dialects
from bayesd.inference.language.syntax import Expression
from bayesd.inference.preparation import prepare_again
from bayesd.inference.tables.table import read_json
from bayesd.schemas.limits import Limits
from tests.inference.formulas.test_expansion import DATA, ROWS, formula, statements_of, x, y, z
from tests.inference.model.reading import evaluate, names_of, refusal
from tests.support.asking import ask
from tests.support.fitting import assert_posterior, draws_of, fit_of, model_of, plain, prepared


@dataclass(frozen=True)
class Ramp(FormulaTerm):
    """A slope that starts at a knot, which is by default the mean."""

    function = "ramp"

    x: Expression
    at: Expression | None = field(default=None, kw_only=True)

    def write(self, predictor):
        reader, labels = predictor.reader, predictor.outcome_labels
        column = reader.text(self.x)
        knot = reader.text(self.at) if self.at else f"mean({column})"
        name = f"{predictor.prefix}ramp({reader.source.quote(self.x)})"
        sd = WIDTH * predictor.scale.step / reader.cells(self.x).std()
        slope = predictor.script.parameter(
            Declaration(name, shape=(len(labels),) * bool(labels), labels=labels),
            f"Normal(0, {scale_text(sd)})",
        )
        for outcome in predictor.outcomes:
            entry = slope + subscript([quoted(outcome)] if labels else [])
            predictor.add(outcome, [entry, f"max({column} - {knot}, 0)"])


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(TERMS, "Ramp", Ramp)


def ramp(values, knot):
    return np.maximum(np.asarray(values) - knot, 0)


def test_the_package_s_terms_are_found_without_a_list():
    assert {"CommonTerms", "GroupSpecificTerm", "Offset"} <= TERMS.keys()
    assert FormulaTerm not in TERMS.values()


def test_a_term_stands_between_the_common_terms_and_the_groups():
    statements = statements_of(formula("y ~ offset(z) + (1|g) + ramp(x, at=0.5) + h"))
    assert statements[1] == (
        "mu = Intercept + h[data.h] + `ramp(x)` * max(data.x - 0.5, 0) + `1|g`[data.g] + data.z"
    )


def test_its_parameter_has_a_default_prior_that_the_user_can_replace():
    task, _ = prepared(formula("y ~ ramp(x)"), DATA)
    assert "ramp(x)" in task.recipe.defaults
    model = formula("y | se(0.5) ~ 0 + ramp(x, at=-1)", priors={"ramp(x)": "Normal(1, 0.05)"})
    fit, basis = fit_of(model, DATA), ramp(x, -1)
    precision = 1 / 0.05**2 + basis @ basis / 0.5**2
    mean = (1 / 0.05**2 + basis @ y / 0.5**2) / precision
    assert fit.task.recipe.defaults == []
    assert_posterior(fit, "ramp(x)", stats.norm(mean, precision**-0.5))


def test_new_rows_and_updates_keep_what_it_froze():
    fit, new = fit_of(formula("y ~ ramp(x)"), DATA), [-3.0, 4.0, 9.0]
    intercept, slope = (draws_of(fit, name).mean() for name in ("Intercept", "ramp(x)"))
    expected = pytest.approx(intercept + slope * ramp(new, x.mean()), rel=1e-5)
    rows = ask(fit, "predict", data={"x": new})["predictions"]["y"]
    assert [row["expected"]["mean"] for row in rows] == expected
    effects = ask(fit, "effects", variable="x", values=new)["predictions"]
    assert [effect["mean"] for effect in effects] == expected
    table = read_json(plain({"y": y, "x": x + 1}), Limits())
    _, again = prepare_again(fit.task.recipe, table, Limits())
    mu = evaluate(again, again.derived["mu"], {"Intercept": 0, "ramp(x)": 1})
    np.testing.assert_allclose(mu, ramp(x + 1, x.mean()))


@pytest.mark.parametrize(
    ("text", "family", "names"),
    [
        (["y ~ 1", "sigma ~ ramp(x)"], "gaussian", {"sigma_ramp(x)"}),
        ("g ~ ramp(x)", "categorical", {"ramp(x)[B]", "ramp(x)[C]"}),
        ("count ~ 0 + ramp(x)", "cumulative", {"ramp(x)", "threshold[0]"}),
        ("count ~ 0 + ramp(x)", "hurdle_lognormal", {"ramp(x)", "psi_Intercept", "psi_ramp(x)"}),
    ],
)
def test_it_serves_any_linear_predictor(text, family, names):
    assert names <= set(names_of(model_of(formula(text, family=family), DATA)))


def test_rows_with_a_gap_in_any_of_its_arguments_can_be_dropped():
    data = DATA | {"z": [None, *z[1:].tolist()]}
    assert model_of(formula("y ~ ramp(x, at=z)"), data, missing="drop").rows == ROWS - 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y ~ z + ramp(x, att=1)", "position 8: ramp has no argument 'att'. Did you mean 'at'?"),
        ("y ~ ramp(x, 1)", "at most 1 unnamed"),
        ("y ~ ramp(at=1)", "needs the argument 'x'"),
        ("y ~ ramp(cuont)", "Did you mean 'count'"),
        ("y ~ ramp(x, at=y)", "is the response"),
        ("y ~ ramp(x) + ramp(x, at=1)", "Two parameters would be named 'ramp(x)'"),
        ("y ~ z:ramp(x)", "position 6: ramp(...) is a term of its own"),
        ("y ~ z - ramp(x)", "a term of its own"),
        ("y ~ (ramp(x)|g)", "a term of its own"),
    ],
)
def test_its_misuse_is_explained(text, words):
    assert words in refusal(formula(text), DATA).message


def test_a_hint_gives_way_to_a_term_of_its_name(monkeypatch):
    hint = dialects.for_function("rcs")
    assert hint and hint in refusal(formula("y ~ rcs(x)"), DATA).message
    monkeypatch.setattr(Ramp, "function", "rcs")
    assert "ramp(x)" in names_of(model_of(formula("y ~ rcs(x)"), DATA))
    for text in ("y ~ z * rcs(x)", "y ~ I(2 * rcs(x))", "y ~ offset(rcs(x))"):
        assert "rcs(...) is a term of its own" in refusal(formula(text), DATA).message


def test_an_offset_that_is_repeated_counts_once():
    once = statements_of(formula("y ~ x + offset(2 * z) + offset(x)"))
    assert statements_of(formula("y ~ x + offset(2 * z) + offset(2*z) + offset(x)")) == once

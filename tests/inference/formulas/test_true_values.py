"""`mi()` and `me()`: fits and results against the closed forms of normal models."""

from functools import cache

import numpy as np
import pytest
from scipy import special, stats

from bayesd.inference.analysis.comparison import require_comparable
from bayesd.inference.analysis.context import table_of
from bayesd.inference.analysis.prediction.update import updated
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.model import ModelView
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from bayesd.schemas.prediction import UpdateRequest
from tests.inference.model.reading import evaluate, log_likelihood, names_of, refusal
from tests.support.asking import ask, document, downloaded
from tests.support.fitting import LIMIT, draws_of, fit_of, model_of, prepared

ROWS = 120
_rng = np.random.default_rng(0)
z, other, *_noise = _rng.normal(size=(6, ROWS))
true = 2 + z + _noise[0]
y = 1 + 0.5 * z + 1.5 * true + _noise[1]
sx = _rng.uniform(0.4, 1, ROWS)
measured = true + sx * _noise[2]
# Missing at random, but not completely: the complete rows alone would mislead.
NO_X, NO_Y = y > np.quantile(y, 0.75), np.arange(ROWS) % 10 == 3


def blank(values, gaps):
    return np.where(gaps, None, values)


GAPS = {"z": z, "x": blank(true, NO_X), "y": blank(y, NO_Y)}
ERRORS = {"z": z, "x": measured, "sx": sx, "y": y}
IMPUTING = {"formula": ["y | mi() ~ z + mi(x)", "x | mi() ~ z"]}
NAMES = ["y_Intercept", "y_z", "y_mi(x)", "y_sigma", "x_Intercept", "x_z", "x_sigma"]


@cache
def imputing():
    return fit_of(IMPUTING, GAPS)


@cache
def correcting():
    return fit_of({"formula": "y ~ me(x, sx)"}, ERRORS)


def columns(fit, names):
    return [draws_of(fit, name)[:, None] for name in names]


def assert_like(found, draws):
    """A band or an estimate has the mean and the sd of these draws."""
    noise = LIMIT * np.sqrt(2 / 1500)
    assert found["mean"] == pytest.approx(draws.mean(), abs=noise * draws.std())
    assert found["sd"] == pytest.approx(draws.std(), rel=noise)


def marginal_terms(a, b, c, s, d, e, t):
    """The log likelihoods of x and of y in each row, with x's gaps integrated out."""
    centre = np.where(NO_X, d + e * z, true)
    of_y = stats.norm.logpdf(y, a + b * z + c * centre, np.hypot(s, NO_X * c * t))
    return stats.norm.logpdf(true, d + e * z, t) * ~NO_X, of_y * ~NO_Y


def mismeasured_terms(a, b, s, mean, sd):
    trusted = sd**2 / (sd**2 + sx**2)
    centre, spread = mean + trusted * (measured - mean), np.sqrt(trusted) * sx
    of_y = stats.norm.logpdf(y, a + b * centre, np.hypot(s, b * spread))
    return stats.norm.logpdf(measured, mean, np.hypot(sd, sx)), of_y


ME_NAMES = ["Intercept", "me(x, sx)", "sigma", "meanme_x", "sdme_x"]
CASES = [(imputing, NAMES, marginal_terms), (correcting, ME_NAMES, mismeasured_terms)]


@pytest.mark.parametrize(("fitted", "names", "terms"), CASES)
def test_the_posterior_is_that_of_the_likelihood_with_true_values_integrated_out(
    fitted, names, terms
):
    """By importance sampling under flat priors, so the defaults are held to be weak too."""
    draws = np.hstack(columns(fitted(), names))
    proposal = stats.multivariate_t(draws.mean(axis=0), 1.3 * np.cov(draws.T), df=8, seed=0)
    points = proposal.rvs(10_000)
    logs = sum(terms(*points.T[:, :, None])).sum(axis=1) - proposal.logpdf(points)
    weights = special.softmax(np.nan_to_num(logs, nan=-np.inf))
    exact = np.random.default_rng(0).choice(points, 20_000, p=weights)
    summary = ask(fitted(), "summary")
    assert summary["converged"]
    assert summary["parameters"].keys() == {*names}
    for name, own in zip(names, exact.T, strict=True):
        assert_like(summary["parameters"][name], own)


@pytest.mark.parametrize(("fitted", "names", "terms"), CASES)
def test_cross_validation_does_not_use_what_a_row_says_of_its_own_true_value(fitted, names, terms):
    fit = fitted()
    of_x, of_y = terms(*columns(fit, names))

    def exact(logs):
        return np.log(len(logs)) - special.logsumexp(-logs, axis=0)

    found = ask(fit, "loo", response="y", refit=True, pointwise=True)
    assert found["pointwise"]["elpd"] == pytest.approx(exact(of_y), abs=0.25)
    assert found["elpd"] == pytest.approx(exact(of_y).sum(), abs=1)
    whole = exact(of_x + of_y if fitted is imputing else of_y)
    folded = ask(fit, "kfold", k=4, pointwise=True)
    assert np.abs(folded["pointwise"]["elpd"] - whole).mean() < 0.15
    assert folded["elpd"] == pytest.approx(whole.sum(), abs=6)


def test_imputed_values_are_named_by_the_rows_of_the_request():
    data = {name: np.r_[[None, None], cells] for name, cells in GAPS.items()}
    fit = fit_of(IMPUTING, data, fields={"missing": "drop"})
    found = ask(fit, "summary", vars=["mi(x),mi(y)"])["parameters"]
    assert list(found) == [
        f"mi({name})[{row + 2}]"
        for name, gaps in (("x", NO_X), ("y", NO_Y))
        for row in np.flatnonzero(gaps)
    ]
    a, b, c, s, d, e, t = (each[:, 0] for each in columns(fit, NAMES))
    rng, row = np.random.default_rng(0), np.flatnonzero(NO_X & ~NO_Y)[0]
    variance = 1 / (1 / t**2 + c**2 / s**2)
    centre = variance * ((d + e * z[row]) / t**2 + c * (y[row] - a - b * z[row]) / s**2)
    assert_like(found[f"mi(x)[{row + 2}]"], rng.normal(centre, np.sqrt(variance)))
    row = np.flatnonzero(NO_Y & ~NO_X)[0]
    assert_like(found[f"mi(y)[{row + 2}]"], rng.normal(a + b * z[row] + c * true[row], s))

    new = {"z": [None, 0, 0], "x": [1, 1, None], "y": [1, None, 1]}
    request = UpdateRequest(data=new, missing="drop")
    task, _ = updated(FitView(fit), request, table_of(request, Limits()), Limits())
    assert names_of(task.model())[-2:] == [f"mi(x)[{np.flatnonzero(NO_X)[-1] + 2}]", "mi(x)[124]"]


def test_a_new_row_uses_its_value_or_draws_one():
    fit, rng = imputing(), np.random.default_rng(0)
    a, b, c, _, d, e, t = columns(fit, NAMES)
    reply = ask(fit, "predict", data={"z": [1, 1], "x": [3, None]}, response="y")
    given, drawn = reply["predictions"]["y"]
    assert_like(given["expected"], a + b + 3 * c)
    assert_like(drawn["expected"], a + b + c * rng.normal(d + e, t))
    assert (given["flags"], drawn["flags"]) == ([], ["imputed"])
    [alone] = ask(fit, "predict", data={"z": 1, "x": None})["predictions"]["y"]
    assert_like(alone["expected"], a + b + c * rng.normal(d + e, t))
    found = ask(fit, "query", data={"z": 1, "x": None}, expressions={"mi(x)": "mi(x)"})["results"]
    assert_like(found["mi(x)"], rng.normal(d + e, t))


def test_a_new_measurement_is_shrunk_by_its_own_error():
    fit, rng = correcting(), np.random.default_rng(0)
    a, b, _, mean, sd = columns(fit, ME_NAMES)
    exact, rough = ask(fit, "predict", data={"x": 4, "sx": [0, 2]})["predictions"]["y"]
    trusted = sd**2 / (sd**2 + 4)
    assert_like(exact["expected"], a + 4 * b)
    assert_like(
        rough["expected"], a + b * rng.normal(mean + trusted * (4 - mean), 2 * trusted**0.5)
    )
    for data in ({"x": [4]}, {"x": [4], "sx": [None]}, {"x": [4], "sx": [-1]}):
        with pytest.raises(InputError, match=r"'sx'|negative"):
            ask(fit, "predict", data=data)


def test_each_measurement_informs_all_correlated_predictors():
    errors = np.where(np.arange(ROWS) % 5, sx, 0)
    data = ERRORS | {"x": true + errors * _noise[2], "sx": errors, "z": z + 0.5 * other}
    fit = fit_of({"formula": "y ~ me(x, sx) + me(z, 0.5)"}, data)
    assert fit.converged
    slopes, means, sds = (
        np.hstack(columns(fit, names))
        for names in (["me(x, sx)", "me(z, 0.5)"], ["meanme_x", "meanme_z"], ["sdme_x", "sdme_z"])
    )
    corr = fit.posterior.values["corme"]
    covariance, noise = corr * sds[:, None] * sds[:, :, None], np.diag([1.5, 0.5]) ** 2
    gain = covariance @ np.linalg.inv(covariance + noise)
    centre = means + np.einsum("dij,dj->di", gain, [2, 2] - means)
    spread = np.einsum("di,dij,dj->d", slopes, gain @ noise, slopes) ** 0.5
    exact = np.random.default_rng(0).normal((slopes * centre).sum(axis=1), spread)
    [found] = ask(fit, "predict", data={"x": 2, "sx": 1.5, "z": 2})["predictions"]["y"]
    assert_like(found["expected"], draws_of(fit, "Intercept") + exact)

    values = {name: own[0] for name, own in fit.posterior.values.items()}
    pairs = zip(data["x"], data["z"], errors, strict=True)
    law = stats.multivariate_normal
    joint = sum(
        law.logpdf([x, z], means[0], covariance[0] + np.diag([s, 0.5]) ** 2) for x, z, s in pairs
    )
    own = [fit.model.observations[name].log_likelihood() for name in "xz"]
    assert sum(evaluate(fit.model, term, values).sum() for term in own) == pytest.approx(joint)


@pytest.mark.parametrize(("fitted", "slope"), [(imputing, "y_mi(x)"), (correcting, "me(x, sx)")])
@pytest.mark.parametrize("rows", [{}, {"data": {"z": [0, 1], "x": [1, 2], "sx": 1}}])
def test_an_effect_is_of_the_true_value(fitted, slope, rows):
    found = ask(fitted(), "effects", variable="x", values=[1, 3], **rows)
    mean = draws_of(fitted(), slope).mean()
    assert found["contrasts"][0]["mean"] == pytest.approx(2 * mean)
    assert found["average_slopes"][0]["mean"] == pytest.approx(mean)


def test_another_predictor_is_changed_with_the_true_values_held():
    fit = fit_of({"formula": ["y | mi() ~ z * mi(x)", "x | mi() ~ z"]}, GAPS)
    b, both, d, e = columns(fit, ["y_z", "y_z:mi(x)", "x_Intercept", "x_z"])
    total = true[~NO_X].sum() + fit.posterior.values["mi(x)"].sum(axis=1, keepdims=True)
    found = ask(fit, "effects", variable="z", response="y", values=[0, 1])
    assert found["contrasts"][0]["mean"] == pytest.approx((b + both * total / ROWS).mean())
    assert "direct_effect" in {warning["code"] for warning in found["warnings"]}
    rows = {"z": 1, "x": [None] * 200}
    found = ask(fit, "effects", variable="z", response="y", values=[0, 1], data=rows)
    assert_like(found["contrasts"][0], b + both * (d + e))
    assert_like(found["average_slopes"][0], b + both * (d + e))


@pytest.mark.parametrize(
    ("left", "family", "cells"),
    [
        ("y | mi()", "gaussian", y),
        ("log(y) | mi()", "gaussian", np.exp(y)),
        ("y | mi() + weights(n)", "gamma", np.exp(y / 4)),
        ("y | mi() + cens(n == 2)", "weibull", np.exp(y / 4)),
        ("y | mi() + trials(n)", "binomial", np.arange(ROWS)[::-1] % 4 // 3 * 4),
        ("y | mi()", "bernoulli", np.where(y > 4, "yes", "no")),
        ("y | mi()", "categorical", np.arange(ROWS) % 3),
    ],
)
def test_gaps_in_a_response_alone_are_as_if_dropped(left, family, cells):
    gaps = np.arange(ROWS) % 8 == 3
    data = {"y": blank(cells, gaps), "z": z, "n": 4 - np.arange(ROWS) % 4}
    task, kept = prepared({"formula": f"{left} ~ z", "family": family}, data)
    plain = left.replace("mi() + ", "").replace(" | mi()", "")
    same, dropped = prepared({"formula": f"{plain} ~ z", "family": family}, data, missing="drop")
    assert task.recipe.statements[1:] == same.recipe.statements[1:]
    values = {name: np.full(own.node.shape, 0.4) for name, own in kept.variables.items()}
    assert log_likelihood(kept, values) == pytest.approx(log_likelihood(dropped, values))


def test_a_response_with_error_has_its_true_values_between_the_line_and_the_measurements():
    data = {"y": blank(measured, NO_Y), "sdy": blank(sx, NO_Y), "z": z}
    fit, rng = fit_of({"formula": "y | mi(sdy) ~ z"}, data), np.random.default_rng(0)
    a, b, s = columns(fit, ["Intercept", "z", "sigma"])
    trusted, line = s**2 / (s**2 + sx[0] ** 2), a + b * z[0]
    found = ask(fit, "summary", vars=["mi(y)[0]"])["parameters"]["mi(y)[0]"]
    assert_like(found, rng.normal(line + trusted * (measured[0] - line), sx[0] * trusted**0.5))
    for error, rows in ((0, {}), (2, {"sdy": 2})):
        [found] = ask(fit, "predict", data={"z": 0} | rows)["predictions"]["y"]
        assert_like(found["predictive"], rng.normal(a, np.hypot(s, error)))


def test_a_binary_predictor_is_summed_out():
    flag, gaps = true > 2, np.arange(ROWS) % 6 == 0
    response = 2 * flag + other
    model = {"formula": ["y ~ mi(x)", "x | mi() ~ 1"], "family": ["gaussian", "bernoulli"]}
    fit = fit_of(model, {"y": response, "x": blank(flag, gaps)})
    a, b, s, odds = columns(fit, ["y_Intercept", "y_mi(x)", "y_sigma", "x_Intercept"])
    ratio = stats.norm.logpdf(response[gaps], a + b, s) - stats.norm.logpdf(response[gaps], a, s)
    chances = special.expit(odds + ratio).mean(axis=0)
    assert fit.converged
    assert fit.posterior.values["mi(x)"].mean(axis=0) == pytest.approx(chances, abs=0.04)


def test_no_reply_shows_a_stand_in(tmp_path):
    fit = imputing()
    checked = ask(fit, "ppc", draws=5)
    for field in ("observed", "residuals", "loo_pit"):
        assert [cell is None for cell in checked[field]["x"]] == NO_X.tolist()
    assert checked["statistics"]["x"]["mean"]["observed"] == pytest.approx(true[~NO_X].mean())
    tree = downloaded(fit, tmp_path, groups=["posterior,observed_data"])
    assert np.array_equal(np.isnan(tree["observed_data"]["x"]), NO_X)
    assert list(map(int, tree["posterior"]["x_row"])) == np.flatnonzero(NO_X).tolist()
    assert b"y against x" in document(
        fit, "plots", kind="regression", x="x", response="y", format="svg"
    )


@pytest.mark.parametrize(
    "formula",
    [
        ["y | mi() ~ mi(x):g + I(mi(x)^2) + (mi(x)|g)", "sigma ~ mi(x)", "x | mi() ~ z"],
        ["y | mi() ~ mi(x):mi(z)", "x | mi() ~ mi(z)", "z | mi(0.3) ~ 1"],
    ],
)
def test_the_statements_come_back_as_the_same_model(formula):
    data = GAPS | {"g": np.array(list("abc"))[np.arange(ROWS) % 3]}
    task, model = prepared({"formula": formula}, data)
    again = model_of(task.recipe.statements, data)
    values = {name: np.full(own.node.shape, 0.4) for name, own in model.variables.items()}
    assert names_of(again) == names_of(model)
    assert log_likelihood(again, values) == log_likelihood(model, values)


def test_a_curve_takes_true_values():
    priors = {"y_a_Intercept": "Normal(0, 5)"}
    model = {"formula": ["y | mi() ~ a * mi(x)", "a ~ 1", "x | mi() ~ 1"], "nl": True}
    assert model_of(model | {"priors": priors}, GAPS).variables["mi(x)"].node.size == NO_X.sum()


def test_rows_cannot_be_grouped_by_a_column_with_gaps():
    with pytest.raises(InputError, match="missing: column 'x'"):
        ask(imputing(), "effects", variable="z", by=["x"])


def test_a_given_response_informs_a_gap_in_its_row():
    fit = imputing()
    a, b, c, s, d, e, t = columns(fit, NAMES)
    reply = ask(fit, "predict", data={"z": [1], "x": [None], "y": [9]}, given=["y"], response="y")
    share, before = (c * t) ** 2 / ((c * t) ** 2 + s**2), a + b + c * (d + e)
    exact = np.random.default_rng(0).normal(before + share * (9 - before), s * share**0.5)
    assert_like(reply["predictions"]["y"][0]["expected"], exact)


def test_folds_refuse_a_predictor_that_informs_a_gap():
    model = {"formula": ["y | mi() ~ z + mi(x)", "z ~ mi(x)", "x | mi() ~ 1"]}
    with pytest.raises(InputError, match="score them together"):
        ask(fit_of(model, GAPS, draws=100), "kfold", response="y")


def test_default_priors_are_scaled_from_the_observed_cells():
    model = {"formula": ["y ~ mi(x)", "x | mi() ~ 1"]}
    whole = prepared(model, {"y": np.tile(y, 2), "x": np.tile(true, 2)})[0]
    half = prepared(model, {"y": np.tile(y, 2), "x": np.r_[true, [None] * ROWS]})[0]
    assert half.recipe.statements == whole.recipe.statements


@pytest.mark.parametrize(
    ("model", "changes", "words"),
    [
        (["y | mi() ~ x", "x | mi() ~ z"], {}, "write mi(x) in place of x"),
        ("y | mi() ~ x", {}, "mi(x) where it is a predictor"),
        ("y | mi() ~ mi(z)", {}, "z | mi() ~ 1"),
        ("y | mi() ~ z", {"y": [None] * ROWS}, "no value in any row"),
        ("y | mi(z) ~ 1", {}, "is negative"),
        (["z | mi(x) ~ 1", "y | mi(x) ~ 1"], {"x": blank(sx, NO_Y)}, "missing: column 'x'"),
        ("z | mi(x) ~ 1", {}, "Values are missing: column 'x'"),
        ("y | mi() ~ me(z, w) + I(me(z, 2)^2)", {}, "has one error"),
        ("y | mi() ~ me(z, w, gr=w)", {}, "true value of its own"),
        ("y | mi() ~ me(z)", {}, "me(x, sx)"),
        ("y | mi() ~ me(log(w), 1)", {}, "x is a column"),
        (["y | mi() + weights(w) ~ mi(x)", "x | mi() ~ z"], {}, "write those rows out"),
        (["y | mi() ~ mi(x)", "x | mi() ~ mi(y)"], {}, "circle"),
        (["z ~ mi(x)", "x | mi() ~ 1"], {"x": blank(["a", "b"] * 60, NO_X)}, "as 0 and 1"),
        (["z ~ mi(w)", "log(w) | mi() ~ 1"], {}, "lognormal"),
        (["z ~ s(mi(x))", "x | mi() ~ 1"], {}, "needs every value"),
    ],
)
def test_a_refusal_says_what_to_write(model, changes, words):
    data = GAPS | {"w": 1 + np.arange(ROWS) % 3} | changes
    assert words in refusal({"formula": model}, data).message


def test_a_statement_reads_a_column_with_gaps_only_through_mi():
    statements = ["z ~ Normal(b * x, 1)", "x ~ Normal(b, 1, missing=true)", "b ~ Normal(0, 1)"]
    assert "write mi(x)" in refusal(statements, GAPS, missing="drop").message


def test_evidence_is_compared_only_over_the_same_measurements():
    fits = [("a", FitView(correcting())), ("b", FitView(fit_of({"formula": "y ~ x"}, ERRORS)))]
    assert require_comparable(iter(fits), None) == []
    with pytest.raises(InputError, match="me\\(\\)"):
        require_comparable(iter(fits), None, "evidence")


@pytest.mark.parametrize("response", [None, "x"])
def test_a_given_response_informs_the_prediction_of_the_gap_itself(response):
    a, b, c, s, d, e, t = columns(imputing(), NAMES)
    rows, rng = {"z": 1, "x": [None, None], "y": [9, None]}, np.random.default_rng(0)
    reply = ask(imputing(), "predict", data=rows, given="y", response=response)
    informed, alone = reply["predictions"]["x"]
    variance = 1 / (1 / t**2 + c**2 / s**2)
    centre = variance * ((d + e) / t**2 + c * (9 - a - b) / s**2)
    assert_like(informed["predictive"], rng.normal(centre, np.sqrt(variance)))
    assert_like(alone["predictive"], rng.normal(d + e, t))
    assert_like(alone["expected"], d + e)


def test_a_given_response_informs_the_chances_of_a_binary_gap():
    data = {"b": blank(z > 0, NO_Y), "y": 5 * (z > 0) + other}
    source = {"formula": ["y ~ mi(b)", "b | mi() ~ 1"], "family": ["gaussian", "bernoulli"]}
    rows = {"b": [None, None], "y": [-1, 6]}
    found = ask(fit_of(source, data), "predict", data=rows, given="y")["predictions"]["b"]
    assert [row["label"] for row in found] == ["false", "true"]
    assert [row["predictive"]["mean"] for row in found] == pytest.approx([0, 1], abs=0.01)


def test_responses_keep_the_order_of_their_formulas_and_share_their_rows():
    view = FitView(imputing())
    assert list(view.responses) == ["y", "x"]
    assert (view.table_rows, view.table_cases) == (ROWS, ROWS)
    weighted = {"formula": ["y | mi() + weights(w) ~ z", "x | mi() + weights(w) ~ z"]}
    assert ModelView(model_of(weighted, GAPS | {"w": [2] * ROWS})).table_cases == 2 * ROWS


@pytest.mark.parametrize("method", ["map", "mle"])
def test_true_values_are_not_maximised_over(method):
    for source, data in ((IMPUTING, GAPS), ({"formula": "y ~ me(x, sx)"}, ERRORS)):
        with pytest.raises(InputError, match="inflates slopes"):
            model_of(source, data, sampling={"method": method})
    assert fit_of({"formula": "y | mi() ~ z"}, GAPS, method=method).converged


@pytest.mark.parametrize(
    "term", ["s({})", "gp({})", "t2(w, {})", "poly({}, 2)", "scale({})", "mo({})"]
)
@pytest.mark.parametrize("written", ["x", "mi(x)"])
def test_a_term_that_needs_known_values_says_so_at_once(term, written):
    with pytest.raises(InputError, match="needs every value of 'x'"):
        model_of({"formula": [f"z ~ {term.format(written)}", "x | mi() ~ 1"]}, GAPS | {"w": other})


@pytest.mark.parametrize("formula", ["y ~ me(x, sx) + x", ["y ~ mi(x) + x:z", "x | mi(sx) ~ 1"]])
def test_a_measurement_cannot_stand_beside_its_true_value(formula):
    with pytest.raises(InputError, match="only measures"):
        model_of({"formula": formula}, ERRORS)


@pytest.mark.parametrize(
    ("left", "family", "added"),
    [
        ("Surv(t, k) | mi()", "weibull", z > 0),
        ("t | se(k) + mi()", "gaussian", sx),
        ("t | trials(k) + mi()", "binomial", np.full(ROWS, 30)),
    ],
)
def test_a_row_without_its_response_and_its_addition_is_left_out(left, family, added):
    data = {"z": z, "t": blank(np.ceil(abs(y)), NO_Y | NO_X), "k": blank(added, NO_Y)}
    source = {"formula": f"{left} ~ z", "family": family}
    assert prepared(source, data)[0].recipe.dropped_rows == np.flatnonzero(NO_Y).tolist()
    with pytest.raises(InputError, match="column 'k'"):
        model_of(source, data | {"k": blank(added, z > 0)})

"""Linked, multi-membership, stratified, heavy-tailed and related group effects."""

import numpy as np
import pytest
from scipy import linalg, stats

from bayesd.inference.analysis.shrinkage import shrinkage
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.model.prior import draw_prior
from bayesd.schemas.errors import InputError
from tests.support.asking import ask
from tests.support.fitting import LIMIT, assert_posterior, codes_of, fit_of, model_of, prepared

rng = np.random.default_rng(0)
ROWS, NOISE = 40, 0.7
x, y, v = rng.normal(size=(3, ROWS))
g, h, (w1, w2) = np.arange(ROWS) % 8, rng.integers(2, 10, ROWS), 0.1 + rng.random((2, ROWS))
DATA = {
    "x": x,
    "y": y,
    "v": v,
    "g": g,
    "h": h,
    "w1": w1,
    "w2": w2,
    "arm": np.array(["a", "b"])[g % 2],
}
places = rng.random(11)
A = 2 * np.exp(-3 * np.abs(places - places[:, None]))
EYE = np.eye(11)


def tables(matrix=A):
    """With the labels in another order than that of the levels."""
    order = np.arange(len(matrix))[::-1]
    return {"tables": {"A": {str(k): matrix[order, k].tolist() for k in order}}}


def known(term, sds="constant(0.8)"):
    priors = {"*_sigma": sds, "sigma": f"constant({NOISE})"}
    return {"formula": f"y ~ 0 + {term}", "priors": priors}


def posterior(design, covariance):
    """Of normal effects with this covariance."""
    gain = (
        covariance
        @ design.T
        @ np.linalg.inv(design @ covariance @ design.T + NOISE**2 * np.eye(ROWS))
    )
    return gain @ y, covariance - gain @ design @ covariance


WEIGHTED = w1[:, None] * EYE[g] + w2[:, None] * EYE[h]
MEMBERS = "mm(g, h, weights=cbind(w1, w2)"


@pytest.mark.parametrize(
    ("term", "name", "design", "covariance"),
    [
        ("(1|gr(g))", "1|g", EYE[g], EYE),
        ("(1|mm(g, h))", "1|mm(g, h)", (EYE[g] + EYE[h]) / 2, EYE),
        (f"(1|{MEMBERS}))", "1|mm(g, h)", WEIGHTED / (w1 + w2)[:, None], EYE),
        (f"(1|{MEMBERS}, scale=FALSE, cov=A))", "1|mm(g, h)", WEIGHTED, A),
        ("(0 + mmc(w1, w2)|mm(g, h))", "mmc(w1, w2)|mm(g, h)", WEIGHTED / 2, EYE),
        ("(1|gr(g, cov=A))", "1|g", EYE[g], A),
        (
            "(x|gr(g, cov=A, cor=FALSE))",
            "1|g",
            np.c_[EYE[g], x[:, None] * EYE[g]],
            linalg.block_diag(A, A),
        ),
    ],
)
def test_effects_have_their_exact_posterior(term, name, design, covariance):
    fit = fit_of(known(term), DATA, fields=tables())
    mean, spread = posterior(design, 0.8**2 * covariance)
    for level in (0, 5, *[10] * ("cov" in term)):
        assert_posterior(
            fit, f"{name}[{level}]", stats.norm(mean[level], spread[level, level] ** 0.5)
        )


def prior_draws(formula, priors, *names):
    built = model_of({"formula": formula, "priors": priors}, DATA, **tables())

    values = draw_prior(
        list(built.variables.values()), built.table, 20_000, np.random.default_rng(1)
    )
    return [each[0] for each in Program([built.reported[n] for n in names], built.table)(values)]


def assert_mean(draws, exact):
    assert (
        np.abs(draws.mean(axis=0) - exact) < LIMIT * draws.std(axis=0) / len(draws) ** 0.5
    ).all()


def test_related_slopes_have_the_kronecker_product_for_their_covariance():
    priors = {"1|g_sigma": "constant(2)", "x|g_sigma": "constant(0.5)"}
    first, second, corr = prior_draws("y ~ (x|gr(g, cov=A))", priors, "1|g", "x|g", "g_corr")
    assert_mean(first[:, :1] * first, 4 * A[0])
    assert_mean(second[:, :1] * second, A[0] / 4)
    assert_mean(first[:, :1] * second * corr[:, 0, 1:], A[0] / 3)  # A uniform has variance 1/3.


def test_each_stratum_has_its_own_sds_and_correlation():
    priors = {"*_sigma": "lognormal(0, 0.3)"}
    names = "1|g", "x|g", "1|g_sigma", "x|g_sigma", "g_corr"
    first, second, s, t, corr = prior_draws("y ~ (x|gr(g, by=arm))", priors, *names)
    arm = np.arange(8) % 2
    assert_mean((first / s[:, arm]) ** 2, 1)
    assert_mean(first / s[:, arm] * second / t[:, arm] * corr[:, :1, 0, 1], (arm == 0) / 3)


@pytest.mark.parametrize("term", ["(1|gr(g", "(x|gr(g", "(x||gr(g"])
def test_student_effects_are_one_multivariate_t(term):
    priors = {"*_sigma": "constant(2)", "g_nu": "constant(4)"}
    names = ["1|g", "x|g"][: 1 + ("x" in term)]
    effects = prior_draws(f'y ~ {term}, dist="student"))', priors, *names)
    assert stats.kstest(effects[-1][:, 0], stats.t(4, scale=2).cdf).pvalue > 1e-4
    if "||" in term:
        squares = (effects[0][:, 0] ** 2 + effects[1][:, 0] ** 2) / 8
        assert stats.kstest(squares, stats.f(2, 4).cdf).pvalue > 1e-4


def test_an_id_correlates_effects_across_responses_and_parameters():
    formulas = ["y ~ (x|p|g) + (1|q|h)", "sigma ~ (1|gr(g, id='p'))", "v ~ (1|p|g) + (1|h)"]
    priors = {"*_sigma": "constant(1)"}
    first, last, corr = prior_draws(formulas, priors, "y_1|g", "v_1|g", "g_corr")
    assert_mean(first * last * corr[:, 0, 3:], 1 / 5)  # The variance under lkj(1) of size 4.
    built = model_of({"formula": formulas}, DATA)
    assert built.variables["g_corr"].node.factors[-1].labels == ("y_1", "y_x", "y_sigma_1", "v_1")
    assert "h_corr" not in built.variables


def test_effects_with_a_known_sd_are_not_taken_for_fixed_ones():
    fit = fit_of({"formula": "y ~ x + (1|g)", "priors": {"*_sigma": "constant(0.5)"}}, DATA)
    assert fit.converged and not codes_of(fit)


def test_a_new_member_is_one_draw_in_either_column():
    fit = fit_of(known("(1|mm(g, h))"), DATA)
    rows = {"g": [20, 20, 21, 9], "h": [20, 21, 20, 9]}
    reply = ask(fit, "predict", data=rows)
    same, both, swapped, seen = (each["expected"] for each in reply["predictions"]["y"])
    error = LIMIT / (2 * 4000) ** 0.5
    assert same["sd"] == pytest.approx(0.8, rel=error)
    assert both["sd"] == pytest.approx(0.8 / 2**0.5, rel=error)
    assert both == pytest.approx(swapped)
    assert seen["mean"] == pytest.approx(ask(fit, "summary")["parameters"]["1|mm(g, h)[9]"]["mean"])


@pytest.mark.parametrize(
    ("term", "design", "covariance"),
    [("(1|gr(g, cov=A))", EYE[g], A), ("(1|mm(g, h))", (EYE[g] + EYE[h]) / 2, EYE)],
)
def test_a_group_that_is_left_out_is_predicted_from_its_relatives(term, design, covariance):
    reply = ask(fit_of(known(term), DATA, fields=tables()), "kfold", k=2, pointwise=True)
    joint, exact = 0.8**2 * design @ covariance @ design.T + NOISE**2 * np.eye(ROWS), 0
    for out in (np.array(reply["folds"]) == fold for fold in (0, 1)):
        gain = np.linalg.solve(joint[~out][:, ~out], joint[~out][:, out]).T
        variances = np.diag(joint[out][:, out] - gain @ joint[~out][:, out])
        exact += stats.norm.logpdf(y[out], gain @ y[~out], variances**0.5).sum()
    assert reply["elpd"] == pytest.approx(exact, abs=0.5)


def test_one_row_for_each_species_is_identified_and_a_stranger_is_refused():
    data = {"g": np.arange(10), "y": y[:10]}
    fit = fit_of({"formula": "y ~ (1|gr(g, cov=A))"}, data, fields=tables())
    assert fit.converged and "not_identified" not in codes_of(fit)
    assert not shrinkage(FitView(fit))
    with pytest.raises(InputError, match="has not seen"):
        ask(fit, "predict", data={"g": [11]})


def test_default_sds_follow_the_units_of_the_covariance():
    def default(matrix):
        built = prepared({"formula": "y ~ (1|gr(g, cov=A))"}, DATA, **tables(matrix))[1]
        return built.variables["1|g_sigma"].prior.nodes[0].value

    assert default(1e4 * A) == pytest.approx(default(A) / 100)


@pytest.mark.parametrize(
    ("term", "matrix", "words"),
    [
        ("(1|gr(g, cov=B))", A, "name of a table"),
        ("(1|gr(g, cov=A))", A[:5, :5], "no column for 5"),
        ("(1|gr(g, cov=A))", np.triu(A), "not symmetric"),
        ("(1|gr(g, cov=A))", 1 - EYE, "Distances"),
        ("(1|gr(g, cov=A))", 2 - EYE, "eigenvalue"),
        ("(1|gr(g, cov=A, by=arm))", A, "cannot be combined"),
        ("(1|gr(h, by=arm))", A, "constant within"),
        ("(1|gr(g, dist='t'))", A, "student"),
        ("(1|gr(g, pw=w1))", A, "no argument 'pw'"),
        ("(1|gr(g, h))", A, "mm(first, second)"),
        ("(1|mm(g, h, weights=cbind(w1)))", A, "one weight for each"),
        ("(1|mm(g, h, weights=w1))", A, "one weight for each"),
        ("(1|mm(g, h, weights=cbind(w1, x)))", A, "negative in rows"),
        ("(mmc(x, v)|g)", A, "each membership"),
        ("(1|p|g) + (1|p|h)", A, "same groups"),
        ("(1|p|q|g)", A, "(terms|id|group)"),
        ("(1|gr(g):h)", A, "stand alone"),
        ("gr(g)", A, "after a bar"),
    ],
)
def test_a_bad_group_term_is_explained(term, matrix, words):
    with pytest.raises(InputError) as refused:
        model_of({"formula": f"y ~ {term}"}, DATA, **tables(matrix))
    assert words in refused.value.message

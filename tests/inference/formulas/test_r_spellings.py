"""R's operators, functions, splines and contrasts, and advice for what is lacking."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from scipy import special

from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.preparation import prepare_again
from bayesd.inference.tables.table import read_json
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from tests.inference.formulas.test_design import DATA, NEW, design
from tests.inference.model.reading import refusal
from tests.support.asking import ask
from tests.support.fitting import fit_of, model_of, plain, prepared

x, z, a, b, k = (DATA[name] for name in "xzabk")


def unnamed(columns):
    return sorted(each.round(9).tolist() for each in columns if abs(each).max() > 1e-9)


def value(text, data=DATA, **fields):
    model = model_of(["y ~ Normal(m, 1)", "m ~ Normal(0, 1)", f"v = {text}"], data, **fields)
    return from_data(model.derived["v"], model.table)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x > 2 | z > 2 & k == 3", (x > 2) | ((z > 2) & (k == 3))),
        ("x > 2 && z > 2 || k == 3", ((x > 2) & (z > 2)) | (k == 3)),
        ("!x > 2 & z > 2", (x <= 2) & (z > 2)),
        ("!!(k != 3)", k != 3),
        ("z * !x + 1 > 3", z * (x + 1 <= 3)),
        ('!a %in% c("east", "west")', a == "north"),
        ("z * k %in% 1:3", z * (k < 4)),
        ("-k %in% -3:-2", k < 4),
        ("k %in% c(10, 0:2)", k != 3),
        ("(k + 1) %in% (4:3)", k < 4),
        ('k %in% c("2", "10")', k != 3),
        ("factor(k) %in% 2L", k == 2),
        ("ifelse(x > 3, log(x - 3), 0)", np.log(np.where(x > 3, x - 3, 1))),
        ('ifelse(b == "u", no=z, yes=x)', np.where(b == "u", x, z)),
        ("pmin(x, z, 3) + pmax(x, 2)", np.minimum(np.minimum(x, z), 3) + np.maximum(x, 2)),
        ("plogis(x) + inv_logit(z)", special.expit(x) + special.expit(z)),
        ("log2(x) + log(z, base=3)", np.log2(x) + np.log(z) / np.log(3)),
        ("as.numeric(x > 2) + as.numeric(k)", (x > 2) + k),
        ("as.numeric(factor(k))", np.searchsorted([2, 3, 10], k) + 1),
        ("T * x + F", x),
        ("scale(x, scale=FALSE) + scale(z, 1, 1)", x - x.mean() + z - 1),
        ("scale(I(2 * x), center=F)", x / np.sqrt(x @ x / (len(x) - 1))),
    ],
)
def test_an_expression_means_what_it_does_in_r(text, expected):
    np.testing.assert_allclose(value(text), expected)
    *_, column = design(f"y ~ 0 + I({text})").values()
    np.testing.assert_allclose(column, expected)


def test_a_column_hides_t_and_listed_labels_have_places():
    np.testing.assert_allclose(value("T", DATA | {"T": z}), z)
    np.testing.assert_array_equal(value("as.numeric(b)", levels={"b": ["v", "u"]}), 1 + (b == "u"))
    mixed = {"y": [1, 2, 3], "n": ["1", "2", "3+"]}
    np.testing.assert_array_equal(value("n %in% 1:2", mixed), [1, 1, 0])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("a + x %in% a", "a + x:a"),
        ("(x + z) %in% b", "x:b + z:b"),
        ("x %in% (b + z)", "x:b:z"),
        ("x * z %in% b", "x + z:b + x:z:b"),
        ("0 + Intercept + a + x", "a + x"),
        ("Intercept + x - 1", "x"),
        ("x + (0 + Intercept + x|c)", "x + (x|c)"),
        ('relevel(a, ref="west") * x', 'C(a, reference="west") * x'),
        ('relevel(factor(k), ref="10")', "C(k, reference=10)"),
        ("relevel(as.factor(k), 2)", "C(k, reference=3)"),
        ('factor(a, levels=c("south", "north", "west", "east"))', 'C(a, reference="north")'),
        ("factor(x > 2)", "I(x > 2)"),
        ("0 + C(a, sum)", "0 + a"),
        ('C(a, "contr.sum")', "C(a, Sum)"),
        ("C(a, contr=contr.sum(3))", "C(a, Sum())"),
        ("splines::bs(x, df=5, Boundary.knots=c(0, 6))", "bs(x, 5, lower_bound=0, upper_bound=6)"),
        (". - a - b - c - k - w", "x + z"),
        ("(. - a - c - k - w)^2", "(x + z + b)^2"),
        (". + (1|c)", "x + z + w + a + b + c + k + (1|c)"),
    ],
)
def test_two_spellings_give_one_design(typed, meant):
    for new in (None, NEW):
        ours, theirs = (unnamed(design(f"y ~ {terms}", new).values()) for terms in (typed, meant))
        np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize(
    "terms",
    [
        *("S(a)", "S(a) * x", "S(a) * S(k)", "S(a) * S(b) * S(c) * S(k)", "S(a) * b", "S(a) / x"),
        *("S(b) / S(a)", "0 + S(a) + S(b)", "S(a) * poly(x, 2)", "P(k) * S(b)", "H(a) * x"),
    ],
)
def test_contrasts_are_formulaics_on_fitted_and_new_rows(terms):
    for short, coding in {"S": "sum", "P": "poly", "H": "helmert"}.items():
        for name in "abck":
            terms = terms.replace(f"{short}({name})", f"C({name}, contr.{coding})")
    fitted = formulaic.model_matrix(terms, pd.DataFrame(DATA))
    later = fitted.model_spec.get_model_matrix(pd.DataFrame(NEW))
    for new, theirs in ((None, fitted), (NEW, later)):
        found = (design(f"y ~ {terms}", new).values(), theirs.to_numpy(dtype=float).T)
        np.testing.assert_allclose(*map(unnamed, found), atol=1e-8)


def test_contrasts_are_named_by_their_levels():
    name = 'C(factor(a, levels=c("west", "east", "north")), sum)'
    assert list(design(f"y ~ {name}")) == [f"{name}[west]", f"{name}[east]", "Intercept"]
    columns = design("y ~ C(a, sum) * C(k, sum) + ordered(b)")
    of_a, of_k = 1 * (a == "north") - (a == "west"), 1 * (k == 2) - (k == 10)
    np.testing.assert_allclose(columns["C(a, sum):C(k, sum)[north,2]"], of_a * of_k)
    np.testing.assert_allclose(columns["ordered(b)[L]"], np.where(b == "u", -1, 1) / 2**0.5)


def test_sum_contrasts_give_the_cell_means_and_refuse_a_new_level():
    fit = fit_of({"formula": "y ~ C(a, sum) * C(b, sum)"}, DATA | {"sum": x})
    means = pd.DataFrame(DATA).groupby(["a", "b"]).y.mean()
    assert ask(fit, "summary")["parameters"]["Intercept"]["mean"] == pytest.approx(
        means.mean(), abs=0.02
    )
    [row] = ask(fit, "predict", data={"a": ["west"], "b": ["v"]})["predictions"]["y"]
    assert row["expected"]["mean"] == pytest.approx(means["west", "v"], abs=0.04)
    with pytest.raises(InputError, match="south"):
        ask(fit, "predict", data={"a": ["south"], "b": ["v"]})


# From R 4: predict(basis, c(-2, 3, 12)), row by row.
NATURAL = {
    "ns(x)": [-0.1603567, 0.2405351, 0.9621405],
    "ns(x, df=2)": [-0.4224544, 0.2283537, 0.480187, -0.1765717, 0.0852814, 1.2782263],
    "ns(x, 3)": [
        *(0.4973996, -1.2291509, 0.7317513, 0.1852588, 0.5657195, -0.3010192),
        *(-0.5512097, 0.439047, 1.1121627),
    ],
    "ns(x, knots=c(2, 4), intercept=T, Boundary.knots=c(1, 8))": [
        *(-2.8328941, -0.7564633, 1.8911583, -1.134695, 0.6365437, 0.2261509, 0.157837),
        *(-0.0863689, 0, -1.4210526, 0.5526316, 1.8684211),
    ],
}
TIED = {"y": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3], "x": [0, 0, 0, 0, 1, 2, 3.5, 4, 7, 10]}


@pytest.mark.parametrize("call", NATURAL)
def test_a_natural_spline_is_rs(call):
    model = model_of(["y ~ Normal(m, 1)", "m ~ Normal(0, 1)", f"v = {call}"], TIED)
    found = from_data(model.derived["v"], read_json({"x": [-2, 3, 12]}, Limits()))
    np.testing.assert_allclose(found.ravel(), NATURAL[call], atol=1e-7)


@pytest.mark.parametrize(
    ("options", "further", "last"), [("", 9, 10), ("", 20, 20), (", Boundary.knots=c(0, 8)", 20, 8)]
)
def test_an_update_renews_only_a_natural_spline_that_is_outgrown(options, further, last):
    recipe = prepared({"formula": f"y ~ ns(x, 2{options})"}, TIED)[0].recipe
    table = read_json({"y": [*TIED["y"], 1], "x": [*TIED["x"], further]}, Limits())
    call = f"ns(data.x, 2{options})"
    learnt = prepare_again(recipe, table, Limits())[0].recipe.frozen[call]
    assert learnt["knots"][-1] == last
    assert (learnt == recipe.frozen[call]) == (further == 9)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y ~ I(x & z)", "0 or 1"),
        ("y ~ x & z", "I(...)"),
        ("y ~ !x", "I(...)"),
        ("y ~ I(x + (1|k))", "group term"),
        ("y ~ I(x %in% z)", "list of values"),
        ("y ~ I(x %in% 1:z)", "two whole numbers"),
        ("y ~ I(x %in% 1:1e15)", "limit"),
        ('y ~ I(a %in% c("east", "wset"))', "Did you mean 'west'"),
        ('y ~ ifelse(x > 2, "high", "low")', "I(x > 0)"),
        ("y ~ log2(x - 2)", "finite"),
        ("y ~ as.numeric(a)", "text"),
        ("y ~ c(a)", "capital"),
        ("y ~ relevel(factor(k), ref=10)", 'ref="10"'),
        ('y ~ relevel(a, ref="wset")', "Did you mean 'west'"),
        ("y ~ relevel(a)", "ref="),
        ("y ~ C(a, Diff)", "helmert"),
        ("y ~ C(a, contr.sum(4))", "3 levels"),
        ('y ~ C(a, sum, reference="west")', "only treatment"),
        ("y ~ ns(x, 2, Boundary.knots=1)", "two different"),
        ("y ~ I(mo(k))", "as a term"),
        ("y ~ te(x, z)", "no te(). Write t2(x, z)"),
        ("y ~ ti(x, z)", "no ti(). Write t2(x, z)"),
        ("y ~ sar(W)", "no sar(). For neighbouring regions, write car("),
        ("y ~ fcor(V)", "cov=A"),
        ("y ~ cosy(time=k, gr=a)", "(1|group)"),
        ("y ~ unstr(k, a)", "mvbind"),
        ("y ~ ar(k, a, p=2)", "two rows for k"),
        ("y ~ ar(~k|a)", "ar(time, gr=series)"),
        ("y | thres(3) ~ x", "thres()"),
        ("y ~ s(x, by=mo(k))", "'by' needs"),
        ("y ~ (mmc(x, z)|a)", "mmc needs a column for each"),
        ("y ~ x + nlf(a ~ b * x)", '"nl": true'),
        ("bf(y ~ x, sigma ~ x)", "as a list"),
        *((f"y | {name}(k) ~ x", f"{name}()") for name in ("subset", "index", "dec", "vreal")),
    ],
)
def test_what_is_wrong_or_lacking_gets_advice(text, words):
    assert words in refusal({"formula": text}, plain(DATA)).message

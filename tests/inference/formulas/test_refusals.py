"""A formula that is wrong, doubtful or huge is refused, with its cause."""

import random

import pytest
from pydantic import ValidationError
from scipy import stats

from bayesd.schemas.families import RESPONSE_FAMILIES
from bayesd.schemas.fit import ModelSource
from tests.inference.formulas.test_expansion import DATA, ROWS, formula, x, y
from tests.inference.model import test_fuzzing as fuzzing
from tests.inference.model.reading import refusal
from tests.support.fitting import model_of


@pytest.mark.parametrize(
    ("text", "family", "words"),
    [
        ("y ~ x z", "gaussian", "position 6"),
        ("y x", "gaussian", "position 2"),
        ("y", "gaussian", "response ~ terms"),
        ("y ~ x^2", "gaussian", "I(x^2)"),
        ("y ~ 2 * x", "gaussian", "I(...)"),
        ("y ~ x + 1|g", "gaussian", "brackets"),
        ("y ~ x:(1|g)", "gaussian", "stands alone"),
        ("y ~ (1|log(x))", "gaussian", "a group is a column"),
        ("y ~ (1|g) + (x|g)", "gaussian", "'1|g_sigma'"),
        ("y ~ x - offset(z)", "gaussian", "only be added"),
        ("y ~ cuont", "gaussian", "Did you mean 'count'"),
        ("y ~ __import__('os')", "gaussian", "no function"),
        ("y ~ factor(g, levels=['B'])", "gaussian", "leaves out"),
        ("y ~ x + I(y - x)", "gaussian", "is the response"),
        ("y | se(x, sigma=true) ~ 1", "gaussian", "negative in rows"),
        ("count ~ x", "gamma", "hurdle_gamma"),
        ("y ~ body mass", "gaussian", "backticks"),
        ("y ~ x * y", "gaussian", "is the response"),
        ("y ~ x", "cumulative", "measurement"),
        ("y ~ log(x)", "gaussian", "rows"),
        ("y ~ x + flat", "gaussian", "'flat' is the same in every row"),
        ("y ~ x + C(flat)", "gaussian", "'flat' is '3' in every row"),
        ("y ~ short", "gaussian", "2 rows"),
        ("y ~ gappy", "gaussian", "'gappy' in row 59"),
        ("flat ~ x", "gaussian", "spread would be zero"),
        ("g ~ x", "gaussian", "cumulative (ordered) or categorical"),
        ("y + z ~ x", "gaussian", "one column"),
        ("count ~ x", "binomial", "trials(n)"),
        ("count | trials(flat) ~ x", "binomial", "cannot be above 3"),
        ("count | trials(flat) ~ x", "poisson", "binomial"),
        ("count | se(flat) ~ x", "poisson", "gaussian"),
        ("y | weight(flat) ~ x", "gaussian", "Did you mean 'weights'"),
        ("y | cens(count) ~ x", "gaussian", "0 or 1"),
        ("log(count) ~ x", "poisson", "transformed"),
        ("count ~ 0", "poisson", "no parameter"),
        ("y ~ x", "poisson", "whole number"),
        ("y ~ x", "lognormal", "positive"),
        ("count ~ x", "bernoulli", "0 or 1"),
        ("g ~ x", "bernoulli", "categorical"),
        ("mood ~ x", "cumulative", "levels"),
        (["y ~ x", "sigam ~ x"], "gaussian", "which has sigma"),
        (["y ~ z", "z ~ y"], "gaussian", "in a circle"),
        (["y ~ x", "y ~ z"], "gaussian", "more than one formula"),
        (["y ~ x", "sigma = -1"], "gaussian", "one number"),
        (["y | se(flat) ~ x", "sigma ~ x"], "gaussian", "sigma=true"),
    ],
)
def test_a_bad_formula_is_explained(text, family, words):
    odd = {"flat": [3] * ROWS, "short": [1, 2], "gappy": [*x[1:].tolist(), "NA"]}
    data = DATA | odd | {"mood": ["low", "mid", "high"] * (ROWS // 3)}
    assert words in refusal(formula(text, family=family), data).message


@pytest.mark.parametrize(
    ("cells", "are_categories"),
    [
        ([1.5, "high", 2.1], False),
        ([f"2024-03-{k:02d} 08:00 EST" for k in range(1, 30)], False),
        ([f"{k} kg" for k in range(30)], False),
        (["1.52", "1.8", "2"], False),
        ([str(k) for k in range(12)], False),
        (["1", "2", "3+"], True),
        ([*map(str, range(20)), "20+"], False),
        (["10 mg", "20 mg", "none"], True),
        (["007", "7", "NA"], True),
        (["NA", "ZA", "BW"], True),
    ],
)
def test_numbers_sent_as_text_do_not_silently_become_categories(cells, are_categories):
    data = {"y": y[: len(cells)], "v": cells}
    assert model_of(formula("y ~ C(v)"), data).size == len(cells) + 1
    if are_categories:
        assert model_of(formula("y ~ v"), data).size == len(cells) + 1
    else:
        assert "C(v)" in refusal(formula("y ~ v"), data).message


def test_a_link_belongs_to_its_family_and_a_model_has_one_form():
    assert refusal(formula("y ~ x", link="logit"), DATA).loc == ("model", "link")
    statements = {"statements": ["a ~ Flat()"]}
    for source in ({}, formula([]), statements | formula("y ~ x"), statements | {"link": "log"}):
        with pytest.raises(ValidationError):
            ModelSource.model_validate(source)


WIDE = [f"x{k}" for k in range(400)]


@pytest.mark.parametrize(
    "text",
    [
        "y ~ " + "*".join(WIDE[:40]),
        "y ~ " + ":".join(WIDE),
        f"y ~ ({'+'.join(WIDE)})^400",
        f"y ~ ({'+'.join(WIDE)})" + "*1" * 20_000,
        f"y ~ ({'+'.join(WIDE)}|{'+'.join(WIDE)})",
        f"y ~ ({'+'.join(WIDE)}|g)",
        "y ~ " + ":".join(f"C({name})" for name in WIDE[:12]),
        "y ~ bs(x0, df=900):bs(x1, df=900)",
        "y ~ (C(x0):poly(x1, 20)|g)",
    ],
    ids=lambda text: text[-20:],
)
def test_a_huge_expansion_is_refused(text):
    data = DATA | dict(zip(WIDE, stats.norm.rvs(size=(400, ROWS), random_state=1), strict=True))
    error = refusal(formula(text), data)
    assert error.loc == ("model", "formula")
    assert "limit" in error.message


ATOMS = [
    *("x", "t", "g", "h", "lab", "flag", "X", "C(grade)", "1", "poly(x, 2)", "bs(t, df=4)"),
    *("scale(x)", "I(x > 0)", "log(t)", "x", "g", "h"),
    *("C(g, sum)", "ordered(grade)", "mo(grade)", "ns(t, 2)", "I(!flag & grade %in% 1:2)"),
]
RESPONSES = {
    "real": ["y", "log(t)", "y | se(t)", "y | cens(flag) + weights(t)"],
    "amount": ["share", "share | cens(left=flag)"],
    "angle": ["share", "x", "share | weights(t)"],
    "log": ["t", "amount"],
    "hazard": ["t", "Surv(t, flag)", "t | cens(flag) + bhaz(gr=h)"],
    "count": ["count", "single", "count | cens(flag)"],
    "binary": ["flag", "h", "flag | weights(t)"],
    "trials": ["count | trials(20)", "grade | trials(count + 2)"],
    "nominal": ["g", "grade", "flag"],
    "ordinal": ["g", "grade", "h | weights(t)"],
    "composition": ["votes", "votes | trials(5)", "cbind(count, grade)", "cbind(share, t)"],
}


def random_terms(rng, depth):
    if depth and rng.random() < 0.6:
        return f"({random_terms(rng, depth - 1)} {rng.choice('++-**:/')} {random_terms(rng, 0)})"
    return rng.choice(
        ATOMS if rng.random() < 0.95 else [*fuzzing.DATA, f"I({fuzzing.expression(rng, 2)})"]
    )


def random_side(rng):
    group = f"({random_terms(rng, 1)}{rng.choice(['|', '||'])}{rng.choice(['g', 'lab/g', 'g:h'])})"
    extras = rng.sample(["0", group, "offset(x)", random_terms(rng, 1)], rng.randrange(3))
    return " + ".join([random_terms(rng, 2), *extras])


def random_formula(rng):
    name, family = rng.choice(list(RESPONSE_FAMILIES.items()))
    responses = RESPONSES[family.response] if rng.random() < 0.9 else list(fuzzing.DATA)
    others = [f"{each} ~ {random_side(rng)}" for each in family.auxiliaries if rng.random() < 0.2]
    texts = [f"{rng.choice(responses)} ~ {random_side(rng)}", *others]
    return formula(texts, family=name, link=rng.choice(family.links))


def test_generated_formulas_give_a_model_or_a_refusal():
    accepted = 0
    for seed in range(200 * fuzzing.EFFORT):
        model = random_formula(random.Random(seed))
        try:
            accepted += fuzzing.check(model, fuzzing.DATA)
        except Exception as error:
            error.add_note(str(model))
            raise
    assert accepted > 100 * fuzzing.EFFORT

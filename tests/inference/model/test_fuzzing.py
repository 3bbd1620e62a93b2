"""Whatever is sent, the outcome is a model that can be evaluated or a refusal that is placed."""

import os
import random
import re

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesd.inference.graph.evaluator import Program
from bayesd.inference.model.building.bases import BASES
from bayesd.inference.model.building.functions import FUNCTIONS
from bayesd.inference.model.coordinates import POINT, Space
from bayesd.inference.model.distributions import FAMILIES
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.prior import draw_prior
from bayesd.inference.preparation import describe_responses
from bayesd.schemas.errors import InputError
from tests.inference.graph.compiling import CPUS, assert_compiles
from tests.inference.model import examples
from tests.support.fitting import prepared

# For a longer search, set BAYESD_FUZZ to a multiple of the usual effort.
EFFORT = int(os.environ.get("BAYESD_FUZZ", "1"))
DATA = examples.DATA | {"word": "a", "one": [2], "square": [[2, 1], [1, 2]], "pair": [1, 0]}
BASE = [
    *("y ~ Normal(a, s)", "a ~ Normal(0, 1)", "s ~ HalfNormal(1)", "b ~ Normal(0, 1, shape=2)"),
    *("e[g] ~ Normal(0, 1)", "w ~ Dirichlet([1, 1, 1])", "R ~ LKJCorr(2)", "k ~ Bernoulli(0.5)"),
    *("r[g, h] ~ Normal(0, 1, shape=2)", 'f[C(g, "a")] ~ Normal(0, 1)'),
]
CONTINUOUS = [*(each for each in BASE[1:] if each[0] != "k"), "k = (a > 0)"]
ATOMS = [*"asbewRkrf", *DATA, *"0123", "0.5", "-1", "inf", '"a"', "true", "[0.5, 0.5]", "1e300"]
OPERATORS = ["+", "-", "*", "/", "^", "@", "==", "<", "and"]
KEYWORDS = ["shape", "ordered", "weights", "labels", "sigma", "mu", "tau", "init", "steps", "df"]


def expression(rng, depth):
    def several(*counts):
        return ", ".join(expression(rng, depth - 1) for _ in range(rng.choice(counts)))

    match rng.randrange(9) if depth > 0 else 0:
        case 1 | 2:
            return f"({several(1)} {rng.choice(OPERATORS)} {several(1)})"
        case 3:
            return f"{rng.choice([*FUNCTIONS, *BASES, 'C'])}({several(1, 1, 1, 2, 3)})"
        case 4:
            return f"[{several(1, 2, 2, 3)}]"
        case 5:
            return f"{several(1)}[{rng.choice(['', '', ':, ', '1:'])}{several(1, 1, 2)}]"
    return rng.choice(ATOMS)


def distribution(rng, depth=1):
    if depth and rng.random() < 0.1:
        parts = ", ".join(distribution(rng, 0) for _ in range(2))
        components = rng.choice([f"[{parts}]", "Normal(b, X)"])
        return f"Mixture({rng.choice(['[0.5, 0.5]', 'b', 'X'])}, {components})"
    if depth and rng.random() < 0.1:
        return f"Censored({distribution(rng)}, right={rng.choice(['flag', expression(rng, 1)])})"
    family = rng.choice(list(FAMILIES.values()))
    likely = (["s", "s", "2", "t"], ["w", "b", "X", "[0.5, 0.5]"], ["R", "square"])
    arguments = [
        rng.choice(likely[domain.rank]) if rng.random() < 0.7 else expression(rng, 1)
        for domain in family.arguments.values()
    ][: rng.choice([2, 4, 4])]
    if rng.random() < 0.3:
        arguments.append(f"{rng.choice(KEYWORDS)}={expression(rng, 1)}")
    return f"{family.name}({', '.join(arguments)})"


def statement(rng):
    column = rng.choice(list(DATA))
    left = rng.choice(["v", "v", "v[g]", f"v[{column}]", f"v[g, {column}]", f"v[C({column})]"])
    match rng.randrange(5):
        case 0:
            return f"{left} = {expression(rng, 3)}"
        case 1:
            return f"target += {expression(rng, 2)}"
        case 2:
            return f"{left} ~ {distribution(rng)}"
    return f"{rng.choice([column, column, f'log({column})'])} ~ {distribution(rng)}"


def assert_placed(error):
    is_of_a_statement = error.loc[:2] == ("model", "statements") and len(error.loc) == 3
    assert error.loc and len(error.message) < 3000
    assert "position" in error.message or not is_of_a_statement


def check(source, data, **fields):
    """Whether it was accepted."""
    try:
        task, model = prepared(source, data, **fields)
    except InputError as error:
        assert_placed(error)
        return False
    describe_responses(model)
    rng = np.random.default_rng(0)
    space = Space(model.variables.values(), model.table)
    points = examples.points_in(space, 3)
    [density] = Program(space.of_point([model.log_joint]), model.table)({POINT: points})
    assert density.shape in ((1, 3), (1, 1))
    values = space.constrain(points)
    posterior = Posterior.from_values(model, values, 1)
    assert len(posterior.names) == model.size == task.model().size
    for name, draws in draw_prior(model.variables.values(), model.table, 3, rng).items():
        assert draws.shape == values[name].shape
    for each in model.observations.values():
        [terms] = Program([each.log_likelihood()], model.table)(values)
        assert terms.shape in ((each.rows, 3), (each.rows, 1))
        if not each.law.no_draws:
            [draws] = Program([each.draw()], model.table)(values, rng)
            assert draws.shape == (each.rows, 3, *each.value.shape)
    return True


def test_generated_statements():
    accepted = 0
    for seed in range(600 * EFFORT):
        text = statement(random.Random(seed))
        try:
            accepted += check([*BASE, text], DATA)
        except Exception as error:
            error.add_note(text)
            raise
    assert accepted > 60 * EFFORT


def test_generated_statements_compile_to_the_same_density():
    compiled = 0
    for seed in range(300 * EFFORT):
        rng = random.Random(seed)
        text = statement(rng) if seed % 2 else f"target += sum(tanh({expression(rng, 3)}))"
        names = set(re.findall(r"\w+", text))
        needed = [each for each in CONTINUOUS if re.match(r"\w+", each)[0] in names | {"a"}]
        try:
            _, model = prepared([*needed, "y ~ Normal(a, 1)", text], DATA)
        except InputError:
            continue
        if " = " in text or any(each.discrete for each in model.variables.values()):
            continue
        try:
            compiled += assert_compiles(model, CPUS[compiled % len(CPUS)])[1] > 0
        except Exception as error:
            error.add_note(text)
            raise
    assert compiled > 40 * EFFORT


TOKENS = [*ATOMS, *OPERATORS, *"()[],:~=`'\"\\.|\n", "+=", "param ", "target", "Normal(", "data."]


@settings(max_examples=150 * EFFORT)
@given(st.lists(st.sampled_from(TOKENS) | st.text(max_size=2), max_size=12).map("".join))
def test_any_text(text):
    check([*BASE[:3], text], DATA)
    check([*BASE[:3], f"v = {text}"], DATA)


CELLS = (
    st.none() | st.booleans() | st.integers(0, 2) | st.floats() | st.sampled_from(["a", "", "1"])
)
COLUMNS = st.lists(CELLS, min_size=2, max_size=2) | st.recursive(CELLS, st.lists, max_leaves=6)


@settings(max_examples=150 * EFFORT)
@given(COLUMNS, COLUMNS, st.sampled_from(["error", "drop"]))
def test_any_data(x, y, missing):
    for statements in (
        ["y ~ Normal(a * x, 1)", "a ~ Flat()"],
        ["y ~ Bernoulli(p[x])", "p[x] ~ Beta(1, 1)"],
        ["y ~ Poisson(a + (x == y))", "a ~ HalfFlat()"],
    ):
        check(statements, {"x": x, "y": y}, missing=missing)

"""Whole posteriors compile to the same density, however their arrays are laid out."""

import numpy as np
import pytest

from bayesd.inference.graph.flat import like_terms
from bayesd.inference.graph.nodes import Across, walk
from bayesd.inference.model.coordinates import POINT
from bayesd.inference.model.target import non_centred_target
from tests.inference.graph.compiling import CPUS, assert_compiles
from tests.inference.model import examples
from tests.support.fitting import model_of

RNG, ROWS = np.random.default_rng(0), 230
DATA = {
    **{name: RNG.normal(size=ROWS) for name in "xy"},
    "t": RNG.gamma(3, size=ROWS),
    "count": RNG.poisson(2, ROWS),
    "flag": RNG.random(ROWS) < 0.3,
    "kind": np.arange(ROWS) % 20,
    "g": [f"g{k % 23}" for k in range(ROWS)],
    **{f"X{width}": RNG.normal(size=(ROWS, width)) for width in (1, 3, 9, 30)},
    "dummies": np.c_[np.eye(40)[RNG.integers(40, size=ROWS)], RNG.normal(size=(ROWS, 2))],
    "mixed": np.c_[np.eye(40)[RNG.integers(40, size=ROWS)], RNG.normal(size=(ROWS, 11))],
    "zeros": np.zeros((ROWS, 12)),
}
SCALE = "s ~ HalfNormal(1)"


def normals(name, *shape):
    return f"{name} ~ Normal(0, 1, shape={list(shape)})"


def kernel(side):
    places = np.arange(side)
    return f"exp(-s * {np.abs(places[:, None] - places).tolist()})"


MODELS = {
    **{
        f"design {name}": [f"y ~ Normal({name} @ b, 2)", normals("b", DATA[name].shape[1])]
        for name in ("X1", "X3", "X30", "dummies", "mixed", "zeros")
    },
    "many columns": ["X30 ~ Normal(X3 @ B, s)", normals("B", 3, 30), SCALE],
    "few columns": ["X3 ~ Normal(tanh(X9 * s) @ B, 1)", normals("B", 9, 3), SCALE],
    "network": [
        "y ~ Normal(tanh(tanh(X9 @ A) @ B) @ c, 1)",
        normals("A", 9, 17),
        normals("B", 17, 18),
        normals("c", 18),
    ],
    "vectors by level": ["y ~ Normal(X9 @ b[g], 1)", "b[g] ~ Normal(0, s, shape=9)", SCALE],
    "varying covariance": [f"X30 ~ MvNormal(m, {kernel(30)})", normals("m", 30), SCALE],
    "latent covariance": [f"f ~ MvNormal(0, {kernel(20)})", "y ~ Normal(f[kind], 1)", SCALE],
    "fixed covariance": [f"X9 ~ MvNormal(m * x, {(np.eye(9) + 1).tolist()})", normals("m", 9)],
    "covariance by row": [f"X{3} ~ MvNormal(0, t * {kernel(3)})", SCALE],
    "large covariance by row": [f"X9 ~ MvNormal(0, t * {kernel(9)})", SCALE],
    **{
        f"LKJ {side}": [f"R ~ LKJCorr({side}, 1 + s)", "y ~ Normal(R[1, 0], s)", SCALE]
        for side in range(2, 9)
    },
    "categories": ["kind ~ Categorical(logit_p=a + b * x)", normals("a", 20), normals("b", 20)],
    "simplex": ["kind ~ Categorical(p)", f"p ~ Dirichlet(s * {[2] * 20})", SCALE],
    "grades": [
        "kind ~ OrderedLogistic(s * x, c)",
        "c ~ Normal(0, 3, shape=19, ordered=true)",
        SCALE,
    ],
    "one cutpoint": ["flag ~ OrderedProbit(s * x, [s])", SCALE],
    "walk": ["y ~ Normal(cumsum(z) * s, 1)", normals("z", ROWS), SCALE],
    "over rows": ["y ~ Normal(cumsum(s * x) + max(s * x) + sd(s * t), 9)", SCALE],
    "long choice": ["y ~ Normal(b[(x > s) * 70], 1)", normals("b", 80), SCALE],
    "merged": [
        "count ~ Censored(NegativeBinomial(s, 1 / s), right=flag, left=count == 1 and not flag)",
        SCALE,
    ],
    "censored": ["t ~ Censored(Gamma(s, exp(s * x)), right=flag)", SCALE],
}


@pytest.mark.parametrize("name", MODELS)
def test_a_layout(name):
    model = model_of(MODELS[name], DATA)
    assert assert_compiles(model, CPUS[list(MODELS).index(name) % len(CPUS)])[1] == 9
    if name == "merged":
        assert any(isinstance(n, Across) and n.counts.max() > 1 for n in walk([model.log_joint]))


@pytest.mark.parametrize("name", [name for name in examples.MODELS if name != "chains"])
def test_an_example_has_the_gradient_of_its_translation(name):
    model = examples.example(name)
    compiled, finite = assert_compiles(model)
    assert finite == 9
    compiled.assert_as_pytensor({POINT: examples.points_in(non_centred_target(model).space, 1)})


@pytest.mark.parametrize("name", ["vectors", "groups", "bounds", "survival"])
def test_any_like_terms_can_be_joined(name, monkeypatch):
    monkeypatch.setattr(like_terms, "_MANY", 2)
    assert assert_compiles(examples.example(name))[1] == 9


def coefficients(count):
    priors = ["Normal(0, {})", "StudentT(3, {}, 2)", "Gamma({}, 1)", "Normal({}, s)"]
    data = {f"x{k}": RNG.normal(size=30) for k in range(count)}
    mean = " + ".join(f"b{k} * x{k}" for k in range(count))
    statements = [f"b{k} ~ {priors[k % 4].format(1 + k / 9)}" for k in range(count)]
    return model_of([f"y ~ Normal({mean}, 50)", SCALE, *statements], data | {"y": DATA["y"][:30]})


def effects(count):
    statements = [f"t{k} ~ HalfNormal({k + 2})" for k in range(count)]
    return model_of(statements + [f"u{k} ~ Normal(1, t{k}, shape={5 + k})" for k in range(count)])


@pytest.mark.parametrize(("make", "counts"), [(coefficients, (120, 240)), (effects, (30, 60))])
def test_more_like_terms_take_no_more_code(make, counts):
    (few, finite), (many, _) = (assert_compiles(make(count)) for count in counts)
    assert finite == 9
    assert len(many.kernel.module.lines) < 1.1 * len(few.kernel.module.lines) < 1500

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesd.inference.language.parser import parse_expression, parse_formula, parse_statements
from bayesd.inference.language.syntax import Source
from bayesd.inference.tables.names import spell
from bayesd.inference.tables.spelling import tidy
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits


@pytest.mark.parametrize(
    ("text", "position", "words"),
    [
        ("y ~ Normal(mu, sigma", 10, "')' is missing"),
        ("mu = log(x + (1|g)", 8, "'(' is never closed"),
        ("mu = f(a[1, b)", 8, "'[' is never closed"),
        ("mu = f(`a)` == ')', (b)", 6, "'(' is never closed"),
        ("mu = f('(' x)", 11, "comma"),
        ("mu = f(a])", 8, "not expected"),
        ("mu = f('a)", 7, "' is never closed"),
        ("y ~ Normal(mu sigma)", 14, "comma"),
        ("mu = 2 x", 7, "operator"),
        ("mu = a +", 8, "a value should follow"),
        ("mu = km/h$", 9, "backticks"),
        ("mu = `km/h", 5, "never closed"),
        ('mu = g == "a', 10, "never closed"),
        ("mu <- a + b", 11, "a statement reads"),
        ("", 0, "a statement reads"),
        ("body mass ~ Normal(0, 1)", 0, "backticks"),
        ("mu += 1", 0, "only 'target'"),
        ("a ~ Normal(mu=0, 1)", 17, "before named"),
        ("a ~ Normal(mu=0, mu=1)", 20, "twice"),
        ("a = 1e999", 4, "too large"),
        ("a = lambda: 1", 10, "not expected"),
        ("a = f(1).system('x')", 8, "not expected"),
    ],
)
def test_a_fault_is_placed_and_explained(text, position, words):
    with pytest.raises(InputError) as caught:
        parse_statements(["a ~ Flat()", text], Limits())
    assert caught.value.loc == ("model", "statements", 1)
    assert "statement 2" in caught.value.message
    assert f"position {position}:" in caught.value.message
    assert words in caught.value.message


@pytest.mark.parametrize(
    ("texts", "limit"),
    [
        (["a = 1"] * 2001, "MAX_STATEMENTS"),
        (["$" * 50_001], "MAX_STATEMENT_LENGTH"),
        (["$" * 50_000] * 5, "MAX_MODEL_LENGTH"),
        (["a = " + "(" * 51 + "1" + ")" * 51], "MAX_NESTING"),
        (["a = " + "(" * 20_000 + "1" + ")" * 20_000], "MAX_NESTING"),
        (["a = " + "-" * 20_000 + "1"], "MAX_NESTING"),
        (["a = 1" + "^1" * 10_000], "MAX_NESTING"),
        (["a = b" + "[0]" * 5_000], "MAX_NESTING"),
    ],
)
def test_limits_are_named_and_length_comes_before_parsing(texts, limit):
    with pytest.raises(InputError, match=limit):
        parse_statements(texts, Limits())


@given(st.text(st.characters(exclude_characters="\0", codec="utf-8"), min_size=1))
def test_any_name_can_be_spelt(name):
    assert parse_expression(Source(spell(name), ("name",)), Limits()).name == tidy(name)


@pytest.mark.parametrize(
    ("text", "position"),
    [
        ("y ~ log(x + (1|g)", 7),
        ("y ~ (x + z + (1|g)", 4),
        ("y ~ (1|g + (1|h)", 4),
        ("y | trials(n ~ x + (1|g)", 10),
    ],
)
def test_an_unclosed_bracket_in_a_formula_is_blamed_and_not_what_follows(text, position):
    with pytest.raises(InputError, match=rf"position {position}: this '\(' is never closed"):
        parse_formula(Source(text, ()), Limits())

"""What users of R, brms and Bambi type out of habit, and how it is written here.

Each function returns a sentence of advice with a space before it, or nothing.
"""

_FUNCTIONS = {
    **dict.fromkeys(["cr", "rcs", "nsk"], "ns(x, df=4) or, in a formula, s(x)"),
    **dict.fromkeys(["standardize", "zscore"], "scale(x)"),
    "as.integer": "as.numeric(x), which does not round",
    **dict.fromkeys(["as.character", "fct"], "factor(x)"),
    "fct_relevel": 'relevel(x, ref="label")',
    "T": 'C(x, reference="label")',
    "S": "C(x, sum)",
    **dict.fromkeys(["expit", "sigmoid"], "invlogit(x)"),
    **dict.fromkeys(["array", "seq"], "a list: [1, 2, 3] or c(1, 2, 3)"),
    **dict.fromkeys(["if_else", "case_when"], "ifelse(test, a, b)"),
    **dict.fromkeys(["wday", "weekdays", "dayofweek"], "weekday(date), from 1 for Monday to 7"),
    **dict.fromkeys(["cluster", "frailty"], "(1|group), for rows that share a risk"),
    "months": "month(date)",
    **dict.fromkeys(
        ["as.Date", "ymd", "Date"], 'the column alone, or a date in quotes: "2024-01-31"'
    ),
    **dict.fromkeys(["pow", "square"], "x^2, within I() in a formula"),
    "cut": "tests, such as I(x > 40), or send the classes as a column",
    "interaction": "a:b",
}
# A formula has these, and a statement writes them otherwise.
_IN_STATEMENTS = {
    **dict.fromkeys(["s", "t2"], "s(x) as a term of a formula, or smooth(x) @ b in a statement"),
    "mo": "mo(x) as a term of a formula, or steps(x) @ simplex in a statement",
    **{
        name: f"{name}(...) in a formula, whose job shows the statements that it stands for"
        for name in ("gp", "car", "cs", "gr", "mm")
    },
    "offset": "offset(x) as a term of a formula, or x alone in a statement",
}
_TERMS = {
    "te": "Write t2(x, z), a tensor product smooth that is penalised in much the same way.",
    "ti": "Write t2(x, z), which holds the main effects too.",
    "sar": "For neighbouring regions, write car(W, gr=area), a conditional autoregression.",
    "fcor": "For effects with a known covariance A, write (1|gr(g, cov=A)), which adds them to "
    "independent errors.",
    "cosy": "For one positive correlation within groups, write (1|group).",
    "unstr": "Give each time its own response, in one row for each subject, and write "
    "mvbind(y1, y2) ~ ..., whose errors are freely correlated.",
    "acformula": "Add its terms, such as ar(t), to the formula itself.",
    **dict.fromkeys(
        ["ar", "ma", "arma", "rw"],
        "It is a term of a formula, as in y ~ x + ar(time, gr=series). In statements, write "
        "y ~ Normal(mu, sigma, ar=phi), or u ~ ARMA(sigma, ar=phi), or u ~ RandomWalk(sigma).",
    ),
    "nlf": 'Write its arithmetic into the curve of the first formula, with "nl": true.',
    **dict.fromkeys(
        ["bf", "lf", "brmsformula"], 'Send its formulas as a list: ["y ~ x", "sigma ~ x"].'
    ),
    "set_rescor": "Responses in mvbind(y, z) have correlated errors, and those in formulas of "
    "their own do not.",
}
_ADDITIONS = {
    "subset": "For subset(), fit the rows that are wanted, or give the others weights(w) of 0.",
    "index": "For index(), repeat the other response's values in the rows that they belong to.",
    "dec": "dec() belongs to the family wiener, which is lacking. Reaction times can have "
    "shifted_lognormal or exgaussian, and decisions a bernoulli formula of their own.",
    **dict.fromkeys(
        ["thres", "cat"],
        "For thres() or cat(), list all the response's categories in 'levels'. Groups cannot have "
        "thresholds of their own, but cs(group) shifts each under sratio, cratio and acat.",
    ),
    **dict.fromkeys(
        ["vreal", "vint"],
        "vreal() and vint() serve custom families. Write such a likelihood in statements, which "
        "can use any column.",
    ),
}
_CHARACTERS = {
    "%": "The only operator of that kind is %in%. For %*%, write @.",
    "{": "In a formula, arithmetic goes inside I(...).",
    "#": "There are no comments.",
    ";": "Send each statement or formula as its own item of the list.",
    "$": "A column needs only its name.",
    **dict.fromkeys("\u2018\u2019\u201c\u201d", "Use straight quotes."),
    **dict.fromkeys("\u223c\u02dc", "Use the ~ of the keyboard."),
    **dict.fromkeys("\u2212\u2013", "Use the - of the keyboard."),
}
_RESPONSES = {
    **dict.fromkeys(["p", "prop", "proportion"], "Successes out of n are written y | trials(n)."),
    "censored": "For censored(y, status), write y | cens(status).",
}
_NAMES = {
    "intercept": "The intercept is there unless you write 0 +. By name, it is Intercept.",
    **dict.fromkeys(["NA", "NULL"], "Leave out an argument that has no value."),
}


def for_function(name: str) -> str:
    """Returns advice for a function that the language lacks."""
    if name in _IN_STATEMENTS:
        return f" Write {_IN_STATEMENTS[name]}."
    return for_term(name)


def for_term(name: str) -> str:
    """Returns advice for a call that is neither a term of a formula nor a function."""
    if name.startswith(("np.", "numpy.", "math.", "pm.math.")):
        return f" Write {name.rpartition('.')[2]}(...), with no module."
    if name in _FUNCTIONS:
        return f" Write {_FUNCTIONS[name]}."
    return f" {_TERMS.get(name, '')}".rstrip()


def for_addition(name: str) -> str:
    """Returns advice for a call after a formula's `|` that is no addition."""
    if name.startswith("resp_"):
        return f" Write {name.removeprefix('resp_')}(...)."
    return f" {_ADDITIONS.get(name, '')}".rstrip()


def for_character(character: str) -> str:
    """Returns advice for a character that the grammar does not know."""
    return f" {_CHARACTERS.get(character, '')}".rstrip()


def for_response(function: str) -> str:
    """Returns advice for a function on a formula's left side that is no transformation."""
    return f" {_RESPONSES.get(function, '')}".rstrip()


def for_name(name: str) -> str:
    """Returns advice for a name that is neither a column nor a parameter of the family."""
    return f" {_NAMES.get(name, '')}".rstrip()

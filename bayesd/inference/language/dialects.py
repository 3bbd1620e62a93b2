"""What users of R, brms and Bambi type out of habit, and how it is written here.

Each function returns a sentence of advice with a space before it, or nothing.
"""

_FUNCTIONS = {
    **dict.fromkeys(["ns", "cr", "rcs"], "s(x), in a formula"),
    **dict.fromkeys(["te", "ti"], "t2(x, z)"),
    **dict.fromkeys(["s", "t2"], "smooth(x)"),
    **dict.fromkeys(["relevel", "T"], 'C(x, reference="label")'),
    **dict.fromkeys(["standardize", "zscore"], "scale(x)"),
    **dict.fromkeys(["as.numeric", "as.integer"], "the column's name alone"),
    **dict.fromkeys(["plogis", "expit", "sigmoid", "inv_logit"], "invlogit(x)"),
    "array": "a list: [1, 2, 3]",
    "ifelse": "where(test, a, b)",
    "pmin": "min(a, b)",
    "pmax": "max(a, b)",
    **dict.fromkeys(["wday", "weekdays", "dayofweek"], "weekday(date), from 1 for Monday to 7"),
    "months": "month(date)",
    **dict.fromkeys(
        ["as.Date", "ymd", "Date"], 'the column alone, or a date in quotes: "2024-01-31"'
    ),
    "pow": "x^2",
    "log2": "log(x) / log(2), within I() in a formula",
    "cut": "tests, such as I(x > 40), or send the classes as a column",
    "mo": "C(x), which gives each grade its own effect",
    "interaction": "a:b",
}
_CHARACTERS = {
    "&": "Write 'and'.",
    "!": "Write 'not'.",
    "%": "For %in%, write a/b to nest terms, or join tests by 'or'.",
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
    "censored": 'For censored(y, status), write y | cens(status == "right").',
}
_NAMES = {
    "T": "For true, write TRUE.",
    "F": "For false, write FALSE.",
    "Intercept": "The intercept is there unless you write 0 +, and its prior is never centred.",
    **dict.fromkeys(["Sum", "Helmert", "Poly", "Diff"], "Categories always have treatment coding."),
}


def for_function(name: str) -> str:
    """Returns advice for a function that the language lacks.

    A formula does not give it for a name that calls one of its terms.
    """
    if name.startswith(("np.", "numpy.", "math.", "pm.math.")):
        return f" Write {name.rpartition('.')[2]}(...), with no module."
    return f" Write {_FUNCTIONS[name]}." if name in _FUNCTIONS else ""


def for_character(character: str) -> str:
    """Returns advice for a character that the grammar does not know."""
    return f" {_CHARACTERS.get(character, '')}".rstrip()


def for_response(function: str) -> str:
    """Returns advice for a function on a formula's left side that is no transformation."""
    return f" {_RESPONSES.get(function, '')}".rstrip()


def for_name(name: str) -> str:
    """Returns advice for a name that is neither a column nor a parameter of the family."""
    return f" {_NAMES.get(name, '')}".rstrip()

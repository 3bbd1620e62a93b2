"""The priors of a request: a formula's defaults, and a change to one that makes the model new."""

import random
import re

from tests.support.fitting import prepared

_NUMBER = r"-?[\d.]+(?:e[-+]?\d+)?"
_PRIOR = re.compile(r"(?:param )?`?(?P<name>[^`]+?)`? ~ (?P<family>\w+)\((?P<arguments>.*)\)")
# A prior, up to its scale. The unit interval has none: its ends are those of a probability.
_SCALE = re.compile(
    rf"(?<=~ )(?P<head>Half(?:Normal|Cauchy)\(|(?:Log)?Normal\({_NUMBER}, |Uniform\(0, (?!1\)))"
    rf"(?P<scale>{_NUMBER})(?=[,)])"
)


def statements_of(model, data, **fields):
    """Returns a model's statements. Those of a formula hold its default priors."""
    return model.get("statements") or prepared(model, data, **fields)[0].recipe.statements


def priors_of(statements):
    """Returns the family of each variable, and those of its unnamed arguments that are numbers."""
    return {
        prior["name"]: (
            prior["family"],
            [each for each in prior["arguments"].split(", ") if re.fullmatch(_NUMBER, each)],
        )
        for prior in map(_PRIOR.fullmatch, statements)
        if prior
    }


def unseen(model, statements):
    """Returns the model with its first constant scale of a prior changed in the seventh digit.

    The posterior is as good as the same, but the service cannot reuse code that it has compiled.
    `statements` are the model's own. A formula stays one, and is given that prior.
    """
    scales = enumerate(map(_SCALE.search, statements))
    place, found = next((n, f) for n, f in scales if f and "hidden=" not in f.string)
    prior = found["head"] + repr(float(found["scale"]) * (1 - 1e-6 * random.random()))
    if "formula" in model:
        return model | {
            "priors": model.get("priors", {})
            | {_PRIOR.fullmatch(found.string)["name"]: prior + ")"}
        }
    changed = found.string[: found.start()] + prior + found.string[found.end() :]
    return {"statements": [*statements[:place], changed, *statements[place + 1 :]]}

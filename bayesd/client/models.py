"""From a call's arguments to the fields of a request to fit."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from bayesd.client.cells import stated
from bayesd.client.errors import Json

type Model = str | Sequence[str] | Mapping[str, Any]
"""A formula, several, or statements; or the `model` of a request, as it is."""

MODEL_FIELDS = ("family", "link", "nl", "priors")
SAMPLING_FIELDS = (
    *("method", "draws", "tune", "chains", "seed", "target_accept"),
    *("init", "proposal", "proposal_scale", "optimizer", "resample", "cluster"),
)
_STATEMENT = re.compile(r"~\s*[A-Z][A-Za-z]+\s*\(|^\s*target\s*\+=", re.MULTILINE)


def _source(model: Model) -> Json:
    """A model with a distribution in it is statements, and any other is a formula."""
    if isinstance(model, Mapping):
        return dict(model)
    lines = [model] if isinstance(model, str) else model
    if not isinstance(lines, Sequence) or not all(isinstance(line, str) for line in lines):
        raise TypeError("The model comes first, as a formula or a list of statements.")
    if not any(map(_STATEMENT.search, lines)):
        return {"formula": lines[0] if len(lines) == 1 else lines}
    if isinstance(model, str):
        lines = [line.strip() for line in model.splitlines() if line.strip()[:1] not in ("", "#")]
    return {"statements": lines}


def with_sampling(options: Mapping[str, Any]) -> Json:
    """Gathers the options of sampling under their field. The service judges all the others."""
    fields = stated(**options)
    sampling = {name: fields.pop(name) for name in SAMPLING_FIELDS if name in fields}
    return fields | stated(sampling={**fields.get("sampling", {}), **sampling} or None)


def fit_request(model: Model, options: Mapping[str, Any]) -> Json:
    fields = with_sampling(options)
    source = _source(model) | {name: fields.pop(name) for name in MODEL_FIELDS if name in fields}
    return {"model": source, **fields}

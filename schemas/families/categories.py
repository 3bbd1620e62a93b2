"""Families of several categories, in order or not."""

from bayesd.schemas.families.family import ResponseFamily

FAMILIES = {
    "categorical": ResponseFamily("Categorical({mu})", ("softmax",), "nominal"),
    "cumulative": ResponseFamily("{ordered}({mu}, {threshold})", ("logit", "probit"), "ordinal"),
}

"""Families of several categories, in order or not."""

from bayesd.schemas.families.family import OF_SHARES, ResponseFamily

FAMILIES = {
    "categorical": ResponseFamily("Categorical({mu})", ("softmax",), "nominal"),
    **{
        name: ResponseFamily(likelihood, OF_SHARES, "ordinal")
        for name, likelihood in {
            "cumulative": "{cumulative}({mu}, {threshold})",
            "sratio": "StoppingRatio({inverse}({threshold} - {mu}))",
            "cratio": "ContinuationRatio({inverse}({mu} - {threshold}))",
            "acat": "AdjacentCategory({inverse}({mu} - {threshold}))",
        }.items()
    },
}

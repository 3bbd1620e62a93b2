"""Families of several categories, in order or not."""

from bayesd.schemas.families.family import KAPPA, OF_SHARES, ResponseFamily

# brms calls the softmax with a reference category its logit link.
_OF_SEVERAL = ("softmax", "logit")

FAMILIES = {
    "categorical": ResponseFamily("Categorical({mu})", ("softmax",), "nominal"),
    "multinomial": ResponseFamily("Multinomial({trials}, {mu})", _OF_SEVERAL, "composition"),
    "dirichlet": ResponseFamily(
        "Dirichlet({mu} * {phi})", _OF_SEVERAL, "composition", {"phi": KAPPA.called("phi", "kappa")}
    ),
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

"""The route for a model of which closed forms leave nothing to sample."""

from dataclasses import replace
from typing import override

from bayesd.inference.attempt import Attempt
from bayesd.inference.routes.formulations import Whole
from bayesd.inference.routes.route import Route
from bayesd.inference.run import Trace
from bayesd.inference.structure.conjugacy import Conjugacy
from bayesd.schemas.errors import listing


class ClosedForm(Route[Whole]):
    """Draws conjugate variables from their posteriors, and those with no data from their priors.

    Beside any other route but a general one, such variables are drawn in the same way.
    """

    name = "closed_form"

    @override
    def applies(self) -> bool:
        return not self.formulation.left

    @property
    @override
    def reason(self) -> str:
        return "Every draw is exact and independent."

    @property
    @override
    def exact(self) -> bool:
        return True

    @override
    def cost(self, attempt: Attempt) -> float:
        return 0

    @override
    def sample(self, attempt: Attempt) -> Trace:
        return replace(attempt.trace("exact", {}), independent=True)


def closed_forms_in_words(conjugacy: Conjugacy) -> str:
    """Sentences on the variables that have closed forms; empty if there are none."""
    conjugate, unobserved = (
        listing(variable.name for variable in variables)
        for variables in (conjugacy.conjugate, conjugacy.unobserved)
    )
    sentences = {
        conjugate: f"The prior of {conjugate} is conjugate, so it is drawn from its closed form.",
        unobserved: f"No data depend on {unobserved}, so it is drawn straight from the prior.",
    }
    return " ".join(sentence for names, sentence in sentences.items() if names)

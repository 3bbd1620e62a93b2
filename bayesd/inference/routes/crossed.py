"""The route for large groupings that cross, such as raters and items, under a normal likelihood."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.attempt import Attempt
from bayesd.inference.model.target import Declined, Marginal
from bayesd.inference.routes.formulations import LatentPart
from bayesd.inference.routes.route import Route
from bayesd.inference.run import Trace
from bayesd.inference.samplers.adaptive_importance import first_proposal, tune


class Crossed(Route[LatentPart]):
    """Factors each grouping apart, and corrects for the cells between them by Hamiltonian steps."""

    name = "crossed"

    @cached_property
    def _parts(self) -> Array | None:
        from bayesd.inference.latent.crossing import crossed_parts

        with suppress(Declined):  # The next route meets the same, and reports it.
            return crossed_parts(self.formulation.latent_model.decomposition)
        return None

    @override
    def applies(self) -> bool:
        part = self.formulation
        return part.is_small and not part.structure.predictors and self._parts is not None

    @property
    @override
    def reason(self) -> str:
        return (
            "Large groupings cross, so each is factored apart, and Hamiltonian steps correct for "
            "what that leaves out."
        )

    @override
    def cost(self, attempt: Attempt) -> float:
        return 0  # It depends on the cells between the groupings, which the search finds.

    @override
    def sample(self, attempt: Attempt) -> Trace:
        try:
            return self._sample(attempt)
        except Declined:
            attempt.forget_search()  # A split form is right only near its anchor.
            raise

    def _sample(self, attempt: Attempt) -> Trace:
        from bayesd.inference.latent import split_hamiltonian
        from bayesd.inference.latent.search import search
        from bayesd.inference.latent.split import Split

        found = search(attempt, replace(self.formulation.latent_model, parts=self._parts))
        if len(found.peaks) > 1:
            raise Declined("it has several modes")
        # The hyperparameters' approximate density has none of the weights' noise.
        proposal = tune(attempt.run, Marginal(found.target), first_proposal(found))[0].heavier()
        point = found.peaks[0].point if found.peaks else np.zeros(0)
        target = found.target
        assert isinstance(target.form, Split)
        factors = target.decomposition.factors(point[None])[1]
        form = target.form.preconditioned(factors, attempt.run.rng)
        return split_hamiltonian.sample(attempt, target.replaced(form=form), proposal)

"""The route for many groups that are each too small to be nearly normal."""

from typing import override

import numpy as np

from bayesd.inference.attempt import Attempt
from bayesd.inference.latent.pseudo_marginal import PseudoMarginal
from bayesd.inference.optimise.mode_search import ModeSearch, with_plateaus
from bayesd.inference.optimise.newton import climb
from bayesd.inference.routes.formulations import LatentPart
from bayesd.inference.routes.route import Route
from bayesd.inference.run import Trace
from bayesd.inference.samplers.adaptive_importance import weigh


class PseudoMarginalRoute(Route[LatentPart]):
    """Independence Metropolis with each group's effect integrated out by randomised quadrature."""

    name = "pseudo_marginal"

    @override
    def applies(self) -> bool:
        return self.formulation.needs_more_than_proposals and bool(self.formulation.lone_effect)

    @property
    @override
    def reason(self) -> str:
        assert self.formulation.lone_effect
        name = self.formulation.lone_effect.name
        return f"Each row sees one entry of {name}, so each is integrated out on its own."

    @override
    def cost(self, attempt: Attempt) -> float:
        return self.formulation.least_cost(attempt)

    @override
    def sample(self, attempt: Attempt) -> Trace:
        from bayesd.inference.samplers import independence

        model, effect, rng = self.formulation.model, self.formulation.lone_effect, attempt.run.rng
        assert effect
        # The better of the Laplace proposal's draws say where each group's nodes go.
        laplace, proposal = self.formulation.tuned_proposal(attempt)
        weighted, latent = weigh(laplace, proposal, max(64, min(256, laplace.batch)), rng)
        kept = weighted.log_weights >= np.quantile(weighted.log_weights, 0.25)
        values = laplace.space.constrain(weighted.points) | latent
        draws = {name: values[name][kept] for name in model.variables}
        target = PseudoMarginal(model, effect, draws, rng)
        attempt.afford(attempt.draws * target.cost)
        points = target.space.unconstrain(draws)
        start = points.mean(axis=0)[None], np.diag(points.std(axis=0))
        modes = climb(target, *start, 0.1) if target.dimension else []
        found = with_plateaus(ModeSearch(target, modes, complete=True))
        return independence.sample(attempt, found, "independence")

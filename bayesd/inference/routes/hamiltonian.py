"""The route for any model of continuous parameters."""

from typing import override

from bayesd.inference import costs
from bayesd.inference.attempt import Attempt
from bayesd.inference.optimise.mode_search import affordable_search
from bayesd.inference.routes.formulations import Whole
from bayesd.inference.routes.route import Route
from bayesd.inference.run import Finding, Trace


class Hamiltonian(Route[Whole]):
    """Hamiltonian Monte Carlo on compiled gradients. Its draws stand even if they fail a check."""

    name = "hamiltonian"

    @override
    def applies(self) -> bool:
        return self.formulation.is_continuous

    @property
    @override
    def reason(self) -> str:
        return (
            f"Hamiltonian Monte Carlo samples all {self.formulation.dimension:,} dimension(s), by "
            "the compiled gradient."
        )

    @override
    def cost(self, attempt: Attempt) -> float:
        return costs.COMPILING

    @override
    def sample(self, attempt: Attempt) -> Trace:
        from bayesd.inference.samplers.hamiltonian import sampler

        target = self.formulation.target
        found = attempt.mode_search or affordable_search(target, attempt.run.rng)
        findings: list[Finding] = [*attempt.findings, *([found] if found else [])]
        return sampler.sample(attempt, target, findings)

"""The route for any model."""

from typing import override

from bayesd.inference.attempt import Attempt
from bayesd.inference.routes.formulations import Whole
from bayesd.inference.routes.route import Route
from bayesd.inference.run import Trace
from bayesd.inference.samplers import nuts


class Nuts(Route[Whole]):
    """The No-U-Turn sampler of PyMC and nutpie. Its draws stand even if they fail a check."""

    name = "nuts"
    general = True

    @override
    def applies(self) -> bool:
        return True

    @property
    @override
    def reason(self) -> str:
        return "PyMC compiles the whole model, and samples it."

    @override
    def cost(self, attempt: Attempt) -> float:
        return 0  # The sampler itself moves to the queue for long jobs, before it loads PyMC.

    @override
    def sample(self, attempt: Attempt) -> Trace:
        return nuts.sample(attempt.run, attempt.mode_search, attempt.findings)

"""The record of what a fit tried, and the one place where it is put into words."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from bayesd.schemas.results import Step

# The figures that are worth a sentence. An empty one is left out.
_SENTENCES: dict[str, Callable[[float], str]] = {
    "modes": lambda count: f"The proposals came from around {count:.0f} modes." * (count > 1),
    "acceptance_rate": lambda rate: f"It accepted {rate:.0%} of its proposals.",
    "leapfrog_steps": lambda count: f"Each draw took {count:.0f} Hamiltonian step(s).",
    "thinning": lambda count: f"It kept 1 draw in {count:.0f}." * (count > 1),
    "judged_draws": lambda count: f"The checks were made on {count:,.0f} draws; fewer were stored.",
}


@dataclass
class Plan:
    """The steps of a fit so far, in the order in which they happened."""

    steps: list[Step] = field(default_factory=list)

    def taken(self, route: str, reason: str, **figures: float) -> None:
        """Records that a route gave the fit's draws, or some of them. `reason` is in sentences."""
        self.steps.append(Step(route=route, outcome="taken", reason=reason, figures=figures))

    def declined(self, route: str, reason: str) -> None:
        """Records that a route gave way to the next. `reason` is a clause that follows "but"."""
        self.steps.append(Step(route=route, outcome="declined", reason=reason))

    def repeated(self, route: str, reason: str, **figures: float) -> None:
        """Records that a route's draws were dropped for another run. `reason` is in sentences."""
        self.steps.append(Step(route=route, outcome="repeated", reason=reason, figures=figures))


def in_words(steps: Iterable[Step]) -> str:
    """Returns the paragraph that a job shows as its `plan`."""
    sentences = []
    for step in steps:
        if step.outcome == "declined":
            sentences.append(f"The route '{step.route}' was tried, but {step.reason}.")
            continue
        told = {n: value for n, value in step.figures.items() if step.outcome == "taken"}
        sentences.append(step.reason)
        sentences += [say(told[name]) for name, say in _SENTENCES.items() if name in told]
    return " ".join(dict.fromkeys(filter(None, sentences)))

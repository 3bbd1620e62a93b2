"""Which key of a request's `priors` a parameter takes."""

from collections.abc import Iterable, Sequence

from bayesd.inference.formulas.algebra import without_spaces
from bayesd.schemas.errors import InputError, did_you_mean, listing


class PriorKeys:
    """The user's keys, and which of them some parameter has answered to."""

    def __init__(self, given: Iterable[str]) -> None:
        self._given = dict.fromkeys(given)
        self._spellings = {_loosely(key): key for key in self._given}
        self._matched: set[str] = set()
        self._classes: dict[str, None] = {}
        self.names: list[str] = []
        """Those of the parameters that take a prior."""

    def matching(self, candidates: Iterable[str]) -> list[str]:
        """Returns the user's keys among some, in the order of those and as the user spelt them."""
        found = (
            each if each in self._given else self._spellings.get(_loosely(each))
            for each in candidates
        )
        return [key for key in found if key is not None]

    def note(self, candidates: Sequence[str], classes: Sequence[str]) -> None:
        """Records a parameter by all its keys, the first of which is its name."""
        self.names.append(candidates[0])
        self._classes |= dict.fromkeys(classes[-1:])
        self._matched.update(self.matching(candidates))

    def require_matched(self) -> None:
        """Raises `InputError` for a key that no parameter has answered to."""
        for key in self._given:
            if key not in self._matched:
                hint = "" if "*" in key else did_you_mean(key.partition("[")[0], self.names)
                classes = f" By class, the keys are {listing(self._classes)}." * bool(self._classes)
                raise InputError(
                    f"No parameter takes the prior for '{key[:200]}'.{hint} "
                    f"Priors can be given for {listing(self.names, 30)}.{classes}",
                    ("model", "priors", key),
                )


def _loosely(key: str) -> str:
    """`z:x` is `x:z`, and spaces and backticks make no difference."""
    return ":".join(sorted(without_spaces(key.replace("`", "")).split(":")))

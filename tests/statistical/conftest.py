from contextlib import contextmanager

import pytest

from bayesd.inference.graph.nodes import constant
from bayesd.inference.model.coordinates import Space


@pytest.fixture
def without_jacobian(monkeypatch):
    """Plants the classic fault: a change of variables with no Jacobian."""
    build = Space.__init__

    def faulty(space, *arguments, **options):
        build(space, *arguments, **options)
        space.log_jacobian = constant(0)

    @contextmanager
    def planted():
        with monkeypatch.context() as patch:
            patch.setattr(Space, "__init__", faulty)
            yield

    return planted

"""Whose turn it is: the order in which the rows of a queue are taken.

The owner with the fewest rows running in the queue goes first, and of those the one that has not
been served for longest. Its oldest row is taken, except that rows of a fit that has some running
let the others pass. So neither an owner nor a fit with many rows holds up the rest.
"""

import sqlalchemy as sa

from bayesd.store.database import jobs

_QUEUE = sa.bindparam("from_queue", type_=sa.Text)
# Fits have no parent, so an owner's fits form one line, and the results of each fit another.
_HEADS = (
    sa.select(jobs.c.owner, jobs.c.parent, sa.func.min(jobs.c.number).label("number"))
    .where(jobs.c.status == "queued", jobs.c.queue == _QUEUE, jobs.c.due_at.is_not(None))
    .group_by(jobs.c.owner, jobs.c.parent)
    .subquery("heads")
)
_other = jobs.alias("other")
_OF_OWNER = (_other.c.queue == _QUEUE) & (_other.c.owner == _HEADS.c.owner)
_RUNNING = sa.select(sa.func.count()).where(_OF_OWNER, _other.c.status == "running")
_LAST_SERVED = sa.select(sa.func.max(_other.c.started_at)).where(_OF_OWNER)

NEXT = (
    sa.select(_HEADS.c.number)
    .where(_RUNNING.scalar_subquery() < sa.bindparam("share"))
    .order_by(
        _RUNNING.scalar_subquery(),
        _LAST_SERVED.scalar_subquery().nulls_first(),
        _RUNNING.where(_other.c.parent == _HEADS.c.parent).scalar_subquery(),
        _HEADS.c.number,
    )
    .limit(1)
)
"""The number of the next row of `from_queue`, among owners with fewer than `share` running."""

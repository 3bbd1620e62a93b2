"""Alembic runs this file; `upgrade` has given it a connection."""

from alembic import context

from bayesd.store.database import metadata

context.configure(
    context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True
)
context.run_migrations()

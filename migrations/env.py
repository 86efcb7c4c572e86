"""Alembic's entry point. Database.upgrade hands it an open transaction."""

from alembic import context

from wavewatch.app.core.schema import whole_schema

context.configure(
    connection=context.config.attributes["connection"], target_metadata=whole_schema(), render_as_batch=True
)
with context.begin_transaction():
    context.run_migrations()

"""Dawnrun passes in its own connection, inside a transaction: a migration lands whole or not at all."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()

"""Workers take their work from the turns, so Procrastinate's queue goes. It held only the ids of rows."""

from alembic import op

revision = "0023"
down_revision = "0022"

ITS_OBJECTS = """
SELECT 'TABLE IF EXISTS ' || oid::regclass FROM pg_class
WHERE starts_with(relname, 'procrastinate_') AND relkind = 'r' AND pg_table_is_visible(oid)
UNION ALL
SELECT 'FUNCTION IF EXISTS ' || oid::regprocedure FROM pg_proc
WHERE starts_with(proname, 'procrastinate_') AND pg_function_is_visible(oid)
UNION ALL
SELECT 'TYPE IF EXISTS ' || oid::regtype FROM pg_type
WHERE starts_with(typname, 'procrastinate_') AND pg_type_is_visible(oid)
AND (typtype = 'e' OR typrelid IN (SELECT oid FROM pg_class WHERE relkind = 'c'))
"""


def upgrade() -> None:
    connection = op.get_bind()
    if connection.dialect.name == "postgresql":
        found = connection.exec_driver_sql(ITS_OBJECTS).scalars().all()
        # Functions go first, since their names spell out the types and tables that they take.
        for each in sorted(found):
            op.execute(f"DROP {each} CASCADE")

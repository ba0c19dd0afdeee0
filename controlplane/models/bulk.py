"""Bulk access to status rows. A write never replaces a row whose `observed_at` is newer, unless it is in the future.

This is plain SQL, because the ORM's upsert takes no condition, and building its queries would dominate event latency.
"""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connection, connections, models

from controlplane.runtime.clock import horizon

ROWS_PER_STATEMENT = 500


def upsert_newer(
    model: type[models.Model], key: Sequence[str], columns: Sequence[str], rows: Sequence[Sequence[Any]]
) -> int:
    """Each row holds the values of `key` and then of `columns`, which include `observed_at`. Counts those stored."""
    quote, adapt = connection.ops.quote_name, connection.ops.adapt_datetimefield_value
    table, names = quote(model._meta.db_table), [quote(name) for name in (*key, *columns)]
    placeholders = f"({', '.join(['%s'] * len(names))})"
    assignments = ", ".join(f"{name} = excluded.{name}" for name in names[len(key) :])
    stored = 0
    with connection.cursor() as cursor:
        for start in range(0, len(rows), ROWS_PER_STATEMENT):
            chunk = rows[start : start + ROWS_PER_STATEMENT]
            values = [*(value for row in chunk for value in row), horizon()]
            cursor.execute(
                f"INSERT INTO {table} ({', '.join(names)}) VALUES {', '.join([placeholders] * len(chunk))} "
                f"ON CONFLICT ({', '.join(names[: len(key)])}) DO UPDATE SET {assignments} "
                f"WHERE excluded.observed_at >= {table}.observed_at OR {table}.observed_at > %s",
                [adapt(value) if isinstance(value, datetime) else _storable(value) for value in values],
            )
            stored += cursor.rowcount
    return stored


def insert(model: type[models.Model], objects: Sequence[models.Model]) -> None:
    """Like `bulk_create`, at half its cost. The objects get no ids."""
    database = connections[DEFAULT_DB_ALIAS]
    fields = [field for field in model._meta.concrete_fields if not field.primary_key]
    quote, placeholders = database.ops.quote_name, f"({', '.join(['%s'] * len(fields))})"
    statement = f"INSERT INTO {quote(model._meta.db_table)} ({', '.join(quote(str(f.column)) for f in fields)}) VALUES "
    with database.cursor() as cursor:
        for start in range(0, len(objects), ROWS_PER_STATEMENT):
            chunk = objects[start : start + ROWS_PER_STATEMENT]
            values = [f.get_db_prep_save(getattr(one, f.attname), database) for one in chunk for f in fields]
            cursor.execute(statement + ", ".join([placeholders] * len(chunk)), values)


def _storable(value: Any) -> Any:
    """Replaces NULs, which a message can quote from an object, and for which PostgreSQL refuses the whole batch."""
    return value.replace("\0", " ") if isinstance(value, str) else value


def delete_older(model: type[models.Model], key: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Each row holds the values of `key`, and then the time of the observation."""
    if not rows:
        return
    quote, adapt = connection.ops.quote_name, connection.ops.adapt_datetimefield_value
    matching = " AND ".join(f"{quote(name)} = %s" for name in key)
    table, latest = quote(model._meta.db_table), adapt(horizon())
    with connection.cursor() as cursor:
        cursor.executemany(
            f"DELETE FROM {table} WHERE {matching} AND (observed_at <= %s OR observed_at > %s)",
            [(*row[:-1], adapt(row[-1]), latest) for row in rows],
        )


def existing(model: type[models.Model], ids: Collection[int]) -> set[int]:
    table = connection.ops.quote_name(model._meta.db_table)
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT id FROM {table} WHERE id IN ({', '.join(['%s'] * len(ids))})", list(ids))
        return {pk for (pk,) in cursor.fetchall()}


def select(
    model: type[models.Model], columns: Sequence[str], cluster_id: int | None, namespaces: Collection[str] | None
) -> Iterator[tuple[Any, ...]]:
    """Yields a cluster's rows with no conversion by the ORM, so a time is fit only to be tested for null."""
    quote = connection.ops.quote_name
    query = f"SELECT {', '.join(map(quote, columns))} FROM {quote(model._meta.db_table)} WHERE cluster_id = %s"
    names = list(namespaces or ())
    with connection.cursor() as cursor:
        if namespaces is None:
            cursor.execute(query, [cluster_id])
            while rows := cursor.fetchmany(ROWS_PER_STATEMENT):
                yield from rows
        for start in range(0, len(names), ROWS_PER_STATEMENT):
            chunk = names[start : start + ROWS_PER_STATEMENT]
            cursor.execute(f"{query} AND namespace IN ({', '.join(['%s'] * len(chunk))})", [cluster_id, *chunk])
            yield from cursor.fetchall()

"""Records which Secret held which version, and when.

A row for each Secret and version would be millions a year. So the Secrets that change together share a `Delivery`, and
each one's `Holding` only moves its end forward. Only a Secret that is new, or falls out of step, needs a new row.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.db import connection
from django.db.models import Exists, OuterRef
from django.utils import timezone

from bindings.models import Delivery, Holding, Placement, Route, Target
from bindings.planner.known import parse_held
from controlplane.models import writing
from controlplane.models.bulk import ROWS_PER_STATEMENT, insert

# A Secret that gets a version later than this after the first one did is given times of its own.
TOGETHER = timedelta(minutes=5)
# A binding's name, a namespace and a Secret's name.
Place = tuple[str, str, str]


class _Open(NamedTuple):
    id: int
    last: int
    version: int


class _Latest(NamedTuple):
    """A route's latest delivery."""

    route: int
    sequence: int = 0
    version: int = 0
    recent: bool = False


def record(cluster: str, holds: Mapping[Place, str]) -> None:
    """Brings these Secrets' holdings in line with their targets' `holds`. Call it in the transaction that stored those.

    It is plain SQL with few statements, since each cluster repeats it under the write lock for every new password.
    """
    namespaces, now = {namespace for _, namespace, _ in holds}, timezone.now()
    # By binding and Registry, and then by namespace and Secret.
    held: dict[tuple[str, str], dict[tuple[str, str], int]] = defaultdict(dict)
    for (binding, namespace, secret), text in holds.items():
        for registry, number in parse_held(text).items():
            held[binding, registry][namespace, secret] = number
    opened: dict[tuple[str, str], dict[tuple[str, str], _Open]] = defaultdict(dict)
    latest: dict[tuple[str, str], _Latest] = {}
    for binding, registry, namespace, secret, *rest in _open_holdings(cluster, sorted(namespaces), now):
        if (binding, namespace, secret) in holds:
            opened[binding, registry][namespace, secret] = _Open(*rest[:3])
            latest[binding, registry] = _Latest(*rest[3:])
    for key in held.keys() | opened.keys():
        _follow(latest.get(key) or _latest(cluster, *key, now), held[key], opened[key], now)


def _follow(
    latest: _Latest, held: Mapping[tuple[str, str], int], opened: Mapping[tuple[str, str], _Open], now: datetime
) -> None:
    _update("ended_at = %s", [now], [one.id for place, one in opened.items() if place not in held])
    arrivals = defaultdict(list)
    for place, version in held.items():
        if place not in opened or opened[place].version != version:
            arrivals[version].append(place)
    for version, arrived in sorted(arrivals.items()):
        if latest.version != version:
            latest = _Latest(latest.route, latest.sequence + 1, version, recent=True)
            _execute(
                "INSERT INTO bindings_delivery (route_id, sequence, version, began_at) VALUES (%s, %s, %s, %s)",
                [latest.route, latest.sequence, version, now],
            )
        route, sequence = latest.route, latest.sequence
        in_step = {one for one in arrived if latest.recent and one in opened and opened[one].last == sequence - 1}
        if in_step:
            _update('"last" = %s, version = %s', [sequence, version], [opened[place].id for place in in_step])
            _execute(
                "UPDATE bindings_delivery SET ended_at = %s WHERE route_id = %s AND sequence = %s",
                [now, route, sequence - 1],
            )
        others = [place for place in arrived if place not in in_step]
        _update("ended_at = %s", [now], [opened[place].id for place in others if place in opened])
        span: dict[str, Any] = {
            "route_id": route,
            "first": sequence,
            "last": sequence,
            "version": version,
            "began_at": now,
        }
        if others:
            insert(Holding, [Holding(namespace=namespace, secret=secret, **span) for namespace, secret in others])


def _open_holdings(cluster: str, namespaces: Sequence[str], now: datetime) -> Iterator[tuple[Any, ...]]:
    """A row has a binding, a Registry, a namespace and a Secret, and then the values of `_Open` and of `_Latest`."""
    query = (
        'SELECT r.binding, r.registry, h.namespace, h.secret, h.id, h."last", h.version, '
        "r.id, d.sequence, d.version, d.began_at BETWEEN %s AND %s FROM bindings_route r "
        "JOIN bindings_delivery d ON d.route_id = r.id "
        "AND d.sequence = (SELECT MAX(sequence) FROM bindings_delivery WHERE route_id = r.id) "
        "JOIN bindings_holding h ON h.route_id = r.id WHERE r.cluster = %s AND h.ended_at IS NULL AND h.namespace"
    )
    return _for_each(query, [now - TOGETHER, now + TOGETHER, cluster], namespaces)


def _latest(cluster: str, binding: str, registry: str, now: datetime) -> _Latest:
    rows = _execute(
        "SELECT r.id, d.sequence, d.version, d.began_at BETWEEN %s AND %s FROM bindings_route r "
        "JOIN bindings_delivery d ON d.route_id = r.id WHERE r.cluster = %s AND r.binding = %s AND r.registry = %s "
        "ORDER BY d.sequence DESC LIMIT 1",
        [now - TOGETHER, now + TOGETHER, cluster, binding, registry],
    )
    if rows:
        return _Latest(*rows[0])
    return _Latest(Route.objects.get_or_create(cluster=cluster, binding=binding, registry=registry)[0].pk)


def _update(assignments: str, values: Sequence[Any], ids: Sequence[int]) -> None:
    list(_for_each(f"UPDATE bindings_holding SET {assignments} WHERE id", values, ids))


def _for_each(statement: str, values: Sequence[Any], items: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """The statement ends in the column that the items are values of."""
    for start in range(0, len(items), ROWS_PER_STATEMENT):
        chunk = items[start : start + ROWS_PER_STATEMENT]
        yield from _execute(f"{statement} IN ({', '.join(['%s'] * len(chunk))})", [*values, *chunk])


def _execute(statement: str, values: Sequence[Any]) -> list[tuple[Any, ...]]:
    adapt = connection.ops.adapt_datetimefield_value
    with connection.cursor() as cursor:
        cursor.execute(statement, [adapt(value) if isinstance(value, datetime) else value for value in values])
        return cursor.fetchall() if cursor.description else []


def close_abandoned() -> None:
    """Ends the holdings whose targets went with their cluster's or their binding's record, and not by a pass."""
    placed = Placement.objects.filter(binding__name=OuterRef("binding"), cluster__name=OuterRef("cluster"))
    if not (routes := Route.objects.filter(~Exists(placed))).exists():
        return
    targets = Target.objects.filter(
        binding__name=OuterRef("route__binding"),
        cluster__name=OuterRef("route__cluster"),
        namespace=OuterRef("namespace"),
        secret=OuterRef("secret"),
    )
    rows = Holding.objects.filter(~Exists(targets), route__in=routes, ended_at=None)
    if rows.exists():
        with writing():
            rows.update(ended_at=timezone.now())


def forget_old() -> None:
    """They are kept as long as events."""
    cutoff = timezone.now() - timedelta(days=settings.EVENT_DAYS)
    still_last = Holding.objects.filter(route=OuterRef("route"), last=OuterRef("sequence"))
    ended = Holding.objects.exclude(ended_at=None).filter(ended_at__lt=cutoff)
    passed = Delivery.objects.filter(~Exists(still_last), ended_at__lt=cutoff)
    if ended.exists() or passed.exists():
        with writing():
            ended.delete()
            passed.delete()
            Route.objects.filter(holding=None).delete()

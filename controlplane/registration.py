"""What an app gives the control plane. Each app registers one `App` in its `ready()`.

The engine and the record kinds both import this module, so it imports neither, and names their types in comments.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

from controlplane.documents import suggest
from controlplane.errors import InputError
from controlplane.kube.rbac import Rule

# An app's apps.py imports this module before Django has loaded any model.
if TYPE_CHECKING:
    from controlplane.models import Catalog, Cluster, Record, Team


@dataclass(frozen=True)
class Page:
    name: str
    title: str
    view: str
    # The kind that a user must be able to view to open the page.
    about: str


@dataclass(frozen=True)
class App:
    # Each is a `records.kinds.Kind`.
    kinds: Sequence[Any] = ()
    # Each is an `engine.reconciler.Reconciler`.
    reconcilers: Sequence[Any] = ()
    # Background tasks that belong to no one cluster. Each takes a `ChoreRun`, and returns when it is next due.
    chores: Sequence[Callable[[Any], datetime | None]] = ()
    # The feeds whose changes make `watch` run the chores. A reconciler names its own feeds.
    triggers: Callable[[Cluster, Catalog], Iterable[Any]] = lambda cluster, catalog: ()
    rules: Sequence[Rule] = ()
    # The optional features among `rules`: name -> help text of its `pullplane rbac` flag.
    features: Mapping[str, str] = field(default_factory=dict)
    # The optional RBAC rules that the stored records need.
    rules_in_use: Callable[[], Iterable[Rule]] = lambda: ()
    # The fields of a Team that grant the use of this app's records. Each is a `records.fields.Field`.
    grants: Sequence[Any] = field(default=(), kw_only=True)
    # Recomputes the statuses that depend on clusters or on other records.
    refresh: Callable[[], None] = lambda: None
    # If false, `refresh` runs outside the write lock, and stores its results with `engine.statuses.store`.
    refresh_needs_lock: bool = field(default=True, kw_only=True)
    # Runs in the transaction that changed a team's grants.
    team_changed: Callable[[Team, int], None] = lambda team, revision: None
    # Runs in the transaction that suspends a cluster because the database was restored from an older backup.
    restored: Callable[[Cluster], None] = lambda cluster: None
    # How many Secrets depend on these records, by cluster.
    secrets_of: Callable[[Sequence[Record]], Mapping[str, int]] = lambda records: {}
    # For the delete page, where a cluster cannot be asked: each place, as "Cluster NAME", and what would be removed.
    footprint: Callable[[Record], Iterable[tuple[str, str]]] = lambda record: ()
    # For a dry run over the named cluster: its `Entry` values, with `dependents` set on those that remove something.
    dependents: Callable[[str, list[Any]], list[Any]] = field(default=lambda cluster, entries: entries, kw_only=True)
    # What the app must still clean up before this cluster's record can be removed.
    leftovers: Callable[[Cluster], list[str]] = lambda cluster: []
    # What deleting this cluster in this way would do outside it, and wait for: `Entry` and `records.waits.Wait` values.
    parting_entries: Callable[[Cluster, str], Iterable[Any]] = field(default=lambda cluster, way: (), kw_only=True)
    waits: Callable[[Cluster], Iterable[Any]] = field(default=lambda cluster: (), kw_only=True)
    # What will expire in a cluster once Pullplane stops managing it.
    expiring: Callable[[Cluster], list[str]] = lambda cluster: []
    # The app's own metrics: name -> type and help text.
    metric_families: Mapping[str, tuple[str, str]] = field(default_factory=dict, kw_only=True)
    # Dotted paths, so that a command which does not need these modules does not import them.
    routes: str = ""
    dashboard: str = ""
    metrics: str = ""
    # Admin pages that belong to no one kind.
    pages: Sequence[Page] = ()
    # A dotted path, like `routes`.
    demo: str = ""


_apps: dict[str, App] = {}


def register(name: str, app: App) -> None:
    _apps[name] = app


def apps() -> list[App]:
    return list(_apps.values())


def names() -> list[str]:
    return list(_apps)


def kinds() -> list[Any]:
    return [kind for app in apps() for kind in app.kinds]


def record_kinds() -> list[Any]:
    """In the order of registration, in which a kind comes after the kinds that it refers to."""
    return [kind for kind in kinds() if kind.writable]


def team_kinds() -> list[Any]:
    """The kinds whose records the members of a team write."""
    return [kind for kind in kinds() if kind.for_teams]


def reconcilers() -> list[Any]:
    return [reconciler for app in apps() for reconciler in app.reconcilers]


def refresh() -> None:
    for app in apps():
        app.refresh()


def team_of(kind_name: str, name: str) -> str:
    kind = next((kind for kind in team_kinds() if kind.name == kind_name), None)
    return str(kind.rows().filter(name=name).values_list("team", flat=True).first() or "") if kind else ""


def kind_of(record: Record) -> Any:
    return next(kind for kind in record_kinds() if isinstance(record, kind.model))


def find_kind(word: str) -> Any:
    return _find(word, kinds())


def find_record_kind(word: str) -> Any:
    return _find(word, record_kinds())


def _find(word: str, candidates: Sequence[Any]) -> Any:
    for kind in candidates:
        if word.lower() in (kind.name.lower(), kind.route, kind.singular):
            return kind
    names = [kind.name for kind in candidates]
    hint = suggest(word, names + [kind.route for kind in candidates])
    raise InputError(f"{word[:60]!r} is not a kind that can be used here.{hint} The kinds are {', '.join(names)}.")

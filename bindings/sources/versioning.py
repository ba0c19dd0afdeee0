"""Keeps a Registry's versions in step with its login, and says which version a cluster gets."""

import copy
from collections import defaultdict
from contextlib import suppress

from bindings.models import LoginVersion, Registry, VersionState
from bindings.planner.known import KnownLogins
from bindings.registry.dockerconfig import Login
from bindings.sources import SOURCES
from bindings.sources.vetting import revocation_of
from bindings.versions.fingerprints import Fingerprints
from bindings.versions.history import History, destination_of, login_of, revoked_as
from bindings.versions.stages import called
from bindings.versions.status import refresh_status
from controlplane.access.actor import Actor
from controlplane.errors import Conflict
from controlplane.models import Action, Catalog, Cluster


def versioned_login(registry: Registry) -> Login | None:
    source = SOURCES[registry.auth]
    return source.login(registry) if source.versioned and not registry.deletion else None


def is_in_step(registry: Registry, history: History) -> bool:
    """False for a draft with a new login, and after an earlier release has saved the Registry."""
    head, login = history.head, versioned_login(registry)
    if head is None or login is None:
        return head is None and login is None
    return login_of(head) == login and head.destination == destination_of(registry)


def note_login(registry: Registry, actor: Actor) -> History:
    """Call it in the transaction that stored the Registry's login."""
    login = versioned_login(registry)
    history = History.of(registry.name, Fingerprints().of(login) if login else "")
    before = history.head
    if login is None:
        history.end()
    elif revocation := revocation_of(login):
        raise Conflict(revocation.message)
    else:
        history.introduce(registry, login, actor.name, followed=SOURCES[registry.auth].fetches)
    history.save()
    if (rolling := history.rolling) and rolling is not before:
        message = f"Version {rolling.number} goes to {called(rolling.selectors[-1])}."
        actor.event("Registry", registry.name, Action.STAGED, message).save()
    refresh_status(registry, history)
    return history


def note_replaced_login(stored: Registry | None, actor: Actor) -> None:
    """Call it before `note_login`: a save may replace a login of an earlier release that has no version yet."""
    if stored and not is_in_step(stored, History.of(stored.name)):
        with suppress(Conflict):
            note_login(stored, actor)


def login_in(cluster: Cluster, registry: Registry, catalog: Catalog) -> Login | None:
    """The login that goes into this cluster's Secrets now."""
    history = catalog.cached((login_in, registry.name), lambda: planned_history(registry, catalog))
    if history is None:
        return SOURCES[registry.auth].login(registry)
    return login_of(history.served_in(cluster.labels)) if history.head else None


def planned_history(registry: Registry, catalog: Catalog) -> History | None:
    """The versions as they are once the Registry's login is one of them. None if no version bears on its login."""
    login = versioned_login(registry)
    stored = catalog.cached(History, History.of_all).get(registry.name, History(registry.name, ()))
    if login is None:
        return None
    if is_in_step(registry, stored) or (known_logins(catalog).revoked and revoked_as(login)):
        return stored
    if not stored.head:
        return None
    planned = History(registry.name, map(copy.copy, stored.versions))
    planned.introduce(registry, login, "", followed=SOURCES[registry.auth].fetches)
    return planned


def known_logins(catalog: Catalog) -> KnownLogins:
    def load() -> KnownLogins:
        versions: dict[str, dict[str, int]] = defaultdict(dict)
        revoked: set[str] = set()
        columns = "registry", "number", "state", "fingerprint", "secret_fingerprint"
        for registry, number, state, *fingerprints in LoginVersion.objects.order_by("pk").values_list(*columns):
            for fingerprint in fingerprints:
                versions[fingerprint][registry] = number
            revoked.update(fingerprints if state == VersionState.REVOKED else ())
        return KnownLogins(frozenset(revoked), dict(versions), Fingerprints().of_digest) if versions else KnownLogins()

    return catalog.cached(known_logins, load)

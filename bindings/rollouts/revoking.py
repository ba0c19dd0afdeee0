"""Ends a login in every Secret of ours, under whichever Registry, and for good."""

from contextlib import ExitStack
from typing import NamedTuple

from django.db.models import Exists, Q, QuerySet
from django.utils import timezone

from bindings.delivery import status
from bindings.models import Holding, LoginVersion, PullSecret, PullSecretBinding, Registry, Target, VersionState
from bindings.models.inventory import same_secret
from bindings.registry.check import CheckResult
from bindings.rollouts import checks
from bindings.rollouts.requests import hold_head, versions_to_change
from bindings.rollouts.steps import changing
from bindings.sources import verdicts
from bindings.sources.proof import prove
from bindings.versions.copies import copies_of, listing_command
from bindings.versions.history import History, login_of
from controlplane.access.actor import Actor
from controlplane.engine.commits import commit
from controlplane.engine.report import counted
from controlplane.errors import Conflict, NotFound
from controlplane.models import Action, Cluster
from controlplane.records.rotating import Caution, delays_in

NEW_FIRST = "Give the new login first, and then revoke this one."


class _Loss(NamedTuple):
    """A Registry that still has the login's password, and the check of the login that takes its place."""

    registry: Registry
    history: History
    replacement: CheckResult | None
    # The version that clusters lose, and the one that they get for it.
    swap: tuple[LoginVersion, LoginVersion] | None = None


def revoke(registry: Registry, actor: Actor, number: int) -> list[str]:
    versions_to_change(registry, actor, earlier=True)
    version = LoginVersion.objects.filter(registry=registry.name, number=number).first()
    if version is None:
        listing = f"`pullplane get versions --registry {registry.name}`"
        raise NotFound(f"The Registry {registry.name} has no version {number}. See {listing}.")
    twins = LoginVersion.objects.filter(secret_fingerprint=version.secret_fingerprint)
    bindings = _bindings_at_stake(list(twins))
    if not twins.exclude(state=VersionState.REVOKED).exists():
        # Someone may have put the login back in a suspended binding's Secret, which no pass would look into.
        if suspended := [one for one in bindings if one.suspended]:
            with commit(*suspended) as revision:
                _set_suspension_aside(suspended, revision)
        return [f"Version {number} is revoked already.", *_afterwards(version)]
    judged = set(twins.values_list("pk", flat=True))
    owners = Registry.objects.filter(name__in=twins.values("registry"), deletion="")
    losses = [_judge(owner, version.secret_fingerprint) for owner in owners]
    with commit(*bindings) as revision, ExitStack() as changes:
        if set(twins.values_list("pk", flat=True)) != judged:
            raise Conflict("Another Registry has been given this login just now. Look at it, and try again.")
        twins.filter(login="").update(state=VersionState.REVOKED)
        for loss in losses:
            _take_away(loss, changes.enter_context(changing(loss.registry, loss.history)), version.secret_fingerprint)
        _set_suspension_aside(bindings, revision)
        for twin in twins.defer("login"):
            actor.event("Registry", twin.registry, Action.REVOKED, f"Version {twin.number} is revoked.").save()
    others = [f"version {one}" for one in twins.exclude(pk=version.pk)]
    same = f" It has the password of {', '.join(others)}, which goes too." if others else ""
    version.refresh_from_db()
    done = f"Version {number} is revoked, and the next pass takes it out of our Secrets.{same}"
    return [done, *_afterwards(version), *(note for loss in losses for note in _lost_images(loss))]


def _judge(registry: Registry, secret_fingerprint: str) -> _Loss:
    """Raises unless the Registry is left with a login that works."""
    history = History.of(registry.name)
    head, current = history.head, history.current
    goes = [one for one in history.versions if one.secret_fingerprint == secret_fingerprint]
    if head is None or (head not in goes and current not in goes):
        return _Loss(registry, history, None)
    lost, other = (head, history.fallback) if head in goes else (current, head)
    only = f"Version {lost} is its only working login. {NEW_FIRST}"
    if lost is None or other is None or other in goes:
        raise Conflict(only)
    result = checks.check(registry, other, timezone.now())
    if result.verdict in verdicts.REFUSALS:
        raise Conflict(f"{only} Version {other.number} does not work: {result.message}")
    # One that clusters are being given now is trusted until it is refused. One that was replaced must prove itself.
    if result.verdict in verdicts.INCONCLUSIVE and other not in history.served:
        raise Conflict(f"{only} Version {other.number} could not be checked: {result.message}")
    return _Loss(registry, history, result if head in goes else None, (lost, other))


def _lost_images(loss: _Loss) -> list[str]:
    """The proof of the replacement. It comes after the revocation, which must not wait for it."""
    if loss.swap is None:
        return []
    lost, other = loss.swap
    proof = prove(loss.registry, login_of(other), loss.registry, login_of(lost))
    failure = proof.failure(f"Version {other}, which takes its place,", f"version {lost.number}")
    return [*map(Caution, filter(None, [failure and f"{failure} Give a login that can.", *proof.doubts]))]


def _take_away(loss: _Loss, history: History, secret_fingerprint: str) -> None:
    for version in (one for one in history.versions if one.secret_fingerprint == secret_fingerprint):
        history.revoke(version, checked=loss.registry.check_credential)
    if loss.replacement:
        hold_head(loss.registry, history, loss.replacement)


def _set_suspension_aside(bindings: list[PullSecretBinding], revision: int) -> None:
    """The next pass then writes for a suspended binding too, but only where it finds a revoked login."""
    PullSecretBinding.objects.filter(pk__in=[one.pk for one in bindings]).update(revoked_revision=revision)


def _bindings_at_stake(versions: list[LoginVersion]) -> list[PullSecretBinding]:
    """Those that may hold the login. Holdings alone would miss the writes of a pass that was killed.

    A binding that has been suspended since before the login existed is left out, so that it still shows as outdated.
    """
    users = {pk for version in versions for pk in status.users_of(Registry(name=version.registry))}
    held = Q(*(Q(route__registry=one.registry, version=one.number) for one in versions), _connector=Q.OR)
    holders = Holding.objects.filter(held, ended_at=None).values("route__binding")
    unknown = Target.objects.filter(holds="").exclude(secret_uid="").values("binding")
    was_active = Q(suspended=False) | Q(updated_at__gte=min(one.created_at for one in versions))
    at_stake = Q(was_active, pk__in=users) | Q(name__in=holders) | Q(pk__in=unknown, suspended=True)
    return list(PullSecretBinding.objects.filter(at_stake | Q(pk__in=_seen_by_scan(versions[0]).values("binding"))))


def _seen_by_scan(version: LoginVersion) -> QuerySet[Target]:
    """The targets in whose Secret the last scan found the password, which someone may have put there by hand."""
    rows = PullSecret.objects.filter(same_secret(), secret_fingerprint=version.secret_fingerprint)
    return Target.objects.filter(Exists(rows)).exclude(secret_uid="")


def _afterwards(version: LoginVersion) -> list[str]:
    """What the revocation cannot do by itself."""
    (copies,) = copies_of([version])
    notes = []
    if not version.rejected:
        watch = (
            "The Registry warns until it is rejected." if version.login else "Pullplane cannot check that it has ended."
        )
        notes.append(f"Pullplane cannot end a password at the registry. End it there now. {watch}")
    if copies.others:
        listing = listing_command(version)
        notes.append(f"The last scan found it in {counted(copies.others, 'Secret')} that no binding keeps: {listing}.")
    elif copies.unscanned:
        notes.append("Run `pullplane scan` to find the copies that no binding keeps.")
    held = Holding.objects.filter(route__registry=version.registry, version=version.number, ended_at=None)
    holding = Q(name__in=held.values("route__cluster")) | Q(pk__in=_seen_by_scan(version).values("cluster"))
    return [*map(Caution, notes), *delays_in(Cluster.objects.filter(holding))]

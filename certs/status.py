"""Computes each authority's phase, reason and message."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Count, Q
from django.utils import timezone

from certs import fitness, renewals, signers
from certs.models import CertificateAuthority, Signer, Stage
from certs.planner.cluster import NEEDS_RIGHTS
from certs.planner.reasons import CertReason
from certs.planner.specs import KIND
from certs.reading import renewal_window
from controlplane.engine import statuses
from controlplane.engine.presence import NEEDS_WATCH, watched_clusters
from controlplane.kube import SERVICES, KubeReason
from controlplane.models import Backoff, Cluster, Phase, Reason

EXPIRY_WARNING = timedelta(days=90)
AWAITING_PASS = "Waiting for a pass over the cluster."
REPLACE = "Save a new certificate and key."


class Status(NamedTuple):
    phase: str
    reason: str
    message: str


def injection_keys(authority: str) -> str:
    """The prefix of the Backoff keys for this authority's bundle injections."""
    return f"{KIND}/{authority}/inject "


def outdate(authority: CertificateAuthority, revision: int) -> None:
    row = CertificateAuthority.objects.filter(pk=authority.pk)
    row.update(revision=revision)
    row.filter(phase=Phase.READY).update(phase=Phase.PENDING, reason=CertReason.ROLLING_OUT, message=AWAITING_PASS)


def refresh() -> None:
    """Recomputes the status of every authority. Inside a transaction, ask for it with `statuses.request`."""
    statuses.store(_verdicts)


def _verdicts() -> Iterator[statuses.Verdict]:
    # Each save and pass comes here, also where there is no authority.
    if not CertificateAuthority.objects.exists():
        return
    authorities = list(
        CertificateAuthority.objects.defer("private_key")
        .annotate(total=Count("issued"), failed=Count("issued", Q(issued__phase=Phase.ERROR)))
        .prefetch_related("signers")
    )
    columns = ("name", "phase", "message", "suspended", "failures", "dns_suffix")
    clusters = {one.name: one for one in Cluster.objects.only(*columns)}
    # A cluster is missing only if it has gone, with its authority, since the first query.
    authorities, now = [one for one in authorities if one.cluster in clusters], timezone.now()
    waiting = {one.pk: renewals.obstacles(one, clusters[one.cluster], now) for one in authorities if not one.deletion}
    yield from renewals.verdicts(waiting, now)
    for authority in authorities:
        phase, reason, message = _judge(authority, clusters[authority.cluster], authority.total, authority.failed)
        if (phase, reason, message) != (authority.phase, authority.reason, authority.message):
            row = CertificateAuthority.objects.filter(pk=authority.pk, revision=authority.revision)
            yield row, {"phase": phase, "reason": reason, "message": message}


def _judge(authority: CertificateAuthority, cluster: Cluster, total: int, failed: int) -> Status:
    """The gravest fault gives the phase and the reason, and the message tells of them all."""
    if authority.deletion or authority.current is None:
        message = f"Cleaning up. {_away(cluster) or _forbidden(authority)}"
        return Status(Phase.DELETING, Reason.DELETING, message.strip())
    if faults := list(_faults(authority, cluster, total, failed)):
        return faults[0]._replace(message=" ".join(fault.message for fault in faults))
    hint = f" It cannot read {authority.blind_spots}; see `pullplane rbac --help`." if authority.blind_spots else ""
    return Status(Phase.READY, "", f"{total:,} certificate{'s' * (total != 1)}.{hint}")


def _faults(authority: CertificateAuthority, cluster: Cluster, total: int, failed: int) -> Iterator[Status]:
    """The gravest first."""
    now, away = timezone.now(), _away(cluster)
    generations = list(authority.signers.all())
    hindrance = fitness.hindrance(generations, cluster.dns_suffix)
    rotating = not hindrance and any(signer.stage == Stage.NEXT for signer in generations)
    current = authority.current
    assert current is not None
    ends = f"{current.expires_at:%Y-%m-%d %H:%M} UTC"
    # A generated CA is replaced by itself, so its expiry is a fault only if its successor is not in use in time.
    if current.expires_at <= now and (current.brought or rotating):
        fix = "" if rotating else f" {REPLACE}"
        yield Status(Phase.ERROR, CertReason.EXPIRED, f"It expired at {ends}, and issues nothing.{fix}")
    elif authority.fault and not rotating and (hindrance or authority.observed_revision >= authority.revision):
        yield Status(Phase.ERROR, CertReason.CANNOT_ISSUE, authority.fault)
    if forbidden := _forbidden(authority):
        yield Status(Phase.ERROR, KubeReason.FORBIDDEN, forbidden)
    if hindrance:
        yield Status(Phase.DEGRADED, CertReason.ROTATION_BLOCKED, f"The new CA does not take over. {hindrance}")
    if current.brought and not rotating and _warning_time(current) <= now < current.expires_at:
        message = f"It expires at {ends}, and is not replaced by itself. Save a new one."
        yield Status(Phase.DEGRADED, CertReason.EXPIRING, message)
    if away:
        yield Status(Phase.DEGRADED, CertReason.CLUSTER_UNAVAILABLE, away)
    writes = Backoff.objects.filter(cluster=cluster, key__startswith=injection_keys(authority.name))
    if refused := writes.filter(expires_at__gt=now).exclude(reason="").first():
        yield Status(Phase.DEGRADED, CertReason.INJECTION_FAILED, refused.message)
    # The pass that is awaited may mend the failures of the one before.
    awaiting = authority.observed_revision < authority.revision and not (away or forbidden)
    if failed and not awaiting:
        yield Status(Phase.DEGRADED, CertReason.CERTIFICATES_FAILED, f"{failed:,} of {total:,} certificates failed.")
    if rotating:
        message = "The new CA signs once the combined bundle has been published."
        yield Status(Phase.PENDING, CertReason.ROTATING, message)
    elif awaiting:
        yield Status(Phase.PENDING, CertReason.ROLLING_OUT, AWAITING_PASS)
    elif renewal_window(authority) < NEEDS_WATCH and cluster.name not in watched_clusters():
        message = "A renewal window under three minutes needs `pullplane watch` running."
        yield Status(Phase.DEGRADED, CertReason.NEEDS_WATCH, message)


def _warning_time(signer: Signer) -> datetime:
    return max(signers.rotation_time(signer), signer.expires_at - EXPIRY_WARNING)


def _away(cluster: Cluster) -> str:
    return f"Cluster {cluster.name}: {cluster.message}" if cluster.failing or cluster.suspended else ""


def _forbidden(authority: CertificateAuthority) -> str:
    return NEEDS_RIGHTS if SERVICES.plural in authority.unreadable_resources else ""

"""Where a version still is, and so whether it is safe to end at the registry."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import Count, Exists, OuterRef, QuerySet, Subquery, TextField, Value
from django.db.models.functions import Concat

from bindings.models import Holding, LoginVersion, PullSecret, PullSecretBinding, Scan, Target, VersionState
from bindings.models.inventory import same_secret
from bindings.versions.history import LIVE
from controlplane.engine.report import counted
from controlplane.models import Cluster, Deletion
from controlplane.records.rotating import listed
from controlplane.runtime.clock import horizon

IN_USE = (VersionState.ROLLING_OUT, VersionState.CURRENT)


class Copies(NamedTuple):
    """Of a login's password, under whichever Registry and user name: ending a token ends it for every name."""

    # The Registries that still deliver it.
    delivered_by: list[str]
    ours: int
    # Our Secrets that may hold it: no pass has looked into them since versions were first kept.
    unknown: int
    # The Secrets that the scan found, and that no binding keeps.
    others: int
    # The clusters that have had no whole scan since it was replaced.
    unscanned: list[str]
    # Our Secrets in which only the scan has seen it, as after someone edits a suspended binding's.
    put_back: int = 0

    @property
    def safe_to_end(self) -> bool:
        return not any(self)

    def in_words(self, version: LoginVersion) -> str:
        subject = f"Version {version.number}"
        if self.safe_to_end:
            found = "no Secret of ours holds it, and the scan found no other copy"
            return f"{subject} is {'gone' if version.rejected else 'safe to end at the registry'}: {found}."
        listing = listing_command(version)
        facts = (
            self.delivered_by and f"it is still delivered by {listed(self.delivered_by)}",
            self.ours and f"it is in {counted(self.ours, 'Secret')} of ours",
            self.unknown and f"it may be in {counted(self.unknown, 'Secret')} of ours that no pass has looked into",
            self.put_back
            and f"the last scan found it put back in {counted(self.put_back, 'Secret')} of ours ({listing})",
            self.others and f"the scan found it in {counted(self.others, 'Secret')} that no binding keeps ({listing})",
            self.unscanned
            and f"other copies are not known until `pullplane scan` has covered {listed(self.unscanned)}",
        )
        lead = "is rejected by the registry, and" if version.rejected else "is not yet safe to end:"
        in_ours = self.delivered_by or self.ours or self.unknown or self.put_back
        none_of_ours = "" if in_ours else "no Secret of ours holds it, but "
        return f"{subject} {lead} {none_of_ours}{'; '.join(str(fact) for fact in facts if fact)}."


def listing_command(version: LoginVersion) -> str:
    return f"`pullplane get pull-secrets --registry {version.registry} --login-version {version.number}`"


def copies_of(versions: Sequence[LoginVersion]) -> list[Copies]:
    """In a fixed number of queries."""
    fingerprints = {version.secret_fingerprint for version in versions}
    twins = LoginVersion.objects.filter(secret_fingerprint__in=fingerprints)
    served = [one for one in twins.filter(LIVE).defer("login") if one.state in IN_USE or one.selectors]
    ours = _ours_by_password(twins)
    kept = Target.objects.filter(same_secret()).exclude(holds="")
    found = PullSecret.objects.filter(secret_fingerprint__in=fingerprints, cluster__name__gt="")
    others = _secrets_by_password(found.filter(~Exists(kept)))
    put_back = _secrets_by_password(found.filter(Exists(kept.filter(observed_at__lt=OuterRef("observed_at"))))) - ours
    unknown, scans = _unknown_by_registry(), dict(Scan.objects.values_list("cluster", "scanned_at"))
    clusters = list(Cluster.objects.exclude(deletion=Deletion.GONE).values_list("pk", "name"))
    return [
        Copies(
            sorted({one.registry for one in served if one.secret_fingerprint == version.secret_fingerprint}),
            ours[version.secret_fingerprint],
            unknown[version.registry],
            others[version.secret_fingerprint],
            [
                name
                for pk, name in clusters
                if not (at := scans.get(pk)) or not (version.replaced_at or at) <= at <= horizon()
            ],
            put_back[version.secret_fingerprint],
        )
        for version in versions
    ]


def _ours_by_password(versions: QuerySet[LoginVersion]) -> Counter[str]:
    """A Secret has a holding for each Registry that it holds the password for, and counts once."""
    held = Holding.objects.filter(
        ended_at=None, route__registry__in=versions.values("registry"), version__in=versions.values("number")
    )
    version = versions.filter(registry=OuterRef("route__registry"), number=OuterRef("version"))
    rows = held.annotate(password=Subquery(version.values("secret_fingerprint")[:1])).values_list("password")
    place = Concat("route__cluster", Value("/"), "namespace", Value("/"), "secret")
    return Counter(dict(rows.annotate(count=Count(place, distinct=True))))


def _secrets_by_password(rows: QuerySet[PullSecret]) -> Counter[str]:
    """A Secret has a row for each host that it has the password for, and counts once."""
    place = Concat("cluster__name", Value("/"), "namespace", Value("/"), "secret", output_field=TextField())
    return Counter(dict(rows.values_list("secret_fingerprint").annotate(count=Count(place, distinct=True))))


def _unknown_by_registry() -> Counter[str]:
    counts: Counter[str] = Counter()
    by_binding = dict(
        Target.objects.filter(holds="").exclude(secret_uid="").values_list("binding").annotate(Count("pk"))
    )
    for pk, registries in PullSecretBinding.objects.filter(pk__in=by_binding).values_list("pk", "registries"):
        counts.update(dict.fromkeys(registries, by_binding[pk]))
    return counts


class Note(NamedTuple):
    safe_to_end: bool = False
    message: str = ""


def describe(versions: Sequence[LoginVersion]) -> dict[int, Note]:
    """By id: where a rollout stands, or for a version that is no longer in use, whether it is safe to end."""
    old = [version for version in versions if version.state not in IN_USE]
    found = zip(old, copies_of(old) if old else (), strict=True)
    notes = {version.pk: Note(copies.safe_to_end, copies.in_words(version)) for version, copies in found}
    return {version.pk: Note(message=version.message) for version in versions} | notes

"""Proves a login before it displaces another: it must pull the images in use that the other one pulls."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from django.db.models import Exists, OuterRef

from bindings.models import Placement, PullSecretBinding, Registry, Scan, Target, Workload
from bindings.registry.addresses import Image, parse_image
from bindings.registry.check import CheckResult, Verdict
from bindings.registry.dockerconfig import Login
from bindings.scope.ignoring import ignored_by
from bindings.scope.registries import serves
from bindings.shapes import SHAPES
from bindings.sources.checker import NO_VERDICT
from bindings.sources.endpoints import Endpoint, Endpoints
from bindings.sources.limits import REQUESTS_PER_HOST, LimitedChecker
from controlplane.engine.report import counted
from controlplane.errors import InputError
from controlplane.models import Catalog, Cluster, Record
from controlplane.records.rotating import listed
from controlplane.runtime.threads import parallel_map

# No image is begun after this long.
SECONDS = 30
NAMED = 10
PULLS = (Verdict.ACCEPTED, Verdict.OPEN)
TOO_SLOW = CheckResult(Verdict.UNREACHABLE, f"They took more than {SECONDS} s.")
PATTERN = CheckResult(Verdict.UNREACHABLE, "The Registry's server is a pattern.")


@dataclass
class Proof:
    # The images that only the other login pulls.
    lost: list[str] = field(default_factory=list)
    # What could not be checked, as sentences. That is no failure.
    doubts: list[str] = field(default_factory=list)

    def failure(self, subject: str, other: str) -> str:
        images = f"{counted(len(self.lost), 'image')} in use that {other} pulls"
        return f"{subject} cannot pull {images}: {listed(self.lost, NAMED)}." if self.lost else ""


def prove(registry: Registry, login: Login, before: Registry, other: Login, unsaved: Sequence[Record] = ()) -> Proof:
    """Each login is sent only to its own record's server. With no scanned workload, no registry is asked.

    `unsaved` are the records that are to be saved with the Registry, whose `ignore_images` count.
    """
    bindings = PullSecretBinding.objects.values_list("pk", "registries", "secret_type")
    users = [pk for pk, names, shape in bindings if registry.name in names and SHAPES[shape].pulls]
    in_use = _images_in_use(users, Catalog([*unsaved, registry]))
    images = [image for image in in_use if serves(before, image) and serves(registry, image)]
    proof, deadline = Proof(), time.monotonic() + SECONDS
    with LimitedChecker(Endpoints(Catalog()), patience=SECONDS / 3) as checker:

        def pull(record: Registry, its_login: Login, image: Image) -> CheckResult:
            host = record.server.partition("/")[0]
            if "*" in host or time.monotonic() > deadline:
                return PATTERN if "*" in host else TOO_SLOW
            return checker.pull(Endpoint(host, record.plain_http, record.ca_bundle), its_login, image)

        # The other login comes last, and only where it matters: if it is dead, it can block the new one for a moment.
        results = parallel_map(lambda image: pull(registry, login, image), images, REQUESTS_PER_HOST)
        unanswered = [result for result in results if result.verdict in NO_VERDICT]
        refused = [
            image for image, one in zip(images, results, strict=True) if one.verdict not in (*PULLS, *NO_VERDICT)
        ]
        results = parallel_map(lambda image: pull(before, other, image), refused, REQUESTS_PER_HOST)
    proof.lost = [str(image) for image, result in zip(refused, results, strict=True) if result.verdict in PULLS]
    if unanswered := unanswered + [result for result in results if result.verdict in NO_VERDICT]:
        proof.doubts.append(f"Could not check {counted(len(unanswered), 'image')} in use. {unanswered[0].message}")
    if unscanned := _unscanned(users, all_of_them=bool(images)):
        proof.doubts.append(f"Could not check the images in {listed(unscanned)}, where no scan has run.")
    if partial := _scanned_in_part(users):
        rights = "The scan may not list all kinds of workload there: see `pullplane rbac --scan`."
        proof.doubts.append(f"Could not check the workloads that have no pod in {listed(partial)}. {rights}")
    return proof


def _images_in_use(bindings: list[int], catalog: Catalog) -> list[Image]:
    """Those in the namespaces that the bindings serve, less the ones that the records ignore now."""
    served = Target.objects.filter(binding__in=bindings, cluster=OuterRef("cluster"), namespace=OuterRef("namespace"))
    rows = Workload.objects.filter(Exists(served), needs_login=True)
    clusters = {name: Cluster(ignore_images=its) for name, its in catalog.column(Cluster, "ignore_images").items()}
    texts, images = set(), set()
    for name, text in rows.values_list("cluster__name", "image").distinct():
        if text not in texts and name in clusters and not ignored_by(text, clusters[name], catalog):
            texts.add(text)
    for text in texts:
        with suppress(InputError):
            images.add(parse_image(text))
    return sorted(images, key=str)


def _unscanned(bindings: list[int], *, all_of_them: bool) -> list[str]:
    """Where nothing is scanned at all, only a cluster that asks for a scan is worth a word."""
    scanned = Scan.objects.exclude(scanned_at=None).values("cluster")
    rows = Placement.objects.filter(binding__in=bindings).exclude(cluster__in=scanned)
    rows = rows if all_of_them else rows.filter(cluster__scan=True)
    return sorted(set(rows.values_list("cluster__name", flat=True)))


def _scanned_in_part(bindings: list[int]) -> list[str]:
    served = Placement.objects.filter(binding__in=bindings).values("cluster")
    scans = Scan.objects.filter(cluster__in=served).values_list("cluster__name", "left_out")
    return sorted(name for name, left_out in scans if left_out)

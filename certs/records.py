"""The kinds of this app: CertificateAuthority, which users write, and the read-only Certificate."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.db import models
from django.db.models import F, Min
from django.utils import timezone

from certs import brought, constraints, fitness, pki, renewals, signers, status, trial
from certs.models import Certificate, CertificateAuthority, Signer
from certs.planner.specs import KIND
from certs.planner.statuses import CONFLICTS
from certs.reading import renewal_window
from controlplane.access.actor import Actor
from controlplane.access.scope import owned_rows
from controlplane.documents import parse_duration
from controlplane.engine.commits import commit
from controlplane.errors import Conflict, InputError, Invalid
from controlplane.kube import check_dns_label
from controlplane.models import Action, Catalog, Cluster, Deletion
from controlplane.records import fields
from controlplane.records.kinds import Draft, Kind, RecordKind, Rotation, titled
from controlplane.records.rotating import delays_in

SHORTEST_USE = timedelta(seconds=2)
CLIENTS_FAIL = "A client fails against a new certificate until it has loaded the combined bundle."
NO_CROSS_SIGNING = f"The present CA's path length does not let it vouch for the new root. {CLIENTS_FAIL}"
NO_ROOT_TO_CROSS_SIGN = f"Without its root, the present CA cannot vouch for the new one. {CLIENTS_FAIL}"
LEAVING_BROUGHT = (
    "With no certificate, a generated CA replaces the one that was brought, whose key is erased. "
    "Every certificate is issued again, and clients will need the new bundle."
)
KEY_NOT_CHECKED = "This plan has not checked its key, or that the CA can issue. The real apply does."
STARTS_ROTATION = "Another CA starts a rotation, which writes the bundles first and the certificates after them."
DESPITE_GO = "If no Go client connects to these Services, save it unverified (`apply --unverified`)."
STILL_TRUSTED = (
    "The new CA has the old one's root or key, so clients go on trusting the old key. "
    "Bring a CA under a new root, or move to a generated one, and revoke again."
)


class AuthorityKind(RecordKind[CertificateAuthority]):
    name = KIND
    route = "certificate-authorities"
    singular = "certificate-authority"
    model = CertificateAuthority
    serializer_path = "certs.api.AuthoritySerializer"
    columns = titled("name", "cluster", "status.phase", "status.expires_at", "status.message")
    filters = {"phase": "phase", "cluster": "cluster"}
    example = {"name": "prod-ca", "cluster": "prod", "lifetime": "90d"}
    deletions = (Deletion.ORPHAN, Deletion.GONE)
    rotatable = rolls_out = names_alone = events_by_namespace = True
    read_only = ("bundle",)
    fields = (
        fields.Reference("cluster", check_dns_label, to="Cluster"),
        fields.Duration("lifetime", minimum="1m"),
        fields.Duration("renew_before", minimum="1s", optional=True),
        fields.Duration("ca_lifetime", minimum="1m"),
        fields.Choice("key_type", pki.KEY_TYPES),
        fields.certificates("certificate"),
        fields.Secret("private_key", multiline=True),
    )

    def rows(self) -> models.QuerySet[Any]:
        public = Signer.objects.defer("private_key")
        return super().rows().prefetch_related(models.Prefetch("signers", public))

    def validate(self, draft: Draft[CertificateAuthority], catalog: Catalog) -> None:
        authority = draft.record
        others = [other for other in catalog.all(CertificateAuthority).values() if other.name != authority.name]
        if not authority.cluster:
            draft.refuse("cluster", "Name the cluster that it issues for.")
        elif draft.stored and draft.changed("cluster"):
            draft.refuse("cluster", "An authority cannot move. Delete it, and create one for the other cluster.")
        elif taken := next((other for other in others if other.cluster == authority.cluster), None):
            draft.refuse("cluster", f'This cluster already has the authority "{taken.name}". A cluster has one.')
        if parse_duration(authority.lifetime) - renewal_window(authority) < SHORTEST_USE:
            draft.refuse("renew_before", "This must be shorter than lifetime, or each certificate is due at once.")
        if not authority.certificate:
            draft.refuse_unless_default(["private_key"], "A key needs its certificate.")
            current = draft.stored.current if draft.stored and draft.changed("certificate") else None
            if current:
                draft.ask(LEAVING_BROUGHT)
            if current and not signers.may_cross_sign(current, 1):
                draft.warn(NO_CROSS_SIGNING)
        elif draft.changed("certificate", "private_key"):
            self._check_brought(draft, others, catalog.get(Cluster, authority.cluster))
        signing = draft.stored.current if draft.dry_run and draft.stored and draft.changed("certificate") else None
        if signing and signing.chain != authority.certificate:
            draft.warn(STARTS_ROTATION)

    def _check_brought(
        self, draft: Draft[CertificateAuthority], others: list[CertificateAuthority], cluster: Cluster | None
    ) -> None:
        authority, field = draft.record, "certificate"
        try:
            draft.warnings += brought.check_chain(authority.certificate, timezone.now())
            field = "private_key"
            if field in draft.skipped:
                draft.warn(KEY_NOT_CHECKED)
                return
            brought.check_key(authority.certificate, authority.private_key)
        except InputError as error:
            draft.refuse(field, str(error))
            return
        if cluster:
            self._prove(draft, cluster.dns_suffix)
        chain = pki.load_chain(authority.certificate)
        root = chain[-1]
        current = draft.stored.current if draft.stored else None
        if current and current.anchor != pki.pem(root) and not signers.may_cross_sign(current, len(chain)):
            draft.warn(NO_CROSS_SIGNING)
        elif current and root.issuer != root.subject:
            # The intermediate is served ahead of its cross-signed twin, and OpenSSL tries only the first.
            trusted = pki.load_chain(current.anchor)[0]
            if not (pki.issued_by(root, trusted) or root.public_key() == trusted.public_key()):
                draft.warn(NO_ROOT_TO_CROSS_SIGN)
        for other in others:
            if other.certificate and pki.load_chain(other.certificate)[-1] == root:
                draft.warn(
                    f"The cluster {other.cluster} has the same root, so a Service there can pose as "
                    "the Service of the same name here."
                )

    def _prove(self, draft: Draft[CertificateAuthority], dns_suffix: str) -> None:
        chain, key, stored = draft.record.certificate, draft.record.private_key, draft.stored
        generations = list(Signer.objects.filter(authority=stored.pk)) if stored else []
        if fault := fitness.successor_fault(chain, key, generations, dns_suffix):
            draft.refuse("certificate", fault)
            return
        if stored and (fault := fitness.left_out(chain, stored.pk)):
            draft.refuse("certificate", fault)
            return
        current = stored.current if stored and fitness.working_certificates(stored.pk).exists() else None
        if fault := brought.fault_in_go(chain):
            if current and not brought.fault_in_go(current.chain) and not draft.unverified:
                draft.refuse("certificate", f"{fault} {DESPITE_GO}")
                return
            draft.warn(fault)
        if fault := trial.strict_fault_of(trial.Issuer.alone(chain, key), dns_suffix):
            (draft.ask if current else draft.warn)(fault)
        if limit := constraints.partial_limit(chain, dns_suffix):
            draft.warn(f"The name constraints of {limit.holder} admit only some Services. Others get no certificate.")

    def changed(self, record: CertificateAuthority, revision: int) -> None:
        if signers.needs_introducing(record, Signer.objects.filter(authority=record).last()):
            signers.introduce(record)

    def outdate(self, record: CertificateAuthority, revision: int) -> None:
        status.outdate(record, revision)

    def reach(self, record: CertificateAuthority, clusters: Sequence[Cluster], catalog: Catalog) -> list[str]:
        return [record.cluster]

    def rotation_warnings(self, record: CertificateAuthority, request: Rotation) -> list[str]:
        cluster = Cluster.objects.filter(name=record.cluster).only("dns_suffix").first()
        generations = list(Signer.objects.filter(authority=record))
        hindrance = fitness.hindrance(generations, cluster.dns_suffix) if cluster and request.revoke else ""
        return [f"The new CA cannot replace every certificate that this revokes. {hindrance}"] if hindrance else []

    def rotate(self, record: CertificateAuthority, request: Rotation, revision: int) -> list[str]:
        if request.namespace or request.cluster not in ("", record.cluster):
            raise Invalid("An authority rotates as a whole. Leave out the cluster and the namespace.")
        if not record.certificate:
            signers.introduce(record)
        elif not (request.revoke and Signer.objects.filter(authority=record).count() > 1):
            raise Invalid(
                "This CA was brought, so Pullplane cannot replace it. Save its new certificate and key first."
            )
        if not request.revoke:
            note = "The old root stays in the bundle until every certificate that it signed has expired."
        elif signers.distrust_all_but_newest(record):
            note = "The old root leaves the bundle at once. Handshakes fail until pods have loaded the new files."
        else:
            note = STILL_TRUSTED
        return [note, *delays_in(Cluster.objects.filter(name=record.cluster))]

    def leftovers(self, record: CertificateAuthority) -> list[str]:
        gone = record.deletion == Deletion.GONE or Cluster.objects.filter(name=record.cluster, deletion=Deletion.GONE)
        return [record.cluster] if record.placed and not gone else []

    def parting_notes(self, record: CertificateAuthority, deletion: str) -> list[str]:
        first = record.issued.aggregate(first=Min("not_after"))["first"] if deletion == Deletion.ORPHAN else None
        return [f"Its certificates stay and are not renewed. The first expires at {first:%F %R} UTC."] if first else []


class CertificateKind(Kind):
    name = "Certificate"
    route = "certificates"
    singular = "certificate"
    model = Certificate
    serializer_path = "certs.api.CertificateSerializer"
    columns = titled("id", "cluster", "namespace", "service", "secret", "status.phase")
    columns |= {"EXPIRES": "not_after", "MESSAGE": "status.message"}
    filters = {"cluster": "cluster__name", "state": "phase"} | {
        name: name for name in ("namespace", "service", "secret", "phase", "reason")
    }

    def rows(self) -> models.QuerySet[Any]:
        rows = Certificate.objects.annotate(cluster_name=F("cluster__name"))
        return rows.order_by(F("not_after").asc(nulls_first=True), "id")

    def for_members(self, actor: Actor) -> models.QuerySet[Any]:
        return self.rows().filter(owned_rows(actor.teams.values(), "cluster__name"))

    def narrow(self, rows: models.QuerySet[Any], name: str, value: str) -> models.QuerySet[Any]:
        conflicts = (name, value) == ("state", "conflict")
        return rows.filter(reason__in=CONFLICTS) if conflicts else super().narrow(rows, name, value)


AUTHORITIES = AuthorityKind()
CERTIFICATES = CertificateKind()


def request_renewal(certificate: Certificate, actor: Actor) -> list[str]:
    CERTIFICATES.require(actor, "change")
    if not certificate.serial:
        raise Conflict(f"{certificate} has no certificate to renew. {certificate.message}")
    if (authority := certificate.authority).deletion:
        raise Conflict(f"The certificate authority {authority.name} is being deleted, and renews nothing.")
    with commit(authority):
        Certificate.objects.filter(pk=certificate.pk).update(unwanted_serial=F("serial"))
        place = {"cluster": authority.cluster, "namespace": certificate.namespace}
        actor.event(KIND, authority.name, Action.RENEWAL_REQUESTED, f"Service {certificate.service}", **place).save()
    return ["Renewal requested.", renewals.outlook_of(certificate, timezone.now())]

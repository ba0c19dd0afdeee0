"""Turns the stored records into the planner's values for one cluster."""

from datetime import timedelta

from django.utils import timezone

from certs import fitness, pki, signers
from certs.models import Certificate, CertificateAuthority, Signer, Stage
from certs.planner.specs import KIND, Authority, Records
from certs.renewals import REQUESTED
from controlplane.documents import parse_duration
from controlplane.models import Catalog, Cluster, Deletion, Tombstone

# For this long after an authority is deleted, passes still look for a Secret that was written late.
TOMBSTONE_WATCH = timedelta(hours=1)


def renewal_window(authority: CertificateAuthority) -> timedelta:
    return parse_duration(authority.renew_before) if authority.renew_before else parse_duration(authority.lifetime) / 3


def read_records(cluster: Cluster, catalog: Catalog) -> Records | None:
    authorities = catalog.all(CertificateAuthority).values()
    found = next((a for a in authorities if a.cluster == cluster.name and a.deletion != Deletion.GONE), None)
    departed = catalog.cached("departed authorities", _departed)
    # A restored database may not know of an authority whose Secrets are in the cluster.
    if found is None and not departed and not (cluster.ahead_revision or cluster.trusted_revision):
        return None
    authority = _authority(found, cluster, catalog) if found else None
    return Records(catalog.installation, cluster.pk, authority, departed)


def _departed() -> dict[str, str]:
    tombstones = Tombstone.objects.filter(kind=KIND, deleted_at__gt=timezone.now() - TOMBSTONE_WATCH)
    return dict(tombstones.exclude(deletion=Deletion.GONE).values_list("name", "deletion"))


def _authority(authority: CertificateAuthority, cluster: Cluster, catalog: Catalog) -> Authority:
    generations = list(Signer.objects.filter(authority=authority.pk))
    if not generations or (catalog.is_unsaved(authority) and signers.needs_introducing(authority, generations[-1])):
        generations = _after_rotation(authority, generations)
    current = next(signer for signer in generations if signer.stage == Stage.CURRENT)
    unwanted = Certificate.objects.filter(REQUESTED, authority=authority.pk)
    return Authority(
        id=authority.pk,
        name=authority.name,
        revision=authority.revision,
        deletion=authority.deletion,
        dns_suffix=cluster.dns_suffix,
        lifetime=parse_duration(authority.lifetime),
        renew_before=renewal_window(authority),
        key_type=authority.key_type,
        signer_id=current.pk,
        chain=current.chain,
        private_key=current.private_key,
        expires_at=current.expires_at,
        served_chain=signers.served_chain(generations),
        bundle=fitness.bundle_of(generations),
        upcoming=next(((s.pk, s.created_at) for s in generations if s.stage == Stage.NEXT), None),
        unwanted_serials=frozenset(unwanted.values_list("serial", flat=True)),
        fault=fitness.current_fault(generations, cluster.dns_suffix),
    )


def _after_rotation(authority: CertificateAuthority, stored: list[Signer]) -> list[Signer]:
    """For a dry run: the generations once the unsaved CA signs, so that the plan has the writes of each step."""
    kept = [signer for signer in stored if signer.stage != Stage.NEXT]
    if kept and kept[-1].chain == authority.certificate:
        return kept
    for signer in kept:
        signer.stage = Stage.FORMER
    return [*kept, _placeholder_signer(authority)]


def _placeholder_signer(authority: CertificateAuthority) -> Signer:
    """A signer with no key, for a CA that is not saved yet."""
    life = parse_duration(authority.ca_lifetime)
    chain = authority.certificate or pki.pem(pki.new_authority(authority.cluster, "", timezone.now(), life).certificate)
    certificates = pki.load_chain(chain)
    expires_at = certificates[0].not_valid_after_utc
    return Signer(stage=Stage.CURRENT, chain=chain, anchor=pki.pem(certificates[-1]), expires_at=expires_at)

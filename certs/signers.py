"""Moves an authority's CA generations from next to current to former. Make these changes inside `writing()`."""

from datetime import datetime

from django.utils import timezone

from certs import pki
from certs.models import CertificateAuthority, Signer, Stage
from controlplane.documents import parse_duration
from controlplane.runtime.clock import LONG_AGO, horizon


def needs_introducing(authority: CertificateAuthority, newest: Signer | None) -> bool:
    """Whether the record names another CA than its newest generation."""
    if authority.deletion:
        return False
    return newest is None or authority.certificate != (newest.chain if newest.brought else "")


def introduce(authority: CertificateAuthority) -> None:
    """Adds a generation as `next`. It becomes current at once only if there is no unexpired current one."""
    now = timezone.now()
    chain, key = authority.certificate, authority.private_key
    rows = Signer.objects.filter(authority=authority)
    rows.filter(stage=Stage.NEXT).delete()
    current = rows.filter(stage=Stage.CURRENT).first()
    if not chain:
        # Count the new CA's life from no earlier than an older one's, or a slow clock could rotate to an expired CA.
        ends = max([now, *(row.created_at for row in rows)]) + parse_duration(authority.ca_lifetime)
        pair = pki.new_authority(authority.cluster, authority.key_type, now, ends - now)
        chain, key = pki.pem(pair.certificate), pki.key_pem(pair.key)
    else:
        key = pki.key_pem(pki.load_pair(chain, key).key)
    certificates = pki.load_chain(chain)
    if current and current.chain == chain:
        return
    new = Signer(
        authority=authority,
        stage=Stage.NEXT,
        chain=chain,
        anchor=pki.pem(certificates[-1]),
        private_key=key,
        brought=bool(authority.certificate),
        created_at=now,
        expires_at=min(certificate.not_valid_after_utc for certificate in certificates),
    )
    alive = current is not None and current.expires_at > now
    if current and alive and current.anchor != new.anchor and may_cross_sign(current, len(certificates)):
        # Only the old key can make this certificate, and that key will be erased. So it must not depend on our clock.
        since = max(min(now, *map(valid_from, rows)), LONG_AGO)
        # Cross-sign the root, not the signing CA: of two certificates with one subject, OpenSSL tries only the first.
        cross = pki.cross_sign(certificates[-1], pki.load_pair(current.chain, current.private_key), since)
        new.cross_certificate = pki.pem(cross)
    new.save()
    if not alive:
        promote(authority.pk, new.pk)


def valid_from(signer: Signer) -> datetime:
    return pki.load_chain(signer.chain)[0].not_valid_before_utc


def is_postdated(signer: Signer) -> bool:
    """Whether a fast clock generated the signer, so that clients refuse it, and `backdate` can correct that."""
    return signer.stage != Stage.FORMER and not signer.brought and valid_from(signer) > horizon()


def backdate(signer: Signer) -> None:
    root = pki.load_pair(signer.chain, signer.private_key)
    signer.chain = signer.anchor = pki.pem(pki.backdate(root, timezone.now()))
    signer.save(update_fields=["chain", "anchor"])


def may_cross_sign(signer: Signer, length: int) -> bool:
    """Whether the path length limits in the signer's chain allow `length` more CAs below it."""
    limits = map(pki.path_length, pki.load_chain(signer.chain))
    return all(limit is None or limit >= below for below, limit in enumerate(limits, length))


def promote(authority_id: int, signer_id: int) -> bool:
    rows = Signer.objects.filter(authority_id=authority_id)
    new = rows.filter(pk=signer_id, stage=Stage.NEXT).only("anchor").first()
    if new is None:
        return False
    superseded = [anchor for anchor in rows.values_list("anchor", flat=True) if supersedes(new.anchor, anchor)]
    rows.filter(anchor__in=superseded).update(anchor=new.anchor)
    rows.filter(stage=Stage.CURRENT).update(stage=Stage.FORMER, private_key="")
    rows.filter(pk=signer_id).update(stage=Stage.CURRENT)
    return True


def supersedes(anchor: str, older: str) -> bool:
    """Whether a root is an older one issued again on other terms, such as wider name constraints.

    The older one must then leave the bundle: of two roots with one name and key, OpenSSL tries only the first.
    """
    new, old = pki.load_chain(anchor)[0], pki.load_chain(older)[0]
    same = new.subject == old.subject and new.public_key() == old.public_key()
    return same and list(new.extensions) != list(old.extensions)


def distrust_all_but_newest(authority: CertificateAuthority) -> bool:
    """Deletes the older generations. Returns False if the newest chain shares a key with one, which stays trusted."""
    rows = Signer.objects.filter(authority=authority)
    newest = rows.latest("id")
    older = rows.exclude(pk=newest.pk)
    dropped = [certificate.public_key() for signer in older for certificate in pki.load_chain(signer.chain)]
    older.delete()
    rows.update(stage=Stage.CURRENT, cross_certificate="")
    return not any(certificate.public_key() in dropped for certificate in pki.load_chain(newest.chain))


def rotation_time(signer: Signer) -> datetime:
    """The time at which a third of the signer's life is left."""
    born = valid_from(signer) + pki.BACKDATING
    if not signer.brought:
        # A slow clock may have backdated the root, which must not bring its rotation forward.
        born = max(born, signer.created_at.replace(microsecond=0))
    return signer.expires_at - (signer.expires_at - born) / 3


def trusted_until(signer: Signer, generations: list[Signer]) -> datetime:
    """When a former signer can leave the bundle: once its leaves, and those of all older signers, have expired.

    Running pods may still serve those leaves, and the chain to an older root passes through this signer.
    """
    return max(other.leaves_expire_at or LONG_AGO for other in generations if other.pk <= signer.pk)


def served_chain(generations: list[Signer]) -> str:
    """The certificates after the leaf in tls.crt. A self-signed root would fail clients that trust only the old one."""
    signing = [signer for signer in generations if signer.stage != Stage.NEXT]
    issuers = pki.intermediates(signing[-1].chain)
    for newer, older in zip(reversed(signing), reversed(signing[:-1]), strict=False):
        if not newer.cross_certificate:
            break
        issuers += [newer.cross_certificate, *pki.intermediates(older.chain)]
    return "".join(issuers)

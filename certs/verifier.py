"""Verifies a serving certificate as a client does: by a TLS handshake with OpenSSL, in memory."""

import functools
import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from cryptography import x509

from certs import pki

# X509_V_FLAG_* values that `ssl` has no names for. Go has enforced policy constraints since 1.24.
POLICY_CHECK = 0x80
# Callers check the dates, against the same clock as the rest of Pullplane.
NO_CHECK_TIME = 0x200000
# X509_V_ERR_CERT_SIGNATURE_FAILURE.
BAD_SIGNATURE = 7


class Rejection(NamedTuple):
    # OpenSSL's X509_V_ERR_* number, or 0 if the handshake failed outside verification.
    code: int
    text: str


def verify(leaf: pki.Pair, chain: str, issuers: str, bundle: str, host: str) -> Rejection | None:
    """`rejection_of` for each leaf that `pki.issue` makes with the first CA of `chain`, at a fraction of the cost.

    Such leaves differ only in their keys, names and dates. So unless there are name constraints, the path above them is
    proved by one handshake for each type of key, and the others need only their signature checked.
    """
    if not pki.issued_by(leaf.certificate, pki.load_chain(chain)[0]):
        return Rejection(BAD_SIGNATURE, "certificate signature failure")
    proved, shape = _proved_shapes(chain + issuers + bundle), (type(leaf.key), bool(leaf.certificate.subject))
    if proved is not None and shape in proved:
        return None
    rejection = rejection_of(leaf, issuers, bundle, host)
    if proved is not None and rejection is None:
        proved.add(shape)
    return rejection


@functools.lru_cache(maxsize=1024)
def _proved_shapes(certificates: str) -> set[tuple[type, bool]] | None:
    """The shapes of leaf that have verified under these certificates. None if each leaf must be tried."""
    constrained = any(pki.extension(one, x509.NameConstraints) for one in pki.load_chain(certificates))
    return None if constrained else set()


def rejection_of(leaf: pki.Pair, issuers: str, bundle: str, host: str, *, strict: bool = False) -> Rejection | None:
    """Why a client that trusts only `bundle` would refuse a server with this leaf and issuers, if it would.

    `strict` adds RFC 5280's rules of form, which Python 3.13 applies and most clients do not.
    """
    try:
        server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.set_ciphers("DEFAULT:@SECLEVEL=0")  # Weak links are for the client to find.
        with _readable(pki.pem(leaf.certificate) + issuers) as chain, _readable(pki.key_pem(leaf.key)) as key:
            server.load_cert_chain(chain, key)
        up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
        client_end = _client(bundle, strict=strict).wrap_bio(down, up, server_hostname=host)
        for end in client_end, server.wrap_bio(up, down, server_side=True):
            with suppress(ssl.SSLWantReadError):
                end.do_handshake()
        client_end.do_handshake()
    except ssl.SSLCertVerificationError as error:
        return Rejection(error.verify_code, error.verify_message.rstrip("."))
    except ssl.SSLError as error:
        return Rejection(0, (getattr(error, "reason", None) or "unreadable certificate").lower().replace("_", " "))
    return None


@functools.lru_cache(maxsize=64)
def _client(bundle: str, *, strict: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_ciphers("DEFAULT:@SECLEVEL=2")
    context.hostname_checks_common_name = False
    # A chain may have been brought without its root. Its last certificate is then what clients trust.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN | POLICY_CHECK | NO_CHECK_TIME
    if strict:
        context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.load_verify_locations(cadata=bundle)
    return context


@contextmanager
def _readable(text: str) -> Iterator[str]:
    """A path to the text, since `ssl` loads a key only from a path. The file has no name in any folder."""
    with _anonymous_file() as file:
        file.write(text.encode())
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"


def _anonymous_file() -> IO[bytes]:
    # Some builds of Python lack it on Linux too, such as conda-forge's.
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("certificate"), "w+b")
    return tempfile.TemporaryFile()

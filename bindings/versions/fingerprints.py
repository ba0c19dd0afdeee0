"""Names a login without revealing it. The hash is keyed, so a copy of the database gives nothing to guess against."""

import hmac
import secrets

from bindings.models import FingerprintKey
from bindings.registry import usernames
from bindings.registry.dockerconfig import Login
from controlplane.kube import digest_of

LENGTH = 20


class Fingerprints:
    def __init__(self) -> None:
        self._key = FingerprintKey.objects.get_or_create(pk=1, defaults={"key": secrets.token_hex()})[0].key.encode()

    def of(self, login: Login) -> str:
        return self.of_digest(digest_of(login.auth))

    def of_secret_part(self, login: Login) -> str:
        return self.of_digest(usernames.secret_digest(login))

    def of_digest(self, digest: bytes) -> str:
        """For a Secret that a pass has observed, of which it keeps only a `LoginDigest`."""
        return hmac.digest(self._key, digest, "sha256").hex()[:LENGTH]

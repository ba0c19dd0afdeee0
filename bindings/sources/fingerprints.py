"""Names a login without revealing it. The hash is keyed, so a copy of the database gives nothing to guess against."""

import hmac
import json
import secrets

from bindings.models import FingerprintKey
from bindings.registry.dockerconfig import Login

LENGTH = 20


class Fingerprints:
    def __init__(self) -> None:
        self._key = FingerprintKey.objects.get_or_create(pk=1, defaults={"key": secrets.token_hex()})[0].key.encode()

    def of(self, login: Login) -> str:
        return hmac.digest(self._key, json.dumps([login.username, login.password]).encode(), "sha256").hex()[:LENGTH]

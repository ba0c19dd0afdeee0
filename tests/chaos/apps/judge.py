"""The invariants of certificates and tokens that hold throughout."""

import base64
import ssl
from contextlib import suppress

from tests.certs.files import certificates_in, files_in
from tests.certs.tls import handshake, openssl_accepts
from tests.chaos.apps.intent import CONFIG_MAP, OWN_DATA, REVOKING_IN, SERVICE, TLS_SECRET, TOKEN_SECRETS
from tests.chaos.intent import links_of, logins_in, place_of
from tests.support.outages import AWAY

BUNDLE = "service-ca.crt"
# OpenSSL's code for a certificate that is not valid yet.
NOT_YET_VALID = 9


def token_in(secret):
    return next((password for _, password in logins_in(secret)), "")


def host_in(namespace):
    return f"{SERVICE}.{namespace}.svc"


class AppJudge:
    def __init__(self, rig, intent, violated, seen):
        self.rig, self.intent, self._violated, self._seen = rig, intent, violated, seen
        self._admins = {site.name: site.admin for site in rig.sites}
        # By cluster: what a server and a client hold that started first, and have never loaded their files again.
        self._oldest = {}

    def secret(self, cluster, old, new):
        namespace, name = place_of(old or new)
        if (cluster, namespace) not in self.intent.namespaces:
            return
        where = f"{cluster}/{namespace}/{name}"
        if name not in (TLS_SECRET, *TOKEN_SECRETS):
            if new is None:
                self._ended_token(cluster, old)
        elif new is None:
            revoked = name in TOKEN_SECRETS and (cluster, namespace) in self.intent.revoked_in
            if not (revoked or self._is_excused(old)):
                self._violated("wanted Secret removed", where)
        elif name == TLS_SECRET:
            self._certificate(cluster, namespace, old and files_in(old), files_in(new))
        elif token := token_in(new):
            self.intent.tokens.add((cluster, token))
            self.intent.tokens_in[cluster, namespace].add(token)
        elif old and token_in(old):
            self._violated("credential lost", where)

    def account(self, cluster, old, new):
        namespace, name = place_of(old or new)
        if old and new and (cluster, namespace) in self.intent.namespaces and set(links_of(old)) - set(links_of(new)):
            self._violated("wanted reference removed", f"{cluster}/{namespace}/{name}")

    def config_map(self, cluster, old, new):
        namespace, name = place_of(old or new)
        if name != CONFIG_MAP or (cluster, namespace) not in self.intent.namespaces:
            return
        where, data = f"{cluster}/{namespace}/{name}", new.get("data", {}) if new else {}
        if not OWN_DATA.items() <= data.items():
            self._violated("foreign object changed", f"the ConfigMap {where}")
        if cluster in self._oldest and (BUNDLE in data or (old and BUNDLE in old["data"])):
            self._shake_hands(*self._oldest[cluster], data.get(BUNDLE, ""), f"the oldest server, by {where}")

    def _is_excused(self, secret):
        owners = (owner["uid"] for owner in secret["metadata"].get("ownerReferences", ()))
        return not self.intent.deleted_by_tenants.isdisjoint([secret["metadata"]["uid"], *owners])

    def _certificate(self, cluster, namespace, old, new):
        where = f"{cluster}/{namespace}/{TLS_SECRET}"
        self.intent.issuers.add((cluster, new.leaf.issuer.rfc4514_string()))
        self.intent.roots[cluster].update(certificates_in(new.bundle))
        if old and old.leaf != new.leaf and old.leaf.issuer == new.leaf.issuer:
            self._seen["certificates renewed under one CA"] += 1
        self._shake_hands(new, host_in(namespace), new.bundle, f"{where}, by its own bundle")
        if cluster == REVOKING_IN:
            return
        oldest, _ = self._oldest.setdefault(cluster, (new, host_in(namespace)))
        self._shake_hands(new, host_in(namespace), oldest.bundle, f"{where}, by the oldest bundle")
        # No leaf expires during a run, so each rotation adds a cross-signed certificate for good.
        if old and len(certificates_in(new.chain)) < len(certificates_in(old.chain)):
            self._violated("CA rolled back", where)

    def _shake_hands(self, files, host, bundle, what):
        try:
            handshake(files, bundle, host)
        except (ssl.SSLError, ValueError) as error:
            if not (getattr(error, "verify_code", 0) == NOT_YET_VALID and self._is_only_early(files, host, bundle)):
                self._violated("handshake failed", f"{what}: {error}")

    def _is_only_early(self, files, host, bundle):
        """A process whose clock is fast dates what it signs in the future. That must be mended afterwards."""
        latest = max(found.not_valid_before_utc for found in certificates_in(files.chain + bundle))
        return self.rig.clock_was_fast and openssl_accepts(files, bundle, host, at=latest)

    def _ended_token(self, cluster, backing):
        namespace, name = place_of(backing)
        token = base64.b64decode(backing.get("data", {}).get("token", "")).decode()
        path = f"/api/v1/namespaces/{namespace}/secrets/{name.partition('-token-')[0]}"
        with suppress(*AWAY):
            holder = self._admins[cluster].request("GET", path)
            wanted = (cluster, namespace) in self.intent.namespaces and not self._is_excused(holder)
            if wanted and token and token_in(holder) == token:
                self._violated("dead token", f"{cluster}/{namespace}/{place_of(holder)[1]}")

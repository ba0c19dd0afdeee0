"""Minting a ServiceAccount token into a pull Secret."""

import base64
import secrets
import time
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from bindings.planner.changes import body_of, metadata_of, stale_marks
from bindings.planner.desired import Content, MintingWrite, WantedSecret
from bindings.planner.observed import ACCOUNT_UID, PULL_SECRET, TOKEN_TYPE, TOKEN_USER, Account, Secret
from bindings.registry.dockerconfig import Login
from controlplane.engine.plan import ChangeFailed
from controlplane.engine.writer import Writer, named, rebuilt
from controlplane.kube import SECRETS, SERVICE_ACCOUNTS, TOKEN_REVIEWS, Observed, bare
from controlplane.kube.client import Client, Json
from controlplane.models import Action

TOKEN_SECRET = "pullplane/token-secret-name"
# The binding's revision when the token was minted, which tells whether a rotation was asked for before or after.
MINTED_FOR = "pullplane/minted-for"
FILL_SECONDS = 10
# However the clocks differ, a token that was just minted is not due again before this.
SHORTEST_REST = timedelta(seconds=30)


@dataclass(frozen=True)
class TokenRequest:
    audience: str
    servers: tuple[str, ...]
    # None for a long-lived token, which Kubernetes keeps in a companion Secret.
    lifetime: timedelta | None

    def content(self, wanted: WantedSecret, token: str) -> Content:
        return Content.of(wanted.shape, dict.fromkeys(self.servers if token else (), Login(TOKEN_USER, token)))


@dataclass(frozen=True, slots=True, kw_only=True)
class MintToken(MintingWrite):
    """The Secret is created first, with no login in it, because its token is bound to the Secret's UID."""

    wanted: WantedSecret = field(repr=False)
    request: TokenRequest
    account: Account = field(repr=False)
    found: Secret | None = field(repr=False)

    def apply(self, writer: Writer) -> None:
        secret, companion = self._ensure_secret(writer), None
        if self.request.lifetime:
            token = self._request_token(writer, secret, self.request.lifetime)
        else:
            companion = self.wanted.companion or self._create_companion(writer, secret)
            token = self._await_token(writer, companion)
        content = self.request.content(self.wanted, token)
        metadata = self._metadata(content, {TOKEN_SECRET: companion})
        writer.patch(self.feed, secret, {"metadata": metadata, **content.patch})

    def _metadata(self, content: Content, annotations: dict[str, Any]) -> Json:
        ours, stale = metadata_of(self.wanted, content), stale_marks(self.wanted, content, self.found)
        stamps = {ACCOUNT_UID: self.account.uid, MINTED_FOR: str(self.wanted.binding.revision)}
        return {
            "labels": stale["labels"] | ours["labels"],
            "annotations": stale["annotations"] | ours["annotations"] | stamps | annotations,
        }

    def _ensure_secret(self, writer: Writer) -> Observed:
        # Replacing the Secret ends every token that is bound to it.
        if self.found and self.action is not Action.REPLACE:
            return self.found
        # With an owner, Kubernetes removes the Secret with its account even while Pullplane is down.
        empty = self.request.content(self.wanted, "")
        metadata = self._metadata(empty, {TOKEN_SECRET: None} if self.found else {})
        metadata["ownerReferences"] = [_reference("ServiceAccount", self.account)]
        content = body_of(self.wanted, empty) | {"metadata": metadata}
        if self.found is None:
            return bare(writer.create(self.feed, named(SECRETS, self.namespace, self.name, content)))
        old: Json = writer.reread(self.feed, self.found) | {"data": {}}
        return bare(writer.replace(self.feed, self.found, rebuilt(old, content), content))

    def _request_token(self, writer: Writer, secret: Observed, lifetime: timedelta) -> str:
        request = {
            "audiences": [self.request.audience],
            "expirationSeconds": int(lifetime.total_seconds()),
            "boundObjectRef": _reference("Secret", secret),
        }
        path = f"{SERVICE_ACCOUNTS.path(self.namespace, self.account.name)}/token"
        granted, now = writer.client.write("POST", path, {"spec": request})["status"], timezone.now()
        # The server may grant less than was asked for.
        writer.result.due = now + max((datetime.fromisoformat(granted["expirationTimestamp"]) - now) / 2, SHORTEST_REST)
        _require_narrow(writer.client, self.request.audience, granted["token"])
        return str(granted["token"])

    def _create_companion(self, writer: Writer, secret: Observed) -> str:
        name = f"{self.name[:238].rstrip('.')}-token-{secrets.token_hex(4)}"
        annotations = {
            "kubernetes.io/service-account.name": self.account.name,
            "kubernetes.io/service-account.uid": self.account.uid,
            PULL_SECRET: f"{secret.name}/{secret.uid}",
        }
        metadata = {
            "labels": self.wanted.binding.ownership,
            "annotations": annotations,
            "ownerReferences": [_reference("Secret", secret)],
        }
        writer.create(self.feed, named(SECRETS, self.namespace, name, {"type": TOKEN_TYPE, "metadata": metadata}))
        return name

    def _await_token(self, writer: Writer, companion: str) -> str:
        deadline, pause = time.monotonic() + FILL_SECONDS, 0.01
        while time.monotonic() < deadline:
            raw = writer.client.request("GET", SECRETS.path(self.namespace, companion))
            if token := (raw.get("data") or {}).get("token"):
                return base64.b64decode(token).decode()
            time.sleep(pause)
            pause = min(pause * 2, 1)
        raise ChangeFailed("TokenPending", "Kubernetes' token controller has not filled in its token Secret.")


# Pairs of a cluster's identity and an audience whose tokens its API server is known to refuse.
_narrow: set[tuple[str, str]] = set()


def _require_narrow(client: Client, audience: str, token: str) -> None:
    """Refuses a token that the API server itself accepts, as k3s would for a Registry that is named `k3s`."""
    if (known := (client.known_identity(), audience)) not in _narrow:
        if client.request("POST", TOKEN_REVIEWS, {"spec": {"token": token}})["status"].get("authenticated"):
            raise ChangeFailed("AudienceTooWide", f"The API server accepts tokens for {audience}. Rename the Registry.")
        _narrow.add(known)


def _reference(kind: str, found: Observed) -> Json:
    return {"apiVersion": "v1", "kind": kind, "name": found.name, "uid": found.uid}

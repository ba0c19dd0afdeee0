"""HashiCorp Vault: logging in, renewing a token, and reading a secret of the KV engine as `vault kv get` does."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar
from urllib.parse import quote as quote_path
from urllib.parse import urlsplit

from controlplane.clouds.calls import Call, call_cloud
from controlplane.clouds.errors import CloudError, CloudReason, quote, require
from controlplane.errors import InputError

T = TypeVar("T")

# The hosts that may be reached without TLS: loopback, and a Service in Pullplane's own cluster.
NEARBY = re.compile(r"localhost|127(\.\d{1,3}){3}|::1|.+\.svc(\.cluster\.local)?")
HEADER_VALUE = re.compile("[!-~]+")


def normalize_url(text: str) -> str:
    advice = InputError("Write it as https://host[:port], as in VAULT_ADDR, with no login or query in it.")
    try:
        parts = urlsplit(text if "://" in text else f"https://{text}")
        _ = parts.port
    except ValueError:
        raise advice from None
    if not (HEADER_VALUE.fullmatch(text) and parts.scheme in ("http", "https") and parts.hostname):
        raise advice
    if "@" in parts.netloc or parts.query:
        raise advice
    if parts.scheme == "http" and not NEARBY.fullmatch(parts.hostname):
        raise InputError("Use https. Plain http would expose the token, and is for loopback and *.svc only.")
    # People paste the address of the page that they have open, or of the API.
    prefix = re.sub(r"/(ui|v1)(/.*)?$", "", parts.path.rstrip("/"))
    return f"{parts.scheme}://{parts.netloc.lower()}{prefix}"


def normalize_path(text: str) -> str:
    path = text.strip("/")
    if not path.isprintable() or {"", ".", ".."} & set(path.split("/")):
        raise InputError("Write it as names with one slash between them, and no . or .. among them.")
    return path


def normalize_namespace(text: str) -> str:
    if not HEADER_VALUE.fullmatch(text):
        raise InputError("A namespace is written in ASCII with no spaces, as in admin/platform.")
    return normalize_path(text)


@dataclass(frozen=True)
class Lease:
    token: str = field(repr=False)
    # How long the token lasts unless it is renewed. None if it cannot be renewed.
    life: timedelta | None

    @classmethod
    def of(cls, token: str, auth: dict[str, Any]) -> "Lease":
        if not HEADER_VALUE.fullmatch(token):
            raise ValueError("There is no token.")
        return cls(token, timedelta(seconds=auth["lease_duration"]) if auth["renewable"] else None)


@dataclass(frozen=True)
class Vault:
    """Each method raises CloudError. A token or a login that Vault does not take is KEYS_REJECTED."""

    url: str
    namespace: str = ""
    ca_bundle: str = field(default="", repr=False)

    def log_in(self, mount: str, login: dict[str, str], *, secret: str, fix: str) -> Lease:
        """`login` is the body that the auth method takes, and `secret` the part of it that no message may quote."""
        return self._call(lambda client: _log_in(client, mount, login, secret, fix), "", secret)

    def renew(self, token: str) -> Lease:
        """A token that Vault will not renew may still read, so that is no error."""
        return self._call(lambda client: _renew(client, token), token, token)

    def read(self, token: str, path: str) -> dict[str, Any]:
        """The keys and values of the secret's newest version."""
        return self._call(lambda client: _read(client, normalize_path(path)), token, token)

    def _call(self, work: Callable[[Any], T], token: str, secret: str) -> T:
        require("hvac", "hvac", "vault")
        import hvac

        def run(call: Call) -> T:
            # hvac takes whatever is None from the VAULT_* variables and ~/.vault-token. The session does the TLS.
            explicit = {"cert": False, "verify": True, "allow_redirects": False}
            return work(hvac.Client(self.url, token, namespace=self.namespace, session=call.session(), **explicit))

        call = Call(self.ca_bundle, "vault_ca_bundle")
        return call_cloud("Vault", CloudReason.VAULT_UNAVAILABLE, run, lambda _, it: _explain(it, secret), call)


def _log_in(client: Any, mount: str, login: dict[str, str], secret: str, fix: str) -> Lease:
    from hvac.exceptions import Forbidden, InvalidPath, InvalidRequest

    try:
        auth = client.adapter.post(f"/v1/auth/{quote_path(mount)}/login", json=login)["auth"]
    except (InvalidRequest, Forbidden, InvalidPath) as error:
        # Without Vault's list of errors, the answer is a firewall's or a proxy's.
        if not error.errors:
            raise
        said = _said(error.errors, secret)
        raise CloudError(
            CloudReason.KEYS_REJECTED, f"Vault rejected the login at auth/{mount}: {said}. {fix}"
        ) from None
    return Lease.of(auth["client_token"], auth)


def _renew(client: Any, token: str) -> Lease:
    from hvac.exceptions import Forbidden, InvalidRequest

    try:
        return Lease.of(token, client.auth.token.renew_self()["auth"])
    except (InvalidRequest, Forbidden):
        return Lease(token, None)


def _read(client: Any, path: str) -> dict[str, Any]:
    from hvac.exceptions import Forbidden, InvalidPath

    api_path = ""
    try:
        mount = client.adapter.get(f"/v1/sys/internal/ui/mounts/{quote_path(path)}")["data"]
        # Reading from another engine could create a credential at each poll, or return Vault's token itself.
        if mount["type"] not in ("kv", "generic"):
            raise CloudError(CloudReason.SOURCE_INVALID, f"{path} is not in a KV secrets engine. Name one that is.")
        versioned = (mount.get("options") or {}).get("version") == "2"
        api_path = _data_path(path, mount["path"]) if versioned else path
        data = client.adapter.get(f"/v1/{quote_path(api_path)}")["data"]
    except Forbidden as error:
        if not error.errors:
            raise
        raise _denial(client, path, api_path) from None
    except InvalidPath as error:
        if not (api_path and error.json):
            raise
        raise CloudError(CloudReason.SOURCE_MISSING, _absence(path, error.json)) from None
    return dict(data["data"] if versioned else data)


def _data_path(path: str, mount: str) -> str:
    """Version 2 keeps `secret/app` at `secret/data/app`. Vault may put the namespace before the mount's path."""
    while mount and not f"{path}/".startswith(mount):
        mount = mount.partition("/")[2]
    if not mount:
        raise CloudError(CloudReason.SOURCE_INVALID, f"{path} begins with a namespace. Give that as vault_namespace.")
    return f"{mount}data/{path[len(mount) :]}"


def _denial(client: Any, path: str, api_path: str) -> CloudError:
    """Vault answers 403 both for a token that has ended and for a path that the token may not read."""
    from hvac.exceptions import Forbidden

    try:
        client.auth.token.lookup_self()
    except Forbidden:
        why = f"It has expired or was revoked, or it lacks both the default policy and one for {path}"
        return CloudError(CloudReason.KEYS_REJECTED, f"Vault rejected the token. {why}.")
    fix = f'Allow "read" on {api_path}' if api_path else "Check the engine's name at its start, and the policy"
    return CloudError(CloudReason.ACCESS_DENIED, f"Vault denied access to {path}. {fix}.")


def _absence(path: str, answer: dict[str, Any]) -> str:
    if not (metadata := (answer.get("data") or {}).get("metadata")):
        hint = "Leave out data/, as for `vault kv get`" if "/data/" in path else "Write it, or correct vault_path"
        return f"Vault has no secret at {path}. {hint}."
    version = f"Version {int(metadata['version'])} of {path}"
    if metadata.get("destroyed"):
        return f"{version} is destroyed in Vault. Write a new one."
    return f"{version} is deleted in Vault. Undelete it, or write a new one."


def _explain(call: Call, secret: str) -> CloudError | None:
    if not call.answer:
        return None
    said, status = "", call.answer.status
    with suppress(ValueError, RecursionError, TypeError, KeyError):
        said = _said(json.loads(call.answer.data)["errors"], secret)
    if status == 503 and "sealed" in said:
        return CloudError(CloudReason.VAULT_SEALED, "Vault is sealed. Unseal it.")
    if said:
        return CloudError(CloudReason.VAULT_UNAVAILABLE, f"Vault answered HTTP {status}: {said}.")
    what = f"{urlsplit(call.answer.url).hostname} answered HTTP {status}, and not as Vault does"
    return CloudError(CloudReason.VAULT_UNAVAILABLE, f"{what}. Check vault_url, and any proxy before Vault.")


def _said(errors: Sequence[str], secret: str) -> str:
    return quote("; ".join(errors), [secret])

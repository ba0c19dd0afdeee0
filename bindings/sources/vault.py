"""`auth: vault`: a login that is kept in HashiCorp Vault's KV engine."""

import hashlib
import json
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from bindings.models import Registry
from bindings.registry.dockerconfig import Login
from bindings.sources.backoff import Attempts
from bindings.sources.base import DESTINATION, Fetched, FetchFailed, Source, redirected
from bindings.sources.keyed import KEYS, login_under_keys
from controlplane.clouds.errors import CloudError, CloudReason
from controlplane.clouds.vault import Lease, Vault, normalize_namespace, normalize_path, normalize_url
from controlplane.errors import InputError
from controlplane.kube.logins import check_token, read_named_file
from controlplane.models import Catalog
from controlplane.records.fields import Secret, Text, certificates
from controlplane.records.kinds import Draft
from controlplane.runtime.clock import is_due

LOGIN = (
    Secret("vault_token", help_text="Give one login: this token, an AppRole's two IDs, or a Kubernetes role."),
    Text("vault_role_id", label="AppRole role ID"),
    Secret("vault_secret_id", label="AppRole secret ID"),
    Text("vault_role", label="Kubernetes role", help_text="Logs in as Pullplane's own account. For superusers."),
    Text("vault_auth_mount", normalize_path, label="Auth mount", help_text="If it is not approle or kubernetes."),
)
ONE_LOGIN = "Give one login: vault_token, vault_role_id with vault_secret_id, or vault_role."
# Renewal is tried at least this often, also for a token that Vault would not renew the last time.
LONGEST_WAIT = timedelta(hours=1)


class VaultSource(Source):
    auth = "vault"
    fields = (
        Text("vault_url", normalize_url, label="Vault URL", help_text="https://host[:port], as in VAULT_ADDR."),
        Text("vault_path", normalize_path, help_text="As `vault kv get` takes it, such as secret/registries/ghcr."),
        *KEYS,
        Text("vault_namespace", normalize_namespace, help_text="For a Vault that has namespaces."),
        certificates("vault_ca_bundle", label="Vault CA bundle", help_text="Certificates to trust for it, as PEM."),
        *LOGIN,
    )
    fetches = scheduled = True

    def validate(self, draft: Draft[Registry], catalog: Catalog) -> None:
        registry: Any = draft.record
        if not registry.vault_url:
            draft.refuse("vault_url", "With auth: vault, give Vault's address, such as https://vault.example.com:8200.")
        if not registry.vault_path:
            draft.refuse("vault_path", "With auth: vault, give the secret's path, such as secret/registries/ghcr.")
        used = _login_fields(registry)
        draft.refuse_unless_default([spec.name for spec in LOGIN if spec.name not in used], ONE_LOGIN)
        # Each of these decides what the login reads, or where the login or the password is sent.
        moved = redirected(draft, *self.names, *DESTINATION, "auth")
        if not registry.vault_role:
            _validate_secret(draft, used[0], moved)
        elif moved and not draft.actor.superuser:
            why = "Only a superuser can set up or redirect a record that logs in to Vault as Pullplane's own account."
            draft.forbid(moved[0], why)

    def error_field(self, draft: Draft[Registry]) -> str:
        return "vault_path"

    def fetch(self, registry: Registry, catalog: Catalog) -> Fetched:
        return self.poll(registry, catalog, timezone.now())

    def poll(self, registry: Any, catalog: Catalog, asked_at: datetime | None) -> Fetched:
        try:
            return Fetched(login_under_keys(_Session(registry).read(asked_at), registry))
        except InputError as error:
            raise FetchFailed("SourceInvalid", f"The secret {registry.vault_path} in Vault: {error}") from None
        except CloudError as error:
            raise FetchFailed(error.reason, error.message, final=error.final, field=_blamed(registry, error)) from None


def _login_fields(registry: Any) -> tuple[str, ...]:
    """The fields of the login that the record has chosen. The first one is what Vault may reject."""
    if registry.vault_role:
        return "vault_role", "vault_auth_mount"
    return ("vault_secret_id", "vault_role_id", "vault_auth_mount") if registry.vault_role_id else ("vault_token",)


def _validate_secret(draft: Draft[Registry], name: str, moved: list[str]) -> None:
    try:
        setattr(draft.record, name, secret := check_token(getattr(draft.record, name), "It"))
    except InputError as error:
        draft.refuse(name, str(error))
        return
    if not secret:
        draft.refuse(name, ONE_LOGIN)
    elif moved and name not in draft.secrets:
        draft.refuse(name, f"Changing {moved[0]} changes what this login is used for, so give it again.")


def _blamed(registry: Registry, error: CloudError) -> str:
    if error.reason in (CloudReason.KEYS_REJECTED, CloudReason.NO_CREDENTIALS):
        return _login_fields(registry)[0]
    return "vault_url" if error.reason in (CloudReason.VAULT_UNAVAILABLE, CloudReason.VAULT_SEALED) else ""


class _Session:
    """Reads with one Vault token for as long as it lasts. The token is kept in the Registry's `source_session`."""

    def __init__(self, registry: Any) -> None:
        self._registry = registry
        self._vault = Vault(registry.vault_url, registry.vault_namespace, registry.vault_ca_bundle)
        # A kept token is sent only to the Vault that issued it, and only while the record has the login that earned it.
        names = ("vault_url", "vault_namespace", "vault_ca_bundle", *(spec.name for spec in LOGIN))
        self._origin = hashlib.sha256(json.dumps([getattr(registry, name) for name in names]).encode()).hexdigest()

    def read(self, asked_at: datetime | None) -> dict[str, Any]:
        registry = self._registry
        if token := self._renewed_token():
            try:
                return self._vault.read(token, registry.vault_path)
            except CloudError as error:
                # A token has the policies that its role had at the login. Whoever asks may just have added one.
                outdated = error.reason == CloudReason.ACCESS_DENIED and asked_at
                if registry.vault_token or not (error.reason == CloudReason.KEYS_REJECTED or outdated):
                    raise
        registry.source_session = {}
        lease = self._log_in_as_pod() if registry.vault_role else self._log_in_by_approle(asked_at)
        return self._vault.read(self._keep(lease), registry.vault_path)

    def _renewed_token(self) -> str:
        """The kept or the given token, renewed if that is due. Empty if there is none."""
        kept = self._registry.source_session
        if kept.get("origin") != self._origin:
            token = self._registry.vault_token
        elif is_due(datetime.fromisoformat(kept["renew_at"]), LONGEST_WAIT):
            token = kept["token"]
        else:
            return str(kept["token"])
        return self._keep(self._vault.renew(token)) if token else ""

    def _keep(self, lease: Lease) -> str:
        # Renew at the last check before half of the token's life.
        wait = LONGEST_WAIT if lease.life is None else lease.life / 2 - timedelta(minutes=settings.CHECK_MINUTES)
        renew_at = timezone.now() + min(wait, LONGEST_WAIT)
        self._registry.source_session = {"origin": self._origin, "token": lease.token, "renew_at": renew_at.isoformat()}
        return lease.token

    def _log_in_as_pod(self) -> Lease:
        try:
            jwt = read_named_file(settings.VAULT_JWT_PATH, "The token of Pullplane's ServiceAccount")
        except InputError as error:
            fix = "Outside a pod, name a token's file in PULLPLANE_VAULT_JWT_PATH."
            raise CloudError(CloudReason.NO_CREDENTIALS, f"{error} {fix}") from None
        mount = self._registry.vault_auth_mount or "kubernetes"
        fix = "Check vault_auth_mount, and that vault_role is bound to Pullplane's ServiceAccount and audience."
        return self._vault.log_in(mount, {"role": self._registry.vault_role, "jwt": jwt}, secret=jwt, fix=fix)

    def _log_in_by_approle(self, asked_at: datetime | None) -> Lease:
        """Vault locks an AppRole after a few failed logins, so a rejected one backs off."""
        role_id, secret_id = self._registry.vault_role_id, self._registry.vault_secret_id
        mount = self._registry.vault_auth_mount or "approle"
        attempts = Attempts(f"{self._vault.url}/{self._vault.namespace}/{mount}", Login(role_id, secret_id))
        with attempts.turn(asked_at) as last:
            if last:
                raise CloudError(CloudReason.KEYS_REJECTED, last.message)
            fix = "Check vault_auth_mount and vault_role_id, or give a new vault_secret_id."
            try:
                lease = self._vault.log_in(
                    mount, {"role_id": role_id, "secret_id": secret_id}, secret=secret_id, fix=fix
                )
            except CloudError as error:
                # A login that a person tries, as when saving, starts no wait.
                failed = error.reason == CloudReason.KEYS_REJECTED and asked_at is None
                wait = attempts.note(error.reason, error.message, failed=failed, retry_after=timedelta())
                raise CloudError(error.reason, wait.message if wait else error.message) from None
            attempts.clear()
        return lease

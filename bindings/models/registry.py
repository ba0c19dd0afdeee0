import json
from typing import Any

from django.db import models

from controlplane.models import Internal, Record
from controlplane.models.encrypted import EncryptedField

ACCOUNT_AUTH = "service_account"


class TokenType(models.TextChoices):
    BOUND = "bound"
    LONG_LIVED = "long_lived"


class Setting:
    """An attribute of Registry that is kept in one of its JSON columns. A default value is not stored."""

    def __init__(self, name: str, default: Any, *, secret: bool) -> None:
        self.name, self.default, self.secret = name, default, secret
        self.column = "secret_settings" if secret else "settings"

    def __get__(self, registry: "Registry | None", owner: type) -> Any:
        return self if registry is None else self._read(registry).get(self.name, self.default)

    def __set__(self, registry: "Registry", value: Any) -> None:
        # A new dict, because a draft is a shallow copy of the stored record and is compared with it.
        values = {**self._read(registry), self.name: value}
        if value == self.default:
            del values[self.name]
        setattr(registry, self.column, (json.dumps(values) if values else "") if self.secret else values)

    def _read(self, registry: "Registry") -> Any:
        return json.loads(registry.secret_settings or "{}") if self.secret else registry.settings


class Registry(Record):
    server = models.TextField(blank=True, help_text="host[:port][/path], as written in image names.")
    aliases = models.JSONField(default=list, blank=True, help_text="Further names for the same registry.")
    auth = models.CharField(max_length=16, default="password", help_text="Where the credential comes from.")
    check_credential = models.BooleanField(default=True, help_text="Check the credential against the registry.")
    check_image = models.TextField(blank=True, help_text="Also check that it can pull this image.")
    plain_http = models.BooleanField("plain HTTP", default=False, help_text="Reach the registry without TLS.")
    ca_bundle = models.TextField("CA bundle", blank=True, help_text="Certificates to trust for it, as PEM.")
    ignore_images = models.JSONField(
        default=list,
        db_default=[],
        blank=True,
        help_text="Its images that the scan does not judge. * matches anything.",
    )
    rollout = models.JSONField(
        default=list,
        db_default=[],
        blank=True,
        help_text="The stages of a new login, as a list of {cluster_selector: env=dev, wait: 10m or manual}.",
    )

    # The sources' fields, which are declared in bindings/sources. A field with no column of its own is a `Setting`.
    settings = models.JSONField(default=dict, db_default={}, editable=False)
    secret_settings = EncryptedField(blank=True, default="", db_default="", editable=False)
    username = models.TextField(blank=True)
    password = EncryptedField(blank=True)
    source_secret = models.TextField(blank=True)
    cluster = models.CharField(max_length=63, blank=True)
    services = models.JSONField(default=list, blank=True)
    token_type = models.CharField(max_length=16, default="bound")
    token_lifetime = models.CharField(max_length=40, default="1h")
    shared_repositories = models.JSONField(default=list, blank=True)
    push_accounts = models.JSONField(default=list, blank=True)
    role_arn = models.TextField(blank=True)
    access_key_id = models.TextField(blank=True)
    secret_access_key = EncryptedField(blank=True)

    # The last good login that the source fetched.
    fetched_username = models.TextField(blank=True, editable=False)
    fetched_password = EncryptedField(blank=True, editable=False)
    # Advances with each fetched login, so that a slow fetch cannot overwrite a newer one.
    fetch_count = models.PositiveIntegerField(default=0, editable=False)
    # The version of the source that was last checked.
    source_version = models.CharField(max_length=128, blank=True, editable=False)
    # What the source keeps between fetches, such as its token for Vault. Replace the dict; do not change it in place.
    source_session = Setting("source_session", {}, secret=True)
    # What the look-up of its Services found. None until one has succeeded.
    addresses = models.JSONField(null=True, editable=False)
    signing_certificate = models.TextField(blank=True, editable=False)
    signing_key = EncryptedField(blank=True, editable=False)
    # For a login that expires: when it does, when it is to be replaced, and how many attempts in a row have failed.
    expires_at = models.DateTimeField(null=True, editable=False)
    renew_at = models.DateTimeField(null=True, editable=False)
    failures = models.PositiveIntegerField(default=0, editable=False)
    verified = models.BooleanField(default=False, editable=False)
    checked_at = models.DateTimeField("last check", null=True, editable=False)
    due_at = models.DateTimeField(null=True, editable=False)
    # While its versions add to the status: that status, and the one of the last check. See `bindings.versions.status`.
    overlay = models.JSONField(default=dict, db_default={}, editable=False)

    class Meta(Record.Meta):
        verbose_name_plural = "registries"

    @property
    def found_addresses(self) -> list[str] | None:
        if self.addresses is None:
            return None
        return sorted({address for service in self.addresses.values() for address in service["addresses"]})


class LoginBackoff(Internal):
    """A login that is not to be sent again yet, by any record or process. See `bindings.sources.backoff`."""

    # A keyed hash of the address and the login.
    key = models.CharField(max_length=64, primary_key=True)
    # Failed logins in a row.
    failures = models.PositiveIntegerField()
    tried_at = models.DateTimeField()
    retry_at = models.DateTimeField()
    # The last answer, which stands in for a check until `retry_at`.
    reason = models.CharField(max_length=32)
    message = models.TextField()

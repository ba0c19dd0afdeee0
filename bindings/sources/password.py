"""`auth: password`: a login that is typed in, or taken from a Docker config or from a cluster's Secret."""

from collections.abc import Sequence
from typing import Any

from bindings.models import Registry
from bindings.registry.dockerconfig import Login, clean_login, read_docker_config, read_secret
from bindings.sources.base import DESTINATION, FetchFailed, Source, redirected
from bindings.sources.followed import SecretPath, fetch_secret
from controlplane.documents.times import parse_time
from controlplane.errors import InputError
from controlplane.models import Catalog
from controlplane.records.fields import Secret, Text
from controlplane.records.kinds import Draft

CONFIG_HELP = "In place of a user name and password: a Docker config, or a pull Secret, with an entry for server."
FROM_HELP = "Or cluster/namespace/name of a pull Secret, whose login for server is copied once. For superusers."


def validate_login(draft: Draft[Any], destination: Sequence[str]) -> None:
    """Checks and cleans the `username` and `password` of a Registry or a Harbor server."""
    record = draft.record
    field = "password" if record.username and ":" not in record.username else "username"
    try:
        if "password" in draft.secrets or not record.password:
            record.password = clean_login(record.username, record.password).password
        elif moved := redirected(draft, *destination):
            raise InputError(f"Changing {moved[0]} changes where the password is sent, so give it again.")
        else:
            clean_login(record.username, "stored")
    except InputError as error:
        draft.refuse(field, str(error))


class PasswordSource(Source):
    auth = "password"
    fields = (
        Text("username"),
        Secret("password", help_text="A password or an access token."),
        Secret("docker_config", multiline=True, limit=1_000_000, stored=False, help_text=CONFIG_HELP),
        Text("password_from", SecretPath.parse, help_text=FROM_HELP),
        Text("password_expires", parse_time, 40, help_text="The date on which the password ends, such as 2027-06-30."),
    )

    def validate(self, draft: Draft[Registry], catalog: Catalog) -> None:
        registry: Any = draft.record
        if registry.password_from:
            if not draft.actor.superuser and (draft.changed("password_from") or _copies(draft)):
                draft.forbid("password_from", "Only a superuser can copy a login from a cluster's Secret.")
            if draft.stored and not (registry.username or draft.secrets.get("password")):
                registry.username = draft.stored.username
            if _copies(draft):
                return
        if "docker_config" not in draft.secrets:
            validate_login(draft, DESTINATION)
        elif "password" in draft.secrets:
            draft.refuse_any_value("docker_config", "Give either this or a password, not both.")
        elif "docker_config" in draft.skipped:
            registry.username = draft.stored.username if draft.stored else registry.username
        else:
            try:
                login = read_docker_config(draft.secrets["docker_config"]).login_for(registry.server)
                registry.username, registry.password = login.username, login.password
            except InputError as error:
                draft.refuse("docker_config", str(error))

    def complete(self, draft: Draft[Registry], catalog: Catalog) -> None:
        registry: Any = draft.record
        if not _copies(draft):
            if registry.password_from and draft.changed("password_from") and not any(draft.secrets.values()):
                draft.warn("It has a login already, so password_from copies nothing. Give a password to change it.")
            return
        try:
            login = read_secret(fetch_secret(registry.password_from, catalog)).login_for(registry.server)
        except FetchFailed as failure:
            draft.refuse("password_from", failure.message)
        except InputError as error:
            draft.refuse("password_from", f"The Secret {registry.password_from}: {error}")
        else:
            if registry.username not in ("", login.username):
                draft.refuse("username", f"The Secret {registry.password_from} has another user name. Leave this out.")
            registry.username, registry.password = login.username, login.password

    def error_field(self, draft: Draft[Registry]) -> str:
        registry: Any = draft.record
        copied = registry.password_from and not any(draft.secrets.values()) and draft.changed("password")
        return "password_from" if copied else super().error_field(draft)

    def login(self, registry: Registry) -> Login | None:
        return Login(registry.username, registry.password)

    def holding(self, registry: Registry, login: Login) -> dict[str, Any]:
        return {"username": login.username, "password": login.password}

    def prepare(self, draft: Draft[Registry]) -> None:
        registry: Any = draft.record
        if draft.stored and registry.password_expires and draft.changed("password", "password_expires") == ["password"]:
            draft.warn(f"password_expires is still {registry.password_expires}. Check that it fits the new password.")


def _copies(draft: Draft[Any]) -> bool:
    """Whether the login is still to be taken from `password_from`."""
    given = draft.record.password or "docker_config" in draft.secrets or (draft.stored and draft.stored.password)
    return bool(draft.record.password_from) and not given

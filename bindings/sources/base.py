"""A source says where a Registry's login comes from. The API, manifests and the form follow from its fields."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from bindings.models import Registry
from bindings.registry.addresses import canonical
from bindings.registry.dockerconfig import Login
from controlplane.engine.feeds import Feed
from controlplane.kube import Observed
from controlplane.models import Catalog, Cluster
from controlplane.records.fields import Field, Secret
from controlplane.records.kinds import Draft, Referent

# Changing one of these fields changes where a stored secret is sent, or who can read it on the way.
DESTINATION = ("server", "aliases", "plain_http", "ca_bundle")


def redirected(draft: Draft[Any], *names: str) -> list[str]:
    """As `draft.changed`, but a move between Docker Hub's hosts is no change: the login goes to the same registry."""

    def places(record: Any, name: str) -> set[str]:
        return set(map(canonical, [getattr(record, "server", ""), *(record.aliases if name == "aliases" else ())]))

    return [
        name
        for name in draft.changed(*names)
        if not (draft.stored and name in ("server", "aliases"))
        or places(draft.stored, name) != places(draft.record, name)
    ]


@dataclass(frozen=True)
class Fetched:
    login: Login
    # Must change whenever the login does. A version that was already checked waits for the next scheduled check.
    version: str = ""
    expires_at: datetime | None = None


class FetchFailed(Exception):
    def __init__(self, reason: str, message: str, *, final: bool = False, field: str = "") -> None:
        """`final` means that retrying will not help, so saving is refused: on `field`, or else on `error_field`."""
        super().__init__(message)
        self.field = field
        self.final = final
        self.reason = reason
        self.message = message


class Source:
    # At most 16 characters.
    auth: str
    # Each becomes an attribute of Registry. A bare name uses a field that another source or RegistryKind declares.
    fields: Sequence[Field | str]
    # The order of the declared fields in the admin's form, if it differs from the order of `fields`.
    form: Sequence[str] = ()
    # These four select the life cycle: see `chores.life_cycle_of`. With none set, the record holds the login.
    fetches = False  # `fetch` reads the login from elsewhere.
    scheduled = False  # It is fetched only at each check and when a person asks, not at each run of the chores.
    issues = False  # Each fetch also creates a new login, with an `expires_at`.
    per_account = False  # Each ServiceAccount logs in as itself, so there is no shared login.

    @property
    def versioned(self) -> bool:
        """Whether its logins are numbered and staged. Short-lived tokens keep their own rotation."""
        return not (self.issues or self.per_account)

    @property
    def names(self) -> list[str]:
        return [spec if isinstance(spec, str) else spec.name for spec in self.fields]

    @property
    def declared(self) -> list[Field]:
        return [spec for spec in self.fields if not isinstance(spec, str)]

    def validate(self, draft: Draft[Registry], catalog: Catalog) -> None:
        """Checks the fields together, without the network."""
        raise NotImplementedError

    def complete(self, draft: Draft[Registry], catalog: Catalog) -> None:
        """Fills in what a valid record takes from outside once, when it is saved. It may refuse the draft."""

    def prepare(self, draft: Draft[Registry]) -> None:
        """Generates whatever a valid record needs before it is saved."""

    def error_field(self, draft: Draft[Registry]) -> str:
        """Where a failed fetch or check is reported: on the secret just given, else the first secret or field."""
        secrets = [spec.name for spec in self.declared if isinstance(spec, Secret)]
        return [*(name for name in secrets if name in draft.secrets), *secrets, *self.names][0]

    def login(self, registry: Registry) -> Login | None:
        """The login that goes into Secrets now. Must not use the network."""
        return Login(registry.fetched_username, registry.fetched_password) if registry.fetched_password else None

    def holding(self, registry: Registry, login: Login) -> dict[str, Any]:
        """The attributes that make `login` return this one, for a rollback."""
        return {"fetched_username": login.username, "fetched_password": login.password}

    def fetch(self, registry: Registry, catalog: Catalog) -> Fetched:
        """Gets the login from outside, or raises FetchFailed. What it puts in `registry.source_session` is kept."""
        raise NotImplementedError

    def poll(self, registry: Registry, catalog: Catalog, asked_at: datetime | None) -> Fetched:
        """`fetch`, for a source whose own login must back off. `asked_at` is as for `Attempts.turn`."""
        return self.fetch(registry, catalog)

    def referents(self, registry: Registry) -> Iterable[Referent]:
        """The records that this source's fields name, besides those in a `Reference`. They cannot be deleted."""
        return ()

    def triggers(self, cluster: Cluster, catalog: Catalog) -> Iterable[Feed[Observed]]:
        """The objects to watch in a cluster. A change to one of them runs the chores at once."""
        return ()

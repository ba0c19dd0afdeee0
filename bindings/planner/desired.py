"""The desired state: a binding as it bears on one cluster, and the Secrets that it wants in one namespace."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

from bindings.models.binding import AccountList
from bindings.models.states import TargetReason
from bindings.planner.coverage import Coverage
from bindings.planner.known import KnownLogins, Registries
from bindings.planner.observed import (
    BINDING,
    MOUNTABLE,
    Account,
    LoginDigest,
    NamespaceState,
    TargetKey,
    digest_logins,
    digest_of_data,
)
from bindings.registry.dockerconfig import Login
from bindings.shapes import SHAPES, Shape
from controlplane.engine.feeds import Feed
from controlplane.engine.plan import Failure
from controlplane.engine.writer import ObjectChange
from controlplane.kube import Observed, Patterns, digest_of, marks
from controlplane.records.drafts import STAND_IN

# Lists the labels and annotations that came from the binding or its shape, so that one which is dropped is taken off.
MANAGED_KEYS = "pullplane/managed-keys"


@dataclass(frozen=True)
class Content:
    """The data to write. Thousands of changes share one of these."""

    # A merge patch that sets the data.
    patch: dict[str, Any] = field(repr=False)
    digest: bytes = field(repr=False)
    servers: frozenset[str]
    logins: frozenset[LoginDigest] = field(repr=False)
    by_server: Mapping[str, Login] = field(repr=False)
    # The labels and annotations that its shape needs.
    marks: Mapping[str, Mapping[str, str]]

    @classmethod
    def of(cls, shape: Shape, logins: Mapping[str, Login], kept_keys: Mapping[str, str] | None = None) -> Self:
        logins = shape.fit(logins)
        data = shape.render_keeping(logins, kept_keys) if kept_keys else shape.render(logins)
        digest, its_marks = digest_of_data(shape, data), shape.marks(list(logins))
        return cls({"data": data}, digest, frozenset(logins), digest_logins(logins), logins, its_marks)

    @cached_property
    def unread(self) -> frozenset[LoginDigest]:
        """For a dry run: the logins whose password is a placeholder."""
        return frozenset(one for one in self.logins if self.by_server[one.server].password == STAND_IN)


@dataclass(frozen=True)
class Unavailable:
    """Why there is nothing to write. The Secret that was written before stays, unless it is `withdrawn`."""

    reason: TargetReason
    message: str
    # Nothing has failed: the target waits.
    waiting: bool = False
    # This same pass mints the credential that is missing.
    minting: bool = False
    withdrawn: bool = False


def content_for(shape: Shape, logins: Mapping[str, Login]) -> Content | Unavailable:
    """Saving refuses too many logins. A Secret under a former name can still have a shape with no room for them."""
    if shape.one_login and len(set(logins.values())) > 1:
        message = f"A Secret of secret_type {shape.name} holds one login. Use a binding for each."
        return Unavailable(TargetReason.TOO_MANY_LOGINS, message)
    return Content.of(shape, logins)


@dataclass(frozen=True, slots=True, kw_only=True)
class MintingWrite(ObjectChange):
    """A write that gets its credential only when it is applied. The diff fills in its subject."""

    # A scheduled renewal, as against a repair. Only repairs count as a fight with another controller.
    routine: bool = False


class WantedSecret(NamedTuple):
    binding: "Binding"
    name: str
    shape: Shape
    # The one account that it is for, or "" if the binding's accounts share it.
    account: str = ""
    # Seconds since the epoch, once the binding's `when` has stopped holding.
    lingers_until: float = 0
    # It has the binding's former name, and is kept until the Secret of this new name is delivered.
    renamed_to: str = ""

    # The rest is filled in by the binding's supply.
    content: Content | Unavailable | MintingWrite | None = None
    # The ids of the minted credentials that it needs.
    credentials: frozenset[str] = frozenset()
    # Why a login in the content does not work. The Secret is still written, for the sake of its other logins.
    fault: Failure | None = None
    renew_at: datetime | None = None
    # The companion Secret that must stay with it, and whether its account lists it under `secrets` as well.
    companion: str = ""
    mountable: bool = False

    @property
    def key(self) -> TargetKey:
        return self.binding.name, self.name

    @property
    def references(self) -> list[str]:
        """What its accounts must list, as keys of our annotation of links."""
        lists = self.binding.link_as
        pull = [self.name] if self.shape.pulls and AccountList.PULL in lists else []
        return [*pull, MOUNTABLE + self.name] if self.mountable or AccountList.MOUNTABLE in lists else pull

    def creates(self, account: str) -> bool:
        return self.account in ("", account) and self.binding.creates(account)

    def inherits(self, account: str) -> bool:
        """Whether an account that another binding created passes to this one. For a token, a glob's match will do."""
        return self.creates(account) or (self.account == account != "default" and self.binding.create_accounts)


@dataclass(frozen=True)
class Supply:
    """Fills a binding's Secrets with its registries' logins. Subclasses add Harbor robots or account tokens."""

    # By server.
    logins: Mapping[str, Login] | Unavailable = field(default_factory=dict, repr=False)
    per_account: ClassVar[bool] = False

    @property
    def renewal_period(self) -> timedelta | None:
        """How often each Secret must be given a new credential, if ever."""
        return None

    def fill(self, wanted: WantedSecret, state: NamespaceState, now: datetime) -> WantedSecret:
        if isinstance(self.logins, Unavailable):
            return wanted._replace(content=self.logins)
        if wanted.shape not in self._rendered:
            self._rendered[wanted.shape] = content_for(wanted.shape, self.logins)
        return wanted._replace(content=self._rendered[wanted.shape])

    def holds_revoked(self, binding: "Binding", state: NamespaceState) -> bool:
        """Whether the binding's Secrets in this namespace still have a minted credential that was revoked."""
        return False

    @cached_property
    def _rendered(self) -> dict[Any, Content | Unavailable]:
        return {}


@dataclass(frozen=True)
class Binding:
    name: str
    # None for a binding with no row: one that is being previewed, or that only a tombstone remembers.
    id: int | None = None

    # The facts that decide its disposition.
    deleted: bool = False
    cluster_deleted: bool = False
    orphaned: bool = False
    suspended: bool = False
    # It is suspended, and a revocation may be unfinished in this cluster.
    revoking: bool = False
    selects_cluster: bool = True
    coverage: Coverage = field(default_factory=Coverage)
    # Its team has this cluster, and at least one of the binding's sources.
    granted: bool = True
    # It names a Registry that its team has lost.
    lost_registry: bool = False
    # The ids of its minted credentials whose grant the team has lost.
    forfeited: frozenset[str] = frozenset()
    when: Feed[Observed] | None = None
    linger: timedelta = timedelta(0)

    # What it delivers. A binding that delivers nothing here leaves these out, so that editing them expires no plan.
    revision: int = 0
    installation: str = ""
    supply: Supply = field(default_factory=Supply)
    registries: Registries = ()
    known: KnownLogins = field(default_factory=KnownLogins)
    # A minted credential is being replaced, so a write to its Secrets is no sign of a fight.
    rotating: bool = False
    accounts: Patterns = field(default_factory=Patterns)
    create_accounts: bool = False
    link_as: tuple[str, ...] = (AccountList.PULL,)
    secret_name: str = ""
    shape: Shape = SHAPES["dockerconfigjson"]
    extra_labels: Mapping[str, str] = field(default_factory=dict)
    extra_annotations: Mapping[str, str] = field(default_factory=dict)
    adopt: bool = False
    # The UIDs of single Secrets that someone has asked it to adopt.
    adoptions: frozenset[str] = frozenset()

    @property
    def serves_pulls(self) -> bool:
        return self.shape.pulls and AccountList.PULL in self.link_as

    def secret_names(self, accounts: Mapping[str, Account]) -> list[tuple[str, str]]:
        """Each Secret that it wants, with its account. An account that is named in full counts before it exists."""
        if not self.supply.per_account:
            return [(self.secret_name, "")]
        linked = {name for name, account in accounts.items() if self.links(account)}
        return [(self.secret_for(name), name) for name in sorted(linked | (self.accounts.names - accounts.keys()))]

    def secret_for(self, account: str) -> str:
        return per_account_name(self.secret_name, account) if self.supply.per_account else self.secret_name

    def holds_revoked_login(self, state: NamespaceState) -> bool:
        held = state.held_by(self.name) if self.known.revoked else ()
        return any(self.known.any_revoked(found.contents.logins) for found in held)

    def adopts(self, found: Observed) -> bool:
        return self.adopt or found.uid in self.adoptions

    def creates(self, account: str) -> bool:
        # Kubernetes makes `default` itself, a moment after the namespace.
        return self.create_accounts and account != "default" and account in self.accounts.names

    def links(self, account: Account) -> bool:
        return not account.ignored and self.accounts.matches(account.name)

    @cached_property
    def ownership(self) -> dict[str, str]:
        return marks.ownership(self.installation, BINDING, self.name)

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The labels and annotations of each of its Secrets, if their shape needs none."""
        return self.metadata_with({})

    def metadata_with(self, of_shape: Mapping[str, Mapping[str, str]]) -> dict[str, Any]:
        labels = {**of_shape.get("labels", {}), **self.extra_labels}
        annotations = {**of_shape.get("annotations", {}), **self.extra_annotations}
        if labels or annotations:
            annotations[MANAGED_KEYS] = json.dumps({"labels": sorted(labels), "annotations": sorted(annotations)})
        return {"labels": labels | self.ownership, "annotations": annotations}


def per_account_name(secret_name: str, account: str) -> str:
    name = f"{secret_name}-{account}"
    return name if len(name) <= 253 else f"{name[:240].rstrip('.')}-{digest_of(name).hex()[:12]}"

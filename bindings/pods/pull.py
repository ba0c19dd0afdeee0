"""What is known about one pull: who asks, the pod or account, its Secrets, and the bindings around it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from bindings.models import PullSecretBinding, State, Target
from bindings.planner.observed import feeds_for
from bindings.pods.context import ClusterContext
from bindings.pods.keys import secret_name_of
from bindings.pods.objects import Pod
from bindings.pods.policies import exempt_account
from bindings.pods.reasons import Outcome
from bindings.pods.secrets import Logins
from bindings.records.bindings import BINDINGS
from bindings.records.registries import REGISTRIES
from bindings.scope.shaping import serves_pulls
from bindings.shapes import SHAPES
from controlplane.access.actor import Actor
from controlplane.engine.namespaces import Namespace
from controlplane.kube import Patterns
from controlplane.kube.client import Json
from controlplane.models import Catalog, Cluster, Team

MAX_REFERENCES = 50


class PodAccount(NamedTuple):
    """A ServiceAccount, as it affects a new pod."""

    references: tuple[str, ...]
    ignored: bool
    # Our admission policies add nothing to its pods.
    exempt: bool
    # The names in its `secrets`, which no pull uses.
    mountable: tuple[str, ...] = ()


def read_account(installation: str, raw: Json) -> PodAccount:
    account = feeds_for(installation).accounts.parse(raw)
    assert account
    mountable = tuple(entry.get("name", "") for entry in account.mountable)
    return PodAccount(account.references, account.ignored, exempt_account(raw) is not None, mountable)


@dataclass(frozen=True)
class Viewer:
    """Which records an answer may name. None is all."""

    teams: Collection[str] | None = None
    registries: Collection[str] | None = None

    @classmethod
    def of(cls, actor: Actor) -> "Viewer":
        member = cls.member_of(actor.teams.values())
        return cls(
            None if BINDINGS.is_staff(actor, "view") else member.teams,
            None if REGISTRIES.is_staff(actor, "view") else member.registries,
        )

    @classmethod
    def member_of(cls, teams: Collection[Team]) -> "Viewer":
        return cls({team.name for team in teams}, {name for team in teams for name in team.registries})

    def sees_registry(self, name: str) -> bool:
        return self.registries is None or name in self.registries


@dataclass
class Pull:
    """For a pod that exists, or else for a new one, whose template lists `own_references`."""

    context: ClusterContext
    viewer: Viewer
    namespace: Namespace
    account_name: str
    account: PodAccount | None
    pod: Pod | None = None
    own_references: tuple[str, ...] = ()
    _uncovered: dict[int, str] = field(default_factory=dict, repr=False)

    @property
    def catalog(self) -> Catalog:
        return self.context.catalog

    @property
    def cluster(self) -> Cluster:
        return self.context.cluster

    @property
    def has_own_list(self) -> bool:
        return self.pod.has_own_list if self.pod else bool(self.own_references)

    @cached_property
    def references(self) -> tuple[str, ...]:
        """For a pod that does not exist yet: what it would be created with."""
        if self.pod:
            return self.pod.references[:MAX_REFERENCES]
        added = [
            secret_name_of(binding, self.account_name, self.catalog)
            for binding in (() if self.account and self.account.exempt else self.context.with_policy)
            if not self.why_uncovered(binding) and not self.why_unlinked(binding)
            if not (target := self.target_of(binding)) or target.state != State.CONFLICT
        ]
        listed = self.own_references or (self.account.references if self.account else ())
        return tuple(dict.fromkeys([*listed, *added]))[:MAX_REFERENCES]

    def logins(self, name: str) -> Logins | Outcome:
        return self.context.secrets.get(self.namespace.name, name).logins

    def is_foreign(self, name: str, target: Target | None) -> bool:
        """Whether the Secret exists, and has neither our mark nor the UID that we recorded."""
        found = self.context.secrets.get(self.namespace.name, name)
        if not found.uid or (target and target.secret_uid == found.uid):
            return False
        return found.installation != self.catalog.installation

    def label(self, binding: PullSecretBinding) -> str:
        return f"binding {binding.name}" if self.may_see(binding) else "platform team's binding"

    def may_see(self, binding: PullSecretBinding) -> bool:
        return self.viewer.teams is None or binding.team in self.viewer.teams

    def why_uncovered(self, binding: PullSecretBinding) -> str:
        if binding.pk not in self._uncovered:
            self._uncovered[binding.pk] = self.context.why_uncovered(binding, self.namespace)
        return self._uncovered[binding.pk]

    def may_use(self, binding: PullSecretBinding) -> bool:
        """A binding that gives pods no Secret bears on a pull only if the pod names a usable one of its own accord."""
        if serves_pulls(binding):
            return True
        secret = secret_name_of(binding, self.account_name, self.catalog)
        return SHAPES[binding.secret_type].pulls and secret in self.references

    def is_named_by(self, binding: PullSecretBinding) -> bool:
        return Patterns.of(binding.service_accounts).matches(self.account_name)

    def why_unlinked(self, binding: PullSecretBinding) -> str:
        if not self.is_named_by(binding):
            return "it is not in service_accounts"
        return "it has opted out with pullplane/ignore" if self.account and self.account.ignored else ""

    def target_of(self, binding: PullSecretBinding) -> Target | None:
        secret = secret_name_of(binding, self.account_name, self.catalog)
        return self.context.targets.get((binding.pk, self.namespace.name, secret))

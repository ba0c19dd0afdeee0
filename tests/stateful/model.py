"""The rules of docs/architecture.md, records.md, self-service.md and harbor.md, with none of the product's code."""

from dataclasses import dataclass, field
from enum import Enum, auto

from tests.stateful.logins import Logins
from tests.stateful.snapshot import ACCOUNTS, NAMESPACES, PROJECTS, REGISTRIES, TOKENS, Link, Place, Secret

CLUSTER = "main"
TEAM = "shop"
GRANTS = (CLUSTER, *NAMESPACES, *REGISTRIES, TOKENS, *PROJECTS)


class Fate(Enum):
    """What a sync does with one binding's Secrets and links in one namespace."""

    DELIVER = auto()
    HOLD = auto()
    REMOVE = auto()
    RELEASE = auto()


@dataclass(frozen=True)
class Binding:
    name: str
    secret_name: str
    sources: tuple[str, ...]
    namespaces: tuple[str, ...] = ("*",)
    accounts: tuple[str, ...] = ("default",)
    adopt: bool = False
    suspended: bool = False
    # REMOVE or RELEASE once it is deleted. It stays in the model, as its tombstone does in the database.
    deletion: Fate | None = None

    @property
    def of_team(self):
        return self.name.startswith(f"{TEAM}-")

    @property
    def per_account(self):
        return TOKENS in self.sources

    @property
    def wanted(self):
        """Secret name -> the accounts to link it to."""
        accounts = ACCOUNTS if "*" in self.accounts else self.accounts
        if self.per_account:
            return {f"{self.secret_name}-{account}": (account,) for account in accounts}
        return {self.secret_name: accounts}

    def successor_of(self, former_name):
        return f"{self.secret_name}-{former_name.rpartition('-')[2]}" if self.per_account else self.secret_name


@dataclass
class Records:
    """What the database knows. Restoring a backup takes all of it back."""

    bindings: dict[str, Binding] = field(default_factory=dict)
    logins: dict[str, Logins] = field(default_factory=lambda: {name: Logins(f"{name}-0") for name in REGISTRIES})
    grants: set[str] = field(default_factory=lambda: set(GRANTS))
    cluster_suspended: bool = False
    # The robots and tokens that were asked to be replaced, and those of them that must also stop working.
    rotated: set[str] = field(default_factory=set)
    revoked: set[str] = field(default_factory=set)
    # The robots that it minted and still answers for.
    robots: set[str] = field(default_factory=set)
    # Place -> the binding that delivered a Secret there, and that Secret.
    delivered: dict[Place, tuple[str, Secret]] = field(default_factory=dict)

    @property
    def revoked_logins(self):
        return {password for logins in self.logins.values() for password in logins.revoked}

    def holds_lost_credential(self, binding, secrets):
        """One that was revoked, or that the binding's team is no longer granted."""
        credentials = [pair for secret in secrets for pair in secret.credentials.items()]
        registries = set(binding.sources) - set(PROJECTS)
        granted = self.allows(binding, *registries, *(source for source, _ in credentials))
        return not granted or any(credential in self.revoked_logins for _, credential in credentials)

    def allows(self, binding, *names):
        return not binding.of_team or self.grants.issuperset(names)

    def sources_of(self, binding):
        return {source for source in binding.sources if self.allows(binding, source)}

    def holder(self, place, secret):
        """A Secret is a binding's by the UID that was recorded, or else by its labels."""
        name, recorded = self.delivered.get(place, ("", None))
        return self.bindings.get(name if recorded and recorded.uid == secret.uid else secret.label)

    def tokens_of(self, binding, namespaces=NAMESPACES):
        """The tokens last delivered, even if someone has deleted their Secrets since."""
        return {
            secret.credentials[TOKENS]
            for place, (name, secret) in self.delivered.items()
            if binding.per_account and name == binding.name and place.namespace in namespaces
        }


@dataclass
class Expected:
    """What a sync must leave behind. Every other Secret and link must be gone."""

    # The Secrets that hold the present credentials of a binding.
    current: dict[Place, Binding] = field(default_factory=dict)
    # Those of `current` that keep a binding's old `secret_name`, because its new one cannot be served.
    former: set[Place] = field(default_factory=set)
    # Those with a name that their binding does not want, and that it has no record of, as after a restore. They stay
    # as they are until the binding's own name can be served.
    unrecorded: set[Place] = field(default_factory=set)
    foreign: set[Place] = field(default_factory=set)
    suspended: set[Place] = field(default_factory=set)
    released: set[Place] = field(default_factory=set)
    links: set[Link] = field(default_factory=set)
    # The links on which the rules are silent.
    optional_links: set[Link] = field(default_factory=set)
    # (binding, place) -> the state of the target.
    targets: dict[tuple[str, Place], str] = field(default_factory=dict)
    # (binding, namespace) -> its fate.
    fates: dict[tuple[str, str], Fate] = field(default_factory=dict)


@dataclass
class Model:
    records: Records = field(default_factory=Records)
    # The next two are marks in the cluster, which a restore does not take back.
    # Link -> the binding that added it.
    our_links: dict[Link, str] = field(default_factory=dict)
    # The UIDs of the Secrets that were adopted, and whose links came with them.
    adopted: set[str] = field(default_factory=set)

    def expect(self, before, after):
        """`after` only settles which of several equal rivals gets a name, which the rules leave open."""
        records, expected = self.records, Expected()
        holders = {place: records.holder(place, secret) for place, secret in before.secrets.items()}
        claims = {}
        # Platform bindings come first, since the fate of a team's binding depends on their claims.
        for binding in sorted(records.bindings.values(), key=lambda binding: binding.of_team):
            for namespace in NAMESPACES:
                held = {p: s for p, s in before.secrets.items() if p.namespace == namespace and holders[p] == binding}
                fate = expected.fates[binding.name, namespace] = self._fate(binding, namespace, held, claims)
                for name in binding.wanted if fate is Fate.DELIVER else ():
                    claims.setdefault(Place(namespace, name), []).append(binding)

        # A binding whose new name is taken goes on wanting its former one, which can block another rename in turn.
        former = {}
        while True:
            self._settle(expected, claims, former, before, after)
            blocked = (place for place in holders if place not in former and self._stays(expected, place, before))
            if not (more := {place: holders[place] for place in blocked if self._is_recorded(place, before)}):
                break
            former |= more
            for place, holder in more.items():
                claims.setdefault(place, []).append(holder)

        for place, holder in holders.items():
            if place not in expected.current:
                self._expect_unclaimed(expected, place, holder, before)
        for link in before.links:
            self._expect_link(expected, link, before)
        return expected

    def _settle(self, expected, claims, former, before, after):
        expected.current, expected.targets = {}, {}
        expected.former, expected.links, expected.optional_links = set(), set(), set()
        for place, rivals in claims.items():
            entitled = self._entitled(place, rivals, before.secrets.get(place), expected.fates)
            label = after.secrets[place].label if place in after.secrets else ""
            winner = next((b for b in entitled if (b.name if b else "") == label), entitled[0])
            if winner:
                expected.current[place] = winner
            if winner and winner == former.get(place):
                expected.former.add(place)
                accounts = winner.wanted[winner.successor_of(place.name)]
                expected.optional_links |= {Link(place, account) for account in accounts}
            elif winner:
                expected.links |= {Link(place, account) for account in winner.wanted[place.name]}
            # A suspended binding is served only for a revocation, and nothing keeps its Secret current afterwards.
            served = "waiting" if winner and winner.suspended else "ready"
            asking = (binding for binding in rivals if binding != former.get(place))
            expected.targets |= {(b.name, place): served if b == winner else "conflict" for b in asking}

    def _stays(self, expected, place, before):
        """Whether the Secret has a former name, and the one that should replace it is in conflict."""
        records = self.records
        holder = records.holder(place, before.secrets[place])
        if (
            not holder
            or expected.fates[holder.name, place.namespace] is not Fate.DELIVER
            or place.name in holder.wanted
        ):
            return False
        held = [
            s for p, s in before.secrets.items() if p.namespace == place.namespace and records.holder(p, s) == holder
        ]
        successor = Place(place.namespace, holder.successor_of(place.name))
        blocked = expected.targets.get((holder.name, successor)) == "conflict"
        return blocked and not records.holds_lost_credential(holder, held)

    def _is_recorded(self, place, before):
        return place in self.records.delivered and self.records.delivered[place][1].uid == before.secrets[place].uid

    def _fate(self, binding, namespace, held, claims):
        records = self.records
        if records.cluster_suspended:
            return Fate.HOLD
        if binding.deletion:
            return binding.deletion
        if not records.allows(binding, CLUSTER, namespace):
            return Fate.REMOVE
        credentials = [pair for secret in held.values() for pair in secret.credentials.items()]
        in_use = {credential for _, credential in credentials} | records.tokens_of(binding, [namespace])
        if binding.suspended and in_use.isdisjoint(records.revoked | records.revoked_logins):
            if records.holds_lost_credential(binding, held.values()):
                return Fate.REMOVE
            platform_wants = any(not rival.of_team for place in held for rival in claims.get(place, ()))
            return Fate.REMOVE if binding.of_team and platform_wants else Fate.HOLD
        covered = "*" in binding.namespaces or namespace in binding.namespaces
        return Fate.DELIVER if covered and records.sources_of(binding) else Fate.REMOVE

    def _entitled(self, place, rivals, secret, fates):
        """The rivals of which any one may get the name. None among them means that nobody need get it."""
        records = self.records
        rivals = [binding for binding in rivals if not binding.of_team] or rivals
        if secret is None:
            # A suspended platform binding keeps its name even if its Secret has been deleted.
            last = records.bindings.get(records.delivered.get(place, ("", None))[0])
            reserved = last and not last.of_team and fates[last.name, place.namespace] is Fate.HOLD
            return [None] if reserved else rivals
        holder = records.holder(place, secret)
        fate = fates[holder.name, place.namespace] if holder else None
        if fate is Fate.HOLD:
            return [None]
        if fate in (Fate.DELIVER, Fate.REMOVE):
            return [holder] if holder in rivals else rivals
        return [b if self._keeps_every_host(b, secret) else None for b in rivals if b.adopt] or [None]

    def _keeps_every_host(self, binding, secret):
        keys = self.keys_for(binding)
        return all(key in keys or key.partition("/")[0] in keys for key in secret.keys)

    def keys_for(self, binding):
        sources = self.records.sources_of(binding)
        projects = sources.intersection(PROJECTS)
        return sources - projects | {f"harbor/{project}" if len(projects) > 1 else "harbor" for project in projects}

    def _expect_unclaimed(self, expected, place, holder, before):
        fate = expected.fates[holder.name, place.namespace] if holder else None
        if fate is None:
            expected.foreign.add(place)
        elif fate is Fate.HOLD:
            expected.suspended.add(place)
        elif fate is Fate.RELEASE:
            expected.released.add(place)
        elif not holder.per_account and self._stays(expected, place, before):
            expected.unrecorded.add(place)

    def _expect_link(self, expected, link, before):
        owner = self.records.bindings.get(self.our_links.get(link))
        fate = expected.fates[owner.name, link.place.namespace] if owner else None
        if fate in (None, Fate.HOLD, Fate.RELEASE) or link.place in expected.unrecorded:
            expected.links.add(link)
        elif link.place in expected.former and expected.current[link.place] == owner:
            # Pods go on pulling through the old name, as long as their account is still wanted.
            (expected.links if link in expected.optional_links else expected.optional_links).add(link)
        elif link.place not in before.secrets and link.place not in expected.current:
            blocked = (expected.targets.get((owner.name, Place(link.place.namespace, name))) for name in owner.wanted)
            if "conflict" in blocked:
                expected.optional_links.add(link)

    def advance(self, before, after, expected):
        """Remember what a sync that was found right has made ours, and what it has given up."""
        records = self.records

        def fate(name, place):
            return expected.fates.get((name, place.namespace))

        for place, secret in before.secrets.items():
            holder = records.holder(place, secret)
            if holder is None or fate(holder.name, place) is Fate.RELEASE:
                if place in expected.current:
                    self.adopted.add(secret.uid)
                elif holder:
                    self.adopted.discard(secret.uid)
        self.our_links = {
            link: name
            for link, name in self.our_links.items()
            if link in after.links and fate(name, link.place) is not Fate.RELEASE
        }
        for link in after.links:
            if binding := expected.current.get(link.place):
                wanted = link.account in binding.wanted.get(link.place.name, ())
                inherited = link in self.our_links or after.secrets[link.place].uid in self.adopted
                if link not in before.links or (wanted and inherited):
                    self.our_links[link] = binding.name
        records.delivered = {p: made for p, made in records.delivered.items() if fate(made[0], p) is Fate.HOLD}
        records.delivered |= {p: (binding.name, after.secrets[p]) for p, binding in expected.current.items()}
        records.robots |= after.robots.keys() - before.robots.keys()
        for (name, _), binding_fate in expected.fates.items():
            if binding_fate is Fate.RELEASE:
                records.robots -= after.robots_of(name)

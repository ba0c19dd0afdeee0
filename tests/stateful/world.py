"""A new installation with its own namespaces and Harbor projects, and the model that is kept in step with it."""

from dataclasses import replace
from itertools import count

from django.core.management import call_command

from controlplane.models import Installation
from tests.stateful.invariants import Sync, violations
from tests.stateful.logins import STAGE
from tests.stateful.model import CLUSTER, TEAM, Fate, Model
from tests.stateful.snapshot import NAMESPACES, PROJECTS, REGISTRIES, TOKENS, Place, Snapshot
from tests.support.harbor import Harbor
from tests.support.kube import Kube
from tests.support.product import registry
from tests.support.token_registry import account_registry

# The two refusals that a team's binding meets in the ordinary course of things.
REFUSALS = ("has no grant for", "The platform team uses the Secret name")


class Inapplicable(Exception):
    """The operation makes no sense in the present state, and has changed nothing."""


def require(condition):
    if not condition:
        raise Inapplicable


class World:
    def __init__(self, pullplane, control_plane, kubeconfig, harbor, servers):
        self.pullplane, self.model, self.servers = pullplane, Model(), servers
        self.kube = Kube(control_plane)
        self.harbor = Harbor(harbor.url, harbor.login, self.kube.prefix)
        self.serial = count(1)
        # The rows of the database, and the model's records at that moment.
        self.backup = None

        call_command("flush", interactive=False)
        Installation.objects.all().delete()
        Installation.ensure()
        for namespace in NAMESPACES:
            self.create_namespace(namespace)
        for project in PROJECTS:
            self.harbor.create_robot(self.harbor.project(project), "someone-elses")
        # A rollout ends by itself once no cluster waits. No binding selects this one, and it never answers.
        nowhere = kubeconfig.replace(control_plane.url, f"https://{servers[TOKENS]}")
        pullplane.apply(
            {"kind": "Cluster", "name": CLUSTER, "kubeconfig": kubeconfig, "labels": {"env": STAGE}},
            {"kind": "Cluster", "name": "last", "kubeconfig": nowhere, "suspended": True},
            account_registry(TOKENS, server=servers[TOKENS]),
            self.harbor.record(),
            *map(self.registry_document, REGISTRIES),
            self.team_document(),
        )

    @property
    def records(self):
        return self.model.records

    def snapshot(self):
        return Snapshot.take(self.kube, self.harbor, self.servers)

    def create_namespace(self, namespace):
        self.kube.create_account(self.kube.namespace(namespace), "builder")

    # Records

    def registry_document(self, name, password=None):
        logins = self.records.logins[name]
        stages = [{"cluster_selector": f"env={stage}", "wait": "manual"} for stage in logins.stages]
        return registry(name, password or logins.head, server=self.servers[name], rollout=stages)

    def team_document(self):
        granted = sorted(self.records.grants)
        return {
            "kind": "Team",
            "name": TEAM,
            "clusters": [name for name in granted if name == CLUSTER],
            "namespaces": [self.kube.name(name) for name in granted if name in NAMESPACES],
            "registries": [name for name in granted if name in (*REGISTRIES, TOKENS)],
            "harbor_projects": [f"harbor/{self.harbor.name(name)}" for name in granted if name in PROJECTS],
        }

    def binding_document(self, binding):
        projects = [self.harbor.name(source) for source in binding.sources if source in PROJECTS]
        return {
            "kind": "PullSecretBinding",
            "name": binding.name,
            "clusters": [CLUSTER],
            "secret_name": binding.secret_name,
            "registries": [source for source in binding.sources if source not in PROJECTS],
            "namespaces": [self.kube.name(pattern) for pattern in binding.namespaces],
            "service_accounts": binding.accounts,
            "adopt": binding.adopt,
            "suspended": binding.suspended,
            **({"harbor_server": "harbor", "harbor_projects": projects, "overlap": "0s"} if projects else {}),
            **({"team": TEAM} if binding.of_team else {}),
        }

    def listed(self):
        return {binding["name"] for binding in self.pullplane.get("bindings")}

    def binding(self, name):
        found = self.records.bindings.get(name)
        require(found and not found.deletion)
        return found

    def save(self, binding):
        try:
            self.pullplane.apply(self.binding_document(binding))
        except AssertionError as error:
            require(not (binding.of_team and any(refusal in str(error) for refusal in REFUSALS)))
            raise
        self.records.bindings[binding.name] = binding

    def edit(self, name, **fields):
        edited = replace(self.binding(name), **fields)
        require(edited != self.binding(name))
        self.save(edited)

    # Syncing

    def targets(self):
        return {(row["binding"], self._place_of(row)): row["state"] for row in self.pullplane.get("targets")}

    def holdings(self):
        rows = (row for row in self.pullplane.get("holdings") if row["held_until"] is None)
        return {(row["binding"], self._place_of(row), row["registry"], row["login_version"]) for row in rows}

    def _place_of(self, row):
        return Place(row["namespace"].removeprefix(self.kube.name("")), row["secret"])

    def judge(self, before, ran):
        """Check every invariant for the sync that `ran` on the state `before`."""
        if any(binding.deletion is Fate.RELEASE for binding in self.records.bindings.values()):
            # One pass releases an orphaned Secret, and only the next can adopt it.
            ran = self.pullplane.run("sync") if any(b.adopt for b in self.records.bindings.values()) else ran
        after, targets, listed = self.snapshot(), self.targets(), self.listed()
        with self.kube.audit() as audit:
            self.pullplane.run("sync")
        expected = self.model.expect(before, after)
        sync = Sync(
            kube=self.kube,
            harbor=self.harbor,
            model=self.model,
            expected=expected,
            before=before,
            after=after,
            status=ran.status,
            targets=targets,
            listed=listed,
            versions=self.pullplane.get("versions"),
            holdings=self.holdings(),
            second_writes=audit.writes,
            after_second=self.snapshot(),
        )
        if broken := violations(sync):
            raise AssertionError("\n".join([*broken, "", "The sync said:", ran.out + ran.err]))
        self.model.advance(before, after, expected)

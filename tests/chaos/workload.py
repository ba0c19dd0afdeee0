"""The ordinary life that goes on under the faults: operators change records, and tenants their namespaces."""

import itertools
import random
import time
from collections import Counter

from tests.chaos.intent import ACCOUNTS, FOREIGN, OWN, REGISTRY_USER, SHARED, STATIC, TAMPERED, THEIRS, Namespace
from tests.chaos.tenants import create, delete_secret
from tests.support.outages import insist
from tests.support.product import registry

NAMESPACES = 8
PROJECT = "platform"
FOREIGN_ROBOT = "somebody-elses"
RECORD_SECONDS = 2.0
TENANT_SECONDS = 1.0


class Workload:
    def __init__(self, rig, intent, seed):
        self.rig, self.intent, self.seed = rig, intent, seed
        self.done = Counter()
        self._numbers = itertools.count(1)

    def set_up(self):
        rig = self.rig
        rig.harbor.call("POST", "/projects", {"project_name": PROJECT})
        rig.harbor.create_robot(PROJECT, FOREIGN_ROBOT)
        for site in rig.sites:
            for number in range(NAMESPACES):
                self.add_namespace(site, gold=number % 3 == 0, squatted=number == 0)
            rig.api("PUT", f"clusters/{site.name}/", {"kubeconfig": site.proxy.kubeconfig(site.token)})
        first = registry(password=self.new_password(), username=REGISTRY_USER)
        rig.api("POST", "apply/", {"documents": [first, rig.harbor.record()]})
        self._bind(STATIC, registries=["reg"])
        # With no overlap, a robot that is retired a moment too soon is dead in a Secret at once.
        harbor = {"harbor_server": "harbor", "overlap": "0s"}
        self._bind(SHARED, **harbor, harbor_projects=[PROJECT])
        own = {"harbor_projects": ["{cluster}-{namespace}"], "create_projects": True}
        self._bind(OWN, **harbor, **own, namespace_selector="tier=gold")

    def operate(self, stopping):
        chance = random.Random(f"{self.seed} operators")
        steps = (self.change_password, self._rotate, self._rotate, self._edit_binding, self._add_or_delete_binding)
        while not stopping.wait(chance.uniform(0, 2 * RECORD_SECONDS)):
            self.done[chance.choice(steps)(chance)] += 1

    def inhabit(self, site, stopping):
        chance = random.Random(f"{self.seed} {site.name}")
        anywhere = (self._delete_secret, self._unlink)
        while not stopping.wait(chance.uniform(0, 2 * TENANT_SECONDS)):
            step = chance.choice((self._churn, self._churn, self._relabel, *anywhere))
            names = self.intent.living(site.name) if step in anywhere else self.intent.tenants_own(site.name)
            if name := step(site, chance.choice(names), chance):
                self.done[name] += 1

    def add_namespace(self, site, *, gold=False, squatted=False):
        name = f"team-{next(self._numbers)}"
        self.intent.namespaces[site.name, name] = Namespace(gold, squatted)
        create(site, "", {"name": name, "labels": {"tier": "gold" if gold else "plain"}})
        create(site, f"/{name}/serviceaccounts", {"name": "builder"}, imagePullSecrets=[{"name": THEIRS}])
        create(site, f"/{name}/serviceaccounts", {"name": "bystander", "labels": {FOREIGN: ""}})
        others = {"app.kubernetes.io/managed-by": "pullplane", "pullplane/installation": "another"}
        labels = {FOREIGN: "", **others, "pullplane/binding": STATIC}
        create(
            site, f"/{name}/secrets", {"name": STATIC if squatted else THEIRS, "labels": labels}, stringData={"a": "b"}
        )
        return name

    def delete_binding(self, name):
        self.intent.bindings.discard(name)
        self.rig.api("DELETE", f"bindings/{name}/", accept=[404])

    def _bind(self, name, **fields):
        self.intent.bindings.add(name)
        self.rig.api("PUT", f"bindings/{name}/", {"namespaces": ["team-*"], "service_accounts": ACCOUNTS, **fields})

    def new_password(self):
        self.intent.passwords.append(f"chaos-password-{next(self._numbers)}")
        return self.intent.passwords[-1]

    def change_password(self, chance=None):
        self.rig.api("PATCH", "registries/reg/", {"password": self.new_password()})
        return "passwords changed"

    def _rotate(self, chance):
        name = chance.choice((SHARED, OWN))
        self.intent.outdated[name] = set(self.intent.delivered)
        self.rig.api("POST", f"bindings/{name}/rotate/", {})
        return "rotations asked for"

    def _edit_binding(self, chance):
        annotations = {"chaos/edit": str(next(self._numbers))}
        self.rig.api("PATCH", f"bindings/{chance.choice((STATIC, SHARED, OWN))}/", {"secret_annotations": annotations})
        return "bindings edited"

    def _add_or_delete_binding(self, chance):
        passing = sorted(self.intent.bindings - {STATIC, SHARED, OWN})
        if len(passing) > chance.randrange(2):
            self.delete_binding(chance.choice(passing))
            return "bindings deleted"
        harbor = {"harbor_server": "harbor", "harbor_projects": [PROJECT]} if chance.random() < 0.5 else {}
        self._bind(f"passing-{next(self._numbers)}", registries=["reg"], **harbor)
        return "bindings created"

    def _churn(self, site, name, chance):
        found = self.intent.namespaces[site.name, name]
        if found.squatted or len(self.intent.tenants_own(site.name)) <= NAMESPACES:
            self.add_namespace(site, gold=chance.random() < 0.3)
            return "namespaces created"
        found.doomed = True
        insist(site.admin, "DELETE", f"/api/v1/namespaces/{name}", accept=[404, 409])
        return "namespaces deleted"

    def _relabel(self, site, name, chance):
        found = self.intent.namespaces[site.name, name]
        if found.squatted:
            return None
        found.gold, found.regained_at = not found.gold, float("inf")
        labels = {"tier": "gold" if found.gold else "plain"}
        insist(site.admin, "PATCH", f"/api/v1/namespaces/{name}", {"metadata": {"labels": labels}})
        found.regained_at = time.monotonic()
        return "namespaces relabelled"

    def _delete_secret(self, site, name, chance):
        wanted = sorted(self.intent.wanted(site.name, name))
        return wanted and delete_secret(site, name, chance.choice(wanted), self.intent.deleted_by_tenants)

    def _unlink(self, site, name, chance):
        patch = {"metadata": {"annotations": {TAMPERED: str(next(self._numbers))}}}
        path = f"/api/v1/namespaces/{name}/serviceaccounts/builder"
        insist(site.admin, "PATCH", path, {**patch, "imagePullSecrets": [{"name": THEIRS}]})
        return "accounts unlinked by a tenant"

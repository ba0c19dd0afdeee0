"""A feature's Secrets are part of the Intent, so the general checks judge them. A feature adds only what those miss."""

import random

from tests.chaos.intent import ACCOUNTS, Namespace, logins_in
from tests.chaos.tenants import create
from tests.support.outages import insist


class Feature:
    # The mean time between two of its steps.
    step_seconds = 6.0

    def __init__(self, observer):
        self.observer, self.rig, self.intent = observer, observer.rig, observer.intent
        self.east, self.west = self.rig.sites

    def set_up(self):
        raise NotImplementedError

    def step(self, chance):
        """Makes one change, and returns its name for the table."""

    def calm(self):
        """After the last fault: mends whatever a step has left broken on purpose."""

    def judges(self):
        """Triples of a site, a list's path, and a `judge(cluster, old, new)` for each change in that list."""
        return ()

    def differences(self):
        """Pairs of a check and a place. It is asked once the general checks find none."""
        return ()

    def sabotage(self):
        """Breaks things with Pullplane stopped. Returns pairs of a check that must notice and a word it must say."""
        raise NotImplementedError

    def operate(self, seed, done, stopping):
        chance = random.Random(f"{seed} {type(self).__name__}")
        while not stopping.wait(chance.uniform(0, 2 * self.step_seconds)):
            if name := self.step(chance):
                done[name] += 1
        self.calm()

    def add_namespace(self, site, name, *secrets):
        self.intent.namespaces[site.name, name] = Namespace(only=frozenset(secrets))
        create(site, "", {"name": name})
        create(site, f"/{name}/serviceaccounts", {"name": "builder"})

    def bind(self, name, **fields):
        """Unless `fields` say otherwise, the binding covers the namespaces of its own name."""
        self.intent.phases[name] = "ready"
        self.rig.api("PUT", f"bindings/{name}/", {"namespaces": [name], "service_accounts": ACCOUNTS, **fields})

    def logins(self, site, namespace, name):
        return logins_in(insist(site.admin, "GET", secret_path(namespace, name), accept=[404]) or {})


def secret_path(namespace, name):
    return f"/api/v1/namespaces/{namespace}/secrets/{name}"

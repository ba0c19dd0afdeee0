"""Admission policies: an admin tampers with them in one cluster, and they are switched on and off in the other."""

import re
from contextlib import suppress

from tests.bindings.pods.scene import references_of
from tests.chaos.apps.intent import TOKEN_SECRETS, binding_of
from tests.chaos.features.base import Feature
from tests.chaos.intent import OWN, SHARED, STATIC
from tests.support.outages import AWAY

API = "/apis/admissionregistration.k8s.io"
POLICIES, IN_FORCE = "mutatingadmissionpolicies", "mutatingadmissionpolicybindings"
LASTING = (STATIC, SHARED, OWN)
# A pod that lists a Secret of its own inherits none from its account, so any other comes from a policy.
POD = {
    "metadata": {"name": "probe"},
    "spec": {"containers": [{"name": "app", "image": "app"}], "imagePullSecrets": [{"name": "the-pods"}]},
}


def is_supported(site):
    return tuple(map(int, re.findall(r"\d+", site.admin.request("GET", "/version")["gitVersion"]))) >= (1, 34, 3)


class Admission(Feature):
    def __init__(self, observer):
        super().__init__(observer)
        self._root = f"{API}/{'v1' if self.east.admin.answers(f'{API}/v1/{POLICIES}') else 'v1beta1'}"
        self._on, self._deleted_by_admin = {}, set()

    def set_up(self):
        for site in self.rig.sites:
            self._switch(site, on=True)

    def _switch(self, site, *, on):
        self._on[site] = on
        self.rig.api("PATCH", f"clusters/{site.name}/", {"admission": on})
        return "admission switched on or off"

    def step(self, chance):
        if chance.random() < 0.3:
            return self._switch(self.west, on=not self._on[self.west])
        plural = chance.choice((POLICIES, IN_FORCE))
        with suppress(*AWAY):
            if found := self._listed(self.east, plural).get(chance.choice(LASTING)):
                self._deleted_by_admin.add(found["uid"])
                path = f"{self._root}/{plural}/{found['name']}"
                self.east.admin.request("DELETE", path, {"preconditions": {"uid": found["uid"]}})
                return "policies deleted by an admin"
        return None

    def _listed(self, site, plural):
        """The objects' metadata, by binding."""
        items = site.admin.request("GET", f"{self._root}/{plural}")["items"]
        return {_binding_of(found): found["metadata"] for found in items}

    def judges(self):
        return [(self.east, f"{self._root}/{plural}", self._judge) for plural in (POLICIES, IN_FORCE)]

    def _judge(self, cluster, old, new):
        if new is None and _binding_of(old) in LASTING and old["metadata"]["uid"] not in self._deleted_by_admin:
            self.observer.violated("wanted policy removed", f"{cluster}/{old['metadata']['name']}")

    def differences(self):
        for site, on in self._on.items():
            given = {name: self.intent.wanted(site.name, name) for name in self.intent.living(site.name)}
            wanted = {binding_of(site.name), *self.intent.bindings}.union(*given.values()) if on else set()
            for plural in POLICIES, IN_FORCE:
                present = self._listed(site, plural).keys()
                yield from (("missing policy", f"{site.name}/{plural}/{name}") for name in wanted - present)
                yield from (("leaked policy", f"{site.name}/{plural}/{name}") for name in present - wanted)
            own_token = {name for name, account in TOKEN_SECRETS.items() if account == "default"}
            given |= dict.fromkeys(self.intent.apps.living(site.name), own_token)
            for namespace, secrets in given.items():
                if (got := self._given_to_new_pod(site, namespace)) != sorted(secrets if on else ()):
                    yield "wrong admission", f"a new pod in {site.name}/{namespace} gets {got}"

    def _given_to_new_pod(self, site, namespace):
        try:
            pod = site.admin.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", POD)
        except AWAY as error:
            return str(error)
        return sorted(references_of(pod)[1:])

    def sabotage(self):
        admin, name = self.east.admin, self._listed(self.east, IN_FORCE)[SHARED]["name"]
        admin.request("DELETE", f"{self._root}/{IN_FORCE}/{name}")
        admin.request(
            "POST", f"{self._root}/{IN_FORCE}", {"metadata": {"name": "left-over"}, "spec": {"policyName": "a"}}
        )
        return {
            ("wanted policy removed", SHARED),
            ("missing policy", SHARED),
            ("leaked policy", "left-over"),
            ("wrong admission", "east/team-"),
        }


def _binding_of(found):
    return found["metadata"]["name"].rpartition(".")[2]

"""A Registry follows a Secret in one cluster, whose owner renews, empties and deletes it. Both clusters get a copy."""

from tests.chaos.features.base import Feature, secret_path
from tests.chaos.intent import FOREIGN, holding
from tests.chaos.tenants import create
from tests.support.outages import insist

NAME, USER = "followed", "vendor"
NAMESPACE, SOURCE = "vault", "vendor-pull"
PATH = secret_path(NAMESPACE, SOURCE)


class Followed(Feature):
    step_seconds = 4.0

    def set_up(self):
        self._passwords = self.intent.histories[USER] = []
        create(self.east, "", {"name": NAMESPACE})
        self._renew()
        source = {"auth": "secret", "source_secret": f"{self.east.name}/{NAMESPACE}/{SOURCE}"}
        self.rig.api(
            "PUT", f"registries/{NAME}/", {"server": "registry.example.com", "check_credential": False, **source}
        )
        for site in self.rig.sites:
            self.add_namespace(site, NAME, NAME)
        self.bind(NAME, registries=[NAME])

    def step(self, chance):
        return chance.choice((self._renew, self._renew, self._empty, self._delete))()

    def calm(self):
        if self._version is None:
            self._renew()

    def _renew(self):
        self._passwords.append(f"vendor-password-{len(self._passwords)}")
        content = {"type": "kubernetes.io/dockerconfigjson", **holding(USER, self._passwords[-1])}
        if not insist(self.east.admin, "PATCH", PATH, content, accept=[404]):
            create(self.east, f"/{NAMESPACE}/secrets", {"name": SOURCE, "labels": {FOREIGN: ""}}, **content)
        self._version = self._stored_version()
        return "followed Secrets renewed"

    def _empty(self):
        self._version = None
        insist(self.east.admin, "PATCH", PATH, {"stringData": {".dockerconfigjson": "{}"}}, accept=[404])
        return "followed Secrets emptied"

    def _delete(self):
        self._version = None
        insist(self.east.admin, "DELETE", PATH, accept=[404])
        return "followed Secrets deleted"

    def _stored_version(self):
        found = insist(self.east.admin, "GET", PATH, accept=[404])
        return found and found["metadata"]["resourceVersion"]

    def differences(self):
        if self._stored_version() != self._version:
            yield "followed Secret changed", PATH

    def sabotage(self):
        held = self._passwords[-1]
        self._renew()
        self.east.admin.request("PATCH", PATH, {"metadata": {"labels": {"left": "over"}}})
        for password in self._passwords[-1], held:
            self.west.admin.request("PATCH", secret_path(NAME, NAME), holding(USER, password))
        return {("followed Secret changed", SOURCE), ("old credential", NAME), ("password rolled back", NAME)}

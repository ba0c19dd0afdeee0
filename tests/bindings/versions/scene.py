"""Three real clusters in three stages, and a real registry that takes several logins at once."""

from dataclasses import dataclass

from tests.bindings.inventory.scene import Workloads
from tests.support.clocks import scheduled_chores
from tests.support.product import binding, real_registry
from tests.support.pull_secrets import auths_of

STAGES = [{"cluster_selector": "env=dev", "wait": "manual"}, {"cluster_selector": "env=staging", "wait": "manual"}]


@dataclass
class Scene:
    """Logins go by number: the user of login 2 is `<name>-2`. Each is made at the registry when it is first named."""

    pullplane: object
    # By name, the clusters' documents and their admins.
    clusters: dict
    kubes: dict[str, Workloads]
    login: object

    def __post_init__(self):
        self.kube = next(iter(self.kubes.values()))
        self.here = self.kube.name("here")
        self._made = set()

    def credentials(self, number):
        username, password = f"{self.login.username}-{number}", f"pw-{number}-{self.login.password}"
        if number not in self._made:
            self._made.add(number)
            self.login.registry.set_user(username, password)
        return {"username": username, "password": password}

    def end(self, number):
        self.login.registry.remove_user(self.credentials(number)["username"])

    def record(self, number, name="reg", **fields):
        credentials = self.credentials(number)
        return real_registry(self.login, name, username=credentials["username"], **fields) | credentials

    def begin(self, **fields):
        self.pullplane.apply(self.record(1, **fields), binding(self.kube))
        self.pullplane.sync()

    def give(self, number, *flags, status=0, **fields):
        """Applies the login, with the stages that the Registry has."""
        stored = {"rollout": self.pullplane.get("registry", "reg")["rollout"]}
        return self.pullplane.apply(self.record(number, **stored | fields), flags=flags, status=status)

    def held(self, namespace=None, secret="pull"):
        """The login in each cluster's Secret."""
        entries = (auths_of(kube.secret(namespace or self.here, secret)) for kube in self.kubes.values())
        return [int(entry[self.login.server]["username"].rpartition("-")[2]) for entry in entries]

    def settle(self):
        """Two syncs, since a stage that the first one ends is followed by the next."""
        for _ in range(2):
            self.pullplane.run("sync")
        return self.held()

    def tick(self):
        scheduled_chores()
        return self.status()

    def status(self):
        return self.pullplane.status("registry", "reg")

    def states(self, registry="reg"):
        return [version["state"] for version in self.pullplane.get("versions", "--registry", registry)]

    def __call__(self, action, *arguments, status=0):
        ran = self.pullplane("registry", action, "reg", *arguments, status=status)
        return ran.out + ran.err

"""What the cluster and Harbor hold, without the prefix that keeps one test's names apart from another's."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support.pull_secrets import auths_of, password_of

NAMESPACES = ("a", "b")
ACCOUNTS = ("default", "builder")
# The sources of credentials: Registries with a password, a Registry of per-account tokens, and Harbor projects.
REGISTRIES = ("ghcr", "quay")
TOKENS = "inside"
PROJECTS = ("apps", "base")


class Place(NamedTuple):
    namespace: str
    name: str


class Link(NamedTuple):
    place: Place
    account: str


@dataclass(frozen=True)
class Secret:
    uid: str
    version: str
    # The binding that its labels name, if any.
    label: str
    # The keys of its Docker config, with `harbor` for Harbor's host.
    keys: frozenset[str]
    # Source -> the password, the token or the robot's name.
    credentials: dict[str, str]
    # Robot name -> its secret.
    robot_secrets: dict[str, str] = field(repr=False)


@dataclass(frozen=True)
class Snapshot:
    secrets: dict[Place, Secret]
    links: list[Link]
    # Robot name -> project.
    robots: dict[str, str]

    @classmethod
    def take(cls, kube, harbor, servers):
        secrets, links = {}, []
        for namespace in NAMESPACES:
            path = f"/api/v1/namespaces/{kube.name(namespace)}"
            for found in kube.request("GET", f"{path}/secrets")["items"]:
                secrets[Place(namespace, found["metadata"]["name"])] = _read_secret(found, harbor, servers)
            for account in kube.request("GET", f"{path}/serviceaccounts")["items"]:
                for reference in account.get("imagePullSecrets", []):
                    links.append(Link(Place(namespace, reference["name"]), account["metadata"]["name"]))
        robots = {name: project for project in PROJECTS for name in harbor.robot_names(harbor.name(project))}
        return cls(secrets, links, robots)

    @property
    def credentials(self):
        return {credential for secret in self.secrets.values() for credential in secret.credentials.values()}

    def robots_of(self, binding):
        return {name for name in self.robots if f"-{binding}-main-" in name}


def _read_secret(found, harbor, servers):
    sources = {server: source for source, server in servers.items()}
    keys, credentials, robot_secrets = set(), {}, {}
    for key, entry in auths_of(found).items():
        if key.partition("/")[0] == harbor.host:
            robot = entry["username"]
            credentials[robot.partition("+")[0].rpartition("-")[2]] = robot
            robot_secrets[robot] = password_of(entry)
            keys.add(key.replace(harbor.host, "harbor").replace(harbor.name(""), ""))
        else:
            credentials[sources[key]] = password_of(entry)
            keys.add(sources[key])
    metadata = found["metadata"]
    label = metadata.get("labels", {}).get("pullplane/binding", "")
    return Secret(metadata["uid"], metadata["resourceVersion"], label, frozenset(keys), credentials, robot_secrets)

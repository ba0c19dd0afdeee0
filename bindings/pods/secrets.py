"""A cluster's pull Secrets, whoever made them. Their logins stay in memory, for as long as one question takes."""

from dataclasses import dataclass, field

from bindings.pods.keys import DATA_KEYS, read_logins
from bindings.pods.reasons import Outcome, PullReason
from bindings.registry.dockerconfig import Login
from controlplane.documents import quoted
from controlplane.errors import InputError
from controlplane.kube import SECRETS, check_dns_subdomain, marks
from controlplane.kube.client import Client, Json

Logins = dict[str, Login]


@dataclass(frozen=True, slots=True)
class FoundSecret:
    # By key, or why the kubelet gets none from it.
    logins: Logins | Outcome = field(repr=False)
    # Empty if there is no such Secret.
    uid: str = ""
    installation: str = ""


class PullSecrets:
    """Reads each Secret once. One that no list has brought is read live, so that its absence is confirmed."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.found: dict[tuple[str, str], FoundSecret] = {}
        # Most Secrets are copies, which can share their logins.
        self._by_content: dict[tuple[str, str], Logins | None] = {}

    def get(self, namespace: str, name: str) -> FoundSecret:
        return self.found.get((namespace, name)) or self._fetch(namespace, name)

    def add(self, raw: Json) -> FoundSecret:
        metadata = raw["metadata"]
        installation = (metadata.get("labels") or {}).get(marks.INSTALLATION, "")
        found = FoundSecret(self._read(raw), metadata["uid"], installation)
        self.found[metadata["namespace"], metadata["name"]] = found
        return found

    def _fetch(self, namespace: str, name: str) -> FoundSecret:
        try:
            check_dns_subdomain(name)
        except InputError:
            message, fix = f"{quoted(name)} is not the name of a Secret.", "Correct the reference."
        else:
            if raw := self._client.get(SECRETS, namespace, name):
                return self.add(raw)
            message, fix = f"The Secret {name} does not exist.", "Create it, or take the reference away."
        return self.found.setdefault((namespace, name), FoundSecret((PullReason.SECRET_MISSING, message, fix)))

    def _read(self, raw: Json) -> Logins | Outcome:
        name, kind = raw["metadata"]["name"], raw.get("type", "")
        content = kind, (raw.get("data") or {}).get(DATA_KEYS.get(kind), "")
        try:
            logins = self._by_content.get(content) or self._by_content.setdefault(content, read_logins(raw))
        except InputError:
            message = f"The Secret {name} cannot be decoded, which breaks every credential of the pod."
            return PullReason.SECRET_UNDECODABLE, message, "Repair it, or take the reference away."
        if logins is None:
            message = f"The Secret {name} has the type {quoted(kind)}, which the kubelet passes over."
            fix = "Make it anew as kubernetes.io/dockerconfigjson."
            if marks.INSTALLATION in (raw["metadata"].get("labels") or ()):
                fix = "Take the reference away, and use the Secret of a binding with secret_type: dockerconfigjson."
            return PullReason.SECRET_WRONG_TYPE, message, fix
        return logins

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from bindings.registry.dockerconfig import Login, other_settings
from bindings.shapes.base import OPAQUE
from bindings.shapes.dockerconfigjson import DockerConfigJson
from controlplane.documents import quoted


class ConfigJson(DockerConfigJson):
    """A Docker config under its file's own name, to be mounted as the folder that DOCKER_CONFIG names."""

    name = "config-json"
    type = OPAQUE
    keys = ("config.json",)

    def fit(self, logins: Mapping[str, Login]) -> Mapping[str, Login]:
        """Kaniko and BuildKit look a login up by its host, so a path is kept only to tell two logins apart."""
        by_host = defaultdict(set)
        for server, login in logins.items():
            by_host[_host(server)].add(login)
        return {server if len(by_host[_host(server)]) > 1 else _host(server): login for server, login in logins.items()}

    def why_not_adopt(self, data: Mapping[str, str]) -> str:
        if not (names := other_settings({"data": data})):
            return ""
        return f"its config.json would lose the setting {quoted(names[0])}. Remove that, or change secret_name"

    def caveat(self, servers: Sequence[str]) -> str:
        lookup = "Kaniko and BuildKit look a login up by its exact host"
        if pattern := next((server for server in servers if "*" in server), None):
            return f"{lookup}, so they will not use the one for {pattern}. Add each host as an alias."
        if shared := [host for host, count in Counter(map(_host, servers)).items() if count > 1]:
            return f"{lookup}, and may take any of the logins for {shared[0]}. Use a binding for each."
        return ""


def _host(server: str) -> str:
    return server.partition("/")[0]

from collections.abc import Collection, Mapping, Sequence

from bindings.registry.addresses import DOCKER_HUB, canonical, config_keys
from bindings.registry.dockerconfig import DockerConfig, Login
from bindings.shapes.base import Shape
from bindings.shapes.plain import logins_in, render_values
from controlplane.errors import InputError

DOCKER, GIT = "tekton.dev/docker-", "tekton.dev/git-"


class BasicAuth(Shape):
    """Tekton makes a Docker config of it, with the value of each `tekton.dev/docker-N` annotation as a key."""

    name = "basic-auth"
    type = "kubernetes.io/basic-auth"
    keys = ("username", "password")
    one_login = True
    own_marks = (DOCKER,)
    read_annotations = (DOCKER, GIT)
    scan_selector = ""

    def fit(self, logins: Mapping[str, Login]) -> Mapping[str, Login]:
        """The tools in a Task look a login up by its host."""
        return {canonical(server).partition("/")[0]: login for server, login in logins.items()}

    def render(self, logins: Mapping[str, Login]) -> dict[str, str]:
        return render_values(logins)

    def marks(self, servers: Sequence[str]) -> dict[str, dict[str, str]]:
        # Tekton fails a run that has one URL twice.
        urls = dict.fromkeys(url for server in servers for url in _urls(server))
        return {"annotations": {f"{DOCKER}{number}": url for number, url in enumerate(urls)}}

    def recognises(self, keys: Collection[str], labels: Mapping[str, str]) -> bool:
        return True

    def parse(self, data: Mapping[str, str]) -> DockerConfig:
        return self.parse_annotated(data, {})

    def parse_annotated(self, data: Mapping[str, str], annotations: Mapping[str, str]) -> DockerConfig:
        if not (logins := logins_in(data, (url for key, url in annotations.items() if key.startswith(DOCKER)))):
            raise InputError("It holds no login. Give it the keys username and password.")
        for_git = any(key.startswith(GIT) for key in annotations)
        return DockerConfig(logins, {"a Git server": "Tekton gives this login to Git."} if for_git else {})


def _urls(server: str) -> list[str]:
    if server == DOCKER_HUB:
        return ["https://index.docker.io/v1/"]
    return [f"https://{key}" for key in config_keys(server)]

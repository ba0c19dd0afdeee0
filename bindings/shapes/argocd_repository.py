import re
from collections.abc import Collection, Mapping, Sequence
from itertools import islice

from bindings.registry.dockerconfig import DockerConfig, Login
from bindings.shapes.base import NO_SERVER, OPAQUE, Shape
from bindings.shapes.plain import logins_in, render_values, text_of
from controlplane.documents import quoted

LABEL = "argocd.argoproj.io/secret-type"
# The label's values for one repository, and for all whose URL starts with the Secret's.
KINDS = ("repository", "repo-creds")


class ArgoCdRepository(Shape):
    """Helm charts in an OCI registry. Argo CD pulls oci://<url>/<chart>, so the `url` has no scheme."""

    name = "argocd-repository"
    type = OPAQUE
    keys = ("url", "name", "type", "enableOCI", "username", "password")
    one_login = names_project = True
    # Argo CD lets every one of its projects use the repository.
    staff_only = True
    own_marks = (LABEL,)
    scan_selector = f"{LABEL} in ({','.join(KINDS)})"

    def fit(self, logins: Mapping[str, Login]) -> Mapping[str, Login]:
        """A repository has one URL, so aliases are left out."""
        return dict(islice(logins.items(), 1))

    def render(self, logins: Mapping[str, Login]) -> dict[str, str]:
        url = next(iter(logins), "")
        name = re.sub("[^a-z0-9]+", "-", url).strip("-")
        return render_values(logins, url=url, name=name, type="helm", enableOCI="true")

    def marks(self, servers: Sequence[str]) -> dict[str, dict[str, str]]:
        return {"labels": {LABEL: KINDS[0]}}

    def recognises(self, keys: Collection[str], labels: Mapping[str, str]) -> bool:
        return "enableOCI" in keys or labels.get(LABEL) in KINDS

    def parse(self, data: Mapping[str, str]) -> DockerConfig:
        """The address of a Git or plain Helm repository is no registry's, so its login has no server."""
        url, charts = text_of(data, "url"), text_of(data, "enableOCI").lower() in ("true", "t", "1")
        logins = logins_in(data, [url] if charts or text_of(data, "type") == "oci" else [])
        if charts and "://" not in url:
            return DockerConfig(logins)
        return DockerConfig(logins, {"another kind of repository": "It is not for Helm charts in an OCI registry."})

    def why_not_adopt(self, data: Mapping[str, str]) -> str:
        url, ours = text_of(data, "url"), next(iter(self.parse(data).logins), NO_SERVER)
        if ours in (url.lower(), NO_SERVER):
            return ""
        return f"its url would become {quoted(ours)}. Write that in the Secret and in each repoURL first"

    def serves(self, ours: str, theirs: str) -> bool:
        """Argo CD finds a repository by an Application's whole `repoURL`."""
        return ours == theirs

from collections.abc import Collection, Mapping, Sequence

from bindings.registry.addresses import covers
from bindings.registry.dockerconfig import DockerConfig, Login

OPAQUE = "Opaque"
KUBELET_TYPES = ("kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg")
# Stands for the server of a login whose Secret names no registry.
NO_SERVER = "(no registry)"


class Shape:
    """One format of Secret. Data is in base64 on both sides, as the API server has it."""

    # The value of a binding's `secret_type`.
    name: str
    # The Secret's own `type`, and the keys of its data.
    type: str
    keys: tuple[str, ...]

    # It has room for one login, so its binding names one Registry or one Harbor project.
    one_login = False
    # A Harbor robot's server is host/project, even where the host has no other login.
    names_project = False
    staff_only = False
    # The prefixes of the labels and annotations that belong to the format. Those that no record asks for are removed.
    own_marks: tuple[str, ...] = ()
    # The prefixes of the annotations that `parse_annotated` needs.
    read_annotations: tuple[str, ...] = ()
    # The label selector by which the scan lists other people's Secrets of this format. "" lists the whole type.
    scan_selector: str | None = None

    @property
    def pulls(self) -> bool:
        """Whether the kubelet can use such a Secret."""
        return self.type in KUBELET_TYPES

    def fit(self, logins: Mapping[str, Login]) -> Mapping[str, Login]:
        """The logins under the servers that the format's readers look up. A record's aliases follow its own server."""
        return logins

    def render(self, logins: Mapping[str, Login]) -> dict[str, str]:
        """The data for these logins, by server. Equal logins give equal data."""
        raise NotImplementedError

    def render_keeping(self, logins: Mapping[str, Login], keys: Mapping[str, str]) -> dict[str, str]:
        """As `render`, with further keys of a Docker config, each with the server whose login it gets."""
        return self.render(logins)

    def marks(self, servers: Sequence[str]) -> dict[str, dict[str, str]]:
        """The `labels` and `annotations` by which the format's readers find the Secret."""
        return {}

    def recognises(self, keys: Collection[str], labels: Mapping[str, str]) -> bool:
        """Whether a Secret of its type, with these keys in its data, is of this format."""
        return self.keys[0] in keys

    def parse(self, data: Mapping[str, str]) -> DockerConfig:
        """The logins in a Secret, whoever wrote it. Raises InputError if there are none."""
        raise NotImplementedError

    def parse_annotated(self, data: Mapping[str, str], annotations: Mapping[str, str]) -> DockerConfig:
        """As `parse`, for a format that names its servers in annotations."""
        return self.parse(data)

    def serves(self, ours: str, theirs: str) -> bool:
        """Whether a login for our server does for the format's readers what one for the other did."""
        return covers(ours, theirs)

    def why_not_adopt(self, data: Mapping[str, str]) -> str:
        """What `render` would take from this Secret's readers besides a login, with the fix. Empty if nothing."""
        return ""

    def caveat(self, servers: Sequence[str]) -> str:
        """A warning for a binding that has one login for each of these servers, if it needs one."""
        return ""

"""Who keeps a pull Secret, going by the marks on it."""

from functools import lru_cache
from typing import NamedTuple

from bindings.planner.observed import BINDING
from bindings.planner.owners import OWNERS
from bindings.registry.addresses import covers
from bindings.registry.dockerconfig import read_secret
from bindings.shapes.base import KUBELET_TYPES
from controlplane.errors import InputError
from controlplane.kube import marks
from controlplane.kube.client import Json

NOBODY = "nobody"
A_BINDING = "binding"
ANOTHER_PULLPLANE = "another Pullplane"
BY_OWNER_KIND = {"ExternalSecret": "External Secrets", "SealedSecret": "Sealed Secrets"}
# OpenShift puts this annotation on the pull Secret that it makes for each account.
TOOLS = {**OWNERS, "openshift.io/token-secret.": "OpenShift", "openshift.io/internal-registry-auth-token.": "OpenShift"}


class SecretMarks(NamedTuple):
    """What a Secret's metadata says, beside its logins."""

    type: str
    # Any manager but this installation.
    manager: str
    # The binding that it is labelled for, and `marks.written_in`.
    binding: str
    written_in: str | None
    immutable: bool
    # As the API server writes times, so that two compare as text.
    written_at: str
    # It names a registry for which it has no login. Adopting refuses to lose such an entry.
    unusable: bool


def marks_of(raw: Json, installation: str) -> SecretMarks:
    metadata = raw["metadata"]
    labels = metadata.get("labels") or {}
    binding = labels.get(BINDING, "") if labels.get(marks.INSTALLATION) == installation else ""
    times = [metadata["creationTimestamp"], *(entry.get("time", "") for entry in metadata.get("managedFields") or ())]
    manager, immutable = _manager(metadata, installation), bool(raw.get("immutable"))
    adoptable = manager == NOBODY and raw["type"] in KUBELET_TYPES
    unusable = adoptable and _has_unusable(*(raw.get("data") or {}).items())
    return SecretMarks(raw["type"], manager, binding, marks.written_in(metadata), immutable, max(times), unusable)


@lru_cache(maxsize=256)
def _has_unusable(*data: tuple[str, str]) -> bool:
    try:
        config = read_secret({"data": dict(data)})
    except InputError:
        return False
    return any(not any(covers(server, other) for server in config.logins) for other in config.unusable)


def _manager(metadata: Json, installation: str) -> str:
    labels = metadata.get("labels") or {}
    found = {**(metadata.get("annotations") or {}), **labels}
    # An account owns its token's Secret only so that the two are deleted together.
    if owners := [one for one in metadata.get("ownerReferences") or () if one["kind"] != "ServiceAccount"]:
        kind: str = next((one for one in owners if one.get("controller")), owners[0])["kind"]
        if kind in BY_OWNER_KIND:
            return BY_OWNER_KIND[kind]
    # A copier copies the marks of whatever deployed its source, and the copiers come last in the table.
    if tools := [tool for prefix, tool in TOOLS.items() if any(key.startswith(prefix) for key in found)]:
        return tools[-1]
    if owners:
        return f"its {kind}"
    if labels.get(marks.INSTALLATION, installation) != installation:
        return ANOTHER_PULLPLANE
    named: str = found.get(marks.MANAGED_BY, "")
    return NOBODY if named in ("", "pullplane") else named

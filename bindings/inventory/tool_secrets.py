"""Secrets that hold a login for another tool than the kubelet: how the scan lists them, and what they hold."""

from bindings.planner.observed import BINDING
from bindings.pods.secrets import Logins
from bindings.shapes import SHAPES, shapes_in
from controlplane.kube.client import Json


def selectors() -> list[tuple[str, str]]:
    """A type and a label selector for each list. Opaque Secrets can be huge, so those are listed only by a label."""
    shapes = [shape for shape in SHAPES.values() if not shape.pulls]
    whole = {shape.type for shape in shapes if shape.scan_selector == ""}
    labelled = ((shape.type, one) for shape in shapes for one in (BINDING, shape.scan_selector) if one)
    return sorted({(kind, "") for kind in whole} | {(kind, one) for kind, one in labelled if kind not in whole})


def logins_in(raw: Json) -> Logins:
    """By the key of a Docker config, or else by server."""
    labels, annotations = (raw["metadata"].get(part) or {} for part in ("labels", "annotations"))
    logins: Logins = {}
    for part in shapes_in(raw["type"], raw.get("data") or {}, labels, annotations):
        config = part.parse()
        logins |= {entry.key: entry.login for entry in config.entries if entry.login} or config.logins
    return logins

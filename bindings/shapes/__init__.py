"""The formats of a Secret. Its bytes are made and read here, and nowhere else in a pass."""

from collections.abc import Mapping
from typing import NamedTuple

from bindings.registry.dockerconfig import DockerConfig
from bindings.shapes.argocd_repository import ArgoCdRepository
from bindings.shapes.base import Shape
from bindings.shapes.basic_auth import BasicAuth
from bindings.shapes.config_json import ConfigJson
from bindings.shapes.dockercfg import DockerCfg
from bindings.shapes.dockerconfigjson import DockerConfigJson
from controlplane.errors import InputError

SHAPES: dict[str, Shape] = {
    shape.name: shape for shape in (DockerConfigJson(), DockerCfg(), ConfigJson(), BasicAuth(), ArgoCdRepository())
}


class Shaped(NamedTuple):
    """The part of a Secret that one shape reads. Equal parts can share one parse."""

    shape: Shape
    values: tuple[str, ...]
    annotations: tuple[tuple[str, str], ...]

    @property
    def data(self) -> dict[str, str]:
        return dict(zip(self.shape.keys, self.values, strict=True))

    def parse(self) -> DockerConfig:
        try:
            return self.shape.parse_annotated(self.data, dict(self.annotations))
        except InputError:
            return DockerConfig({})

    def why_not_adopt(self) -> str:
        try:
            return self.shape.why_not_adopt(self.data)
        except InputError:
            return ""


def shapes_in(
    secret_type: str, data: Mapping[str, str], labels: Mapping[str, str], annotations: Mapping[str, str]
) -> tuple[Shaped, ...]:
    """Shapes can share a type, so a Secret may be of several at once."""
    return tuple(
        Shaped(shape, tuple(data.get(key) or "" for key in shape.keys), _among(annotations, shape.read_annotations))
        for shape in SHAPES.values()
        if shape.type == secret_type and shape.recognises(data, labels)
    )


def _among(annotations: Mapping[str, str], prefixes: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    return tuple(item for item in annotations.items() if item[0].startswith(prefixes)) if prefixes else ()

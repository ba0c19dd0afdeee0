"""The images that a Cluster's or a Registry's `ignore_images` takes out of the scan and the proof."""

from contextlib import suppress

from bindings.models import Registry
from bindings.registry.addresses import is_meant_for, parse_image
from bindings.scope.registries import serves
from controlplane.errors import InputError
from controlplane.kube import Patterns
from controlplane.models import Catalog, Cluster


def ignored_by(text: str, cluster: Cluster, catalog: Catalog) -> str:
    """The kind of record that ignores the image, if one does. It matches as written, in full, or with no tag."""
    spellings, registries = [text], []
    with suppress(InputError):
        image = parse_image(text)
        spellings += [str(image), f"{image.host}/{image.repository}", _without_tag(text)]
        listing = (registry for registry in catalog.all(Registry).values() if registry.ignore_images)
        registries = [registry for registry in listing if serves(registry, image, is_meant_for)]
    records: list[Cluster | Registry] = [cluster, *registries]
    matching = (one for one in records if any(map(Patterns.of(one.ignore_images).matches, spellings)))
    return next((type(record).__name__ for record in matching), "")


def _without_tag(text: str) -> str:
    folder, slash, last = text.partition("@")[0].rpartition("/")
    return folder + slash + last.partition(":")[0]

"""Names of registries and images, and how the kubelet matches one to the other.

An address may have been pasted with a login in it, so no error quotes an address.
"""

import functools
import ipaddress
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from controlplane.errors import InputError

DOCKER_HUB = "docker.io"

_HUB_API = "registry-1.docker.io"
_HUB_INDEX = "index.docker.io"
# Spellings that are stored as docker.io. The kubelet takes the first for docker.io, and the others serve no images.
_HUB_SPELLINGS = {_HUB_INDEX, f"{DOCKER_HUB}:443", "hub.docker.com", "hub.docker.com:443"}
# Docker Hub's other hosts. An image that names one of them matches only a key with that very host.
_HUB_HOSTS = {_HUB_API, _HUB_INDEX, "registry.docker.io", "registry.hub.docker.com"}
_DEFAULT_PORTS = ("80", "443")
_MAX_LENGTH = 512

_LABEL = re.compile("[a-z0-9*](?:[a-z0-9*-]{0,61}[a-z0-9*])?")
_COMPONENT = re.compile("[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_DIGEST = re.compile("sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}")
_SERVER_FORM = "Write host[:port][/path] as in an image name, such as ghcr.io or registry.example.com:5000/team."
_IMAGE_FORM = "Write it as in a Pod, such as registry.example.com/team/app:1.0."


@dataclass(frozen=True)
class Image:
    host: str
    repository: str
    reference: str  # A tag or a digest.

    def __str__(self) -> str:
        return f"{self.host}/{self.repository}{'@' if ':' in self.reference else ':'}{self.reference}"


def normalize_server(text: str) -> str:
    """`host[:port][/path]`, the one spelling under which a registry is stored and compared."""
    if not isinstance(text, str) or not text.strip() or len(text) > _MAX_LENGTH or not text.strip().isascii():
        raise InputError(f"This is not the address of a registry. {_SERVER_FORM}")
    address = re.sub("^(?:https?|oci|docker)://", "", text.strip(), flags=re.IGNORECASE)
    if "@" in address:
        raise InputError(f"A registry's address cannot hold a login or a digest. {_SERVER_FORM}")
    if "?" in address or "#" in address or "://" in address:
        raise InputError(f"A registry's address cannot hold a query, a fragment or that scheme. {_SERVER_FORM}")
    authority, *path = address.rstrip("/").split("/")
    authority = _checked_authority(authority.lower(), _SERVER_FORM)
    if not _names_a_host(authority):
        raise InputError(f"In an image name, a host with no dot and no port means a Docker Hub user. {_SERVER_FORM}")
    if authority in _HUB_SPELLINGS:
        authority = DOCKER_HUB
    while path and path[0] in ("v1", "v2"):
        del path[0]
    if any(":" in component for component in path):
        raise InputError(f"A registry's address cannot hold a tag. {_SERVER_FORM}")
    if not all(map(_COMPONENT.fullmatch, path)):
        raise InputError(f"The path may hold only lower-case letters, digits and . _ - between them. {_SERVER_FORM}")
    return "/".join([authority, *path])


def canonical(server: str) -> str:
    """A normalised server, with docker.io in place of any other of Docker Hub's hosts."""
    authority, slash, path = server.partition("/")
    return f"{DOCKER_HUB}{slash}{path}" if authority.removesuffix(":443") in _HUB_HOSTS else server


def api_host(server: str) -> str:
    """The `host[:port]` that answers the registry's API."""
    authority = canonical(server).partition("/")[0]
    return _HUB_API if authority == DOCKER_HUB else authority


def config_keys(server: str) -> tuple[str, ...]:
    """The keys of a Docker config under which the kubelet, docker and crane all find this server's login."""
    authority, slash, path = server.partition("/")
    if authority == DOCKER_HUB:
        # docker and crane look Docker Hub's login up under index.docker.io only.
        return (server, f"{_HUB_INDEX}/{path}" if path else f"https://{_HUB_INDEX}/v1/")
    host, port = _split_port(authority)
    # Clients compare ports as text, so the key reg:443 does not match an image on reg. Write both keys.
    keys = (server, f"{host}{slash}{path}") if port in _DEFAULT_PORTS else (server,)
    # A login for one of Docker Hub's other hosts also serves short names such as `nginx`.
    return keys if canonical(server) == server else (*keys, *config_keys(canonical(server)))


def covers(entry: str, server: str) -> bool:
    """Whether a login for one normalised server is also meant for another. Paths compare by whole components."""
    entry_authority, _, entry_path = canonical(entry).partition("/")
    authority, _, path = canonical(server).partition("/")
    (entry_host, entry_port), (host, port) = _split_port(entry_authority), _split_port(authority)
    return (
        (entry_port == port or {entry_port, port} in ({"", "80"}, {"", "443"}))
        and (entry_host == host or _hosts_match(entry_host, host))
        and (not entry_path or f"{path}/".startswith(f"{entry_path}/"))
    )


def closest(entries: Iterable[str], server: str) -> str | None:
    """The most specific of the normalised servers whose login is also meant for `server`."""

    def specificity(entry: str) -> tuple[bool, int, bool, bool, int, str]:
        authority, _, path = entry.partition("/")
        same_authority = authority == server.partition("/")[0]
        return (
            entry == server,
            len(path),
            same_authority,
            authority == DOCKER_HUB,
            len(authority.replace("*", "")),
            entry,
        )

    return max((entry for entry in entries if covers(entry, server)), key=specificity, default=None)


def parse_image(text: str) -> Image:
    """An image name with a container runtime's defaults: `nginx` is docker.io/library/nginx:latest."""
    if not isinstance(text, str) or len(text) > _MAX_LENGTH or "://" in text or not text.strip().isascii():
        raise InputError(f"This is not the name of an image. {_IMAGE_FORM}")
    name, at, digest = text.strip().partition("@")
    host, slash, rest = name.partition("/")
    if not slash or not (_names_a_host(host) or host != host.lower()):
        host, rest = DOCKER_HUB, name
    repository, colon, tag = rest.partition(":")
    if (at and not _DIGEST.fullmatch(digest)) or (colon and not _TAG.fullmatch(tag)):
        raise InputError(f"The image's tag or digest is not valid. {_IMAGE_FORM}")
    if "*" in host or not all(map(_COMPONENT.fullmatch, repository.split("/"))):
        raise InputError(
            f"An image's name holds only lower-case letters, digits and . _ - / between them. {_IMAGE_FORM}"
        )
    _checked_authority(host.lower(), _IMAGE_FORM)
    if host == _HUB_INDEX:
        host = DOCKER_HUB
    if host == DOCKER_HUB and "/" not in repository:
        repository = f"library/{repository}"
    return Image(host, repository, digest or tag or "latest")


@functools.lru_cache(maxsize=8192)
def key_matches(key: str, image: Image) -> bool:
    """Whether the kubelet offers the login under this key of a Docker config when it pulls the image."""
    authority, path = _split_key(key)
    if authority == _HUB_INDEX and path in ("", "/") and image.host == DOCKER_HUB:
        return True
    (key_host, key_port), (host, port) = _split_port(authority), _split_port(image.host)
    if port:
        # The kubelet takes the brackets off an IPv6 address only together with a port. Left on, they act as a glob.
        key_host, host = key_host.strip("[]"), host.strip("[]")
    return key_port == port and _hosts_match(key_host, host) and f"/{image.repository}".startswith(path)


def is_meant_for(key: str, image: Image) -> bool:
    """Whether a key of ours matches the image, or would if both spelled the registry's host in the same way."""
    return key_matches(key, image) or covers(normalize_server(key), f"{image.host.lower()}/{image.repository}")


def unserved_keys(keys: Iterable[str], servers: Collection[str]) -> dict[str, str]:
    """The keys that spell one of the servers in another way, and match images that the servers' own keys do not.

    Each comes with the server whose login is meant for it. The keys must be valid for `normalize_server`.
    """
    ours = [key for server in servers for key in config_keys(server)]
    unserved = {}
    for key in sorted(keys):
        image, server = _image_matched_by(key), closest(servers, normalize_server(key))
        if image and server and not any(key_matches(own, image) for own in ours):
            unserved[key] = server
    return unserved


def _image_matched_by(key: str) -> Image | None:
    """An image that only this key or a wider one matches. None if the kubelet matches the key to no image."""
    authority, path = _split_key(key)
    try:
        image = parse_image(f"{authority.replace('*', 'any-label')}{path.rstrip('/')}/any/image")
    except InputError:
        return None
    return image if key_matches(key, image) else None


def _split_key(key: str) -> tuple[str, str]:
    """A key's `host[:port]` and path, as the kubelet reads them."""
    address = re.split("[?#]", re.sub("^https?://", "", key), maxsplit=1)[0]
    authority, slash, path = address.partition("/")
    path = slash + path
    return authority.rpartition("@")[2], path[3:] if path.startswith(("/v1/", "/v2/")) else path


def _names_a_host(text: str) -> bool:
    return "." in text or ":" in text or text == "localhost"


def _split_port(authority: str) -> tuple[str, str]:
    host, colon, port = authority.rpartition(":")
    return (host, port) if colon and not authority.endswith("]") else (authority, "")


def _hosts_match(pattern: str, host: str) -> bool:
    globs, labels = pattern.split("."), host.split(".")
    return len(globs) == len(labels) and all(map(fnmatchcase, labels, globs))


def _checked_authority(authority: str, fix: str) -> str:
    host, port = _split_port(authority)
    if host != authority and not (re.fullmatch("[1-9][0-9]{0,4}", port) and int(port) < 65536):
        raise InputError(f"What follows the colon is not a port from 1 to 65535. {fix}")
    if not (_is_ipv6_literal(host) or (len(host) <= 253 and all(map(_LABEL.fullmatch, host.split("."))))):
        raise InputError(f"The host is neither a DNS name nor an IP address. {fix}")
    return authority


def _is_ipv6_literal(host: str) -> bool:
    try:
        return bool(re.fullmatch(r"\[[0-9a-f:]+\]", host) and ipaddress.IPv6Address(host[1:-1]))
    except ValueError:
        return False

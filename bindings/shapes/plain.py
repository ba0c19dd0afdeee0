"""For the formats that keep one login in the keys `username` and `password`."""

import base64
from collections.abc import Iterable, Mapping

from bindings.registry.addresses import normalize_server
from bindings.registry.dockerconfig import Login, clean_login
from bindings.shapes.base import NO_SERVER
from controlplane.documents import decode_base64
from controlplane.errors import InputError


def render_values(logins: Mapping[str, Login], **others: str) -> dict[str, str]:
    """With no login the two keys are empty, as in a Secret that waits for its token."""
    login = next(iter(logins.values()), Login("", ""))
    values = {**others, "username": login.username, "password": login.password}
    return {key: base64.b64encode(text.encode()).decode() for key, text in values.items()}


def text_of(data: Mapping[str, str], key: str) -> str:
    return (decode_base64(data.get(key) or "") or b"").decode(errors="replace")


def logins_in(data: Mapping[str, str], addresses: Iterable[str]) -> dict[str, Login]:
    """The login under each address. One with no valid address still counts, since it may be revoked or a robot's."""
    try:
        login = clean_login(text_of(data, "username"), text_of(data, "password"))
    except InputError:
        return {}
    return dict.fromkeys([*filter(None, map(_server, addresses))] or [NO_SERVER], login)


def _server(address: str) -> str:
    try:
        return normalize_server(address)
    except InputError:
        return ""

"""Reads Docker configs, bare or inside Secrets or base64, and writes them as the kubelet reads them."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bindings.registry.addresses import closest, normalize_server
from controlplane.documents import decode_base64, decode_text, is_storable, load_documents, quoted, unwrap_base64
from controlplane.errors import InputError

MAX_LOGIN_LENGTH = 65536

_SECRET_KEYS = (".dockerconfigjson", ".dockercfg", "config.json")
_ENTRY_FIELDS = {"auth", "username", "password", "email", "identitytoken", "registrytoken"}
_SESSION_ENTRIES = ("docker.io/access-token", "docker.io/refresh-token")
_GIVE_CONFIG = "Give a Docker config.json, or the output of `kubectl get secret NAME -o yaml` for a pull Secret."
_GIVE_LOGIN = "Give a user name and a password or access token instead."
_NO_CONFIG = "It is not a pull Secret."
_NO_ENTRIES = "The Docker config has no entries. Run `docker login` first, or give a user name and password."
_MOST_LISTED = 20
_LONE_SECRET = "The Secret"


@dataclass(frozen=True)
class Login:
    username: str
    password: str = field(repr=False)

    @property
    def auth(self) -> str:
        """As in the `auth` field, and in a Basic Authorization header."""
        return base64.b64encode(f"{self.username}:{self.password}".encode()).decode()


class Entry(NamedTuple):
    """One key of a Docker config, with its login or with the reason why a kubelet can use none."""

    # The Secret or the document that holds it. Empty for a config on its own.
    origin: str
    # Normalised, or in quotes if the key is not an address.
    server: str
    # As it was written. Empty unless there is a login.
    key: str = ""
    login: Login | None = None
    fault: str = ""


class _Item(NamedTuple):
    origin: str
    configs: list[object]
    fault: str = ""


@dataclass(frozen=True)
class DockerConfig:
    logins: Mapping[str, Login]  # By normalised server.
    unusable: Mapping[str, str] = field(default_factory=dict)  # Why a kubelet cannot use each of the other entries.
    entries: tuple[Entry, ...] = ()
    skipped: tuple[tuple[str, str], ...] = ()  # Each Secret or document that gave no entry, and why.

    def login_for(self, server: str) -> Login:
        """The login of the entry for this server, else of the most specific entry that covers it."""
        server = normalize_server(server)
        if entry := closest(self.logins, server):
            return self.logins[entry]
        if entry := closest(self.unusable, server):
            raise InputError(f"The Docker config's entry for {entry} cannot be used. {self.unusable[entry]}")
        listed = _listed([*sorted(self.logins), *sorted(self.unusable)])
        raise InputError(
            f"The Docker config has no entry for {server}; it has {listed or 'none'}. "
            f"Use one of those as the server, or log in to {server} first."
        )


def clean_login(username: str, password: str) -> Login:
    """The login byte for byte, but for the one newline that `echo` or an editor puts after a password."""
    if not isinstance(username, str) or not isinstance(password, str):
        raise InputError("The user name and the password must be text. Write them in quotes.")
    password = password[:-2] if password.endswith("\r\n") else password.removesuffix("\n")
    if not username.strip():
        raise InputError("The user name is empty. Give the one that you use with `docker login`.")
    if not password:
        raise InputError("The password is empty. If it comes from a variable or a file, check that this is set.")
    if ":" in username:
        raise InputError("The user name holds a colon, where registries would cut it. Give the password on its own.")
    if not username.isprintable():
        raise InputError("The user name holds a line break or an invisible character. Type it again.")
    if username != username.strip():
        raise InputError("The user name starts or ends with a space. Remove it.")
    if not is_storable(password):
        raise InputError("The password holds NUL or bytes that are not Unicode. Save it as UTF-8.")
    if len(username) + len(password) > MAX_LOGIN_LENGTH:
        raise InputError(f"The login is over {MAX_LOGIN_LENGTH} characters long. Check that it is the right file.")
    return Login(username, password)


def read_docker_config(text: str) -> DockerConfig:
    """Reads a config.json, a .dockercfg, Secrets as kubectl prints them, or base64 of any of these."""
    return _collect(_items_in(_load(text)))


def read_secret(secret: Mapping[str, Any]) -> DockerConfig:
    """Reads a pull Secret as the API server returns it."""
    return _collect([_Item("", configs)] if (configs := _configs_in_secret(secret)) else [])


def other_settings(secret: Mapping[str, Any]) -> list[str]:
    """What a Secret's Docker config sets beside `auths`, such as `proxies`."""
    configs = (one for one in _configs_in_secret(secret) if isinstance(one, dict) and "auths" in any_case(one))
    return [name for config in configs for name, value in config.items() if value and name.lower() != "auths"]


def origins_of(entries: Iterable[Entry]) -> str:
    """Where the entries are, to follow a noun: " (in Secret shop/regcred)". Empty for a config on its own."""
    origins = list(dict.fromkeys(entry.origin for entry in entries if entry.origin not in ("", _LONE_SECRET)))
    return f" (in {_listed(origins)})" if origins else ""


def render(logins: Mapping[str, Login], *, legacy: bool = False) -> bytes:
    """The content of `.dockerconfigjson`, or of the legacy `.dockercfg`. Equal logins give equal bytes."""
    entries = {
        key: {"username": login.username, "password": login.password, "auth": login.auth}
        for key, login in sorted(logins.items())
    }
    return json.dumps(entries if legacy else {"auths": entries}, separators=(",", ":"), ensure_ascii=False).encode()


def _load(text: str) -> list[object]:
    return load_documents(unwrap_base64(text))


def _items_in(documents: list[object]) -> Iterator[_Item]:
    """Each bare config and each Kubernetes object, with those of a list taken one by one."""
    for number, document in enumerate(documents, 1):
        kind = _kind_of(document)
        members = document.get("items") if isinstance(document, dict) and kind.endswith("List") else document
        if isinstance(members, list) and (kind or any(map(_kind_of, members))):
            yield from (_object_item(member, f"Item {n}") for n, member in enumerate(members, 1))
        elif kind == "Secret":
            yield _object_item(document, f"Document {number}" if documents[1:] else _LONE_SECRET)
        elif kind:
            yield _Item(_title(document, f"Document {number} (of kind {quoted(kind)})"), [], _NO_CONFIG)
        else:
            yield _Item(f"Document {number}" if documents[1:] else "", [document])


def _object_item(raw: object, fallback: str) -> _Item:
    try:
        configs = _configs_in_secret(raw)
    except InputError as error:
        return _Item(_title(raw, fallback), [], str(error))
    return _Item(_title(raw, fallback), configs, "" if configs else _NO_CONFIG)


def _kind_of(document: object) -> str:
    kind = document.get("kind") if isinstance(document, dict) else None
    return kind if isinstance(kind, str) else ""


def _title(raw: object, fallback: str) -> str:
    """Such as `Secret shop/regcred`. The items of a SecretList have no kind."""
    metadata = raw.get("metadata") if isinstance(raw, Mapping) else None
    if not isinstance(metadata, Mapping) or not metadata.get("name"):
        return fallback
    place = "/".join(str(metadata[part]) for part in ("namespace", "name") if metadata.get(part))
    words = (_kind_of(raw) or "Secret", place)
    return " ".join(word if re.fullmatch(r"[\w./:-]{1,320}", word, re.ASCII) else quoted(word) for word in words)


def _configs_in_secret(secret: object) -> list[object]:
    """Returns [] for a Secret that holds no Docker config, because `kubectl get secrets` lists those too."""
    if not isinstance(secret, Mapping):
        return []
    for key in _SECRET_KEYS:
        for section in ("stringData", "data"):
            values = secret.get(section)
            if not isinstance(values, Mapping) or not isinstance(content := values.get(key), str):
                continue
            try:
                data = decode_base64(content)
                return _load(content if data is None else decode_text(data)) or [{"auths": {}}]
            except InputError as error:
                raise InputError(f"In the Secret's {key}: {error}") from None
    return []


def _collect(items: Iterable[_Item]) -> DockerConfig:
    entries: list[Entry] = []
    skipped: list[tuple[str, str]] = []
    for origin, configs, fault in items:
        try:
            found = [_entry(origin, *parts) for config in configs for parts in _entries(config)]
        except InputError as error:
            found, fault = [], str(error)
        entries += found
        if not found:
            skipped.append((origin, fault or _NO_ENTRIES))
    if not entries:
        raise _nothing_found(skipped)
    by_server: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_server[entry.server].append(entry)
    logins, unusable = {}, {}
    for server, group in by_server.items():
        candidates = {entry.login for entry in group if entry.login}
        if len(candidates) == 1:
            logins[server] = candidates.pop()
        elif candidates:
            where = origins_of(entry for entry in group if entry.login)
            unusable[server] = f"There are {len(candidates)} different logins for this registry{where}. Keep only one."
        else:
            unusable[server] = group[-1].fault
    return DockerConfig(logins, unusable, tuple(entries), tuple(skipped))


def _nothing_found(skipped: list[tuple[str, str]]) -> InputError:
    faults = [(origin, why) for origin, why in skipped if why != _NO_CONFIG]
    if len(skipped) == len(faults) == 1 and skipped[0][0] in ("", _LONE_SECRET):
        return InputError(faults[0][1])
    lines = [f"{origin}: {why}" for origin, why in faults[:_MOST_LISTED]]
    if others := [origin for origin, why in skipped if origin and why == _NO_CONFIG]:
        lines.append(f"There is no Docker config in {_listed(others)}, nor the key .dockerconfigjson. {_GIVE_CONFIG}")
    nothing = f"There is no Docker config here, nor a Secret with the key .dockerconfigjson. {_GIVE_CONFIG}"
    return InputError(" ".join(lines) or nothing)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if names[_MOST_LISTED:] else ""
    return ", ".join(names[:_MOST_LISTED]) + more


def _entry(origin: str, key: str, fields: object, helper: object) -> Entry:
    # A key that is not a valid address may hold a login or a query, so leave those out of the name shown.
    server = quoted(re.split("[?#]", key.rpartition("@")[2])[0])
    try:
        server = normalize_server(key)
        if server in _SESSION_ENTRIES:
            raise InputError(f"It is a session of Docker Desktop, not a login. {_GIVE_LOGIN}")
        return Entry(origin, server, key, _read_entry(fields, helper))
    except InputError as error:
        return Entry(origin, server, fault=str(error))


def _entries(config: object) -> Iterator[tuple[str, object, object]]:
    """Each key with its entry, and the credential helper that Docker would ask for it."""
    if not isinstance(config, dict):
        raise InputError(f"This is not a Docker config. {_GIVE_CONFIG}")
    fields = any_case(config)
    if fields.keys() & {"auths", "credhelpers", "credsstore"}:
        auths, helpers = fields.get("auths") or {}, fields.get("credhelpers") or {}
    elif not config or any(
        isinstance(each, dict) and any_case(each).keys() & _ENTRY_FIELDS for each in config.values()
    ):
        auths, helpers = config, {}
    else:
        raise InputError(f"This is not a Docker config: it has no `auths`. {_GIVE_CONFIG}")
    if not isinstance(auths, dict) or not isinstance(helpers, dict):
        raise InputError(f"`auths` and `credHelpers` must map each registry to its entry. {_GIVE_CONFIG}")
    for key in auths | helpers:
        yield key, auths.get(key) or {}, helpers.get(key) or fields.get("credsstore")


def _read_entry(entry: object, helper: object) -> Login:
    if not isinstance(entry, dict):
        raise InputError("It is not a mapping. Give it `auth`, or `username` and `password`.")
    fields = any_case(entry)
    username, password = fields.get("username") or "", fields.get("password") or ""
    if fields.get("auth"):
        username, password = _split_auth(fields["auth"])
    if not password and (fields.get("identitytoken") or fields.get("registrytoken")):
        token = "identitytoken" if fields.get("identitytoken") else "registrytoken"
        raise InputError(f"It holds only `{token}`, which a kubelet does not read. {_GIVE_LOGIN}")
    if not password and isinstance(helper, str):
        raise InputError(
            f"Its login is kept by the credential helper {quoted(helper)} (credsStore or credHelpers), "
            f"which a kubelet cannot run. {_GIVE_LOGIN}"
        )
    if not username and not password:
        raise InputError(f"It holds no login. {_GIVE_LOGIN}")
    return clean_login(username, password)


def _split_auth(auth: object) -> tuple[str, str]:
    data = decode_base64(auth) if isinstance(auth, str) else None
    try:
        username, password = (data or b"").decode().split(":", 1)
    except ValueError:
        raise InputError(
            "Its `auth` is not base64 of user:password in UTF-8. Make it with `printf %s 'user:password' | base64`."
        ) from None
    return username, password


def any_case(mapping: Mapping[str, Any]) -> dict[str, Any]:
    # Go, and so the kubelet, matches JSON field names in any letter case.
    return {name.lower(): value for name, value in mapping.items()}

"""What the planner is told about a namespace: the few fields that it reads of each object, and the stored targets."""

import base64
import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bindings.registry import usernames
from bindings.registry.dockerconfig import Login
from bindings.shapes import Shape, Shaped, shapes_in
from controlplane.engine.feeds import Feed
from controlplane.engine.namespaces import NAMESPACES_FEED, Namespace, is_ignored
from controlplane.kube import EMPTY, SECRETS, SERVICE_ACCOUNTS, Observed, digest_of, identify, marks, shared

BINDING = "pullplane/binding"
OWNERSHIP_LABELS = frozenset(marks.ownership("", BINDING, ""))
# On a per-account Secret: the account that it was made for.
ACCOUNT_UID = "pullplane/account-uid"
# On a companion, which is a token Secret that exists only to back a pull Secret: the name/UID of that pull Secret.
PULL_SECRET = "pullplane/pull-secret"
TOKEN_TYPE = "kubernetes.io/service-account-token"
TOKEN_USER = "serviceaccount"
# In our annotation of links, this prefix means that the entry is in the account's `secrets`, not `imagePullSecrets`.
MOUNTABLE = "secrets/"
# In the same annotation, on an account that we created: its namespace and name, which tell it from a copy of it.
# It is not an annotation of its own, since earlier releases take any other annotation for someone else's.
CREATED_AS = "createdAs"

# A binding's name and a Secret's name.
TargetKey = tuple[str, str]


class LoginDigest(NamedTuple):
    """Enough of a login to say how it differs from another."""

    server: str
    username: str
    password: bytes
    credential: str
    # The user name is itself a credential, and must not be printed.
    secret_username: bool = False
    # Unlike `password`, this is the same under any user name.
    secret: bytes = b""


class Contents(NamedTuple):
    """What a Secret's data holds. Secrets with equal data share one of these."""

    # The shapes that it has, usually one, and the `digest_of_data` of each.
    shapes: tuple[Shape, ...] = ()
    digests: frozenset[bytes] = frozenset()
    servers: frozenset[str] = frozenset()
    # The `credential_id` of each login.
    credentials: frozenset[str] = frozenset()
    # A ServiceAccount token is kept, so that it can be written again for new addresses.
    token: str = ""
    logins: frozenset[LoginDigest] = frozenset()
    # The Docker config's keys that have a login, as they are written.
    keys: frozenset[str] = frozenset()
    data_keys: frozenset[str] = frozenset()
    # See `Shape.why_not_adopt`.
    why_not_adopt: str = ""

    def loses_readers_as(self, wanted: Shape) -> bool:
        """Whether those who read the Secret now cannot read that shape. Only the kubelet reads more than one."""
        return wanted not in self.shapes and any(not (one.pulls and wanted.pulls) for one in self.shapes)

    def former_shapes(self, wanted: Shape) -> tuple[Shape, ...]:
        """The other shapes of which something must go, for the Secret to have only the wanted one."""
        if wanted not in self.shapes:
            return self.shapes
        return tuple(
            one for one in self.shapes if one is not wanted and self.data_keys.intersection(one.keys) - {*wanted.keys}
        )


@dataclass(frozen=True, slots=True)
class Secret(Observed):
    # Empty when only its metadata was read.
    type: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    contents: Contents = field(default=Contents(), repr=False)
    immutable: bool = False
    terminating: bool = False
    # The kind of the object that controls it, by its owner references.
    controller: str = ""
    # See `marks.written_in`.
    written_in: str | None = None
    # Only for a Secret with no such mark: see `marks.has_our_write`.
    has_our_write: bool = False

    @property
    def companion_of(self) -> str:
        return self.annotations.get(PULL_SECRET, "").partition("/")[0] if self.type == TOKEN_TYPE else ""


@dataclass(frozen=True, slots=True)
class Account(Observed):
    references: tuple[str, ...] = ()
    # The references that this installation added: Secret name -> binding name.
    links: Mapping[str, str] = field(default_factory=dict)
    ignored: bool = False
    # The binding that created the account, and whether others have put anything of their own on it since.
    creator: str = ""
    customised: bool = False
    created_as: tuple[str, ...] = ()
    # The whole `secrets` list, since a patch replaces it.
    mountable: tuple[Mapping[str, str], ...] = ()

    def lists(self, key: str) -> bool:
        if key.startswith(MOUNTABLE):
            return any(entry.get("name") == key.removeprefix(MOUNTABLE) for entry in self.mountable)
        return key in self.references


class TargetRow(NamedTuple):
    """A target as it is in the database."""

    state: str
    reason: str = ""
    message: str = ""
    secret_uid: str = ""
    revision: int = 0
    lingers_until: float = 0
    holds: str = ""


@dataclass(frozen=True, slots=True)
class NamespaceState:
    installation: str
    name: str
    # None if the namespace does not exist.
    namespace: Namespace | None
    secrets: Mapping[str, Secret]
    accounts: Mapping[str, Account]
    targets: Mapping[TargetKey, TargetRow]
    # The Secrets here that a Registry or a HarborServer reads its login from.
    followed: frozenset[str] = frozenset()
    cluster_identity: str = ""

    def holders(self) -> dict[str, str]:
        """Secret name -> the binding whose Secret it is: by the UID that we recorded, or our labels if we wrote it."""
        by_uid = {row.secret_uid: binding for (binding, _), row in self.targets.items()}
        holders = {}
        for name, found in self.secrets.items():
            if (holder := by_uid.get(found.uid)) or ((holder := self._label_of(found)) and self._wrote(holder, found)):
                holders[name] = holder
        return holders

    def labelled(self) -> dict[str, str]:
        """Secret name -> the binding that it is labelled for. Other tools' copies of our Secrets are among these."""
        return {name: binding for name, found in self.secrets.items() if (binding := self._label_of(found))}

    def _label_of(self, found: Secret) -> str:
        return found.labels.get(BINDING, "") if found.labels.get(marks.INSTALLATION) == self.installation else ""

    def _wrote(self, binding: str, found: Secret) -> bool:
        if found.written_in is not None:
            return found.written_in == self.cluster_identity
        # An earlier release left no mark, so a target or a reference of ours must vouch for the name.
        name = found.companion_of or found.name
        if (binding, name) in self.targets:
            return True
        # Accounts are copied too, so a reference counts only where the binding has a target or once wrote the Secret.
        was_here = found.has_our_write or any(owner == binding for owner, _ in self.targets)
        return was_here and any(one.links.get(name) == binding for one in self.accounts.values())

    def held_by(self, binding: str) -> list[Secret]:
        return [self.secrets[name] for name, holder in self.holders().items() if holder == binding]

    def present(self) -> set[str]:
        """The bindings that have a Secret, a reference or an account here."""
        names = set(self.holders().values())
        for account in self.accounts.values():
            names.update(account.links.values(), [account.creator] if account.creator else ())
        return names


def credential_id(login: Login) -> str:
    """The user name from its last + on. What comes before that is a prefix, which the issuer can change."""
    return login.username[max(0, login.username.rfind("+")) :]


def digest_logins(logins: Mapping[str, Login]) -> frozenset[LoginDigest]:
    return frozenset(
        LoginDigest(
            server,
            login.username,
            digest_of(login.auth),
            credential_id(login),
            usernames.is_secret(login),
            usernames.secret_digest(login),
        )
        for server, login in logins.items()
    )


def digest_of_data(shape: Shape, data: Mapping[str, str]) -> bytes:
    return digest_of(" ".join(f"{key} {data.get(key, '')}" for key in shape.keys))


def links_annotation(installation: str) -> str:
    return f"pullplane/links-{installation}"


@dataclass(frozen=True)
class Feeds:
    secrets: Feed[Secret]
    accounts: Feed[Account]
    namespaces: Feed[Namespace]


@functools.cache
def feeds_for(installation: str) -> Feeds:
    return Feeds(
        Feed(SECRETS, _secret, label_selector=f"{marks.INSTALLATION}={installation}", verified=True),
        Feed(
            SERVICE_ACCOUNTS, functools.partial(_account, installation, links_annotation(installation)), verified=True
        ),
        NAMESPACES_FEED,
    )


def _secret(raw: Mapping[str, Any]) -> Secret:
    metadata, kind, data = raw["metadata"], raw.get("type", ""), raw.get("data") or EMPTY
    annotations = metadata.get("annotations") or EMPTY
    if kind == TOKEN_TYPE:
        contents = Contents(token=base64.b64decode(data.get("token") or "").decode(errors="replace"))
    else:
        contents = _contents(shapes_in(kind, data, metadata.get("labels") or EMPTY, annotations), *data)
    return Secret(
        *identify(metadata),
        type=kind,
        labels=shared(metadata.get("labels")),
        # Without the mark that differs for each Secret, so that they can share one mapping.
        annotations=shared({key: value for key, value in annotations.items() if key != marks.WRITTEN_AS}),
        written_in=marks.written_in(metadata),
        has_our_write=marks.WRITTEN_AS not in annotations and marks.has_our_write(metadata),
        contents=contents,
        immutable=bool(raw.get("immutable")),
        terminating="deletionTimestamp" in metadata,
        controller=next((one["kind"] for one in metadata.get("ownerReferences") or () if one.get("controller")), ""),
    )


@functools.lru_cache(maxsize=256)
def _contents(parts: tuple[Shaped, ...], *data_keys: str) -> Contents:
    configs = [part.parse() for part in parts]
    logins = [login for config in configs for login in config.logins.values()]
    return Contents(
        shapes=tuple(part.shape for part in parts),
        digests=frozenset(digest_of_data(part.shape, part.data) for part in parts),
        servers=frozenset(server for config in configs for server in (*config.logins, *config.unusable)),
        credentials=frozenset(map(credential_id, logins)),
        token=next((login.password for login in logins if login.username == TOKEN_USER), ""),
        logins=frozenset(digest for config in configs for digest in digest_logins(config.logins)),
        keys=frozenset(entry.key for config in configs for entry in config.entries if entry.login),
        data_keys=frozenset(data_keys),
        why_not_adopt=next(filter(None, (part.why_not_adopt() for part in parts)), ""),
    )


def _account(installation: str, annotation: str, raw: Mapping[str, Any]) -> Account:
    metadata = raw["metadata"]
    annotations, labels = metadata.get("annotations") or EMPTY, metadata.get("labels") or EMPTY
    creator = labels.get(BINDING, "") if labels.get(marks.INSTALLATION) == installation else ""
    created_as = _created_as(annotations.get(annotation, "")) if creator else ()
    if created_as not in ((), (metadata["namespace"], metadata["name"])):
        creator = ""
    added = creator and (annotations.keys() - {annotation} or labels.keys() - OWNERSHIP_LABELS)
    return Account(
        *identify(metadata),
        references=tuple(entry.get("name", "") for entry in raw.get("imagePullSecrets") or ()),
        links=_links(annotations.get(annotation, "")),
        ignored=is_ignored(metadata),
        mountable=tuple(raw.get("secrets") or ()),
        creator=creator,
        created_as=created_as,
        customised=bool(creator and (added or "automountServiceAccountToken" in raw)),
    )


@functools.lru_cache(maxsize=256)
def _links(text: str) -> Mapping[str, str]:
    return shared({key: value for key, value in _note(text).items() if isinstance(value, str)})


def _created_as(text: str) -> tuple[str, ...]:
    place = _note(text).get(CREATED_AS)
    return tuple(map(str, place)) if isinstance(place, list) else ()


def _note(text: str) -> Mapping[str, Any]:
    try:
        note = json.loads(text)
    except (ValueError, RecursionError):
        return EMPTY
    return note if isinstance(note, dict) else EMPTY

"""A login that is kept under two keys, as in a Vault secret or a plain Kubernetes Secret."""

from collections.abc import Mapping
from typing import Any

from bindings.registry.dockerconfig import Login, clean_login
from controlplane.documents import quoted
from controlplane.errors import InputError
from controlplane.records.fields import Text

KEYS = (
    Text("username_key", limit=253, default="username", help_text="The key that holds the user name."),
    Text("password_key", limit=253, default="password", help_text="The key that holds the password."),
)


def keys_of(registry: Any) -> dict[str, str]:
    """Each key, by the name of its field."""
    return {spec.name: getattr(registry, spec.name) or spec.default for spec in KEYS}


def has_usual_keys(registry: Any) -> bool:
    return all(keys_of(registry)[spec.name] == spec.default for spec in KEYS)


def login_under_keys(values: Mapping[str, Any], registry: Any) -> Login:
    """Raises InputError, which quotes nothing of `values`."""
    keys = keys_of(registry)
    for name, key in keys.items():
        if key not in values:
            raise InputError(f"It has no key {quoted(key)}. Add that key, or name another in {name}.")
        if not isinstance(values[key], str):
            raise InputError(f"The value of {quoted(key)} is not text. Store it as a string, in UTF-8.")
    return clean_login(values[keys["username_key"]], values[keys["password_key"]])

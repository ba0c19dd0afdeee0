"""Reads a pull Secret the way a kubelet does, independently of the product's code."""

import base64
import json

DOCKER_CONFIG_JSON = "kubernetes.io/dockerconfigjson"
DOCKERCFG = "kubernetes.io/dockercfg"


def auths_of(secret):
    """The entries by server."""
    if secret["type"] == DOCKERCFG:
        return json.loads(base64.b64decode(secret["data"][".dockercfg"]))
    assert secret["type"] == DOCKER_CONFIG_JSON, f"a kubelet ignores a Secret of type {secret['type']}"
    return json.loads(base64.b64decode(secret["data"][".dockerconfigjson"]))["auths"]


def encoded(**values):
    return {key: base64.b64encode(text.encode()).decode() for key, text in values.items()}


def values_of(secret):
    return {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}


def login_in(secret):
    """The one login in a Secret of any shape, as its consumer reads it."""
    values = values_of(secret)
    if "password" in values:
        return values["username"], values["password"]
    auths = json.loads(values["config.json"])["auths"] if "config.json" in values else auths_of(secret)
    (login,) = {(entry["username"], password_of(entry)) for entry in auths.values()}
    return login


def password_of(entry):
    # `auth` wins over `password` when both are there.
    if entry.get("auth"):
        return base64.b64decode(entry["auth"]).decode().partition(":")[2]
    return entry["password"]


def data_for(auths, secret_type):
    key, content = (".dockercfg", auths) if secret_type == DOCKERCFG else (".dockerconfigjson", {"auths": auths})
    return {key: base64.b64encode(json.dumps(content).encode()).decode()}

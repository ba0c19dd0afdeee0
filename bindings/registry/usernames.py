"""Tells a user name that may be printed from one that is a credential, as some registries take a token there."""

import re

from bindings.registry.dockerconfig import Login
from controlplane.kube import digest_of

SHORTEST_TOKEN = 20
# Passwords that say that the user name is the token.
PLACEHOLDERS = frozenset({"", "x-oauth-basic"})
# Harbor's default prefix, and our own robots under any prefix. Their names are long and can end in random digits.
ROBOT = re.compile(r"\Arobot[$_-]|\$.+\+|\+pullplane-")
SEPARATORS = re.compile(r"[\W_]+")
WORD = re.compile(r"[A-Z]?[a-z]{0,19}\d{0,4}|\d{1,12}")


def is_secret(login: Login) -> bool:
    """In doubt it says yes: a long name is printed only if it is a robot's or is made of words and numbers."""
    name = login.username
    if name == login.password or login.password in PLACEHOLDERS:
        return True
    if len(name) < SHORTEST_TOKEN or ROBOT.search(name):
        return False
    return not all(WORD.fullmatch(part) for part in SEPARATORS.split(name))


def secret_digest(login: Login) -> bytes:
    """Of the password alone, or of the user name where that is the token."""
    return b"secret " + digest_of(login.username if login.password in PLACEHOLDERS else login.password)

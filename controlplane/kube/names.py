"""Kubernetes' rules for names and labels, and globs over names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from controlplane.documents import quoted
from controlplane.errors import InputError
from controlplane.kube.globs import Globs, is_glob


@dataclass(frozen=True)
class _Rule:
    what: str
    shape: re.Pattern[str]
    limit: int
    characters: str

    def check(self, text: str) -> None:
        if not isinstance(text, str):
            raise InputError(f"A {self.what} must be text. Write it in quotes.")
        if len(text) > self.limit:
            raise InputError(f"{quoted(text)} is too long for a {self.what}. Use at most {self.limit} characters.")
        if not self.shape.fullmatch(text):
            raise InputError(f"{quoted(text)} is not a valid {self.what}. Use {self.characters}.")


_PART = "[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_DOTTED = re.compile(rf"{_PART}(?:\.{_PART})*")
_WORD = "[A-Za-z0-9](?:[A-Za-z0-9_.-]*[A-Za-z0-9])?"
_ENDS = "with a letter or digit at each end"

_DNS_LABEL = _Rule("name", re.compile(_PART), 63, f"lower-case letters, digits and hyphens, {_ENDS}")
_DNS_SUBDOMAIN = _Rule("name", _DOTTED, 253, f"lower-case letters, digits, hyphens and dots, {_ENDS} of each part")
_KEY_PREFIX = _Rule("label key prefix", _DOTTED, 253, "a lower-case DNS name, such as example.com")
_KEY_NAME = _Rule("label key", re.compile(_WORD), 63, f"letters, digits, hyphens, underscores and dots, {_ENDS}")
_VALUE = _Rule("label value", re.compile(f"(?:{_WORD})?"), 63, _KEY_NAME.characters)
_GLOB = _Rule("pattern", re.compile("[a-z0-9.*?-]+"), 253, "lower-case letters, digits, hyphens, dots, * and ?")
_IMAGE_GLOB = _Rule(
    "image pattern",
    re.compile(r"(?!.*://)[\w.:/@*?\[\]-]+", re.ASCII),
    512,
    "an image's name, with * for any part of it",
)


def check_dns_label(text: str) -> None:
    _DNS_LABEL.check(text)


def check_dns_subdomain(text: str) -> None:
    _DNS_SUBDOMAIN.check(text)


def check_label_key(text: str) -> None:
    if isinstance(text, str) and "/" in text:
        prefix, _, text = text.partition("/")
        _KEY_PREFIX.check(prefix)
    _KEY_NAME.check(text)


def check_label_value(text: str) -> None:
    _VALUE.check(text)


def check_pattern(text: str) -> None:
    """A name in full, or a glob in which * is any run of characters and ? is one."""
    _GLOB.check(text)
    if not is_glob(text):
        _DNS_SUBDOMAIN.check(text)
    elif text.startswith((".*", ".?")) or "-.*" in text:
        raise InputError(f"{quoted(text)} is a regular expression, and would match nothing. Write * in place of .*")


def check_image_pattern(text: str) -> None:
    _IMAGE_GLOB.check(text)
    if text.startswith(".*") or "/.*" in text or ":.*" in text:
        raise InputError(f"{quoted(text)} is a regular expression, and would match nothing. Write * in place of .*")


@dataclass(frozen=True)
class Patterns:
    """Names and globs. Neither their order nor repeats make a difference."""

    names: frozenset[str] = frozenset()
    globs: tuple[str, ...] = ()

    @classmethod
    def of(cls, patterns: Iterable[str]) -> "Patterns":
        """Cached: a repeated call costs one look-up, in time proportional to the number of patterns."""
        given = tuple(patterns)
        return _short_lists(given) if len(given) <= 100 else _long_lists(given)

    def matches(self, name: str) -> bool:
        return name in self.names or (bool(self.globs) and self._matcher.match(name))

    def __bool__(self) -> bool:
        return bool(self.names or self.globs)

    @cached_property
    def _matcher(self) -> Globs:
        return Globs(self.globs)


def _split(patterns: tuple[str, ...]) -> Patterns:
    given = frozenset(patterns)
    globs = tuple(sorted(filter(is_glob, given)))
    return Patterns(given.difference(globs), globs)


# Fewer long lists are kept, since one can take a megabyte.
_short_lists = lru_cache(maxsize=4096)(_split)
_long_lists = lru_cache(maxsize=128)(_split)

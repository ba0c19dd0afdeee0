"""The types of the fields that a document can hold. Forms and the API's schema are derived from these."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from controlplane.documents import as_boolean, parse_duration, quoted, suggest
from controlplane.errors import InputError
from controlplane.kube import Selector
from controlplane.kube.globs import is_glob

MAX_ITEMS = 10_000
MAX_GLOBS = 500
MAX_STARS = 16
MAX_REQUIREMENTS = 100
# An editor reads an unquoted 123 or true as a number or a flag, where a manifest has text.
TEXT: dict[str, Any] = {"type": ["string", "number", "boolean"]}
DURATION = "([0-9]+[dhms] ?)+"
# Checks a text, or raises InputError. If it returns a string, that is stored in the text's place.
Clean = Callable[[str], object]


def as_text(value: object, limit: int) -> str:
    if isinstance(value, int) and not isinstance(value, bool):
        value = str(value)
    if not isinstance(value, str):
        raise InputError("This must be text. Put it in quotes.")
    if len(value) > limit:
        raise InputError(f"This is longer than {limit:,} characters. Shorten it.")
    if "\0" in value or (not value.isascii() and any("\ud800" <= character <= "\udfff" for character in value)):
        raise InputError("This holds a NUL or a broken character. Save it as UTF-8 text.")
    return value


def _cleaned(value: object, clean: Clean | None, limit: int) -> str:
    text = as_text(value, limit).strip()
    cleaned = clean and clean(text)
    return cleaned if cleaned and isinstance(cleaned, str) else text


@dataclass(frozen=True)
class Field:
    name: str
    _: KW_ONLY
    # If empty, these two are taken from the model's column of the same name.
    label: str = ""
    help_text: str = ""
    # For a field with no column. A column has its own default.
    default: Any = field(default="", hash=False)
    stored = True

    def parse(self, value: object) -> Any:
        raise NotImplementedError

    def schema(self) -> dict[str, Any]:
        """What an editor should accept, as JSON Schema. Give `type` as a list."""
        return {}

    def check_limits(self, value: Any, stored: Any) -> None:
        """Raises InputError if a parsed value is past a limit. `stored` is None for a new record.

        An earlier release may have stored a value that is past one. That value must still be accepted.
        """


@dataclass(frozen=True)
class Text(Field):
    clean: Clean | None = None
    limit: int = 2048
    multiline: bool = False

    def parse(self, value: object) -> str:
        return _cleaned(value, self.clean, self.limit) if as_text(value, self.limit).strip() else ""

    def schema(self) -> dict[str, Any]:
        return TEXT


@dataclass(frozen=True)
class Reference(Text):
    """The name of another record."""

    to: str = ""


def check_selector(text: str) -> None:
    Selector.parse(text)


@dataclass(frozen=True)
class LabelSelector(Text):
    clean: Clean | None = check_selector

    def check_limits(self, value: str, stored: str | None) -> None:
        count = len(Selector.parse(value).requirements)
        if count > MAX_REQUIREMENTS and value != stored:
            raise InputError(
                f"The selector has {count:,} requirements, and the limit is {MAX_REQUIREMENTS}. "
                "Join those on one key, as in `key notin (a,b)`, or select by one label that the objects share."
            )


@dataclass(frozen=True)
class Secret(Field):
    """Kept byte for byte, never shown, and left as stored when a document omits it."""

    multiline: bool = False
    limit: int = 65_536
    # False for an input that validation reads from `Draft.secrets`, and that is never saved.
    stored: bool = field(default=True, kw_only=True)
    # Short for `help_text` together with `stored=False`.
    help: str = ""

    def __post_init__(self) -> None:
        if self.help:
            vars(self).update(help_text=self.help, stored=False)

    def parse(self, value: object) -> str:
        return as_text(value, self.limit)

    def schema(self) -> dict[str, Any]:
        return TEXT


@dataclass(frozen=True)
class Flag(Field):
    # Whether a document that omits the flag keeps the stored value.
    sticky: bool = False
    default: bool = field(default=False, kw_only=True)

    def parse(self, value: object) -> bool:
        return as_boolean(value)

    def schema(self) -> dict[str, Any]:
        return {"type": ["boolean"]}


@dataclass(frozen=True)
class Choice(Field):
    choices: Sequence[str] = ()

    def parse(self, value: object) -> str:
        text = as_text(value, 100).strip()
        if text not in self.choices:
            raise InputError(f"{text!r} is not one of {', '.join(self.choices)}.{suggest(text, self.choices)}")
        return text

    def schema(self) -> dict[str, Any]:
        return {"enum": list(self.choices)}


@dataclass(frozen=True)
class Duration(Field):
    minimum: str = "0s"
    optional: bool = False

    def parse(self, value: object) -> str:
        text = as_text(value, 40).strip()
        if (text or not self.optional) and parse_duration(text) < parse_duration(self.minimum):
            raise InputError(f"{text} is too short. Give {self.minimum} or more.")
        return text

    def schema(self) -> dict[str, Any]:
        return {"type": ["string"], "pattern": f"^({DURATION}){'?' * self.optional}$"}


@dataclass(frozen=True)
class TextList(Field):
    clean: Clean | None = None
    default: list[str] = field(default_factory=list, kw_only=True, hash=False)

    def parse(self, value: object) -> list[str]:
        if not isinstance(value, list):
            raise InputError('This must be a list. Write it as ["one", "two"].')
        if len(value) > MAX_ITEMS:
            raise InputError(f"This has more than {MAX_ITEMS:,} items. Use a glob or a selector.")
        items = [_cleaned(item, self.clean, 1024) for item in value]
        if "" in items:
            raise InputError("An item is empty. Remove it.")
        return list(dict.fromkeys(items))

    def schema(self) -> dict[str, Any]:
        return {"type": ["array"], "items": TEXT}

    def check_limits(self, value: list[str], stored: list[str] | None) -> None:
        """A list that gains no glob is accepted, so that a grant can always be taken away."""
        globs, known = list(filter(is_glob, value)), set(stored or ())
        added = [glob for glob in globs if glob not in known]
        if added and len(globs) > MAX_GLOBS:
            raise InputError(
                f"This has {len(globs):,} globs, and the limit is {MAX_GLOBS}. "
                f"Use fewer and wider globs, or names in full, of which a list can have {MAX_ITEMS:,}."
            )
        for glob in added:
            if (stars := glob.count("*")) > MAX_STARS:
                raise InputError(f"{quoted(glob)} has {stars} stars, and the limit is {MAX_STARS}. Use fewer.")


@dataclass(frozen=True)
class References(TextList):
    to: str = ""


@dataclass(frozen=True)
class TextMap(Field):
    clean_key: Clean | None = None
    clean_value: Clean | None = None
    default: dict[str, str] = field(default_factory=dict, kw_only=True, hash=False)

    def parse(self, value: object) -> dict[str, str]:
        if not isinstance(value, Mapping):
            raise InputError('This must be a map. Write it as {"key": "value"}.')
        if len(value) > 100:
            raise InputError("This has more than 100 keys. Remove some.")
        return {
            _cleaned(key, self.clean_key, 317): _cleaned("" if item is None else item, self.clean_value, 2048)
            for key, item in value.items()
        }

    def schema(self) -> dict[str, Any]:
        return {"type": ["object"], "additionalProperties": {"type": [*TEXT["type"], "null"]}}


def certificates(name: str, **options: Any) -> Text:
    def clean(text: str) -> str:
        from controlplane.documents.pem import check_ca_bundle  # Slow to load, and seldom needed.

        return check_ca_bundle(text)

    return Text(name, clean, limit=1_000_000, multiline=True, **options)

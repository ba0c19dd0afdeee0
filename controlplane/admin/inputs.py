"""Form fields for the kinds' field types. They only collect what was typed, and `records.drafts` validates it."""

import json
import re
from collections.abc import Sequence
from typing import Any

import yaml
from django import forms
from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from controlplane.documents import load_documents, load_json
from controlplane.errors import InputError
from controlplane.records import fields

LINE_BREAK = re.compile(r"\r\n?|\n")


class SecretWidget(forms.Widget):
    """Never sends its value back to the browser. A form that is shown again therefore asks for the value again."""

    asks_again = False

    def format_value(self, value: Any) -> None:
        return None

    def is_awaited(self, data: Any, name: str) -> bool:
        """Whether an earlier try at the form had a value, which the person has not chosen to do without."""
        return f"{name}_typed" in data and f"{name}_dropped" not in data

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        empty = super().render(name, value, attrs, renderer)
        if not self.asks_again:
            return empty
        context = {"input": empty, "name": name, "shown_when": self.attrs.get("data-shown-when")}
        return render_to_string("admin/pullplane/retype.html", context)


class SecretLine(SecretWidget, forms.PasswordInput):
    pass


class SecretArea(SecretWidget, forms.Textarea):
    pass


def is_untouched(field: forms.BoundField) -> bool:
    """Whether the input came back as it was shown, allowing for what a browser does to line breaks."""
    if not isinstance(field.field, forms.CharField):
        return not field.field.has_changed(field.initial, field.data)
    line_break = "\n" if isinstance(field.field.widget, forms.Textarea) else ""
    shown = field.field.prepare_value(field.initial)
    before, after = (LINE_BREAK.sub(line_break, "" if text is None else str(text)) for text in (shown, field.data))
    return before == after


class Lines(forms.CharField):
    """A list, one item a line."""

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> Any:
        return [line.strip() for line in LINE_BREAK.split(super().clean(value)) if line.strip()]


class Pairs(Lines):
    """A map, one key=value a line. If lines cannot hold a value, as with a line break, the map is written as JSON."""

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if any(item != item.strip() or len(item.splitlines()) > 1 for item in value.values()):
            return json.dumps(value, indent=2)
        return "\n".join(f"{key}={item}" for key, item in value.items())

    def clean(self, value: Any) -> Any:
        lines = super().clean(value)
        try:
            if lines and lines[0].startswith("{"):
                return load_json(value.strip().encode())
            return dict(line.split("=", 1) for line in lines)
        except ValueError:  # InputError is one too.
            raise forms.ValidationError("Write one key=value a line, with no brackets or quotes.") from None


class Document(forms.CharField):
    """A string, a map or a list, written as YAML."""

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, list):
            return yaml.safe_dump(value, sort_keys=False, default_flow_style=None) if value else ""
        return yaml.safe_dump(value, sort_keys=False) if isinstance(value, dict) else value

    def clean(self, value: Any) -> Any:
        try:
            return next(iter(load_documents(super().clean(value))), None)
        except InputError as error:
            raise forms.ValidationError(str(error)) from None


class Names(forms.MultipleChoiceField):
    """Accepts any names, so that an unknown one gets the same message as in the API and in manifests."""

    def valid_value(self, value: str) -> bool:
        return True


class Name(forms.ChoiceField):
    """As Names, for a single choice."""

    def valid_value(self, value: str) -> bool:
        return True


def input_for(spec: fields.Field, label: str, help_text: str, names: Sequence[str]) -> forms.Field:
    """`names` are the records that a reference may choose from."""
    options: dict[str, Any] = {"required": False, "label": label, "help_text": help_text}
    area, line = (
        {"rows": 4 if getattr(spec, "multiline", False) else 2, "class": "vLargeTextField", "spellcheck": "false"},
        {"class": "vTextField"},
    )
    match spec:
        case fields.Secret():
            secret = SecretArea(area) if spec.multiline else SecretLine(line | {"autocomplete": "new-password"})
            secret.attrs["data-secret"] = True
            return forms.CharField(strip=False, widget=secret, **options)
        case fields.Flag():
            return forms.BooleanField(**options)
        case fields.Choice():
            return Name(choices=[(choice, choice) for choice in spec.choices], **options)
        case fields.References():
            options["help_text"] += "" if names else " There is none to choose from yet."
            return Names(choices=[(name, name) for name in names], widget=forms.CheckboxSelectMultiple, **options)
        case fields.Reference():
            return Name(choices=[("", "None"), *((name, name) for name in names)], **options)
        case fields.TextList():
            options["help_text"] += " One a line."
            return Lines(widget=forms.Textarea(area), **options)
        case fields.TextMap():
            options["help_text"] += " One key=value a line."
            return Pairs(widget=forms.Textarea(area), **options)
        case fields.Text(multiline=True):
            return forms.CharField(widget=forms.Textarea(area), **options)
        case fields.Text() | fields.Duration():
            return forms.CharField(widget=forms.TextInput(line), **options)
    return Document(widget=forms.Textarea(area), **options)

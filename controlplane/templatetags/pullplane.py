import json
import re
from datetime import datetime
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import conditional_escape, format_html
from django.utils.safestring import mark_safe
from django.utils.text import Truncator

from controlplane.models import Action

register = template.Library()

UNITS = (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("min", 60))


@register.filter
def badge(state: str) -> str:
    return format_html('<span class="badge {}">{}</span>', state, str(state).replace("_", " ").capitalize())


@register.filter
def prose(text: str) -> str:
    """Shows what is between backticks as code."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", conditional_escape(text)))


@register.filter
def plain(value: Any) -> str:
    """Formats a field's value as it is typed into the form: one item, or one key=value, on each line."""
    match value:
        case None:
            return ""
        case bool():
            return "Yes" if value else "No"
        case list():
            return "\n".join(map(_item, value))
        case dict():
            return "\n".join(f"{key}={_item(item)}" for key, item in value.items())
    return str(value)


def _item(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@register.filter
def what_happened(event: Any) -> str:
    changed = ", ".join(event.changes) if event.action == Action.UPDATED else ""
    detail = Truncator(event.message or changed).chars(200)
    return format_html("<strong>{}</strong> {}", event.action.capitalize(), prose(detail))


def in_words(moment: datetime) -> str:
    seconds = (moment - timezone.now()).total_seconds()
    span = next((f"{round(abs(seconds) / size)} {unit}" for unit, size in UNITS if abs(seconds) >= size * 1.5), "")
    span = span or f"{round(abs(seconds))} s"
    return "just now" if abs(seconds) < 3 else f"in {span}" if seconds > 0 else f"{span} ago"


@register.filter
def relative(moment: Any) -> str:
    if not isinstance(moment, datetime):
        return "never"
    exact = f"{moment:%Y-%m-%d %H:%M:%S} UTC"
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact, in_words(moment))

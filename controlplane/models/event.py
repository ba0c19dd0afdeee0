from enum import StrEnum

from django.apps import apps
from django.db import models
from django.utils import timezone
from django.utils.text import capfirst


class Door(models.TextChoices):
    ADMIN = "admin"
    API = "api", "API"
    COMMAND = "command"
    JOB = "job"
    WATCH = "watch"


class Action(StrEnum):
    """What a change does, or what an event records. The values are stored. An app may use strings of its own too."""

    # Changes in a plan.
    CREATE = "create"
    UPDATE = "update"
    REPLACE = "replace"
    DELETE = "delete"
    ADOPT = "adopt"
    RELEASE = "release"
    KEEP = "keep"
    # Only in a dry run that has not read a login: the object is updated if that login differs.
    COMPARE = "compare"
    LINK = "link"
    UNLINK = "unlink"
    MINT = "mint"
    EVICT = "evict"
    ISSUE = "issue"
    INJECT = "inject"
    ANNOTATE = "annotate"
    # Things that happened to a record.
    CREATED = "created"
    UPDATED = "updated"
    DELETING = "deleting"
    DELETED = "deleted"
    REFUSED = "refused"
    FAILED = "failed"
    RECOVERED = "recovered"
    SUSPENDED = "suspended"
    FETCHED = "fetched"
    ROTATED = "rotated"
    REVOKED = "revoked"
    STAGED = "staged"
    PROMOTED = "promoted"
    HALTED = "halted"
    ROLLED_BACK = "rolled back"
    REKEYED = "rekeyed"
    STUCK = "stuck"
    SYNC_REQUESTED = "sync requested"
    ADOPTION_REQUESTED = "adoption requested"
    RENEWAL_REQUESTED = "renewal requested"
    ROTATION_REQUESTED = "rotation requested"
    REVOCATION_REQUESTED = "revocation requested"


def record_of(kind: str, name: str) -> str:
    """Names a record, with its kind spelled as in the admin's menu."""
    words = next((str(model._meta.verbose_name) for model in apps.get_models() if model.__name__ == kind), kind)
    return f"{capfirst(words)} {name}"


class Event(models.Model):
    """An audit log entry. It refers to records by name, with no foreign key, so that it outlives them."""

    at = models.DateTimeField(default=timezone.now, db_index=True)
    actor = models.CharField(max_length=200)
    door = models.CharField(max_length=8, choices=Door)
    kind = models.CharField(max_length=32)
    name = models.CharField(max_length=253)
    action = models.CharField(max_length=32)
    cluster = models.CharField(max_length=63, blank=True)
    namespace = models.CharField(max_length=63, blank=True)
    # The team whose members may see this event.
    team = models.CharField(max_length=63, blank=True)
    message = models.TextField(blank=True)
    changes = models.JSONField(default=dict, blank=True)

    class Meta:
        ordering = ["-id"]
        default_permissions = ("view",)
        indexes = [
            models.Index(fields=["kind", "name", "-id"], name="event_by_record"),
            models.Index(fields=["team", "-id"], name="event_by_team"),
        ]

    def __str__(self) -> str:
        return f"{record_of(self.kind, self.name)} {self.action}"

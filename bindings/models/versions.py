"""A Registry's logins over time, and the Secrets that held them. The rows name their records, and so outlive them."""

from django.db import models
from django.utils import timezone

from controlplane.models import EncryptedField, Internal


class VersionState(models.TextChoices):
    ROLLING_OUT = "rolling_out"
    CURRENT = "current"
    PREVIOUS = "previous"
    ROLLED_BACK = "rolled_back"
    REVOKED = "revoked"


class LoginVersion(models.Model):
    """One login of one Registry. A login that comes back keeps its number. See `bindings.versions.history`."""

    registry = models.CharField(max_length=63)
    number = models.PositiveIntegerField()
    state = models.CharField(max_length=16, choices=VersionState)
    # Empty if it may itself be a token.
    username = models.TextField(blank=True)
    fingerprint = models.CharField(max_length=32, db_index=True)
    # Of the secret part alone, since many registries take a token under any user name.
    secret_fingerprint = models.CharField(max_length=32, db_index=True)
    created_at = models.DateTimeField(default=timezone.now)
    actor = models.CharField(max_length=200)
    # When it last stopped being the current version.
    replaced_at = models.DateTimeField(null=True)

    # The user name and the password, as JSON. Empty once they will be neither delivered nor checked again.
    login = EncryptedField(blank=True)
    # The Registry's `password_expires` while this was its login.
    password_expires = models.CharField(max_length=40, blank=True)
    expires_at = models.DateTimeField(null=True)
    # From when its expiry is cause for alarm.
    expiring_at = models.DateTimeField(null=True)
    # A digest of where the login may be sent.
    destination = models.CharField(max_length=32)

    # During a rollout: the selectors of the stages that it has reached. Where several versions match, the highest
    # `rank` is served, and where none does, the current one.
    selectors = models.JSONField(default=list)
    rank = models.PositiveIntegerField(default=0)
    # For the version that is rolling out: since when its latest stage holds it, and what the rollout waits for.
    held_at = models.DateTimeField(null=True)
    reason = models.CharField(max_length=64, blank=True)
    message = models.TextField(blank=True)
    # When the registry is next asked about it, and whether it has rejected it. A Registry checks its own login itself.
    due_at = models.DateTimeField(null=True)
    rejected = models.BooleanField(default=False)

    class Meta:
        verbose_name = "version"
        default_permissions = ("view",)
        constraints = [models.UniqueConstraint(fields=["registry", "number"], name="one_version_per_number")]

    def __str__(self) -> str:
        return f"{self.number} of {self.registry}"


class Route(Internal):
    """The way of a Registry's logins through one binding into one cluster."""

    registry = models.CharField(max_length=63)
    binding = models.CharField(max_length=63)
    cluster = models.CharField(max_length=63)

    class Meta(Internal.Meta):
        constraints = [models.UniqueConstraint(fields=["cluster", "binding", "registry"], name="one_route_per_place")]


class Delivery(Internal):
    """A version's arrival along a route. All the Secrets that get it within a few minutes share the row."""

    route = models.ForeignKey(Route, on_delete=models.CASCADE, db_index=False, related_name="deliveries")
    sequence = models.PositiveIntegerField()
    version = models.PositiveIntegerField()
    # When the first Secret got it, and when the last one went on to the next delivery.
    began_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True, db_index=True)

    class Meta(Internal.Meta):
        constraints = [models.UniqueConstraint(fields=["route", "sequence"], name="one_delivery_per_sequence")]


class Holding(models.Model):
    """A Secret held every delivery of its route from `first` to `last`. The list has a row for each of those."""

    route = models.ForeignKey(Route, on_delete=models.CASCADE)
    namespace = models.CharField(max_length=63)
    secret = models.CharField(max_length=253)
    first = models.PositiveIntegerField()
    last = models.PositiveIntegerField()
    # The version of the last one.
    version = models.PositiveIntegerField()
    began_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ("view",)
        constraints = [
            models.UniqueConstraint(
                fields=["route", "namespace", "secret"], condition=models.Q(ended_at=None), name="one_open_holding"
            )
        ]
        indexes = [models.Index(fields=["ended_at"], condition=~models.Q(ended_at=None), name="ended_holdings")]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.secret}"

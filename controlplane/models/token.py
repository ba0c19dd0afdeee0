from enum import StrEnum

from django.conf import settings
from django.db import models
from django.utils import timezone


class TokenState(StrEnum):
    ACTIVE = "active"
    EXPIRED = "expired"
    USER_DEACTIVATED = "user deactivated"


class ApiToken(models.Model):
    """Only a digest is stored, so a copy of the database holds no usable token."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="api_tokens")
    name = models.CharField(max_length=100, help_text="What it is for.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    read_only = models.BooleanField(default=False, help_text="It can read, and change nothing.")
    # Such a token is `read_only` too, which is all that an earlier release sees.
    plan_only = models.BooleanField(default=False, db_default=False, help_text="It can read, and make dry runs.")
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    expires_at = models.DateTimeField(editable=False)
    last_used_at = models.DateTimeField(null=True, editable=False)
    # A digest of the admin's form that made it, so that sending that form again makes no second token.
    form_digest = models.CharField(max_length=64, default="", db_default="", editable=False)

    class Meta:
        verbose_name = "API token"
        ordering = ["-id"]
        default_permissions = ()

    def __str__(self) -> str:
        return self.name

    @property
    def state(self) -> TokenState:
        if self.expires_at <= timezone.now():
            return TokenState.EXPIRED
        return TokenState.ACTIVE if self.user.is_active else TokenState.USER_DEACTIVATED

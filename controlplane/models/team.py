from django.conf import settings
from django.db import models

from controlplane.models.cluster import Cluster
from controlplane.models.record import Internal, Record


class Team(Record):
    members = models.JSONField(default=list, blank=True, help_text="User names.")
    groups = models.JSONField(default=list, blank=True, help_text="Groups of this site, or of the sign-on provider.")
    clusters = models.JSONField(default=list, blank=True, help_text="Names or globs. Empty grants none.")
    namespaces = models.JSONField(default=list, blank=True, help_text="Names or globs of the namespaces that it owns.")
    namespace_selector = models.TextField(blank=True, help_text="A label selector. With namespaces, both must match.")
    registries = models.JSONField(default=list, blank=True, help_text="Members can read these credentials.")
    harbor_projects = models.JSONField(default=list, blank=True, help_text="server/glob, such as harbor/shop-*.")
    harbor_push_projects = models.JSONField(
        default=list, db_default=[], blank=True, help_text="server/glob of the projects that it may also push to."
    )


class SelectedNamespace(Internal):
    """A namespace that matches a team's selector. Passes store these, since the database has no namespace labels."""

    team = models.ForeignKey(Team, on_delete=models.CASCADE, db_index=False)
    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE)
    namespace = models.CharField(max_length=63)

    class Meta(Internal.Meta):
        constraints = [models.UniqueConstraint(fields=["team", "cluster", "namespace"], name="selected_once")]


class Identity(Internal):
    """Links a user to an OIDC subject. Names and email addresses can be reassigned, so they identify nobody."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="identity")
    issuer = models.CharField(max_length=500)
    subject = models.CharField(max_length=255)
    groups = models.JSONField(default=list)

    class Meta(Internal.Meta):
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_user_per_subject")]

    def __str__(self) -> str:
        return self.subject


class LoginAttempts(Internal):
    """Recent login attempts for one user name or address. Stored here so that all replicas share the count."""

    key = models.CharField(max_length=64, primary_key=True)
    count = models.PositiveIntegerField()
    expires_at = models.DateTimeField()

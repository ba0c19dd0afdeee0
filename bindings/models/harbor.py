from typing import Any

from django.db import models
from django.utils import timezone

from bindings.models.binding import Access, PullSecretBinding
from controlplane.models import Cluster, Internal, Phase, Record
from controlplane.models.encrypted import EncryptedField


class HarborServer(Record):
    url = models.TextField("URL", blank=True, help_text="Such as https://harbor.example.com.")
    username = models.TextField(blank=True, help_text="A user, or a system robot.")
    password = EncryptedField(blank=True)
    source_secret = models.TextField(blank=True, help_text="Or cluster/namespace/name of a Secret with the login.")
    aliases = models.JSONField(default=list, blank=True, help_text="Further names by which nodes pull from it.")
    ca_bundle = models.TextField("CA bundle", blank=True, help_text="Certificates to trust for it, as PEM.")
    insecure_skip_verify = models.BooleanField(default=False, help_text="Do not check its certificate.")

    # The last login from `source_secret` that Harbor accepted.
    fetched_username = models.TextField(blank=True, editable=False)
    fetched_password = EncryptedField(blank=True, editable=False)
    source_version = models.CharField(max_length=128, blank=True, editable=False)
    version = models.CharField(max_length=64, blank=True, editable=False)
    registry_host = models.TextField(blank=True, editable=False)
    checked_at = models.DateTimeField("last check", null=True, editable=False)
    due_at = models.DateTimeField(null=True, editable=False)
    failures = models.PositiveIntegerField(default=0, editable=False)

    class Meta(Record.Meta):
        verbose_name = "Harbor server"

    def save(self, *args: Any, **kwargs: Any) -> None:
        """A release that does not know a robot's or a project's `url` leaves it empty. Those stay at the old URL."""
        if self.pk and "url" in (kwargs.get("update_fields") or ["url"]):
            stored = HarborServer.objects.filter(pk=self.pk).exclude(url=self.url)
            if former := stored.values_list("url", flat=True).first():
                Robot.objects.filter(server=self, url="").update(url=former)
                CreatedProject.objects.filter(server=self, url="").update(url=former)
        super().save(*args, **kwargs)

    @property
    def hosts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, [self.registry_host, *self.aliases])))

    @property
    def can_mint(self) -> bool:
        return self.phase in (Phase.READY, Phase.DEGRADED)


class Life(models.TextChoices):
    # The row is stored before Harbor is called, so that if the answer is lost the robot can be found by its name.
    MINTING = "minting"
    ACTIVE = "active"
    # Replaced, while some Secret may still hold it.
    SUPERSEDED = "superseded"
    # To be deleted from Harbor at `delete_at`.
    RETIRED = "retired"


class Defect(models.TextChoices):
    """Why Harbor no longer lets a robot pull. A robot that an admin disabled has no defect, and is not replaced."""

    DELETED = "deleted", "it was deleted in Harbor"
    EXPIRED = "expired", "it has expired"
    ALTERED = "altered", "its secret or its rights were changed in Harbor"


class Robot(models.Model):
    binding = models.ForeignKey(PullSecretBinding, on_delete=models.PROTECT)
    cluster = models.ForeignKey(Cluster, on_delete=models.PROTECT)
    server = models.ForeignKey(HarborServer, on_delete=models.PROTECT)
    # The server's URL when the robot was last seen there. Empty stands for the server's present one.
    url = models.TextField(blank=True, default="", db_default="")
    project = models.CharField(max_length=255)
    project_id = models.BigIntegerField()
    access = models.CharField(max_length=8, choices=Access, default="pull", db_default="pull")
    # The part of its name that we chose. Harbor puts a prefix and the project before it.
    name = models.CharField(max_length=255, unique=True)
    life = models.CharField(max_length=16, choices=Life, default=Life.MINTING)
    harbor_id = models.BigIntegerField(null=True)
    username = models.TextField(blank=True)
    secret = EncryptedField(blank=True)
    updated_in_harbor = models.CharField(max_length=64, blank=True)
    disabled = models.BooleanField(default=False)
    defect = models.CharField(max_length=16, choices=Defect, blank=True, default="", db_default="")
    # Someone asked for it to stop working. It works until Harbor has deleted it, and then the row goes too.
    revoked = models.BooleanField(default=False, db_default=False)
    # Why the robot must be replaced before its rotation is due. Empty if it need not be.
    replace_because = models.TextField(blank=True)
    # Why the last attempt to replace or delete it failed.
    trouble = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)
    superseded_at = models.DateTimeField(null=True)
    delete_at = models.DateTimeField(null=True)
    failed_deletions = models.PositiveIntegerField(default=0, db_default=0)

    class Meta:
        default_permissions = ("view",)
        constraints = [
            models.UniqueConstraint(
                fields=["binding", "cluster", "server", "project"],
                condition=models.Q(life="active"),
                name="one_active_robot",
            )
        ]

    def __str__(self) -> str:
        return f"{self.project}+{self.name}"

    @property
    def actions(self) -> tuple[str, ...]:
        """What it may do to its project's repositories."""
        return ("pull", "push") if self.access == Access.PUSH else ("pull",)

    def has_moved(self, url: str) -> bool:
        """Whether its server now has another URL, at which nobody has seen this robot."""
        return self.url not in ("", url)


class Revocation(Internal):
    """A binding's robots in a cluster were revoked. Its Secrets there hold them until a pass has seen `revision`."""

    # No constraints, so that a release which does not know this table can still delete bindings and clusters.
    binding = models.ForeignKey(PullSecretBinding, on_delete=models.CASCADE, db_constraint=False, db_index=False)
    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, db_constraint=False)
    revision = models.BigIntegerField()

    class Meta(Internal.Meta):
        constraints = [models.UniqueConstraint(fields=["binding", "cluster"], name="one_revocation_per_cluster")]


class CreatedProject(Internal):
    """A Harbor project that a binding created. `harbor_id` is None from our request until Harbor's answer."""

    binding = models.ForeignKey(PullSecretBinding, on_delete=models.CASCADE)
    server = models.ForeignKey(HarborServer, on_delete=models.CASCADE)
    # As for a robot.
    url = models.TextField(blank=True, default="", db_default="")
    name = models.CharField(max_length=255)
    harbor_id = models.BigIntegerField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta(Internal.Meta):
        constraints = [models.UniqueConstraint(fields=["server", "name"], name="one_creator_per_project")]

"""What the scan found. No row holds a password.

The foreign keys have no constraints, so that a release which does not know these tables can still delete a cluster.
"""

from django.db import models

from controlplane.models import Cluster, EncryptedField, Internal

BY_POLICY = "policy:"


def same_secret() -> models.Q:
    """For a subquery: the rows about the outer row's Secret. It pairs Targets with the scan's rows, either way."""
    return models.Q(**{name: models.OuterRef(name) for name in ("cluster", "namespace", "secret")})


class PullState(models.TextChoices):
    OK = "ok"
    FAILS = "fails"
    UNCHECKED = "unchecked"


class LoginState(models.TextChoices):
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    UNCHECKED = "unchecked"


class FingerprintKey(Internal):
    """A single row. Fingerprints have a key of their own, so that they stay the same when `rekey` has run."""

    key = EncryptedField()


class Scan(Internal):
    """The last scan of a whole cluster."""

    cluster = models.OneToOneField(Cluster, on_delete=models.CASCADE, db_constraint=False, related_name="+")
    attempted_at = models.DateTimeField()
    # None until one has succeeded.
    scanned_at = models.DateTimeField(null=True)
    # Why the last attempt failed.
    error = models.TextField(blank=True)
    # The kinds of workload that Pullplane may not list.
    left_out = models.JSONField(default=list)
    # Each host/project from which its nodes were seen to pull with no Secret.
    node_logins = models.JSONField(default=list)


class Finding(models.Model):
    cluster = models.ForeignKey(
        Cluster, on_delete=models.CASCADE, db_constraint=False, db_index=False, related_name="+"
    )
    namespace = models.CharField(max_length=63)
    secret = models.TextField(blank=True)
    reason = models.CharField(max_length=64, blank=True)
    message = models.TextField(blank=True)
    observed_at = models.DateTimeField()

    class Meta:
        abstract = True
        default_permissions = ("view",)


class PullSecret(Finding):
    """One registry's login in one Secret. A Secret that is missing or has no login has one row, with no `server`."""

    server = models.TextField(blank=True)
    username = models.TextField(blank=True)
    fingerprint = models.CharField(max_length=32, blank=True, db_index=True)
    # As a version's, which finds a token that was copied under another user name.
    secret_fingerprint = models.CharField(max_length=32, blank=True, db_index=True)
    managed_by = models.TextField(blank=True)
    # The binding that manages it, and the Registry whose login it holds.
    binding = models.CharField(max_length=63, blank=True)
    registry = models.CharField(max_length=63, blank=True)
    login_version = models.PositiveIntegerField(null=True)
    login = models.CharField(max_length=16, choices=LoginState)
    accounts = models.PositiveIntegerField()
    workloads = models.PositiveIntegerField()
    account_names = models.JSONField(default=list)
    # Kind/name of each workload that uses it -> the account from which it has the reference, or "" for its own.
    # `BY_POLICY` comes before the account's name if only an admission policy adds it.
    used_by = models.JSONField(default=dict)

    class Meta(Finding.Meta):
        verbose_name = "pull Secret"
        constraints = [
            models.UniqueConstraint(
                fields=["cluster", "namespace", "secret", "server", "fingerprint"], name="one_row_per_login"
            )
        ]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.secret}"


class Workload(Finding):
    """One container of a workload."""

    kind = models.CharField(max_length=64)
    name = models.CharField(max_length=253)
    container = models.CharField(max_length=63)
    image = models.TextField(blank=True)
    account = models.CharField(max_length=253)
    pull = models.CharField(max_length=16, choices=PullState)
    fix = models.TextField(blank=True)
    # As a team's member sees them, without other teams' records. `member_reason` is empty where nothing differs.
    member_reason = models.CharField(max_length=64, blank=True)
    member_message = models.TextField(blank=True)
    member_fix = models.TextField(blank=True)
    # The team whose records they may name. A namespace can pass to another team between two scans.
    member_team = models.CharField(max_length=63, blank=True)
    # False where no Secret is ever used for the image: in a static pod, or with the pull policy Never.
    needs_login = models.BooleanField(default=True, db_default=True)

    class Meta(Finding.Meta):
        constraints = [
            models.UniqueConstraint(
                fields=["cluster", "namespace", "kind", "name", "container", "image"], name="one_row_per_container"
            )
        ]
        indexes = [models.Index(fields=["pull", "reason", "cluster"], name="workload_counts")]

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"

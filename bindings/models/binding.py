from django.db import models

from bindings.models.states import State
from controlplane.models import Cluster, Internal, Record


def every_cluster() -> list[str]:
    return ["*"]


def default_account() -> list[str]:
    return ["default"]


class AccountList(models.TextChoices):
    """The lists of a ServiceAccount that can refer to a Secret."""

    PULL = "imagePullSecrets"
    MOUNTABLE = "secrets"


class Access(models.TextChoices):
    PULL = "pull"
    # Pull as well.
    PUSH = "push"


def pull_list() -> list[str]:
    return [AccountList.PULL.value]


class PullSecretBinding(Record):
    registries = models.JSONField(default=list, blank=True, help_text="Their logins are merged into one Secret.")
    harbor_server = models.CharField(max_length=63, blank=True, help_text="Mint robots on this server.")
    harbor_projects = models.JSONField(
        default=list, blank=True, help_text="Project names, which may contain {namespace} and {cluster}."
    )
    harbor_access = models.CharField(
        max_length=8, default="pull", db_default="pull", help_text="With push, its robots can also push and move tags."
    )
    create_projects = models.BooleanField(default=False, help_text="Create those that are missing, as private.")
    delete_projects = models.BooleanField(
        default=False, help_text="With the binding, delete the projects that it created and that are empty."
    )
    rotate_every = models.CharField(max_length=40, default="30d", help_text="How often each robot is replaced.")
    overlap = models.CharField(max_length=40, default="10m", help_text="How long the old robot outlives its last use.")
    clusters = models.JSONField(default=every_cluster, blank=True, help_text="Names or globs.")
    cluster_selector = models.TextField(blank=True, help_text="A label selector, such as env=prod.")
    namespaces = models.JSONField(default=list, blank=True, help_text="Names or globs, such as team-*.")
    namespace_selector = models.TextField(blank=True, help_text="A label selector, as kubectl -l takes it.")
    exclude_namespaces = models.JSONField(default=list, blank=True, help_text="Names or globs.")
    service_accounts = models.JSONField(
        default=default_account, blank=True, help_text="Names or globs of the accounts to link. Empty links none."
    )
    create_service_accounts = models.BooleanField(default=False, help_text="Create the accounts named in full.")
    link_as = models.JSONField(
        default=pull_list,
        db_default=pull_list(),
        blank=True,
        help_text="The accounts' lists that get the reference: imagePullSecrets, secrets (for Tekton), or both.",
    )
    secret_name = models.CharField(max_length=253, blank=True, help_text="The binding's name, if left empty.")
    secret_type = models.CharField(
        max_length=63, default="dockerconfigjson", help_text="Pods can pull only with dockerconfigjson or dockercfg."
    )
    secret_labels = models.JSONField(default=dict, blank=True, help_text="Put on each Secret.")
    secret_annotations = models.JSONField(default=dict, blank=True, help_text="Put on each Secret.")
    when = models.JSONField(
        null=True, blank=True, help_text="Only while the namespace holds such an object: acme-http01, or a map."
    )
    linger = models.CharField(max_length=40, default="1m", help_text="How long it stays after the last such object.")
    adopt = models.BooleanField(default=False, help_text="Take over existing Secrets of this name, in place.")
    team = models.CharField(max_length=63, blank=True, db_index=True, help_text="Keeps it within that team's grants.")
    suspended = models.BooleanField(default=False, help_text="Leave everything as it is, and write nothing.")

    # The installation's revision when this binding, or a credential in it, last changed.
    revision = models.BigIntegerField(default=0, editable=False)
    # A revocation is carried out even while the binding is suspended, until each cluster has seen this revision.
    revoked_revision = models.BigIntegerField(default=-1, editable=False)
    # The revision at which one of its Registries last changed.
    login_revision = models.BigIntegerField(default=0, db_default=0, editable=False)
    # Whether every cluster has the latest change. For a suspended binding: the latest change to a Registry.
    rolled_out = models.BooleanField(default=True, db_default=True, editable=False)
    # The UIDs of single Secrets that someone has asked this binding to adopt.
    adoptions = models.JSONField(default=list, editable=False)
    observed_generation = models.PositiveIntegerField(default=0, editable=False)
    counts = models.JSONField(default=dict, editable=False)

    class Meta(Record.Meta):
        verbose_name = "binding"

    @property
    def secret(self) -> str:
        return self.secret_name or self.name


class Placement(Internal):
    """A binding may have objects in a cluster. Stored before its first write, and dropped once all are gone."""

    binding = models.ForeignKey(PullSecretBinding, on_delete=models.CASCADE, db_index=False)
    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE)
    # The binding's revision at the last pass that visited the whole cluster.
    revision = models.BigIntegerField(default=-1)
    # Why that pass could not tell where the binding's `when` holds.
    trouble = models.TextField(blank=True)
    # When the first of its bound tokens is due and expires, as that pass found.
    tokens_renew_at = models.DateTimeField(null=True)
    tokens_expire_at = models.DateTimeField(null=True)

    class Meta(Internal.Meta):
        constraints = [models.UniqueConstraint(fields=["binding", "cluster"], name="one_placement_per_cluster")]


class TokenRotation(Internal):
    """The latest request for new per-account tokens. An empty cluster or namespace stands for all."""

    binding = models.ForeignKey(PullSecretBinding, on_delete=models.CASCADE, db_index=False)
    cluster = models.CharField(max_length=63, blank=True)
    namespace = models.CharField(max_length=63, blank=True)
    revision = models.BigIntegerField()
    revoked_revision = models.BigIntegerField(default=0)

    class Meta(Internal.Meta):
        constraints = [
            models.UniqueConstraint(fields=["binding", "cluster", "namespace"], name="one_rotation_per_place")
        ]


class Target(models.Model):
    """One Secret of one binding in one namespace."""

    binding = models.ForeignKey(PullSecretBinding, on_delete=models.CASCADE, db_index=False)
    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, db_index=False)
    namespace = models.CharField(max_length=63)
    secret = models.CharField(max_length=253)
    state = models.CharField(max_length=8, choices=State)
    reason = models.CharField(max_length=64, blank=True)
    message = models.TextField(blank=True)
    secret_uid = models.CharField(max_length=64, blank=True)
    # The binding's revision when this state was observed.
    revision = models.BigIntegerField()
    # When the Secret goes, in seconds since the epoch. 0 while the binding's `when` holds.
    lingers_until = models.FloatField(default=0)
    # The versions in the Secret, as `KnownLogins.held_in` writes them.
    holds = models.TextField(blank=True, default="", db_default="")
    observed_at = models.DateTimeField()

    class Meta:
        default_permissions = ("view",)
        constraints = [
            models.UniqueConstraint(fields=["cluster", "namespace", "binding", "secret"], name="one_target_per_secret")
        ]
        indexes = [models.Index(fields=["binding", "state", "revision", "cluster"], name="target_counts")]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.secret}"

from django.db import models

from controlplane.clouds.clusters import IF_REJECTED, TOKEN_SOURCES
from controlplane.kube.connection import Address
from controlplane.models.encrypted import EncryptedField
from controlplane.models.record import Phase, Record

KUBECONFIG_AUTH = "kubeconfig"


class Cluster(Record):
    auth = models.CharField(
        max_length=16, default=KUBECONFIG_AUTH, db_default=KUBECONFIG_AUTH, help_text="How Pullplane logs in."
    )
    kubeconfig = EncryptedField(blank=True, help_text="A kubeconfig with its token or certificate inline.")
    kubeconfig_path = models.TextField(blank=True, help_text="A kubeconfig file; set from the command line only.")
    context = models.TextField(blank=True, help_text="The kubeconfig's context, if not its current one.")
    in_cluster = models.BooleanField(
        default=False, help_text="The cluster that Pullplane runs in; set from the command line only."
    )
    # Given with a cloud's `auth`. With a kubeconfig, it is the address that was last reached.
    server = models.TextField(blank=True)
    ca_bundle = models.TextField("CA bundle", blank=True, default="", db_default="")
    proxy_url = EncryptedField("proxy URL", blank=True, default="", db_default="")

    # The cloud logins. Their fields are described in controlplane/records/cloud_logins.py.
    cluster_name = models.TextField(blank=True, default="", db_default="")
    region = models.TextField(blank=True, default="", db_default="")
    role_arn = models.TextField(blank=True, default="", db_default="")
    access_key_id = models.TextField(blank=True, default="", db_default="")
    secret_access_key = EncryptedField(blank=True, default="", db_default="")
    service_account_key = EncryptedField(blank=True, default="", db_default="")
    impersonate = models.TextField(blank=True, default="", db_default="")
    tenant_id = models.TextField(blank=True, default="", db_default="")
    client_id = models.TextField(blank=True, default="", db_default="")
    client_secret = EncryptedField(blank=True, default="", db_default="")

    labels = models.JSONField(default=dict, blank=True, help_text="For the cluster selectors of bindings.")
    dns_suffix = models.CharField(
        "DNS suffix", max_length=253, default="cluster.local", help_text="The DNS suffix of its Services."
    )
    admission = models.BooleanField(default=False, help_text="Have the API server add the references to new pods.")
    restart_stuck_pods = models.BooleanField(
        default=False, help_text="Evict a pod that cannot pull for want of a reference, if it will be replaced."
    )
    scan = models.BooleanField(
        default=False, db_default=False, help_text="On schedule, look for pull Secrets and for pulls that would fail."
    )
    ignore_images = models.JSONField(
        default=list, db_default=[], blank=True, help_text="Images that the scan does not judge. * matches anything."
    )
    suspended = models.BooleanField(default=False, help_text="Write nothing to this cluster.")

    # The UID of the kube-system namespace, which identifies the cluster whatever address or login reaches it.
    identity = models.CharField(max_length=64, unique=True, null=True, editable=False)  # noqa: DJ001
    version = models.CharField(max_length=64, blank=True, editable=False)
    # When its token or client certificate ends, if that can be read and nothing renews it.
    login_expires_at = models.DateTimeField("login expires", null=True, editable=False)
    last_pass_at = models.DateTimeField("last complete pass", null=True, editable=False)
    observed_at = models.DateTimeField(null=True, editable=False)
    attempted_revision = models.BigIntegerField(default=-1, editable=False)
    # The revision at which someone last asked for a pass.
    sync_requested = models.BigIntegerField(default=0, editable=False)
    # After a database restore (see engine.restores): the highest unknown revision on the cluster's objects, whether
    # someone has run the dry run, and the revision that was accepted on resuming.
    ahead_revision = models.BigIntegerField(default=0, editable=False)
    plan_seen = models.BooleanField(default=False, editable=False)
    trusted_revision = models.BigIntegerField(default=0, editable=False)
    due_at = models.DateTimeField(null=True, editable=False)
    failures = models.PositiveIntegerField(default=0, editable=False)
    orphans = models.JSONField(default=list, editable=False)

    # False for an unsaved record whose connection a dry run must not use.
    contactable = True

    @property
    def failing(self) -> bool:
        """Whether its passes fail. The phase alone does not tell, once the cluster is being deleted."""
        return self.phase == Phase.ERROR or (self.phase == Phase.DELETING and self.failures > 0)

    @property
    def uses_kubeconfig(self) -> bool:
        return self.auth == KUBECONFIG_AUTH

    @property
    def address(self) -> Address:
        if self.auth in TOKEN_SOURCES:
            return Address(
                server=self.server,
                ca_bundle=self.ca_bundle,
                tokens=TOKEN_SOURCES[self.auth](self),
                if_rejected=IF_REJECTED[self.auth],
                proxy_url=self.proxy_url,
            )
        return Address(self.kubeconfig, self.kubeconfig_path, self.context, self.in_cluster, self.proxy_url)

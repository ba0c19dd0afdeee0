"""The cluster's admin, in a test's words.

Tests share one control plane and keep apart by name: each has its own prefix. Nothing is removed afterwards,
because emptying a namespace costs the control plane far more than keeping it.
"""

from concurrent.futures import ThreadPoolExecutor
from secrets import token_hex

from controlplane.sandbox.client import RequestFailed
from tests.support.audit import Audit
from tests.support.pull_secrets import DOCKER_CONFIG_JSON, DOCKERCFG, auths_of, data_for, password_of
from tests.support.refusal import refusing_writes
from tests.support.waiting import eventually

NAMESPACES = "/api/v1/namespaces"
SOMEONE_ELSES_LOGIN = {"registry.example.com": {"username": "someone", "password": "not-ours"}}


class Kube:
    def __init__(self, control_plane, prefix=None):
        self.control_plane = control_plane
        self.prefix = prefix or f"t{token_hex(4)}"
        self.glob = f"{self.prefix}-*"

    def name(self, short):
        return f"{self.prefix}-{short}"

    def request(self, method, path, body=None, *, content_type=None):
        return self.control_plane.request(method, path, body, content_type=content_type)

    def get(self, path):
        """The object, or None if there is none."""
        try:
            return self.request("GET", path)
        except RequestFailed as error:
            if error.status != 404:
                raise
            return None

    def patch(self, path, body):
        return self.request("PATCH", path, body)

    def audit(self, user=None):
        return Audit(self.control_plane.audit_log, user)

    def our_events(self, namespace):
        """Only Pullplane's. The API server now and then posts one of its own about a new Service's address."""
        return self.request("GET", f"{NAMESPACES}/{namespace}/events?fieldSelector=source%3Dpullplane")["items"]

    # Namespaces

    def namespace(self, short, labels=None, annotations=None, wait=True):
        name = self.name(short)
        self.request("POST", NAMESPACES, {"metadata": {"name": name, "labels": labels, "annotations": annotations}})
        if wait:
            self._wait_for_default_account(name)
        return name

    def namespaces(self, count, labels=None):
        batch = token_hex(2)
        with ThreadPoolExecutor(8) as pool:
            names = list(pool.map(lambda n: self.namespace(f"{batch}-{n:04}", labels, wait=False), range(count)))
            list(pool.map(self._wait_for_default_account, names))
        return names

    def patch_namespace(self, namespace, body):
        return self.patch(f"{NAMESPACES}/{namespace}", body)

    def hold_terminating(self, namespace):
        """Delete the namespace, but never let it go. The controller empties it some five seconds later."""
        self.patch_namespace(namespace, {"metadata": {"finalizers": ["example.com/held-by-a-test"]}})
        self.request("DELETE", f"{NAMESPACES}/{namespace}")
        eventually(lambda: self._refuses_new_objects(namespace), message=f"{namespace} still takes new objects")

    def refuse_writes(self, namespace, resource="secrets"):
        return refusing_writes(self.control_plane, namespace, resource)

    def _wait_for_default_account(self, namespace):
        eventually(lambda: self.account(namespace), message=f"{namespace} has no default account")

    def _refuses_new_objects(self, namespace):
        try:
            self.request("POST", f"{NAMESPACES}/{namespace}/configmaps?dryRun=All", {"metadata": {"name": "probe"}})
        except RequestFailed as error:
            return error.status == 403
        return False

    # ServiceAccounts

    def account(self, namespace, name="default"):
        return self.get(f"{NAMESPACES}/{namespace}/serviceaccounts/{name}")

    def create_account(self, namespace, name, *, labels=None, annotations=None, **extra):
        body = _object(name, labels, annotations, extra)
        return self.request("POST", f"{NAMESPACES}/{namespace}/serviceaccounts", body)

    def patch_account(self, namespace, name, body):
        return self.patch(f"{NAMESPACES}/{namespace}/serviceaccounts/{name}", body)

    def pull_secrets_of(self, namespace, account="default"):
        found = self.account(namespace, account)
        assert found, f"{namespace} has no account {account}"
        return [reference["name"] for reference in found.get("imagePullSecrets", [])]

    def link(self, namespace, account, secret_name):
        """Add a reference as a careful writer does: never over a change that it has not seen."""

        def attempt():
            found = self.account(namespace, account)
            body = {
                "metadata": {"resourceVersion": found["metadata"]["resourceVersion"]},
                "imagePullSecrets": [*found.get("imagePullSecrets", []), {"name": secret_name}],
            }
            try:
                return self.patch_account(namespace, account, body)
            except RequestFailed as error:
                if error.status != 409:
                    raise
                return None

        return eventually(attempt, message=f"{namespace}/{account} kept changing")

    # Secrets

    def secret(self, namespace, name):
        return self.get(f"{NAMESPACES}/{namespace}/secrets/{name}")

    def secrets(self, name):
        """The Secrets of this name in this test's namespaces, by namespace."""
        found = self.request("GET", f"/api/v1/secrets?fieldSelector=metadata.name%3D{name}")["items"]
        by_namespace = {secret["metadata"]["namespace"]: secret for secret in found}
        return {namespace: secret for namespace, secret in by_namespace.items() if namespace.startswith(self.name(""))}

    def create_secret(
        self, namespace, name, auths=None, *, type=DOCKER_CONFIG_JSON, data=None, labels=None, annotations=None, **extra
    ):
        """`data` is sent as it is, so in base64. A pull Secret with no content given holds someone else's login."""
        if data is None and (auths is not None or type in (DOCKER_CONFIG_JSON, DOCKERCFG)):
            data = data_for(SOMEONE_ELSES_LOGIN if auths is None else auths, type)
        body = _object(name, labels, annotations, {"type": type, "data": data, **extra})
        return self.request("POST", f"{NAMESPACES}/{namespace}/secrets", body)

    def patch_secret(self, namespace, name, body):
        return self.patch(f"{NAMESPACES}/{namespace}/secrets/{name}", body)

    def delete_secret(self, namespace, name):
        self.request("DELETE", f"{NAMESPACES}/{namespace}/secrets/{name}")

    def auths(self, namespace, name):
        found = self.secret(namespace, name)
        assert found, f"{namespace} has no Secret {name}"
        return auths_of(found)

    def password(self, namespace, name):
        entries = self.auths(namespace, name)
        assert len(entries) == 1, f"{namespace}/{name} has entries for {sorted(entries)}, not just one"
        return password_of(*entries.values())


def _object(name, labels, annotations, fields):
    metadata = {"name": name, "labels": labels, "annotations": annotations, **fields.get("metadata", {})}
    return {**fields, "metadata": metadata}

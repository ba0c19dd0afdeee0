"""An installation that the release has filled and this checkout has migrated, with both versions serving it."""

import re
import socket
import sqlite3
from contextlib import closing

import psycopg

from tests.release.rights import grant_printed
from tests.release.scene import ROUTES, Scene
from tests.release.versions import Api
from tests.support.kube import NAMESPACES

PASSWORD = "a-password-for-tests"
LISTS = (*ROUTES.values(), "targets", "certificates", "events")
# One process does all this, since each takes a second to start.
SET_UP = f"""
from django.contrib.auth.models import User
from django.core.management import call_command
from controlplane.engine import queue
call_command("migrate", verbosity=0)
User.objects.create_superuser("admin", password="{PASSWORD}")
User.objects.create_user("member")
queue.define_schedule()
queue.enqueue("tick")
queue.enqueue("pass_cluster", "main")
call_command("token", "create", "admin")
"""


class Upgrade:
    def __init__(self, old, new, kube, harbor, stand_in):
        self.old, self.new, self.kube, self.harbor, self.stand_in = old, new, kube, harbor, stand_in
        self._shared = []
        self._closed_port = socket.socket()
        self._closed_port.bind(("127.0.0.1", 0))

    def install_the_release(self):
        token = self.old("shell", "--command", SET_UP).out.split()[-1]
        self.old_api = Api(self.old.start("serve", wait=False), token)
        self.user, self.kubeconfig = grant_printed(self.old, self.kube)
        self.old_api.server.wait_until_ready()
        self.member_token = self.old_api("POST", "tokens/", {"name": "member", "user": "member"})["token"]

    def fill(self):
        """Leaves robots in mid-overlap, a rotated CA, a binding that is being deleted, and jobs in the queue."""
        api, kube = self.old_api, self.kube
        api.apply({"kind": "Cluster", "name": "main", "kubeconfig": self.kubeconfig, "admission": True})
        self.scene = scene = self.new_scene("released")
        ports = {"ports": [{"port": 443}]}
        self._annotated("services", {"pullplane/serving-cert-secret-name": "web-tls"}, spec=ports)
        self.trust = self._annotated("configmaps", {"pullplane/inject-ca-bundle": "true"})
        api.apply(
            *scene.records(),
            scene.binding("leaving", registries=["released-password"]),
            scene.binding(
                "own", harbor_server="released-followed", harbor_projects=["{namespace}-own"], create_projects=True
            ),
            {"kind": "CertificateAuthority", "name": "ca", "cluster": "main"},
        )
        api.sync()
        self.first_robot, self.released_marks = scene.robot(), scene.marks()
        kube.patch_secret(scene.namespace, "released-leaving", {"metadata": {"finalizers": ["example.com/held"]}})
        api("DELETE", "bindings/released-leaving/")
        api("POST", "bindings/released-robot/rotate/", {})
        api("POST", "certificate-authorities/ca/rotate/", {})
        api("POST", "sync/", {})
        assert self.writes_of_a_pass(api) == [], "The release itself has not finished"

    def migrate(self):
        """Notes how things stood just before, and just after. The release's `serve` keeps running."""
        self.before = self._state(self.old, self.old_api)
        self.queued = self.query("SELECT id FROM django_q_ormq")
        self.new("migrate")
        self.new_api = Api(self.new.start("serve"), self.old_api.token)
        self.after = self._state(self.new, self.new_api)
        self.first_writes = self.writes_of_a_pass(self.new_api)
        self.after_a_pass = {route: self.new_api.rows(route) for route in ROUTES.values()}
        self.first_versions = {route: self.new_api.rows(route) for route in ("versions", "targets", "holdings")}

    def new_scene(self, name):
        """Its spare Cluster is unreachable, since a cluster that answers can be registered only once."""
        server = f"https://127.0.0.1:{self._closed_port.getsockname()[1]}"
        spare = re.sub(r"https://127\.0\.0\.1:\d+", server, self.kubeconfig)
        return Scene(name, self.kube, self.harbor, spare)

    def writes_of_a_pass(self, api):
        """To the cluster, and to Harbor."""
        earlier = len(self.stand_in.writes)
        with self.kube.audit(self.user) as audit:
            api("POST", "sync/", {})
        assert "secrets" in [request.resource for request in audit.requests], "The pass did not look at the cluster"
        return audit.writes + self.stand_in.writes[earlier:]

    def query(self, sql):
        url = self.old.env.get("PULLPLANE_DATABASE_URL")
        with closing(psycopg.connect(url) if url else sqlite3.connect(self.old.database)) as database:
            return database.execute(sql).fetchall()

    def clean_up(self):
        """Removes what would act on the whole of the shared cluster."""
        self.old.close()
        self.new.close()
        self._closed_port.close()
        for path in self._shared + self.kube.policy_objects():
            self.kube.request("DELETE", path)

    def _state(self, version, api):
        rows = {route: api.rows(route) for route in LISTS}
        return {"rows": rows, "secrets": version.probe("stored_secrets"), "metrics": api.text("/metrics")}

    def _annotated(self, plural, annotations, **fields):
        collection = f"{NAMESPACES}/{self.scene.namespace}/{plural}"
        self.kube.request("POST", collection, {"metadata": {"name": "web", "annotations": annotations}, **fields})
        self._shared.append(f"{collection}/web")
        return self._shared[-1]

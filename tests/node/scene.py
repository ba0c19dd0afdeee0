"""Starts every scenario at once, so that the tests share one wait for the kubelet."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from secrets import token_hex

import pytest
from django.conf import settings

from controlplane.sandbox.rights import grant
from tests.harbor.server import StandIn
from tests.harbor.state import ADMIN
from tests.node.kubelet import running_node
from tests.node.workloads import Workloads
from tests.support.cluster import LocalCluster
from tests.support.harbor import Harbor
from tests.support.kube import Kube
from tests.support.processes import Installed
from tests.support.product import Operator, binding, registry
from tests.support.token_registry import running_token_registry
from tests.support.watching import cluster

# Each is the name of a binding, of the one namespace that it covers, and of the pod there.
SECRETS = {"password": "password", "harbor": "harbor", "token": "token-default"}


@dataclass
class Scene:
    pullplane: Operator
    kube: Kube
    harbor: Harbor
    bound: dict[str, Workloads]
    # No binding covers it. It has a pod for each image of `bound`.
    unbound: Workloads
    # Its Deployment `web` and its pod `bare` failed to pull before the binding `password` covered it.
    late: Workloads
    first_of_web: dict

    def explain(self, workloads, pod, status=1):
        return self.pullplane("explain", "main", workloads.namespace, pod, "-o", "json", status=status).json


@pytest.fixture(scope="session")
def scene(tmp_path_factory, local_registry, harbor_storage, django_db_blocker):
    folder = tmp_path_factory.mktemp
    with ExitStack() as running:
        start = running.enter_context
        # `serve` and `watch` are processes. The short commands run in this one, on the same home, to save their starts.
        pullplane, daemons = Operator(folder("manifests")), start(closing(Installed(folder("pullplane"))))
        daemons.env |= {"PULLPLANE_HOME": str(settings.HOME), "PULLPLANE_ENCRYPTION_KEYS": settings.ENCRYPTION_KEYS}
        start(django_db_blocker.unblock())
        set_up = daemons.start("migrate")
        control_plane = start(LocalCluster(folder("cluster"), more_controllers=["deployment", "replicaset"]))
        assert set_up.process.wait(60) == 0, set_up.log
        serve = daemons.start("serve", wait=False)
        daemons.start("watch")
        start(running_node(control_plane, folder("node")))

        kube = Kube(control_plane)
        bound = {name: Workloads(kube, name) for name in SECRETS}
        unbound, late = Workloads(kube, "unbound"), Workloads(kube, "late")
        password = token_hex()
        local_registry.set_user("bot", password)
        harbor = Harbor(start(StandIn(harbor_storage.address)).url, ADMIN, kube.prefix)
        project = harbor.project("images")
        images = {"password": local_registry.push_image("team/app"), "harbor": harbor.push(project)}
        late.create_deployment("web", images["password"])
        late.create_pod("bare", images["password"])

        login = grant(control_plane, "--account-tokens", "--pod-restarts", "--scan", "--admission")
        pullplane.apply(cluster(control_plane.kubeconfig(login), restart_stuck_pods=True))
        serve.wait_until_ready()
        tokens = start(running_token_registry(pullplane, serve.url, folder("tokens"), "tokens", push_accounts=["*/ci"]))

        late.pull_failure("web")
        late.pull_failure("bare")
        (first_of_web,) = late.pods("web")
        own = {name: [workloads.namespace] for name, workloads in bound.items()}
        kube.create_account(bound["token"].namespace, "ci")
        pullplane.apply(
            registry("reg", password, server=local_registry.address, plain_http=True, check_credential=True),
            harbor.record(),
            binding(kube, "password", namespaces=[*own["password"], late.namespace]),
            binding(
                kube,
                "harbor",
                namespaces=own["harbor"],
                registries=[],
                harbor_server="harbor",
                harbor_projects=[project],
            ),
            binding(kube, "token", namespaces=own["token"], registries=["tokens"], service_accounts=["*"]),
        )
        images["token"] = _push_as_ci(tokens, bound["token"])

        for name, workloads in bound.items():
            workloads.wait_for_link(SECRETS[name])
            workloads.create_pod(name, images[name])
            unbound.create_pod(name, images[name])
        bound["password"].create_pod("typo", images["password"].replace(":latest", ":lastest"))
        yield Scene(pullplane, kube, harbor, bound, unbound, late, first_of_web)


def _push_as_ci(token_registry, workloads):
    workloads.wait_for_link("token-ci", "ci")
    login = "serviceaccount", workloads.kube.password(workloads.namespace, "token-ci")
    return token_registry.push_image(f"{workloads.namespace}/app", login=login)

"""The scan's pages in Chromium."""

from tests.bindings.inventory.scene import Workloads
from tests.support.product import real_registry
from tests.support.watching import cluster


def test_from_a_scan_to_the_copies_of_a_dead_login(tab, pullplane, control_plane, kubeconfig_with, registry_login):
    kube = Workloads(control_plane)
    here = kube.namespace("here")
    pullplane.apply(cluster(kubeconfig_with("--scan")), real_registry(registry_login))
    kube.login_secret(here, "regcred", registry_login.server, "someone", "an-old-password")
    kube.workload(here, "reports", registry_login.image, own=["regcred"])

    tab.menu("Inventory")
    tab.sees("No scan has found a login yet")
    tab.fill({"Namespace": here})
    tab.press("Scan")
    tab.sees("1 would fail")
    tab.audit()

    tab.page.goto("/admin/")
    tab.sees("Would fail on restart: 1 workload, LoginRejected")
    tab.follow("See the fix")
    tab.sees_status("Fails")
    tab.audit()
    tab.follow("regcred")
    tab.audit()
    tab.follow("regcred")
    tab.sees_status("Rejected")
    tab.sees("Deployment/reports")
    tab.audit()

"""An upgrade from the release, on each database: nothing is lost or rewritten, and both versions can run meanwhile."""

import re
from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.bindings.pods.scene import Pods
from tests.certs.files import certificates_in, files_in
from tests.e2e.visitor import Visitor
from tests.harbor.server import StandIn
from tests.harbor.state import ADMIN
from tests.release.scene import ROUTES
from tests.release.upgrade import PASSWORD, Upgrade
from tests.release.versions import Api, Version
from tests.support.harbor import Harbor
from tests.support.postgres import LocalPostgres
from tests.support.processes import CHECKOUT
from tests.support.product import registry
from tests.support.programs import program
from tests.support.waiting import eventually


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def upgrade(request, release_tree, control_plane, admission_api, harbor_storage, ecr, tmp_path_factory):
    new_folder, kube, env = tmp_path_factory.mktemp, Pods(control_plane), {}
    with ExitStack() as running:
        if request.param == "postgres":
            program("postgres")
            env["PULLPLANE_DATABASE_URL"] = running.enter_context(LocalPostgres(new_folder("pg"), durable=False)).url()
        stand_in = running.enter_context(StandIn(harbor_storage.address, lock_seconds=0))
        old = Version(release_tree, new_folder("old"), **env)
        new = Version(CHECKOUT, new_folder("new"), old.home, **env)
        upgrade = Upgrade(old, new, kube, Harbor(stand_in.url, ADMIN, kube.prefix), stand_in)
        running.callback(upgrade.clean_up)
        upgrade.install_the_release()
        upgrade.fill()
        upgrade.migrate()
        yield upgrade


def shaped_like(found, released):
    """`found` without the keys that the release did not have, and without messages, whose wording may change."""
    if isinstance(found, dict) and isinstance(released, dict):
        return {key: shaped_like(found.get(key), part) for key, part in released.items() if key != "message"}
    if isinstance(found, list) and isinstance(released, list) and len(found) == len(released):
        return list(map(shaped_like, found, released))
    return found


def assert_same(found, released):
    __tracebackhide__ = True
    assert shaped_like(found, released) == shaped_like(released, released)


def test_every_row_reads_as_it_did(upgrade):
    for route, rows in upgrade.before["rows"].items():
        assert rows, f"The release wrote no {route}"
        assert_same(upgrade.after["rows"][route], rows)


def test_every_secret_still_decrypts(upgrade):
    released = upgrade.before["secrets"]
    assert [field for field, values in released.items() if not values] == []
    assert "first-password" in released["bindings.Registry.password"].values()
    assert_same(upgrade.after["secrets"], released)


def test_the_first_pass_writes_nothing_and_changes_no_status(upgrade):
    assert upgrade.first_writes == []
    assert upgrade.kube.policy_objects()
    upgrade.scene.assert_delivered("first")

    def statuses(lists):
        rows = [row for route in ROUTES.values() for row in lists[route]]
        return {(row["kind"], row["name"]): (row["status"]["phase"], row["status"]["reason"]) for row in rows}

    assert statuses(upgrade.after_a_pass) == statuses(upgrade.before["rows"])


def test_existing_logins_become_version_1(upgrade):
    """By the first pass, which wrote nothing. Issued and per-account tokens get no version."""
    versions = [(row["registry"], row["number"], row["state"]) for row in upgrade.first_versions["versions"]]
    assert sorted(versions) == [("released-password", 1, "current"), ("released-secret", 1, "current")]
    held = {row["binding"]: row["login_versions"] for row in upgrade.first_versions["targets"]}
    assert held["released-merged"] == {"released-password": 1, "released-secret": 1}
    assert (held["released-shop"], held["released-robot"]) == ({"released-password": 1}, {})
    holdings = {(row["secret"], row["login_version"], row["held_until"]) for row in upgrade.first_versions["holdings"]}
    assert holdings >= {("released-merged", 1, None), ("released-shop", 1, None)}


def test_passwords_tokens_and_team_scopes_still_hold(upgrade):
    server = upgrade.new_api.server
    assert [
        row["name"] for row in Api(server, upgrade.member_token).rows("bindings") if row["team"] in ("", "released")
    ] == ["released-shop"]
    visitor = Visitor(server)
    visitor.log_in("admin", PASSWORD)
    assert "released-ecr" in visitor.read("/admin/bindings/registry/")


def test_metrics_and_probes_keep_their_names(upgrade):
    def series(text):
        families = list(text_string_to_metric_families(text))
        labels = {(sample.name, label) for family in families for sample in family.samples for label in sample.labels}
        return labels | {(family.name, family.type) for family in families}

    released = series(upgrade.before["metrics"])
    assert ("pullplane_targets", "state") in released
    assert released - series(upgrade.after["metrics"]) == set()
    for path in "/healthz", "/readyz", "/healthz/loop":
        old, new = (api.server.request("GET", path).status for api in (upgrade.old_api, upgrade.new_api))
        assert old == new != 404


def test_the_overlap_of_robots_and_of_roots_goes_on(upgrade):
    scene, harbor = upgrade.scene, upgrade.harbor
    assert scene.robot() != upgrade.first_robot
    assert harbor.robot_names(scene.project) == {scene.robot()[0], upgrade.first_robot[0]}
    assert harbor.actions_of(upgrade.first_robot, scene.project) == ["pull"]

    bundle = upgrade.new_api.text("/api/v1/certificate-authorities/ca/bundle/")
    files = files_in(upgrade.kube.secret(scene.namespace, "web-tls"))
    assert len(certificates_in(bundle)) == 2
    assert [files.bundle, *upgrade.kube.get(upgrade.trust)["data"].values()] == [bundle, bundle]


def test_the_queued_jobs_run_and_the_deletion_finishes(upgrade):
    kube, namespace = upgrade.kube, upgrade.scene.namespace
    assert upgrade.new_api("GET", "bindings/released-leaving/")["status"]["phase"] == "deleting"
    assert upgrade.queued
    kube.patch_secret(namespace, "released-leaving", {"metadata": {"finalizers": None}})
    upgrade.old_api("POST", "bindings/released-leaving/sync/", {})

    jobs = upgrade.new.start("qcluster")
    eventually(lambda: not upgrade.query("SELECT id FROM django_q_ormq"), message="Jobs are still queued")
    jobs.kill()
    # django-q2 drops a job that it cannot read with a line in the log, and stores one that fails.
    assert not re.search("ERROR|Traceback", jobs.log), jobs.log
    assert upgrade.query("SELECT func, result FROM django_q_task") == []
    assert "released-leaving" not in [row["name"] for row in upgrade.new_api.rows("bindings")]
    assert "released-leaving" not in kube.pull_secrets_of(namespace)


def test_each_version_reads_edits_and_delivers_what_the_other_wrote(upgrade):
    old, new = upgrade.old_api, upgrade.new_api
    from_old, from_new = upgrade.new_scene("old"), upgrade.new_scene("new")

    def write(api, documents):
        api.apply(*documents)
        for document in documents:
            shown = old("GET", route_of(document))
            assert_same(shown, {name: value for name, value in document.items() if name in shown})
            assert_same(new("GET", route_of(document)), shown)

    write(new, from_new.records("first"))
    old("POST", "sync/", {})
    from_new.assert_delivered("first")

    write(old, from_new.records("second"))
    write(old, from_old.records("first"))
    new("POST", "sync/", {})
    from_new.assert_delivered("second")
    from_old.assert_delivered("first")
    assert set() < upgrade.released_marks <= from_old.marks()
    assert upgrade.writes_of_a_pass(old) == []

    # Rows that only this checkout knows of must not hold up a deletion by the release.
    leaving = [document for document in from_new.records() if document["kind"] == "PullSecretBinding"]
    for document in leaving:
        old("DELETE", route_of(document))
    write(new, from_old.records("second"))
    old("POST", "sync/", {})
    from_old.assert_delivered("second")
    assert upgrade.kube.pull_secrets_of(from_new.namespace) == upgrade.harbor.robots(from_new.project) == []
    for document in from_new.records():
        if document["kind"] in ("Registry", "HarborServer", "Team"):
            old("DELETE", route_of(document))
    assert upgrade.writes_of_a_pass(new) == []
    left = {row["name"] for route in ROUTES.values() for row in new.rows(route)}
    assert {name for name in left if name.startswith("new")} == {"new-spare", "new-brought"}


def test_a_password_that_the_release_saves_meanwhile_becomes_a_version(upgrade):
    old, new, scene = upgrade.old_api, upgrade.new_api, upgrade.new_scene("beside")

    def versions():
        return [(row["number"], row["state"]) for row in new("GET", "versions/?registry=beside")["results"]]

    new.apply(registry("beside", "first"), scene.binding("pull", registries=["beside"]))
    new("POST", "sync/", {})
    old("PATCH", "registries/beside/", {"password": "second"})
    old("POST", "sync/", {})

    assert upgrade.writes_of_a_pass(new) == []
    assert versions() == [(1, "previous"), (2, "current")]
    assert [row["login_version"] for row in new("GET", "targets/?registry=beside")["results"]] == [2]
    new("POST", "registries/beside/rollback/", {})
    old("POST", "sync/", {})
    assert scene.passwords("pull") == {"registry.example.com": "first"}


def route_of(document):
    return f"{ROUTES[document['kind']]}/{document['name']}/"

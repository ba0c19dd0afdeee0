"""The scan is a good guest of each registry."""

import base64
import threading
import time
from collections import Counter
from itertools import product

import pytest

from bindings.inventory.scanning import Scanner
from controlplane.sandbox.rights import grant
from tests.bindings.inventory.scene import Workloads
from tests.support.clocks import DAY, HOUR, clock_off_by
from tests.support.product import binding, registry
from tests.support.watching import cluster

V2 = {"Docker-Distribution-Api-Version": "registry/2.0"}
CHALLENGE = 401, V2 | {"WWW-Authenticate": 'Basic realm="r"'}, {}


def password_in(request):
    return base64.b64decode(request.authorization.removeprefix("Basic ")).decode().partition(":")[2]


def by_password(request):
    return (200, V2, {}) if password_in(request).startswith("pw-good") else CHALLENGE


def manifests(server):
    return [request for request in server.requests if "/manifests/" in request.path]


@pytest.fixture
def on_record(fleet, serve):
    def start(answer=by_password):
        server = serve(answer)
        fleet.apply(registry("counted", server=server.address, plain_http=True))
        return server

    return start


def test_each_login_and_image_is_asked_for_once_and_by_head(fleet, kube, here, on_record, second_control_plane):
    server, second = on_record(), Workloads(second_control_plane, kube.prefix)
    second.namespace("here")
    fleet.apply(cluster(second_control_plane.kubeconfig(grant(second_control_plane, "--scan", name="scan")), "second"))
    for its_kube, login, copy in product((kube, second), range(2), range(3)):
        its_kube.login_secret(here, f"s{login}-{copy}", server.address, f"user{login}", f"pw-good{login}")
        for image in range(4):
            its_kube.workload(here, f"w{login}{copy}{image}", f"{server.address}/app:{image}", own=[f"s{login}-{copy}"])

    report = fleet("scan", "--namespace", here, "-o", "json").json

    assert [one["containers"]["ok"] for one in report["clusters"]] == [24, 24]
    asked = Counter((request.method, request.path, password_in(request)) for request in server.requests)
    assert asked == Counter(
        [
            *(("GET", "/v2/", password) for password in ("", "pw-good0", "pw-good1")),
            *(("HEAD", f"/v2/app/manifests/{n}", f"pw-good{login}") for n in range(4) for login in range(2)),
        ]
    )


def test_a_host_off_record_is_contacted_only_when_named_and_gets_only_its_own_logins(
    kube, here, scan, serve, on_record
):
    known, unknown = on_record(), serve(by_password)
    for name, server in ("known", known), ("unknown", unknown):
        kube.login_secret(here, name, server.address, "someone", f"pw-good-{name}")
        kube.workload(here, name, f"{server.address}/app", own=["known", "unknown"])

    assert scan.verdicts()["unknown"] == ("unchecked", "NotChecked")
    assert unknown.requests == []

    assert scan.verdicts("--check-host", f"http://{unknown.address}")["unknown"] == ("ok", "Pullable")
    assert set(map(password_in, unknown.requests)) == {"", "pw-good-unknown"}
    assert set(map(password_in, known.requests)) == {"", "pw-good-known"}


def test_no_more_than_four_requests_wait_at_one_host(fleet, kube, on_record):
    four, lock, waiting, peaks = threading.Barrier(4, timeout=30), threading.Lock(), set(), []

    def answer(request):
        if "/manifests/" in request.path:
            with lock:
                waiting.add(request.path)
                peaks.append(len(waiting))
            four.wait()
            waiting.discard(request.path)
        return 200, V2, {}

    server, namespaces = on_record(answer), kube.namespaces(16)
    for namespace in namespaces:
        kube.workload(namespace, "app", f"{server.address}/{namespace}")

    Scanner(lambda cluster: lambda namespace: namespace.name in namespaces).run(["main"])

    assert (max(peaks), len(peaks), len(fleet.get("workloads", "--pull", "ok"))) == (4, 16, 16)


def test_a_short_retry_after_is_waited_for(kube, here, scan, on_record):
    times = []

    def answer(request):
        times.extend([time.monotonic()] if "/manifests/" in request.path else [])
        return (429, {"Retry-After": "1"}, {}) if len(times) == 1 else (200, V2, {})

    kube.workload(here, "app", f"{on_record(answer).address}/app")

    assert scan.verdicts() == {"app": ("ok", "Pullable")}
    assert times[1] - times[0] >= 1


def test_a_long_retry_after_holds_this_scan_and_the_next(kube, here, scan, on_record):
    server = on_record(lambda r: (429, {"Retry-After": "1800"}, {}) if "/manifests/" in r.path else (200, V2, {}))
    for n in range(5):
        kube.workload(here, f"app{n}", f"{server.address}/app:{n}")

    for _ in range(2):
        assert {pull for pull, _ in scan.verdicts().values()} == {"unchecked"}
    assert len(manifests(server)) == 1

    with clock_off_by(HOUR):
        scan()
    assert len(manifests(server)) == 2


def test_a_rejected_login_is_not_tried_again_for_a_day(kube, here, scan, on_record):
    server = on_record()
    kube.login_secret(here, "dead", server.address, "someone", "pw-dead")
    for n in range(3):
        kube.workload(here, f"app{n}", f"{server.address}/app:{n}", own=["dead"])

    for jump, tries in (0 * HOUR, 1), (23 * HOUR, 1), (DAY + HOUR, 2):
        with clock_off_by(jump):
            assert set(scan.verdicts().values()) == {("fails", "LoginRejected")}
        assert list(map(password_in, server.requests)).count("pw-dead") == tries


def test_one_scan_tries_two_wrong_passwords_of_a_user_and_the_next_goes_on(kube, here, scan, on_record):
    server = on_record()
    for n in range(3):
        kube.login_secret(here, f"dead{n}", server.address, "someone", f"pw-dead{n}")

    assert Counter(row["login"] for row in scan.secrets().values()) == {"rejected": 2, "unchecked": 1}
    assert Counter(row["login"] for row in scan.secrets().values()) == {"rejected": 3}
    assert len(list(filter(None, map(password_in, server.requests)))) == 3


def test_explain_ends_the_wait_of_a_login_that_works_again(fleet, kube, here, scan, registry_login):
    kube.copy_of(registry_login, here)
    kube.pod(here, "app", registry_login.image, own=["regcred"])
    registry_login.registry.remove_user(registry_login.username)
    assert scan.verdicts() == {"app": ("fails", "LoginRejected")}
    registry_login.registry.set_user(registry_login.username, registry_login.password)

    fleet("explain", "main", here, "app")

    assert scan.verdicts() == {"app": ("ok", "Pullable")}


def test_harbor_tells_a_dead_robot_from_another_project_and_a_public_one(fleet, harbor, kube, here, scan):
    own, other, public = map(harbor.project, ("own", "other", "public"))
    harbor.call("PUT", f"/projects/{public}", {"metadata": {"public": "true"}})
    fleet.apply(harbor.record())
    robot = harbor.create_robot(own, "by-hand")
    kube.login_secret(here, "robot", harbor.host, robot["name"], robot["secret"])
    kube.login_secret(here, "dead", harbor.host, "robot$gone", "pw-dead")
    images = {project: harbor.push(project) for project in (own, other, public)}
    cases = {
        "own": (images[own], "robot", ("ok", "Pullable")),
        "other": (images[other], "robot", ("fails", "PullForbidden")),
        "gone": (f"{images[own]}-gone", "robot", ("fails", "TagMissing")),
        "dead": (images[own], "dead", ("fails", "LoginRejected")),
        "public": (images[public], "dead", ("ok", "Pullable")),
    }
    for name, (image, secret, _) in cases.items():
        kube.workload(here, name, image, own=[secret])

    assert scan.verdicts() == {name: case[2] for name, case in cases.items()}
    assert [row["login"] for row in scan.rows("pull-secrets", "secret").values()] == ["rejected", "accepted"]


def test_images_that_a_policy_blocks_fail_and_do_not_silence_the_host(kube, here, scan, on_record):
    server = on_record(
        lambda request: ({"": 200, "signed": 200, "gone": 404}.get(request.path.split("/")[-1], 412), V2, {})
    )
    for name in (*(f"blocked{n}" for n in range(12)), "gone", "signed"):
        kube.workload(here, name, f"{server.address}/app:{name}")

    assert Counter(reason for _, reason in scan.verdicts().values()) == {
        "ImageBlocked": 12,
        "TagMissing": 1,
        "Pullable": 1,
    }


def test_a_login_that_ends_during_the_scan_is_soon_left_alone(kube, here, scan, on_record):
    server = on_record(lambda request: CHALLENGE if manifests(server) else by_password(request))
    kube.login_secret(here, "ending", server.address, "someone", "pw-good")
    for n in range(12):
        kube.workload(here, f"app{n}", f"{server.address}/app:{n}", own=["ending"])

    assert scan.secrets()["ending"]["login"] == "rejected"
    assert len([request for request in manifests(server) if request.authorization]) == 3


def test_dead_tokens_with_a_shared_user_name_do_not_hold_back_a_good_one(kube, here, scan, on_record):
    server = on_record()
    for name in "dead0", "dead1", "good":
        kube.login_secret(here, name, server.address, "oauth2accesstoken", f"pw-{name}")

    assert [row["login"] for row in scan.secrets().values()] == ["rejected", "rejected", "accepted"]


def test_a_robot_that_is_enabled_again_is_tried_again(fleet, harbor, kube, here, scan):
    project = harbor.project("own")
    fleet.apply(harbor.record(), binding(kube, registries=[], harbor_server="harbor", harbor_projects=[project]))
    fleet.sync()
    kube.workload(here, "app", harbor.push(project))
    (robot,) = harbor.robots(project)
    harbor.disable(robot)
    fleet.run("sync")
    assert scan.verdicts() == {"app": ("fails", "LoginRejected")}

    harbor.call("PUT", f"/robots/{robot['id']}", robot)
    fleet.sync()

    assert scan.verdicts() == {"app": ("ok", "Pullable")}

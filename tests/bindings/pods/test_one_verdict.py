"""In each bad state every view agrees, and following the suggested fix makes a real pull work."""

from dataclasses import dataclass
from datetime import timedelta

import pytest
from django.db.models import F

from controlplane.engine import jobs
from controlplane.models import Cluster
from controlplane.sandbox.client import RequestFailed
from tests.bindings.pods.views import Views
from tests.support.crane import crane_pull
from tests.support.product import binding, real_registry
from tests.support.proxy import Answer, Proxy
from tests.support.waiting import eventually
from tests.support.watching import cluster, token_for

NAME = "shop-pull"
OPT_OUT, OPT_IN = ({"metadata": {"annotations": {"pullplane/ignore": value}}} for value in ("true", None))


class Scene:
    """One team's binding, delivered to one namespace. Each method is something that a user does."""

    def __init__(self, pullplane, kube, login, proxy):
        self.pullplane, self.kube, self.login, self.proxy = pullplane, kube, login, proxy
        self.here, self.kubeconfig = kube.namespace("here"), proxy.kubeconfig(token_for(kube.control_plane))
        self.quota = f"/api/v1/namespaces/{self.here}/resourcequotas"
        pullplane.apply(cluster(self.kubeconfig), real_registry(login), self._team(), self.document())
        pullplane.sync()
        self.views = Views(pullplane, NAME, self.here)

    def _team(self, **fields):
        grants = {"clusters": ["main"], "namespaces": [self.kube.glob], "registries": ["reg"]}
        return {"kind": "Team", "name": "shop", **grants, **fields}

    def document(self, **fields):
        return binding(self.kube, NAME, team="shop", **fields)

    def bind(self, **fields):
        self.pullplane.apply(self.document(**fields), flags=["--yes"])

    def grant(self, *flags, status=0, **fields):
        self.pullplane.apply(self._team(**fields), flags=["--yes", *flags], status=status)

    def suspend_cluster(self, suspended=True):
        self.pullplane.apply(cluster(self.kubeconfig, suspended=suspended))

    def save_new_password(self):
        self.login.change_password()
        self.pullplane.apply(real_registry(self.login))

    def fail_lists(self):
        """Passes fail, while single objects can still be read."""
        self.proxy.hook = lambda request: Answer(403) if request.path == "/api/v1/secrets" else None

    def fill_quota(self):
        hard = {"secrets": "0"}
        self.kube.request("POST", self.quota, {"metadata": {"name": "none"}, "spec": {"hard": hard}})
        # The sandbox runs no quota controller, which would fill this in.
        self.kube.patch(f"{self.quota}/none/status", {"status": {"hard": hard, "used": hard}})
        eventually(self._refuses_secrets)
        self.kube.delete_secret(self.here, NAME)

    def _refuses_secrets(self):
        try:
            self.kube.request("POST", f"/api/v1/namespaces/{self.here}/secrets?dryRun=All", {"metadata": {"name": "x"}})
        except RequestFailed as error:
            return "exceeded quota" in str(error)
        return False

    def lift_quota(self):
        self.kube.request("DELETE", f"{self.quota}/none")
        eventually(lambda: self.pullplane.run("sync").status == 0)

    def replace_secret(self):
        self.kube.delete_secret(self.here, NAME)
        self.kube.create_secret(self.here, NAME, {self.login.server: {"username": "someone", "password": "wrong"}})

    def explain(self):
        return self.pullplane.run("explain", "main", self.here, "--image", self.login.image, "-o", "json").json

    def pulls(self):
        """With nothing but the Secrets that the default account refers to."""
        secrets = filter(None, (self.kube.secret(self.here, name) for name in self.kube.pull_secrets_of(self.here)))
        return any(crane_pull(secret, self.login.image).returncode == 0 for secret in secrets)


# What a user does on reading these words in a fix.
STEPS = {
    "Resume the binding.": lambda scene: scene.bind(suspended=False),
    "Resume the cluster.": lambda scene: scene.suspend_cluster(False),
    "Mend the cluster.": lambda scene: setattr(scene.proxy, "hook", None),
    "Give the Registry a working credential.": Scene.save_new_password,
    "set adopt": lambda scene: scene.bind(adopt=True),
    "pullplane/ignore from the namespace": lambda scene: scene.kube.patch_namespace(scene.here, OPT_IN),
    "pullplane/ignore from the account": lambda scene: scene.kube.patch_account(scene.here, "default", OPT_IN),
    "Have the platform team grant it.": Scene.grant,
    "Mend what the message names": Scene.lift_quota,
}


@dataclass
class Bad:
    causes: tuple
    # The target's state and reason, or "" where there is no target.
    state: str
    reason: str
    stale: bool
    phase: str
    explained: str
    # The state on Find a namespace, where it knows more than that there is no target.
    found: str = ""


def suspend_binding(scene):
    scene.bind(suspended=True)


def end_password(scene):
    scene.login.change_password()


def opt_out_namespace(scene):
    scene.kube.patch_namespace(scene.here, OPT_OUT)


def opt_out_account(scene):
    scene.kube.patch_account(scene.here, "default", OPT_OUT)


def take_registry_away(scene):
    scene.grant(registries=[])


def take_namespace_away(scene):
    scene.grant(namespaces=["blog-*"])


NEW = Scene.save_new_password
STATES = {
    "binding suspended": Bad((suspend_binding, NEW), "waiting", "Suspended", True, "suspended", "Suspended"),
    "cluster suspended": Bad((Scene.suspend_cluster, NEW), "waiting", "Suspended", True, "degraded", "Suspended"),
    "both suspended": Bad(
        (suspend_binding, Scene.suspend_cluster, NEW), "waiting", "Suspended", True, "suspended", "Suspended"
    ),
    "cluster failing": Bad(
        (Scene.fail_lists, NEW), "waiting", "ClusterUnavailable", True, "degraded", "ClusterUnavailable"
    ),
    "login rejected": Bad((end_password,), "error", "CredentialRejected", False, "degraded", "LoginRejected"),
    "login rejected while suspended": Bad(
        (suspend_binding, end_password), "error", "CredentialRejected", True, "suspended", "LoginRejected"
    ),
    "someone else's Secret": Bad((Scene.replace_secret,), "conflict", "ForeignSecret", False, "error", "Conflict"),
    "quota": Bad((Scene.fill_quota,), "error", "Forbidden", False, "error", "DeliveryFailed"),
    "account opted out": Bad((opt_out_account,), "waiting", "OptedOut", False, "ready", "AccountNotCovered"),
    "namespace opted out": Bad((opt_out_namespace,), "", "", False, "ready", "OptedOut"),
    "registry's grant lost": Bad((take_registry_away,), "", "", False, "error", "NotGranted", found="error"),
    "namespace's grant lost": Bad((take_namespace_away,), "", "", False, "error", "NotGranted"),
}


@pytest.fixture
def scene(pullplane, kube, registry_login, control_plane):
    with Proxy(control_plane) as proxy:
        yield Scene(pullplane, kube, registry_login, proxy)


@pytest.mark.parametrize("bad", STATES.values(), ids=STATES)
def test_every_view_agrees_and_the_fix_works(scene, bad):
    pullplane, views = scene.pullplane, scene.views
    assert set(views.states().values()) == {("ready", False)}
    for cause in bad.causes:
        cause(scene)
    pullplane.run("sync")

    states, answer = views.states(), scene.explain()
    assert not scene.pulls()
    assert states == dict.fromkeys(states, (bad.state, bad.stale))
    assert [target["reason"] for target in pullplane.targets(NAME).values()] == [bad.reason] * bool(bad.state)
    assert views.found()[0] == (bad.state or bad.found)
    assert pullplane.status("binding", NAME)["phase"] == bad.phase
    assert (answer["ok"], answer["reason"]) == (False, bad.explained)
    assert views.caller("GET", f"bindings/{NAME}/?wait=1s")["status"]["phase"] == bad.phase

    for words, step in STEPS.items():
        if words in answer["fix"]:
            step(scene)
    pullplane.sync()

    assert scene.pulls(), answer["fix"]
    assert scene.explain()["reason"] == "Pullable"
    assert {*views.states().values(), (views.found()[0], False)} == {("ready", False)}
    assert pullplane.status("binding", NAME)["phase"] == "ready"


def test_a_registry_that_is_on_record_but_not_bound_is_named(scene):
    scene.pullplane("delete", "binding", NAME)
    scene.pullplane.sync()
    scene.kube.create_secret(scene.here, "old", {scene.login.server: {"username": "someone", "password": "wrong"}})
    for references, reason in ([], "NoBinding"), ([{"name": "old"}], "LoginRejected"):
        scene.kube.patch_account(scene.here, "default", {"imagePullSecrets": references})
        answer = scene.explain()
        assert (answer["reason"], answer["fix"]) == (reason, "Add a binding of reg for it.")

    scene.bind()
    scene.pullplane.sync()

    assert scene.pulls()


def test_a_secret_that_was_replaced_since_the_last_pass_is_not_ready(scene):
    scene.replace_secret()

    state, words = scene.views.found()

    assert (state, "replaced since the last pass" in words) == ("waiting", True)
    assert scene.explain()["reason"] == "Conflict"


def test_a_pull_that_works_while_suspended_says_so(scene):
    suspend_binding(scene)

    answer = scene.explain()

    assert (answer["ok"], "The binding is suspended" in answer["message"]) == (True, True)


def test_a_cluster_that_is_down_is_not_said_to_lack_a_namespace(scene):
    scene.proxy.refuse()
    for _ in ("before the next pass", "after it"):
        words = scene.views.browser.text("/admin/namespace/?q=unheard-of")
        assert "main could not be asked" in words
        assert "No cluster has" not in words
        assert scene.views.found()[0] == "waiting"
        scene.pullplane.sync(status=1)

    assert set(scene.views.states().values()) == {("waiting", True)}


def test_a_suspended_cluster_is_on_the_overview(scene):
    scene.suspend_cluster()

    words = scene.views.browser.text("/admin/")

    assert "Suspended Cluster main Nothing is written" in words
    assert "Nothing needs attention" not in words


def test_a_cluster_that_no_pass_has_seen_lately_is_stale_until_one_does(scene):
    Cluster.objects.update(last_pass_at=F("last_pass_at") - timedelta(hours=1))
    jobs.tick()
    status = scene.pullplane.status("binding", NAME)
    assert (status["phase"], status["reason"]) == ("pending", "Stale")
    assert set(scene.views.states().values()) == {("waiting", True)}

    Cluster.objects.update(due_at=None)
    jobs.pass_cluster("main")

    assert scene.pullplane.status("binding", NAME)["phase"] == "ready"


@pytest.mark.parametrize("suspend", [Scene.suspend_cluster, suspend_binding])
def test_waiting_for_a_new_password_waits_for_its_bindings(scene, suspend):
    suspend(scene)
    scene.login.change_password()

    ran = scene.pullplane.apply(real_registry(scene.login), flags=["--wait", "30s"], status=1)
    scene.pullplane.run("sync")
    scene.pullplane.apply(real_registry(scene.login), flags=["--wait", "30s"], status=1)
    answer = scene.views.caller("PUT", "registries/reg/?wait=30s", real_registry(scene.login))

    assert f"PullSecretBinding {NAME} is " in ran.out
    assert [f"The binding {NAME} is " in warning for warning in answer["warnings"]] == [True]


def test_waiting_for_a_new_password_ends_once_it_is_delivered(scene):
    scene.login.change_password()
    ran = scene.pullplane.apply(real_registry(scene.login), flags=["--wait", "0s"], status=1)
    assert f"{NAME} is still pending" in ran.out

    scene.pullplane.sync()

    assert f"{NAME} is ready" in scene.pullplane.apply(real_registry(scene.login), flags=["--wait", "0s"]).out


def test_a_glob_outside_the_teams_namespaces_is_not_granted(scene):
    scene.bind(namespaces=["blog-*"])
    scene.pullplane.sync()

    status = scene.pullplane.status("binding", NAME)

    assert (status["phase"], status["reason"], '"blog-*"' in status["message"]) == ("error", "NotGranted", True)


def test_a_suspended_binding_that_holds_the_current_password_fails_no_wait(scene):
    suspend_binding(scene)

    ran = scene.pullplane.apply(real_registry(scene.login), flags=["--wait", "30s"])

    assert f"{NAME} is suspended. Nothing is written for it." in ran.out


def test_a_binding_for_no_cluster_holds_up_no_wait_for_its_registry(scene):
    scene.pullplane.apply(binding(scene.kube, "later", clusters=["not-yet"]))

    assert "later is pending" in scene.pullplane.apply(real_registry(scene.login), flags=["--wait", "5m"]).out


def test_waiting_for_a_team_ends_once_the_secrets_of_a_lost_grant_are_gone(scene):
    scene.grant("--wait", "0s", registries=[], status=1)
    scene.pullplane.run("sync")

    scene.grant("--wait", "0s", registries=[])

    assert scene.kube.secret(scene.here, NAME) is None

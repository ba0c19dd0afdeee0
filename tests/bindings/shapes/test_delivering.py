"""Each shape with each kind of source, and through drift, adoption, stages and a change of type."""

from datetime import timedelta

from django.utils import timezone

from tests.bindings.ecr.conftest import aws, clock
from tests.bindings.ecr.test_ecr import ECR, KEYS, run_jobs
from tests.bindings.tokens.scene import Scene
from tests.support.product import binding, real_registry, registry
from tests.support.pull_secrets import encoded, login_in, values_of
from tests.support.watching import cluster

__all__ = ["aws", "clock"]

ARGO_LABEL, TEKTON = "argocd.argoproj.io/secret-type", "tekton.dev/docker-0"
# By secret_type: the Secret's type, its keys and its marks.
FORMS = {
    "dockerconfigjson": ("kubernetes.io/dockerconfigjson", {".dockerconfigjson"}, set()),
    "config-json": ("Opaque", {"config.json"}, set()),
    "basic-auth": ("kubernetes.io/basic-auth", {"username", "password"}, {TEKTON}),
    "argocd-repository": ("Opaque", {"url", "name", "type", "enableOCI", "username", "password"}, {ARGO_LABEL}),
}
TOUR = ("config-json", "argocd-repository", "config-json", "basic-auth", "argocd-repository", "dockerconfigjson")


def form_of(secret):
    marks = {*secret["metadata"]["labels"], *secret["metadata"]["annotations"]}
    return secret["type"], set(secret["data"]), {key for key in marks if key.startswith(("tekton.", "argocd."))}


def is_converged(pullplane):
    return pullplane.sync("--dry-run", "-o", "json").json["changes"] == []


def test_a_change_of_shape_leaves_nothing_of_the_former_one(fleet, kube, here):
    fleet.apply(binding(kube))
    fleet.sync()
    kube.link(here, "default", "theirs")
    preview = fleet.apply(binding(kube, secret_type="basic-auth"), flags=["--dry-run"]).out
    assert "replace" in preview
    assert "its type changes; pods can no longer pull with it" in preview

    for secret_type in TOUR:
        before = kube.secret(here, "pull")
        fleet.apply(binding(kube, secret_type=secret_type, link_as=["imagePullSecrets", "secrets"]))
        fleet.sync()

        after = kube.secret(here, "pull")
        assert (form_of(after), login_in(after)) == (FORMS[secret_type], ("bot", "first-password"))
        assert (after["metadata"]["uid"] == before["metadata"]["uid"]) == (after["type"] == before["type"])
        assert kube.pull_secrets_of(here) == ["theirs", "pull"][: 1 + (secret_type == "dockerconfigjson")]
        assert kube.account(here)["secrets"] == [{"name": "pull"}]
        assert is_converged(fleet)

    fleet("delete", "binding", "pull")
    fleet.sync()
    assert (kube.pull_secrets_of(here), kube.account(here).get("secrets")) == (["theirs"], None)


def test_a_replacement_that_is_refused_keeps_the_secret_and_its_reference(fleet, kube, here):
    fleet.apply(binding(kube))
    fleet.sync()
    fleet.apply(binding(kube, secret_type="config-json"))

    with kube.refuse_writes(here):
        fleet.sync(status=1)

    assert (kube.password(here, "pull"), kube.pull_secrets_of(here)) == ("first-password", ["pull"])


def test_per_account_tokens_take_each_shape(pullplane, kube, kubeconfig_with, settings):
    pullplane.apply(cluster(kubeconfig_with("--account-tokens")))
    scene = Scene(pullplane, kube)
    for secret_type in TOUR:
        fields = {"secret_type": secret_type, "service_accounts": ["app"], "create_service_accounts": True}
        pullplane.apply(scene.registry(), binding(kube, **fields))
        pullplane.sync()

        assert form_of(scene.secret("app")) == FORMS[secret_type]
        assert scene.whose(login_in(scene.secret("app"))[1]) == "app"
        assert kube.pull_secrets_of(scene.namespace, "app") == ["pull-app"] * (secret_type == "dockerconfigjson")
        assert is_converged(pullplane)
    settings.REMOVAL_LIMIT = 0
    assert "would remove 1" in pullplane.apply(binding(kube, **fields | {"secret_type": TOUR[0]}), status=2).err


def test_ecrs_token_stays_fresh_in_each_shape(fleet, kube, here, aws, clock):
    began = timezone.now()
    fleet.apply(ECR | KEYS, *(binding(kube, name, registries=["ecr"], secret_type=name) for name in FORMS))
    for life in range(3):
        clock.go_to(began + life * timedelta(hours=6, minutes=1))
        run_jobs()
        assert {login_in(kube.secret(here, name)) for name in FORMS} == {("AWS", f"token-{life}")}
    assert values_of(kube.secret(here, "argocd-repository"))["url"] == ECR["server"]


def test_drift_is_repaired_and_what_others_added_stays(fleet, kube, here, secret_type):
    fleet.apply(binding(kube, secret_type=secret_type))
    fleet.sync()
    before = kube.secret(here, "pull")
    moved = {TEKTON: None, "tekton.dev/docker-7": "https://other.example.com"} if secret_type == "basic-auth" else {}
    spoiled = dict.fromkeys(before["data"], "eA==")

    for drift in (
        {"metadata": {"labels": {ARGO_LABEL: None}, "annotations": moved}},
        {"data": spoiled | encoded(project="shop")},
    ):
        kube.patch_secret(here, "pull", drift)
        fleet.sync()
        assert form_of(kube.secret(here, "pull"))[2] == FORMS[secret_type][2]

    assert kube.secret(here, "pull")["data"] == before["data"] | encoded(project="shop")
    assert is_converged(fleet)


def test_a_new_address_reaches_tektons_annotations(fleet, kube, here):
    fleet.apply(registry(aliases=["alias.example.com"]), binding(kube, secret_type="basic-auth"))
    fleet.sync()
    assert form_of(kube.secret(here, "pull"))[2] == {TEKTON, "tekton.dev/docker-1"}

    fleet.apply(registry(server="new.example.com"))
    fleet.sync()

    secret = kube.secret(here, "pull")
    assert (form_of(secret)[2], secret["metadata"]["annotations"][TEKTON]) == ({TEKTON}, "https://new.example.com")


def test_adopting_takes_over_tektons_annotation_and_the_accounts_entry(fleet, kube, here):
    theirs = {"data": encoded(username="old", password="old"), "type": "kubernetes.io/basic-auth"}
    made = kube.create_secret(
        here, "pull", annotations={"tekton.dev/docker-3": "https://registry.example.com"}, **theirs
    )
    kube.patch_account(here, "default", {"secrets": [{"name": "pull"}]})
    fleet.apply(binding(kube, secret_type="basic-auth", link_as=["secrets"], adopt=True))
    fleet.sync()

    adopted = kube.secret(here, "pull")
    assert (adopted["metadata"]["uid"], form_of(adopted)) == (made["metadata"]["uid"], FORMS["basic-auth"])
    assert login_in(adopted) == ("bot", "first-password")
    fleet("delete", "binding", "pull")
    fleet.sync()
    assert "secrets" not in kube.account(here)


def test_created_accounts_get_just_the_references_that_are_asked_for(fleet, kube, here):
    shaped = {"secret_type": "basic-auth", "create_service_accounts": True}
    fleet.apply(
        binding(kube, "linked", service_accounts=["build"], link_as=["secrets"], **shaped),
        binding(kube, "unlinked", service_accounts=["bare"], **shaped),
    )
    fleet.sync()

    lists = [
        [kube.account(here, name).get(key) for key in ("imagePullSecrets", "secrets")] for name in ("build", "bare")
    ]
    assert lists == [[None, [{"name": "linked"}]], [None, None]]
    assert is_converged(fleet)


def test_stages_holdings_and_a_revocation_see_each_shape(fleet, kube, here, registry_login):
    def give(number):
        username = f"{registry_login.username}-{number}"
        registry_login.registry.set_user(username, f"pw-{number}")
        stages = [{"cluster_selector": "env=dev", "wait": "manual"}]
        fleet.apply(real_registry(registry_login, username=username, rollout=stages) | {"password": f"pw-{number}"})

    def held():
        fleet.run("sync")
        versions = {row["secret"]: row["login_version"] for row in fleet.get("targets")}
        return {(login_in(kube.secret(here, name))[1], versions[name]) for name in FORMS}

    fleet("delete", "registry", "reg")
    give(1)
    fleet.apply(*(binding(kube, name, secret_type=name) for name in FORMS))
    ((_, first),) = held()
    give(2)
    assert held() == {("pw-1", first)}

    fleet.apply(*(binding(kube, name, secret_type=name, suspended=True) for name in FORMS))
    fleet("registry", "revoke", "reg", first)

    assert held() == {("pw-2", first + 1)}
    holdings = fleet.get("holdings", "--login-version", first)
    assert {row["secret"] for row in holdings if row["held_until"]} == set(FORMS)

"""What is refused or warned of, in the admin, the API and `apply` alike."""

import pytest

from tests.controlplane.access.people import member_of, person, refusal, team
from tests.controlplane.admin.browser import Browser, page_of
from tests.controlplane.api.caller import Caller, make_user
from tests.support.product import registry

BINDING = {"kind": "PullSecretBinding", "name": "ci", "registries": ["reg"], "namespaces": ["ci"]}
HARBOR = {"kind": "HarborServer", "name": "harbor", "url": "http://127.0.0.1:1", "username": "u", "password": "p"}
ONE_PROJECT = {"harbor_server": "harbor", "harbor_projects": ["a"]}
TWO_PROJECTS = {"registries": [], "harbor_server": "harbor", "harbor_projects": ["a", "b"]}


@pytest.fixture(autouse=True)
def records(pullplane):
    others = registry("other", server="other.example.com"), registry("any", server="*.example.org")
    pullplane.apply(registry(), *others, HARBOR, flags=["--unverified"])


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"secret_type": "basic-auth", "registries": ["reg", "other"]}, "secret_type", "holds one login"),
        ({"secret_type": "basic-auth", **ONE_PROJECT}, "secret_type", "holds one login"),
        ({"secret_type": "argocd-repository", **TWO_PROJECTS}, "secret_type", "holds one login"),
        ({"secret_type": "argocd-repository", "registries": ["any"]}, "secret_type", "is a glob"),
        ({"link_as": ["secret"]}, "link_as", "not one of imagePullSecrets, secrets"),
        ({"link_as": []}, "link_as", "set service_accounts to []"),
        ({"harbor_access": "push"}, "harbor_access", "needs a harbor_server"),
        ({"harbor_access": "admin", **ONE_PROJECT}, "harbor_access", "not one of pull, push"),
    ],
)
def test_bad_input_is_refused_in_the_same_words_everywhere(pullplane, fields, field, words):
    document = BINDING | fields

    assert words in pullplane.apply(document, status=2).err
    assert words in refusal(Caller.superuser(pullplane), "PUT", "bindings/ci/", document, 400)["message"]
    assert words in Browser(make_user(superuser=True)).add(document | {"source": "both"})[field][0]


def test_the_admin_saves_the_fields(pullplane):
    browser = Browser(make_user(superuser=True))
    fields = {"secret_type": "argocd-repository", "link_as": ["secrets"], "harbor_access": "push"}

    assert browser.add(BINDING | ONE_PROJECT | fields | {"registries": [], "source": "harbor"}) == {}
    assert browser.add({"kind": "Team", "name": "shop", "harbor_push_projects": ["harbor/shop-*"]}) == {}

    assert fields.items() <= pullplane.get("binding", "ci").items()
    assert pullplane.get("team", "shop")["harbor_push_projects"] == ["harbor/shop-*"]


def test_a_registry_cannot_become_what_its_binding_cannot_hold(pullplane):
    pullplane.apply(BINDING | {"secret_type": "basic-auth"})
    assert "The binding ci could not hold it" in pullplane.apply(registry(server="*.example.com"), status=2).err


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"secret_type": "basic-auth"}, "Set link_as to [secrets]"),
        ({"secret_type": "config-json", **TWO_PROJECTS}, "Use a binding for each"),
        ({"secret_type": "config-json", "registries": ["any"]}, "will not use the one for *.example.org"),
    ],
)
def test_what_its_tools_could_not_use_is_warned_of(pullplane, fields, words):
    warned = pullplane.apply(BINDING | fields)
    sound = pullplane.apply(BINDING | {"secret_type": fields["secret_type"], "link_as": ["secrets"]})
    assert [words in ran.out + ran.err for ran in (warned, sound)] == [True, False]


def test_an_argocd_repository_is_for_platform_staff(pullplane):
    pullplane.apply(team("shop"))
    member, body = member_of(pullplane, "shop"), {"registries": ["reg"], "namespaces": ["*"]}
    argo, label = {"secret_type": "argocd-repository"}, {"argocd.argoproj.io/secret-type": "repository"}

    member("PUT", "bindings/shop-ci/", body | {"secret_type": "basic-auth", "link_as": ["secrets"]}, 201)
    for fields in argo, {"secret_labels": label}:
        assert "for platform staff" in refusal(member, "PATCH", "bindings/shop-ci/", fields)["message"]
    assert "argocd-repository" not in Browser(person("shop-dev")).read(page_of("bindings") + "add/")

    pullplane.apply(BINDING | body | argo | {"name": "shop-charts", "team": "shop"})
    assert (
        "secret_type argocd-repository"
        in refusal(member, "PATCH", "bindings/shop-charts/", {"namespaces": ["shop-a"]})["message"]
    )

"""Every route and admin page, for everyone. A new route fails here until it has a line in a table.

The columns are: anonymous, a user in no team, a member of another team, a member, an auditor, a platform admin.
`login` is a redirect to the login page, `saved` a form sent back as it came and accepted, and `-` is not asked.
Each request is rolled back, so all of them meet the same records.
"""

import re
from contextlib import contextmanager, nullcontext
from urllib.parse import urlsplit

import pytest
from django.apps import apps
from django.db import transaction
from django.test import Client
from django.urls import get_resolver, resolve

from bindings.records.versions import HOLDINGS
from controlplane.access.roles import ADMINS, AUDITORS
from controlplane.models import ApiToken
from tests.bindings.pods.scene import Pods
from tests.certs.scene import Scene
from tests.controlplane.access.people import person, team
from tests.controlplane.admin.browser import Browser
from tests.controlplane.api.caller import Caller
from tests.support.product import binding, registry
from tests.support.watching import cluster

# A line with a {group} stands for one line for each of the group. {key} is of a row that `shop` owns or was granted.
API = """
GET    {kinds}/                                   401 403 200 200 200 200
GET    {team_kinds}/{key}/                        401 403 404 200 200 200
PATCH  {granted_kinds}/{key}/                     401 403 404 403 403 200
PUT    {granted_kinds}/{key}/                     401 403 404 403 403 200
POST   {granted_kinds}/                           401 403 403 403 403 409
DELETE {granted_kinds}/{key}/                     401 403 404 403 403 409
POST   bindings/                                  401 403 403 409 403 409
PUT    bindings/shop-pull/                        401 403 404 200 403 200
PATCH  bindings/shop-pull/                        401 403 404 200 403 200
DELETE bindings/shop-pull/                        401 403 404 202 403 202
POST   bindings/shop-pull/sync/                   401 403 404 202 403 202
POST   bindings/shop-pull/rotate/                 401 403 404 202 403 202
POST   certificate-authorities/                   401 403 403 403 403 409
GET    certificate-authorities/ca/                401 403 404 404 200 200
PUT    certificate-authorities/ca/                401 403 404 404 403 200
PATCH  certificate-authorities/ca/                401 403 404 404 403 200
DELETE certificate-authorities/ca/                401 403 404 404 403 202
POST   certificate-authorities/ca/rotate/         401 403 404 404 403 202
GET    certificate-authorities/ca/bundle/         401 403 404 404 200 200
POST   certificates/{certificates}/renew/         401 403 404 403 403 202
DELETE {read_only_kinds}/{key}/                   401 405 405 405 405 405
POST   apply/                                     401 403 403 200 403 200
POST   sync/                                      401 403 404 200 403 200
POST   registries/reg/promote/                    401 403 404 403 403 409
POST   registries/reg/rollback/                   401 403 404 403 403 409
POST   registries/reg/revoke/?login_version=1     401 403 404 403 403 409
GET    versions/                                  401 403 200 200 200 200
GET    versions/{version}/          401 403 404 404 200 200
POST   import/                                    401 403 403 403 403 400
GET    rbac/                                      401 403 403 403 200 200
POST   scan/                                      401 403 404 200 403 200
GET    explain/?{question}                        401 403 404 200 200 200
GET    tokens/                                    401 200 200 200 200 200
POST   tokens/                                    401 201 201 201 201 201
DELETE tokens/{token}/                            401 404 404 204 404 404
GET    docs/                                      401 200 200 200 200 200
GET    schema/                                    401 200 -   -   -   -
GET    no-such-route/                             404 404 404 404 404 404
"""
SITE = """
GET    /                                          302   302 302 302 302 302
GET    /sso/start/                                404   404 404 404 404 404
GET    /sso/callback/                             404   404 404 404 404 404
GET    /registry/reg/token                        404   404 404 404 404 404
GET    /registry/reg/signing.crt                  404   404 404 404 404 404
GET    /admin/                                    login 200 200 200 200 200
GET    /admin/login/                              200   302 302 302 302 302
GET    /admin/logout/                             302   405 405 405 405 405
GET    /admin/password_change/                    login 200 200 200 200 200
GET    /admin/password_change/done/               login 200 200 200 200 200
GET    /admin/jsi18n/                             login 200 200 200 200 200
GET    /admin/autocomplete/?{cluster_choices}     login 403 403 403 200 200
GET    /admin/r/1/1/                              login 404 404 404 404 404
GET    /admin/no-such-page/                       login 404 404 404 404 404
GET    /admin/explain/?{question}                 login 403 404 200 200 200
GET    /admin/inventory/                          login 403 200 200 200 200
POST   /admin/inventory/                          login 403 200 -   403 -
GET    /admin/bindings/holding/csv/               login 403 200 200 200 200
GET    /admin/bindings/loginversion/              login 403 200 200 200 200
GET    /admin/bindings/loginversion/add/          login 403 403 403 403 403
GET    /admin/bindings/loginversion/{key}/change/            login 403 404 404 200 200
GET    /admin/bindings/loginversion/{key}/history/           login 403 404 404 302 302
GET    /admin/bindings/loginversion/{key}/live/              login 403 404 404 200 200
GET    /admin/bindings/loginversion/{key}/delete/            login 403 403 403 403 403
POST   /admin/bindings/loginversion/{key}/do/revoke/         login 403 404 404 403 302
POST   /admin/bindings/registry/{key}/do/promote/            login 403 404 404 403 302
GET    /admin/bindings/                           login 404 200 200 200 200
GET    /admin/{team_pages}/                       login 403 200 200 200 200
GET    /admin/{team_pages}/{key}/change/          login 403 404 200 200 200
GET    /admin/{team_pages}/{key}/history/         login 403 404 302 302 302
GET    /admin/{team_pages}/{key}/live/            login 403 404 200 200 200
GET    /admin/{staff_pages}/{key}/live/           login 403 404 404 200 200
GET    /admin/controlplane/cluster/{key}/plan/    login 403 404 404 403 200
GET    /admin/namespace/?q=shop                   login 403 200 200 200 200
POST   /admin/bindings/pullsecretbinding/{key}/preview/      login 403 404 200   403 200
GET    /admin/{staff_pages}/                      login 403 404 404 200 200
GET    /admin/{staff_pages}/{key}/change/         login 403 404 404 200 200
GET    /admin/{staff_pages}/{key}/history/        login 403 404 404 302 302
GET    /admin/{staff_pages}/add/                  login 403 403 403 403 200
POST   /admin/{staff_pages}/{key}/change/         login 403 404 404 403 saved
GET    /admin/{staff_pages}/{key}/delete/         login 403 404 404 403 200
POST   /admin/{staff_pages}/{key}/do/nothing/     login 403 404 404 403 403
POST   /admin/{team_pages}/{key}/do/nothing/      login 403 404 403 403 403
GET    /admin/{read_only_pages}/add/              login 403 403 403 403 403
POST   /admin/{read_only_pages}/{key}/change/     login 403 404 403 403 403
POST   /admin/{read_only_pages}/{key}/delete/     login 403 403 403 403 403
GET    /admin/controlplane/team/add/              login 403 403 403 403 200
POST   /admin/controlplane/team/{key}/change/     login 403 404 403 403 saved
GET    /admin/controlplane/team/{key}/delete/     login 403 404 403 403 200
GET    /admin/bindings/pullsecretbinding/add/                login 403 200 200   403 200
POST   /admin/bindings/pullsecretbinding/{key}/change/       login 403 404 saved 403 saved
POST   /admin/bindings/pullsecretbinding/{key}/delete/       login 403 404 302   403 302
POST   /admin/bindings/pullsecretbinding/{key}/do/suspend/   login 403 404 302   403 302
POST   /admin/certs/certificateauthority/{key}/do/rotate/    login 403 404 404   403 302
POST   /admin/certs/certificate/{key}/do/renew/              login 403 404 403   403 302
GET    /admin/controlplane/apitoken/                         login 200 200 200   200 200
GET    /admin/controlplane/apitoken/add/                     login 200 200 200   200 200
POST   /admin/controlplane/apitoken/{token}/delete/          login 404 404 302   404 404
GET    /admin/{user_pages}/                       login 403 403 403 403 403
GET    /admin/{user_pages}/add/                   login 403 403 403 403 403
GET    /admin/{user_pages}/{key}/change/          login 403 403 403 403 403
GET    /admin/{user_pages}/{key}/history/         login 403 403 403 403 403
GET    /admin/{user_pages}/{key}/delete/          login 403 403 403 403 403
GET    /admin/auth/user/{key}/password/           login 403 403 403 403 403
GET    /admin/{pages}/{key}/                      login 302 302 302 302 302
"""
GROUPS = {
    "granted_kinds": ["clusters", "registries", "harbor-servers", "teams"],
    "read_only_kinds": ["targets", "robots", "certificates", "events", "pull-secrets", "workloads", "holdings"],
    "staff_pages": ["controlplane/cluster", "bindings/registry", "bindings/harborserver", "certs/certificateauthority"],
    "read_only_pages": [
        *("bindings/target", "bindings/robot", "certs/certificate", "controlplane/event"),
        *("bindings/pullsecret", "bindings/workload", "bindings/holding"),
    ],
    "user_pages": ["auth/user", "auth/group"],
}
GROUPS["team_kinds"] = [*GROUPS["granted_kinds"], "bindings", *GROUPS["read_only_kinds"]]
GROUPS["kinds"] = [*GROUPS["team_kinds"], "certificate-authorities"]
GROUPS["team_pages"] = ["controlplane/team", "bindings/pullsecretbinding", *GROUPS["read_only_pages"]]
GROUPS["pages"] = [*GROUPS["staff_pages"], *GROUPS["team_pages"], *GROUPS["user_pages"], "bindings/loginversion"]
PEOPLE = {"anonymous": (), "nobody": (), "bank-dev": (), "shop-dev": (), "auditor": (AUDITORS,), "admin": (ADMINS,)}
# They are answered in other threads, which must find the database free.
NOT_ROLLED_BACK = ("sync/", "scan/")


def lines_of(table, prefix=""):
    for line in table.strip().splitlines():
        method, path, *expected = line.split()
        group = next((name for name in GROUPS if f"{{{name}}}" in path), "")
        for member in GROUPS.get(group, [""]):
            yield method, prefix + path.replace(f"{{{group}}}", member), expected


def filled_in(path, keys):
    owner = re.match(r"/(?:api/v1|admin)/(.*?)/\{key\}", path)
    return path.format_map({**keys, "key": keys[owner[1]] if owner else ""})


def routes_under(patterns, prefix=""):
    for entry in patterns:
        route = prefix + (str(entry.pattern).removeprefix("^") if prefix else str(entry.pattern))
        yield from routes_under(entry.url_patterns, route) if hasattr(entry, "url_patterns") else [route]


def test_the_tables_have_every_route():
    paths = [re.sub(r"\{\w+\}", "1", path) for _, path, _ in [*lines_of(API, "/api/v1/"), *lines_of(SITE)]]
    covered = {resolve(urlsplit(path).path).route for path in paths}

    assert sorted(set(routes_under(get_resolver().url_patterns)) - covered) == []


@pytest.fixture
def records(pullplane, kube, harbor, kubeconfig_with):
    """One of each kind, by route."""
    scene, project = Scene(pullplane, kube), harbor.project("images")
    scene.service()
    documents = {
        "clusters": cluster(kubeconfig_with("--certificates", "--ca-injection")),
        "registries": registry(server="*.example.com"),
        "harbor-servers": harbor.record(),
        "teams": team("shop", namespaces=[scene.namespace], harbor_projects=[f"harbor/{project}"]),
        "bindings": binding(kube, "shop-pull", team="shop", harbor_server="harbor", harbor_projects=[project]),
        "certificate-authorities": {"kind": "CertificateAuthority", "name": "ca", "cluster": "main"},
    }
    pullplane.apply(*documents.values(), team("bank", clusters=["elsewhere"], registries=[]))
    pullplane.sync()
    Pods(kube.control_plane).pod(scene.namespace, "app", "elsewhere.invalid/app")
    pullplane("scan", "--namespace", scene.namespace)
    yield documents
    scene.clear()


def keys_of(records):
    keys = {route: document["name"] for route, document in records.items()}
    narrowed = {"controlplane/team": {"name": "shop"}, "controlplane/event": {"team": "shop"}}
    for page in GROUPS["pages"]:
        keys[page] = apps.get_model(*page.split("/")).objects.filter(**narrowed.get(page, {})).first().pk
    keys |= {
        route: keys[page] for route, page in zip(GROUPS["read_only_kinds"], GROUPS["read_only_pages"], strict=True)
    }
    keys |= {"version": keys["bindings/loginversion"], "holdings": HOLDINGS.rows().first().key}
    keys["token"] = ApiToken.objects.get(user__username="shop-dev").pk
    host = urlsplit(records["harbor-servers"]["url"]).netloc
    keys["question"] = f"cluster=main&namespace={records['teams']['namespaces'][0]}&image={host}/none/app"
    return keys | {"cluster_choices": "app_label=bindings&model_name=target&field_name=cluster"}


def body_for(method, route, records):
    bodies = {
        "apply/": {"documents": [records["bindings"]]},
        "sync/": {"binding": "shop-pull"},
        "scan/": {"cluster": "main", "namespace": records["teams"]["namespaces"][0]},
        "tokens/": {"name": "another"},
        "import/": {"docker_config": "not a config"},
    }
    whole = method == "PUT" or (method == "POST" and route.count("/") == 1)
    return bodies.get(route) or (records[route.partition("/")[0]] if whole else {})


def outcome(reply):
    return "login" if reply.get("Location", "").startswith("/admin/login/") else str(reply.status_code)


def test_everyone_gets_the_answer_in_the_tables(pullplane, records, settings):
    settings.API_REQUESTS_PER_MINUTE = 100_000
    users = {name: person(name, *groups) for name, groups in PEOPLE.items() if name != "anonymous"}
    callers = [Caller(), *(Caller.of(pullplane, user) for user in users.values())]
    browsers = [Client(), *map(Browser, users.values())]
    keys, wrong = keys_of(records), []

    for method, template, expected in [*lines_of(API, "/api/v1/"), *lines_of(SITE)]:
        path = filled_in(template, keys)
        route = path.removeprefix("/api/v1/")
        for name, caller, browser, wanted in zip(PEOPLE, callers, browsers, expected, strict=True):
            if wanted == "-":
                continue
            with nullcontext() if route in NOT_ROLLED_BACK else rolled_back():
                if route != path:
                    got = outcome(caller.send(method, route, body_for(method, route, records)))
                elif wanted == "saved":
                    got = browser.submit(path) or "saved"
                else:
                    got = outcome(browser.generic(method, path))
            if got != wanted:
                wrong.append(f"{method} {path} as {name}: {got}, not {wanted}")
    assert not wrong, "\n".join(wrong)


@contextmanager
def rolled_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)

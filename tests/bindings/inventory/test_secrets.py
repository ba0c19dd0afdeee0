"""Every pull Secret: who manages it, what uses it, and whether its login is alive."""

import base64

from django.apps import apps
from django.db import connection

from tests.support.product import binding, real_registry
from tests.support.pull_secrets import DOCKERCFG


def parts(row, *names):
    return tuple(row[name] for name in names)


def test_each_secret_has_its_manager(fleet, kube, here, scan, registry_login):
    fleet.apply(binding(kube))
    fleet.sync()
    ours = kube.secret(here, "pull")["metadata"]
    owner = kube.controller(here) | {"kind": "ExternalSecret", "apiVersion": "external-secrets.io/v1"}
    marks = {
        "by-hand": {},
        "helm": {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": {"meta.helm.sh/release-name": "r"}},
        "eso": {"metadata": {"ownerReferences": [owner]}},
        "copied": {"annotations": {"reflector.v1.k8s.emberstack.com/reflects": "a/b"}},
        "copy-of-ours": {"labels": ours["labels"], "annotations": ours["annotations"]},
    }
    for name, its_marks in marks.items():
        kube.copy_of(registry_login, here, name, **its_marks)

    rows = scan.secrets()

    assert {name: row["managed_by"] for name, row in rows.items()} == {
        "pull": "binding/pull",
        "by-hand": "nobody",
        "helm": "Helm",
        "eso": "External Secrets",
        "copied": "Reflector",
        "copy-of-ours": "nobody",
    }
    assert len({parts(row, "fingerprint", "registry", "login") for row in rows.values()}) == 1
    assert parts(rows["pull"], "registry", "login", "username") == ("reg", "accepted", registry_login.username)
    assert [row["secret"] for row in fleet.get("pull-secrets", "--managed-by", "binding")] == ["pull"]


def test_copies_of_a_replaced_password_are_found(fleet, kube, here, scan, registry_login):
    kube.copy_of(registry_login, here, "old")
    kube.copy_of(registry_login, here, "old-legacy", type=DOCKERCFG)
    before = scan.secrets()["old"]
    registry_login.change_password()
    fleet.apply(real_registry(registry_login), binding(kube))
    fleet.sync()

    rows = scan.secrets()

    assert parts(rows["old"], "login", "reason", "registry", "login_version") == ("rejected", "LoginRejected", "reg", 1)
    assert rows["pull"]["login"] == "accepted"
    copies = fleet.get("pull-secrets", "--fingerprint", before["fingerprint"])
    assert [row["secret"] for row in copies] == ["old", "old-legacy"]


def test_a_secret_has_a_row_for_each_registry_with_the_workloads_that_need_it(fleet, kube, here, scan, registry_login):
    login = {"username": registry_login.username, "password": registry_login.password}
    spellings = registry_login.server, f"http://{registry_login.server}/v1/", "elsewhere.invalid"
    kube.create_secret(here, "both", dict.fromkeys(spellings, login))
    kube.link(here, "default", "both")
    kube.create_account(here, "idle", imagePullSecrets=[{"name": "both"}])
    kube.workload(here, "inherits", registry_login.image, init=registry_login.image)
    kube.workload(here, "names-it", registry_login.image, own=["both"])
    kube.workload(here, "other", "elsewhere.invalid/app")

    scan()

    assert [parts(row, "server", "login", "accounts", "workloads") for row in fleet.get("pull-secrets")] == [
        (registry_login.server, "accepted", 2, 2),
        ("elsewhere.invalid", "unchecked", 2, 1),
    ]


def test_dangling_references_and_undecodable_secrets_are_listed(kube, here, scan):
    kube.create_secret(here, "garbled", data={".dockerconfigjson": base64.b64encode(b'{"auths": 1}').decode()})
    kube.create_secret(here, "opaque", type="Opaque")
    kube.create_secret(here, "unrelated", type="Opaque")
    kube.create_secret(here, "odd-key", {"not an\naddress\0": {"username": "u\0", "password": "pw-odd"}})
    for name in "gone", "opaque":
        kube.link(here, "default", name)

    rows = scan.secrets()

    assert {name: parts(row, "reason", "accounts") for name, row in rows.items()} == {
        "garbled": ("SecretUndecodable", 0),
        "gone": ("SecretMissing", 1),
        "odd-key": ("NotChecked", 0),
        "opaque": ("SecretWrongType", 1),
    }


def test_the_database_holds_no_foreign_password_and_nothing_to_guess_against(kube, here, scan, registry_login):
    kube.login_secret(here, "theirs", registry_login.server, "someone", "pw-foreign")
    kube.login_secret(here, "token-as-name", "elsewhere.invalid", "ghp_" + "a1B2" * 9, "x-oauth-basic")

    fingerprint = scan.secrets()["theirs"]["fingerprint"]

    with connection.cursor() as cursor:
        tables = {model._meta.db_table for model in apps.get_models()} & set(connection.introspection.table_names())
        dump = ""
        for table in tables:
            cursor.execute(f'SELECT * FROM "{table}"')
            dump += repr(cursor.fetchall())
    assert fingerprint in dump
    for secret in "pw-foreign", "ghp_a1B2", base64.b64encode(b"someone:pw-foreign").decode():
        assert secret not in dump
    apps.get_model("bindings.FingerprintKey").objects.all().delete()
    assert scan.secrets()["theirs"]["fingerprint"] != fingerprint


def test_a_fingerprint_survives_rekey(fleet, kube, here, scan, registry_login, use_keys, settings):
    old, new = settings.ENCRYPTION_KEYS, "n" * 32
    kube.copy_of(registry_login, here)
    before = scan.secrets()["regcred"]["fingerprint"]

    use_keys(new, old)
    fleet("rekey")
    use_keys(new)

    assert scan.secrets()["regcred"]["fingerprint"] == before

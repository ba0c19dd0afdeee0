import sqlite3
from contextlib import closing

from tests.bindings.vault.scene import Store, checked_at
from tests.support.product import binding
from tests.support.sandbox import crane_pull
from tests.support.vault import LocalVault
from tests.support.waiting import eventually


def test_with_only_qcluster_a_new_password_in_vault_reaches_a_pull_and_a_wrong_one_reaches_nothing(
    installed, kubeconfig, kube, registry_login, tmp_path_factory
):
    login, namespace, steady = registry_login, kube.namespace("a"), f"{registry_login.username}-steady"
    login.registry.set_user(steady, "steady-password")
    with LocalVault(tmp_path_factory.mktemp("vault")) as vault:
        right, wrong = Store(vault), Store(vault)
        right.put(login.password, login.username)
        wrong.put("steady-password", steady)
        installed.apply({"kind": "Cluster", "name": "main", "kubeconfig": kubeconfig})
        installed.apply(
            right.record(right.approle(), name="right", **checked_at(login)),
            wrong.record(wrong.approle(), name="wrong", **checked_at(login)),
            *(binding(kube, name, registries=[name]) for name in ("right", "wrong")),
        )
        installed.sync()
        untouched = kube.secret(namespace, "wrong")

        right.put(login.change_password(), login.username)
        wrong.put("mistyped-password", steady)
        assert crane_pull(kube.secret(namespace, "right"), login.image).returncode != 0
        # In place of waiting five minutes for the next check.
        with closing(sqlite3.connect(installed.database)) as database, database:
            database.execute("UPDATE bindings_registry SET due_at = checked_at")
        jobs = installed.start("qcluster")

        eventually(lambda: kube.password(namespace, "right") == login.password, timeout=120)
        eventually(lambda: installed.status("registry", "wrong")["reason"] == "SourceRejected")
        for name in "right", "wrong":
            assert crane_pull(kube.secret(namespace, name), login.image).returncode == 0
        assert kube.secret(namespace, "wrong") == untouched
        assert len(installed.get("versions", "--registry", "wrong")) == 1
        # `apply` logged in for each Registry. `sync` and the workers used its tokens.
        assert right.count("/login") == 2
    assert [word for word in (login.password, "mistyped-password", "hvs.", "Traceback") if word in jobs.log] == []

"""An extension took the names `vault_path` and `vault_token` before Pullplane had a source for Vault."""

import json
import shutil
from contextlib import closing

from tests.bindings.vault.scene import Store
from tests.e2e.visitor import Visitor
from tests.release.fork import fork
from tests.release.versions import Api, Version
from tests.support.processes import CHECKOUT
from tests.support.vault import LocalVault

PASSWORD = "a-password-for-tests"


def test_it_works_beside_our_source_under_an_auth_of_its_own(release_tree, migrated_home, tmp_path, tmp_path_factory):
    tree, file = fork(CHECKOUT, tmp_path / "fork", release_tree), tmp_path / "vault.json"
    file.write_text(json.dumps({"its-token": "its-password"}))
    sources = tree / "bindings/sources"
    (sources / "filed.py").write_text((sources / "vault.py").read_text().replace('auth = "vault"', 'auth = "filed"'))
    shutil.copy(CHECKOUT / "bindings/sources/vault.py", sources)
    listing = sources / "__init__.py"
    listing.write_text(listing.read_text().replace("sources.vault import", "sources.filed import"))

    with closing(Version(tree, tmp_path)) as pullplane, LocalVault(tmp_path_factory.mktemp("vault")) as vault:
        pullplane.copy_home(migrated_home)
        pullplane("makemigrations", "bindings", "notes")
        pullplane("migrate")
        token = pullplane.admin_token(PASSWORD)
        api = Api(pullplane.start("serve"), token)
        theirs = {"auth": "filed", "server": "a.example.com", "vault_path": str(file), "vault_token": "its-token"}
        api.apply({"kind": "Registry", "name": "theirs", **theirs}, Store(vault).record())
        visitor = Visitor(api.server)
        visitor.log_in("admin", PASSWORD)

        assert [row["status"]["phase"] for row in api.rows("registries")] == ["ready", "ready"]
        assert visitor.read("/admin/bindings/registry/add/").count('name="vault_path"') == 1

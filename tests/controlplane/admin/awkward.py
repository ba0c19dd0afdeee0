"""Records of every kind and source, with values that a form's inputs cannot easily hold."""

import pytest

from bindings.models import Registry
from bindings.sources import SOURCES
from tests.certs.tls import Brought
from tests.support.clouds.azure import PRINCIPAL
from tests.support.product import registry

PULL = {"kind": "PullSecretBinding", "registries": ["reg"], "namespaces": ["nowhere-*"]}
HARBOR = {"kind": "HarborServer", "name": "harbor", "url": "https://127.0.0.1:1", "username": "a", "password": "b"}
ECR = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"
VAULT = {
    "vault_url": "https://127.0.0.1:1",
    "vault_path": "kv/a b&c",
    "vault_token": "a-token",
    "password_key": "<key>",
}
OUTSIDE = {
    "ecr": {"server": ECR, "access_key_id": "AKIA" + "A" * 16, "secret_access_key": "a-key"},
    "gar": {"server": "europe-docker.pkg.dev", "service_account_key": '{\n  "type": "service_account"\n}'},
    "acr": {"server": "acme.azurecr.io", **PRINCIPAL},
    "vault": {"server": "d.example.com", **VAULT},
}


def store_awkward_records(fleet, monkeypatch):
    """Returns the kind and name of each, with those that `fleet` has already."""
    for auth in OUTSIDE:
        monkeypatch.setattr(
            type(SOURCES[auth]), "poll", lambda *_: pytest.fail("A cloud or Vault was about to be asked.")
        )
    root = Brought("root")
    # Not through `apply`, which would ask for their logins.
    for auth, values in OUTSIDE.items():
        outside = Registry(name=auth, auth=auth)
        for name, value in values.items():
            setattr(outside, name, value)
        outside.save()
    notes = {"json": '{"a": 1}', "lines": "one\r\ntwo\n", "empty": "", "html": "</textarea>&amp;", "wide": "a\u2028b"}
    match = {"spec.on": "yes", "spec.octal": "012", "spec.lines": "a\n\nb", "spec.null": "null", "spec.next": "a\x85b"}
    documents = [
        registry("odd", username='"bot" <&>', aliases=["b.example.com", "a.example.com"], ca_bundle=root.pem),
        {"kind": "Registry", "name": "inside", "auth": "service_account", "cluster": "main", "push_accounts": ["a/b"]},
        {"kind": "Registry", "name": "copy", "auth": "secret", "server": "c.example.com", "source_secret": "main/a/b"},
        HARBOR | {"ca_bundle": root.pem},
        {"kind": "Team", "name": "shop", "members": ["[dana]", "{x}"], "groups": ["cn=a, ou=b", "two\nlines"]},
        {"kind": "Team", "name": "bank", "registries": ["reg", "odd"], "harbor_projects": ["harbor/bank-*"]},
        PULL | {"name": "unsorted", "registries": ["reg", "ecr"], "service_accounts": [], "when": "acme-http01"},
        PULL | {"name": "noted", "secret_annotations": notes, "secret_labels": {"empty": ""}, "suspended": True},
        PULL | {"name": "selected", "namespace_selector": "a in (x,\n y), !b", "cluster_selector": "!c"},
        PULL | {"name": "matching", "when": {"api_version": "batch/v1", "kind": "Job", "match": match}},
        PULL | {"name": "robots", "registries": [], "harbor_server": "harbor", "harbor_projects": ["{namespace}"]},
        {"kind": "CertificateAuthority", "name": "ca", "cluster": "main", **Brought("issuing", root).fields},
    ]
    fleet.apply(*documents, flags=["--unverified"])
    others = [("Cluster", "main"), ("Registry", "reg"), *(("Registry", auth) for auth in OUTSIDE)]
    return [*others, *((one["kind"], one["name"]) for one in documents)]

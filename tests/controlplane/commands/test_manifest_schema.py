"""The JSON Schema for manifests."""

import jsonschema

from controlplane import registration
from tests.controlplane.commands.test_plans import unread
from tests.support.product import registry


def test_the_schema_takes_what_apply_takes_and_catches_mistakes(pullplane):
    schema = pullplane("schema").json
    jsonschema.Draft7Validator.check_schema(schema)
    fits = jsonschema.Draft7Validator(schema).is_valid
    pullplane.apply(registry(rollout=[{"cluster_selector": "env=dev", "wait": "manual"}]))
    pull = {"kind": "PullSecretBinding", "name": "pull"}

    assert fits([{"kind": kind.name, **kind.example} for kind in registration.record_kinds()])
    assert fits(pullplane.get("registry", "reg"))
    assert fits([unread(registry()), pull | {"namespaces": [2027], "adopt": None}])
    for mistake in (
        {"namespace": ["a"]},
        {"namespaces": "a"},
        {"adopt": "maybe"},
        {"overlap": "soon"},
        {"secret_type": "x"},
    ):
        assert not fits(pull | mistake)
    assert not fits(registry(rollout=[{"wait": "10m"}]))
    assert not fits({"kind": "Registri", "name": "reg"})

import itertools
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from controlplane.models import Cluster
from tests.certs.scene import ERROR
from tests.certs.tls import Brought, assert_trusted, openssl_accepts


def test_intermediates_and_generated_cas_follow_each_other_with_no_failed_handshake(scene):
    root = Brought("root")
    old = scene.served(**Brought("issuing", root).fields)
    assert old.bundle == root.pem

    for fields in Brought("next issuing", Brought("next root")).fields, {}, Brought("last root").fields:
        scene.authority(**fields)
        scene.sync()
        new = scene.files()
        assert new.leaf.issuer != old.leaf.issuer
        for files, bundle in itertools.product((old, new), (old.bundle, new.bundle)):
            assert_trusted(files, bundle, scene.host())
        old = new


def test_a_brought_ca_warns_then_expires_and_causes_no_loop(scene, pullplane, clock):
    brought = Brought("root", days=300)
    ends, web = brought.certificate.not_valid_after_utc, scene.service()
    scene.authority(**brought.fields)
    scene.sync()
    first = scene.files()
    assert first.leaf.not_valid_after_utc == ends
    assert "brought" in pullplane("rotate", "certificate-authority", "ca", status=2).err

    clock.go_to(ends - timedelta(days=60))
    assert scene.writes_of_a_pass() == []
    assert (scene.status["phase"], scene.status["reason"]) == ("degraded", "Expiring")

    clock.go_to(ends)
    scene.service("late")
    scene.run_jobs()
    assert (scene.status["phase"], scene.status["reason"]) == ("error", "Expired")
    assert "has expired" in scene.annotations(web)[ERROR]
    assert scene.writes_of_a_pass(status=1) == []
    assert (scene.files(), scene.secret("late-tls"), scene.bundle) == (first, None, brought.pem)

    scene.authority(**Brought("new root").fields)
    scene.sync()
    assert ERROR not in scene.annotations(web)
    assert scene.secret("late-tls")


def test_what_cannot_work_is_refused_with_its_cause(scene, pullplane):
    root, other = Brought("root"), Brought("other")
    issuing = Brought("issuing", root)
    cases = {
        "certificate: This holds no certificate": root.fields | {"certificate": "hello"},
        "is not a CA": Brought("leaf", ca=False).fields,
        "expired on": Brought("old", days=-1).fields,
        "was not issued by": issuing.fields | {"certificate": issuing.pem + other.pem},
        "allows 0 CAs below it": Brought("deep", Brought("flat", path_length=0)).fields,
        "private_key: Give the CA's key": {"certificate": root.pem},
        "private_key: The private key does not belong": other.fields | {"certificate": root.pem},
        "private_key: The private key cannot be read": root.fields | {"private_key": "hello"},
        "Clients refuse this kind of key": Brought("odd", key=ec.generate_private_key(ec.SECP256K1())).fields,
        "A key needs its certificate": {"private_key": root.fields["private_key"]},
        "renew_before: This must be shorter": {"lifetime": "1h", "renew_before": "1h"},
        "lifetime: ": {"lifetime": "59s"},
        "key_type: ": {"key_type": "dsa"},
        "There is no Cluster": {"cluster": "nowhere"},
    }
    for cause, fields in cases.items():
        refusal = scene.authority(status=2, **fields).err
        assert cause in refusal
        assert "PRIVATE KEY" not in refusal
    assert pullplane.get("certificate-authorities") == []

    scene.authority()
    assert "A cluster has one" in scene.authority(name="second", status=2).err


def test_risks_are_saved_with_a_warning(scene):
    root = Brought("root")
    Cluster.objects.create(name="twin", suspended=True)
    assert "warning" not in scene.authority(**Brought("one", root, path_length=0).fields).err.lower()

    assert "main has the same root" in scene.authority(name="twin", cluster="twin", **Brought("two", root).fields).err
    assert "path length" in scene.authority(**Brought("another root").fields).err
    alone = Brought("alone", Brought("hidden"))
    assert "root is not included" in scene.authority(**alone.fields | {"certificate": alone.pem}).err


def test_revoking_says_when_the_old_key_is_still_trusted_through_its_root(scene, pullplane):
    root, revoke = Brought("root"), ("rotate", "certificate-authority", "ca", "--revoke")
    stolen = scene.served(**Brought("stolen", root).fields)
    scene.authority(**Brought("next", root).fields)
    assert "go on trusting the old key" in pullplane(*revoke).out

    scene.authority(**Brought("next", Brought("new root")).fields)
    assert "leaves the bundle at once" in pullplane(*revoke).out
    scene.sync()
    assert not openssl_accepts(stolen, scene.files().bundle, scene.host())


def test_the_same_key_under_a_new_root_gets_its_new_chain_served(scene, pullplane):
    first, new_root = Brought("issuing", Brought("root")), Brought("new root")
    old = scene.served(**first.fields)
    scene.authority(**Brought("issuing", new_root, key=first.key).fields)
    scene.sync()

    for bundle in old.bundle, new_root.pem, scene.files().bundle:
        assert_trusted(scene.files(), bundle, scene.host())
    assert scene.writes_of_a_pass() == []


def test_moving_to_a_generated_ca_warns_too_when_it_cannot_be_cross_signed(scene):
    scene.authority(**Brought("flat", Brought("root"), path_length=0).fields)

    assert "path length" in scene.authority().err


def test_a_plan_warns_of_a_rotation_and_of_a_key_that_it_has_not_read(scene):
    scene.service()
    first, second = ({"certificate": Brought(name).pem, "private_key_env": "NOT_SET"} for name in ("first", "second"))
    skip = ["--dry-run", "--skip-secrets"]

    new = scene.authority(flags=skip, **first)
    assert "has not checked its key" in new.err
    assert "issue 1 Secret" in new.out

    scene.authority()
    scene.sync()
    assert "starts a rotation" in scene.authority(flags=skip, **second).err
    assert "starts a rotation" in scene.authority(flags=["--dry-run"], **Brought("third").fields).err


@pytest.mark.parametrize("change", ["another root", "another intermediate", "generated", "key not read"])
def test_a_plan_lists_what_the_rotation_then_writes(scene, change):
    root = Brought("root")
    scene.config_map()
    scene.served(**Brought("issuing", root).fields)
    fields = {} if change == "generated" else Brought("next", root if "intermediate" in change else None).fields
    unread = {"certificate": fields["certificate"], "private_key_env": "NOT_SET"} if change == "key not read" else None

    plan = scene.authority(flags=["--dry-run", "--skip-secrets", "-o", "json"], **unread or fields).json["plan"]

    assert scene.writes_of_a_pass() == []
    scene.authority(**fields)
    done = scene.sync("-o", "json").json
    planned, written = ({(one["kind"], one["name"]) for one in its["clusters"][0]["changes"]} for its in (plan, done))
    assert ("Secret", "web-tls") in planned
    assert planned == written

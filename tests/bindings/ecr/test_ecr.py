import sys
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group, User
from django.db import connection
from django.utils import timezone

from controlplane.access.actor import Actor
from controlplane.engine import jobs
from controlplane.errors import Forbidden
from controlplane.kube import client
from controlplane.records import applying
from controlplane.runtime import keys
from controlplane.runtime.threads import parallel_map
from tests.support.product import binding, registry

SERVER = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"
KEYS = {"access_key_id": "AKIAFORTHETESTS", "secret_access_key": "the-secret-access-key"}
ECR = {"kind": "Registry", "name": "ecr", "auth": "ecr", "server": SERVER}


def run_jobs():
    jobs.tick()
    jobs.pass_cluster("main")


def test_no_secret_holds_a_dead_token_through_three_lives_a_restart_and_an_outage(fleet, kube, aws, clock):
    namespace, began = kube.namespace("a"), timezone.now()
    fleet.apply(ECR | KEYS, binding(kube, registries=["ecr"]))
    seen, countdowns = [], []

    for step in range(36 * 2 + 1):
        hour = step / 2
        clock.go_to(began + timedelta(hours=hour, seconds=step))
        aws.fail(503, "ServerException") if 12 <= hour < 14 else setattr(aws, "answer", None)
        if hour == 9:
            client._clients.clear()
            keys.cipher.cache_clear()
            connection.close()
        run_jobs()
        password = kube.password(namespace, "pull")
        assert aws.expiries[password] - timezone.now() > timedelta(hours=3.9)
        seen += [] if password in dict(seen) else [(password, hour)]
        if aws.answer:
            countdowns.append(fleet.status("registry", "ecr")["message"])
            assert fleet.status("binding", "pull")["phase"] == "degraded"

    assert [hour for _, hour in seen] == [0, 6, 14, 20, 26, 32]
    assert "expires in 5 h 59 min" in countdowns[0]
    assert "expires in 4 h 29 min" in countdowns[-1]
    assert fleet.status("binding", "pull")["phase"] == "ready"


def test_a_thousand_namespaces_cost_one_call_for_each_refresh(pullplane, own_kube, aws, clock):
    kube, kubeconfig = own_kube
    parallel_map(lambda number: kube.namespace(str(number), wait=False), range(1000))
    cluster = {"kind": "Cluster", "name": "main", "kubeconfig": kubeconfig}
    pullplane.apply(cluster, ECR | KEYS, binding(kube, registries=["ecr"], service_accounts=[]))
    pullplane.sync()
    assert aws.calls == ["ecr"]

    clock.go_to(timezone.now() + timedelta(hours=6, minutes=1))
    parallel_map(lambda _: jobs.react(), range(3))
    pullplane.sync()

    assert aws.calls == ["ecr", "ecr"]
    assert len({str(secret["data"]) for secret in kube.secrets("pull").values()}) == 1
    assert len(kube.secrets("pull")) == 1000
    assert kube.password(kube.name("999"), "pull") == "token-1"


def test_it_merges_with_other_registries_and_is_stored_encrypted(fleet, kube, aws):
    namespace = kube.namespace("a")
    fleet.apply(ECR | KEYS, binding(kube, registries=["reg", "ecr"]))
    fleet.sync()

    assert {key: entry["username"] for key, entry in kube.auths(namespace, "pull").items()} == {
        "registry.example.com": "bot",
        SERVER: "AWS",
    }
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM bindings_registry")
        shown = str([cursor.fetchall(), fleet.get("registries"), fleet.get("events")])
    assert "token-0" not in shown
    assert KEYS["secret_access_key"] not in shown


def test_a_role_is_assumed_in_the_region_of_the_server(pullplane, aws):
    pullplane.apply(ECR | KEYS | {"role_arn": "arn:aws:iam::123456789012:role/puller"})

    assert aws.calls == ["sts", "ecr"]
    assert aws.signers[0].startswith("AKIAFORTHETESTS/")
    assert aws.signers[1].startswith("ASIA")
    assert "/eu-west-1/ecr/" in aws.signers[1]


def test_the_life_is_the_one_that_aws_reports(pullplane, aws, clock):
    aws.life, began = timedelta(hours=1), timezone.now()
    pullplane.apply(ECR | KEYS)

    for minutes, calls in (29, 1), (31, 2):
        clock.go_to(began + timedelta(minutes=minutes))
        jobs.tick()
        assert len(aws.calls) == calls


def test_an_expiry_that_has_passed_by_our_clock_causes_no_loop(pullplane, aws):
    aws.life = None
    pullplane.apply(ECR | KEYS)
    pullplane.sync()

    assert len(aws.calls) == 1
    assert pullplane.status("registry", "ecr")["phase"] == "ready"


def test_retries_back_off_and_an_expired_token_is_an_error(pullplane, aws, clock):
    pullplane.apply(ECR | KEYS)
    aws.fail(500, "ServerException")
    clock.go_to(timezone.now() + timedelta(hours=13))

    jobs.tick()
    jobs.tick()
    assert len(aws.calls) == 2
    status = pullplane.status("registry", "ecr")
    assert (status["phase"], "expired at" in status["message"]) == ("error", True)

    aws.answer = None
    pullplane.sync()
    assert pullplane.status("registry", "ecr")["phase"] == "ready"


@pytest.mark.parametrize(
    ("fields", "answer", "cause"),
    [
        ({}, None, "There are no AWS credentials"),
        (KEYS, (400, "AccessDeniedException"), "Allow ecr:GetAuthorizationToken"),
        (KEYS, (400, "UnrecognizedClientException"), "AWS rejected the keys"),
        (KEYS | {"server": "ghcr.io"}, None, "not an ECR address"),
        (KEYS | {"server": f"{SERVER}.example.com"}, None, "not an ECR address"),
        ({"access_key_id": "AKIAFORTHETESTS"}, None, "secret_access_key"),
    ],
)
def test_an_error_names_its_cause(pullplane, aws, fields, answer, cause):
    if answer:
        aws.fail(*answer)

    assert cause in pullplane.apply(ECR | fields, status=2).err
    assert pullplane.get("registries") == []


def test_a_missing_extra_is_named(pullplane, aws, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)

    assert "pip install '.[ecr]'" in pullplane.apply(ECR | KEYS, status=2).err


def test_an_outage_at_saving_writes_no_secret_until_there_is_a_token(fleet, kube, aws):
    namespace = kube.namespace("a")
    aws.fail(503, "ServerException")
    assert "will be tried again" in fleet.apply(ECR | KEYS, binding(kube, registries=["ecr"])).err
    fleet.sync(status=1)
    assert kube.secret(namespace, "pull") is None

    aws.answer = None
    fleet.sync()
    assert kube.password(namespace, "pull") == "token-0"


def test_only_a_superuser_can_use_or_redirect_our_own_identity(pullplane, aws, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIAOFPULLPLANE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "its-own-secret")
    user = User.objects.create_user("staff")
    user.groups.add(Group.objects.get(name="Platform admins"))
    staff = Actor("staff", "api", user)

    with pytest.raises(Forbidden, match="superuser"):
        applying.apply(staff, applying.Request([ECR]))
    pullplane.apply(ECR)
    with pytest.raises(Forbidden, match="superuser"):
        applying.apply(staff, applying.Request([ECR | {"aliases": ["elsewhere.example.com"]}]))
    assert [signer.partition("/")[0] for signer in aws.signers] == ["AKIAOFPULLPLANE"]


def test_redirecting_stored_keys_needs_them_again(pullplane, aws):
    pullplane.apply(ECR | KEYS)
    moved = ECR | {"access_key_id": KEYS["access_key_id"], "aliases": ["elsewhere.example.com"]}

    assert "give it again" in pullplane.apply(moved, status=2).err


def test_suspending_and_orphaning_say_that_the_token_expires(fleet, kube, aws):
    kube.namespace("a")
    fleet.apply(ECR | KEYS, binding(kube, registries=["ecr"]))
    fleet.sync()
    fleet.apply(binding(kube, registries=["ecr"], suspended=True))

    warning = "The token for ecr expires within 12h."
    assert warning in fleet.status("binding", "pull")["message"]
    assert warning in fleet("delete", "binding", "pull", "--orphan").out
    assert warning in fleet("delete", "cluster", "main", "--orphan").out


def test_a_password_that_replaces_its_tokens_cannot_be_staged_and_must_be_confirmed(fleet, aws):
    fleet.apply(ECR | KEYS)
    staged = registry("ecr", server=SERVER, rollout=[{"cluster_selector": "env=dev", "wait": "manual"}])

    assert "at once, with no stages" in fleet.apply(staged, status=2).err
    fleet.apply(staged, flags=["--yes"])

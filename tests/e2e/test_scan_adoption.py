"""Day one: from three clusters of hand-made Secrets, through `scan --emit-records` and `apply`, to bindings."""

import base64
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from secrets import token_hex
from typing import NamedTuple

import pytest
import yaml

from controlplane.sandbox.rights import grant
from tests.support.crane import crane_pull
from tests.support.own_clusters import three_clusters
from tests.support.pull_secrets import DOCKER_CONFIG_JSON, DOCKERCFG, auths_of, password_of
from tests.support.registry import LocalRegistry
from tests.support.waiting import eventually
from tests.support.watching import cluster

__all__ = ["three_clusters"]

HELM = {
    "labels": {"app.kubernetes.io/managed-by": "Helm"},
    "annotations": {"meta.helm.sh/release-name": "blog", "meta.helm.sh/release-namespace": "own-blog"},
}
DEAD, HELMS = ("north", "own-old", "regcred"), ("west", "own-blog", "regcred")


class Login(NamedTuple):
    server: str
    username: str
    password: str
    image: str

    @property
    def auth(self):
        return base64.b64encode(f"{self.username}:{self.password}".encode()).decode()

    def as_kubectl_writes(self, key="{}"):
        return {key.format(self.server): {"username": self.username, "password": self.password, "auth": self.auth}}

    def as_docker_writes(self, key="{}"):
        return {key.format(self.server): {"auth": self.auth}}


class Estate:
    """The clusters as people left them. A place is a cluster, a namespace and a Secret's name."""

    def __init__(self, kubes, ours, vendors):
        self.kubes, self.hosts = kubes, [ours.address, vendors.address]
        ci, deploy, vendor = _login(ours, "ci"), _login(ours, "deploy"), _login(vendors, "customer")
        self.ci, outdated = ci, ci._replace(password=token_hex())
        self.logins = [ci, deploy, vendor, outdated]
        # Place -> the images that its Secret pulls.
        self.images = {}
        for kube in kubes.values():
            for short in "shop", "batch", "blog", "old":
                kube.create_account(kube.namespace(short), "runner")

        for name in kubes:
            self._add((name, "own-shop", "regcred"), ci.as_kubectl_writes(), [ci], ["default"])
        # The same name with other accounts, with another login, and with no account.
        self._add(("east", "own-batch", "regcred"), ci.as_docker_writes(), [ci], ["default", "runner"])
        self._add(("west", "own-batch", "regcred"), deploy.as_kubectl_writes(), [deploy], ["runner"])
        self._add(("north", "own-batch", "regcred"), ci.as_kubectl_writes("http://{}/v1/"), [ci], [])
        self._add(
            ("east", "own-old", "legacy"), deploy.as_docker_writes("https://{}"), [deploy], ["default"], DOCKERCFG
        )
        both = deploy.as_kubectl_writes() | vendor.as_docker_writes("http://{}/v2/")
        self._add(("west", "own-shop", "pull.both"), both, [deploy, vendor], ["default", "runner"])
        self._add(("north", "own-blog", "vendor"), vendor.as_kubectl_writes(), [vendor], [])
        self._add(("east", "own-blog", "scoped"), vendor.as_docker_writes("{}/customer/app"), [vendor], ["runner"])

        self._add(DEAD, outdated.as_kubectl_writes(), [], ["default"])
        self._add(HELMS, ci.as_kubectl_writes(), [ci], ["default"], **HELM)

    def _add(self, place, auths, working, accounts, type=DOCKER_CONFIG_JSON, **marks):
        kube, (namespace, name) = self.kubes[place[0]], place[1:]
        kube.create_secret(namespace, name, auths, type=type, **marks)
        for account in accounts:
            kube.link(namespace, account, name)
        self.images[place] = [login.image for login in working]

    def secrets(self):
        return dict(self._all("secrets"))

    def references(self):
        return {place: account.get("imagePullSecrets", []) for place, account in self._all("serviceaccounts")}

    def _all(self, resource):
        for name, kube in self.kubes.items():
            for found in kube.request("GET", f"/api/v1/{resource}")["items"]:
                yield (name, found["metadata"]["namespace"], found["metadata"]["name"]), found

    def pull(self, place, image):
        """With the Secret as it is now."""
        secret = self.kubes[place[0]].secret(*place[1:])
        assert secret, f"{place} is gone"
        pulled = crane_pull(secret, image)
        assert pulled.returncode == 0, f"{place} cannot pull {image}: {pulled.stderr}"


def _login(registry, username):
    password = token_hex()
    registry.set_user(username, password)
    return Login(registry.address, username, password, registry.push_image(f"{username}/app"))


@contextmanager
def pulling_throughout(estate):
    """Pulls with every working Secret, round after round. Fails if one pull does, or if a reference changes."""
    finished, rounds, references = threading.Event(), [], estate.references()

    def keep_pulling():
        while not finished.is_set():
            assert estate.references() == references
            for place, images in estate.images.items():
                for image in images:
                    estate.pull(place, image)
            rounds.append(True)

    def wait_for_a_round():
        # The round that is under way may have read its Secrets before now.
        wanted = len(rounds) + 2
        eventually(lambda: client.done() or len(rounds) >= wanted, 120, "The client has stalled")
        if client.done():
            client.result()

    with ThreadPoolExecutor(1) as pool:
        client = pool.submit(keep_pulling)
        try:
            wait_for_a_round()
            yield
            wait_for_a_round()
        finally:
            finished.set()
        client.result()


@contextmanager
def writes_to(estate):
    """Gives a list, which afterwards holds each write as a verb, a resource and a place."""
    writes = []
    with ExitStack() as auditing:
        audits = {name: auditing.enter_context(kube.audit()) for name, kube in estate.kubes.items()}
        yield writes
    for name, audit in audits.items():
        writes += [(one.verb, one.resource, (name, one.namespace, one.name)) for one in audit.writes]


def logins_in(secret):
    """By host, whatever the spelling of the key."""
    return {
        key.split("//")[-1].partition("/")[0]: (base64.b64decode(entry["auth"]).partition(b":")[0], password_of(entry))
        for key, entry in auths_of(secret).items()
    }


def records_in(manifest):
    return [document for document in yaml.safe_load_all(manifest) if document]


def why_left_out(manifest, place):
    """The comment under which the manifest lists the Secret."""
    (paragraph,) = [part for part in manifest.split("\n#\n") if f"#   {'/'.join(place)}\n" in f"{part}\n"]
    return paragraph.splitlines()[0]


@pytest.fixture
def estate(three_clusters, tmp_path):
    with LocalRegistry(tmp_path / "ours", users={}) as ours, LocalRegistry(tmp_path / "vendors", users={}) as vendors:
        yield Estate(three_clusters, ours, vendors)


def test_hand_made_secrets_become_managed_while_a_client_pulls(installed, estate, tmp_path):
    printed = []

    def pullplane(*arguments):
        printed.append(ran := installed(*arguments))
        return ran

    def managers():
        rows = pullplane("get", "pull-secrets", "-o", "json").json
        return {(row["cluster"], row["namespace"], row["secret"]): row["managed_by"].partition("/")[0] for row in rows}

    planes = {name: kube.control_plane for name, kube in estate.kubes.items()}
    installed.apply(*(cluster(plane.kubeconfig(grant(plane, "--scan")), name) for name, plane in planes.items()))
    before, manifest = estate.secrets(), tmp_path / "records.yaml"
    adoptable = before.keys() - {DEAD, HELMS}

    with pulling_throughout(estate):
        with writes_to(estate) as writes:
            emitted = pullplane("scan", *(f"--check-host={host}" for host in estate.hosts), "--emit-records").out
        assert writes == []
        assert managers() == dict.fromkeys(before, "nobody") | {HELMS: "Helm"}
        assert "rejects the login" in why_left_out(emitted, DEAD)
        assert "the marks of Helm" in why_left_out(emitted, HELMS)
        registries = [record for record in records_in(emitted) if record["kind"] == "Registry"]
        ours, vendors = estate.hosts
        assert sorted((record["username"], record["server"]) for record in registries) == [
            ("ci", ours),
            ("customer", vendors),
            ("customer", f"{vendors}/customer/app"),
            ("deploy", ours),
        ]

        manifest.write_text(emitted)
        with writes_to(estate) as writes:
            pullplane("apply", "-f", manifest, "--dry-run")
            pullplane("apply", "-f", manifest)
            pullplane("sync")
        assert {verb for verb, _, _ in writes} <= {"update", "patch"}
        assert {place for _, resource, place in writes if resource == "secrets"} == adoptable

        # The hosts are on record now.
        again = pullplane("scan", "--emit-records").out
        assert records_in(again) == []
        assert [why_left_out(again, place) for place in (DEAD, HELMS)] == [
            why_left_out(emitted, place) for place in (DEAD, HELMS)
        ]
        assert managers() == dict.fromkeys(adoptable, "binding") | {DEAD: "nobody", HELMS: "Helm"}

        after = estate.secrets()
        assert after.keys() == before.keys()
        for place, old in before.items():
            assert (after[place]["metadata"]["uid"], after[place]["type"]) == (old["metadata"]["uid"], old["type"])
            assert logins_in(after[place]) == logins_in(old), place
        assert (after[DEAD], after[HELMS]) == (before[DEAD], before[HELMS])

        # The comment's advice for the dead login works.
        (working,) = (record["name"] for record in registries if record["username"] == "ci")
        where = {"clusters": [DEAD[0]], "namespaces": [DEAD[1]], "secret_name": DEAD[2]}
        installed.apply({"kind": "PullSecretBinding", "name": "mended", "registries": [working], "adopt": True} | where)
        pullplane("sync")
        estate.pull(DEAD, estate.ci.image)

    targets = pullplane("get", "targets", "-o", "json").json
    states = {(row["cluster"], row["namespace"], row["secret"]): row["state"] for row in targets}
    assert states == dict.fromkeys([*adoptable, DEAD], "ready")
    everything = "".join(ran.out + ran.err for ran in printed)
    assert not [login.username for login in estate.logins if login.password in everything or login.auth in everything]

"""What must hold after a scan, which may come at any time between syncs. A check yields a sentence for each fault."""

from collections import defaultdict
from dataclasses import dataclass

from tests.stateful.model import Records
from tests.stateful.snapshot import PROJECTS, REGISTRIES, Place, Snapshot

CHECKS = []


@dataclass
class Scan:
    namespace: str
    records: Records
    cluster: Snapshot
    # The names that `get bindings` lists.
    listed: set[str]
    # Place -> source -> the row of `get pull-secrets`. The row of a missing Secret has the source "".
    rows: dict[Place, dict[str, dict]]
    writes: list

    def logins(self):
        """Each row that stands for a login in the cluster, with its place, its source and the credential."""
        for place, secret in self.cluster.secrets.items():
            for source, row in self.rows.get(place, {}).items():
                if source in secret.credentials:
                    yield place, source, secret.credentials[source], row


def check(function):
    CHECKS.append(function)
    return function


def violations(world, namespace, rows, writes):
    cluster, by_place = world.snapshot(), defaultdict(dict)
    sources = {server: source for source, server in world.servers.items()}
    for row in rows:
        # A robot's name tells its project.
        source = sources.get(row["server"]) or row["username"].partition("+")[0].rpartition("-")[2]
        by_place[Place(namespace, row["secret"])][source] = row
    scan = Scan(namespace, world.records, cluster, world.listed(), dict(by_place), writes)
    return [f"{one.__name__}: {sentence}" for one in CHECKS for sentence in one(scan)]


@check
def a_scan_writes_nothing(scan):
    for write in scan.writes:
        yield f"it did {write.verb} {write.resource} {write.namespace}/{write.name}"


@check
def every_login_and_dangling_link_has_a_row(scan):
    expected = {link.place: {""} for link in scan.cluster.links}
    expected |= {place: set(secret.credentials) for place, secret in scan.cluster.secrets.items()}
    for place in expected.keys() | scan.rows.keys():
        wanted, found = expected.get(place, set()), set(scan.rows.get(place, ()))
        if place.namespace == scan.namespace and found != wanted:
            yield f"{place} should have rows for {sorted(wanted)}, and has them for {sorted(found)}"
    for place, rows in scan.rows.items():
        if "" in rows and rows[""]["reason"] != "SecretMissing":
            yield f"{place} does not exist, and has the reason {rows['']['reason']}"


@check
def rows_name_the_managing_binding(scan):
    for place, _, _, row in scan.logins():
        holder = scan.records.holder(place, scan.cluster.secrets[place])
        manager = f"binding/{holder.name}" if holder and holder.name in scan.listed else "nobody"
        if row["managed_by"] != manager:
            yield f"{place} should be managed by {manager}, and is by {row['managed_by']}"


@check
def rows_name_the_linked_accounts(scan):
    for place, rows in scan.rows.items():
        accounts = sorted({link.account for link in scan.cluster.links if link.place == place})
        for row in rows.values():
            if (row["account_names"], row["accounts"]) != (accounts, len(accounts)):
                yield f"{place} is linked to {accounts}, and its row says {row['account_names']}"


@check
def rows_name_the_version(scan):
    for place, source, credential, row in scan.logins():
        if source in REGISTRIES:
            logins, named = scan.records.logins[source], (row["registry"], row["login_version"])
            if named != ((source, logins.number_of(credential)) if credential in logins.passwords else ("", None)):
                yield f"{place} holds {credential}, and its row names {named}"


@check
def copies_of_a_login_share_a_fingerprint(scan):
    pairs = {(credential, row["fingerprint"]) for _, _, credential, row in scan.logins()}
    credentials, fingerprints = {pair[0] for pair in pairs}, {pair[1] for pair in pairs}
    if not len(pairs) == len(credentials) == len(fingerprints):
        yield f"{len(credentials)} logins have {len(fingerprints)} fingerprints, in {len(pairs)} combinations"


@check
def a_login_is_judged_only_by_its_registry(scan):
    """Of the registries, only Harbor answers."""
    for place, source, credential, row in scan.logins():
        state = "accepted" if credential in scan.cluster.robots else "rejected"
        if row["login"] != (state if source in PROJECTS else "unchecked"):
            yield f"the login for {source} in {place} is {row['login']}: {row['message']}"

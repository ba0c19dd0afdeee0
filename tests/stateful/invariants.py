"""What must hold after each sync. An invariant yields one sentence for each thing that is wrong."""

from dataclasses import dataclass

from tests.bindings.tokens.scene import claims_of
from tests.stateful.model import CLUSTER, Expected, Fate, Model
from tests.stateful.snapshot import PROJECTS, TOKENS, Place, Snapshot
from tests.support.harbor import Harbor
from tests.support.kube import Kube

INVARIANTS = []


@dataclass
class Sync:
    kube: Kube
    harbor: Harbor
    model: Model
    expected: Expected
    before: Snapshot
    after: Snapshot
    status: int
    # (binding, place) -> the state that `get targets` reports.
    targets: dict[tuple[str, Place], str]
    # The names that `get bindings` lists.
    listed: set[str]
    # After the second sync: the versions, and the open holdings as (binding, place, Registry, number).
    versions: list[dict]
    holdings: set[tuple[str, Place, str, int]]
    # What a second sync wrote to the cluster, and what it left.
    second_writes: list
    after_second: Snapshot

    @property
    def records(self):
        return self.model.records

    def changed(self, places):
        return sorted(place for place in places if self.after.secrets.get(place) != self.before.secrets[place])


def invariant(function):
    INVARIANTS.append(function)
    return function


def violations(sync):
    return [f"{check.__name__}: {sentence}" for check in INVARIANTS for sentence in check(sync)]


@invariant
def foreign_objects_are_untouched(sync):
    for place in sync.changed(sync.expected.foreign):
        yield f"{place} was changed or deleted"
    for link in sync.before.links:
        if link not in sync.model.our_links and link not in sync.after.links:
            yield f"{link} was removed"
    for robot in sync.before.robots.keys() - sync.after.robots.keys() - sync.records.robots:
        yield f"{robot} was deleted"


@invariant
def suspended_means_unchanged(sync):
    for place in sync.changed(sync.expected.suspended | sync.expected.unrecorded):
        yield f"{place} was changed or deleted"


@invariant
def orphaning_takes_only_our_marks(sync):
    for place in sync.expected.released:
        secret = sync.after.secrets.get(place)
        if secret is None or secret.label or secret.credentials != sync.before.secrets[place].credentials:
            yield f"{place} is {secret}"


@invariant
def wanted_secrets_are_current(sync):
    for place, binding in sync.expected.current.items():
        secret = sync.after.secrets.get(place)
        if secret is None or (secret.label, secret.keys) != (binding.name, sync.model.keys_for(binding)):
            yield f"{place} should be {binding.name}'s, for {sorted(sync.model.keys_for(binding))}, and is {secret}"
        elif secret.credentials.keys() != sync.records.sources_of(binding):
            yield f"{place} has credentials for {sorted(secret.credentials)}"
        else:
            for source, credential in secret.credentials.items():
                if credential in sync.records.rotated or not _works(sync, place, source, credential):
                    yield f"{place} has an outdated credential for {source}: {credential[:80]}"


def _works(sync, place, source, credential):
    secret = sync.after.secrets[place]
    if source in PROJECTS:
        login = credential, secret.robot_secrets[credential]
        is_own = credential in sync.after.robots_of(secret.label)
        return is_own and sync.harbor.actions_of(login, sync.harbor.name(source)) == ["pull"]
    if source == TOKENS:
        bound = claims_of(credential)["kubernetes.io"]
        return bound["secret"]["uid"] == secret.uid and place.name.endswith(f"-{bound['serviceaccount']['name']}")
    return credential == sync.records.logins[source].served


@invariant
def wanted_links_are_there_once(sync):
    for link in sync.expected.links:
        if (count := sync.after.links.count(link)) != 1:
            yield f"{link} is there {count} times"


@invariant
def nothing_is_left_where_unwanted(sync):
    expected = sync.expected
    for place in sync.after.secrets.keys() - {*expected.current, *expected.foreign, *expected.suspended}:
        if place not in expected.released | expected.unrecorded:
            yield f"{place} is there"
    for link in set(sync.after.links) - expected.links - expected.optional_links:
        yield f"{link} is there"
    for binding in sync.records.bindings.values():
        if binding.deletion and binding.name in sync.listed and not sync.records.cluster_suspended:
            yield f"the deleted binding {binding.name} is still listed"


@invariant
def no_robot_is_left_unused(sync):
    """The bindings' overlap is 0s. A binding may mint a robot before it finds that it cannot adopt a Secret."""
    for binding in sync.records.bindings.values():
        fates = {fate for (name, _), fate in sync.expected.fates.items() if name == binding.name}
        if Fate.RELEASE in fates or Fate.HOLD in fates or (binding.suspended and not binding.deletion):
            continue
        robots = sync.after.robots_of(binding.name) & sync.records.robots
        for robot in robots - sync.after.credentials:
            if not (binding.adopt and Fate.DELIVER in fates and sync.after.robots[robot] in binding.sources):
                yield f"no Secret holds {robot}"


@invariant
def no_credential_outlives_its_grant(sync):
    records = sync.records
    if records.cluster_suspended:
        return
    for place, secret in sync.after.secrets.items():
        binding = records.bindings.get(secret.label)
        if binding and not records.allows(binding, CLUSTER, place.namespace, *secret.credentials):
            yield f"{place} of {binding.name} still has credentials for {sorted(secret.credentials)}"
    for binding in records.bindings.values():
        for robot in sync.after.robots_of(binding.name) & records.robots:
            if binding.deletion is not Fate.RELEASE and not records.allows(binding, sync.after.robots[robot]):
                yield f"{robot} is still in Harbor"


@invariant
def a_held_robot_lives_unless_revoked(sync):
    deleted = sync.before.robots.keys() - sync.after.robots.keys()
    for robot in deleted & sync.after.credentials - sync.records.revoked:
        yield f"{robot} was deleted, and a Secret holds it"


@invariant
def a_revoked_credential_is_dead(sync):
    revoked = sync.records.revoked
    for robot in revoked & sync.after.robots.keys():
        yield f"{robot} is still in Harbor"
    for place, old in sync.before.secrets.items():
        # A token works for as long as the Secret that it is bound to keeps its UID.
        survives = place in sync.after.secrets and sync.after.secrets[place].uid == old.uid
        if old.credentials.get(TOKENS) in revoked and survives and place in sync.expected.current:
            yield f"{place} has kept its UID, so its revoked token still works"


@invariant
def no_secret_of_ours_holds_a_revoked_login(sync):
    records = sync.records
    for place, secret in () if records.cluster_suspended else sync.after.secrets.items():
        if records.holder(place, secret) and (held := records.revoked_logins.intersection(secret.credentials.values())):
            yield f"{place} holds {sorted(held)}"


@invariant
def versions_have_their_states(sync):
    for registry, logins in sync.records.logins.items():
        expected = list(enumerate(map(logins.state_of, logins.passwords), 1))
        found = [(row["number"], row["state"]) for row in sync.versions if row["registry"] == registry]
        if found != expected:
            yield f"{registry} should have {expected}, and has {found}"


@invariant
def holdings_tell_the_truth(sync):
    """What a suspended binding holds is not looked at, so its holdings stay as they were."""
    expected = {
        (binding.name, place, source, logins.number_of(logins.served))
        for place, binding in sync.expected.current.items()
        for source, logins in sync.records.logins.items()
        if source in sync.records.sources_of(binding)
    }
    found = {row for row in sync.holdings if sync.expected.fates.get((row[0], row[1].namespace)) is not Fate.HOLD}
    for row in expected ^ found:
        yield f"{row} should {'be open' if row in expected else 'have ended'}"


@invariant
def updates_keep_the_uid(sync):
    records = sync.records
    for place, old in sync.before.secrets.items():
        new, token = sync.after.secrets.get(place), old.credentials.get(TOKENS)
        if new is None or new.uid == old.uid or token in records.revoked:
            continue
        # After a restore or a handover, a binding cannot tell whether a token is older than its last revocation.
        if not (token and records.revoked and token not in records.tokens_of(records.bindings[new.label])):
            yield f"{place} was deleted and made again"


@invariant
def targets_tell_the_truth(sync):
    expected = sync.expected
    for key, state in expected.targets.items():
        if sync.targets.get(key) != state:
            yield f"the target {key} should be {state}, and is {sync.targets.get(key)}"
    for (name, place), state in sync.targets.items():
        held = expected.fates.get((name, place.namespace)) is Fate.HOLD
        # A binding that has lost all of its Harbor projects keeps its targets, to report that.
        not_granted = state != "ready" and not sync.records.sources_of(sync.records.bindings[name])
        if (name, place) not in expected.targets and not (held or not_granted or place in expected.former):
            yield f"the target {name, place} should be gone, and is {state}"
    if "conflict" in expected.targets.values() and sync.status != 1:
        yield f"sync exited with {sync.status} despite a conflict"
    if set(sync.targets.values()) <= {"ready"} and sync.status != 0:
        yield f"sync exited with {sync.status} though every target is ready"


@invariant
def a_second_sync_writes_nothing(sync):
    for write in sync.second_writes:
        yield f"it did {write.verb} {write.resource} {write.namespace}/{write.name}"
    for robot in sync.after.robots.keys() ^ sync.after_second.robots.keys():
        yield f"it minted or deleted {robot}"

"""What a user can do.

To add an operation, write a function that does the thing to the real world and notes it in the model. `@operation`
takes how often it is drawn, and the values that each argument is drawn from. Call `require` before changing anything
if the operation does not fit every state. If the feature changes what a sync does, teach that to model.py.
"""

from copy import deepcopy
from dataclasses import replace

from tests.stateful import inventory
from tests.stateful.logins import STAGE
from tests.stateful.model import CLUSTER, GRANTS, Binding, Fate
from tests.stateful.snapshot import ACCOUNTS, NAMESPACES, PROJECTS, REGISTRIES, TOKENS, Link, Place
from tests.stateful.world import require
from tests.support import dumps

# There are few names, so that bindings and other people often want the same one.
SHARED = ("alpha", "beta", "shop-gamma", "shop-delta")
PER_ACCOUNT = ("tokens", "shop-own")
BINDINGS = (*SHARED, *PER_ACCOUNT)
NAMES = ("red", "green", "blue")
SECRETS = (*NAMES, *(f"{name}-default" for name in NAMES))
SOURCES = (("ghcr",), ("quay",), ("ghcr", "quay"), ("apps",), ("ghcr", "apps"), ("apps", "base"))
# Most changes go to one Registry, so that they meet each other. An age counts back from its newest version.
MOSTLY_ONE = ("ghcr", "ghcr", *REGISTRIES)
AGES = (0, 1, 1, 2)

# Function -> its weight, and the values of its arguments.
OPERATIONS = {}


def operation(weight, **arguments):
    def register(function):
        OPERATIONS[function] = weight, arguments
        return function

    return register


@operation(12)
def sync(world):
    before = world.snapshot()
    world.judge(before, world.pullplane.run("sync"))


@operation(8, namespace=NAMESPACES)
def scan(world, namespace):
    """One namespace, because other tests share the cluster."""
    name = world.kube.name(namespace)
    with world.kube.audit() as audit:
        ran = world.pullplane("scan", "--cluster", CLUSTER, "--namespace", name)
    rows = world.pullplane.get("pull-secrets", "--namespace", name)
    if broken := inventory.violations(world, namespace, rows, audit.writes):
        raise AssertionError("\n".join([*broken, "", "The scan said:", ran.out + ran.err]))


# Bindings


@operation(6, binding=SHARED, secret_name=NAMES, sources=SOURCES)
def bind(world, binding, secret_name, sources):
    require(binding not in world.listed())
    world.save(Binding(binding, secret_name, sources))


@operation(2, binding=PER_ACCOUNT, secret_name=NAMES)
def bind_tokens(world, binding, secret_name):
    bind(world, binding, secret_name, (TOKENS,))


@operation(4, binding=SHARED, sources=SOURCES)
def change_sources(world, binding, sources):
    # Staff may drop a source from a team's suspended binding, and its Secrets then keep that credential.
    require(not (world.binding(binding).of_team and world.binding(binding).suspended))
    world.edit(binding, sources=sources)


@operation(4, binding=BINDINGS, namespaces=(("*",), ("a",), ("b",), NAMESPACES))
def change_namespaces(world, binding, namespaces):
    world.edit(binding, namespaces=namespaces)


@operation(4, binding=BINDINGS, accounts=(("default",), ("builder",), ("*",)))
def change_accounts(world, binding, accounts):
    world.edit(binding, accounts=accounts)


@operation(10, binding=BINDINGS, secret_name=NAMES)
def rename(world, binding, secret_name):
    world.edit(binding, secret_name=secret_name)


@operation(4, binding=BINDINGS)
def suspend(world, binding):
    world.edit(binding, suspended=True)


@operation(8, binding=BINDINGS)
def resume(world, binding):
    world.edit(binding, suspended=False)


@operation(4, binding=("alpha", "beta"), on=(True, True, False))
def adopt(world, binding, on):
    world.edit(binding, adopt=on)


@operation(2, binding=BINDINGS)
def delete(world, binding):
    deleted = replace(world.binding(binding), deletion=Fate.REMOVE)
    world.pullplane("delete", "binding", binding)
    world.records.bindings[binding] = deleted


@operation(2, binding=BINDINGS)
def orphan(world, binding):
    deleted = replace(world.binding(binding), deletion=Fate.RELEASE)
    world.pullplane("delete", "binding", binding, "--orphan")
    world.records.bindings[binding] = deleted


@operation(6, binding=BINDINGS, heir=BINDINGS)
def hand_over(world, binding, heir):
    old = world.binding(binding)
    require((heir in PER_ACCOUNT) == old.per_account and heir not in world.listed())
    world.save(replace(old, name=heir, adopt=False, suspended=False))
    delete(world, binding)


# Credentials and grants


@operation(7, registry=MOSTLY_ONE)
def change_password(world, registry):
    world.records.logins[registry].give(f"{registry}-{next(world.serial)}")
    world.pullplane.apply(world.registry_document(registry))


@operation(4, registry=MOSTLY_ONE, age=AGES)
def give_again(world, registry, age):
    """As a pipeline that still has an earlier password."""
    logins = world.records.logins[registry]
    require(age < len(logins.passwords) and (password := logins.passwords[-1 - age]) != logins.head)
    document, state = world.registry_document(registry, password), logins.state_of(password)
    if state == "revoked":
        assert "was revoked" in world.pullplane.apply(document, flags=["--yes"], status=2).err
        return
    if state == "rolled_back":
        assert "was rolled back" in world.pullplane.apply(document, status=2).err
    world.pullplane.apply(document, flags=["--yes"] * (state == "rolled_back"))
    logins.give(password)


@operation(3, registry=MOSTLY_ONE, stages=((), (STAGE,), ("canary", STAGE), (STAGE, "staging")))
def set_stages(world, registry, stages):
    logins = world.records.logins[registry]
    require(not logins.staged and stages != logins.stages)
    logins.stages = stages
    world.pullplane.apply(world.registry_document(registry))


@operation(10, registry=MOSTLY_ONE, to_all=(False, False, False, True))
def promote(world, registry, to_all):
    logins = world.records.logins[registry]
    require(logins.staged)
    world.pullplane("registry", "promote", registry, *["--all"] * to_all)
    logins.promote(to_all)


@operation(3, registry=MOSTLY_ONE)
def roll_back(world, registry):
    logins = world.records.logins[registry]
    require(len(logins.passwords) > 1)
    possible = logins.staged or logins.previous
    world.pullplane("registry", "rollback", registry, status=0 if possible else 2)
    if possible:
        logins.roll_back()


@operation(6, registry=MOSTLY_ONE, age=AGES)
def revoke_login(world, registry, age):
    logins = world.records.logins[registry]
    require(len(logins.passwords) > max(age, 1) and (password := logins.passwords[-1 - age]) not in logins.revoked)
    possible = logins.can_revoke(password)
    world.pullplane("registry", "revoke", registry, logins.number_of(password), status=0 if possible else 2)
    if possible:
        logins.revoke(password)


@operation(10, binding=BINDINGS, revoke=(False, True))
def rotate(world, binding, revoke):
    records, found = world.records, world.binding(binding)
    require(found.per_account or set(found.sources) & set(PROJECTS))
    world.pullplane("rotate", "binding", binding, *(["--revoke"] if revoke else []))
    now = world.snapshot()
    held = [secret for place, secret in now.secrets.items() if records.holder(place, secret) == found]
    tokens = {secret.credentials[TOKENS] for secret in held if found.per_account}
    minted = tokens | records.tokens_of(found) | (now.robots_of(binding) & records.robots)
    records.rotated |= minted
    records.revoked |= minted if revoke else set()


@operation(4, grant=GRANTS)
def lose_grant(world, grant):
    require(grant in world.records.grants)
    world.records.grants.remove(grant)
    world.pullplane.apply(world.team_document())


@operation(10, grant=GRANTS)
def regain_grant(world, grant):
    require(grant not in world.records.grants)
    world.records.grants.add(grant)
    world.pullplane.apply(world.team_document())


# The cluster


@operation(3, suspended=(True, False, False, False, False, False))
def suspend_cluster(world, suspended):
    require(suspended != world.records.cluster_suspended)
    world.pullplane.apply({"kind": "Cluster", "name": CLUSTER, "suspended": suspended, "labels": {"env": STAGE}})
    world.records.cluster_suspended = suspended


@operation(4, namespace=NAMESPACES, name=SECRETS)
def create_foreign_secret(world, namespace, name):
    require(world.kube.secret(world.kube.name(namespace), name) is None)
    login = {"username": "someone", "password": "not-ours"}
    world.kube.create_secret(world.kube.name(namespace), name, {world.servers["ghcr"]: login})


@operation(4, namespace=NAMESPACES, name=SECRETS)
def delete_secret(world, namespace, name):
    require(world.kube.secret(world.kube.name(namespace), name))
    world.kube.delete_secret(world.kube.name(namespace), name)


@operation(2, namespace=NAMESPACES, account=ACCOUNTS, name=NAMES)
def add_foreign_link(world, namespace, account, name):
    require(Link(Place(namespace, name), account) not in world.snapshot().links)
    world.kube.link(world.kube.name(namespace), account, name)


@operation(1, namespace=NAMESPACES)
def recreate_namespace(world, namespace):
    kube, path = world.kube, f"/api/v1/namespaces/{world.kube.name(namespace)}"
    # This does the namespace controller's work, because the controller waits five seconds before it starts.
    terminating = kube.request("DELETE", path)
    for resource in "secrets", "serviceaccounts":
        kube.request("DELETE", f"{path}/{resource}")
    kube.request("PUT", f"{path}/finalize", terminating | {"spec": {"finalizers": []}})
    world.create_namespace(namespace)
    links = world.model.our_links
    world.model.our_links = {link: name for link, name in links.items() if link.place.namespace != namespace}


# The database


@operation(2)
def back_up(world):
    world.backup = dumps.dump(), deepcopy(world.records)


@operation(2)
def restore(world):
    """Restore and sync. If the cluster is found to be ahead, follow docs/operations.md to resume it."""
    require(world.backup)
    (rows, world.model.records), world.backup = world.backup, None
    dumps.load(rows)
    before, ran = world.snapshot(), world.pullplane.run("sync")
    if world.pullplane.status("cluster", CLUSTER)["reason"] == "DatabaseRestored":
        now = world.snapshot()
        assert (now.secrets, now.links) == (before.secrets, before.links), "A cluster that is ahead was written to"
        world.pullplane.run("sync", "--dry-run")
        world.pullplane.apply({"kind": "Cluster", "name": CLUSTER, "suspended": False, "labels": {"env": STAGE}})
        ran = world.pullplane.run("sync")
    elif not world.records.cluster_suspended:
        for place, secret in before.secrets.items():
            for registry in secret.credentials.keys() & REGISTRIES if secret.label else ():
                known = secret.credentials[registry] in world.records.logins[registry].passwords
                assert known, f"The restore went unnoticed, though {place} has a password from after the backup"
    world.judge(before, ran)

"""Operators rotate the CAs and the tokens, while tenants delete Secrets, accounts and namespaces."""

import itertools
import random

from tests.chaos.apps.intent import (
    CONFIG_MAP,
    OWN_DATA,
    PREFIX,
    RENEWAL_SECONDS,
    RENEWING_IN,
    SERVICE,
    TLS_SECRET,
    TOKEN_SECRETS,
    TOKEN_TYPES,
    binding_of,
)
from tests.chaos.intent import ACCOUNTS
from tests.chaos.tenants import create, delete_secret
from tests.support.outages import insist

ASK, INJECT = "pullplane/serving-cert-secret-name", {"pullplane/inject-ca-bundle": "true"}
NAMESPACES = 3
STEP_SECONDS = 3.0
# Renewed long before they expire, so that no outage in the run excuses a failed handshake.
SOON_RENEWED = {"lifetime": "1d", "renew_before": f"{24 * 3600 - RENEWAL_SECONDS}s"}


class AppWorkload:
    def __init__(self, rig, intent, seed, done):
        self.rig, self.intent, self.seed, self.done = rig, intent, seed, done
        self._numbers = itertools.count(1)

    def set_up(self):
        for site in self.rig.sites:
            for _ in range(NAMESPACES):
                self._add_namespace(site)
            name, where = binding_of(site.name), {"namespaces": [f"{PREFIX}*"], "service_accounts": ACCOUNTS}
            source = {"cluster": site.name, "server": "inside.example.com", "token_type": TOKEN_TYPES[site.name]}
            life = SOON_RENEWED if site.name == RENEWING_IN else {}
            documents = [
                {"kind": "CertificateAuthority", "name": site.name, "cluster": site.name, **life},
                {"kind": "Registry", "name": name, "auth": "service_account", **source},
                {"kind": "PullSecretBinding", "name": name, "registries": [name], "secret_name": "inside", **where},
            ]
            self.rig.api("POST", "apply/", {"documents": documents})

    def inhabit(self, site, stopping):
        chance = random.Random(f"{self.seed} apps {site.name}")
        steps = (self._rotate_authority, self._rotate_tokens, self._churn, self._recreate_account)
        while not stopping.wait(chance.uniform(0, 2 * STEP_SECONDS)):
            step = chance.choice((*steps, self._delete_secret, self._delete_secret))
            if name := step(site, chance.choice(self.intent.living(site.name)), chance):
                self.done[name] += 1

    def _add_namespace(self, site):
        name = f"{PREFIX}{next(self._numbers)}"
        self.intent.namespaces.add((site.name, name))
        create(site, "", {"name": name})
        create(site, f"/{name}/serviceaccounts", {"name": "builder"})
        create(site, f"/{name}/configmaps", {"name": CONFIG_MAP, "annotations": INJECT}, data=OWN_DATA)
        service = {"name": SERVICE, "annotations": {ASK: TLS_SECRET}}
        create(site, f"/{name}/services", service, spec={"clusterIP": "None"})

    def _rotate_authority(self, site, namespace, chance):
        self.intent.outdated |= {found for found in set(self.intent.issuers) if found[0] == site.name}
        self.rig.api("POST", f"certificate-authorities/{site.name}/rotate/", {})
        return "CA rotations asked for"

    def _rotate_tokens(self, site, namespace, chance):
        self.intent.outdated |= {found for found in set(self.intent.tokens) if found[0] == site.name}
        self.rig.api("POST", f"bindings/{binding_of(site.name)}/rotate/", {})
        return "token rotations asked for"

    def _churn(self, site, namespace, chance):
        self._add_namespace(site)
        self.intent.namespaces.discard((site.name, namespace))
        insist(site.admin, "DELETE", f"/api/v1/namespaces/{namespace}", accept=[404, 409])
        return "namespaces with a Service replaced"

    def _recreate_account(self, site, namespace, chance):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/builder"
        self.intent.deleted_by_tenants.add(insist(site.admin, "GET", path)["metadata"]["uid"])
        insist(site.admin, "DELETE", path, accept=[404])
        create(site, f"/{namespace}/serviceaccounts", {"name": "builder"})
        return "accounts created anew"

    def _delete_secret(self, site, namespace, chance):
        name = chance.choice((TLS_SECRET, *TOKEN_SECRETS))
        return delete_secret(site, namespace, name, self.intent.deleted_by_tenants)

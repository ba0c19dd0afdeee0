"""A test's own corner of the shared Vault: a secret, the least policy that reads it, and logins with that policy."""

import secrets

from django.conf import settings

from tests.support.clocks import scheduled_chores


class Store:
    def __init__(self, vault):
        self.vault, self.name = vault, f"t{secrets.token_hex(4)}"
        self.path, self.data_path = f"secret/{self.name}", f"secret/data/{self.name}"
        self._began = len(vault.requests())
        self.allow(self.data_path)
        self.put("first-password")

    def allow(self, *paths):
        policy = "".join(f'path "{path}" {{ capabilities = ["read"] }}\n' for path in paths)
        self.vault("POST", f"sys/policies/acl/{self.name}", policy=policy)

    def put(self, password, username="bot"):
        self.vault("POST", self.data_path, data={"username": username, "password": password})

    def token(self, **options):
        created = self.vault("POST", "auth/token/create", policies=[self.name], **options)
        return {"vault_token": created["auth"]["client_token"]}

    def approle(self, **options):
        role = f"auth/approle/role/{self.name}"
        self.vault("POST", role, token_policies=[self.name], **options)
        return {
            "vault_role_id": self.vault("GET", f"{role}/role-id")["data"]["role_id"],
            "vault_secret_id": self.vault("POST", f"{role}/secret-id")["data"]["secret_id"],
        }

    def record(self, login=None, **fields):
        where = {"vault_url": self.vault.url, "vault_ca_bundle": self.vault.ca_pem, "vault_path": self.path}
        registry = {"kind": "Registry", "name": "reg", "server": "registry.example.com", "check_credential": False}
        return registry | {"auth": "vault"} | where | (self.token() if login is None else login) | fields

    def count(self, ending):
        """How many requests since the test began have had a path that ends so."""
        return sum(path.endswith(ending) for path in self.vault.requests()[self._began :])

    @property
    def reads(self):
        return self.count(self.data_path)


def checked_at(login):
    """The fields of a Registry whose logins a real registry checks."""
    return {"server": login.server, "plain_http": True, "check_credential": True}


def next_check(clock):
    clock.skip(minutes=settings.CHECK_MINUTES, seconds=1)
    scheduled_chores()


def standing(pullplane):
    status = pullplane.status("registry", "reg")
    return status["phase"], status["reason"]


def message(pullplane):
    return pullplane.status("registry", "reg")["message"]

"""A real Vault in its development mode, on loopback, with a CA of its own and an audit log."""

import json
import re
import secrets
import ssl
from contextlib import contextmanager

import urllib3

from controlplane.sandbox.process import LOOPBACK, Process, free_port
from tests.support.programs import program


class LocalVault:
    """`secret/` is version 2 of the KV engine, and `old/kv/` version 1. AppRole is on."""

    def __init__(self, folder):
        self.folder, self._address, self._root = folder, f"{LOOPBACK}:{free_port()}", secrets.token_hex()
        self.url, self._audit_log = f"https://{self._address}", folder / "audit.log"

    def __enter__(self):
        flags = ["-dev", "-dev-tls", f"-dev-tls-cert-dir={self.folder}", "-dev-no-store-token"]
        flags += [f"-dev-listen-address={self._address}", f"-dev-root-token-id={self._root}"]
        self._process = Process([program("vault"), "server", *flags], log := self.folder / "vault.log")
        self._process.wait_until(lambda: "Root Token:" in log.read_text())
        self._unseal_key = re.search(r"Unseal Key: (\S+)", log.read_text())[1]
        self.ca_pem = (self.folder / "vault-ca.pem").read_text()
        self._pool = urllib3.PoolManager(ssl_context=ssl.create_default_context(cadata=self.ca_pem), timeout=30)
        self("POST", "sys/audit/file", type="file", options={"file_path": str(self._audit_log)})
        self("POST", "sys/mounts/old/kv", type="kv", options={"version": "1"})
        self("POST", "sys/auth/approle", type="approle")
        return self

    def __exit__(self, *exception):
        self._process.stop()

    def __call__(self, method, path, /, **body):
        """As root."""
        reply = self._pool.request(method, f"{self.url}/v1/{path}", json=body, headers={"X-Vault-Token": self._root})
        assert reply.status < 300, reply.data
        return reply.json() if reply.data else None

    def requests(self):
        """The paths that anyone but root has asked for, oldest first."""
        entries = map(json.loads, self._audit_log.read_text().splitlines())
        asked = [one for one in entries if one["type"] == "request"]
        return [one["request"]["path"] for one in asked if "root" not in one.get("auth", {}).get("policies", ())]

    @contextmanager
    def sealed(self):
        self("POST", "sys/seal")
        try:
            yield
        finally:
            self("POST", "sys/unseal", key=self._unseal_key)

"""Follows one list in a cluster, as its admin."""

import json
import ssl

import urllib3

from tests.support.outages import AWAY


class Follower:
    """Calls `on_change(old, new)` for each change. Across a restart of the API server, it compares two lists."""

    def __init__(self, admin, path, on_change):
        self.admin, self.path, self.on_change = admin, path, on_change
        self.objects = {}
        self.pool = urllib3.PoolManager(
            ssl_context=ssl.create_default_context(cadata=admin.ca_pem),
            headers={"Authorization": f"Bearer {admin.admin_token}"},
            retries=False,
            timeout=30,
        )

    def run(self, stopping):
        version = None
        while not stopping.is_set():
            try:
                version = self._watch(version or self._list())
            except AWAY:
                version = None
                stopping.wait(0.1)

    def _list(self):
        listed = self.admin.request("GET", self.path)
        current = {found["metadata"]["uid"]: found for found in listed["items"]}
        for uid in [*(self.objects.keys() - current.keys()), *current]:
            self._take(uid, current.get(uid))
        return listed["metadata"]["resourceVersion"]

    def _watch(self, version):
        query = f"watch=1&allowWatchBookmarks=1&timeoutSeconds=2&resourceVersion={version}"
        reply = self.pool.request("GET", f"{self.admin.url}{self.path}?{query}", preload_content=False)
        for line in reply:
            event = json.loads(line) if line.endswith(b"\n") else {}
            if event.get("type", "ERROR") == "ERROR":
                reply.close()
                return None
            metadata = event["object"]["metadata"]
            version = metadata["resourceVersion"]
            if event["type"] != "BOOKMARK":
                self._take(metadata["uid"], None if event["type"] == "DELETED" else event["object"])
        return version

    def _take(self, uid, new):
        old = self.objects.pop(uid, None)
        if new:
            self.objects[uid] = new
        if old and new and old["metadata"]["resourceVersion"] == new["metadata"]["resourceVersion"]:
            return
        self.on_change(old, new)

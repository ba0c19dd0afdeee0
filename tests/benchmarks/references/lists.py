"""The bare lists: the three that a pass needs, 500 objects a page, parsed and dropped. Prints how many it saw."""

import json
from urllib.parse import urlencode

from tests.benchmarks.references.wire import Wire, login

METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


def count(wire, path, accept="application/json", **query):
    seen = 0
    while True:
        page = json.loads(wire.send("GET", f"{path}?{urlencode({**query, 'limit': 500})}", accept=accept))
        seen += len(page["items"])
        query["continue"] = page["metadata"].get("continue")
        if not query["continue"]:
            return seen


def main():
    wire = Wire(**login())
    secrets = count(wire, "/api/v1/secrets", labelSelector="app.kubernetes.io/managed-by=pullplane")
    print(secrets, count(wire, "/api/v1/serviceaccounts"), count(wire, "/api/v1/namespaces", METADATA))


if __name__ == "__main__":
    main()

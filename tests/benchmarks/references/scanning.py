"""The bare scan: the lists that a scan needs, and then its HEADs. Prints how many objects and statuses it saw."""

import json
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

from tests.benchmarks.references.lists import METADATA, count
from tests.benchmarks.references.wire import Wire, login

# As many as the scan sends to one host at a time.
THREADS = 4
CONTROLLERS = ("apps/v1/deployments", "apps/v1/statefulsets", "apps/v1/daemonsets", "batch/v1/cronjobs")
SECRET_TYPES = ("kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg")
MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"


def lists():
    wire = Wire(**login())
    return {
        "namespaces": count(wire, "/api/v1/namespaces", METADATA),
        "workloads": sum(count(wire, f"/apis/{path}") for path in CONTROLLERS),
        "pods": count(wire, "/api/v1/pods", fieldSelector="status.phase!=Succeeded,status.phase!=Failed"),
        "accounts": count(wire, "/api/v1/serviceaccounts"),
        "secrets": sum(count(wire, "/api/v1/secrets", fieldSelector=f"type={name}") for name in SECRET_TYPES),
    }


def heads(address, requests):
    requests = iter(requests)

    def run(_):
        connection, statuses = HTTPConnection(address, timeout=60), Counter()
        for path, headers in requests:
            connection.request("HEAD", path, headers={"Accept": MANIFEST, **headers})
            with connection.getresponse() as response:
                statuses[response.status] += 1
        return statuses

    with ThreadPoolExecutor(THREADS) as pool:
        return sum(pool.map(run, range(THREADS)), Counter())


def main(address, requests_file):
    print(json.dumps({**lists(), "heads": heads(address, json.loads(Path(requests_file).read_text()))}))


if __name__ == "__main__":
    main(*sys.argv[1:])

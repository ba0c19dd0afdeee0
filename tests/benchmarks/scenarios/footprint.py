"""What the watcher costs while nothing of its own changes."""

from tests.benchmarks.fleet import FOREIGN, FOREIGN_MEGABYTES
from tests.benchmarks.table import Row

# Longer than one watch request, so that their renewal is counted.
IDLE_SECONDS = 35


def measure(bench):
    fleet, megabytes = bench.fleet.converged(), bench.scaled(FOREIGN_MEGABYTES)
    with fleet.watcher() as watcher:
        share = watcher.share_of_a_core(bench.scaled(IDLE_SECONDS, least=10))
        alone = watcher.peak_megabytes
        yield Row("Idle watcher", "under 1% of a core", f"{share:.2%}", share < 0.01)
        yield Row("Watcher memory, peak from start to idle", "under 150 MB", f"{alone:.0f} MB", alone < 150)
        fleet.add_foreign_secrets(megabytes)
        watcher.wait_until_quiet(1)
    with fleet.watcher() as restarted:
        more = [contender.peak_megabytes - alone for contender in (watcher, restarted)]
    fleet.cluster.request("DELETE", FOREIGN)
    result = f"{more[0]:+.1f} MB as they arrive; {more[1]:+.1f} MB when started beside them"
    what = f"Watcher memory with {megabytes} MB of other people's Secrets"
    yield Row(what, "under 10 MB more", result, max(more) < 10)

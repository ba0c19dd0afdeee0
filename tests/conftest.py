import gc

pytest_plugins = [
    "tests.support.database",
    "tests.support.sandbox",
    "tests.support.product",
    "tests.support.processes",
    "tests.support.harbor",
    "tests.simulator.fixtures",
    "tests.support.unit",
]


def pytest_collection_finish():
    """Collects garbage as the `pullplane` command does: seldom, and never among what has been imported."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)

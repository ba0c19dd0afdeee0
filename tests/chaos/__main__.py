import argparse
import shutil
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from tests.chaos import isolation, sabotage, settling, takeover
from tests.chaos.apps.workload import AppWorkload
from tests.chaos.faults import FAMILIES, Storm
from tests.chaos.features import admission
from tests.chaos.features.ecr import Ecr
from tests.chaos.features.followed import Followed
from tests.chaos.features.renewals import Renewals
from tests.chaos.features.revoking import Revoking
from tests.chaos.features.rollouts import Rollouts
from tests.chaos.features.teams import Teams
from tests.chaos.intent import Intent
from tests.chaos.observer import Observer
from tests.chaos.rig import Rig
from tests.chaos.workload import Workload

# Pullplane's longest back-off is five minutes.
PATIENCE_SECONDS = 330
FEATURES = {
    "followed": Followed,
    "ecr": Ecr,
    "teams": Teams,
    "admission": admission.Admission,
    "revoke": Revoking,
    "renewals": Renewals,
    "rollouts": Rollouts,
}


class Failed(Exception):
    """The text has a line for each broken invariant."""


def main():
    options = parse_options()
    folder = Path(tempfile.mkdtemp(prefix="pullplane-chaos-"))
    note(f"Seed {options.seed}. The logs are in {folder}.")
    started = time.monotonic()
    try:
        with ExitStack() as cleanup:
            run(Rig(folder, cleanup), options)
    except Failed as failure:
        sys.exit(f"FAILED with seed {options.seed}. The logs are in {folder}.\n{failure}")
    if not options.keep:
        shutil.rmtree(folder)
    print(f"Passed: {options.faults} faults with seed {options.seed}, in {time.monotonic() - started:.0f} s.")


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description="Run Pullplane under faults.")
    parser.add_argument("--seed", type=int, default=1, help="chooses the faults and the changes (default: 1)")
    parser.add_argument("--faults", type=positive, default=500, help="how many must hit (default: 500)")
    parser.add_argument("--no-takeover", action="store_true", help="do not time the watchers' takeover")
    parser.add_argument("--keep", action="store_true", help="keep the logs of a run that passes too")
    names = {"nargs": "+", "metavar": "NAME"}
    parser.add_argument(
        "--only", **names, choices=FAMILIES, default=FAMILIES, help="inject only these families of faults: %(choices)s"
    )
    parser.add_argument(
        "--without",
        **names,
        choices=[*FAMILIES, *FEATURES],
        default=(),
        help="leave out these families of faults, or features: %(choices)s",
    )
    parser.add_argument(
        "--patience",
        type=positive,
        default=PATIENCE_SECONDS,
        metavar="SECONDS",
        help="how long everything may take to converge (default: %(default)s)",
    )
    options = parser.parse_args()
    options.families = [name for name in FAMILIES if name in options.only and name not in options.without]
    if not options.families:
        parser.error("--only and --without leave no family of faults; keep at least one")
    if sys.platform != "linux":
        parser.error("it reads /proc, so it needs Linux")
    return options


def run(rig, options):
    intent = Intent()
    observer, workload = Observer(rig, intent), Workload(rig, intent, options.seed)
    apps = AppWorkload(rig, intent.apps, options.seed, workload.done)
    left_out = set(options.without)
    if not admission.is_supported(rig.sites[0]):
        print("Admission policies are left out, since they need Kubernetes 1.34.3 or later.")
        left_out.add("admission")
    observer.features = [feature(observer) for name, feature in FEATURES.items() if name not in left_out]
    storm = Storm(rig, observer, options.seed, options.families)
    settle = partial(require_convergence, observer, options.patience)
    with parallel_map(observer.tasks()):
        for part in workload, apps, *observer.features:
            part.set_up()
        settle("Set-up")
        started = time.monotonic()
        tenants = [partial(part.inhabit, site) for part in (workload, apps) for site in rig.sites]
        operators = [partial(feature.operate, options.seed, workload.done) for feature in observer.features]
        with parallel_map([workload.operate, *operators, *tenants]):
            storm.blow(options.faults, lambda attempt, name: note(f"{attempt + 1:4} {name}"))
        table("Fault", {name: storm.hits[name] for name in storm.kinds})
        table("Meanwhile", dict(sorted(workload.done.items())))
        print(f"{storm.hits.total()} faults hit in {time.monotonic() - started:.0f} s, and {storm.misses} missed.")
        settle("After the last fault")
        if storm.hits.total() < options.faults:
            raise Failed("Too few faults found anything to hit, so Pullplane was not at work.")
        for how in () if options.no_takeover else takeover.SIGNALS:
            seconds = takeover.measure(rig, workload, how)
            print(f"A {how} watcher's cluster was taken over in {seconds:.1f} s.")
            if seconds > takeover.LIMIT_SECONDS:
                raise Failed(f"The limit is {takeover.LIMIT_SECONDS} s.")
        if "illnesses" in options.families:
            illness = isolation.illness_for(options.seed)
            if found := list(isolation.differences(rig, intent, illness, workload.change_password)):
                raise Failed("\n".join(map(": ".join, found)))
            settle(f"After one more change of password, with a cluster {illness}")
        table("Judged", observer.seen)
        print(f"The API's answers, by status: {dict(sorted(rig.api_answers.items()))}.")
        print(f"Processes that ended by themselves: {rig.own_exits}.")
        expected, silent = sabotage.run(observer, workload)
        if silent:
            raise Failed(f"These checks missed what was broken on purpose: {sorted(silent)}.")
        print(f"Each of the {len(dict(expected))} checks noticed what was then broken on purpose.")


def require_convergence(observer, patience, when):
    seconds, left = settling.settle(observer, patience, note)
    lines = [f"{at} {check}: {what}" for (check, what), at in list(observer.violations.items())]
    lines += [f"{when}, {check}: {what}" for check, what in left + settling.leaks_into_logs(observer)]
    if lines:
        raise Failed("\n".join(lines))
    print(f"{when}, everything converged in {seconds:.1f} s.", flush=True)


@contextmanager
def parallel_map(tasks):
    """A task that fails, fails the run: a check that has died must not pass for one that has found nothing."""
    stopping = threading.Event()
    with ThreadPoolExecutor(32) as pool:
        futures = [pool.submit(task, stopping) for task in tasks]
        try:
            yield
        finally:
            stopping.set()
            for future in futures:
                future.result()


def table(title, counts):
    rows = (f"| {name} | {count:,} |" for name, count in counts.items())
    print("", f"| {title} | Count |", "| --- | --- |", *rows, "", sep="\n", flush=True)


def note(text):
    print(time.strftime("%H:%M:%S", time.gmtime()), text, file=sys.stderr)


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("give a number of 1 or more")
    return int(text)


if __name__ == "__main__":
    main()

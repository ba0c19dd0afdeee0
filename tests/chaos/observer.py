"""The invariants that hold throughout. It watches each cluster directly, as its admin, and judges every change."""

import time
from collections import Counter
from contextlib import suppress
from functools import partial

from tests.chaos.apps.intent import is_app
from tests.chaos.apps.judge import AppJudge
from tests.chaos.intent import TAMPERED, THEIRS, is_foreign, links_of, logins_in, place_of
from tests.chaos.workload import FOREIGN_ROBOT
from tests.support.follower import Follower
from tests.support.outages import AWAY


class Observer:
    def __init__(self, rig, intent):
        self.rig, self.intent = rig, intent
        self.violations = {}
        self.seen = Counter()
        self.features = []
        self._apps = AppJudge(rig, intent.apps, self.violated, self.seen)
        self._robots = {}
        # By cluster and login: a resourceVersion that was read after Harbor had deleted the robot.
        self._dead_since = {}

    def tasks(self):
        """Each runs in a thread of its own, until the event that it is given is set."""
        yield self._patrol
        judges = {
            "secrets": _by_namespace(self._judge_secret, self._apps.secret),
            "serviceaccounts": _by_namespace(self._judge_account, self._apps.account),
            "configmaps": self._apps.config_map,
        }
        by_list = {(site, f"/api/v1/{plural}"): [judges[plural]] for site in self.rig.sites for plural in judges}
        for feature in self.features:
            for site, path, judge in feature.judges():
                by_list.setdefault((site, path), []).append(judge)
        for (site, path), its_judges in by_list.items():
            yield Follower(site.admin, path, partial(self._judge_change, site, its_judges)).run

    def _judge_change(self, site, judges, old, new):
        self.seen["changes to objects"] += 1
        for judge in judges:
            judge(site.name, old, new)

    def after_harbor_request(self, request):
        """Runs before Harbor answers, so nothing can be repaired between a robot's deletion and the look."""
        if request.is_write:
            self._robots |= self.living_robots()
        if request.method == "DELETE":
            self.seen["robot deletions"] += 1
            self._look_for_dead_robots()

    def living_robots(self):
        state = self.rig.stand_in.state
        return {(state.name_of(robot), robot.secret): robot for robot in list(state.robots.values())}

    def robot_secrets(self):
        return [secret for _, secret in list(self._robots)]

    def violated(self, invariant, text):
        self.violations.setdefault((invariant, text), time.strftime("%H:%M:%S", time.gmtime()))

    def _patrol(self, stopping):
        while not stopping.wait(1):
            self._look_for_dead_robots()

    def _look_for_dead_robots(self):
        known, living = dict(self._robots), self.living_robots()
        dead = known.keys() - living.keys()
        if any(name.endswith(FOREIGN_ROBOT) for name, _ in dead):
            self.violated("foreign robot deleted", FOREIGN_ROBOT)
        for site in self.rig.sites:
            if fresh := {login for login in dead if (site.name, login) not in self._dead_since}:
                with suppress(*AWAY):
                    listed = site.admin.request("GET", "/api/v1/secrets")
                    for secret in listed["items"]:
                        self._hold_none_of(fresh, site.name, secret)
                    for login in fresh:
                        self._dead_since[site.name, login] = int(listed["metadata"]["resourceVersion"])

    def _hold_none_of(self, dead, cluster, secret):
        namespace, name = place_of(secret)
        if (
            name in self.intent.protected(cluster, namespace)
            and (cluster, namespace, name) not in self.intent.revocable
        ):
            for username, _ in logins_in(secret) & dead:
                self.violated("dead credential", f"{cluster}/{namespace}/{name} holds {username}")

    def _judge_secret(self, cluster, old, new):
        namespace, name = place_of(old or new)
        where = f"{cluster}/{namespace}/{name}"
        self.intent.delivered |= logins_in(new or old)
        if is_foreign(old or new):
            if old and self.intent.is_living(cluster, namespace):
                self.violated("foreign object changed", f"the Secret {where}")
        elif name not in self.intent.protected(cluster, namespace):
            return
        elif new is None:
            if old["metadata"]["uid"] not in self.intent.deleted_by_tenants:
                self.violated("wanted Secret removed", where)
        else:
            version, logins = int(new["metadata"]["resourceVersion"]), logins_in(new)
            dead = {login for login in logins if self._dead_since.get((cluster, login), version) < version}
            self._hold_none_of(dead, cluster, new)
            before = logins_in(old) if old else set()
            fewer = len(logins) < len(before) and (cluster, namespace, name) not in self.intent.revocable
            if not logins or fewer or logins - self.intent.issued() - dict(self._robots).keys():
                self.violated("credential lost", where)
            elif any(self._is_older(user, password, dict(before).get(user)) for user, password in logins):
                self.violated("password rolled back", where)

    def _is_older(self, user, password, than):
        history = self.intent.histories.get(user, [])
        return than in history and history.index(password) < history.index(than)

    def _judge_account(self, cluster, old, new):
        namespace, name = place_of(old or new)
        where = f"{cluster}/{namespace}/{name}"
        if old is None or not self.intent.is_living(cluster, namespace):
            return
        if is_foreign(old) or new is None:
            self.violated("foreign object changed", f"the ServiceAccount {where}")
            return
        lost = set(links_of(old)) - set(links_of(new))
        if THEIRS in lost:
            self.violated("foreign reference removed", where)
        marks = {account["metadata"].get("annotations", {}).get(TAMPERED) for account in (old, new)}
        if len(marks) == 1 and (needed := lost & self.intent.protected(cluster, namespace)):
            self.violated("wanted reference removed", f"{where} lost {', '.join(sorted(needed))}")


def _by_namespace(of_teams, of_apps):
    return lambda cluster, old, new: (of_apps if is_app(place_of(old or new)[0]) else of_teams)(cluster, old, new)

"""A Registry's logins go to one cluster before the other. They are promoted, rolled back and revoked."""

import time

from tests.chaos.features.base import Feature, secret_path
from tests.chaos.intent import IN_FLIGHT_SECONDS, holding, logins_in, place_of
from tests.support.outages import insist

NAME = "staged"
LABEL = {"stage": "first"}
ROUTE = f"registries/{NAME}"


class Rollouts(Feature):
    """Each version has a user of its own, named by its number, so that the general checks allow a rollback."""

    step_seconds = 1.5

    def set_up(self):
        self._count, self._rolling, self._previous = 0, None, None
        # The logins that the second cluster may be given, and when each revocation was answered.
        self._promoted, self._revoked_at = set(), {}
        self.rig.api("PATCH", f"clusters/{self.east.name}/", {"labels": LABEL})
        self._current = self._new_login()
        self._promoted.add(self._current)
        stages = [{"cluster_selector": "stage=first", "wait": "manual"}]
        fields = {"server": "registry.example.com", "check_credential": False, "rollout": stages}
        self.rig.api("PUT", f"{ROUTE}/", fields | _fields_of(self._current))
        for site in self.rig.sites:
            self.add_namespace(site, NAME, NAME)
        self.bind(NAME, registries=[NAME])

    def step(self, chance):
        if self._rolling:
            return chance.choice((self._give, self._promote, self._promote, self._roll_back, self._revoke))(chance)
        return chance.choice((self._give, self._give, *[self._roll_back] * bool(self._previous)))(chance)

    def _new_login(self):
        self._count += 1
        username, password = _login(self._count)
        self.intent.histories[username] = [password]
        return self._count

    def _give(self, chance=None):
        self._rolling, self._previous = self._new_login(), None
        self.rig.api("PATCH", f"{ROUTE}/", _fields_of(self._rolling))
        return "staged logins given"

    def _promote(self, chance):
        self._promoted.add(self._rolling)
        self._bring_about("promote", self._rolling, "current")
        self._previous, self._current, self._rolling = self._current, self._rolling, None
        return "rollouts promoted"

    def _roll_back(self, chance):
        self._bring_about("rollback", self._rolling or self._current, "rolled_back")
        self._current, self._rolling, self._previous = self._previous or self._current, None, None
        return "logins rolled back"

    def _revoke(self, chance):
        number, survivor = chance.sample((self._current, self._rolling), 2)
        self._promoted.add(survivor)
        self.rig.api("POST", f"{ROUTE}/revoke/", {"login_version": number})
        self._revoked_at[number] = time.monotonic()
        self._current, self._rolling = survivor, None
        refusal = self.rig.api("PATCH", f"{ROUTE}/?confirm=true", _fields_of(number), accept=[400])
        if "error" not in refusal:
            self.observer.violated("revoked login taken", f"version {number}")
        return "logins revoked"

    def _bring_about(self, action, number, state):
        """A request whose answer was lost is refused with 409 when it is repeated, so the version's state decides."""
        for _ in range(20):
            self.rig.api("POST", f"{ROUTE}/{action}/", {}, accept=[409])
            if self._states()[number] == state:
                return
        raise AssertionError(f"Version {number} of {NAME} did not become {state}.")

    def _states(self):
        return {row["number"]: row["state"] for row in self._rows("versions")}

    def _rows(self, route):
        return self.rig.api("GET", f"{route}/?registry={NAME}&page_size=1000")["results"]

    def judges(self):
        return [(site, "/api/v1/secrets", self._judge) for site in self.rig.sites]

    def _judge(self, cluster, old, new):
        if not new or place_of(new) != (NAME, NAME):
            return
        for number in _numbers(logins_in(new)):
            where = f"{cluster}/{NAME}/{NAME} got version {number}"
            if cluster == self.west.name and number not in self._promoted:
                self.observer.violated("version before its stage", where)
            if time.monotonic() > self._revoked_at.get(number, float("inf")) + IN_FLIGHT_SECONDS:
                self.observer.violated("revoked login delivered", where)

    def _served(self):
        return {self.east: self._rolling or self._current, self.west: self._current}

    def differences(self):
        for site, number in self._served().items():
            if (held := _numbers(self.logins(site, NAME, NAME))) != [number]:
                yield "wrong version", f"{site.name}/{NAME}/{NAME} holds {held}, not {number}"
        if self.rig.is_running:
            yield from self._record_differences()

    def _record_differences(self):
        expected = {self._current: "current", self._rolling: "rolling_out"} | dict.fromkeys(self._revoked_at, "revoked")
        states = self._states()
        for number in expected.keys() - {None}:
            if states.get(number) != expected[number]:
                yield "wrong status", f"version {number} of {NAME} is {states.get(number)}, not {expected[number]}"
        held = {(row["cluster"], row["login_version"]) for row in self._rows("holdings") if not row["held_until"]}
        if held != {(site.name, number) for site, number in self._served().items()}:
            yield "wrong status", f"the open holdings of {NAME} are {sorted(held)}"

    def sabotage(self):
        number = self._new_login()
        self._revoked_at[number] = float("-inf")
        insist(self.west.admin, "PATCH", secret_path(NAME, NAME), holding(*_login(number)))
        return {(check, NAME) for check in ("version before its stage", "revoked login delivered", "wrong version")}


def _login(number):
    return f"{NAME}-{number}", f"staged-password-{number}"


def _fields_of(number):
    return dict(zip(("username", "password"), _login(number), strict=True))


def _numbers(logins):
    return sorted(int(username.rpartition("-")[2]) for username, _ in logins)

"""The rules of docs/rollouts.md for one Registry. Every stage is manual, so only a promotion moves a rollout on."""

from dataclasses import dataclass, field

# The `env` label of the cluster under test. Another cluster matches no stage, so there is always one that waits.
STAGE = "main"


@dataclass
class Logins:
    current: str
    # Every password that it has had, in the order of their numbers.
    passwords: list[str] = field(default_factory=list)
    stages: tuple[str, ...] = ()
    # Password -> how many stages it has reached. The last one is rolling out, and the others are superseded.
    staged: dict[str, int] = field(default_factory=dict)
    # The one to go back to, once no rollout is under way.
    previous: str | None = None
    rolled_back: set[str] = field(default_factory=set)
    revoked: set[str] = field(default_factory=set)

    def __post_init__(self):
        self.passwords.append(self.current)

    @property
    def head(self):
        return next(reversed(self.staged), self.current)

    @property
    def served(self):
        reached = (password for password, count in reversed(self.staged.items()) if STAGE in self.stages[:count])
        return next(reached, self.current)

    def number_of(self, password):
        return self.passwords.index(password) + 1

    def state_of(self, password):
        if password in self.revoked:
            return "revoked"
        if password in self.rolled_back:
            return "rolled_back"
        return "current" if password == self.current else "rolling_out" if password == self.head else "previous"

    def give(self, password):
        if password not in self.passwords:
            self.passwords.append(password)
        self.rolled_back.discard(password)
        if self.stages and password != self.current:
            self._reach(password, self.staged.get(password, 1))
        else:
            self._make_current(password)

    def promote(self, to_all):
        if to_all or self.staged[self.head] == len(self.stages):
            self._make_current(self.head)
        else:
            self._reach(self.head, self.staged[self.head] + 1)

    def roll_back(self):
        self.rolled_back.add(self.head)
        self._make_current(self.current if self.staged else self.previous)
        self.previous = None

    def can_revoke(self, password):
        """The Registries are not checked, and a login that no cluster has must pass a check to take another's place."""
        return password != self.head or bool(self.staged)

    def revoke(self, password):
        if password == self.head:
            self.roll_back()
        elif password == self.current:
            self._make_current(self.head)
        self.staged.pop(password, None)
        self.revoked.add(password)
        self.previous = None if self.previous == password else self.previous

    def _reach(self, password, count):
        self.staged = {other: its for other, its in self.staged.items() if its > count} | {password: count}
        self.previous = None

    def _make_current(self, password):
        self.previous = self.current if password != self.current else None
        self.current, self.staged = password, {}

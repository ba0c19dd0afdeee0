"""Fetch, check and store: how a record's login stays current, when the record is saved and on schedule."""

from abc import ABC, abstractmethod
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

from django.conf import settings
from django.utils import timezone

from bindings.models import HarborServer, Registry
from bindings.registry.dockerconfig import Login
from bindings.sources.base import Fetched, FetchFailed
from controlplane import registration
from controlplane.access.actor import Actor
from controlplane.engine.chores import ChoreRun
from controlplane.errors import Conflict
from controlplane.kube import OUTAGES
from controlplane.models import Catalog, Cluster, writing
from controlplane.records.kinds import Draft
from controlplane.runtime.clock import is_due
from controlplane.runtime.pool import waiting

R = TypeVar("R", Registry, HarborServer)
# New values for a record's columns, by name.
Columns = dict[str, Any]
# The reasons of a record whose source cluster could not be read.
UNREAD = ("SourceUnreachable", "LookupFailed")


class LifeCycle(ABC, Generic[R]):
    # A column that changes with each result, so that a slow worker cannot overwrite a newer one.
    guard = "fetch_count"

    def __init__(self, record: R, catalog: Catalog) -> None:
        self.record: R = record
        self.catalog = catalog
        self._created_at = timezone.now()

    @abstractmethod
    def verify(self, draft: Draft[R]) -> None:
        """Runs before the record is saved, and notes its results on the draft or refuses it."""

    def is_due(self, run: ChoreRun) -> bool:
        return run.opening

    def source_may_have_changed(self, run: ChoreRun) -> bool:
        """False where the record follows a cluster that is known to be unchanged, or known to give no answer."""
        name = next(iter(registration.kind_of(self.record).named_clusters(self.record)), None)
        if name is None or run.forced:
            return True
        if self.record.reason in UNREAD:
            return self.catalog.column(Cluster, "reason").get(name) not in OUTAGES
        return run.changed_in is None or name in run.changed_in

    @abstractmethod
    def refresh(self, run: ChoreRun) -> bool:
        """Runs on schedule and for Test connection. Returns whether there was a result to store."""

    def store(self, found: Columns, actor: Actor) -> None:
        """Updates the row and the record, unless the row has changed since the record was read."""
        unchanged = {name: getattr(self.record, name) for name in ("pk", "generation", self.guard)}
        row = type(self.record).objects.filter(**unchanged)
        with writing():
            if before := row.first():
                row.update(**found)
                for name, value in found.items():
                    setattr(self.record, name, value)
                self.announce(before, actor)

    @abstractmethod
    def announce(self, before: R, actor: Actor) -> None:
        """Writes the events for what `store` changed, and commits the change if passes must act on it."""


class LoginLifeCycle(LifeCycle[R]):
    """A new login replaces the one in use only once it passes the check. Any failure keeps the last good login."""

    # Whether a fetch that keeps failing is reported only when the next check is due.
    failure_waits = False
    # When a person asked for the check that is running. None on schedule, where a refused login backs off.
    asked_at: datetime | None = None

    @property
    def longest_wait(self) -> timedelta:
        """The furthest ahead that the record's `due_at` can have been set."""
        return timedelta(minutes=settings.CHECK_MINUTES)

    def wait_is_over(self) -> bool:
        return is_due(self.record.due_at, self.longest_wait)

    def verify(self, draft: Draft[R]) -> None:
        try:
            fetched = self.fetch()
        except FetchFailed as failure:
            self.draft_failed(draft, failure)
        else:
            draft.note(**self.accept(fetched))
            self.check_draft(draft, fetched)

    def refresh(self, run: ChoreRun) -> bool:
        self.asked_at = self._created_at if run.forced else None
        version, due = "", run.forced or self.wait_is_over()
        if not (due or self.source_may_have_changed(run)):
            return False
        try:
            with waiting():
                fetched = self.fetch()
            version = fetched.version
            if version == self.record.source_version and not due:
                return False
            found = self.check(fetched) | self.accept(fetched) if self.is_new(fetched) else self.recheck(fetched.login)
        except FetchFailed as failure:
            if self.failure_waits and version == self.record.source_version and not due:
                return False
            found = self.failed(failure)
        # The login may have been revoked during its check. The next look at the source says so.
        with suppress(Conflict):
            self.store(found | {"source_version": version}, run.actor)
        return True

    def accept(self, fetched: Fetched) -> Columns:
        """The columns that put a fetched login into use."""
        name, password = fetched.login.username, fetched.login.password
        return {"fetched_username": name, "fetched_password": password, "source_version": fetched.version}

    @abstractmethod
    def fetch(self) -> Fetched: ...

    @abstractmethod
    def is_new(self, fetched: Fetched) -> bool: ...

    @abstractmethod
    def check(self, fetched: Fetched) -> Columns:
        """The status with a new login. Raises FetchFailed if that login must not replace the one in use."""

    @abstractmethod
    def recheck(self, login: Login) -> Columns:
        """The status with the login in use."""

    @abstractmethod
    def failed(self, failure: FetchFailed) -> Columns:
        """The status when no new login could be had."""

    @abstractmethod
    def check_draft(self, draft: Draft[R], fetched: Fetched) -> None:
        """As `check`, while saving: a person is there to correct the record, so a bad login refuses the save."""

    @abstractmethod
    def draft_failed(self, draft: Draft[R], failure: FetchFailed) -> None:
        """As `failed`, while saving."""

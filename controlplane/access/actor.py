import getpass
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from controlplane import registration
from controlplane.models import Door, Event, Identity, Team

if TYPE_CHECKING:
    from django.contrib.auth.models import User


@dataclass(frozen=True)
class Actor:
    """Who makes a request, and through which interface. With no `user` (a job or local command), all is allowed."""

    name: str
    door: str
    user: "User | None" = None
    read_only: bool = False
    # It is `read_only`, but for dry runs that contact no new address.
    plan_only: bool = False

    def for_dry_run(self) -> "Actor":
        """Only for a request that is certain to save nothing."""
        return replace(self, read_only=False) if self.plan_only else self

    @classmethod
    def operator(cls) -> "Actor":
        try:
            return cls(getpass.getuser(), Door.COMMAND)
        except (KeyError, OSError):
            return cls("operator", Door.COMMAND)

    @property
    def local(self) -> bool:
        return self.user is None

    @property
    def superuser(self) -> bool:
        return self.user is None or self.user.is_superuser

    def has(self, permission: str) -> bool:
        return self.user is None or self.user.has_perm(permission)

    @cached_property
    def teams(self) -> dict[str, Team]:
        if self.user is None:
            return {}
        signed_on = Identity.objects.filter(user=self.user).values_list("groups", flat=True).first() or ()
        groups = {*self.user.groups.values_list("name", flat=True), *signed_on}
        teams = Team.objects.filter(deletion="")
        return {team.name: team for team in teams if self.name in team.members or groups.intersection(team.groups)}

    @property
    def has_any_right(self) -> bool:
        return self.user is None or bool(self.teams or self.user.get_all_permissions())

    def event(self, kind: str, name: str, action: str, message: str = "", **details: Any) -> Event:
        """Builds an unsaved Event by this actor."""
        if "team" not in details:
            details["team"] = registration.team_of(kind, name)
        return Event(actor=self.name, door=self.door, kind=kind, name=name, action=action, message=message, **details)


JOB = Actor("pullplane", Door.JOB)
WATCH = Actor("pullplane", Door.WATCH)

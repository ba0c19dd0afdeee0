"""The rules for a team's binding, and for a member who writes one."""

from bindings.models import PullSecretBinding
from bindings.scope.grants import missing_grants, ungranted_globs
from bindings.shapes import SHAPES
from controlplane.access.actor import Actor
from controlplane.access.scope import TeamScope
from controlplane.kube import Patterns
from controlplane.models import Catalog, Team
from controlplane.records.kinds import Draft

STAFF_ONLY = ("adopt", "delete_projects", "secret_labels", "secret_annotations")


def staff_only_fields(binding: PullSecretBinding) -> list[str]:
    general = ["when"] if isinstance(binding.when, dict) else []
    shape = ["secret_type"] if SHAPES[binding.secret_type].staff_only else []
    return [name for name in STAFF_ONLY if getattr(binding, name)] + general + shape


def has_own_prefix(actor: Actor, name: str) -> bool:
    return name.startswith(tuple(f"{team}-" for team in actor.teams))


def _team_for_name(name: str) -> str:
    """The team that owns this binding name. Between teams `web` and `web-ops`, the longer prefix wins."""
    starts = [team for team in Team.objects.values_list("name", flat=True) if name.startswith(f"{team}-")]
    return max(starts, key=len, default="")


def check(draft: Draft[PullSecretBinding], catalog: Catalog) -> None:
    binding = draft.record
    if not draft.kind.is_staff(draft.actor, "change" if draft.stored else "add"):
        _check_member(draft)
    team = catalog.get(Team, binding.team) if binding.team and not draft.denials else None
    if team is None:
        return
    if not binding.name.startswith(f"{team.name}-"):
        draft.refuse("name", f"A team's binding is named after it. Start this name with {team.name}-.")
    # A grant that was lost since must not stop the team from suspending the binding, or from editing it back in line.
    known = set(missing_grants(draft.stored, team)) if draft.stored and draft.stored.team == team.name else set()
    for field, message in missing_grants(binding, team):
        if (field, message) in known:
            draft.warn(message)
        else:
            draft.forbid(field, f"{message} Ask the platform team for it.")
    for _, message in ungranted_globs(binding, team):
        draft.warn(message)
    if (draft.stored is None or draft.changed("secret_name", "team")) and _is_reserved(binding, team, catalog):
        draft.forbid("secret_name", f"The platform team uses the Secret name {binding.secret}. Choose another.")


def _check_member(draft: Draft[PullSecretBinding]) -> None:
    binding, teams = draft.record, draft.actor.teams
    for name in staff_only_fields(binding):
        what = {"when": "This form of when", "secret_type": binding.secret_type}.get(name, "This")
        draft.forbid(name, f"{what} is for platform staff. Leave it out, or ask them.")
    if draft.stored:
        if "team" not in draft.given:
            binding.team = draft.stored.team
        elif binding.team != draft.stored.team:
            draft.forbid("team", "Only platform staff can clear or change a binding's team.")
        if binding.suspended:
            _keep_sources(draft, draft.stored)
        return
    named = _team_for_name(binding.name)
    binding.team = binding.team or (named if named in teams else "")
    if binding.team and binding.team not in teams:
        draft.forbid("team", f"You are not in that team. Yours: {', '.join(teams)}.")
    elif why := _why_not_free(binding, named, draft.actor):
        draft.forbid("name", why)


def _why_not_free(binding: PullSecretBinding, named: str, actor: Actor) -> str:
    """Why a member cannot give a new binding its name, whose prefix is that of the team `named`."""
    if named in actor.teams and named != binding.team:
        return (
            f"A name that starts with {named}- is for your team {named}, and this binding's team is {binding.team}. "
            f"Set the team to {named}, or choose another name."
        )
    if not has_own_prefix(actor, binding.name):
        starts = " or ".join(f"{team}-" for team in ([binding.team] if binding.team else actor.teams))
        return f"A team's binding is named after it. Choose a name that starts with {starts}."
    if named not in actor.teams:
        return f"Names that start with {named}- are kept for another team. Choose another name."
    # A dry run under the name of someone else's binding would show where that binding's Secrets are.
    if PullSecretBinding.objects.filter(name=binding.name).exclude(team__in=actor.teams).exists():
        return "A binding outside your teams has this name already. Choose another."
    return ""


def _keep_sources(draft: Draft[PullSecretBinding], stored: PullSecretBinding) -> None:
    """A suspended binding's Secrets would keep a credential that the record drops, and so outlast its grant."""
    why = "A suspended binding's Secrets would keep this credential. Resume the binding to drop it."
    if set(stored.registries) - set(draft.record.registries):
        draft.forbid("registries", why)
    if stored.harbor_server and draft.changed("harbor_server"):
        draft.forbid("harbor_server", why)


def _is_reserved(binding: PullSecretBinding, team: Team, catalog: Catalog) -> bool:
    """Whether a platform binding may want this Secret name in the team's namespaces. The planner has the last word."""
    scope, wanted = TeamScope.of(team), Patterns.of(binding.namespaces)
    for other in catalog.all(PullSecretBinding).values():
        if other.team or other.deletion or other.name == binding.name or other.secret != binding.secret:
            continue
        theirs = Patterns.of(other.namespaces)
        if (
            theirs.globs
            or not theirs
            or any(scope.may_own(n) and (not wanted or wanted.matches(n)) for n in theirs.names)
        ):
            return True
    return False

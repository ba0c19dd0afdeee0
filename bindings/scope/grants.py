"""What a team may bind. Whoever can bind a credential into a namespace of theirs can read it."""

from collections.abc import Iterator

from bindings.models import PullSecretBinding
from bindings.models.binding import Access
from bindings.scope.overlap import outside
from controlplane.access.scope import TeamScope
from controlplane.errors import InputError
from controlplane.kube import Patterns, check_dns_label, check_pattern
from controlplane.models import Catalog, Team
from controlplane.records import fields


def check_project_grant(text: str) -> None:
    server, slash, glob = text.partition("/")
    if not (slash and glob):
        raise InputError("Write each as server/glob, such as harbor/shop-*.")
    check_dns_label(server)
    check_pattern(glob.replace("_", "-"))


GRANTS = (
    fields.References("registries", check_dns_label, to="Registry"),
    fields.TextList("harbor_projects", check_project_grant),
    fields.TextList("harbor_push_projects", check_project_grant),
)


def team_of(binding: PullSecretBinding, catalog: Catalog) -> Team | None:
    """A deleted team counts as a team with no grants. Returning None would give the binding a platform's rights."""
    return (catalog.get(Team, binding.team) or Team(name=binding.team)) if binding.team else None


def granted_registries(binding: PullSecretBinding, catalog: Catalog) -> list[str]:
    team = team_of(binding, catalog)
    return [name for name in binding.registries if team is None or name in team.registries]


def harbor_grants(team: Team, access: str = Access.PULL) -> list[str]:
    """A grant to push lets the team pull too."""
    return [*team.harbor_push_projects, *(team.harbor_projects if access == Access.PULL else ())]


def project_grants(team: Team, server: str, access: str) -> Patterns:
    return Patterns.of(
        grant.partition("/")[2] for grant in harbor_grants(team, access) if grant.startswith(f"{server}/")
    )


def granted_server(binding: PullSecretBinding, catalog: Catalog) -> str:
    """The binding's Harbor server, unless its team has no project there with the access that it asks for."""
    team, server = team_of(binding, catalog), binding.harbor_server
    return server if team is None or project_grants(team, server, binding.harbor_access) else ""


def missing_grants(binding: PullSecretBinding, team: Team) -> Iterator[tuple[str, str]]:
    """A field and a message for each. The message is the same whether or not the thing exists, so it leaks nothing."""
    scope, lacks = TeamScope.of(team), f"The team {team.name} has no grant for"
    registries = set(team.registries)
    for name in binding.registries:
        if name not in registries:
            yield "registries", f'{lacks} the Registry "{name}".'
    if binding.harbor_server:
        yield from _missing_projects(binding, team)
    for name in sorted(Patterns.of(binding.clusters).names):
        if not scope.clusters.matches(name):
            yield "clusters", f'{lacks} the cluster "{name}".'
    for name in sorted(Patterns.of(binding.namespaces).names):
        if not scope.may_own(name):
            yield "namespaces", f'{lacks} the namespace "{name}".'


def _missing_projects(binding: PullSecretBinding, team: Team) -> Iterator[tuple[str, str]]:
    server, pushes = binding.harbor_server, binding.harbor_access == Access.PUSH
    lacks = f"The team {team.name} has no grant {'in harbor_push_projects for' if pushes else 'for'}"
    granted = project_grants(team, server, binding.harbor_access)
    if not granted:
        yield "harbor_access" if pushes else "harbor_server", f'{lacks} any project of the Harbor server "{server}".'
    for project in binding.harbor_projects if granted else ():
        if "{" not in project and not granted.matches(project):
            yield "harbor_projects", f'{lacks} the Harbor project "{server}/{project}".'


def ungranted_globs(binding: PullSecretBinding, team: Team) -> Iterator[tuple[str, str]]:
    """As `missing_grants`, for globs that can match nothing of the team's. These do not refuse a save."""
    scope, lacks = TeamScope.of(team), f"The team {team.name} has no grant for any"
    for glob in outside(Patterns.of(binding.clusters), scope.clusters):
        yield "clusters", f'{lacks} cluster that matches "{glob}".'
    # A team that is defined by a selector alone may own a namespace of any name.
    if scope.namespaces or scope.selector is None:
        for glob in outside(Patterns.of(binding.namespaces), scope.namespaces):
            yield "namespaces", f'{lacks} namespace that matches "{glob}".'

"""What deleting or narrowing a record would remove from the clusters and from Harbor."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from django.db.models import Case, Count, Exists, OuterRef, Q, QuerySet, When
from django.template.defaultfilters import pluralize

from bindings.delivery.dependents import depending_on
from bindings.delivery.status import users_of
from bindings.harbor.client import UNUSABLE
from bindings.harbor.states import MOVED, stays_at
from bindings.models import Admission, CreatedProject, HarborServer, Life, PullSecretBinding, Registry, Robot, Target
from controlplane.engine.report import Entry
from controlplane.models import Action, Catalog, Cluster, Deletion, Record, Team
from controlplane.records.waits import Wait, failing

Owner = PullSecretBinding | Cluster | HarborServer
# The column by which a robot or a project names each.
OWNERS = {PullSecretBinding: "binding", Cluster: "cluster", HarborServer: "server"}
# Where a robot or a project was last seen, if its server has another URL now.
FORMER_URL = Case(When(MOVED, then="url"))


def secrets_of(records: Sequence[Record]) -> dict[str, int]:
    lookups = {PullSecretBinding: "binding__name", Team: "binding__team", Cluster: "cluster__name"}
    involved = [
        Q(**{f"{lookup}__in": [r.name for r in records if isinstance(r, model)]}) for model, lookup in lookups.items()
    ]
    involved += [Q(binding__in=users_of(record)) for record in records if isinstance(record, Registry)]
    held = Target.objects.filter(Q(*involved, _connector=Q.OR)).exclude(secret_uid="")
    return dict(held.values_list("cluster__name").annotate(Count("pk")))


def footprint(record: Record) -> Iterator[tuple[str, str]]:
    """Each cluster, and what the database says would be removed from it."""
    if not isinstance(record, PullSecretBinding | Cluster):
        return
    creating = PullSecretBinding.objects.filter(create_service_accounts=True)
    own = (
        creating.filter(pk=record.pk)
        if isinstance(record, PullSecretBinding)
        else creating.filter(placement__cluster=record)
    )
    added = "the references and ServiceAccounts" if own.exists() else "the references"
    for cluster, count in secrets_of([record]).items():
        what = f"{count:,} Secret{pluralize(count)}, and {added} that Pullplane added"
        yield f"Cluster {cluster}", "; ".join(filter(None, (what, depending_on(record, cluster))))
    for cluster, names in Admission.objects.values_list("cluster__name", "bindings"):
        if record.name in (names if isinstance(record, PullSecretBinding) else [cluster] * bool(names)):
            yield f"Cluster {cluster}", "Admission policies"


def harbor_entries(record: Owner, deletion: str) -> list[Entry]:
    """Harbor's part of the plan for deleting the record: the robots and the projects that go, and those that stay."""
    entries = []
    robots = _robots_of(record).values_list("project", "name", "life", "binding__name", FORMER_URL)
    for project, name, life, binding, former_url in robots:
        if isinstance(record, HarborServer) and deletion == Deletion.GONE:
            action, why = Action.KEEP, "Harbor is not contacted"
        elif deletion == Deletion.ORPHAN and life in (Life.ACTIVE, Life.SUPERSEDED):
            action, why = Action.RELEASE, ""
        elif former_url:
            action, why = Action.KEEP, stays_at(former_url)
        else:
            action, why = Action.DELETE, ""
        entries.append(Entry(project, "Robot", name, action, why, (binding,)))
    if _deletes_projects(record, deletion):
        action, why = Action.DELETE, "if it is empty"
    else:
        action, why = Action.KEEP, "only deleting its binding with delete_projects removes it"
    for name, binding, former_url in _projects_of(record).values_list("name", "binding__name", FORMER_URL):
        fate = (Action.KEEP, stays_at(former_url)) if former_url else (action, why)
        entries.append(Entry("", "Project", name, *fate, (binding,)))
    return entries


def harbor_waits(record: Owner, deletion: str = Deletion.REMOVE) -> list[Wait]:
    """The Harbor servers that must delete or release something for the record, and cannot."""
    involved = Q(pk__in=_robots_of(record).values("server"))
    if _deletes_projects(record, deletion):
        involved |= Q(pk__in=_projects_of(record).values("server"))
    servers = (
        HarborServer.objects.filter(involved).exclude(deletion=Deletion.GONE).defer("password", "fetched_password")
    )
    return [failing(server, server.reason) for server in servers if server.reason in UNUSABLE]


def project_entries(planned: Sequence[Entry], catalog: Catalog) -> list[Entry]:
    """What the planned robots need of their projects. A dry run does not ask Harbor, and goes by our own records."""
    needed = defaultdict(set)
    for entry in planned:
        if (entry.action, entry.kind) == (Action.MINT, "Robot"):
            needed[entry.records[0]].add(entry.name)
    bindings = filter(None, (catalog.get(PullSecretBinding, name) for name in needed))
    return [entry for binding in bindings for entry in _needs_of(binding, needed[binding.name], catalog)]


def _needs_of(binding: PullSecretBinding, needed: set[str], catalog: Catalog) -> list[Entry]:
    server = catalog.get(HarborServer, binding.harbor_server)
    url = server.url if server else ""
    on_server = Q(server__name=binding.harbor_server) & (Q(url=url) | Q(url="", server__url=url))
    creators = dict(CreatedProject.objects.filter(on_server).values_list("name", "binding__name"))
    existing = {*creators, *Robot.objects.filter(on_server).values_list("project", flat=True)}
    entries = []
    for name in sorted(needed):
        guarded = name not in binding.harbor_projects and not binding.adopt and creators.get(name) != binding.name
        refusal = "one that this binding did not create gets no robot and no Secret, unless adopt is set"
        if binding.create_projects and name not in existing:
            why = f"if it is missing; {refusal}" if guarded else "if it is missing"
            entries.append(Entry("", "Project", name, Action.CREATE, why, (binding.name,)))
        elif guarded:
            entries.append(Entry("", "Project", name, Action.KEEP, refusal, (binding.name,)))
    return entries


def _robots_of(record: Owner) -> QuerySet[Robot]:
    return Robot.objects.filter(**{OWNERS[type(record)]: record.pk}).order_by("project", "name")


def _projects_of(record: Owner) -> QuerySet[CreatedProject]:
    if isinstance(record, Cluster):
        used = _robots_of(record).filter(server=OuterRef("server"), project=OuterRef("name"))
        return CreatedProject.objects.filter(Exists(used))
    return CreatedProject.objects.filter(**{OWNERS[type(record)]: record.pk})


def _deletes_projects(record: Owner, deletion: str) -> bool:
    return isinstance(record, PullSecretBinding) and record.delete_projects and deletion == Deletion.REMOVE

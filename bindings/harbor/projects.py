"""Finds or creates the project for a new robot, and deletes the projects that a binding created."""

from datetime import datetime, timedelta

from bindings.harbor.client import Harbor, HarborError, HarborReason
from bindings.models import KIND, CreatedProject, HarborServer, PullSecretBinding, TargetReason
from bindings.models.binding import Access
from controlplane.access.actor import Actor
from controlplane.models import Action, awaited_lease

LEASE_LIFE = timedelta(seconds=60)
# If Harbor's answer was lost, a project is ours when it was created this close to our request, clock skew included.
INTENT_WINDOW = timedelta(minutes=2)


def ensure(
    harbor: Harbor, server: HarborServer, binding: PullSecretBinding, name: str, *, templated: bool, actor: Actor
) -> int:
    """Returns the project's id."""
    with awaited_lease(f"project:{server.pk}:{name}", LEASE_LIFE) as held:
        if not held:
            raise HarborError(HarborReason.BUSY, f"Another worker is still busy with the project {name}.")
        if not harbor.project_exists(name) and (created := _create(harbor, server, binding, name, actor)):
            return created
        row = CreatedProject.objects.filter(server=server, name=name, binding=binding).first()
        if row and is_ours(harbor, row):
            assert row.harbor_id is not None
            return row.harbor_id
        if templated and not binding.adopt:
            fix = "Ask the platform team to set adopt" if binding.team else "Set adopt"
            actions = "pull and overwrite" if binding.harbor_access == Access.PUSH else "pull"
            raise HarborError(
                TargetReason.FOREIGN_PROJECT,
                f"The project {name} exists, and this binding did not create it. "
                f"{fix} if this namespace may {actions} its images.",
            )
        return harbor.project_id(name)


def _create(harbor: Harbor, server: HarborServer, binding: PullSecretBinding, name: str, actor: Actor) -> int | None:
    """The new project's id, or None if someone else has just created it."""
    if not binding.create_projects:
        message = f"There is no project {name}. Create it, or set create_projects."
        raise HarborError(HarborReason.PROJECT_MISSING, message)
    CreatedProject.objects.filter(server=server, name=name).delete()
    intent = CreatedProject.objects.create(binding=binding, server=server, url=harbor.url, name=name)
    try:
        intent.harbor_id = harbor.create_project(name)
    except HarborError as error:
        if 400 <= error.status < 500:
            intent.delete()
        if error.status == 409:
            return None
        raise
    intent.save(update_fields=["harbor_id"])
    actor.event(KIND, binding.name, Action.CREATE, f"Harbor project {name}").save()
    return intent.harbor_id


def is_ours(harbor: Harbor, row: CreatedProject) -> bool:
    """False if someone has recreated the project. If Harbor's answer was lost, this also stores the id."""
    # Another Harbor may have given the same id to its own project of this name, so there the time must match too.
    if row.harbor_id is not None and row.url in ("", harbor.url):
        return harbor.project_id(row.name) == row.harbor_id
    project = harbor.project(row.name)
    created_then = abs(datetime.fromisoformat(project["creation_time"]) - row.created_at) <= INTENT_WINDOW
    if not created_then or row.harbor_id not in (None, project["project_id"]):
        return False
    row.harbor_id, row.url = project["project_id"], harbor.url
    row.save(update_fields=["harbor_id", "url"])
    return True


def dispose_of(harbor: Harbor, row: CreatedProject) -> str:
    """Deletes the project if it is ours and empty. Returns why it was kept, if it was."""
    if not harbor.project_exists(row.name):
        return "" if row.url in ("", harbor.url) else f"it was created at {row.url}, and the server has another URL now"
    try:
        if not is_ours(harbor, row):
            return "it is no longer the one that this binding created"
        # Harbor would delete other people's robots with the project.
        assert row.harbor_id is not None
        if next(harbor.robots(row.harbor_id), None):
            return "it has other robots"
        return "" if harbor.delete_project(row.name) else "it holds repositories"
    except HarborError as error:
        if error.status != 403:
            raise
        return "the login may not delete it"

"""Admin actions. Each is a button on a row's page, and a bulk action on the list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.contrib import messages
from django.http import HttpRequest

from controlplane import registration
from controlplane.access.actor import Actor
from controlplane.access.audit import record_refusal
from controlplane.errors import Conflict, InputError, Refusal, Unavailable
from controlplane.records import drafts, removals, rotating, saving


@dataclass(frozen=True)
class Action:
    name: str
    label: str
    # Returns the messages to show. It must check the actor's permissions itself, as the API may call it too.
    run: Callable[[Any, Actor], Sequence[str]]
    offered: Callable[[Any], bool] = lambda row: True
    # The confirmation to ask for, if the action cannot be undone.
    question: str = ""
    # What to warn of on the page that asks the question.
    warnings: Callable[[Any, Actor], Sequence[str]] = lambda row, actor: ()
    # What must not have changed since the question was asked, so that a second click does not repeat the action.
    state: Callable[[Any], str] = lambda row: ""

    def perform(self, request: HttpRequest, row: Any, actor: Actor) -> None:
        # Django capitalises a message's first letter, so start with the kind and not with the record's name.
        subject = f"{row._meta.verbose_name} {row}"
        try:
            if request.POST.get("seen", "") not in ("", self.state(row)):
                raise Conflict(f"The {subject} has changed since you were asked. Look at it, and try again.")
            notes = self.run(row, actor)
        except (Refusal, InputError) as refusal:
            messages.error(request, str(refusal))
            record_refusal(actor, type(row).__name__, str(row), str(refusal))
        except Unavailable as failure:
            messages.error(request, f"{subject}: {failure}")
        else:
            show = messages.warning if any(isinstance(note, rotating.Caution) for note in notes) else messages.success
            show(request, f"{subject}: {' '.join(notes)}")


def _rotate(record: Any, actor: Actor, *, revoke: bool) -> list[str]:
    kind = registration.kind_of(record)
    notes = rotating.rotate(kind, record, actor, rotating.Rotation(revoke))
    return ["Revocation requested." if revoke else "Rotation requested.", *notes]


def _revocation_warnings(record: Any, actor: Actor) -> list[str]:
    return registration.kind_of(record).rotation_warnings(record, rotating.Rotation(revoke=True))


def rotation(offered: Callable[[Any], bool]) -> tuple[Action, Action]:
    question = "The old credential gets no overlap, and whatever still uses it fails once it has ended. Is it stolen?"
    return (
        Action("rotate", "Rotate", partial(_rotate, revoke=False), offered),
        Action("revoke", "Revoke and rotate", partial(_rotate, revoke=True), offered, question, _revocation_warnings),
    )


def edit(record: Any, actor: Actor, **fields: Any) -> list[str]:
    draft = drafts.read(registration.kind_of(record), fields, actor, record, partial=True)
    drafts.check([draft])
    removals.require_confirmation(actor, [draft])
    saving.save([draft])
    return draft.warnings


SUSPENSION = (
    Action(
        "suspend",
        "Suspend",
        lambda record, actor: ["Suspended.", *edit(record, actor, suspended=True)],
        lambda record: not record.suspended,
    ),
    Action(
        "resume",
        "Resume",
        lambda record, actor: ["Resumed.", *edit(record, actor, suspended=False)],
        lambda record: record.suspended,
    ),
)

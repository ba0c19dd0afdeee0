"""One set of views serves every kind."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from django.db.models import QuerySet
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from controlplane.access.actor import Actor
from controlplane.api.base import Door
from controlplane.api.conditions import etag, require_match, waiting
from controlplane.documents import as_boolean, quoted
from controlplane.errors import Conflict, Fault, Invalid, NotFound, PreconditionFailed
from controlplane.models import Phase, Record, writing
from controlplane.records import deleting, dependents, drafts, previews, removals, rotating, saving
from controlplane.records.fields import as_text
from controlplane.records.kinds import Kind, RecordKind


def answer(kind: Kind, view: Door, row: Any, status: int = 200, warnings: list[str] | None = None) -> Response:
    data = kind.serializer_for(view.actor)(row).data
    headers = {"ETag": etag(row)} if isinstance(row, Record) and kind.in_full(view.actor) else {}
    return Response(data | {"warnings": warnings} if warnings else data, status=status, headers=headers)


class KindView(Door, mixins.ListModelMixin, GenericViewSet[Any]):
    kind: ClassVar[Kind]

    def get_serializer_class(self) -> Any:
        faked = getattr(self, "swagger_fake_view", False)
        return self.kind.serializer if faked else self.kind.serializer_for(self.actor)

    def get_queryset(self) -> QuerySet[Any]:
        if getattr(self, "swagger_fake_view", False):
            return self.kind.model._default_manager.none()
        self.kind.require(self.actor, "view")
        return self.kind.visible(self.actor)

    def get_object(self) -> Any:
        return self.kind.find(self.actor, self.kwargs[self.lookup_field])

    def retrieve(self, request: Request, **key: str) -> Response:
        self.refuse_options_but("wait")
        with waiting(request) as settled:
            row = settled(self.get_object) if self.kind.in_full(self.actor) else self.get_object()
            return answer(self.kind, self, row)


class RecordView(KindView):
    kind: ClassVar[RecordKind[Any]]

    @property
    def writer(self) -> Actor:
        """The actor of a create, a change or a delete, each of which saves nothing with `?dry_run`."""
        return self.actor.for_dry_run() if self.actor.plan_only and self.flag("dry_run") else self.actor

    def create(self, request: Request) -> Response:
        return self._write(request.data, None)

    def update(self, request: Request, name: str) -> Response:
        document, stored = request.data, self.kind.visible(self.actor).filter(name=name).first()
        if stored is None and self.actor.teams and not self.kind.may_name(self.actor, name):
            raise NotFound(f"There is no {self.kind.noun} {quoted(name)}.")
        if isinstance(document, dict) and document.setdefault("name", name) != name:
            raise Invalid([Fault("name", "This differs from the name in the URL. A record cannot be renamed.")])
        return self._write(document, stored)

    def partial_update(self, request: Request, name: str) -> Response:
        return self._write(request.data, self.get_object(), partial=True)

    def destroy(self, request: Request, name: str) -> Response:
        record = self.get_object()
        self.refuse_options_but("dry_run", "orphan", "gone", "wait", "confirm")
        deletion = deleting.deletion_from(orphan=self.flag("orphan"), gone=self.flag("gone"))
        deleting.check_deletion(self.kind, record, self.writer, deletion)
        require_match(request, record)
        if self.flag("dry_run"):
            plan = previews.of_deletion(self.kind, record, self.writer, deletion)
            return Response(plan.as_json() | {"warnings": deleting.notes_on(self.kind, record, deletion)})
        with waiting(request) as settled:
            with writing():
                require_match(request, self._reread(record))
                result = deleting.delete(self.kind, record, self.actor, deletion)
            current = settled(lambda: self._reread(record))
        return answer(self.kind, self, current, 202, result.notes) if current else Response(status=204)

    def _write(self, document: object, stored: Any, *, partial: bool = False) -> Response:
        self.kind.require(self.writer, "change" if stored else "add", stored)
        self.refuse_options_but("dry_run", "unverified", "confirm", "wait")
        require_match(self.request, stored)
        dry_run, confirmed, unverified = map(self.flag, ("dry_run", "confirm", "unverified"))
        draft = drafts.read(self.kind, document, self.writer, stored, partial=partial, unverified=unverified)
        if not stored and self.kind.visible(self.actor).filter(name=draft.record.name).exists():
            raise Conflict(f"{draft.title} already exists. Change that one with PUT or PATCH, or choose another name.")
        with waiting(self.request) as settled:
            drafts.check([draft], dry_run=dry_run)
            if dry_run:
                removal = [] if confirmed else list(removals.large_removal(self.actor, [draft]))
                return Response(previews.of_drafts([draft]).as_json() | {"warnings": [*draft.warnings, *removal]})
            if not confirmed:
                removals.require_confirmation(self.actor, [draft])
            self._save(draft)
            current = settled(lambda: self._reread(draft.record)) or draft.record
            behind = list(self._await_users(current, settled)) if "wait" in self.request.query_params else []
        return answer(self.kind, self, current, 200 if stored else 201, [*draft.warnings, *behind])

    def _await_users(self, record: Record, settled: Callable[[Callable[[], Any]], Any]) -> Iterator[str]:
        """A warning for each record that uses this one and is not ready when the wait ends."""
        for kind in dependents.deliverers(self.kind):
            visible = kind.visible(self.actor)
            for name in list(dependents.users(self.kind, record.name, kind, visible.values())):
                row = visible.filter(name=name)
                # One that has nothing left to roll out is not waited for: it may be pending for want of a cluster.
                settled(row.filter(rolled_out=False).first)
                if (user := row.first()) and user.phase != Phase.READY:
                    yield f"The {kind.singular} {name} is {user.phase}. {user.message}"

    def _save(self, draft: drafts.Draft[Any]) -> None:
        try:
            saving.save([draft])
        except Conflict as lost_race:
            raise (PreconditionFailed(lost_race.faults) if "If-Match" in self.request.headers else lost_race) from None

    def _reread(self, record: Record) -> Any:
        return self.kind.rows().filter(pk=record.pk).first()


class RotatableView(RecordView):
    @action(detail=True, methods=["post"])
    def rotate(self, request: Request, name: str) -> Response:
        """Takes its options from the body or the query string."""
        record, known = self.get_object(), ("revoke", "cluster", "namespace")
        self.refuse_options_but(*known, "wait")
        given = request.query_params.dict() | self.body(known)
        cluster, namespace = (as_text(given.get(option, ""), 63) for option in known[1:])
        rotation = rotating.Rotation(as_boolean(given.get("revoke", False)), cluster, namespace)
        with waiting(request) as settled:
            notes = rotating.rotate(self.kind, record, self.actor, rotation)
            return answer(self.kind, self, settled(self.get_object), 202, notes)

"""Describes a kind of row once, for the admin, the API and the commands."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, TypeVar

from django.db import models
from django.utils.module_loading import import_string
from django.utils.text import capfirst

from controlplane import registration
from controlplane.access.actor import Actor
from controlplane.documents import quoted
from controlplane.documents.times import parse_bound
from controlplane.engine.report import Entry
from controlplane.errors import Fault, Forbidden, InputError, Invalid, NotFound
from controlplane.models import Catalog, Cluster, Deletion, Record
from controlplane.records.fields import Field, Reference, References, Secret
from controlplane.records.waits import Wait, on_clusters

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Referent:
    """A record that another record names in `field`."""

    field: str
    kind: str
    name: str


@dataclass(frozen=True)
class Rotation:
    # Drop the old credential at once, with no overlap.
    revoke: bool = False
    cluster: str = ""
    namespace: str = ""


def titled(*paths: str) -> dict[str, str]:
    """Columns that are titled after the ends of their paths: `status.last_pass_at` is LAST PASS."""
    return {path.rpartition(".")[2].removesuffix("_at").replace("_", " ").upper(): path for path in paths}


def number_of(name: str, value: str) -> int:
    """The value of a filter that takes a number."""
    if not (value.isascii() and value.isdigit() and len(value) < 10):
        raise Invalid(f"The filter {name} takes a whole number.")
    return int(value)


def bound_of(name: str, value: str) -> datetime:
    """The value of the filter `since` or `until`."""
    try:
        return parse_bound(value, upper=name == "until")
    except InputError as error:
        raise Invalid([Fault(name, str(error))]) from None


class Kind:
    """Rows that can be listed."""

    name: str
    route: str
    singular: str
    model: type[models.Model]
    serializer_path: str
    # Column title -> dotted path in the API's answer.
    columns: Mapping[str, str]
    # Filter name -> ORM lookup.
    filters: Mapping[str, str] = {}
    lookup = "id"
    # Whether people write its rows.
    writable = False
    # Whether a row can belong to a team, whose members may then write it. Members can at most view other kinds.
    for_teams = False
    # Whether a member is shown no more than the names of the rows that it can see.
    names_alone = False

    @property
    def serializer(self) -> Any:
        return import_string(self.serializer_path)

    @property
    def noun(self) -> str:
        """What a sentence calls one row, in the admin's words: "Harbor server". `name` is for manifests."""
        shown = str(self.model._meta.verbose_name)
        return self.name if shown.lower() == self.name.lower() else shown

    def called(self, name: str) -> str:
        """A row at the start of a sentence: "Binding pull"."""
        return f"{capfirst(self.noun)} {name}".strip()

    def for_table(self, row: dict[str, Any]) -> dict[str, Any]:
        """A row of the API's answer, with what only `columns` needs."""
        return row

    def permission(self, action: str) -> str:
        return f"{self.model._meta.app_label}.{action}_{self.model._meta.model_name}"

    def serializer_for(self, actor: Actor) -> Any:
        return self.serializer if self.in_full(actor) else import_string("controlplane.api.serializers.NameSerializer")

    def is_staff(self, actor: Actor, action: str) -> bool:
        """Whether a Django permission lets the actor do it to every row. As in the admin, changing implies viewing."""
        return actor.has(self.permission(action)) or (action == "view" and actor.has(self.permission("change")))

    def in_full(self, actor: Actor) -> bool:
        return not self.names_alone or self.is_staff(actor, "view")

    def why_not(self, actor: Actor, action: str, row: Any = None) -> str:
        if actor.read_only and action != "view":
            if actor.plan_only:
                return f"A plan-only token cannot {action} a {self.noun}. Ask for a dry run, or use another token."
            return f"To {action} a {self.noun} you need a token that is not read-only."
        if self.is_staff(actor, action) or (actor.teams and action == "view"):
            return ""
        if not (actor.teams and self.for_teams) or (row is not None and row.team not in actor.teams):
            return f"To {action} a {self.noun} you need the permission {self.permission(action)}."
        return "" if row is None else self.why_staff_only(row)

    def why_staff_only(self, row: Any) -> str:
        """Why the members of the row's team may not write it. Empty if they may."""
        return ""

    def allows(self, actor: Actor, action: str, row: Any = None) -> bool:
        return not self.why_not(actor, action, row)

    def require(self, actor: Actor, action: str, row: Any = None) -> None:
        if why := self.why_not(actor, action, row):
            raise Forbidden(why)

    def rows(self) -> models.QuerySet[Any]:
        return self.model._default_manager.all()

    def for_members(self, actor: Actor) -> models.QuerySet[Any]:
        return self.rows().none()

    def visible(self, actor: Actor) -> models.QuerySet[Any]:
        return self.rows() if self.is_staff(actor, "view") else self.for_members(actor)

    def find(self, actor: Actor, key: str) -> Any:
        self.require(actor, "view")
        sound = key.isprintable() if self.lookup == "name" else key.isascii() and key.isdigit() and len(key) < 18
        found = self.visible(actor).filter(**{self.lookup: key}).first() if sound else None
        if found is None:
            raise NotFound(f"There is no {self.noun} {quoted(key)}.")
        return found

    def filtered(self, actor: Actor, rows: models.QuerySet[Any], filters: Mapping[str, str]) -> models.QuerySet[Any]:
        for name, value in filters.items():
            if name not in self.filters:
                known = ", ".join(self.filters)
                raise Invalid(f"{quoted(name)} is not a filter for {self.route}. Use one of: {known}.")
            rows = self.narrow(rows, name, value) if value.isprintable() and self.in_full(actor) else rows.none()
        return rows

    def narrow(self, rows: models.QuerySet[Any], name: str, value: str) -> models.QuerySet[Any]:
        return rows.filter(**{self.filters[name]: value})


class RecordKind(Kind, Generic[R]):
    """Rows that people write. The admin, the API and `apply` all go through these methods."""

    model: type[R]
    fields: Sequence[Field]
    filters = {"phase": "phase"}
    lookup = "name"
    writable = True
    # Whether a member sees the events that are about its team's namespaces, whoever owns the record.
    events_by_namespace = False
    example: Mapping[str, Any]
    # The `Deletion` values that the kind allows, besides REMOVE.
    deletions: Sequence[str] = ()
    editable_while_deleting = False
    rotatable = False
    # Whether a pass ends the phase `pending`, so that a caller can wait for the record to be ready.
    rolls_out = False
    # The fields whose change can remove Secrets from clusters, and so may need confirming.
    narrowing: Sequence[str] = ()
    # Further keys in the API's answers, which are ignored on input.
    read_only: Sequence[str] = ()

    def may_name(self, actor: Actor, name: str) -> bool:
        """Whether the actor may create a record with this name."""
        return self.is_staff(actor, "add")

    def validate(self, draft: "Draft[R]", catalog: Catalog) -> None:
        """Checks the fields together, without the network."""

    def verify(self, draft: "Draft[R]", catalog: Catalog) -> None:
        """Runs the checks that need the network, once every record in the request is valid."""

    def assume(self, draft: "Draft[R]", catalog: Catalog) -> None:
        """Runs in place of `verify` in a dry run that may contact no new address. It notes what passing would give."""

    def after_stages(self, draft: "Draft[R]") -> R:
        """For the dry run of a staged change: a copy of the record with which it would reach every cluster at once."""
        return draft.record

    def saved(self, draft: "Draft[R]") -> None:
        """Runs in the transaction that saved the draft, before `changed`."""

    def changed(self, record: R, revision: int) -> None:
        """Runs in the transaction that saved the record or asked for its deletion."""

    def outdate(self, record: R, revision: int) -> None:
        """Marks what was delivered for the record as not ready until a pass has seen this revision."""

    def reach(self, record: R, clusters: Sequence[Cluster], catalog: Catalog) -> Iterable[str]:
        """The names of the clusters that a change to the record may affect, those that it has just left included."""
        return (cluster.name for cluster in clusters)

    def rotation_warnings(self, record: R, request: Rotation) -> list[str]:
        """What the rotation would wait for or break. Runs before `rotate`, may use the network, and stores nothing."""
        return []

    def rotate(self, record: R, request: Rotation, revision: int) -> list[str]:
        """Runs in a transaction. Returns notes to show to the user."""
        raise NotImplementedError

    def leftovers(self, record: R) -> list[str]:
        """What must still be cleaned up before a deleted record can go."""
        return []

    def cleans_up_in(self, record: R) -> Iterable[Cluster]:
        """The clusters that a pass must visit before the deleted record can go."""
        named = self.named_clusters(record) if self.rolls_out and self.leftovers(record) else ()
        return Cluster.objects.filter(name__in=named).defer("kubeconfig")

    def waits(self, record: R, deletion: str) -> list[Wait]:
        """The clusters and servers that would keep this deletion from finishing."""
        return [] if deletion == Deletion.GONE else list(on_clusters(self.cleans_up_in(record)))

    def saving_entries(self, planned: Sequence[Entry], catalog: Catalog) -> list[Entry]:
        """For a dry run: what the changes planned for records of this kind would bring about outside the clusters."""
        return []

    def parting_entries(self, record: R, deletion: str) -> list[Entry]:
        """For a dry run: what deleting it would do outside the clusters."""
        return []

    def parting_notes(self, record: R, deletion: str) -> list[str]:
        """Warnings to show to the user who deletes the record."""
        return []

    def is_confidential(self, record: R, field: Field) -> bool:
        """Whether events must leave out the value of this field, although it is not a secret one."""
        return False

    def referents(self, record: R) -> Iterator[Referent]:
        for spec in self.fields:
            if isinstance(spec, References):
                yield from (Referent(spec.name, spec.to, name) for name in getattr(record, spec.name))
            elif isinstance(spec, Reference) and (name := getattr(record, spec.name)):
                yield Referent(spec.name, spec.to, name)

    def named_clusters(self, record: R) -> list[str]:
        return [to.name for to in self.referents(record) if to.kind == "Cluster"]

    @property
    def stored_fields(self) -> list[Field]:
        return [spec for spec in self.fields if spec.stored]

    def column_of(self, name: str) -> str:
        """The column that holds a field's value."""
        return name

    def model_field(self, name: str) -> Any:
        return self.model._meta.get_field(name)

    def label_for(self, spec: Field) -> str:
        return spec.label or str(capfirst(self._from_column(spec, "verbose_name") or spec.name.replace("_", " ")))

    def help_for(self, spec: Field) -> str:
        return spec.help_text or self._from_column(spec, "help_text")

    def _from_column(self, spec: Field, attribute: str) -> str:
        return next((str(getattr(one, attribute)) for one in self.model._meta.fields if one.name == spec.name), "")

    def choices(self, actor: Actor) -> list[str]:
        """The names that this actor may refer to."""
        confined = actor.teams and not any(kind.is_staff(actor, "change") for kind in registration.team_kinds())
        rows = self.for_members(actor) if confined else self.rows()
        return list(rows.filter(deletion="").values_list("name", flat=True))


@dataclass
class Draft(Generic[R]):
    """A record that has been read from a document and is not saved yet, with what checking it has found."""

    kind: RecordKind[R]
    actor: Actor
    record: R
    stored: R | None
    unverified: bool = False
    # The fields that the document named.
    given: frozenset[str] = frozenset()
    # The secrets that the document gave. Those kept from the stored record are not here.
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    # In a dry run: the secrets that were named and not read. Each has its stored value, or else a stand-in.
    skipped: set[str] = field(default_factory=set, kw_only=True)
    # Column values that the checks produced, such as the status. They are saved with the record.
    findings: dict[str, Any] = field(default_factory=dict, repr=False)
    faults: list[Fault] = field(default_factory=list)
    denials: list[Fault] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # The warnings that the admin has a person confirm before it saves.
    questions: list[str] = field(default_factory=list, kw_only=True)
    # The warnings that must be confirmed in the API and `apply` too.
    objections: list[str] = field(default_factory=list, kw_only=True)
    dry_run: bool = field(default=False, kw_only=True)
    # Shared by the drafts of one request, so that their checks can avoid repeating a call to an outside system.
    shared: dict[Any, Any] = field(default_factory=dict, repr=False, kw_only=True)

    def __str__(self) -> str:
        return f"{self.kind.name} {self.record.name}".strip()

    @property
    def title(self) -> str:
        return self.kind.called(self.record.name)

    @property
    def is_saved(self) -> str:
        """The words for a warning that speaks of the save, which a dry run does not make."""
        return "would be saved" if self.dry_run else "is saved"

    @property
    def saved_to_retry(self) -> str:
        return "It would be saved, and tried again." if self.dry_run else "It is saved, and will be tried again."

    def refuse(self, name: str, message: str) -> None:
        """A skipped secret is not refused, since its real value is not known."""
        if name not in self.skipped:
            self.refuse_any_value(name, message)

    def refuse_any_value(self, name: str, message: str) -> None:
        """For a fault that does not depend on the field's value, and so holds for a skipped secret too."""
        self.faults.append(Fault(name, message, str(self)))

    def forbid(self, name: str, message: str) -> None:
        self.denials.append(Fault(name, message, str(self)))

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def ask(self, message: str) -> None:
        """A warning that the admin shows before it saves, and wants confirmed. The API and `apply` only warn."""
        self.questions.append(message)
        self.warn(message)

    def require_confirmation(self, message: str) -> None:
        """The save is refused with this message until it is confirmed. A dry run only warns."""
        self.objections.append(message)
        self.warn(f"{message} Saving it must be confirmed." if self.dry_run else message)

    def note(self, **findings: Any) -> None:
        self.findings.update(findings)
        for name, value in findings.items():
            setattr(self.record, name, value)

    def changed(self, *names: str) -> list[str]:
        """The named fields that differ from the stored record, or, for a new record, from their defaults."""
        before = self.stored or self.kind.model()
        return [name for name in names if getattr(before, name) != getattr(self.record, name)]

    def refuse_unless_default(self, names: Sequence[str], why: str) -> None:
        """Refuses each named field that is set. A stored secret is cleared instead, since omitting one keeps it."""
        blank = self.kind.model()
        for spec in (spec for spec in self.kind.fields if spec.name in names):
            if not isinstance(spec, Secret):
                if getattr(self.record, spec.name) != getattr(blank, spec.name):
                    self.refuse(spec.name, f"{why} Remove it.")
            elif self.secrets.get(spec.name):
                self.refuse_any_value(spec.name, f"{why} Remove it.")
            elif spec.stored:
                setattr(self.record, spec.name, "")

    @property
    def outcome(self) -> str:
        return "created" if self.stored is None else "updated" if self.modified else "unchanged"

    @property
    def modified(self) -> bool:
        return self.stored is None or bool(self.changed("owner", *(spec.name for spec in self.kind.stored_fields)))

"""The rules for a Registry."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.db.models import QuerySet

from bindings.delivery import reach
from bindings.delivery import status as binding_status
from bindings.models import PullSecretBinding, Registry
from bindings.models.registry import Setting
from bindings.registry import usernames
from bindings.registry.addresses import covers, normalize_server, parse_image
from bindings.registry.dockerconfig import Login
from bindings.scope.registries import shared_key
from bindings.scope.shaping import why_unfit
from bindings.sources import SOURCES
from bindings.sources.base import DESTINATION
from bindings.sources.chores import life_cycle_of
from bindings.sources.followed import SecretPath
from bindings.sources.versioning import is_in_step, note_login, note_replaced_login, versioned_login
from bindings.sources.vetting import Vetting, revocation_of
from bindings.versions.history import History, destination_of, login_of
from bindings.versions.stages import Stages, called, matches_any, next_stage, stages_of
from controlplane.access.actor import Actor
from controlplane.kube.names import check_image_pattern
from controlplane.models import Catalog, Cluster
from controlplane.records import fields
from controlplane.records.drafts import NOT_CHECKED, STAND_IN
from controlplane.records.fields import Field
from controlplane.records.kinds import Draft, RecordKind, Referent, titled


def add_source_fields() -> list[fields.Field]:
    """Returns the fields that the sources declare, and gives Registry an attribute for each that has no column."""
    declared: dict[str, fields.Field] = {}
    columns = {column.name for column in Registry._meta.fields if column.editable} - {"id", "name"}
    for spec in (spec for source in SOURCES.values() for spec in source.declared):
        if declared.setdefault(spec.name, spec) != spec:
            raise ImproperlyConfigured(f"Two sources declare {spec.name} differently. Share one, or rename one.")
    for name, spec in declared.items():
        if name not in columns and hasattr(Registry, name):
            raise ImproperlyConfigured(f"A source declares {name}, which Registry uses itself. Rename the field.")
        if name not in columns and spec.stored:
            setattr(Registry, name, Setting(name, spec.default, secret=isinstance(spec, fields.Secret)))
    return list(declared.values())


class RegistryKind(RecordKind[Registry]):
    name = "Registry"
    route = "registries"
    singular = "registry"
    model = Registry
    serializer_path = "bindings.api.serializers.RegistrySerializer"
    columns = titled("name", "server", "auth", "status.phase", "status.checked_at", "status.message")
    filters = {"phase": "phase", "auth": "auth", "server": "server"}
    names_alone = True
    narrowing = ("auth", "cluster")
    example = {"name": "ghcr", "server": "ghcr.io", "username": "acme-bot", "password": "a token"}
    fields = (
        fields.Text("server", normalize_server),
        fields.TextList("aliases", normalize_server),
        fields.Choice("auth", tuple(SOURCES)),
        *add_source_fields(),
        fields.Flag("check_credential"),
        fields.Text("check_image", parse_image),
        fields.Flag("plain_http"),
        fields.certificates("ca_bundle"),
        fields.TextList("ignore_images", check_image_pattern),
        Stages("rollout"),
    )

    def __init__(self) -> None:
        # An extension may have added a field under a name that a source has taken since. The extension's one is kept.
        vars(self)["fields"] = tuple({spec.name: spec for spec in self.fields}.values())

    def for_members(self, actor: Actor) -> QuerySet[Any]:
        return self.rows().filter(name__in=[name for team in actor.teams.values() for name in team.registries])

    def validate(self, draft: Draft[Registry], catalog: Catalog) -> None:
        registry, source = draft.record, SOURCES[draft.record.auth]
        foreign = [name for other in SOURCES.values() for name in other.names if name not in source.names]
        draft.refuse_unless_default(foreign, f"This is not used with auth: {source.auth}.")
        if not registry.server and not source.per_account:
            draft.refuse("server", "Give the registry's host as it is written in image names, such as ghcr.io.")
            return
        source.validate(draft, catalog)
        if not source.versioned:
            draft.refuse_unless_default(["rollout"], f"With auth: {source.auth}, tokens are renewed without stages.")
        if registry.check_image and registry.server:
            self._check_image_host(draft)
        for binding in catalog.all(PullSecretBinding).values():
            if registry.name not in binding.registries:
                continue
            if clash := shared_key(binding, catalog) or why_unfit(binding, catalog):
                draft.refuse("server", f"The binding {binding.name} could not hold it: {clash}")

    def _check_image_host(self, draft: Draft[Registry]) -> None:
        host, first = draft.record.server.partition("/")[0], draft.record.check_image.partition("/")
        names_a_host = first[1] and ("." in first[0] or ":" in first[0])
        if names_a_host and not covers(host, parse_image(draft.record.check_image).host.lower()):
            draft.refuse("check_image", f"This image is not on {host}. Name one that is.")

    def verify(self, draft: Draft[Registry], catalog: Catalog) -> None:
        source = SOURCES[draft.record.auth]
        source.complete(draft, catalog)
        if not draft.faults:
            source.prepare(draft)
            if draft.changed("auth"):
                draft.record.source_session = {}
            life_cycle_of(draft.record, catalog).verify(draft)
            if draft.changed("source_session"):
                draft.note(source_session=draft.record.source_session)
            self._check_stages(draft, catalog)

    def assume(self, draft: Draft[Registry], catalog: Catalog) -> None:
        registry, source = draft.record, SOURCES[draft.record.auth]
        if source.per_account:
            self.verify(draft, catalog)
            return
        own = [spec.name for spec in self.stored_fields if spec.name in source.names]
        rechecked = draft.changed("auth", "check_credential", "check_image", *DESTINATION, *own)
        if rechecked:
            draft.warn(NOT_CHECKED)
        if path := getattr(registry, "password_from", ""):
            # With a stand-in, the plan would say that adopting the copied Secret changes its password.
            cluster = catalog.get(Cluster, SecretPath.parse(path).cluster)
            if cluster is None or cluster.contactable:
                source.complete(draft, catalog)
        login = source.login(registry)
        if login is None or not login.password or (source.fetches and draft.changed("auth", *own)):
            # The real apply gets a login only for a record that it checks again.
            if rechecked:
                draft.note(**source.holding(registry, Login(registry.username or STAND_IN, STAND_IN)))
        elif revocation := revocation_of(login):
            draft.refuse(source.error_field(draft), revocation.message)
        elif draft.stored and login != SOURCES[draft.stored.auth].login(draft.stored):
            # `unverified` leaves out the proof, which would ask the registry.
            for objection in Vetting(registry, draft.stored, login, unverified=True).objections():
                draft.require_confirmation(objection.message)
        self._check_stages(draft, catalog)

    def _check_stages(self, draft: Draft[Registry], catalog: Catalog) -> None:
        registry, stored = draft.record, draft.stored
        fleet = catalog.column(Cluster, "labels").values() if draft.changed("rollout") else ()
        for stage in stages_of(registry.rollout) if fleet else ():
            if not any(matches_any([stage.cluster_selector], labels) for labels in fleet):
                draft.warn(f"The stage {stage.cluster_selector} matches no cluster's labels.")
        if not (stored and (registry.rollout or stored.rollout) and SOURCES[registry.auth].versioned):
            return
        history, login, stages = History.of(registry.name), versioned_login(registry), stages_of(registry.rollout)
        if stages and (why := _why_unstaged(registry, stored, history, login)):
            draft.require_confirmation(f"{why} at once, with no stages and no way back.")
        elif (rolling := history.rolling) and draft.changed("rollout") and login_of(rolling) == login:
            selector, following = rolling.selectors[-1], next_stage(stages, rolling.selectors)
            if all(stage.cluster_selector != selector for stage in stages):
                place = called(following.cluster_selector if following else None)
                ends = f"The rollout is at the stage {selector}, and taking that out ends its wait."
                draft.warn(f"{ends} Version {rolling.number} then goes to {place}.")

    def after_stages(self, draft: Draft[Registry]) -> Registry:
        registry = draft.record
        if not (draft.stored and registry.rollout) or is_in_step(registry, History.of(registry.name)):
            return registry
        unstaged = copy.copy(registry)
        unstaged.rollout = []
        return unstaged

    def saved(self, draft: Draft[Registry]) -> None:
        # The status in the draft may be older than the stored one.
        draft.record.refresh_from_db()
        note_replaced_login(draft.stored, draft.actor)
        note_login(draft.record, draft.actor)

    def changed(self, record: Registry, revision: int) -> None:
        if record.deletion:
            (history := History.of(record.name)).end()
            history.save()

    def column_of(self, name: str) -> str:
        setting = getattr(Registry, name)
        return setting.column if isinstance(setting, Setting) else name

    def outdate(self, record: Registry, revision: int) -> None:
        binding_status.outdate_logins(record, revision)

    def reach(self, record: Registry, clusters: Sequence[Cluster], catalog: Catalog) -> Iterator[str]:
        yield from reach.of_bindings(lambda binding: record.name in binding.registries, clusters, catalog)
        yield from self.named_clusters(record)

    def is_confidential(self, record: Registry, field: Field) -> bool:
        named = field.name == "username" and bool(record.username)
        return named and usernames.is_secret(Login(record.username, record.password))

    def referents(self, record: Registry) -> Iterator[Referent]:
        yield from super().referents(record)
        for source in SOURCES.values():
            yield from source.referents(record)


def _why_unstaged(registry: Registry, stored: Registry, history: History, login: Login | None) -> str:
    """Empty if the clusters that wait for their stage can keep the login that they have."""
    source, current = SOURCES[stored.auth], history.current
    if source.issues and source.login(stored):
        return "The earlier login is a short-lived token, so every cluster gets the new one"
    if current and login is None:
        return "The earlier login is dropped, so every cluster gets the source's first one"
    if current and login_of(current) != login and current.destination != destination_of(registry):
        return "The earlier login may not be sent to the new address, so every cluster gets this one"
    return ""


REGISTRIES = RegistryKind()

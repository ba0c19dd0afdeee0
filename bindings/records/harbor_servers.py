"""The rules for a HarborServer."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

from django.db.models import QuerySet

from bindings.delivery import reach, status
from bindings.delivery.footprint import harbor_entries, harbor_waits
from bindings.harbor import retiring, servers
from bindings.harbor.client import HarborReason
from bindings.harbor.names import normalize_url
from bindings.models import HarborServer, Robot
from bindings.registry.addresses import normalize_server
from bindings.scope.grants import harbor_grants
from bindings.sources.followed import SecretPath, guard_following, source_referents
from bindings.sources.password import validate_login
from controlplane.access.actor import Actor
from controlplane.engine.report import Entry
from controlplane.models import Catalog, Cluster, Deletion, Phase
from controlplane.records import fields
from controlplane.records.drafts import NOT_CHECKED
from controlplane.records.kinds import Draft, RecordKind, Referent, titled
from controlplane.records.rotating import listed
from controlplane.records.waits import Wait

DESTINATION = ("url", "aliases", "ca_bundle", "insecure_skip_verify")


class HarborServerKind(RecordKind[HarborServer]):
    name = "HarborServer"
    route = "harbor-servers"
    singular = "harbor-server"
    model = HarborServer
    serializer_path = "bindings.api.serializers.HarborServerSerializer"
    columns = titled("name", "url", "status.phase", "status.version", "status.message")
    names_alone = True
    example = {"name": "harbor", "url": "https://harbor.example.com", "username": "pullplane", "password": "a password"}
    # Deleting the server's last robots needs a working login, so a wrong one must stay correctable.
    editable_while_deleting = True
    deletions = (Deletion.GONE,)
    fields = (
        fields.Text("url", normalize_url),
        fields.Text("username"),
        fields.Secret("password"),
        fields.Text("source_secret", SecretPath.parse),
        fields.TextList("aliases", normalize_server),
        fields.certificates("ca_bundle"),
        fields.Flag("insecure_skip_verify"),
    )

    def for_members(self, actor: Actor) -> QuerySet[Any]:
        return self.rows().filter(
            name__in=[grant.partition("/")[0] for team in actor.teams.values() for grant in harbor_grants(team)]
        )

    def validate(self, draft: Draft[HarborServer], catalog: Catalog) -> None:
        if not draft.record.url:
            draft.refuse("url", "Give Harbor's address, such as https://harbor.example.com.")
        if draft.record.source_secret:
            draft.refuse_unless_default(("username", "password"), "The login comes from source_secret.")
            guard_following(draft, DESTINATION)
        else:
            validate_login(draft, DESTINATION)

    def verify(self, draft: Draft[HarborServer], catalog: Catalog) -> None:
        if not draft.changed(*DESTINATION, "username", "password", "source_secret"):
            return
        draft.note(fetched_username="", fetched_password="", source_version="")
        if draft.stored and draft.changed("url"):
            draft.note(version="")
            self._warn_of_robots(draft)
        if draft.unverified:
            message = "It was saved without a check."
            draft.note(phase=Phase.PENDING, reason=HarborReason.UNVERIFIED, message=message, due_at=None)
        else:
            servers.ServerLogin(draft.record, catalog).verify(draft)
            if draft.stored and draft.stored.due_at and draft.record.due_at and not draft.faults:
                # The robots are audited when the check is due, and this check must not put that off.
                draft.note(due_at=None if draft.changed("url") else min(draft.stored.due_at, draft.record.due_at))

    def assume(self, draft: Draft[HarborServer], catalog: Catalog) -> None:
        if draft.changed(*DESTINATION, "username", "password", "source_secret"):
            draft.warn(NOT_CHECKED)
            draft.note(phase=Phase.READY)
        if draft.changed("url"):
            draft.note(registry_host=urlsplit(draft.record.url).netloc)
        if draft.stored and draft.changed("url"):
            self._warn_of_robots(draft)

    def _warn_of_robots(self, draft: Draft[HarborServer]) -> None:
        assert draft.stored is not None
        robots = Robot.objects.filter(server=draft.stored).exclude(url=draft.record.url).defer("secret")
        if named := [str(robot) for robot in robots.order_by("pk")]:
            urls = sorted({url or draft.stored.url for url in robots.values_list("url", flat=True)})
            draft.warn(
                f"Robots were minted at {listed(urls)}: {listed(named)}. Each Secret stays as it is until it has "
                "a robot that works at the new URL. If that is another Harbor, the old robots stay behind and work "
                "until they expire, so delete them there. An event names each."
            )

    def outdate(self, record: HarborServer, revision: int) -> None:
        status.outdate([binding.pk for binding in servers.bindings_of(record, Catalog())], revision)

    def reach(self, record: HarborServer, clusters: Sequence[Cluster], catalog: Catalog) -> Iterator[str]:
        yield from reach.of_bindings(lambda binding: binding.harbor_server == record.name, clusters, catalog)
        yield from Robot.objects.filter(server=record).values_list("cluster__name", flat=True).distinct()
        yield from self.named_clusters(record)

    def changed(self, record: HarborServer, revision: int) -> None:
        if record.deletion == Deletion.GONE:
            retiring.forget(record)

    def waits(self, record: HarborServer, deletion: str) -> list[Wait]:
        return [] if deletion == Deletion.GONE else harbor_waits(record)

    def parting_entries(self, record: HarborServer, deletion: str) -> list[Entry]:
        return harbor_entries(record, deletion)

    def parting_notes(self, record: HarborServer, deletion: str) -> list[str]:
        count = Robot.objects.filter(server=record).count() if deletion == Deletion.GONE else 0
        note = f"Robots forgotten and not deleted: {count:,}. Should that Harbor return, they work until they expire."
        return [note] if count else []

    def leftovers(self, record: HarborServer) -> list[str]:
        return [str(robot) for robot in Robot.objects.filter(server=record).defer("secret")]

    def referents(self, record: HarborServer) -> Iterator[Referent]:
        return source_referents(record.source_secret)


HARBOR_SERVERS = HarborServerKind()

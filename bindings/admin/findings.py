"""The scan's two lists, and what it puts under Needs attention."""

from typing import Any

from django.contrib import admin
from django.db.models import Count, Min, QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.http import urlencode

from bindings.models import LoginState, PullSecret, PullState, Scan, Workload
from bindings.records.inventory import BROKEN_SECRETS, PULL_SECRETS, WORKLOADS, is_scanning_staff, may_scan
from controlplane.access.actor import Actor
from controlplane.admin.base import KindAdmin, actor_of
from controlplane.admin.columns import link, list_of, page_of, state_column, text_column, time_column
from controlplane.admin.concerns import Group
from controlplane.admin.dashboard import Board, Concern
from controlplane.admin.filters import ChoiceFilter, ClusterFilter, CountingFilter
from controlplane.engine.report import counted
from controlplane.models import Phase
from controlplane.templatetags.pullplane import in_words, prose, relative

# One workload has a row for each container.
WORKLOAD = Concat(
    "cluster_name", Value("/"), "namespace", Value("/"), "kind", Value("/"), "name", output_field=TextField()
)
WHEN_EMPTY = "Run `pullplane scan`, or set scan on a cluster."
NAMED = 100


class ValueFilter(CountingFilter):
    column: str

    def count(self, rows: QuerySet[Any]) -> dict[str, int]:
        found = rows.exclude(**{self.column: ""}).values_list(self.column)
        return dict(found.annotate(n=Count("pk")).order_by("-n", self.column)[:30])

    def narrow(self, rows: QuerySet[Any], value: str) -> QuerySet[Any]:
        return rows.filter(**{self.column: value})


def value_filter(name: str, column: str) -> type[ValueFilter]:
    return type("Filter", (ValueFilter,), {"title": name.replace("_", " "), "parameter_name": name, "column": column})


class LoginFilter(ChoiceFilter):
    title = parameter_name = "login"
    values = LoginState.values


class PullFilter(ChoiceFilter):
    title = parameter_name = "pull"
    values = PullState.values


class FindingAdmin(KindAdmin):
    when_empty = WHEN_EMPTY

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest) -> bool:
        """Django would filter by any column, and so let a member test guesses of what only staff are shown."""
        shown = self.kind.filters.get(lookup) == lookup or lookup in ("cluster", "managed_by", "reason")
        return shown and "\0" not in value

    def place(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        query = urlencode({"cluster": row.cluster_name, "namespace": row.namespace})
        again = link("Scan again", f"{reverse('admin:inventory')}?{query}#scan") if may_scan(actor_of(request)) else ""
        return {
            "Cluster": row.cluster_name,
            "Namespace": link(row.namespace, f"{reverse('admin:namespace')}?q={row.namespace}"),
            "Scanned": format_html("{} {}", relative(row.observed_at), again),
        }


@admin.register(PullSecret)
class PullSecretAdmin(FindingAdmin):
    kind = PULL_SECRETS
    list_display = (
        "secret",
        state_column("login", "Login"),
        text_column("cluster_name", "Cluster"),
        "namespace",
        "server",
        "username",
        text_column("shown_managed_by", "Managed by"),
        "workloads",
        "reason",
    )
    list_filter = (
        LoginFilter,
        value_filter("managed_by", "managed_by"),
        value_filter("reason", "reason"),
        ClusterFilter,
    )
    search_fields = ("namespace", "secret", "server", "username", "=fingerprint")
    search_help_text = "Part of a namespace, a Secret, a server or a user name, or a whole fingerprint."

    def headline(self, row: Any) -> tuple[str, str, str]:
        return row.login, row.reason, row.message

    def facts(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        users = [(name, _workload_list(row, name)) for name in sorted(row.used_by)]
        return {
            **self.place(request, row),
            "Server": row.server,
            "User name": row.username,
            "Fingerprint": row.fingerprint and link(row.fingerprint, list_of(PullSecret, fingerprint=row.fingerprint)),
            "Managed by": row.shown_managed_by,
            "Registry": row.shown_registry,
            "Accounts": ", ".join(row.account_names[:NAMED]) + _more(row.accounts) or "None",
            "Workloads": format_html("{}{}", _links(users[:NAMED]), _more(len(users))) or "None",
        }


@admin.register(Workload)
class WorkloadAdmin(FindingAdmin):
    kind = WORKLOADS
    list_display = (
        "name",
        state_column("pull", "Pull"),
        text_column("kind", "Kind"),
        text_column("cluster_name", "Cluster"),
        "namespace",
        "image",
        text_column("shown_reason", "Reason"),
        time_column("observed_at", "Scanned"),
    )
    list_filter = (PullFilter, value_filter("reason", "shown_reason"), ClusterFilter)
    search_fields = ("namespace", "name", "image")
    search_help_text = "Part of a namespace, a workload's name or an image."

    def headline(self, row: Any) -> tuple[str, str, str]:
        return row.pull, row.shown_reason, row.shown_message

    def facts(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        secrets = list_of(PullSecret, cluster=row.cluster_name, namespace=row.namespace, secret=row.secret)
        return {
            "Fix": prose(row.shown_fix),
            **self.place(request, row),
            "Container": row.container,
            "Image": row.image,
            "Account": row.account,
            "Secret": row.secret and link(row.secret, secrets),
        }


def _workload_list(row: Any, workload: str) -> str:
    kind, _, name = workload.partition("/")
    return list_of(Workload, cluster=row.cluster_name, namespace=row.namespace, kind=kind, name=name)


def _links(named: list[tuple[str, str]]) -> str:
    return format_html_join(", ", '<a href="{1}">{0}</a>', named)


def _more(count: int) -> str:
    return f" and {count - NAMED:,} more" if count > NAMED else ""


def failing_by_cause(actor: Actor) -> list[Concern]:
    rows = WORKLOADS.visible(actor).filter(pull=PullState.FAILS).order_by()
    causes = rows.values_list("shown_reason").annotate(n=Count(WORKLOAD, distinct=True), first=Min("pk"))
    counts = {first: count for _, count, first in causes.order_by("-n", "shown_reason")}
    examples, concerns = rows.in_bulk(counts), []
    # A scan may have removed an example meanwhile.
    for row, count in ((examples[first], count) for first, count in counts.items() if first in examples):
        title = f"Would fail on restart: {counted(count, 'workload')}, {row.shown_reason}"
        example = f"{row.kind} {row.cluster_name}/{row.namespace}/{row.name}, scanned {in_words(row.observed_at)}"
        cause = f"{'For example, ' * (count > 1)}{example}: {row.shown_message}"
        url = list_of(Workload, pull=PullState.FAILS, reason=row.shown_reason) if count > 1 else page_of(row)
        concerns.append(Concern(Phase.ERROR, title, cause, url, "See them all" if count > 1 else "See the fix"))
    return concerns


def note_findings(board: Board) -> None:
    actor = board.actor
    if WORKLOADS.allows(actor, "view"):
        board.concerns += failing_by_cause(actor)
    if PULL_SECRETS.allows(actor, "view"):
        # A binding's own Secrets are noted with the binding.
        broken = PULL_SECRETS.visible(actor).filter(reason__in=BROKEN_SECRETS, binding="").order_by("reason")
        for reason, count in broken.values_list("reason").annotate(n=Count("pk")):
            title, cause = f"{counted(count, 'pull Secret')}: {reason}", BROKEN_SECRETS[reason]
            board.concerns.append(Concern(Phase.DEGRADED, title, cause, list_of(PullSecret, reason=reason), "See them"))
    if is_scanning_staff(actor):
        page = reverse("admin:inventory")
        # A cluster that is down has its own item.
        failed = Scan.objects.filter(cluster__scan=True, cluster__failures=0).exclude(error="")
        for name, error in failed.values_list("cluster__name", "error"):
            group = Group("clusters", "the scan failed", page)
            board.concerns.append(Concern(Phase.DEGRADED, f"The scan of {name}", error, page, "Open", group, name))

from typing import Any

from django.urls import path, re_path
from drf_spectacular.utils import extend_schema_view
from drf_spectacular.views import SpectacularAPIView
from rest_framework.routers import SimpleRouter

from controlplane import registration
from controlplane.api.errors import no_such_route
from controlplane.api.operations import ApplyView, PassView, RulesView
from controlplane.api.reference import ReferenceView
from controlplane.api.schema import operations
from controlplane.api.tokens import TokenView
from controlplane.api.views import KindView, RecordView, RotatableView
from controlplane.records.kinds import Kind, RecordKind


def api_routes() -> list[Any]:
    router = SimpleRouter()
    for kind in registration.kinds():
        router.register(kind.route, _view_for(kind), basename=kind.route)
    router.register("tokens", TokenView, basename="tokens")
    return [
        path("schema/", SpectacularAPIView.as_view(), name="api-schema"),
        path("docs/", ReferenceView.as_view(), name="api-docs"),
        path("apply/", ApplyView.as_view(), name="api-apply"),
        path("sync/", PassView.as_view(), name="api-sync"),
        path("rbac/", RulesView.as_view(), name="api-rbac"),
        *router.urls,
        re_path("", no_such_route),
    ]


def _view_for(kind: Kind) -> Any:
    attributes = {
        "kind": kind,
        "subject": kind.name,
        "lookup_field": kind.lookup,
        "lookup_value_regex": r"[^/\x00]+",
    }
    base = KindView if not isinstance(kind, RecordKind) else RotatableView if kind.rotatable else RecordView
    view = type(f"{kind.name}View", (base,), attributes)
    return extend_schema_view(**operations(kind))(view)

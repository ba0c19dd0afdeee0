from drf_spectacular.utils import OpenApiExample, OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from bindings.api.serializers import (
    BindingSerializer,
    ExplanationSerializer,
    ImportRequestSerializer,
    ImportSerializer,
    ScanRequestSerializer,
    ScanSerializer,
)
from bindings.inventory import requests as scans
from bindings.pods.explain import Question, explain
from bindings.records import importing
from bindings.records.bindings import BINDINGS
from bindings.records.registries import REGISTRIES
from bindings.records.requests import request_sync
from controlplane.api.base import Door, reading
from controlplane.api.conditions import waiting
from controlplane.api.operations import options_of
from controlplane.api.schema import DRY_RUN, WAIT, errors
from controlplane.api.serializers import PlanSerializer
from controlplane.api.views import answer
from controlplane.documents import MAX_BYTES, as_boolean
from controlplane.records import syncing
from controlplane.records.fields import TextList, as_text

QUESTION = ("cluster", "namespace", "pod", "image", "service_account")


class SyncView(Door):
    subject = BINDINGS.name

    @extend_schema(
        summary="Have a pass run for a binding now",
        parameters=[DRY_RUN, WAIT],
        request=None,
        responses={200: PlanSerializer, 202: BindingSerializer, **errors()},
    )
    def post(self, request: Request, name: str) -> Response:
        binding = BINDINGS.find(self.actor, name)
        self.refuse_options_but("dry_run", "wait")
        if self.flag("dry_run"):
            return Response(syncing.sync(self.actor, syncing.Request(binding=name, dry_run=True)).as_json())
        with waiting(request) as settled:
            request_sync(binding, self.actor)
            return answer(BINDINGS, self, settled(lambda: BINDINGS.find(self.actor, name)), 202)


class ExplainView(Door):
    @extend_schema(
        summary="Say why a pull works or fails",
        parameters=[OpenApiParameter(name, str, required=name in ("cluster", "namespace")) for name in QUESTION],
        responses={200: ExplanationSerializer, **errors(503)},
    )
    def get(self, request: Request) -> Response:
        self.refuse_options_but(*QUESTION)
        return Response(explain(self.actor, Question(**request.query_params.dict())))


class ScanView(Door):
    subject = "Scan"

    @extend_schema(
        summary="Scan for pull Secrets and failing pulls, and answer when it has ended",
        request=ScanRequestSerializer,
        responses={200: ScanSerializer, **errors(413, 415)},
        examples=[OpenApiExample("the whole fleet", {"emit_records": False}, request_only=True)],
    )
    def post(self, request: Request) -> Response:
        options = options_of(self, ScanRequestSerializer())
        with reading("check_hosts"):
            options["check_hosts"] = TextList("check_hosts").parse(options.get("check_hosts", []))
        return Response(scans.scan(self.actor, scans.Request(**options)))


class ImportView(Door):
    subject = "Registry"

    @extend_schema(
        summary="Make a Registry for each usable entry of a Docker config or a pull Secret",
        request=ImportRequestSerializer,
        responses={200: ImportSerializer, **errors(413, 415)},
        examples=[OpenApiExample("a config", {"docker_config": '{"auths": {"ghcr.io": {}}}'}, request_only=True)],
    )
    def post(self, request: Request) -> Response:
        REGISTRIES.require(self.actor, "add")
        self.refuse_options_but()
        given = self.body(list(ImportRequestSerializer().fields))
        with reading("docker_config"):
            text = as_text(given.pop("docker_config", ""), MAX_BYTES)
        flags = {name: as_boolean(value) for name, value in given.items()}
        return Response(importing.import_logins(self.actor, importing.Request(text, **flags)))

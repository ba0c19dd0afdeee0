"""The `apply` and `sync` routes, which the command line calls when PULLPLANE_SERVER is set."""

from dataclasses import asdict
from typing import Any

from drf_spectacular.utils import OpenApiExample, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane import registration
from controlplane.api.base import Door, reading
from controlplane.api.schema import CONFIRM, DRY_RUN, UNVERIFIED, errors
from controlplane.api.serializers import PlanSerializer
from controlplane.documents import as_boolean
from controlplane.errors import Fault, Forbidden, Invalid
from controlplane.records import applying, syncing
from controlplane.records.fields import as_text


class ManifestSerializer(serializers.Serializer[Any]):
    documents = serializers.ListField(child=serializers.DictField(), help_text="Records, each with its kind.")
    dry_run = serializers.BooleanField(required=False)
    unverified = serializers.BooleanField(required=False)
    confirm = serializers.BooleanField(required=False)
    owner = serializers.CharField(required=False)
    prune = serializers.BooleanField(required=False, help_text="Delete the owner's records that are not among these.")
    skip_secrets = serializers.BooleanField(
        required=False, help_text="For a dry run: a secret that is named by _env or _file counts as unchanged."
    )


class AppliedSerializer(serializers.Serializer[Any]):
    records = serializers.ListField(child=serializers.DictField())
    changed = serializers.BooleanField(help_text="A record changes, or in a dry run, anything does.")
    summary = serializers.DictField(allow_null=True, help_text="The plan across the fleet, with the losses apart.")
    plan = PlanSerializer(allow_null=True)


class PassSerializer(serializers.Serializer[Any]):
    cluster = serializers.CharField(required=False)
    binding = serializers.CharField(required=False)
    dry_run = serializers.BooleanField(required=False)
    prune_orphans = serializers.BooleanField(required=False)


def options_of(view: Door, shape: serializers.Serializer[Any], *others: str) -> dict[str, Any]:
    """Reads the options from the body and the query string. An option that is in both must have one value.

    `others` are further options of the query, which the caller reads itself.
    """
    plain = [name for name, one in shape.fields.items() if not isinstance(one, serializers.ListField)]
    view.refuse_options_but(*plain, *others)
    given = {name: value for name, value in view.request.query_params.dict().items() if name in plain}
    query, body = _read(given, shape), _read(view.body(list(shape.fields)), shape)
    if clashes := [name for name in query if body.get(name, query[name]) != query[name]]:
        raise Invalid([Fault(name, "The query and the body differ. Give it once.") for name in clashes])
    return query | body


def _read(options: dict[str, Any], shape: serializers.Serializer[Any]) -> dict[str, Any]:
    for name, value in options.items():
        with reading(name):
            if isinstance(shape.fields[name], serializers.BooleanField):
                options[name] = as_boolean(value)
            elif isinstance(shape.fields[name], serializers.CharField):
                options[name] = as_text(value, 253)
    return options


class ApplyView(Door):
    subject = "Manifest"

    @extend_schema(
        summary="Create or update several records, all or none",
        parameters=[DRY_RUN, UNVERIFIED, CONFIRM],
        request=ManifestSerializer,
        responses={200: AppliedSerializer, **errors(409, 413, 415)},
        examples=[OpenApiExample("a team", {"documents": [{"kind": "Team", "name": "shop"}]}, request_only=True)],
    )
    def post(self, request: Request) -> Response:
        if not self.actor.has_any_right:
            raise Forbidden("You have no permission and are in no team.")
        options = options_of(self, ManifestSerializer())
        if not isinstance(options.get("documents"), list):
            raise Invalid([Fault("documents", "This must be a list of records.")])
        return Response(applying.apply(self.actor, applying.Request(**options)))


class PassView(Door):
    subject = "Pass"

    @extend_schema(
        summary="Run a pass, and answer when it has ended",
        parameters=[DRY_RUN],
        request=PassSerializer,
        responses={200: PlanSerializer, **errors(413, 415)},
        examples=[OpenApiExample("a dry run", {"dry_run": True}, request_only=True)],
    )
    def post(self, request: Request) -> Response:
        return Response(syncing.sync(self.actor, syncing.Request(**options_of(self, PassSerializer()))).as_json())


class RulesSerializer(serializers.Serializer[Any]):
    rules = serializers.ListField(child=serializers.DictField(), help_text="Each with group, resource and verbs.")


class RulesView(Door):
    @extend_schema(
        summary="List the optional permissions that the records need", responses={200: RulesSerializer, **errors()}
    )
    def get(self, request: Request) -> Response:
        self.refuse_options_but()
        if lacking := [kind for kind in registration.record_kinds() if not kind.is_staff(self.actor, "view")]:
            raise Forbidden(f"You need the permission {lacking[0].permission('view')}.")
        return Response({"rules": [asdict(rule) for app in registration.apps() for rule in app.rules_in_use()]})

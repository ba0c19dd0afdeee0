"""The routes that promote, roll back and revoke a Registry's versions."""

from typing import Any

from drf_spectacular.utils import OpenApiExample, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from bindings.api.serializers import RegistrySerializer
from bindings.models import Registry
from bindings.records.registries import REGISTRIES
from bindings.rollouts import requests, revoking
from controlplane.api.base import Door
from controlplane.api.conditions import waiting
from controlplane.api.operations import options_of
from controlplane.api.schema import WAIT, errors
from controlplane.api.views import answer
from controlplane.errors import Fault, Invalid

RESPONSES = {202: RegistrySerializer, **errors(409, 413, 415)}


class RollbackSerializer(serializers.Serializer[Any]):
    confirm = serializers.BooleanField(required=False, help_text="Go on although the proof fails.")


class PromotionSerializer(RollbackSerializer):
    all = serializers.BooleanField(required=False, help_text="Start every stage that remains.")


class RevocationSerializer(serializers.Serializer[Any]):
    login_version = serializers.IntegerField(min_value=1, help_text="The version's number. `version` works too.")


class VersionsView(Door):
    subject = REGISTRIES.name

    def change(self, registry: Registry) -> list[str]:
        raise NotImplementedError

    def post(self, request: Request, name: str) -> Response:
        registry = REGISTRIES.find(self.actor, name)
        REGISTRIES.require(self.actor, "change", registry)
        with waiting(request) as settled:
            notes = self.change(registry)
            return answer(REGISTRIES, self, settled(lambda: REGISTRIES.find(self.actor, name)), 202, notes)


@extend_schema(
    summary="Start a rollout's next stage",
    parameters=[WAIT],
    request=PromotionSerializer,
    responses=RESPONSES,
    examples=[OpenApiExample("the next stage", {"all": False}, request_only=True)],
)
class PromoteView(VersionsView):
    def change(self, registry: Registry) -> list[str]:
        given = options_of(self, PromotionSerializer(), "wait")
        return requests.promote(
            registry, self.actor, to_all=given.get("all", False), confirm=given.get("confirm", False)
        )


@extend_schema(
    summary="Put the previous login back",
    parameters=[WAIT],
    request=RollbackSerializer,
    responses=RESPONSES,
    examples=[OpenApiExample("if it passes", {"confirm": False}, request_only=True)],
)
class RollbackView(VersionsView):
    def change(self, registry: Registry) -> list[str]:
        return requests.roll_back(registry, self.actor, **options_of(self, RollbackSerializer(), "wait"))


@extend_schema(
    summary="End a version in every Secret, for good",
    parameters=[WAIT],
    request=RevocationSerializer,
    responses=RESPONSES,
    examples=[OpenApiExample("the first login", {"login_version": 1}, request_only=True)],
)
class RevokeView(VersionsView):
    def change(self, registry: Registry) -> list[str]:
        names = ("login_version", "version")
        self.refuse_options_but(*names, "wait")
        given = [
            *self.body(names).values(),
            *(self.request.query_params[n] for n in names if n in self.request.query_params),
        ]
        numbers = set(map(str, given))
        if len(numbers) != 1 or not (text := numbers.pop()).isascii() or not text.isdigit() or len(text) > 9:
            raise Invalid([Fault("login_version", "Give the number of one version, such as 1.")])
        return revoking.revoke(registry, self.actor, int(text))

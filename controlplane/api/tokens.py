from typing import Any

from django.db.models import QuerySet
from django.utils import timezone
from drf_spectacular.utils import OpenApiExample, extend_schema, extend_schema_view
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from controlplane.access import tokens
from controlplane.api.base import Door, reading
from controlplane.api.schema import errors
from controlplane.documents import as_boolean, parse_duration
from controlplane.errors import NotFound
from controlplane.models import ApiToken
from controlplane.models.token import TokenState
from controlplane.records.fields import as_text


class TokenSerializer(serializers.ModelSerializer[ApiToken]):
    user = serializers.CharField(source="user.username")
    state = serializers.CharField(help_text=f"One of: {', '.join(TokenState)}.")

    class Meta:
        model = ApiToken
        fields = ("id", "user", "name", "read_only", "plan_only", "created_at", "expires_at", "last_used_at", "state")


class NewTokenSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(max_length=100)
    expires = serializers.CharField(
        required=False, help_text="90d, if left out. It never outlasts the token that asks."
    )
    user = serializers.CharField(required=False, help_text="For a superuser: another user's name.")
    plan_only = serializers.BooleanField(required=False, help_text="It can read, and make dry runs.")

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {"read_only": serializers.BooleanField(required=False)}


class MintedTokenSerializer(TokenSerializer):
    token = serializers.CharField(help_text="Shown this once.")

    class Meta(TokenSerializer.Meta):
        fields = (*TokenSerializer.Meta.fields, "token")  # type: ignore[assignment]


@extend_schema_view(list=extend_schema(summary="List your API tokens", responses={200: TokenSerializer, **errors()}))
class TokenView(Door, mixins.ListModelMixin, GenericViewSet[ApiToken]):
    subject = "ApiToken"
    serializer_class = TokenSerializer
    filter_backends = ()
    lookup_field = "id"
    lookup_value_regex = "[0-9]{1,17}"

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        self.refuse_options_but(*(("page", "page_size") if self.action == "list" else ()))

    def get_queryset(self) -> QuerySet[ApiToken]:
        return ApiToken.objects.none() if getattr(self, "swagger_fake_view", False) else tokens.visible(self.actor)

    @extend_schema(
        summary="Create an API token",
        request=NewTokenSerializer,
        responses={201: MintedTokenSerializer, **errors(413, 415)},
        examples=[OpenApiExample("for CI", {"name": "ci", "expires": "30d"}, request_only=True)],
    )
    def create(self, request: Request) -> Response:
        given = self.body(("name", "expires", "user", "read_only", "plan_only"))
        with reading("user"):
            user = tokens.user_for(self.actor, as_text(given.get("user") or request.user.get_username(), 150))
        with reading("expires"):
            life = tokens.check_life(parse_duration(as_text(given.get("expires", tokens.DEFAULT_LIFE), 40)))
        with reading("name"):
            name = tokens.check_name(as_text(given.get("name", ""), 100))
        with reading("read_only"):
            read_only = as_boolean(given.get("read_only", False))
        with reading("plan_only"):
            plan_only = as_boolean(given.get("plan_only", False))
        if isinstance(request.auth, ApiToken):
            life = min(life, request.auth.expires_at - timezone.now())
        token, text = tokens.mint(self.actor, user, name, life, read_only=read_only, plan_only=plan_only)
        return Response(TokenSerializer(token).data | {"token": text}, status=201)

    @extend_schema(summary="Revoke an API token", responses={204: None, **errors()})
    def destroy(self, request: Request, id: str) -> Response:
        token = self.get_queryset().filter(pk=id).first()
        if token is None:
            raise NotFound("There is no such token.")
        tokens.revoke(self.actor, token)
        return Response(status=204)

from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from controlplane.access import tokens
from controlplane.access.actor import Actor
from controlplane.models import ApiToken, Door


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, ApiToken] | None:
        scheme, _, text = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        token = tokens.look_up(text.strip())
        if token is None:
            raise AuthenticationFailed("The token is unknown, expired or revoked. Make a new one.")
        return token.user, token

    def authenticate_header(self, request: Request) -> str:
        return 'Bearer realm="pullplane"'


class BearerScheme(OpenApiAuthenticationExtension):
    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


def actor_of(request: Any) -> Actor:
    if not hasattr(request, "actor"):
        token = request.auth if isinstance(request.auth, ApiToken) else ApiToken()
        request.actor = Actor(request.user.get_username(), Door.API, request.user, token.read_only, token.plan_only)
    actor: Actor = request.actor
    return actor

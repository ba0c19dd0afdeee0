"""`auth: acr`: Azure Container Registry, which trades an Entra ID token for one of its own that lasts three hours."""

import json
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.utils import timezone

from bindings.models import Registry
from bindings.registry.dockerconfig import Login
from bindings.sources.base import DESTINATION, Fetched, FetchFailed, Source
from controlplane.clouds.azure import GUID, AzureLogin
from controlplane.clouds.calls import Call, Token, call_cloud
from controlplane.clouds.errors import CloudError, CloudReason, quote
from controlplane.documents.jwt import claims_of
from controlplane.models import Catalog
from controlplane.records.cloud_logins import AZURE
from controlplane.records.kinds import Draft

# Tells the registry that the password is a refresh token.
USERNAME = "00000000-0000-0000-0000-000000000000"
# Unlike a token for Resource Manager, one for this audience opens registries only.
SCOPE = "https://containerregistry.azure.net/.default"
DOMAINS = (".azurecr.io", ".azurecr.cn", ".azurecr.us")
# ACR's documented token life. No token is taken to last longer, even if our clock is slow.
USUAL_LIFE = timedelta(hours=3)


class AcrSource(Source):
    auth = "acr"
    fields = AZURE.fields
    fetches = issues = True

    def validate(self, draft: Draft[Registry], catalog: Catalog) -> None:
        host = draft.record.server.partition("/")[0]
        if "*" in host:
            draft.refuse("server", "A token is for one registry. Give its login server, such as acme.azurecr.io.")
        elif draft.changed("auth", "server") and not host.endswith(DOMAINS):
            draft.ask(f"{host} is not an address like acme.azurecr.io, and Pullplane sends it an Entra ID token.")
        AZURE.validate(draft, DESTINATION)

    def fetch(self, registry: Any, catalog: Catalog) -> Fetched:
        login = AzureLogin(registry.tenant_id, registry.client_id, registry.client_secret)
        try:
            entra = login.token(SCOPE, extra="acr").value
            token = call_cloud(
                "Azure Container Registry",
                CloudReason.AZURE_UNAVAILABLE,
                lambda call: _exchange(call, registry, entra),
                lambda _, call: _explain(call, entra),
                Call(registry.ca_bundle, "ca_bundle"),
            )
        except CloudError as error:
            raise FetchFailed(error.reason, error.message, final=error.final) from None
        return Fetched(Login(USERNAME, token.value), expires_at=token.expires_at)


def _exchange(call: Call, registry: Any, entra: str) -> Token:
    host = registry.server.partition("/")[0]
    form = {"grant_type": "access_token", "service": host, "access_token": entra}
    form |= {"tenant": registry.tenant_id} if GUID.fullmatch(registry.tenant_id) else {}
    answer = call.session().post(f"{'http' if registry.plain_http else 'https'}://{host}/oauth2/exchange", form)
    answer.raise_for_status()
    token, now, life = answer.json()["refresh_token"], timezone.now(), USUAL_LIFE
    if isinstance(expiry := claims_of(token).get("exp"), int | float):
        life = min(life, timedelta(seconds=expiry - now.timestamp()))
    return Token.ending(token, now + life)


def _explain(call: Call, entra: str) -> CloudError | None:
    if call.answer and call.answer.status in (400, 401, 403):
        # An answer that is not in the registry's form is a proxy's, and says nothing about the identity.
        with suppress(ValueError, RecursionError, TypeError, LookupError):
            said = quote(json.loads(call.answer.data)["errors"][0]["message"], [entra])
            fix = "Check that the identity is in its tenant and has a role to pull, and the registry's network rules."
            return CloudError(CloudReason.ACCESS_DENIED, f"The registry denied access: {said}. {fix}")
    return None

"""`auth: gar`: Google Artifact Registry, which takes an OAuth access token that lasts an hour."""

from typing import Any

from bindings.models import Registry
from bindings.registry.dockerconfig import Login
from bindings.sources.base import DESTINATION, Fetched, FetchFailed, Source
from controlplane.clouds.errors import CloudError
from controlplane.clouds.google import CLOUD_PLATFORM, GoogleLogin
from controlplane.models import Catalog
from controlplane.records.cloud_logins import GOOGLE
from controlplane.records.kinds import Draft

USERNAME = "oauth2accesstoken"
DOMAINS = (".pkg.dev", ".gcr.io")


class GarSource(Source):
    auth = "gar"
    fields = GOOGLE.fields
    fetches = issues = True

    def validate(self, draft: Draft[Registry], catalog: Catalog) -> None:
        registry: Any = draft.record
        GOOGLE.validate(draft, DESTINATION)
        host = registry.server.partition("/")[0]
        if draft.changed("auth", "server") and not f".{host}".endswith(DOMAINS):
            draft.ask(f"{host} is not an address like europe-docker.pkg.dev, and pulls will send it a Google token.")
        if GOOGLE.is_own_identity(registry) and not registry.impersonate and draft.changed("auth", *GOOGLE.names):
            draft.ask(
                "Whoever reads its Secrets can do all that Pullplane's own Google identity can. "
                "Name an account that can only pull in impersonate."
            )

    def fetch(self, registry: Any, catalog: Catalog) -> Fetched:
        try:
            token = GoogleLogin(registry.service_account_key, registry.impersonate).token([CLOUD_PLATFORM], extra="gar")
        except CloudError as error:
            raise FetchFailed(error.reason, error.message, final=error.final) from None
        return Fetched(Login(USERNAME, token.value), expires_at=token.expires_at)

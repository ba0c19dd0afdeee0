"""Microsoft Entra ID's client credentials flow, App Service's managed identity endpoint, and ACR's token exchange."""

import secrets
import time

from joserfc import jwt
from joserfc.errors import JoseError

from tests.support.clouds.google import answer, rsa_key

TENANT = "aaaabbbb-0000-cccc-1111-dddd2222eeee"
CLIENT = "00001111-aaaa-2222-bbbb-3333cccc4444"
PRINCIPAL = {"tenant_id": TENANT, "client_id": CLIENT, "client_secret": "the~client+secret&more"}
FEDERATED_TOKEN = "the-token-of-the-pod"
IDENTITY_HEADER = "the-identity-header"
AKS_SERVER_APPLICATION = "6dae42f8-4368-4678-94ff-3960e28e3630"
ACR_AUDIENCE = "https://containerregistry.azure.net"


def refusal(error, description, status):
    trace = "\r\nTrace ID: 0000aaaa-11bb-cccc-dd22-eeeeee333333\r\nTimestamp: 2026-01-09 02:02:12Z"
    return answer({"error": error, "error_description": description + trace}, status)


class Entra:
    def __init__(self):
        self.life = 3599
        self.registry_life, self.registry_tenant = 3 * 3600, TENANT
        # ACR's refresh token -> its end.
        self.registry_tokens = {}

    def __call__(self, request):
        if request.path == "/oauth2/exchange":
            return self._exchange(request)
        tenant, _, path = request.path[1:].partition("/")
        if tenant == "managed-identity":
            return self._managed_identity(request)
        if tenant != TENANT:
            return refusal("invalid_tenant", f"AADSTS90002: Tenant '{tenant}' not found.", 400)
        if path == "v2.0/.well-known/openid-configuration":
            base = f"{request.host_url}{tenant}"
            endpoints = {"authorization_endpoint": "oauth2/v2.0/authorize", "token_endpoint": "oauth2/v2.0/token"}
            return answer({name: f"{base}/{path}" for name, path in (endpoints | {"issuer": "v2.0"}).items()})
        return self._grant(request.form)

    def _grant(self, form):
        if form["grant_type"] != "client_credentials" or not form["scope"].endswith("/.default"):
            return refusal("invalid_scope", "AADSTS1002012: The provided value for scope is not valid.", 400)
        if form["client_id"] != CLIENT:
            return refusal("unauthorized_client", "AADSTS700016: Application was not found in the directory.", 400)
        assertion = form.get("client_assertion_type"), form.get("client_assertion")
        federated = assertion == ("urn:ietf:params:oauth:client-assertion-type:jwt-bearer", FEDERATED_TOKEN)
        if not federated and form.get("client_secret") != PRINCIPAL["client_secret"]:
            return refusal("invalid_client", "AADSTS7000215: Invalid client secret provided.", 401)
        token = self._issue(form["scope"].removesuffix("/.default"))
        return answer({"token_type": "Bearer", "expires_in": self.life, "access_token": token})

    def _managed_identity(self, request):
        if request.headers.get("X-IDENTITY-HEADER") != IDENTITY_HEADER:
            return answer({"statusCode": 401}, 401)
        resource, ends = request.args["resource"], str(int(time.time() + self.life))
        return answer(
            {"access_token": self._issue(resource), "expires_on": ends, "resource": resource, "token_type": "Bearer"}
        )

    def _exchange(self, request):
        """As in "Azure Container Registry integration with Azure Active Directory"."""
        form = request.form
        asked = form["grant_type"], form["service"], form.get("tenant", TENANT)
        claims = jwt.decode(form["access_token"], rsa_key("entra"), ["RS256"]).claims
        valid = (claims["aud"], claims["tid"]) == (ACR_AUDIENCE, self.registry_tenant) and time.time() < claims["exp"]
        if not valid or asked != ("access_token", request.host, TENANT):
            return answer({"errors": [{"code": "UNAUTHORIZED", "message": "authentication required"}]}, 401)
        claims = {"aud": request.host, "exp": int(time.time()) + self.registry_life, "jti": secrets.token_hex()}
        token = jwt.encode({"alg": "RS256"}, claims | {"grant_type": "refresh_token"}, rsa_key("acr"))
        self.registry_tokens[token] = claims["exp"]
        return answer({"refresh_token": token})

    def _issue(self, audience):
        claims = {"aud": audience, "tid": TENANT, "appid": CLIENT, "exp": time.time() + self.life}
        return jwt.encode({"alg": "RS256"}, claims | {"uti": secrets.token_hex()}, rsa_key("entra"))

    def holder_of(self, token):
        """As AKS does it: the token is Entra ID's, of the cluster's tenant, and made for the AKS server application."""
        try:
            claims = jwt.decode(token, rsa_key("entra"), ["RS256"]).claims
        except (JoseError, ValueError):
            return None
        valid = (claims["aud"], claims["tid"]) == (AKS_SERVER_APPLICATION, TENANT) and time.time() < claims["exp"]
        return claims["appid"] if valid else None

"""The backend of `PortableCommand` that calls the API at PULLPLANE_SERVER."""

import builtins
import time
from collections.abc import Mapping
from dataclasses import asdict
from ipaddress import ip_address
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import requests

from controlplane.documents import quoted
from controlplane.errors import Invalid, NotFound, SetupError, Unavailable
from controlplane.records import applying, deleting, rotating, syncing
from controlplane.records.kinds import Kind
from controlplane.runtime import environment

Json = dict[str, Any]
# The read time-out is long because `sync` responds only when its pass has ended.
TIMEOUT = (10, 900)
# Long enough to outlast the API's per-minute rate limit.
THROTTLED_SECONDS = 90


class Remote:
    def __init__(self, server: str) -> None:
        token = environment.secret("TOKEN")
        if not (token and token.isascii() and token.isprintable()):
            raise SetupError("PULLPLANE_SERVER needs PULLPLANE_TOKEN. Make a token in the admin, under API tokens.")
        self._server = _checked(server)
        self._session = requests.Session()
        self._session.auth = lambda request: _with_token(request, token)

    def get(self, kind: Kind, key: str) -> Json:
        return self._call("GET", _path(kind, key))

    def list(self, kind: Kind, filters: Mapping[str, str]) -> list[Json]:
        return self.pages(f"{kind.route}/", filters)

    def pages(self, path: str, filters: Mapping[str, str]) -> "builtins.list[Json]":
        rows: builtins.list[Json] = []
        page, answer = 0, {"next": True, "results": []}
        while answer["next"]:
            page += 1
            answer = self.read(path, {**filters, "page_size": "1000", "page": str(page)})
            rows += answer["results"]  # type: ignore[arg-type]
        return rows

    def apply(self, request: applying.Request) -> Json:
        # A server of an earlier release refuses an option that it does not know.
        body = {name: value for name, value in asdict(request).items() if value or name != "skip_secrets"}
        return self._call("POST", "apply/", body)

    def save(self, kind: Kind, document: Json) -> tuple[str, Json]:
        """Creates the record, or changes the fields that the document names. Returns the outcome and the record."""
        try:
            before = self.get(kind, document["name"])
        except NotFound:
            return "created", self._call("POST", f"{kind.route}/", document)
        after = self._call("PATCH", _path(kind, document["name"]), document)
        return "unchanged" if after.get("generation") == before.get("generation") else "updated", after

    def delete(self, kind: Kind, name: str, *, orphan: bool, gone: bool) -> deleting.DeletionResult:
        answer = self._call("DELETE", f"{_path(kind, name)}?{urlencode({'orphan': orphan, 'gone': gone})}")
        return deleting.DeletionResult(not answer, answer.get("warnings", []))

    def rotate(self, kind: Kind, name: str, request: rotating.Rotation) -> Any:
        return self._call("POST", f"{_path(kind, name)}rotate/", asdict(request)).get("warnings", [])

    def sync(self, request: syncing.Request) -> Json:
        return self._call("POST", "sync/", asdict(request))

    def read(self, path: str, query: Mapping[str, str]) -> Json:
        """For an app's own route."""
        return self._call("GET", f"{path}?{urlencode(query, errors='replace')}")

    def remove(self, path: str) -> None:
        self._call("DELETE", path)

    def post(self, path: str, body: Json) -> Json:
        """For an app's own route."""
        return self._call("POST", path, body)

    def _call(self, method: str, path: str, body: Json | None = None) -> Json:
        try:
            response = self._send(method, path, body)
            answer: Json = {} if response.status_code == 204 else response.json()
            if response.status_code < 300 and isinstance(answer, dict):
                return answer
            message = answer["error"]["message"]
        except requests.exceptions.SSLError:
            raise Unavailable(f"The certificate of {self._server} is not trusted. Set REQUESTS_CA_BUNDLE.") from None
        except (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError):
            raise Unavailable(f"Cannot reach {self._server}. Check PULLPLANE_SERVER.") from None
        except (ValueError, LookupError, TypeError, requests.RequestException):
            raise Unavailable(f"{self._server} does not answer as Pullplane does. Check PULLPLANE_SERVER.") from None
        if response.status_code == 429 or response.status_code >= 500:
            raise Unavailable(message)
        raise NotFound(message) if response.status_code == 404 else Invalid(message)

    def _send(self, method: str, path: str, body: Json | None) -> requests.Response:
        """A request that was answered with 429 changed nothing, so it can be sent again."""
        deadline = time.monotonic() + THROTTLED_SECONDS
        while True:
            response = self._session.request(
                method, f"{self._server}/api/v1/{path}", json=body, timeout=TIMEOUT, allow_redirects=False
            )
            pause = response.headers.get("Retry-After", "") if response.status_code == 429 else ""
            if not pause.isdecimal() or time.monotonic() + int(pause) > deadline:
                return response
            time.sleep(max(1, int(pause)))


def _with_token(request: Any, token: str) -> Any:
    request.headers["Authorization"] = f"Bearer {token}"
    return request


def _path(kind: Kind, key: str) -> str:
    # A name of only dots, or with a slash, would make the URL point at another route.
    if not key.strip(".") or "/" in key:
        raise NotFound(f"There is no {kind.noun} {quoted(key)}.")
    return f"{kind.route}/{quote(key, safe='', errors='replace')}/"


def _checked(server: str) -> str:
    try:
        parts = urlsplit(server)
        host = parts.hostname or ""
        local_name = host == "localhost" or host.endswith(".svc")
        local = parts.scheme == "http" and (local_name or ip_address(host).is_loopback)
    except ValueError:
        parts, host, local = urlsplit(""), "", False
    if not host or not (parts.scheme == "https" or local) or "@" in parts.netloc:
        raise SetupError("Write PULLPLANE_SERVER as https://host[:port]. Plain http is for localhost and *.svc only.")
    return server.rstrip("/").removesuffix("/api/v1")

"""Runs a cloud library's login under one deadline, over Pullplane's own connections.

The libraries each have their own idea of proxies, time-outs and redirects, and their errors quote whole requests and
answers. So each is given a `Call` to send through, and what went wrong is told from what the `Call` saw.
"""

import io
import json
import os
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar
from urllib.parse import urlsplit

from controlplane.clouds.errors import CloudError, CloudReason
from controlplane.errors import InputError

if TYPE_CHECKING:
    import requests

T = TypeVar("T")

# The deadline of a login, with all its requests.
CALL_SECONDS = 20.0
CONNECT_SECONDS = 5.0
# Shorter, because google-auth tries several times before it concludes that the machine has no identity.
METADATA_SECONDS = 1.0
LONGEST_ANSWER = 2**20
ENCODING_HEADERS = ("content-encoding", "content-length", "transfer-encoding")
# Assumed when our clock says that a new token has already expired. No cloud issues one for less.
SHORTEST_LIFE = timedelta(minutes=5)


class Token(NamedTuple):
    value: str
    expires_at: datetime

    @classmethod
    def ending(cls, value: object, expires_at: datetime) -> Self:
        if not (isinstance(value, str) and value):
            raise ValueError("There is no token.")
        now = datetime.now(UTC)
        return cls(value, expires_at if expires_at > now else now + SHORTEST_LIFE)

    def __repr__(self) -> str:
        return f"Token(expires_at={self.expires_at})"


@dataclass(frozen=True, repr=False)
class Answer:
    url: str
    status: int
    headers: dict[str, str]
    data: bytes

    def stream(self) -> Iterator[bytes]:
        """How botocore reads a body."""
        yield self.data


@dataclass(frozen=True)
class Refusal:
    """An OAuth service's or a Google API's own "no", as opposed to an outage or a firewall's page."""

    url: str
    body: dict[str, Any] = field(repr=False)


class Call:
    """The requests of one login."""

    def __init__(self, ca_bundle: str = "", ca_setting: str = "SSL_CERT_FILE") -> None:
        """`ca_bundle` is PEM to trust in place of the usual authorities. `ca_setting` is where a person gives it."""
        self._ca_bundle, self._ca_setting = ca_bundle, ca_setting
        self.began = False
        # Of the latest request: its answer, or why there was none.
        self.answer: Answer | None = None
        self.failure = ""

    @property
    def refusal(self) -> Refusal | None:
        if self.answer and self.answer.status in (400, 401, 403, 404):
            with suppress(ValueError, RecursionError):
                if isinstance(body := json.loads(self.answer.data), dict) and body.get("error"):
                    return Refusal(self.answer.url, body)
        return None

    def send(
        self, method: str, url: str, headers: Mapping[str, Any], body: Any, *, ca_file: str | None = None
    ) -> Answer:
        """Raises ConnectionError if there is no answer to pass on. A redirect is none: it would carry a secret away."""
        import urllib3

        self.began, self.answer, self.failure = True, None, ""
        try:
            self.answer = _exchange(method, url, headers, body, lambda: _tls(ca_file, self._ca_bundle))
            return self.answer
        except (urllib3.exceptions.HTTPError, OSError, InputError) as error:
            self.failure = f"{urlsplit(url).hostname}: {_cause(error, self._ca_setting)}"
        raise ConnectionError(self.failure)

    def session(self) -> "requests.Session":
        """For the libraries that send through `requests`."""
        import requests
        import urllib3

        call = self

        class Adapter(requests.adapters.HTTPAdapter):
            def send(self, request: Any, *arguments: Any, **options: Any) -> requests.Response:
                try:
                    answer = call.send(request.method, request.url, request.headers, request.body)
                except ConnectionError as error:
                    raise requests.ConnectionError(str(error)) from None
                raw = urllib3.HTTPResponse(
                    io.BytesIO(answer.data), answer.headers, answer.status, preload_content=False
                )
                return self.build_response(request, raw)

        session = requests.Session()
        session.trust_env = False
        for scheme in ("http://", "https://"):
            session.mount(scheme, Adapter())
        return session


def call_cloud(
    cloud: str,
    unavailable: CloudReason,
    work: Callable[[Call], T],
    explain: Callable[[Exception, Call], CloudError | None],
    call: Call | None = None,
) -> T:
    """The result of `work`, or CloudError. `explain` is asked first about whatever the library raises."""
    from controlplane.runtime import deadlines

    call = call or Call()
    try:
        return deadlines.within(CALL_SECONDS, lambda: work(call))
    except CloudError:
        raise
    except TimeoutError:
        raise CloudError(unavailable, f"{cloud} gave no answer in {CALL_SECONDS:g} s.") from None
    except Exception as error:
        if explained := explain(error, call):
            raise explained from None
    raise CloudError(unavailable, f"{cloud} {_what_happened(call)}.")


def _what_happened(call: Call) -> str:
    if call.failure:
        return f"cannot be asked at {call.failure}"
    if not call.answer:
        return "cannot be asked. Check its library's variables in Pullplane's environment"
    if call.answer.status >= 400:
        return f"failed: {urlsplit(call.answer.url).hostname} answered HTTP {call.answer.status}"
    return "answered with no token"


def is_metadata_service(url: str) -> bool:
    """Whether the URL is one at which a machine asks for its own identity. A proxy would answer with the proxy's."""
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ip_address(host).is_link_local
    return host.rstrip(".") == "metadata.google.internal"


def _exchange(
    method: str, url: str, headers: Mapping[str, Any], body: Any, tls: Callable[[], ssl.SSLContext]
) -> Answer:
    import urllib3

    from controlplane.network.pools import pool_for
    from controlplane.runtime import deadlines

    if (seconds := deadlines.time_left.get()()) <= 0:
        raise TimeoutError
    target = urllib3.util.parse_url(url)
    if target.scheme == "http" and is_metadata_service(url):
        pool, connect = urllib3.HTTPConnectionPool(target.host or "", target.port, retries=False), METADATA_SECONDS
    else:
        pool, connect = pool_for(url, tls=tls() if target.scheme == "https" else None), CONNECT_SECONDS
    with pool:
        timeout = urllib3.Timeout(connect=min(seconds, connect), read=seconds)
        response = pool.urlopen(
            method, target.request_uri, body, dict(headers), redirect=False, timeout=timeout, preload_content=False
        )
        try:
            data = response.read(LONGEST_ANSWER + 1)
        finally:
            response.close()
    if len(data) > LONGEST_ANSWER:
        raise InputError("its answer is too long")
    if 300 <= response.status < 400:
        raise InputError("it answered with a redirect, which is not followed")
    # The body has been decoded.
    kept = {name: value for name, value in response.headers.items() if name.lower() not in ENCODING_HEADERS}
    return Answer(url, response.status, kept, data)


def _tls(ca_file: str | None, ca_bundle: str) -> ssl.SSLContext:
    tls = ssl.create_default_context(cadata=ca_bundle) if ca_bundle else _usual_trust(ca_file)
    # Python 3.13 turned on strict checks that the CAs of many inspecting proxies fail.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if ca_bundle:
        # As in Go, a bundle may hold an intermediate CA without its root.
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return tls


def _usual_trust(ca_file: str | None) -> ssl.SSLContext:
    """Trusts the bundle that the libraries would be told to, or else both the system's authorities and their own."""
    from requests.utils import DEFAULT_CA_BUNDLE_PATH

    named = ca_file or os.environ.get("REQUESTS_CA_BUNDLE")
    is_folder = bool(named and Path(named).is_dir())
    try:
        tls = ssl.create_default_context(capath=named) if is_folder else ssl.create_default_context(cafile=named)
    except OSError:
        raise InputError(f"the CA bundle {named} cannot be read") from None
    if not named:
        tls.load_verify_locations(DEFAULT_CA_BUNDLE_PATH)
    return tls


def _cause(error: Exception, ca_setting: str) -> str:
    from urllib3 import exceptions

    from controlplane.network.tunnels import ProxyFailed

    if isinstance(error, ProxyFailed | InputError):
        return str(error).rstrip(".")
    inner = next((one for one in (*error.args, error.__cause__) if isinstance(one, OSError)), error)
    if isinstance(inner, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({inner.verify_message.rstrip('.')}). See {ca_setting}"
    if isinstance(error, exceptions.NameResolutionError):
        return "the name does not resolve"
    if isinstance(inner, ssl.SSLError):
        return "TLS failed"
    if isinstance(inner, TimeoutError):
        return "no answer in time"
    return (isinstance(inner, OSError) and inner.strerror) or "the connection broke"

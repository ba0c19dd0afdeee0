"""Harbor's API. It keeps no cookies, because with Harbor's `sid` cookie every write fails a CSRF check."""

import functools
import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from enum import StrEnum
from typing import Any
from urllib.parse import quote, urlencode

from bindings.harbor.gate import gate_for
from bindings.models import HarborServer
from bindings.registry import answers, obstacles
from bindings.registry.dockerconfig import Login
from bindings.registry.http import Response, Session, Unreachable, Untrusted
from bindings.registry.obstacles import Obstacle
from controlplane.documents.jwt import claims_of
from controlplane.engine.plan import ChangeFailed

API = "/api/v2.0"
PAGE_SIZE = 100
MAX_PAGES = 1000
TIMEOUT_SECONDS = 10
# A GET of these may succeed with a wrong password, which makes the caller anonymous.
PUBLIC = (f"{API}/projects", f"{API}/systeminfo")
Json = dict[str, Any]


class HarborReason(StrEnum):
    BAD_TLS = "BadTLS"
    BUSY = "Busy"
    HARBOR_ERROR = "HarborError"
    LOGIN_REJECTED = "LoginRejected"
    PROJECT_MISSING = "ProjectMissing"
    READ_ONLY = "ReadOnly"
    ROBOT_REJECTED = "RobotRejected"
    TOO_FEW_RIGHTS = "TooFewRights"
    UNHEALTHY = "Unhealthy"
    UNREACHABLE = "Unreachable"
    UNVERIFIED = "Unverified"
    VERSION_LIMIT = "VersionLimit"


# After one of these, every other call to the server would fail in the same way.
SERVER_WIDE = (HarborReason.UNREACHABLE, HarborReason.BAD_TLS, HarborReason.LOGIN_REJECTED, HarborReason.READ_ONLY)
# A server in one of these states is not asked to delete anything until its check passes again.
UNUSABLE = (*SERVER_WIDE, HarborReason.UNVERIFIED)


class HarborError(ChangeFailed):
    def __init__(
        self,
        reason: str,
        message: str,
        status: int = 0,
        *,
        retry_after: timedelta = timedelta(0),
        failed_login: bool = False,
    ) -> None:
        super().__init__(reason, message)
        self.status = status
        self.retry_after = retry_after
        # The request may have counted towards locking the account.
        self.failed_login = failed_login


def login_of(server: HarborServer) -> Login:
    if server.source_secret:
        return Login(server.fetched_username, server.fetched_password)
    return Login(server.username, server.password)


@functools.lru_cache(maxsize=32)
def _session(ca_bundle: str, insecure: bool, process: int) -> Session:
    return Session(ca_bundle=ca_bundle, insecure_skip_verify=insecure, connections=16)


class Harbor:
    def __init__(self, server: HarborServer, login: Login | None = None) -> None:
        self.url = server.url
        self.login = login or login_of(server)
        # Harbor has answered at this URL before, so the URL is not to blame for a failure.
        self._known = bool(server.version)
        self._session = _session(server.ca_bundle, server.insecure_skip_verify, os.getpid())
        self._gate = gate_for(self.url, self.login, os.getpid())
        self._created_at = time.monotonic()

    def health(self) -> Json:
        return self._object("GET", "/health", anonymous=True)

    def system_info(self) -> Json:
        return self._object("GET", "/systeminfo")

    def current_user(self) -> Json | None:
        """None for a robot. This route checks the login: most others treat a bad one as an anonymous caller."""
        response = self._call("GET", "/users/current", expected=(200, 412))
        return self._decode(response, dict) if response.status == 200 else None

    def project_exists(self, name: str) -> bool:
        """By HEAD, because a GET of a missing project is a 403 for everyone but admins."""
        return self._call("HEAD", "/projects", {"project_name": name}, expected=(200, 404)).status == 200

    def project(self, name: str) -> Json:
        return self._object("GET", f"/projects/{quote(name, safe='')}", needs="project_id")

    def project_id(self, name: str) -> int:
        try:
            return int(self.project(name)["project_id"])
        except HarborError as error:
            # A robot may be able to list projects and mint in them without being able to read one.
            listed = self.projects(q=f"name={name}") if error.status == 403 else []
            for project in listed:
                if project.get("name") == name:
                    return int(project["project_id"])
            raise

    def projects(self, **query: str) -> list[Json]:
        found: list[Json] = self._decode(self._call("GET", "/projects", {**query, "page_size": PAGE_SIZE}), list)
        return found

    def all_projects(self) -> Iterator[Json]:
        return self._pages("/projects", {})

    def create_project(self, name: str) -> int:
        body = {"project_name": name, "metadata": {"public": "false"}}
        tail = (
            self._call("POST", "/projects", body=body, expected=(201,)).headers.get("Location", "").rpartition("/")[2]
        )
        return int(tail) if tail.isdecimal() else self.project_id(name)

    def delete_project(self, name: str) -> bool:
        """False if the project holds repositories, and so was not deleted."""
        return self._call("DELETE", f"/projects/{quote(name, safe='')}", expected=(200, 404, 412)).status != 412

    def create_robot(self, project: str, name: str, description: str, days: int, actions: Sequence[str]) -> Json:
        access = [{"resource": "repository", "action": action} for action in actions]
        body = {
            "name": name,
            "description": description,
            "level": "project",
            "duration": days,
            "permissions": [{"kind": "project", "namespace": project, "access": access}],
        }
        created: Json = self._decode(self._call("POST", "/robots", body=body, expected=(201,)), dict)
        if not all(created.get(key) for key in ("id", "name", "secret")):
            raise HarborError(HarborReason.HARBOR_ERROR, "Harbor created a robot and did not give its name and secret.")
        return created

    def robot(self, robot_id: int) -> Json | None:
        response = self._call("GET", f"/robots/{robot_id}", expected=(200, 404))
        return self._decode(response, dict) if response.status == 200 else None

    def robots(self, project_id: int) -> Iterator[Json]:
        return self._pages("/robots", {"q": f"Level=project,ProjectID={project_id}"})

    def update_robot(self, robot: Json) -> None:
        self._call("PUT", f"/robots/{robot['id']}", body=robot)

    def delete_robot(self, robot_id: int) -> None:
        self._call("DELETE", f"/robots/{robot_id}", expected=(200, 404))

    def allows(self, login: Login, project: str, actions: Sequence[str]) -> bool:
        """Judged by the token's claims, since Harbor answers 200 to any login. The repository need not exist."""
        scope = f"repository:{project}/pullplane-check:{','.join(actions)}"
        query = urlencode({"service": "harbor-registry", "scope": scope})
        response = self._send("GET", f"/service/token?{query}", {"Authorization": f"Basic {login.auth}"})
        if response.status == 401:
            return False
        if claims := claims_of(answers.token_in(response)):
            with suppress(LookupError, TypeError):
                is_ours = claims.get("sub") == login.username
                return is_ours and any({*actions} <= {*grant["actions"]} for grant in claims["access"] or ())
        raise HarborError(HarborReason.HARBOR_ERROR, f"Harbor's token service gave no token (HTTP {response.status}).")

    def _pages(self, path: str, query: Mapping[str, Any]) -> Iterator[Json]:
        """Pages are counted here, because Harbor's own Link header mangles the query."""
        for page in range(1, MAX_PAGES):
            rows = self._decode(self._call("GET", path, {**query, "page_size": PAGE_SIZE, "page": page}), list)
            yield from rows
            if len(rows) < PAGE_SIZE:
                return

    def _object(self, method: str, path: str, *, anonymous: bool = False, needs: str = "") -> Json:
        found: Json = self._decode(self._call(method, path, anonymous=anonymous), dict)
        if needs and needs not in found:
            raise self._not_harbor()
        return found

    def _call(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        *,
        body: Json | None = None,
        expected: tuple[int, ...] = (200,),
        anonymous: bool = False,
    ) -> Response:
        # Without the header, a project called 123 would be taken for the project with that id.
        headers = {"Accept": "application/json", "X-Is-Resource-Name": "true"}
        target = f"{API}{path}?{urlencode(query)}" if query else API + path
        response = (self._send if anonymous else self._send_login)(method, target, headers, body)
        if response.status in expected:
            return response
        said = answers.describe(response, answers.spellings_of(self.login))
        self._raise_obstacle(response, said, sent_login=not anonymous)
        if response.status in (502, 503, 504) or (anonymous and response.status >= 500):
            advice = "" if self._known else " If it is running, check the URL."
            message = f"Harbor is unavailable at {self.url} ({said}).{advice}"
            raise HarborError(HarborReason.UNREACHABLE, message, retry_after=obstacles.retry_after(response))
        if anonymous or 300 <= response.status < 400:
            raise self._not_harbor(f" ({said})")
        if response.status == 401:
            raise self._rejected(said)
        if response.status == 403 and b"read only mode" in response.body:
            raise HarborError(HarborReason.READ_ONLY, "Harbor is in read-only mode.", 403)
        reason = HarborReason.TOO_FEW_RIGHTS if response.status == 403 else HarborReason.HARBOR_ERROR
        raise HarborError(reason, f"Harbor refused {method} {path} ({said}).", response.status)

    def _raise_obstacle(self, response: Response, said: str, *, sent_login: bool) -> None:
        """Harbor's own refusals are JSON, so a page comes from something in front of it."""
        named = obstacles.obstacle_in(response, answers.spellings_of(self.login))
        if obstacle := named or (Obstacle.BLOCKED if response.status == 403 and obstacles.is_page(response) else None):
            cause, fix = obstacles.EXPLANATIONS[obstacle]
            raise HarborError(
                HarborReason.UNREACHABLE,
                f"Harbor at {self.url} {cause} ({said}). {fix}",
                # Callers take 401 and 403 for Harbor's own word on the login and its rights.
                0 if response.status in (401, 403) else response.status,
                retry_after=obstacles.retry_after(response),
                failed_login=sent_login and obstacle is Obstacle.LOCKED_OUT,
            )

    def _rejected(self, said: str) -> HarborError:
        message = f"Harbor rejected the login of {self.login.username} ({said})."
        return HarborError(HarborReason.LOGIN_REJECTED, message, 401, failed_login=True)

    def _send_login(self, method: str, path: str, headers: dict[str, str], body: Json | None) -> Response:
        """Sends nothing once Harbor has rejected the login during this client's life."""
        with self._gate.passing():
            if self._gate.rejected_at > self._created_at:
                raise self._rejected("HTTP 401")
            response = self._send(method, path, headers | {"Authorization": f"Basic {self.login.auth}"}, body)
            if response.status == 401:
                self._gate.rejected_at = time.monotonic()
            elif response.status < 500 and not (method == "GET" and path.startswith(PUBLIC)):
                self._gate.accepted_at = time.monotonic()
            return response

    def _send(self, method: str, path: str, headers: dict[str, str], body: Json | None = None) -> Response:
        payload = None if body is None else json.dumps(body).encode()
        headers |= {} if body is None else {"Content-Type": "application/json"}
        try:
            return self._session.request(
                method, self.url + path, headers=headers, body=payload, timeout=TIMEOUT_SECONDS
            )
        except Untrusted as error:
            message = f"Cannot trust Harbor: {error}. Give its authority as ca_bundle."
            raise HarborError(HarborReason.BAD_TLS, message) from None
        except Unreachable as error:
            raise HarborError(HarborReason.UNREACHABLE, f"Cannot reach Harbor: {error}.") from None

    def _decode(self, response: Response, shape: type) -> Any:
        try:
            value = json.loads(response.body)
        except (ValueError, RecursionError):
            raise self._not_harbor() from None
        value = [] if value is None and shape is list else value
        if not isinstance(value, shape):
            raise self._not_harbor()
        return value

    def _not_harbor(self, detail: str = "") -> HarborError:
        message = f"{self.url} does not answer as Harbor does{detail}. Check the URL."
        if self._known:
            message = f"{self.url} no longer answers as Harbor does{detail}. Harbor is unavailable, or has moved."
        return HarborError(HarborReason.UNREACHABLE, message)

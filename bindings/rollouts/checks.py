"""Asks the registry about a Registry's versions."""

from datetime import datetime

from bindings.models import LoginVersion, Registry
from bindings.registry.check import CheckResult, Verdict
from bindings.sources import verdicts
from bindings.sources.proof import prove
from bindings.versions.history import History, destination_of, login_of

OFF = CheckResult(Verdict.UNREACHABLE, "check_credential is off.")
MOVED = CheckResult(Verdict.UNREACHABLE, "The Registry's address has changed since.")


def obstacle(registry: Registry, version: LoginVersion) -> CheckResult | None:
    """Why the version must not be sent to the registry, if so."""
    if not registry.check_credential:
        return OFF
    return MOVED if version.destination != destination_of(registry) else None


def check(registry: Registry, version: LoginVersion, asked_at: datetime | None) -> CheckResult:
    """`asked_at` is when a person asked. On schedule it is None, and a rejected login backs off."""
    return obstacle(registry, version) or verdicts.check_in_turn(registry, login_of(version), asked_at).result


def doubt_in(result: CheckResult, what: str) -> list[str]:
    """Says so if the check was wanted and gave no verdict."""
    silent = result.verdict in verdicts.INCONCLUSIVE and result is not OFF
    return [f"Could not check {what}. {result.message}"] if silent else []


def judge_head(registry: Registry, history: History, asked_at: datetime | None) -> tuple[str, list[str]]:
    """Why the version that is rolling out must go no further, if so. And what could not be checked."""
    head, current = history.rolling, history.current
    assert head
    assert current
    result = check(registry, head, asked_at)
    if result.verdict in verdicts.REFUSALS:
        return f"Version {head.number} does not work. {result.message}", []
    proof = prove(registry, login_of(head), registry, login_of(current))
    doubts = [*doubt_in(result, "the login"), *proof.doubts]
    return proof.failure(f"Version {head.number}", f"version {current.number}"), doubts

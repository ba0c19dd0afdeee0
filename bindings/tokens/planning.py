"""Per-account Secrets in a plan. A token's own claims say whose it is and when it ends, so none is stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from bindings.models.states import TargetReason
from bindings.planner import observed
from bindings.planner.desired import Binding, Supply, Unavailable, WantedSecret
from bindings.planner.observed import Account, NamespaceState, Secret, feeds_for
from bindings.tokens.minting import MINTED_FOR, SHORTEST_REST, TOKEN_SECRET, MintToken, TokenRequest
from controlplane.documents.jwt import claims_of
from controlplane.engine.writer import located
from controlplane.models.event import Action


class Why(StrEnum):
    """Why a token is minted, as plans and events say it."""

    NEW = ""
    NEW_ACCOUNT = "its account was created anew"
    UNPATCHABLE = "it cannot be changed in place"
    REVOKED = "its token was revoked"
    NO_COMPANION = "it has no token Secret"
    NEW_COMPANION = "its token Secret is new"
    UNREADABLE = "it holds no readable token"
    MISMATCH = "its token is for something else"
    SHORTENED = "token_lifetime was shortened"
    RENEWAL = "half of its token's life has passed"
    NOT_YET_VALID = "its token is dated in the future"
    ROTATION = "rotation was asked for"


class Rotations(NamedTuple):
    """The revisions at which a rotation and a revocation were last asked for. The namespace "" stands for all."""

    namespace: str
    rotated: int
    revoked: int


@dataclass(frozen=True, kw_only=True)
class TokenSupply(Supply):
    per_account = True
    request: TokenRequest
    rotations: Sequence[Rotations] = ()
    # For a suspended binding: the namespaces in which a revocation may be unfinished. "" stands for all.
    revoking_in: frozenset[str] = frozenset()

    @property
    def renewal_period(self) -> timedelta | None:
        return self.request.lifetime / 2 if self.request.lifetime else None

    def fill(self, wanted: WantedSecret, state: NamespaceState, now: datetime) -> WantedSecret:
        account, found = state.accounts.get(wanted.account), state.secrets.get(wanted.name)
        if account is None:
            message = f"The ServiceAccount {wanted.account} does not exist yet."
            missing = Unavailable(TargetReason.ACCOUNT_MISSING, message, waiting=True, withdrawn=True)
            return wanted._replace(content=missing)
        if isinstance(self.logins, Unavailable):
            return wanted._replace(content=self.logins)
        period = self.renewal_period
        wanted = wanted._replace(mountable=period is None, companion="", renew_at=now + period if period else None)
        if found is None:
            return self._mint(wanted, account, None, Action.CREATE, Why.NEW)
        asked, minted_for = self._asked_in(state.name), _minted_for(found, wanted.binding)
        if why := _why_recreate(wanted, account, found, revoked=minted_for < asked.revoked):
            return self._mint(wanted, account, found, Action.REPLACE, why)

        companion, due = None if period else _companion_of(found, wanted.binding, state), None
        if self.request.lifetime:
            why, due = self._judge_bound(found, account, self.request.lifetime, now)
        elif not (companion and companion.contents.token):
            why = Why.NO_COMPANION
        if not why and minted_for < asked.rotated:
            return self._mint(wanted, account, found, Action.MINT, Why.ROTATION)
        if not why and companion and found.annotations.get(TOKEN_SECRET) != companion.name:
            why = Why.NEW_COMPANION
        wanted = wanted._replace(companion=companion.name if companion else "", renew_at=due or wanted.renew_at)
        if why:
            return self._mint(wanted, account, found, Action.MINT, why)
        content = self.request.content(wanted, (companion or found).contents.token)
        if found.immutable and content.digest not in found.contents.digests:
            return self._mint(wanted, account, found, Action.MINT, Why.UNPATCHABLE)
        return wanted._replace(content=content)

    def holds_revoked(self, binding: Binding, state: NamespaceState) -> bool:
        revoked = self._asked_in(state.name).revoked
        if not revoked or self.revoking_in.isdisjoint(["", state.name]):
            return False
        # A Secret that is missing or has no token was caught half-way through being recreated.
        recorded = {row.secret_uid for (name, _), row in state.targets.items() if name == binding.name} - {""}
        held = [found for found in state.held_by(binding.name) if found.type != observed.TOKEN_TYPE]
        replaced = all(found.contents.token and _minted_for(found, binding) >= revoked for found in held)
        return not (replaced and recorded <= {found.uid for found in held})

    def _asked_in(self, namespace: str) -> Rotations:
        here = [Rotations("", 0, 0), *(one for one in self.rotations if one.namespace in ("", namespace))]
        return Rotations(namespace, max(one.rotated for one in here), max(one.revoked for one in here))

    def _judge_bound(
        self, found: Secret, account: Account, lifetime: timedelta, now: datetime
    ) -> tuple[Why | None, datetime | None]:
        """Why the token must be replaced, if it must, and when it is due."""
        claims = claims_of(found.contents.token)
        try:
            bound = claims["kubernetes.io"]
            issued_for = (claims["aud"], bound["secret"]["uid"], bound["serviceaccount"]["uid"])
            life = timedelta(seconds=claims["exp"] - claims["iat"])
            due = datetime.fromtimestamp(claims["iat"], UTC) + life / 2
        except (ValueError, LookupError, TypeError, OverflowError, OSError):
            return Why.UNREADABLE, None
        if issued_for != ([self.request.audience], found.uid, account.uid):
            return Why.MISMATCH, None
        if life > lifetime + SHORTEST_REST:
            return Why.SHORTENED, None
        # The API server's clock was fast. The margin is wide, so that ordinary skew causes no loop of mints.
        if due - life > now:
            return Why.NOT_YET_VALID, None
        return Why.RENEWAL if due <= now else None, due

    def _mint(
        self, wanted: WantedSecret, account: Account, found: Secret | None, action: Action, why: Why
    ) -> WantedSecret:
        if found and found.immutable:
            # The token Secret is tied to the UID of the Secret that is replaced.
            wanted, action = wanted._replace(companion=""), Action.REPLACE
        change = MintToken(
            action=action,
            why=why,
            subjects=(),
            destructive=action is Action.REPLACE,
            unreadable=found is not None and found.contents.loses_readers_as(wanted.shape),
            routine=why in (Why.RENEWAL, Why.NOT_YET_VALID),
            wanted=wanted,
            request=self.request,
            account=account,
            found=found,
            **located(feeds_for(wanted.binding.installation).secrets, account.namespace, wanted.name, found),
        )
        return wanted._replace(content=change)


def _minted_for(found: Secret, binding: Binding) -> int:
    """A revision from the future, as after a restore, counts as 0, so that the token can still be revoked."""
    stamp = found.annotations.get(MINTED_FOR, "")
    return int(stamp) if stamp.isdecimal() and len(stamp) < 19 and int(stamp) <= binding.revision else 0


def _why_recreate(wanted: WantedSecret, account: Account, found: Secret, *, revoked: bool) -> Why | None:
    """A token is valid as long as its Secret's UID exists, so recreating the Secret is how a token is revoked."""
    if found.annotations.get(observed.ACCOUNT_UID, account.uid) != account.uid:
        return Why.NEW_ACCOUNT
    if found.type != wanted.shape.type or found.contents.former_shapes(wanted.shape):
        return Why.UNPATCHABLE
    return Why.REVOKED if revoked else None


def _companion_of(found: Secret, binding: Binding, state: NamespaceState) -> Secret | None:
    """The token Secret that the pull Secret names, or else one that an interrupted pass made for it."""
    link, named = f"{found.name}/{found.uid}", state.secrets.get(found.annotations.get(TOKEN_SECRET, ""))
    candidates = [named] if named else state.secrets.values()
    tokens = (one for one in candidates if one.type == observed.TOKEN_TYPE and not one.terminating)
    linked = (one for one in tokens if one.annotations.get(observed.PULL_SECRET) == link)
    # After a handover, the former binding's token Secret goes with that binding.
    return next((one for one in linked if one.labels.get(observed.BINDING) == binding.name), None)

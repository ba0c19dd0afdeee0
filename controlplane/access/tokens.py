"""API tokens. They are long and random, so one round of SHA-256 protects them."""

import hashlib
import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils import timezone

from controlplane.access.actor import Actor
from controlplane.errors import Forbidden, InputError
from controlplane.models import Action, ApiToken, writing

PREFIX = "pullplane_"
DEFAULT_LIFE = "90d"
LAST_USE_PRECISION = timedelta(minutes=1)


def visible(actor: Actor) -> QuerySet[ApiToken]:
    everyones = ApiToken.objects.select_related("user")
    return everyones if actor.superuser else everyones.filter(user=actor.user)


def unexpired(user: User) -> QuerySet[ApiToken]:
    return ApiToken.objects.filter(user=user, expires_at__gt=timezone.now())


def user_for(actor: Actor, name: str, *, even_deactivated: bool = False) -> User:
    if not actor.superuser and name != actor.name:
        raise Forbidden("Only a superuser can make or list another user's tokens.")
    user = User.objects.filter(username=name).first() if name.isprintable() else None
    if user is None or not (user.is_active or even_deactivated):
        raise InputError(f"There is no active user {name!r}. Add one in the admin, or run `pullplane createsuperuser`.")
    return user


def _require_writing(actor: Actor) -> None:
    if actor.read_only:
        raise Forbidden("A read-only token can neither make nor revoke tokens.")


def check_life(life: timedelta) -> timedelta:
    if life <= timedelta(0):
        raise InputError("A token must live for some time. Give a duration such as 90d.")
    return life


def check_name(name: str) -> str:
    if not (0 < len(name) <= 100 and name.isprintable()):
        raise InputError("A token's name has 1 to 100 printable characters.")
    return name


def mint(
    actor: Actor,
    user: User,
    name: str,
    life: timedelta,
    *,
    read_only: bool = False,
    form: str = "",
    plan_only: bool = False,
) -> tuple[ApiToken, str]:
    """Returns the token and its text. If this `form` has been sent before, returns that time's token and no text."""
    _require_writing(actor)
    check_life(life)
    check_name(name)
    text = PREFIX + secrets.token_urlsafe(32)
    origin = {"user": user, "form_digest": form and _digest(form)}
    with writing():
        if form and (earlier := ApiToken.objects.filter(**origin).first()):
            return earlier, ""
        token = ApiToken.objects.create(
            name=name,
            digest=_digest(text),
            read_only=read_only or plan_only,
            plan_only=plan_only,
            expires_at=timezone.now() + life,
            **origin,
        )
        actor.event("ApiToken", name, Action.CREATED, f"Token {token.pk}, for {user.username}.").save()
    return token, text


def revoke(actor: Actor, token: ApiToken) -> None:
    _require_writing(actor)
    with writing():
        actor.event("ApiToken", token.name, Action.REVOKED, f"Token {token.pk}, of {token.user.username}.").save()
        token.delete()


def look_up(text: str) -> ApiToken | None:
    now = timezone.now()
    usable = ApiToken.objects.select_related("user").filter(expires_at__gt=now, user__is_active=True)
    token = usable.filter(digest=_digest(text)).first()
    if token and (token.last_used_at is None or abs(now - token.last_used_at) > LAST_USE_PRECISION):
        ApiToken.objects.filter(pk=token.pk).update(last_used_at=now)
    return token


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()

"""The rules for a binding's `secret_type` and `link_as`."""

from bindings.models import PullSecretBinding
from bindings.models.binding import AccountList
from bindings.scope.registries import per_account_registry
from bindings.scope.shaping import caveat_for, why_unfit
from bindings.shapes import SHAPES
from controlplane.models import Catalog
from controlplane.records.kinds import Draft


def check(draft: Draft[PullSecretBinding], catalog: Catalog) -> None:
    binding = draft.record
    if why := why_unfit(binding, catalog):
        draft.refuse("secret_type", why)
    elif caveat := caveat_for(binding, catalog):
        draft.warn(caveat)
    if not binding.link_as:
        draft.refuse("link_as", "Name imagePullSecrets, secrets or both. To link nothing, set service_accounts to [].")
    elif _links_nothing(binding, catalog) and draft.changed("secret_type", "link_as", "service_accounts"):
        draft.warn(
            f"No account will refer to the Secret, since pods cannot pull with secret_type {binding.secret_type}. "
            "Set link_as to [secrets], as Tekton needs, or service_accounts to [] if that is what you mean."
        )


def _links_nothing(binding: PullSecretBinding, catalog: Catalog) -> bool:
    """Although it names accounts, and for no other purpose."""
    linked = SHAPES[binding.secret_type].pulls or AccountList.MOUNTABLE in binding.link_as
    return bool(binding.service_accounts) and not (linked or per_account_registry(binding, catalog))

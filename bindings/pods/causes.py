"""Why one binding fails a pull. The causes come from the verdict on its target, so that every view agrees."""

from copy import copy
from functools import cached_property

from bindings.delivery.verdict import NEW_LOGIN, NOT_GRANTED, RUN_A_PASS, Finding
from bindings.models import PullSecretBinding, Registry, State, TargetReason
from bindings.models.binding import Access
from bindings.pods.keys import keys_of, secret_name_of
from bindings.pods.pull import Pull
from bindings.pods.reasons import Outcome, PullReason
from bindings.records.requests import is_adoptable
from bindings.registry.addresses import Image, is_meant_for, key_matches
from bindings.scope.grants import granted_registries, granted_server
from bindings.scope.registries import serves
from bindings.sources.versioning import login_in
from controlplane.engine.namespaces import IGNORE

# The findings that are a pull's cause themselves, whatever symptom they lead to.
CAUSES: dict[str, PullReason] = {
    TargetReason.SUSPENDED: PullReason.SUSPENDED,
    TargetReason.CLUSTER_UNAVAILABLE: PullReason.CLUSTER_UNAVAILABLE,
    TargetReason.NOT_GRANTED: PullReason.NOT_GRANTED,
}
ASK_PLATFORM = "Ask the platform team to look at its binding."
MEND = "Mend what the message names, and run `pullplane sync`."


class Causes:
    """For a binding that covers the pull's namespace and has a key for the image."""

    def __init__(self, pull: Pull, binding: PullSecretBinding, image: Image) -> None:
        self.pull, self.binding, self.image = pull, binding, image
        self.label, self.target = pull.label(binding), pull.target_of(binding)
        self.secret = secret_name_of(binding, pull.account_name, pull.catalog)

    @cached_property
    def findings(self) -> list[Finding]:
        """What keeps a pass from bringing the Secret up to date, worst first."""
        found, target = self.pull.context.facts.about(self.binding.pk, self.pull.cluster.pk), self.target
        if target and target.state == State.ERROR:
            fix = self._rotate if target.reason == TargetReason.ROBOT_DISABLED else MEND
            return [Finding(State.ERROR, target.reason, target.message, fix), *found]
        return found

    @property
    def is_on_demand(self) -> bool:
        """Whether the Secret is absent only because the binding's `when` does not hold."""
        return bool(self.binding.when) and not (self.target or self.findings or self.pull.why_unlinked(self.binding))

    def of_missing_login(self) -> Outcome | None:
        """Why the pod gets no login for the image from this binding. None if it gets one, or is not meant to."""
        pull, secret = self.pull, self.secret
        logins, referred = pull.logins(secret), secret in pull.references
        serving = isinstance(logins, dict) and any(key_matches(key, self.image) for key in logins)
        if referred and serving:
            return None
        if cause := self._lost_grant() or (None if referred else self._left_out()) or self._conflict():
            return cause
        if isinstance(logins, tuple):
            reason, message, fix = logins
            if reason != PullReason.SECRET_MISSING:
                return self._held_up(reason, message) if self.target else logins
            if self.is_on_demand:
                return reason, f"{message} It is made only while the binding's `when` holds.", "Create such an object."
            return self._held_up(reason, message)
        if not serving:
            current = self.target and self.target.revision >= self.binding.revision and not self.findings
            outdated = PullReason.NO_MATCHING_KEY, f"The Secret {secret} has no login for {self.image} yet."
            return self._other_project() if current and not self._registries else self._held_up(*outdated)
        if pull.has_own_list:
            message = f"The pod lists pull Secrets of its own, so it does not inherit {secret} from its account."
            fix = f"Add {secret} to its imagePullSecrets, or set admission on the cluster."
            return PullReason.OWN_LIST_OVERRIDES, message, fix
        if pull.account is None or secret not in pull.account.references:
            message = f"The account {pull.account_name} does not refer to {secret} yet."
            return self._held_up(PullReason.NOT_LINKED, message)
        message = f"The pod was created before its account referred to {secret}, and a pod's list never changes."
        fix = "Delete the pod. To prevent this, set admission or restart_stuck_pods on the cluster."
        return PullReason.POD_PREDATES_LINK, message, fix

    def of_refusal(self, refusal: Outcome) -> Outcome:
        """Why the Secret that has this binding's name holds a login that the registry refuses."""
        if cause := self._lost_grant() or self._conflict():
            return cause
        reason, message, fix = refusal
        held = self.pull.logins(self.secret)
        wanted = [login_in(self.pull.cluster, registry, self.pull.catalog) for registry in self._registries]
        if isinstance(held, dict) and any(wanted) and not any(login in wanted for login in held.values()):
            return self._held_up(reason, f"{message} The Secret {self.secret} does not hold the current login.")
        if reason == PullReason.LOGIN_REJECTED:
            # Where a pass has found the robot dead, its target's fix is the one that works.
            known = self.target is not None and self.target.state == State.ERROR
            fix = self._fixes(NEW_LOGIN) if any(wanted) else self._fixes() if known else self._fixes(self._rotate)
        return reason, " ".join([message, *self.notes]), fix

    @property
    def _rotate(self) -> str:
        if not self.pull.may_see(self.binding):
            return ASK_PLATFORM
        return f"Run `pullplane rotate binding {self.binding.name}`."

    @property
    def notes(self) -> list[str]:
        return [finding.message for finding in self.findings] if self.pull.may_see(self.binding) else []

    @cached_property
    def _registries(self) -> list[Registry]:
        named = (self.pull.catalog.get(Registry, name) for name in self.binding.registries)
        return [one for one in named if one and serves(one, self.image, is_meant_for)]

    def _held_up(self, symptom: PullReason, message: str) -> Outcome:
        if not self.findings:
            said = self.target.message if self.target and self.pull.may_see(self.binding) else ""
            return symptom, f"{message} {said}".strip(), RUN_A_PASS
        lead = self.findings[0]
        failed = lead.state == State.ERROR and self.target is not None and self.target.reason == lead.reason
        reason = CAUSES.get(lead.reason, PullReason.DELIVERY_FAILED if failed else symptom)
        return reason, " ".join([message, *self.notes]), self._fixes()

    def _fixes(self, *first: str) -> str:
        """Every step, since any one obstacle is enough to keep the pull failing."""
        if self.findings and not self.pull.may_see(self.binding):
            return ASK_PLATFORM
        return " ".join(dict.fromkeys([*first, *(finding.fix for finding in self.findings)]))

    def _lost_grant(self) -> Outcome | None:
        catalog, granted = self.pull.catalog, copy(self.binding)
        granted.registries = granted_registries(self.binding, catalog)
        granted.harbor_server = granted_server(self.binding, catalog)
        if any(is_meant_for(key, self.image) for key in keys_of(granted, catalog)):
            return None
        message = f"The team of the {self.label} has no grant for its login to {self.image.host}."
        return PullReason.NOT_GRANTED, message, self._fixes(NOT_GRANTED.fix)

    def _left_out(self) -> Outcome | None:
        pull = self.pull
        if not (why := pull.why_unlinked(self.binding)):
            return None
        fixes = [] if pull.is_named_by(self.binding) else ["Add the account to the binding's service_accounts."]
        if pull.account and pull.account.ignored:
            fixes.append(f"Remove the annotation {IGNORE} from the account.")
        message = f"The {self.label} leaves out the account {pull.account_name}: {why}."
        return PullReason.ACCOUNT_NOT_COVERED, message, self._fixes(*fixes)

    def _conflict(self) -> Outcome | None:
        target, rename = self.target, "Change the binding's secret_name"
        if target and target.state == State.CONFLICT:
            said = f" {target.message}" if self.pull.may_see(self.binding) else ""
            adoptable = is_adoptable(target)
        elif not self.binding.adopt and self.pull.is_foreign(self.secret, target):
            said, adoptable = " The Secret that is there is someone else's.", True
        else:
            return None
        fix = f"{rename}, or have platform staff set adopt on it." if adoptable else f"{rename}."
        if target and target.reason == TargetReason.FOREIGN_PROJECT:
            use = "push to" if self.binding.harbor_access == Access.PUSH else "pull from"
            fix = f"Have platform staff set adopt on the binding, if the namespace may {use} that project."
        message = f"The {self.label} is in conflict over the Secret {self.secret}.{said}"
        return PullReason.CONFLICT, message, self._fixes(fix)

    def _other_project(self) -> Outcome:
        project = self.image.repository.partition("/")[0]
        message = f"The {self.label} has no robot for the Harbor project {project}."
        return PullReason.NO_MATCHING_KEY, message, f"Add {project} to the binding's harbor_projects."

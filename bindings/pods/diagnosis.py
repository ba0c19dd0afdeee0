"""The chain for one image: references, Secrets, keys, and then the registry's own answer."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain

from bindings.models import PullSecretBinding, PullState
from bindings.pods.causes import Causes
from bindings.pods.gaps import Gaps
from bindings.pods.probing import Probe
from bindings.pods.pull import Pull
from bindings.pods.reasons import Outcome, PullReason
from bindings.registry.addresses import (
    DOCKER_HUB,
    Image,
    canonical,
    key_matches,
    normalize_server,
    parse_image,
)
from bindings.registry.dockerconfig import Login
from controlplane.documents import quoted
from controlplane.errors import InputError

# The Secret is there and would serve, but the pod does not refer to it.
UNREFERRED = (PullReason.POD_PREDATES_LINK, PullReason.OWN_LIST_OVERRIDES, PullReason.NOT_LINKED)
ON_DEMAND = PullReason.NOT_CHECKED, "Its Secret is made only while a binding's `when` holds, which it does not now.", ""
UNLESS_PUBLIC = "unless the image is public or the nodes have a login of their own"


@dataclass(frozen=True)
class Verdict:
    image: str
    ok: bool
    reason: str
    message: str
    fix: str
    # The checks that passed.
    steps: list[str]
    # Differs from `ok` where the registry gave no verdict. `ok` then says only whether a login is on offer.
    pull: PullState


class Diagnosis:
    def __init__(self, pull: Pull, image: str) -> None:
        self.pull, self.text = pull, image
        self.steps: list[str] = []
        # After `run`: the Secret that pulls the image, or else the one that is at fault.
        self.secret = ""
        # After `run`: why the registry could not confirm the verdict.
        self.doubt: Outcome | None = None
        # After `run`: whether a Secret offers a login for the image, and whether the verdict may name a record.
        self.has_login, self.is_about_records = False, False
        self.parsed, self._fault = _parse(image)

    def run(self) -> Verdict:
        if self.parsed is None:
            reason, fix = PullReason.INVALID_IMAGE_NAME, "Correct the pod's image."
            return Verdict("", False, reason, self._fault, fix, [], PullState.FAILS)
        self.image = self.parsed
        ok, (reason, message, fix) = self._walk()
        state = PullState.UNCHECKED if self.doubt else PullState.OK if ok else PullState.FAILS
        return Verdict(str(self.image), ok, reason, message, fix, self.steps, state)

    def _walk(self) -> tuple[bool, Outcome]:
        pull = self.pull
        if pull.account is None and pull.pod is None:
            message = f"There is no ServiceAccount {pull.account_name} here."
            return False, (PullReason.ACCOUNT_MISSING, message, "Create it.")
        who = f"The pod {pull.pod.name}" if pull.pod else f"A new pod of the account {pull.account_name}"
        self.steps.append(f"{who} refers to {', '.join(map(quoted, pull.references)) or 'no pull Secret'}.")
        read = {name: pull.logins(name) for name in pull.references}
        faults = {name: found for name, found in read.items() if isinstance(found, tuple)}
        for name, fault in faults.items():
            if fault[0] == PullReason.SECRET_UNDECODABLE:
                self.secret = name
                return False, fault
        usable = {name: found for name, found in read.items() if isinstance(found, dict)}
        if offering := {name: logins for name, logins in usable.items() if self._serves(logins)}:
            return self._with_logins(offering)
        anonymous, self.doubt = self._probe.without_login()
        if anonymous:
            return anonymous[0] == PullReason.PULLABLE, anonymous
        if pull.pod and not self._covering and self.text in set(pull.pod.pulled_images) - set(pull.pod.failing_images):
            self.doubt = PullReason.PULLED, f"The node has {self.image} already, with no login from a Secret.", ""
            return True, self.doubt
        self.is_about_records = True
        if not pull.pod and any(causes.is_on_demand for causes in self._causes):
            self.doubt = self.doubt or ON_DEMAND
        cause = next(self._failures(list(faults.values()), usable))
        self.secret = next((name for name, fault in faults.items() if fault[0] == cause[0]), "")
        return False, cause

    def _with_logins(self, offering: dict[str, dict[str, Login]]) -> tuple[bool, Outcome]:
        self.steps.append(f"A login for {self.image.host} is in {', '.join(offering)}.")
        answer, self.secret, self.doubt = self._probe.with_logins(offering)
        delivering = [causes for causes in self._causes if causes.secret in offering]
        notes = [note for causes in delivering for note in causes.notes]
        refused = answer[0] in (PullReason.LOGIN_REJECTED, PullReason.PULL_FORBIDDEN)
        self.has_login, self.is_about_records = True, refused or bool(notes)
        if refused:
            return False, next(self._refusals(answer, delivering, list(offering)))
        ok = answer[0] in (PullReason.PULLABLE, PullReason.NOT_CHECKED)
        return ok, (answer[0], " ".join(dict.fromkeys([answer[1], *notes])), answer[2])

    def _serves(self, keys: Iterable[str]) -> bool:
        return any(key_matches(key, self.image) for key in keys)

    def _refusals(self, refusal: Outcome, delivering: list[Causes], secrets: list[str]) -> Iterator[Outcome]:
        """The causes of a refusal by the registry, likeliest first."""
        # An old Secret that fails matters less than the good one that the pod lacks.
        yield from self._binding_failures(only=UNREFERRED)
        if delivering and refusal[0] == PullReason.PULL_FORBIDDEN:
            yield from self._gaps.unbound(self._probe)
        yield from (causes.of_refusal(refusal) for causes in delivering)
        yield from self._binding_failures()
        message = f"{refusal[1]} No binding keeps {', '.join(secrets)} current."
        if not self.pull.has_own_list:
            for reason, gap, fix in chain(self._gaps.uncovered(), self._gaps.unbound(self._probe)):
                dead = refusal[0] == PullReason.LOGIN_REJECTED
                yield (refusal[0], f"{message} {gap}", fix) if dead else (reason, gap, fix)
        adopting = f"a binding with secret_name: {self.secret} and adopt: true"
        fix = f"Put a login that can pull it in that Secret, or hand the Secret to {adopting}."
        yield refusal[0], message, fix

    def _failures(self, faults: list[Outcome], usable: dict[str, dict[str, Login]]) -> Iterator[Outcome]:
        """The causes of having no login for the image, likeliest first."""
        pull, host = self.pull, self.image.host
        yield from self._binding_failures()
        yield from faults
        for name, logins in usable.items():
            for key in logins:
                if miss := _near_miss(key, self.image):
                    yield from self._gaps.unbound(self._probe)
                    message = f"The key {quoted(key)} in {name} does not match {self.image}: {miss}."
                    fix = "Write the registry's address as it is in the image's name, as its server or an alias."
                    yield PullReason.NO_MATCHING_KEY, message, fix
        yield from self._gaps.uncovered()
        yield from self._gaps.unbound(self._probe)
        fix = self._gaps.with_further_steps(f"Bind a Registry for {host} here, {UNLESS_PUBLIC}.")
        if usable:
            yield PullReason.NO_MATCHING_KEY, f"No key in {', '.join(usable)} matches {host}.", fix
        yield PullReason.NO_BINDING, f"No binding gives {pull.namespace.name} a login for {host}.", fix

    @cached_property
    def _probe(self) -> Probe:
        return Probe(self.pull, self.image, self._covering)

    @cached_property
    def _bindings(self) -> list[PullSecretBinding]:
        meant = (one for one in self.pull.context.bindings_for(self.image) if self.pull.may_use(one[0]))
        return [binding for binding, keys in meant if self._serves(keys) or self._adopted_a_key(binding)]

    def _adopted_a_key(self, binding: PullSecretBinding) -> bool:
        """A Secret that the binding adopted keeps its own spellings of the registry's host."""
        target = self.pull.target_of(binding)
        logins = self.pull.logins(target.secret) if target and target.secret_uid else None
        return isinstance(logins, dict) and self._serves(logins)

    @cached_property
    def _covering(self) -> list[PullSecretBinding]:
        return [binding for binding in self._bindings if not self.pull.why_uncovered(binding)]

    @cached_property
    def _gaps(self) -> Gaps:
        return Gaps(self.pull, self.image, self._bindings)

    @cached_property
    def _causes(self) -> list[Causes]:
        """The bindings that link the pod's account come first."""
        ordered = sorted(self._covering, key=lambda binding: bool(self.pull.why_unlinked(binding)))
        return [Causes(self.pull, binding, self.image) for binding in ordered]

    def _binding_failures(self, only: Collection[str] | None = None) -> Iterator[Outcome]:
        for causes in self._causes:
            if (found := causes.of_missing_login()) and (only is None or found[0] in only):
                self.steps.append(f"The {causes.label} covers {self.pull.namespace.name}.")
                yield found


@lru_cache(maxsize=4096)
def _parse(text: str) -> tuple[Image | None, str]:
    """The image, or what is wrong with its name."""
    if text != text.strip():
        return None, "The image's name starts or ends with white space, for which Kubernetes refuses the pod."
    try:
        return parse_image(text), ""
    except InputError as error:
        return None, str(error)


def _near_miss(key: str, image: Image) -> str:
    try:
        authority = normalize_server(key).partition("/")[0]
    except InputError:
        return ""
    if authority != image.host and canonical(authority) == canonical(image.host) == DOCKER_HUB:
        return "the kubelet tells Docker Hub's hosts apart"
    if authority.partition(":")[0] != image.host.partition(":")[0].lower():
        return ""
    if authority != image.host:
        return "ports are compared as text"
    if key_matches(normalize_server(key), image):
        return "the kubelet knows Docker Hub as docker.io" if authority == DOCKER_HUB else "it is spelled otherwise"
    return "the image is outside its path"

"""Why no binding gives a namespace a login for an image, and which change would."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace

from bindings.delivery.verdict import NOT_GRANTED
from bindings.models import PullSecretBinding, Registry
from bindings.pods.probing import MAX_LOGINS, Probe
from bindings.pods.pull import Pull
from bindings.pods.reasons import Outcome, PullReason
from bindings.registry.addresses import Image
from bindings.scope.coverage import coverage_of, why_uncovered
from bindings.scope.grants import granted_registries
from bindings.scope.registries import serves
from bindings.sources.versioning import login_in
from controlplane.engine.namespaces import IGNORE
from controlplane.models import Phase


@dataclass(frozen=True)
class Gaps:
    pull: Pull
    image: Image
    # Every binding that has a key for the image.
    bindings: Sequence[PullSecretBinding]

    def uncovered(self) -> Iterator[Outcome]:
        """Why the bindings for the image's registry do not reach the namespace."""
        pull, name = self.pull, self.pull.namespace.name
        if pull.namespace.ignored and any(map(self._would_cover, self.bindings)):
            message = f"The namespace {name} has opted out with {IGNORE}."
            yield PullReason.OPTED_OUT, message, self.with_further_steps("")
        visible = {b: why for b in self.bindings if pull.may_see(b) and (why := pull.why_uncovered(b))}
        for binding in (binding for binding in visible if binding.team):
            unconfined = copy(binding)
            unconfined.team = ""
            if self._would_cover(unconfined):
                message = f"The binding {binding.name} names {name}, but its team has no grant for it here."
                yield PullReason.NOT_GRANTED, message, self.with_further_steps(NOT_GRANTED.fix)
        if visible:
            whys = [f"{binding.name}, since {why}" for binding, why in visible.items()]
            message = f"No binding for {self.image.host} covers {name}: not {'; nor '.join(whys[:5])}."
            widenable = [binding.name for binding in visible if self._can_be_widened(binding)]
            fix = f"Widen {widenable[0]} to cover it, or add a binding." if widenable else "Add a binding for it."
            yield PullReason.NO_BINDING, message, self.with_further_steps(fix)

    def _would_cover(self, binding: PullSecretBinding) -> bool:
        """If the namespace had not opted out."""
        pull, willing = self.pull, replace(self.pull.namespace, ignored=False)
        return not why_uncovered(binding, pull.cluster, willing, pull.catalog)

    def _can_be_widened(self, binding: PullSecretBinding) -> bool:
        pull, team = self.pull, coverage_of(binding, self.pull.catalog).team
        owned = team is None or (
            team.clusters.matches(pull.cluster.name) and team.owns(pull.namespace.name, pull.namespace.labels)
        )
        return owned and not (binding.deletion or binding.suspended)

    def unbound(self, probe: Probe) -> Iterator[Outcome]:
        """A Registry on record that is not bound here, and whose login pulls the image. Dead logins are not tried."""
        pull = self.pull
        covering = [binding for binding in self.bindings if not pull.why_uncovered(binding)]
        bound = {name for binding in covering for name in granted_registries(binding, pull.catalog)}
        candidates = [
            registry
            for name, registry in pull.catalog.all(Registry).items()
            if pull.viewer.sees_registry(name) and name not in bound and serves(registry, self.image)
            if registry.phase != Phase.ERROR and not registry.deletion
        ]
        for registry in candidates[:MAX_LOGINS]:
            if (login := login_in(pull.cluster, registry, pull.catalog)) and probe.accepts(registry, login):
                message = f"The Registry {registry.name} can pull it, but no binding gives it to {pull.namespace.name}."
                fix = self.with_further_steps(f"Add a binding of {registry.name} for it.")
                yield PullReason.NO_BINDING, message, fix

    def with_further_steps(self, fix: str) -> str:
        """`fix` gets a binding to cover the namespace. The pod may need more before it has that binding's Secret."""
        pull = self.pull
        opt_in = f"Remove the annotation {IGNORE} from the namespace." if pull.namespace.ignored else ""
        unreached = pull.has_own_list and not pull.cluster.admission
        refer = "The pod lists its own imagePullSecrets, so add that binding's Secret to them." if unreached else ""
        return " ".join(filter(None, (opt_in, fix, refer)))

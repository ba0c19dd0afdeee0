"""What the diagnoses of many pulls in one cluster share, so that none of them needs a query of its own."""

from collections.abc import Collection

from bindings.delivery.verdict import Facts
from bindings.models import PullSecretBinding, Target
from bindings.pods.admission import bindings_with_policy
from bindings.pods.keys import keys_of
from bindings.pods.secrets import PullSecrets
from bindings.registry.addresses import Image, is_meant_for
from bindings.scope.coverage import cluster_matcher, coverage_of, why_uncovered
from bindings.sources.checker import RegistryChecker
from controlplane.engine.namespaces import Namespace
from controlplane.models import Catalog, Cluster

Keyed = list[tuple[PullSecretBinding, tuple[str, ...]]]


class ClusterContext:
    def __init__(
        self,
        catalog: Catalog,
        cluster: Cluster,
        secrets: PullSecrets,
        checker: RegistryChecker,
        namespaces: Collection[str] | None,
    ) -> None:
        """`namespaces` are those that will be asked about. None is all."""
        self.catalog, self.cluster, self.secrets, self.checker = catalog, cluster, secrets, checker
        self.bindings = list(catalog.all(PullSecretBinding).values())
        self.facts = Facts(self.bindings, [cluster], catalog)
        policies = bindings_with_policy(cluster.pk)
        self.with_policy = [binding for binding in self.bindings if binding.name in policies]
        rows = Target.objects.filter(cluster=cluster).defer("observed_at")
        rows = rows if namespaces is None or len(namespaces) > 500 else rows.filter(namespace__in=namespaces)
        self.targets = {(row.binding_id, row.namespace, row.secret): row for row in rows.iterator()}
        self._coverage = {
            binding.pk: coverage_of(binding, catalog)
            for binding in self.bindings
            if cluster_matcher(binding, catalog)(cluster)
        }

    def why_uncovered(self, binding: PullSecretBinding, namespace: Namespace) -> str:
        """As `scope.coverage.why_uncovered`, with the selectors parsed once."""
        coverage = self._coverage.get(binding.pk)
        if coverage is None or binding.deletion:
            return why_uncovered(binding, self.cluster, namespace, self.catalog)
        return coverage.why_not(namespace)

    def bindings_for(self, image: Image) -> Keyed:
        """The bindings with a key that is meant for the image, each with all its keys."""

        def find() -> Keyed:
            keyed = self.catalog.cached(keys_of, lambda: [(one, keys_of(one, self.catalog)) for one in self.bindings])
            meant = {key for key in {key for _, keys in keyed for key in keys} if is_meant_for(key, image)}
            return [(binding, keys) for binding, keys in keyed if not meant.isdisjoint(keys)]

        return self.catalog.cached((keys_of, image.host, image.repository), find)

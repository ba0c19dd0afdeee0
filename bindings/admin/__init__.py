from bindings.admin import bindings, findings, harbor, registries, robots, targets, versions

__all__ = ["bindings", "findings", "harbor", "registries", "robots", "targets", "versions"]

from bindings.admin import bindings, findings, harbor, registries, robots, targets

__all__ = ["bindings", "findings", "harbor", "registries", "robots", "targets"]

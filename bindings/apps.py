from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class BindingsConfig(AppConfig):
    name = "bindings"
    verbose_name = "Pull secrets"

    def ready(self) -> None:
        from bindings.app import APP
        from controlplane import registration

        registration.register(self.name, APP)
        post_migrate.connect(_number_logins, sender=self)


def _number_logins(**signal: Any) -> None:
    """The logins that an earlier release stored become version 1."""
    from bindings.rollouts.advancing import catch_up
    from controlplane.access.actor import JOB
    from controlplane.management.startup import is_set_up

    if is_set_up():
        catch_up(JOB)

"""The values of a Registry's `auth`. To add one, write its file and name its class here."""

from django.utils.module_loading import import_string

from bindings.sources.base import Source

CLASSES = (
    "bindings.sources.password.PasswordSource",
    "bindings.sources.followed.FollowedSource",
    "bindings.sources.accounts.AccountSource",
    "bindings.sources.ecr.EcrSource",
    "bindings.sources.gar.GarSource",
    "bindings.sources.acr.AcrSource",
    "bindings.sources.vault.VaultSource",
)
SOURCES: dict[str, Source] = {source.auth: source() for source in map(import_string, CLASSES)}

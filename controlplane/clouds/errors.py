"""Why a cloud gave no token, or Vault no secret, as a status reason and a message that is safe to show."""

import importlib
import threading
from collections.abc import Iterable
from enum import StrEnum

from controlplane.errors import Unavailable

LONGEST_QUOTE = 300

_importing = threading.Lock()


class CloudReason(StrEnum):
    EXTRA_MISSING = "ExtraMissing"
    NO_CREDENTIALS = "NoCredentials"
    KEYS_REJECTED = "KeysRejected"
    ACCESS_DENIED = "AccessDenied"
    AWS_UNAVAILABLE = "AwsUnavailable"
    GOOGLE_UNAVAILABLE = "GoogleUnavailable"
    AZURE_UNAVAILABLE = "AzureUnavailable"
    VAULT_UNAVAILABLE = "VaultUnavailable"
    VAULT_SEALED = "VaultSealed"
    SOURCE_MISSING = "SourceMissing"
    SOURCE_INVALID = "SourceInvalid"


FINAL = (CloudReason.EXTRA_MISSING, CloudReason.NO_CREDENTIALS, CloudReason.KEYS_REJECTED, CloudReason.ACCESS_DENIED)


class CloudError(Unavailable):
    def __init__(self, reason: CloudReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message

    @property
    def final(self) -> bool:
        """Whether retrying will not help, so that a record with this login is not saved."""
        return self.reason in FINAL


def require(module: str, package: str, extra: str) -> None:
    """Imports a cloud's library, which is optional and slow to load."""
    try:
        # Without the lock, a second thread could see a half-imported module of a package with circular imports.
        with _importing:
            importlib.import_module(module)
    except ImportError:
        fix = f"Install Pullplane with its extra, as in pip install '.[{extra}]'."
        raise CloudError(CloudReason.EXTRA_MISSING, f"{package} is not installed. {fix}") from None


def quote(said: object, secrets: Iterable[str]) -> str:
    """What a cloud said, to put in a sentence: with the secrets masked, on one line, and shortened."""
    text = str(said)
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "***")
    line = "".join(each if each.isprintable() else "?" for each in " ".join(text.split()))
    return f"{line[:LONGEST_QUOTE].rstrip('. ')}{'..' if len(line) > LONGEST_QUOTE else ''}"

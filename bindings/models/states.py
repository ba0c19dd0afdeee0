"""The words of a binding's and a target's status. docs/troubleshooting.md explains each reason."""

from enum import StrEnum

from django.db import models

KIND = "PullSecretBinding"


class State(models.TextChoices):
    READY = "ready"
    WAITING = "waiting"
    CONFLICT = "conflict"
    ERROR = "error"


class TargetReason(StrEnum):
    ACCOUNT_MISSING = "AccountMissing"
    ADDRESSES_UNKNOWN = "AddressesUnknown"
    CANNOT_ADOPT = "CannotAdopt"
    CLUSTER_UNAVAILABLE = "ClusterUnavailable"
    CREDENTIAL_MISSING = "CredentialMissing"
    FOREIGN_PROJECT = "ForeignProject"
    FOREIGN_SECRET = "ForeignSecret"
    HANDING_OVER = "HandingOver"
    HARBOR_UNHEALTHY = "HarborUnhealthy"
    ILLEGAL_PROJECT_NAME = "IllegalProjectName"
    LINGERING = "Lingering"
    LIST_FAILED = "ListFailed"
    NAMESPACE_MISSING = "NamespaceMissing"
    NAME_TAKEN = "NameTaken"
    NO_ADDRESS = "NoAddress"
    NOT_GRANTED = "NotGranted"
    OPTED_OUT = "OptedOut"
    ORPHAN = "Orphan"
    RENAMING = "Renaming"
    ROBOT_DISABLED = "RobotDisabled"
    ROBOT_MISSING = "RobotMissing"
    ROBOT_PENDING = "RobotPending"
    ROLLOUT_PENDING = "RolloutPending"
    SECRET_TERMINATING = "SecretTerminating"
    STALE = "Stale"
    SUSPENDED = "Suspended"
    TOO_MANY_LOGINS = "TooManyLogins"


class BindingReason(StrEnum):
    CLUSTER_UNAVAILABLE = "ClusterUnavailable"
    CONFLICT = "Conflict"
    DELETING = "Deleting"
    LIST_FAILED = "ListFailed"
    NO_CLUSTERS = "NoClusters"
    NO_TARGETS = "NoTargets"
    NOT_GRANTED = "NotGranted"
    REVOCATION_PENDING = "RevocationPending"
    ROBOT_DISABLED = "RobotDisabled"
    ROBOT_EXPIRING = "RobotExpiring"
    ROLLING_OUT = "RollingOut"
    ROTATION_FAILED = "RotationFailed"
    ROTATION_PENDING = "RotationPending"
    STALE = "Stale"
    SUSPENDED = "Suspended"
    TARGETS_FAILED = "TargetsFailed"
    TOKENS_EXPIRING = "TokensExpiring"

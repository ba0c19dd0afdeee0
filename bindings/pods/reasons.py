"""Why a pull works or fails. docs/pods.md explains each reason."""

from enum import StrEnum


class PullReason(StrEnum):
    PULLABLE = "Pullable"
    PULLED = "Pulled"
    NOT_CHECKED = "NotChecked"
    INVALID_IMAGE_NAME = "InvalidImageName"
    ACCOUNT_MISSING = "AccountMissing"
    ACCOUNT_NOT_COVERED = "AccountNotCovered"
    NO_BINDING = "NoBinding"
    NOT_GRANTED = "NotGranted"
    OPTED_OUT = "OptedOut"
    SUSPENDED = "Suspended"
    CLUSTER_UNAVAILABLE = "ClusterUnavailable"
    DELIVERY_FAILED = "DeliveryFailed"
    CONFLICT = "Conflict"
    NOT_LINKED = "NotLinked"
    OWN_LIST_OVERRIDES = "OwnListOverrides"
    POD_PREDATES_LINK = "PodPredatesLink"
    SECRET_MISSING = "SecretMissing"
    SECRET_UNDECODABLE = "SecretUndecodable"
    SECRET_WRONG_TYPE = "SecretWrongType"
    NO_MATCHING_KEY = "NoMatchingKey"
    LOGIN_REJECTED = "LoginRejected"
    PULL_FORBIDDEN = "PullForbidden"
    IMAGE_BLOCKED = "ImageBlocked"
    TAG_MISSING = "TagMissing"
    REGISTRY_UNTRUSTED = "RegistryUntrusted"
    REGISTRY_UNREACHABLE = "RegistryUnreachable"


# Reason, message and fix.
Outcome = tuple[PullReason, str, str]

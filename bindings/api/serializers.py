from functools import cached_property
from typing import Any, cast

from rest_framework import serializers

from bindings.harbor import states
from bindings.models import LoginState, PullState, State, VersionState
from bindings.models.binding import Access
from bindings.planner.known import parse_held
from bindings.records.bindings import BINDINGS
from bindings.records.harbor_servers import HARBOR_SERVERS
from bindings.records.registries import REGISTRIES
from bindings.versions.copies import Note, describe
from controlplane.api.serializers import RecordSerializer, StatusSerializer


class RegistryStatusSerializer(StatusSerializer):
    addresses = serializers.ListField(source="found_addresses", child=serializers.CharField(), allow_null=True)
    expires_at = serializers.DateTimeField(allow_null=True)
    verified = serializers.BooleanField()
    checked_at = serializers.DateTimeField(allow_null=True)


class RegistrySerializer(RecordSerializer):
    record_kind = REGISTRIES
    status_class = RegistryStatusSerializer


class HarborServerStatusSerializer(StatusSerializer):
    version = serializers.CharField(allow_blank=True)
    registry_host = serializers.CharField(allow_blank=True)
    checked_at = serializers.DateTimeField(allow_null=True)


class HarborServerSerializer(RecordSerializer):
    record_kind = HARBOR_SERVERS
    status_class = HarborServerStatusSerializer


class BindingStatusSerializer(StatusSerializer):
    observed_generation = serializers.IntegerField()
    rolled_out = serializers.BooleanField(help_text="Every cluster has the latest change, to a Registry too.")
    targets = serializers.DictField(source="counts", child=serializers.IntegerField(), help_text="By state, and total.")


class BindingSerializer(RecordSerializer):
    record_kind = BINDINGS
    status_class = BindingStatusSerializer


class TargetSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    binding = serializers.CharField(source="binding_name")
    cluster = serializers.CharField(source="cluster_name")
    namespace = serializers.CharField()
    secret = serializers.CharField()
    state = serializers.ChoiceField(State.values, source="shown_state")
    reason = serializers.CharField(source="shown_reason", allow_blank=True)
    message = serializers.CharField(source="shown_message", allow_blank=True)
    stale = serializers.BooleanField(
        default=False, help_text="No pass is looking at it: its cluster fails, or it is suspended."
    )
    login_version = serializers.SerializerMethodField(help_text="The version that it holds, if it holds just one.")
    login_versions = serializers.SerializerMethodField(help_text="The version that it holds of each Registry.")
    observed_at = serializers.DateTimeField()

    def get_login_version(self, target: Any) -> int | None:
        return numbers[0] if len(numbers := list(parse_held(target.holds).values())) == 1 else None

    def get_login_versions(self, target: Any) -> dict[str, int]:
        return parse_held(target.holds)


class VersionSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    registry = serializers.CharField()
    number = serializers.IntegerField()
    username = serializers.CharField(allow_blank=True, help_text="Empty if it may itself be a token.")
    fingerprint = serializers.CharField(help_text="As in pull-secrets.")
    state = serializers.ChoiceField(VersionState.values)
    created_at = serializers.DateTimeField()
    actor = serializers.CharField()
    expires_at = serializers.DateTimeField(allow_null=True)
    targets = serializers.IntegerField(help_text="The Secrets of this Registry's bindings that hold it now.")
    safe_to_end = serializers.SerializerMethodField(help_text="No Secret holds it, as far as a later scan has found.")
    message = serializers.SerializerMethodField()

    @cached_property
    def _notes(self) -> dict[int, Note]:
        """For a whole list at once."""
        return describe(list(self.parent.instance or ()) if self.parent else [cast(Any, self.instance)])

    def get_safe_to_end(self, version: Any) -> bool:
        return self._notes[version.pk].safe_to_end

    def get_message(self, version: Any) -> str:
        return self._notes[version.pk].message


class HoldingSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="key")
    registry = serializers.CharField()
    login_version = serializers.IntegerField()
    binding = serializers.CharField()
    cluster = serializers.CharField()
    namespace = serializers.CharField()
    secret = serializers.CharField()
    held_from = serializers.DateTimeField()
    held_until = serializers.DateTimeField(allow_null=True, help_text="Null while it is held.")


class RobotSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    name = serializers.SerializerMethodField(help_text="As Harbor shows it.")
    binding = serializers.CharField(source="binding_name")
    harbor_server = serializers.CharField(source="server_name")
    project = serializers.CharField()
    access = serializers.ChoiceField(Access.values)
    cluster = serializers.CharField(source="cluster_name")
    state = serializers.ChoiceField(states.RobotState.values)
    message = serializers.SerializerMethodField()
    created_at = serializers.DateTimeField()
    expires_at = serializers.DateTimeField(allow_null=True)
    goes_at = serializers.DateTimeField(allow_null=True, help_text="When an old robot is to be deleted.")

    def get_name(self, robot: Any) -> str:
        return robot.username or str(robot)

    def get_message(self, robot: Any) -> str:
        return states.describe(robot, robot.state)


class VerdictSerializer(serializers.Serializer[Any]):
    image = serializers.CharField(allow_blank=True)
    ok = serializers.BooleanField()
    pull = serializers.ChoiceField(PullState.values, help_text="unchecked if the registry has not confirmed it.")
    reason = serializers.CharField()
    message = serializers.CharField()
    fix = serializers.CharField(allow_blank=True)
    steps = serializers.ListField(child=serializers.CharField(), help_text="The links that held.")


class ExplanationSerializer(VerdictSerializer):
    """The verdict on the first image that fails, or else on the first image."""

    images = VerdictSerializer(many=True)


class InventorySerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    cluster = serializers.CharField(source="cluster_name")
    namespace = serializers.CharField()


class PullSecretSerializer(InventorySerializer):
    secret = serializers.CharField(allow_blank=True)
    server = serializers.CharField(allow_blank=True, help_text="Empty for a Secret that is missing or has no login.")
    username = serializers.CharField(allow_blank=True, help_text="Empty if it may itself be a token.")
    fingerprint = serializers.CharField(allow_blank=True, help_text="The same for every copy of a login.")
    managed_by = serializers.CharField(
        source="shown_managed_by", allow_blank=True, help_text="binding/NAME, a tool's name, or nobody."
    )
    registry = serializers.CharField(source="shown_registry", allow_blank=True, help_text="Whose login this is.")
    login_version = serializers.IntegerField(source="shown_login_version", allow_null=True)
    login = serializers.ChoiceField(LoginState.values)
    reason = serializers.CharField(allow_blank=True)
    message = serializers.CharField(allow_blank=True)
    accounts = serializers.IntegerField(help_text="The ServiceAccounts that refer to the Secret.")
    workloads = serializers.IntegerField(help_text="Those that refer to it and have an image that this login is for.")
    account_names = serializers.ListField(child=serializers.CharField())
    workload_names = serializers.ListField(source="used_by", child=serializers.CharField())
    scanned_at = serializers.DateTimeField(source="observed_at")


class WorkloadSerializer(InventorySerializer):
    kind = serializers.CharField()
    name = serializers.CharField()
    container = serializers.CharField()
    image = serializers.CharField(allow_blank=True)
    account = serializers.CharField()
    pull = serializers.ChoiceField(PullState.values)
    secret = serializers.CharField(allow_blank=True, help_text="The one that pulls the image, or that is at fault.")
    reason = serializers.CharField(source="shown_reason")
    message = serializers.CharField(source="shown_message")
    fix = serializers.CharField(source="shown_fix", allow_blank=True)
    scanned_at = serializers.DateTimeField(source="observed_at")


class ScanRequestSerializer(serializers.Serializer[Any]):
    cluster = serializers.CharField(required=False)
    namespace = serializers.CharField(required=False)
    check_hosts = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="Registries to ask that are not on record."
    )
    emit_records = serializers.BooleanField(required=False)


class ScanSerializer(serializers.Serializer[Any]):
    healthy = serializers.BooleanField(help_text="Every cluster was read, and no workload would fail to pull.")
    lines = serializers.ListField(child=serializers.CharField(), help_text="The same, as the command prints it.")
    clusters = serializers.ListField(child=serializers.DictField())
    records = serializers.CharField(allow_null=True, help_text="With emit_records: a manifest, as YAML.")


class ImportRequestSerializer(serializers.Serializer[Any]):
    docker_config = serializers.CharField(help_text="The file's text.")
    unverified = serializers.BooleanField(required=False)
    plain_http = serializers.BooleanField(required=False)
    confirm = serializers.BooleanField(required=False)


class ImportSerializer(serializers.Serializer[Any]):
    saved = serializers.ListField(child=serializers.CharField())
    warnings = serializers.ListField(child=serializers.CharField())

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {"errors": serializers.ListField(child=serializers.CharField())}

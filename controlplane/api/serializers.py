"""The API's answers and schema. These serializers never read input: `controlplane.records.drafts` does."""

from typing import Any, ClassVar

from rest_framework import serializers

from controlplane.models import Event, Phase
from controlplane.records import fields
from controlplane.records.clusters import CLUSTERS
from controlplane.records.kinds import RecordKind
from controlplane.records.teams import TEAMS


class StatusSerializer(serializers.Serializer[Any]):
    phase = serializers.ChoiceField(Phase.values)
    reason = serializers.CharField(allow_blank=True)
    message = serializers.CharField(allow_blank=True)


class RecordSerializer(serializers.Serializer[Any]):
    record_kind: ClassVar[RecordKind[Any]]
    status_class: ClassVar[type[StatusSerializer]] = StatusSerializer

    def get_fields(self) -> dict[str, Any]:
        kind = self.record_kind
        return {
            "kind": serializers.SerializerMethodField(),
            "name": serializers.RegexField(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", max_length=63),
            **{spec.name: _field_for(spec, kind) for spec in kind.fields},
            **super().get_fields(),
            "owner": serializers.CharField(read_only=True),
            "generation": serializers.IntegerField(read_only=True),
            "created_at": serializers.DateTimeField(read_only=True),
            "updated_at": serializers.DateTimeField(read_only=True),
            "status": self.status_class(source="*", read_only=True),
        }

    def get_kind(self, record: Any) -> str:
        return self.record_kind.name


def _field_for(spec: fields.Field, kind: RecordKind[Any]) -> Any:
    options: dict[str, Any] = {"required": False, "help_text": kind.help_for(spec)}
    match spec:
        case fields.Secret():
            return serializers.CharField(write_only=True, **options)
        case fields.Flag():
            return serializers.BooleanField(**options)
        case fields.Choice():
            return serializers.ChoiceField(list(spec.choices), **options)
        case fields.TextList():
            return serializers.ListField(child=serializers.CharField(), **options)
        case fields.TextMap():
            return serializers.DictField(child=serializers.CharField(allow_blank=True), **options)
        case fields.Text() | fields.Duration():
            return serializers.CharField(allow_blank=True, **options)
    return serializers.JSONField(allow_null=True, **options)


class ClusterStatusSerializer(StatusSerializer):
    server = serializers.CharField(allow_blank=True)
    version = serializers.CharField(allow_blank=True)
    login_expires_at = serializers.DateTimeField(allow_null=True)
    last_pass_at = serializers.DateTimeField(allow_null=True)
    orphans = serializers.ListField(child=serializers.DictField())


class ClusterSerializer(RecordSerializer):
    record_kind = CLUSTERS
    status_class = ClusterStatusSerializer

    def to_representation(self, instance: Any) -> Any:
        """The address that a kubeconfig leads to is status, and no field of the record."""
        return super().to_representation(instance) | ({"server": ""} if instance.uses_kubeconfig else {})


class TeamSerializer(RecordSerializer):
    record_kind = TEAMS


class NameSerializer(serializers.Serializer[Any]):
    """All that a member learns of something that its team was granted."""

    kind = serializers.CharField(source="_meta.object_name")
    name = serializers.CharField()


class EventSerializer(serializers.ModelSerializer[Event]):
    class Meta:
        model = Event
        fields = "__all__"


class PlanSerializer(serializers.Serializer[Any]):
    dry_run = serializers.BooleanField()
    healthy = serializers.BooleanField()
    lines = serializers.ListField(child=serializers.CharField(), help_text="The same, as the command prints it.")
    clusters = serializers.ListField(child=serializers.DictField())
    later_stages = serializers.DictField(
        allow_null=True, help_text="For a login with a rollout: a plan of what more will change after the first stage."
    )
    on_resuming = serializers.DictField(
        allow_null=True, help_text="For a suspended record: a plan of what more will change when it is resumed."
    )
    changes = serializers.ListField(child=serializers.DictField())
    problems = serializers.ListField(child=serializers.DictField())
    orphans = serializers.ListField(child=serializers.DictField())
    warnings = serializers.ListField(child=serializers.CharField(), required=False)


class RotationSerializer(serializers.Serializer[Any]):
    revoke = serializers.BooleanField(required=False, help_text="Drop the old credential at once, with no overlap.")
    cluster = serializers.CharField(required=False, help_text="Only in this cluster.")
    namespace = serializers.CharField(required=False, help_text="Only what this namespace uses.")

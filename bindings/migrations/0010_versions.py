import controlplane.models.encrypted
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("bindings", "0009_inventory"),
    ]

    operations = [
        migrations.AddField(
            model_name="registry",
            name="overlay",
            field=models.JSONField(db_default={}, default=dict, editable=False),
        ),
        migrations.AddField(
            model_name="registry",
            name="rollout",
            field=models.JSONField(
                blank=True,
                db_default=[],
                default=list,
                help_text="The stages of a new login, as a list of {cluster_selector: env=dev, wait: 10m or manual}.",
            ),
        ),
        migrations.AddField(
            model_name="target",
            name="holds",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.CreateModel(
            name="LoginVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("registry", models.CharField(max_length=63)),
                ("number", models.PositiveIntegerField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("rolling_out", "Rolling Out"),
                            ("current", "Current"),
                            ("previous", "Previous"),
                            ("rolled_back", "Rolled Back"),
                            ("revoked", "Revoked"),
                        ],
                        max_length=16,
                    ),
                ),
                ("username", models.TextField(blank=True)),
                ("fingerprint", models.CharField(db_index=True, max_length=32)),
                ("secret_fingerprint", models.CharField(db_index=True, max_length=32)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("actor", models.CharField(max_length=200)),
                ("replaced_at", models.DateTimeField(null=True)),
                ("login", controlplane.models.encrypted.EncryptedField(blank=True)),
                ("password_expires", models.CharField(blank=True, max_length=40)),
                ("expires_at", models.DateTimeField(null=True)),
                ("expiring_at", models.DateTimeField(null=True)),
                ("destination", models.CharField(max_length=32)),
                ("selectors", models.JSONField(default=list)),
                ("rank", models.PositiveIntegerField(default=0)),
                ("held_at", models.DateTimeField(null=True)),
                ("reason", models.CharField(blank=True, max_length=64)),
                ("message", models.TextField(blank=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("rejected", models.BooleanField(default=False)),
            ],
            options={
                "verbose_name": "version",
                "default_permissions": ("view",),
                "constraints": [models.UniqueConstraint(fields=("registry", "number"), name="one_version_per_number")],
            },
        ),
        migrations.CreateModel(
            name="Route",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("registry", models.CharField(max_length=63)),
                ("binding", models.CharField(max_length=63)),
                ("cluster", models.CharField(max_length=63)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("cluster", "binding", "registry"), name="one_route_per_place")
                ],
            },
        ),
        migrations.CreateModel(
            name="Holding",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("namespace", models.CharField(max_length=63)),
                ("secret", models.CharField(max_length=253)),
                ("first", models.PositiveIntegerField()),
                ("last", models.PositiveIntegerField()),
                ("version", models.PositiveIntegerField()),
                ("began_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                ("route", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="bindings.route")),
            ],
            options={
                "default_permissions": ("view",),
                "indexes": [
                    models.Index(
                        condition=models.Q(("ended_at", None), _negated=True),
                        fields=["ended_at"],
                        name="ended_holdings",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("ended_at", None)),
                        fields=("route", "namespace", "secret"),
                        name="one_open_holding",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("sequence", models.PositiveIntegerField()),
                ("version", models.PositiveIntegerField()),
                ("began_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(db_index=True, null=True)),
                (
                    "route",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="bindings.route",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("route", "sequence"), name="one_delivery_per_sequence")
                ],
            },
        ),
    ]

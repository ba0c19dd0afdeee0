import controlplane.models.encrypted
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("bindings", "0008_login_backoff"),
        ("controlplane", "0005_scan"),
    ]

    operations = [
        migrations.CreateModel(
            name="FingerprintKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", controlplane.models.encrypted.EncryptedField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="registry",
            name="ignore_images",
            field=models.JSONField(
                blank=True,
                db_default=[],
                default=list,
                help_text="Its images that the scan does not judge. * matches anything.",
            ),
        ),
        migrations.CreateModel(
            name="Scan",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("attempted_at", models.DateTimeField()),
                ("scanned_at", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
                ("left_out", models.JSONField(default=list)),
                ("node_logins", models.JSONField(default=list)),
                (
                    "cluster",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="controlplane.cluster",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="PullSecret",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("namespace", models.CharField(max_length=63)),
                ("secret", models.TextField(blank=True)),
                ("reason", models.CharField(blank=True, max_length=64)),
                ("message", models.TextField(blank=True)),
                ("observed_at", models.DateTimeField()),
                ("server", models.TextField(blank=True)),
                ("username", models.TextField(blank=True)),
                ("fingerprint", models.CharField(blank=True, db_index=True, max_length=32)),
                ("secret_fingerprint", models.CharField(blank=True, db_index=True, max_length=32)),
                ("managed_by", models.TextField(blank=True)),
                ("binding", models.CharField(blank=True, max_length=63)),
                ("registry", models.CharField(blank=True, max_length=63)),
                ("login_version", models.PositiveIntegerField(null=True)),
                (
                    "login",
                    models.CharField(
                        choices=[("accepted", "Accepted"), ("rejected", "Rejected"), ("unchecked", "Unchecked")],
                        max_length=16,
                    ),
                ),
                ("accounts", models.PositiveIntegerField()),
                ("workloads", models.PositiveIntegerField()),
                ("account_names", models.JSONField(default=list)),
                ("used_by", models.JSONField(default=dict)),
                (
                    "cluster",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="controlplane.cluster",
                    ),
                ),
            ],
            options={
                "verbose_name": "pull Secret",
                "abstract": False,
                "default_permissions": ("view",),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("cluster", "namespace", "secret", "server", "fingerprint"), name="one_row_per_login"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Workload",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("namespace", models.CharField(max_length=63)),
                ("secret", models.TextField(blank=True)),
                ("reason", models.CharField(blank=True, max_length=64)),
                ("message", models.TextField(blank=True)),
                ("observed_at", models.DateTimeField()),
                ("kind", models.CharField(max_length=64)),
                ("name", models.CharField(max_length=253)),
                ("container", models.CharField(max_length=63)),
                ("image", models.TextField(blank=True)),
                ("account", models.CharField(max_length=253)),
                (
                    "pull",
                    models.CharField(
                        choices=[("ok", "Ok"), ("fails", "Fails"), ("unchecked", "Unchecked")], max_length=16
                    ),
                ),
                ("fix", models.TextField(blank=True)),
                ("member_reason", models.CharField(blank=True, max_length=64)),
                ("member_message", models.TextField(blank=True)),
                ("member_fix", models.TextField(blank=True)),
                ("member_team", models.CharField(blank=True, max_length=63)),
                (
                    "cluster",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="controlplane.cluster",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": ("view",),
                "indexes": [models.Index(fields=["pull", "reason", "cluster"], name="workload_counts")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("cluster", "namespace", "kind", "name", "container", "image"),
                        name="one_row_per_container",
                    )
                ],
            },
        ),
    ]

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("controlplane", "0004_cloud_clusters"),
    ]

    operations = [
        migrations.AddField(
            model_name="cluster",
            name="ignore_images",
            field=models.JSONField(
                blank=True,
                db_default=[],
                default=list,
                help_text="Images that the scan does not judge. * matches anything.",
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="scan",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="On schedule, look for pull Secrets and for pulls that would fail.",
            ),
        ),
    ]

from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('controlplane', '0005_scan'),
    ]

    operations = [
        migrations.AddField(
            model_name='team',
            name='harbor_push_projects',
            field=models.JSONField(blank=True, db_default=[], default=list, help_text='server/glob of the projects that it may also push to.'),
        ),
    ]

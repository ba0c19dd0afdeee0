from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('controlplane', '0006_push_grants'),
    ]

    operations = [
        migrations.AddField(
            model_name='apitoken',
            name='plan_only',
            field=models.BooleanField(db_default=False, default=False, help_text='It can read, and make dry runs.'),
        ),
    ]

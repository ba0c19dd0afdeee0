from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('bindings', '0011_shapes'),
    ]

    operations = [
        migrations.AddField(
            model_name='workload',
            name='skipped',
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]

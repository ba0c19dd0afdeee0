from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('bindings', '0011_shapes'),
    ]

    operations = [
        migrations.AddField(
            model_name='workload',
            name='needs_login',
            field=models.BooleanField(db_default=True, default=True),
        ),
    ]

import bindings.models.binding
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('bindings', '0010_versions'),
    ]

    operations = [
        migrations.AddField(
            model_name='pullsecretbinding',
            name='harbor_access',
            field=models.CharField(db_default='pull', default='pull', help_text='With push, its robots can also push and move tags.', max_length=8),
        ),
        migrations.AddField(
            model_name='pullsecretbinding',
            name='link_as',
            field=models.JSONField(blank=True, db_default=['imagePullSecrets'], default=bindings.models.binding.pull_list, help_text="The accounts' lists that get the reference: imagePullSecrets, secrets (for Tekton), or both."),
        ),
        migrations.AddField(
            model_name='robot',
            name='access',
            field=models.CharField(choices=[('pull', 'Pull'), ('push', 'Push')], db_default='pull', default='pull', max_length=8),
        ),
        migrations.AlterField(
            model_name='pullsecretbinding',
            name='harbor_server',
            field=models.CharField(blank=True, help_text='Mint robots on this server.', max_length=63),
        ),
        migrations.AlterField(
            model_name='pullsecretbinding',
            name='secret_type',
            field=models.CharField(default='dockerconfigjson', help_text='Pods can pull only with dockerconfigjson or dockercfg.', max_length=63),
        ),
    ]

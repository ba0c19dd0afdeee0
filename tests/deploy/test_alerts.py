"""The alert rules, as promtool evaluates them."""

import json
import re
import subprocess

import pytest
import yaml
from django.contrib.auth.models import User

from tests.deploy.helm import CHART, ROOT
from tests.support.programs import program

RULE_FILE = CHART / "files" / "alerts.yaml"
RULES = [rule for group in yaml.safe_load(RULE_FILE.read_text())["groups"] for rule in group["rules"]]

# The clock starts at 0 and is read after 90 minutes, at 5400. Values are in promtool's notation, one a minute.
CHECKS = 'credential_checks_total{kind="Registry",name="ghcr",result="%s"}'
TOKEN = '_timestamp_seconds{kind="token",name="inside",cluster="prod"}'
CA = '_timestamp_seconds{kind="ca",name="%s",cluster="prod"}'
PHASE = 'record_phase{kind="Registry",name="ghcr",phase="%s"}'
LOGIN = 'cluster_login_expiry_timestamp_seconds{cluster="prod"}'
HEALTHY = {
    'process_up{process="qcluster"}': "1x90",
    'process_up{process="watch"}': "1x90",
    'cluster_last_pass_age_seconds{cluster="prod"}': "330x90",
    'cluster_restored{cluster="prod"}': "0x90",
    LOGIN: f"{5400 + 15 * 86400}x90",
    'pass_duration_seconds_sum{cluster="prod"}': "0+20x90",
    'pass_duration_seconds_count{cluster="prod"}': "0+1x90",
    'api_errors_total{cluster="prod",reason="Unreachable"}': "0x80 7x9",
    PHASE % "ready": "1x90",
    'targets{binding="pull",cluster="prod",state="waiting"}': "4x90",
    'targets{binding="pull",cluster="prod",state="conflict"}': "0x78 1x11",
    CHECKS % "accepted": "0+1x90",
    CHECKS % "unreachable": "0+1x90",
    f"renewal{TOKEN}": "5340x90",
    f"expiry{TOKEN}": "7140x90",
    "renewal" + CA % "made": "80000x90",
    "expiry" + CA % "made": "90000x90",
    "expiry" + CA % "brought": "9000000x90",
    'certificates{cluster="prod",phase="ready"}': "9x90",
    'workload_containers{cluster="prod",pull="unchecked",reason="NotChecked"}': "40x90",
    'scan_overdue_seconds{cluster="prod"}': "0+60x90",
}
TROUBLES = [
    ([], {}),
    (["MetricsMissing"], dict.fromkeys(HEALTHY, "_")),
    (["JobsDown"], {'process_up{process="qcluster"}': "1x70 0x19"}),
    (["WatcherDown"], {'process_up{process="watch"}': "1x70 0x19"}),
    (["ClusterStale"], {'cluster_last_pass_age_seconds{cluster="prod"}': "0x50 60+60x39"}),
    (["ClusterHeldAfterRestore"], {'cluster_restored{cluster="prod"}': "0x88 1 1"}),
    (["ClusterLoginExpiring"], {LOGIN: f"{5400 + 13 * 86400}x90"}),
    (["PassesSlow"], {'pass_duration_seconds_sum{cluster="prod"}': "0+150x90"}),
    (["ApiErrors"], {'api_errors_total{cluster="prod",reason="Unreachable"}': "0+1x90"}),
    (["RecordFailing"], {PHASE % "error": "_x65 1x10 stale", PHASE % "degraded": "_x76 1x14"}),
    (["DeletionStuck"], {PHASE % "deleting": "1x90"}),
    (["TargetsFailing"], {'targets{binding="pull",cluster="prod",state="conflict"}': "0x60 1x29"}),
    (["CredentialChecksFailing"], {CHECKS % "accepted": "5x90"}),
    (["RenewalOverdue"], {f"renewal{TOKEN}": "4440x90", f"expiry{TOKEN}": "6240x90"}),
    (["RenewalOverdue", "ExpiryNear"], {f"renewal{TOKEN}": "3600x90", f"expiry{TOKEN}": "5460x90"}),
    (["OwnAuthorityExpiring"], {"expiry" + CA % "brought": "2000000x90"}),
    (["CertificatesFailing"], {'certificates{cluster="prod",phase="error"}': "2x90"}),
    (["PodsStuck"], {'stuck_pods{cluster="prod"}': "3x90"}),
    (["WorkloadsWouldFail"], {'workload_containers{cluster="prod",pull="fails",reason="TagMissing"}': "2x90"}),
    (["PasswordExpiring"], {'password_expiring{name="ghcr"}': "0x80 1x9"}),
    (["ScanStale"], {'scan_overdue_seconds{cluster="prod"}': "3600+60x90"}),
]


def promtool(*arguments):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def scenario(alerts, changed):
    series = [
        {"series": f'pullplane_{name[:-1]},instance="{pod}:8000",pod="{pod}"}}', "values": values}
        for name, values in (HEALTHY | changed).items()
        for pod in ("serve-a", "serve-b")
    ]
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "90m",
        "exp_samples": [{"labels": f'{{alertname="Pullplane{alert}"}}', "value": 1} for alert in alerts],
    }
    return {
        "name": " ".join(alerts) or "healthy",
        "interval": "1m",
        "input_series": series,
        "promql_expr_test": [firing],
    }


def test_the_rule_file_is_valid():
    assert f"SUCCESS: {len(RULES)} rules found" in promtool("check", "rules", RULE_FILE)


def test_each_trouble_fires_its_alert_once_for_all_replicas_and_no_other(tmp_path):
    tests = tmp_path / "tests.yaml"
    scenarios = [scenario(*one) for one in TROUBLES]
    tests.write_text(json.dumps({"rule_files": [str(RULE_FILE)], "evaluation_interval": "10m", "tests": scenarios}))

    assert "SUCCESS" in promtool("test", "rules", tests)
    assert {f"Pullplane{alert}" for alerts, _ in TROUBLES for alert in alerts} == {rule["alert"] for rule in RULES}


@pytest.fixture
def declared(pullplane, client):
    User.objects.create_superuser("scraper")
    token = pullplane("token", "create", "scraper").out.strip()
    text = client.get("/metrics", headers={"Authorization": f"Bearer {token}"}).content.decode()
    return dict(re.findall(r"^# TYPE (\S+) (\S+)", text, re.M))


def test_every_metric_that_a_rule_names_is_declared(declared):
    histograms = [name for name, kind in declared.items() if kind == "histogram"]
    series = {*declared, *(f"{name}_{part}" for name in histograms for part in ("bucket", "sum", "count"))}
    named = {name for rule in RULES for name in re.findall(r"pullplane_\w+", rule["expr"])}

    assert named
    assert named <= series


def test_the_manual_lists_every_metric_and_alert(declared):
    listed = re.findall(r"^\| `([Pp]ullplane\w+)`", (ROOT / "docs" / "monitoring.md").read_text(), re.M)

    assert set(listed) == {*declared, *(rule["alert"] for rule in RULES)}

"""The proof that a Secret works: a real client pulls with it."""

import json
import subprocess
import tempfile
from pathlib import Path

from tests.support.programs import program
from tests.support.pull_secrets import auths_of


def crane_pull(secret, image, *, ca_pem=None):
    """Pull `image` with nothing but `secret`, as it was read from the cluster."""
    return _crane(secret, ca_pem, "pull", image, "image.tar")


def crane_push(secret, image, tag):
    """Push `image`'s manifest again, under another tag."""
    return _crane(secret, None, "tag", image, tag)


def _crane(secret, ca_pem, *arguments):
    return crane(json.dumps({"auths": auths_of(secret)}), *arguments, ca_pem=ca_pem)


def crane(config_json, *arguments, ca_pem=None):
    with tempfile.TemporaryDirectory() as home:
        Path(home, "config.json").write_text(config_json)
        environment = {"HOME": home, "DOCKER_CONFIG": home}
        if ca_pem:
            Path(home, "ca.crt").write_text(ca_pem)
            environment["SSL_CERT_FILE"] = f"{home}/ca.crt"
        command = [program("crane"), *arguments]
        return subprocess.run(command, env=environment, cwd=home, capture_output=True, text=True, timeout=60)

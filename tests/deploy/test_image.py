"""No test builds the image. These keep its steps in line with the repository."""

import re
import sys
import tomllib

from controlplane.sandbox.demo import DEMO_PACKAGES
from tests.deploy.helm import ROOT

DOCKERFILE = (ROOT / "deploy" / "Dockerfile").read_text()
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
# The command line, in a Python that cannot import the demo's packages.
AS_IN_THE_IMAGE = (
    sys.executable,
    "-c",
    f"import sys; sys.path.insert(0, {str(ROOT)!r}); sys.modules.update(dict.fromkeys({list(DEMO_PACKAGES)}));"
    "from controlplane.cli import main; main()",
)


def test_it_copies_what_the_wheel_is_made_of_and_nothing_that_is_missing_or_ignored():
    copied = {source for line in re.findall(r"^COPY (?!--from)(.*)", DOCKERFILE, re.M) for source in line.split()[:-1]}
    let_in = set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))

    assert copied == let_in
    assert [source for source in copied if not (ROOT / source).exists()] == []
    assert {*PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"], PROJECT["project"]["readme"]} <= copied


def test_all_that_it_asks_for_is_pinned():
    pins = "".join((ROOT / name).read_text() for name in ("requirements.txt", "requirements-dev.txt"))
    pinned = {name.lower().replace("_", "-") for name in re.findall(r"^([\w.-]+)==", pins, re.M)}
    extras = re.search(r"\.whl\)\[(.*?)\]", DOCKERFILE)[1].split(",")
    asked = [
        *PROJECT["build-system"]["requires"],
        *PROJECT["project"]["dependencies"],
        *(one for extra in extras for one in PROJECT["project"]["optional-dependencies"][extra]),
    ]

    assert set(extras) == set(PROJECT["project"]["optional-dependencies"])
    assert {re.match(r"[\w.-]+", one)[0] for one in asked} <= pinned


def test_it_leaves_out_the_packages_that_only_the_demo_needs():
    assert set(re.search(r"pip uninstall --yes (.*)", DOCKERFILE)[1].split()) == set(DEMO_PACKAGES.values())


def test_without_them_the_product_runs_and_the_demo_says_why_it_cannot(never_run):
    never_run.command = AS_IN_THE_IMAGE

    assert "The demo needs bcrypt, py-rattler, trustme" in never_run("demo", status=2).err
    assert never_run.start("serve").request("GET", "/admin/login/").status == 200

"""The programs that only tests run, and what becomes of a test whose program cannot be had."""

import functools
import os
import sys
from dataclasses import replace

import pytest

from controlplane.sandbox.packages import FetchFailed, unpack_from_debian
from controlplane.sandbox.programs import PACKAGES, MissingProgram, Package, find_program

__all__ = ["find_program", "program"]


def _unpack_promtool(name, prefix):
    try:
        unpack_from_debian(name, prefix)
    except FetchFailed:  # Up to Debian 12 it has no package of its own.
        unpack_from_debian("prometheus", prefix)


PACKAGES.update(
    crane=Package("crane"),
    helm=Package("kubernetes-helm"),
    kubelet=PACKAGES["kube-apiserver"],
    postgres=Package("postgresql"),
    promtool=replace(PACKAGES["docker-registry"], name="promtool", install=_unpack_promtool),
    vault=Package("vault"),
)


def program(name):
    """The program's path. Without it the test is skipped, or fails when CI=true."""
    sys.audit("tests.program", name)  # `make test-unit` stops the test here.
    found = _look_up(name)
    if isinstance(found, MissingProgram):
        if os.environ.get("CI", "").lower() == "true":
            pytest.fail(str(found), pytrace=False)
        pytest.skip(str(found))
    return found


# Remembers failures too, so that an offline machine waits for the network once and not in every test.
@functools.cache
def _look_up(name):
    try:
        return find_program(name)
    except MissingProgram as error:
        return error

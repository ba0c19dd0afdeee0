"""PULLPLANE_TEST_SEEDS=100-199 runs other sequences, and PULLPLANE_TEST_STEPS=200 longer ones."""

import os

import pytest

from tests.stateful import operations as do
from tests.stateful.sequences import draw, play, shorten

FIRST, _, LAST = os.environ.get("PULLPLANE_TEST_SEEDS", "1-4").partition("-")
STEPS = int(os.environ.get("PULLPLANE_TEST_STEPS", "40"))


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
def test_any_sequence_of_operations_keeps_the_rules(new_world, seed):
    failure = play(new_world(), draw(seed), STEPS)
    if failure and LAST:
        raise AssertionError(f"To shorten this, set PULLPLANE_TEST_SEEDS={seed}.\n{failure}") from failure.error
    if failure:
        raise AssertionError(f"The shortest sequence found:\n{shorten(new_world, failure)}") from failure.error


def test_a_former_name_is_not_handed_over_while_the_new_one_is_taken(world):
    do.bind(world, "beta", "green", ("ghcr",))
    do.sync(world)
    do.create_foreign_secret(world, "a", "red")
    do.rename(world, "beta", "red")
    do.bind(world, "alpha", "green", ("ghcr",))
    do.sync(world)


def test_a_former_secret_that_a_restore_forgot_stays_as_it_is_until_its_login_is_revoked(world):
    do.bind(world, "beta", "red", ("quay",))
    do.sync(world)
    do.back_up(world)
    do.bind(world, "alpha", "blue", ("ghcr",))
    do.sync(world)
    do.restore(world)
    do.bind(world, "alpha", "red", ("ghcr",))
    do.change_password(world, "ghcr")
    do.sync(world)
    do.revoke_login(world, "ghcr", 1)
    do.sync(world)

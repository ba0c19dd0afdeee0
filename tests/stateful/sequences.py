"""Draws a sequence of operations from a seed, and finds a shorter one that fails too."""

import random
from collections.abc import Callable
from typing import NamedTuple

from tests.stateful.operations import OPERATIONS, bind, bind_tokens, set_stages, sync
from tests.stateful.world import Inapplicable

# Every sequence starts with these, so that it has something to work on.
OPENING = (bind, bind, bind_tokens, bind, set_stages, sync)


class Step(NamedTuple):
    operation: Callable
    arguments: dict

    def __str__(self):
        """A line of Python, which can be pasted into a test."""
        arguments = "".join(f", {name}={value!r}" for name, value in self.arguments.items())
        return f"{self.operation.__name__}(world{arguments})"


class Failure(NamedTuple):
    steps: list[Step]
    error: Exception

    def __str__(self):
        return "\n".join([*(f"    {step}" for step in self.steps), "", str(self.error)])


def draw(seed):
    """Steps without end. They depend on the seed alone."""
    chance, opening = random.Random(seed), list(OPENING)
    weights = [weight for weight, _ in OPERATIONS.values()]
    while True:
        operation = opening.pop(0) if opening else chance.choices(list(OPERATIONS), weights)[0]
        yield Step(operation, {name: chance.choice(values) for name, values in OPERATIONS[operation][1].items()})


def play(world, steps, limit):
    """Take up to `limit` of the steps that apply, and end with a sync. Returns a Failure, or None."""
    taken = []

    def take(step):
        if step.operation is sync and taken and taken[-1].operation is sync:
            return
        taken.append(step)
        try:
            step.operation(world, **step.arguments)
        except Inapplicable:
            taken.pop()

    try:
        for step in steps:
            take(step)
            if len(taken) >= limit:
                break
        take(Step(sync, {}))
    except Exception as error:
        return Failure(taken, error)
    return None


def shorten(new_world, failure):
    """Leave out runs of steps, then single ones, for as long as the same invariant is the first to fail."""

    def cause(failure):
        return str(failure.error).partition(":")[0]

    for size in 4, 2, 1, 1:
        start = len(failure.steps) - 1 - size
        while start >= 0:
            fewer = failure.steps[:start] + failure.steps[start + size :]
            shorter = play(new_world(), fewer, len(fewer))
            if shorter and cause(shorter) == cause(failure):
                failure = shorter
            start = min(start, len(failure.steps) - 1) - size
    return failure

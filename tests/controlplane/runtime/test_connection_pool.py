"""The pool of database connections: against a fake server, and then behind Django's `connection`."""

import random
import threading
import time
from contextlib import suppress

import pytest
from django import db
from django.db import OperationalError, transaction

from controlplane.models import Lease
from controlplane.runtime import connections
from controlplane.runtime.connections import ConnectionPool
from controlplane.runtime.pool import acquire, waiting
from controlplane.runtime.threads import in_background
from tests.support.waiting import eventually

TOO_MANY = "FATAL:  sorry, too many clients already"


class Server:
    def __init__(self, slots=100):
        self.slots, self.open, self.attempts, self.down = slots, set(), 0, False
        self.lock = threading.Lock()

    def create(self, alias):
        return Wrapper(self)

    def restart(self):
        self.open.clear()


class Wrapper:
    """What the pool uses of Django's DatabaseWrapper."""

    def __init__(self, server):
        self.server, self.connection, self.errors_occurred = server, None, False

    def inc_thread_sharing(self):
        pass

    def ensure_connection(self):
        with self.server.lock:
            self.server.attempts += 1
            if self.server.down:
                raise OperationalError("Connection refused")
            if len(self.server.open) >= self.server.slots:
                raise OperationalError(TOO_MANY)
            self.server.open.add(self)
        self.connection = object()

    def is_usable(self):
        return self in self.server.open

    def close(self):
        self.server.open.discard(self)
        self.connection = None

    def close_if_unusable_or_obsolete(self):
        if not self.is_usable():
            self.close()


def start_borrowing(pool):
    return in_background("borrower", pool.borrow, "default")


def borrow(pool):
    return start_borrowing(pool).result(30)


def test_a_connection_that_was_given_back_is_used_again():
    pool = ConnectionPool(3, (server := Server()).create)
    first = borrow(pool)
    pool.give_back(first)

    assert borrow(pool) is first
    assert server.attempts == 1


def test_a_borrower_gives_up_when_none_comes_free_but_the_main_thread_never_waits(monkeypatch):
    monkeypatch.setattr(connections, "WAIT_SECONDS", 0.01)
    pool = ConnectionPool(2, Server().create)
    lent = {borrow(pool), borrow(pool)}

    with pytest.raises(OperationalError, match="No database connection came free"):
        borrow(pool)
    assert pool.borrow("default") not in lent


def test_a_connection_that_could_not_be_opened_leaves_its_place_free():
    pool = ConnectionPool(1, (server := Server()).create)
    server.down = True
    for _ in range(2):
        with pytest.raises(OperationalError, match="Connection refused"):
            borrow(pool)
    server.down = False

    assert borrow(pool).is_usable()
    assert pool.shortage == ""


def test_once_one_connection_has_broken_the_idle_ones_are_tested():
    pool = ConnectionPool(3, (server := Server()).create)
    failing, *idle = (borrow(pool) for _ in range(3))
    for wrapper in idle:
        pool.give_back(wrapper)
    server.restart()
    failing.errors_occurred = True
    pool.give_back(failing)

    assert [borrow(pool).is_usable() for _ in range(3)] == [True] * 3


def test_a_connection_that_was_long_idle_is_replaced_if_the_server_closed_it(monkeypatch):
    monkeypatch.setattr(connections, "TEST_AFTER_SECONDS", -1)
    pool = ConnectionPool(1, (server := Server()).create)
    pool.give_back(borrow(pool))
    server.restart()

    assert borrow(pool).is_usable()


def test_a_server_with_no_more_connections_is_mentioned_once_and_not_asked_again(caplog):
    pool = ConnectionPool(4, (server := Server(slots=1)).create)
    only, waiters = borrow(pool), [start_borrowing(pool)]
    eventually(lambda: pool.shortage)
    waiters += [start_borrowing(pool), start_borrowing(pool)]

    for served in 1, 2, 3:
        pool.give_back(only)
        eventually(lambda served=served: sum(waiter.done() for waiter in waiters) == served)

    assert {waiter.result() for waiter in waiters} == {only}
    assert server.attempts == 2
    assert caplog.messages == [pool.shortage]
    assert "wants 5 works more slowly with fewer" in pool.shortage


def test_a_shortage_ends_once_the_server_refuses_no_more(monkeypatch):
    monkeypatch.setattr(connections, "GROW_AFTER_SECONDS", 0.05)
    pool = ConnectionPool(2, (server := Server(slots=1)).create)
    first, waiter = borrow(pool), start_borrowing(pool)
    eventually(lambda: pool._shortage)
    pool.give_back(first)
    waiter.result(30)
    server.slots = 2
    eventually(pool._may_grow)

    assert borrow(pool) is not first
    eventually(lambda: pool.shortage == "")


def test_with_no_connection_at_all_the_refusal_is_raised():
    pool = ConnectionPool(2, Server(slots=0).create)

    with pytest.raises(OperationalError, match="too many clients"):
        borrow(pool)
    assert "max_connections" in pool.shortage


@pytest.mark.parametrize("seed", range(8))
def test_any_load_is_served_with_no_connection_shared_and_none_over_the_size(seed):
    chance = random.Random(seed)
    size, server = chance.randint(1, 4), Server(slots=chance.choice([1, 2, 100]))
    pool, users = ConnectionPool(size, server.create), {}

    def work(own):
        for _ in range(20):
            wrapper = pool.borrow("default")
            assert users.setdefault(wrapper, own) is own
            assert len(server.open) <= size
            time.sleep(own.choice([0, 0.0005]))
            del users[wrapper]
            if own.random() < 0.1:
                wrapper.close()
            pool.give_back(wrapper)

    for thread in [in_background("borrower", work, random.Random(chance.random())) for _ in range(8)]:
        thread.result(20)


@pytest.fixture
def pool_of_one(transactional_db, monkeypatch):
    # Set to themselves, so that they are restored.
    monkeypatch.setattr(connections, "_pool", connections._pool)
    monkeypatch.setattr(db.connections, "create_connection", db.connections.create_connection)
    monkeypatch.setattr(connections, "WAIT_SECONDS", 0.2)
    connections.use_pool(1)
    yield
    for wrapper, _ in connections._pool._idle:
        wrapper.close()


def in_thread(work):
    def work_and_release():
        try:
            return work()
        finally:
            connections.release()

    return in_background("borrower", work_and_release).result(30)


def another_thread_can_query():
    with suppress(OperationalError):
        return in_thread(Lease.objects.count) == 0
    return False


def test_a_thread_that_waits_for_a_server_lends_its_connection_out(pool_of_one):
    def work():
        Lease.objects.count()
        before = another_thread_can_query()
        with waiting():
            meanwhile = another_thread_can_query()
        return before, meanwhile, Lease.objects.count()

    assert in_thread(work) == (False, True, 0)


def test_a_thread_that_waits_for_a_lock_lends_its_connection_out(pool_of_one):
    def work():
        Lease.objects.count()
        lock = threading.Lock()
        return acquire(lock), another_thread_can_query(), acquire(lock, timeout=0), another_thread_can_query()

    assert in_thread(work) == (True, False, False, True)


def test_a_connection_is_never_lent_out_in_the_middle_of_a_transaction(pool_of_one):
    def work():
        with transaction.atomic(), waiting():
            return another_thread_can_query()

    assert in_thread(work) is False
    assert another_thread_can_query()

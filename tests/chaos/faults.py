"""The faults. Each returns whether it hit something, and only those are counted."""

import json
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from urllib.parse import urlencode

from tests.chaos import clocks
from tests.chaos.illnesses import ILLNESSES, ill
from tests.harbor.messages import Refusal
from tests.support.harbor import down
from tests.support.outages import AWAY
from tests.support.proxy import Answer

FAMILIES = ("requests", "connections", "illnesses", "restarts", "processes", "clocks", "harbor")
SECONDS_APART = 0.4
TRAP_SECONDS = 6
# Longer than Pullplane waits for an API server's answer.
SILENCE_SECONDS = 37
# More than a lease's life, and more than any period in the run.
JUMP_SECONDS = (30, 3600)


class Traps:
    """Each springs once, on the next request that it matches."""

    def __init__(self):
        self._armed = []
        self._lock = threading.Lock()

    def __call__(self, request):
        with self._lock:
            trap = next((trap for trap in self._armed if trap[0](request)), None)
            if trap is None:
                return None
            self._armed.remove(trap)
            trap[2].set()
        return trap[1](request)

    def catch(self, matches, action):
        sprung = threading.Event()
        trap = (matches, action, sprung)
        with self._lock:
            self._armed.append(trap)
        sprung.wait(TRAP_SECONDS)
        with self._lock:
            if not sprung.is_set():
                self._armed.remove(trap)
        return sprung.is_set()


class Storm:
    def __init__(self, rig, observer, seed, families):
        self.rig, self.seed = rig, seed
        self.hits, self.misses = Counter(), 0
        self._over = threading.Event()
        self._database, self._harbor = threading.Lock(), threading.Lock()
        self._traps = {site: Traps() for site in rig.sites}
        for site, traps in self._traps.items():
            site.proxy.hook = traps
        self._before_harbor, self._after_harbor = Traps(), Traps()
        rig.stand_in.before = self._before_harbor
        rig.stand_in.after = lambda request: (observer.after_harbor_request(request), self._after_harbor(request))
        self.kinds = {name: kind for family in families for name, kind in self._families()[family].items()}

    def _families(self):
        """By family and name: how many of them there are in each round, and what it does."""
        return {
            "requests": {
                "409 to a write": (15, partial(self._answer, _is_write, Answer(409))),
                "429": (11, partial(self._answer, _is_any, Answer(429, headers={"Retry-After": "1"}))),
                "500 to any request": (10, partial(self._answer, _is_any, Answer(500))),
                "500 to a write": (8, partial(self._answer, _is_write, Answer(500))),
                "504 after the write was made": (10, partial(self._deliver_late, 0)),
                "write held for up to 5 s": (8, partial(self._deliver_late, 5)),
                "no answer until the client times out": (1, self._silence),
            },
            "connections": {
                "connections stalled": (2, self._stall),
                "connections cut and refused": (4, self._refuse),
            },
            "illnesses": {f"cluster {illness}": (1, partial(self._fall_ill, illness)) for illness in ILLNESSES},
            "restarts": {
                "API server restarted": (1, self._restart_api_server),
                "PostgreSQL restarted": (2, self._restart_database),
            },
            "processes": {
                "serve killed": (2, partial(self._kill, "serve")),
                "qcluster killed": (2, partial(self._kill, "qcluster")),
                "watch killed": (3, partial(self._kill, "watch")),
                "process frozen for up to 5 s": (5, self._freeze),
            },
            "clocks": {
                "clock put forward for up to 15 s": (2, partial(self._jump, 1)),
                "clock put back for up to 15 s": (2, partial(self._jump, -1)),
            },
            "harbor": {
                "Harbor answers 500 to a write": (8, self._fail_harbor),
                "Harbor hangs up after a write": (6, self._lose_harbor_answer),
                "Harbor down": (2, self._stop_harbor),
            },
        }

    def blow(self, count, report):
        """Until `count` faults have hit. It gives up after three times as many attempts."""
        pending, deck = {}, self._deck()
        with ThreadPoolExecutor(16) as self._lasting, ThreadPoolExecutor(64) as pool:
            try:
                for attempt in range(3 * count):
                    while pending and self._collect(pending) + len(pending) >= count:
                        time.sleep(0.05)
                    if self.hits.total() >= count:
                        break
                    name = next(deck)
                    pending[pool.submit(self.kinds[name][1], random.Random(f"{self.seed} {attempt}"))] = name
                    report(attempt, name)
                    time.sleep(SECONDS_APART)
            finally:
                self._over.set()
        self._collect(pending)
        for site in self.rig.sites:
            site.proxy.refuse()  # The stalled connections end with the storm.
            site.proxy.resume()

    def _collect(self, pending):
        for future in [future for future in pending if future.done()]:
            name = pending.pop(future)
            if future.result():
                self.hits[name] += 1
            else:
                self.misses += 1
        return self.hits.total()

    def _deck(self):
        """One of each kind comes first, so that a short run has them all."""
        chance, cards = random.Random(self.seed), list(self.kinds)
        while True:
            chance.shuffle(cards)
            yield from cards
            cards = [name for name, (copies, _) in self.kinds.items() for _ in range(copies)]

    def _answer(self, matches, answer, chance):
        return self._traps[chance.choice(self.rig.sites)].catch(matches, lambda request: answer)

    def _deliver_late(self, longest, chance):
        site, seconds = chance.choice(self.rig.sites), chance.uniform(0, longest)
        return self._traps[site].catch(_is_write, partial(self._deliver, site, seconds))

    def _silence(self, chance):
        site = chance.choice(self.rig.sites)
        return self._traps[site].catch(_is_write, partial(self._deliver, site, SILENCE_SECONDS))

    def _deliver(self, site, seconds, request):
        """The write arrives even if its sender has died or given up by then, and the sender never learns of it."""
        self._over.wait(seconds)
        with suppress(*AWAY):
            path = f"{request.path}?{urlencode(request.query)}"
            site.as_pullplane.request(request.method, path, json.loads(request.body or "null"))
        return Answer(504, "the request timed out")

    def _stall(self, chance):
        site = chance.choice(self.rig.sites)
        return self._traps[site].catch(_is_any, lambda request: site.proxy.stall())

    def _refuse(self, chance):
        site = chance.choice(self.rig.sites)
        with _alone(site.busy) as free:
            hit = free and self._traps[site].catch(_is_any, lambda request: site.proxy.refuse())
            if hit:
                time.sleep(chance.uniform(0.1, 1.5))
                site.proxy.resume()
            return hit

    def _fall_ill(self, illness, chance):
        """Now and then for longer than Pullplane waits for an answer."""
        site, seconds = chance.choice(self.rig.sites), chance.uniform(2, 8)
        with ExitStack() as stack:
            hit = stack.enter_context(_alone(site.illness_lock))
            if hit := hit and stack.enter_context(ill(site, illness)).wait(TRAP_SECONDS):
                self._end_later(stack, SILENCE_SECONDS if chance.random() < 0.1 else seconds)
            return hit

    def _jump(self, direction, chance):
        replica, offset = chance.choice(self.rig.replicas), direction * chance.choice(JUMP_SECONDS)
        self.rig.clock_was_fast |= offset > 0
        with ExitStack() as stack:
            hit = stack.enter_context(_alone(replica.clock_lock)) and replica.at_work
            if hit := hit and stack.enter_context(clocks.moved(replica, offset)):
                self._end_later(stack, chance.uniform(2, 15))
            return hit

    def _end_later(self, stack, seconds):
        """The fault counts at once, and lasts until its time is up or the storm is over."""
        lasting = stack.pop_all()

        def end():
            with lasting:
                self._over.wait(seconds)

        self._lasting.submit(end)

    def _restart_api_server(self, chance):
        site = chance.choice(self.rig.sites)
        with site.busy:
            site.admin.stop_apiserver()
            site.admin.start_apiserver()
        return True

    def _restart_database(self, chance):
        with _alone(self._database) as free:
            if free:
                self.rig.postgres.stop()
                time.sleep(chance.uniform(0, 1))
                self.rig.postgres.start()
            return free

    def _kill(self, role, chance):
        replica = chance.choice(self.rig.of(role))
        with _alone(replica.busy) as free:
            if hit := free and replica.at_work:
                replica.running.kill()
                replica.start()
            return hit

    def _freeze(self, chance):
        replica = chance.choice(self.rig.replicas)
        with _alone(replica.busy) as free:
            if hit := free and replica.at_work:
                replica.signal(signal.SIGSTOP)
                time.sleep(chance.uniform(0.5, 5))
                replica.signal(signal.SIGCONT)
            return hit

    def _fail_harbor(self, chance):
        """A trap that waited for any request would catch every health check, and so end all minting."""
        return self._before_harbor.catch(_is_write, partial(_raise, Refusal(500)))

    def _lose_harbor_answer(self, chance):
        return self._after_harbor.catch(_is_write, partial(_raise, ConnectionError()))

    def _stop_harbor(self, chance):
        """In the middle of a request, which is how it is known to have hit."""
        with _alone(self._harbor) as free:
            if hit := free and self._before_harbor.catch(_is_write, partial(_raise, ConnectionError())):
                with down(self.rig.stand_in):
                    time.sleep(chance.uniform(0.2, 2))
            return hit


@contextmanager
def _alone(lock):
    free = lock.acquire(timeout=0.1)
    try:
        yield free
    finally:
        if free:
            lock.release()


def _is_any(request):
    return True


def _is_write(request):
    return request.is_write


def _raise(error, request):
    raise error

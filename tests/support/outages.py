"""Requests to an API server that may be restarting."""

import time

import urllib3

from controlplane.sandbox.client import RequestFailed

AWAY = (RequestFailed, urllib3.exceptions.HTTPError)


def insist(client, method, path, body=None, *, accept=()):
    """Outlasts a restart of the API server. None for a status in `accept`."""
    deadline = time.monotonic() + 120
    while True:
        try:
            return client.request(method, path, body)
        except AWAY as error:
            if getattr(error, "status", None) in accept:
                return None
            if time.monotonic() > deadline:
                raise
        time.sleep(0.2)

"""What tenants do in any kind of namespace."""

from contextlib import suppress

from tests.support.outages import AWAY, insist


def create(site, path, metadata, **fields):
    """`path` follows /api/v1/namespaces."""
    insist(site.admin, "POST", f"/api/v1/namespaces{path}", {"metadata": metadata, **fields}, accept=[409])


def delete_secret(site, namespace, name, excused):
    """Its UID goes into `excused` first, so that the observer does not blame Pullplane."""
    path = f"/api/v1/namespaces/{namespace}/secrets/{name}"
    with suppress(*AWAY):
        uid = site.admin.request("GET", path)["metadata"]["uid"]
        excused.add(uid)
        site.admin.request("DELETE", path, {"preconditions": {"uid": uid}})
        return "Secrets deleted by a tenant"
    return None

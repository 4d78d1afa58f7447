"""Puts a shared control plane back as it was, so that no test sees what another has left.

The kinds come from discovery, so a test needs to declare nothing that it makes or changes.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from berth.kube.client import MERGE_PATCH, ApiError
from tests.e2e.stage import eventually, is_leaving

_AT_ONCE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
_OF_THE_SERVER = "apiserver.kubernetes.io/identity"


class Resource(NamedTuple):
    prefix: str
    plural: str
    has_bulk_delete: bool

    def path(self, namespace="", name=""):
        parts = self.prefix, namespace and f"namespaces/{namespace}", self.plural, name
        return "/".join(filter(None, parts))


class Key(NamedTuple):
    resource: Resource
    namespace: str
    name: str

    @property
    def path(self):
        return self.resource.path(self.namespace, self.name)


async def take_baseline(api):
    resources = await _discover(api)
    found = await _list(api, resources)
    lasting = {k: v for k, v in found.items() if k.resource.plural not in ("pods", "events")}
    return Baseline(api, resources, lasting)


class Baseline:
    def __init__(self, api, resources, objects):
        self._api, self._resources, self._objects = api, resources, objects

    async def restore(self):
        """Returns once a list of everything shows no difference, and fails if one stays."""
        await eventually(self._mend, [])

    async def _mend(self):
        """Returns the paths of the objects that differed, and the writes that were refused."""
        found = await _list(self._api, self._resources)
        added = [each for key, each in found.items() if _is_crd(key) and key not in self._objects]
        found |= await _list(self._api, list(map(_defined_by, added)))
        extra = {key: each for key, each in found.items() if self._is_extra(key, found)}
        changed = [k for k, was in self._objects.items() if _content(found.get(k)) != _content(was)]
        # Nothing can be patched in a namespace that is gone, so namespaces go last.
        inner = {key: each for key, each in extra.items() if key.resource.plural != "namespaces"}
        removals = self._removals(inner) if inner else map(self._remove_namespace, extra)
        refused = []
        for write in (*(self._put_back(key, found.get(key)) for key in changed), *removals):
            try:
                await write
            except ApiError as error:
                refused.append(str(error))
        return [key.path for key in (*extra, *changed)] + refused

    def _is_extra(self, key, found):
        if (key.resource.plural, key.name) == ("serviceaccounts", "default"):
            # A controller makes it again for as long as its namespace is there.
            return not any(k.path == f"/api/v1/namespaces/{key.namespace}" for k in found)
        return key not in self._objects

    def _removals(self, extra):
        shared = {(key.resource, key.namespace) for key in self._objects}
        paths = defaultdict(list)
        for key, each in extra.items():
            is_bulk = key.resource.has_bulk_delete and (key.resource, key.namespace) not in shared
            path = key.resource.path(key.namespace) if is_bulk else key.path
            # Without its own finalizer, a CRD would leave its objects in etcd.
            paths[path] += [key] if each["metadata"].get("finalizers") and not _is_crd(key) else []
        return (self._remove(path, held) for path, held in paths.items())

    async def _remove(self, path, held):
        released = {"metadata": {"finalizers": None}}
        for key in held:
            with suppress(ApiError):  # It may be gone, and the next list tells.
                await self._api.send("PATCH", key.path, released, content_type=MERGE_PATCH)
        await self._api.send("DELETE", path, _AT_ONCE)

    async def _remove_namespace(self, key):
        """It is empty, and its controller would take five seconds to find that out."""
        bare = {"metadata": {"name": key.name}, "spec": {"finalizers": []}}
        await self._api.send("PUT", f"{key.path}/finalize", bare)
        await self._api.send("DELETE", key.path)

    async def _put_back(self, key, stored):
        was = self._objects[key]
        meta = {k: was["metadata"].get(k) for k in ("name", "labels", "annotations")}
        if stored:
            meta["resourceVersion"] = stored["metadata"]["resourceVersion"]
            await self._api.send("PUT", key.path, was | {"metadata": meta})
        else:
            await self._api.send("POST", key.resource.path(key.namespace), was | {"metadata": meta})


def _content(found):
    """Returns what a test can change. The rules of an aggregated role are a controller's."""
    if found is None or is_leaving(found):
        return None
    ignored = "metadata", "status", "rules" if "aggregationRule" in found else ""
    meta = {key: found["metadata"].get(key) for key in ("labels", "annotations")}
    return meta | {key: value for key, value in found.items() if key not in ignored}


def _is_crd(key):
    return key.resource.plural == "customresourcedefinitions"


def _defined_by(crd):
    spec = crd["spec"]
    prefix = f"/apis/{spec['group']}/{spec['versions'][0]['name']}"
    return Resource(prefix, spec["names"]["plural"], has_bulk_delete=True)


async def _discover(api):
    groups = (await api.get("/apis"))["groups"]
    versions = [each["groupVersion"] for group in groups for each in group["versions"]]
    found = {}
    for prefix in ("/api/v1", *(f"/apis/{each}" for each in versions)):
        for each in (await api.get(prefix))["resources"]:
            if {"list", "delete"} <= set(each["verbs"]):
                resource = Resource(prefix, each["name"], "deletecollection" in each["verbs"])
                found.setdefault((prefix.rpartition("/")[0], each["name"]), resource)
    del found["/apis/events.k8s.io", "events"]  # They are the core group's, under another name.
    # The server registers an APIService for each CRD's group, and removes it by itself.
    del found["/apis/apiregistration.k8s.io", "apiservices"]
    # Admission goes first, since it could refuse the other writes.
    return sorted(found.values(), key=lambda each: "admissionregistration" not in each.prefix)


async def _list(api, resources):
    async def items(resource):
        try:
            return (await api.get(resource.path()))["items"]
        except ApiError as error:
            if error.status != 404:  # Its CRD is gone.
                raise
            return []

    lists = await asyncio.gather(*map(items, resources))
    return {
        Key(resource, each["metadata"].get("namespace", ""), each["metadata"]["name"]): each
        for resource, listed in zip(resources, lists, strict=True)
        for each in listed
        if _OF_THE_SERVER not in each["metadata"].get("labels", {})
    }

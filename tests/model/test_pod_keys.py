"""A field that is in no key would let two pods that differ in it pass for the same."""

import pytest
from msgspec import structs

from berth.model import pod as module
from berth.model.pod import Pod
from tests.builders import pod
from tests.world import parsed

KEYS = {name: key for name, key in vars(module).items() if type(key) is type(module.signature)}

IRRELEVANT = {
    "say which pod it is": {"uid", "name", "resource_version", "generation"},
    "order pods that are otherwise alike": {"created", "arrived", "started", "ended", "ready"},
    "decide whether it is queued at all": {"scheduler_name", "gated", "phase"},
    "are looked up for each pod by itself": {
        "controller",
        "owner_uid",
        "task",
        "nominated_node",
        "eviction_blockers",
        "is_rejected",
        "is_late",
        "bandwidth",
        "scheduled_condition",
    },
}


class Unequal:
    """Stands in for a value that differs from every other, in its attributes too."""

    def __getattr__(self, name):
        return Unequal()


def keys_that_change_with(field):
    plain = parsed(pod("p"))
    changed = structs.replace(plain, **{field: Unequal()})
    return {name for name, key in KEYS.items() if key(plain) != key(changed)}


@pytest.mark.parametrize("field", Pod.__struct_fields__)
def test_a_field_is_either_in_a_key_or_known_to_be_irrelevant(field):
    is_listed = any(field in fields for fields in IRRELEVANT.values())
    assert bool(keys_that_change_with(field)) != is_listed


def test_whatever_tells_two_members_apart_tells_two_single_pods_apart():
    for field in Pod.__struct_fields__:
        keys = keys_that_change_with(field)
        assert "member_signature" not in keys or {"signature", "template_signature"} <= keys

import json

from hypothesis import given
from hypothesis import strategies as st

from berth.kube.lists import whole_items

MISLEADING = [
    {"metadata": {"name": "plain"}},
    {"metadata": {"annotations": {"a": '},{"metadata":{}', "b": '"items":['}}},
    {"metadata": {}, "spec": {"templates": [{"metadata": {}}, {"metadata": {}}], "items": []}},
]


@given(st.lists(st.sampled_from(MISLEADING), max_size=12), st.integers(1, 300))
def test_a_list_comes_out_whole_however_it_arrives(items, chunk_size):
    listed = {"kind": "List", "metadata": {"resourceVersion": "7"}, "items": items}
    body, unread, taken = json.dumps(listed, separators=(",", ":")).encode(), b"", []
    for start in range(0, len(body), chunk_size):
        found, unread = whole_items(unread + body[start : start + chunk_size])
        taken += [json.loads(bytes(each)) for each in found]
    rest = json.loads(unread)
    assert rest | {"items": taken + rest["items"]} == listed


def test_only_the_last_item_is_kept_back():
    found, unread = whole_items(b'{"items":[{"metadata":1},{"metadata":2},{"metadata":3')
    assert (len(found), unread) == (2, b'{"items":[{"metadata":3')

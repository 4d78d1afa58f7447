import pytest

from berth.model.quantity import in_units, thousandths


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1", 1000),
        ("12000m", 12000),
        ("0.1", 100),
        (".5", 500),
        ("+2.", 2000),
        ("1n", 1),
        ("1500u", 2),
        ("1k", 10**6),
        ("1.5Gi", 1536 * 2**20 * 1000),
        ("1E3", 10**6),
        ("1e-2", 10),
        ("1E", 10**21),
        ("1e-999999999", 1),
        ("1e999999999", (2**63 - 1) * 1000),
    ],
)
def test_every_spelling_is_read_exactly(text, expected):
    assert thousandths(text) == expected


@pytest.mark.parametrize("text", ["", "1GB", "1K", "one", "1 Gi", "1e", "1_000", "1e3Mi"])
def test_what_is_no_quantity_is_named(text):
    with pytest.raises(ValueError, match=f"'{text}' is not a quantity"):
        thousandths(text)


def test_only_cpu_keeps_its_thousandths():
    assert (in_units("cpu", 1001), in_units("memory", 1001)) == (1001, 2)

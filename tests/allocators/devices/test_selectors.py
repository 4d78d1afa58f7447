import pytest

from berth.allocators.devices.cel.errors import SelectorError, TooCostly
from berth.allocators.devices.cel.program import Program
from berth.model import kinds
from berth.sandbox.device_objects import resource_slice
from tests.device_selectors import COSTLY, GPU, LATER, LIBRARY, ORDINARY, spelled_out

(DEVICE,) = kinds.RESOURCE_SLICES.parse(resource_slice("n", [GPU], nodeName="n")).devices


def verdict(expression):
    return Program(spelled_out(expression)).matches(DEVICE)


@pytest.mark.parametrize(
    "expression",
    [
        "device.driver == 'gpu.example.com' && A.healthy && A.index >= 3",
        "A.productName.lowerAscii().matches('^.*a100.*$')",
        "device.attributes['resource.kubernetes.io'].pcieRoot == 'pci0'",
        "C.memory == quantity('40960Mi') && C.memory.compareTo(quantity('40Gi')) == 0",
        "C.memory.isGreaterThan(quantity('10G')) && C.memory.isLessThan(quantity('1Ti'))",
        "C.memory.sub(quantity('39Gi')).add(1).asInteger() == 1073741825",
        "sign(quantity('-1m')) == -1 && !quantity('1500m').isInteger()",
        "quantity('1500m').asApproximateFloat() == 1.5 && isQuantity('1k') && !isQuantity('x')",
        "A.cuda == semver('8.0.1') && A.cuda.major() == 8 && A.cuda.patch() == 1",
        "A.cuda.isGreaterThan(semver('8.0.1-rc.1')) && A.cuda.isLessThan(semver('10.0.0'))",
        "semver('v08.0', true) == semver('8.0.0') && !isSemver('8.0') && isSemver('8', true)",
        "cel.bind(gpu, device.attributes['gpu.example.com'], gpu.index == 3)",
        "!has(A.absent) && A.?absent.orValue(7) == 7",
        "!has(device.attributes['other.example.com'].model)",
        "!('o.io' in device.attributes && device.attributes['o.io'].model == 'x')",
        "'gpu.example.com' in device.attributes && 'index' in device.attributes['gpu.example.com']",
        "A.absent == 1 || true",
        "!device.allowMultipleAllocations",
        *LIBRARY,
        *LATER,
        *ORDINARY,
    ],
)
def test_what_is_true(expression):
    assert verdict(expression) is True
    assert verdict(f"!({expression})") is False


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("A.absent == 1", "CEL runtime error: no such key: absent"),
        ("device.attributes['o.io'].model == 'x'", "no such key: model"),
        ("A.index", "no boolean"),
        ("dyn(A.?healthy)", "CEL runtime error"),
        ("A.cuda.isLessThan(semver('8.0'))", "CEL runtime error"),
        ("A.cuda.compareTo(C.memory) == 0", "not a version"),
        ("false && nonsense(1)", "Berth cannot compile it: undeclared reference to 'nonsense'"),
        ("devise.driver == ''", "Berth cannot compile it: undeclared reference to 'devise'"),
        ("cel.bind(regex, 'a', regex.replace('a', 'b', 'c') == '')", "undeclared reference"),
        ("[].max() == 1", "CEL runtime error"),
        ("ip('::ffff:1.2.3.4').family() == 6", "IPv4-mapped"),
        ("timestamp('2020-01-01T00:00:00Z').getHours('no/where') == 0", "unknown time zone"),
        ("", "Berth cannot compile it"),
    ],
)
def test_what_gives_no_answer(expression, words):
    with pytest.raises(SelectorError, match=words):
        verdict(expression)


@pytest.mark.parametrize(("expression", "cause"), COSTLY.items(), ids=range(len(COSTLY)))
def test_what_could_take_long_is_not_run(expression, cause):
    with pytest.raises(TooCostly, match=cause):
        verdict(expression)


def test_the_bound_follows_the_device():
    pairs = Program(spelled_out("M.all(a, M.all(b, M.all(c, a.contains(b) || c != '')))"))
    assert pairs.matches(DEVICE)
    with pytest.raises(TooCostly):
        pairs.matches(with_attributes(32))


@pytest.mark.parametrize("expression", ORDINARY)
def test_an_ordinary_selector_is_run_on_the_largest_device(expression):
    assert Program(spelled_out(expression)).matches(with_attributes(32))


def with_attributes(count):
    more = {f"x{at}": {"string": "x" * 64} for at in range(count - 1 - len(GPU["attributes"]))}
    large = GPU | {"attributes": GPU["attributes"] | more}
    return kinds.RESOURCE_SLICES.parse(resource_slice("n", [large], nodeName="n")).devices[0]

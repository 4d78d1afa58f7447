"""CEL selectors for tests: true of `GPU`, too costly, and random."""

import re

from berth.sandbox.device_objects import DRIVER, device
from tests.devices import amounts

GPU = device(
    "d",
    {
        "productName": "NVIDIA A100-SXM4",
        "index": 3,
        "healthy": True,
        "cuda": {"version": "8.0.1+build"},
        "address": "10.1.2.3",
        "resource.kubernetes.io/pcieRoot": "pci0",
    },
    capacity=amounts(memory="40Gi"),
)


def spelled_out(expression):
    """M is the driver's attributes, and A. and C. start one attribute and one capacity."""
    own = re.sub(r"\bM\b|\bA(?=\.)", f"device.attributes['{DRIVER}']", expression)
    return re.sub(r"\bC(?=\.)", f"device.capacity['{DRIVER}']", own)


# Kubernetes 1.34 does not store these: it lacks their functions, or overrates their cost.
LATER = [
    "[1, int(A.index), 2].max() == 3 && ['b', 'a'].min() == 'a'",
    "[1, 2, 2].isSorted() && !['b', 'a'].isSorted() && [duration('1s')].max() == duration('1s')",
    "[7, 8, 7].indexOf(7) == 0 && [7, 8, 7].lastIndexOf(7) == 2 && ['a'].indexOf('b') == -1",
    "1 < 2.0 && 2u >= 1 && [3, 1].sortBy(x, x) == [1, 3] && [[1], [2]].flatten() == [1, 2]",
    "lists.range(3).reverse() == [2, 1, 0] && [1, 1, 2].distinct().slice(0, 1) == [1]",
    "A.index.includes(3) && [1, 2].includes(2) && !A.productName.includes('A100')",
]
LIBRARY = [
    "[1, 3].max() == 3 && [1, 3].min() == 1 && [1, 2].isSorted() && 1 < 2.0",
    "[1, 2].sum() == 3 && [0.5, 1.0].sum() == 1.5 && [duration('1s')].sum() == duration('1s')",
    "'abab'.indexOf('b') == 1 && 'abab'.lastIndexOf('b') == 3 && 'abab'.indexOf('a', 1) == 2",
    "A.productName.find('(A)([0-9]+)') == 'A100' && 'abc'.find('[(0-9]') == ''",
    "'1 22 3'.findAll('([0-9])+') == ['1', '22', '3'] && '1 22 3'.findAll('[0-9]+', 2).size() == 2",
    "sets.contains([1, 2], [2]) && sets.equivalent([1, 1], [1]) && !sets.intersects([1], [2])",
    "M.exists(k, v, k == 'index' && v == 3) && [5, 6].all(i, v, v == i + 5)",
    "[5, 6].existsOne(i, v, v == 6) && [5, 6].exists_one(a, b, a == 0 && b == 5)",
    "{'a': 1}.transformMap(k, v, v + 1) == {'a': 2} && [4].transformList(i, v, i + v) == [4]",
    "{'a': 'b', 'c': 'd'}.transformMapEntry(k, v, {v: k}) == {'b': 'a', 'd': 'c'}",
    "[1, 2].first().value() == 1 && optional.of(1).optMap(x, x + 1) == optional.of(2)",
    "'%s-%d'.format(['a', 1]) == 'a-1' && strings.quote('a') == '\"a\"' && string(b'q') == 'q'",
    "isIP(A.address) && isIP('::1') && !isIP('01.2.3.4') && !isIP('fe80::1%eth0')",
    "ip(A.address).family() == 4 && ip('::1').isLoopback() && ip('0.0.0.0').isUnspecified()",
    "ip(A.address).isGlobalUnicast() && !ip('255.255.255.255').isGlobalUnicast()",
    "ip('ff02::1').isLinkLocalMulticast() && ip('169.254.0.9').isLinkLocalUnicast()",
    "string(ip('2001:DB8::0:1')) == '2001:db8::1' && !ip.isCanonical('2001:DB8::1')",
    "cidr('10.0.0.0/8').containsIP(string(A.address)) && !cidr('::/0').containsIP(ip('1.2.3.4'))",
    "cidr('8.0.0.0/8').containsCIDR('8.1.0.0/16') && !cidr('8.0.0.0/8').containsCIDR('8.0.0.0/7')",
    "cidr('10.1.2.3/8').masked() == cidr('10.0.0.0/8') && cidr('10.1.2.3/8').ip() == ip(A.address)",
    "cidr('::1/64').prefixLength() == 64 && isCIDR('10.0.0.0/8') && !isCIDR('10.0.0.0')",
    "isURL('/path') && !isURL('example.com') && !isURL('https://a:b:c/') && !isURL('/%zz')",
    "cel.bind(u, url('https://me@[::1]:80/'), u.getHost() == '[::1]:80' && u.getPort() == '80')",
    "url('https://[::1]/').getHostname() == '::1' && url('HTTP://a/').getScheme() == 'http'",
    "url('/a b').getEscapedPath() == '/a%20b' && url('/?k=1&k=2').getQuery() == {'k': ['1', '2']}",
    "!format.dns1123Label().validate('a-1').hasValue() && format.uuid().validate('a').hasValue()",
    "!format.named('qualifiedName').value().validate('a.io/B').hasValue()",
    "!format.named('other').hasValue() && format.labelValue().validate('-a').hasValue()",
    "!format.dns1035LabelPrefix().validate('a-').hasValue()",
    "!format.datetime().validate('2021-01-01T00:00:00Z').hasValue()",
    "format.date().validate('2021-02-30').hasValue() && !format.byte().validate('aGk=').hasValue()",
    "timestamp('2020-01-01T00:00:00Z').getHours('+02:00') == 2",
    "device.attributes[device.driver].index == 3 && size(device.capacity['o' + '.io']) == 0",
    "cel.bind(all, device.attributes, !has(all['o.io'].model) && !('o.io' in all))",
    "device.attributes[?'o.io'].hasValue() && size(device.attributes.other) == 0",
    "cel.bind(a, [2], cel.bind(b, 2, a.indexOf(b) == 0 && [b].indexOf(a[0]) == 0))",
]
_UUIDS = [f"GPU-{at:08x}-0000-0000-0000-000000000000" for at in range(200)]
ORDINARY = [
    f"!(A.productName in {_UUIDS})",
    " && ".join(f"A.productName != '{each[:12]}'" for each in _UUIDS[:100]),
    f"!(A.productName in '{','.join(_UUIDS[:100])}'.split(','))",
    f"!A.productName.matches('^({'|'.join(_UUIDS)})$')",
    "!A.productName.matches('^GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$')",
    "A.productName.matches('(?i)^nvidia (a100|h100|h200|l40s?)\\\\b.{0,64}$')",
    "A.productName.matches('^\\\\pL+ ')",
    f"{[f'^.*{at}00.*$' for at in range(20)]}.exists(p, A.productName.matches(p))",
    "A.productName.split(',').exists(pair, pair.split('=')[0] != '')",
    "A.productName.matches('^' + 'NVIDIA' + ' .*$')",
    "A.productName.split(' ').exists(w, w.split('-').exists(p, p.lowerAscii() == 'a100'))",
    "int(A.productName.replace('NVIDIA A', '').find('[0-9]+')) >= 100",
    "device.attributes.exists(d, device.attributes[d].exists(k, k.matches('^pcie.*$')))",
    "device.capacity.all(d, device.capacity[d].all(k, "
    "device.capacity[d][k].compareTo(quantity('1Gi')) >= 0))",
    "M.filter(k, k.startsWith('product')).map(k, k.upperAscii()).size() == 1",
    "lists.range(64).exists(i, i == A.index) && lists.range(size(M)).size() > 0",
    "['10.0.0.0/8', '192.168.0.0/16'].exists(n, cidr(n).containsIP(string(A.address)))",
]


def nested(first, step, depth, last):
    """Binds v0 to `first` and each further variable to `step`, where @ is the one before."""
    text = last.replace("@", f"v{depth}")
    for at in range(depth, 0, -1):
        text = f"cel.bind(v{at}, {step.replace('@', f'v{at - 1}')}, {text})"
    return f"cel.bind(v0, {first}, {text})"


TENFOLD = "[" + ",".join("@" * 10) + "]"
BOMB = nested("[1]", TENFOLD, 9, "@ == @")
COSTLY = {
    BOMB: "the size of a list",
    nested("[1]", TENFOLD, 9, "@.flatten(9).size() > 0"): "the size of a list",
    nested("{1: 1}", "{1: @, 2: @, 3: @, 4: @, 5: @}", 10, "@ == @"): "the size of a map",
    nested("'abcdefgh'", "+".join("@" * 8), 9, "@ != ''"): "'\\+'",
    nested("[1]", "+".join("@" * 8), 9, "size(@) > 0"): "'\\+'",
    nested("device.driver", "@.replace('', @)", 5, "@ != ''"): "'replace'",
    nested("device.driver", "@.split('').join(@)", 5, "@ != ''"): "'join'|'split'",
    nested("'a'", "'%s%s%s%s'.format([@, @, @, @])", 9, "@ != ''"): "'format'",
    nested("'\"'", "strings.quote(strings.quote(strings.quote(@)))", 9, "@ != ''"): "quote",
    nested("lists.range(9)", "@.map(x, @)", 6, "@ == @"): "what a loop builds",
    nested("[1]", "[@]", 14, "@ == @"): "deep",
    "lists.range(999999).size() > 0": "lists.range",
    "lists.range(A.index * 300000).size() > 0": "lists.range",
    "lists.range(5000).map(x, x).size() > 0": "what a loop builds",
    "lists.range(900).transformMap(i, v, v).size() > 0": "steps",
    "lists.range(9000).distinct().size() > 0": "'distinct'",
    "sets.contains(lists.range(9000), lists.range(9000))": "'sets.contains'",
    "lists.range(999).all(x, lists.range(999).all(y, true))": "steps",
    "lists.range(5000).all(x, isSemver('1.2.3'))": "'isSemver'",
    "device.driver.matches('\\\\pL{100}')": "'matches'",
    "device.driver.matches('" + "a{0,1000}" * 16 + "')": "'matches'",
    "device.driver.matches('[+-[:alpha:]](\\\\pL{10}(?i)){10}')": "'matches'",
    "device.driver.matches('\\\\pL' + '{100}')": "computed regular expression",
    "(" * 40 + "true" + ")" * 40: "nested deeper",
    "[" + "[1].indexOf(1)," * 600 + "1].size() > 0": "terms",
    "[1]" + ".max()" * 20 + " == 1": "nested deeper",
    "true" + " " * 11000: "characters",
}

# By the type of the result. S, L and N stand for a string, a list of strings and a nested list.
_FORMS = {
    "S": [
        "S + S",
        "S + S + S + S + S + S",
        "S.replace('', S)",
        "S.replace('a', S)",
        "L.join(S)",
        "'%s%s'.format([S, S])",
        "'%s'.format([N])",
        "strings.quote(S)",
        "S.upperAscii()",
        "S.find('[a-z]+')",
        "(B ? S : S)",
        "optional.of(S).orValue(S)",
        "L.max()",
    ],
    "L": [
        "[S, S, S, S, S, S, S, S]",
        "L + L + L + L",
        "S.split('')",
        "S.findAll('.')",
        "L.map(x, x + S)",
        "L.filter(x, B)",
        "L.sort()",
        "L.distinct()",
        "lists.range(50).map(x, S)",
        "[L, L, L].flatten()",
    ],
    "N": [
        "dyn(L)",
        "dyn([N, N, N, N, N, N, N, N, N, N])",
        "dyn([N, N, N])",
        "dyn({1: N, 2: N, 3: N, 4: N})",
        "dyn(L.map(x, N))",
        "dyn(L.transformMap(i, x, N))",
        "dyn([optional.of(N), optional.of(N)])",
    ],
    "B": [
        "N == N",
        "N in [N]",
        "S == S",
        "S in L",
        "S.contains(S)",
        "S.matches(S)",
        "S.matches('(.*a){30}')",
        "S.matches('\\\\pL{30}')",
        "L.all(x, B)",
        "L.isSorted()",
        "L.indexOf(S) > 0",
        "sets.equivalent(L, L)",
        "isSemver(S)",
        "isURL(S)",
        "(B || B)",
    ],
}
_FIRST = {"S": "'abcdefgh'", "L": "['a', 'b', 'c']", "N": "dyn([1])", "B": "device.driver != ''"}


def random_selector(random):
    """Each variable is made of the latest ones, so that sizes multiply."""
    latest, binds = dict(_FIRST), []

    def term(kind, depth):
        def part(found):
            is_deeper = depth and random.random() < 0.15
            return f"({term(found[0], depth - 1)})" if is_deeper else latest[found[0]]

        return re.sub(r"\b[SLNB]\b", part, random.choice(_FORMS[kind]))

    kinds = random.choice(["S", "L", "N", "SL", "LN", "SLN", "SLNB"])
    for at in range(random.randint(0, 11)):
        kind = random.choice(kinds)
        binds.append(f"cel.bind(v{at}, {term(kind, 1)}, ")
        latest[kind] = f"v{at}"
    return "".join(binds) + term("B", 2) + ")" * len(binds)

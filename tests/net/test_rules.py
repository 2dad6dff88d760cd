"""Classifier, IPFilter and IPClassifier."""

import operator
import re
from ipaddress import IPv4Address
from random import Random

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP

import unibpf
from unibpf.experiments import rules as generated
from unibpf.net.elements import rules

NAMES = "AddressInfo(server 10.0.0.2, lan 10.0.0.1/24, home 192.168.0.0/16);"


def ip(**fields):
    return IP(**{"src": "10.0.0.1", "dst": "192.168.1.9"} | fields)


WEB = ip(ttl=3) / TCP(sport=40000, dport=80, flags="S", window=100)
PACKETS = {
    "web": WEB,
    "reply": ip(src="192.168.1.9", dst="10.0.0.2") / TCP(sport=80, dport=40000, flags="FA"),
    "dns": ip(dst="10.0.0.2", tos=0xB9, id=7) / UDP(sport=53, dport=53),
    "ping": ip(src="172.16.0.1", tos=3) / ICMP(type=8),
    "options": ip(options=[IPOption_NOP()] * 8) / TCP(sport=40000, dport=22, flags="A"),
    "first": ip(flags="MF") / UDP(sport=40000, dport=80),
    "later": ip(frag=3, proto=6) / bytes(WEB[TCP]),
    "cut": bytes(WEB)[:22],
}
EVERY = " ".join(PACKETS)
MEANINGS = {
    "-": EVERY,
    "true": EVERY,
    "false": "",
    "tcp": "web reply options later cut",
    "ip proto 17 or 1": "dns ping first",
    "ip proto != tcp": "dns ping first",
    "tcpudp and not tcp": "dns first",
    "host server": "reply dns",
    "src and dst net lan": "dns",
    "dst lan": "",
    "dst lan:ipnet": "reply dns",
    "src home": "reply",
    "src or dst 172.16/12": "ping",
    "dest ip 10.0.0.2 && src ip 10.0.0.1": "dns",
    "src net 172.0.0.1 mask 255.0.0.255": "ping",
    "src 192.0.0.9/255.0.0.255": "reply",
    "dst host & 0.0.0.255 == 0.0.0.2": "reply dns",
    "host != 10.0.0.1": "reply ping",
    "dst port www": "web first",
    "www": "web reply first",
    "dst tcp port 22 or 80": "web options",
    "dst port ssh or www": "web options first",
    "src port 40000": "web options first cut",
    "dst tcp port != 80": "reply options",
    "not dst tcp port 80": "reply dns ping options first later cut",
    "dst tcp port not 80": "reply dns ping options first later cut",
    "port > 1023": "web reply options first cut",
    "port < 1024": "dns",
    "dst port >= 53 and dst port <= 80": "web dns first",
    "dst port & 0xf == 6": "options",
    "syn": "web",
    "fin ack": "reply",
    "tcp opt ack": "reply options",
    "tcp win < 101": "web",
    "icmp type echo": "ping",
    "icmp echo": "ping",
    "icmp type != echo-reply": "ping",
    "ip frag": "first later",
    "udp and unfrag": "dns",
    "ip vers 4 ip hl > 5": "options",
    "ip dscp 46 and ip tos 0xb9 and ip id 7 and ip len 28": "dns",
    "ip ect": "dns ping",
    "ip ce": "ping",
    "ip ttl <= 3": "web cut",
    "ip[8] = 3": "web cut",
    "ip[12:3] 0xac1000": "ping",
    "tcp[13] & 2": "web",
    '"transp[2,3] 80"': "web first",
    "udp ? dst port 53 : icmp ? true : syn": "web dns ping",
    "!(tcp || udp) || (udp && frag)": "ping first",
    '"icmp"': "ping",
}


@pytest.fixture(params=["chain", "index"])
def form(request, monkeypatch):
    monkeypatch.setattr(rules, "remembered", lambda work, *_: work())  # or both would get the first
    monkeypatch.setattr(rules, "LONGEST_CHAIN", 10_000 if request.param == "chain" else -1)


@pytest.fixture
def sort(click):
    """Gives the output that each packet takes, or None."""

    def sort(element, outputs, packets):
        mark = "MarkIPHeader ->" * element.startswith("IP")
        sinks = "".join(f"c[{n}] -> out{n} :: ToDump(unused{n});" for n in range(outputs))
        pipeline = click(f"{NAMES} FromDevice -> Strip(14) -> {mark} c :: {element}; {sinks}")
        packets = [bytes(packet) for packet in packets]
        pipeline.feed(bytes(14) + packet for packet in packets)
        taken = {each.data: n for n in range(outputs) for each in pipeline.collect(f"out{n}")}
        assert set(pipeline["c"].counters.drops) <= {"filtered"}
        return [taken.get(packet) for packet in packets]

    return sort


@pytest.mark.parametrize("expression", MEANINGS)
def test_what_an_expression_matches(sort, expression):
    outputs = sort(f"IPClassifier({expression})", 1, PACKETS.values())
    matched = [name for name, output in zip(PACKETS, outputs, strict=True) if output == 0]
    assert matched == MEANINGS[expression].split()


def test_the_first_rule_that_matches_decides(sort, form):
    element = "IPFilter(deny frag, 1 udp, drop src port 80, allow dst port < 1024, 2 icmp)"
    assert sort(element, 3, PACKETS.values()) == [0, None, 1, 2, 0, None, None, None]


def test_rules_with_no_tests(sort, form):
    assert sort("IPFilter()", 1, [WEB]) == [None]
    assert sort("IPFilter(deny false, allow, deny all)", 1, [WEB]) == [0]


def test_patterns(sort, form):
    element = "Classifier(0/01 2/0A0b, 0/?2, 0/ff%0c, 1/0102030405 ! 0/00, !3/00, -)"
    packets = ["01000a0b", "f2", "0d", "100102030405", "000102030405", "01000a", "00000000"]
    assert sort(element, 6, map(bytes.fromhex, packets)) == [0, 1, 2, 3, 4, 4, 5]


def test_a_packet_with_no_marked_header_is_dropped(click):
    pipeline = click("FromDevice -> f :: IPFilter(allow all) -> ToDevice")
    assert pipeline.process([WEB]) == []
    assert pipeline["f"].counters.drops == {"no IP header": 1}


# ---- Random rules, each made together with a plain function that says what it means ----

RELATIONS = {"==": operator.eq, ">": operator.gt, ">=": operator.ge}
OPPOSITES = {"!=": "==", "<=": ">", "<": ">="}
ADDRESSES = [0x0A000001, 0x0A000002, 0x0A0001FF, 0x0A800001, 0xC0A80109]
NUMBERS = [1, 5, 53, 80, 255, 256, 1023, 1024, 1025, 40000, 65534]


def number_at(packet, offset, size):
    return int.from_bytes(packet[offset : offset + size]) if offset + size <= len(packet) else None


def after_header(packet, protocols, offset, size):
    if packet[9] in protocols and not number_at(packet, 6, 2) & 0x1FFF:
        return number_at(packet, (packet[0] & 15) * 4 + offset, size)
    return None


def random_test(random):
    relation = random.choice(["==", "==", "==", *RELATIONS, *OPPOSITES])
    ends = random.choice(["src", "dst", "src", "dst", "src or dst", "src and dst"])
    sides = [side for side, name in enumerate(("src", "dst")) if name in ends]
    kind = random.choice(["net", "net", "port", "port", "proto", "ttl", "flags", "type"])
    if kind == "net":
        relation, length = random.choice(["==", "==", "!="]), random.choice([8, 9, 23, 24, 32])
        mask = 2**32 - 2 ** (32 - length)
        value = random.choice(ADDRESSES) & mask
        text = f"{ends} net {relation} {IPv4Address(value)}/{length}"
        fields = [lambda p, side=side: number_at(p, 12 + 4 * side, 4) for side in sides]
    elif kind == "port":
        name, protocols = random.choice([("tcp", [6]), ("udp", [17]), ("", [6, 17])])
        mask, value = random.choice([0xFFFF, 0xFFFF, 0x0FF1]), random.choice(NUMBERS)
        value &= mask
        value = value if 0 < value < mask else 1
        text = f"{ends} {name} port & {mask} {relation} {value}"
        fields = [lambda p, side=side: after_header(p, protocols, 2 * side, 2) for side in sides]
    else:
        name, field = {
            "proto": ("ip proto", lambda p: p[9]),
            "ttl": ("ip ttl", lambda p: p[8]),
            "flags": ("tcp[13]", lambda p: after_header(p, [6], 13, 1)),
            "type": ("icmp type", lambda p: after_header(p, [1], 0, 1)),
        }[kind]
        mask, value, fields = 0xFF, random.choice([1, 6, 17]), [field]
        text = f"{name} {relation} {value}"

    def holds(packet):
        denied = relation in OPPOSITES
        compare = RELATIONS[OPPOSITES.get(relation, relation)]
        found = [field(packet) for field in fields]
        results = [each is not None and compare(each & mask, value) != denied for each in found]
        return all(results) if ("and" in ends) != denied else any(results)

    return text, holds


def random_expression(random, depth):
    if not depth or random.random() < 0.15:
        return random_test(random)
    (a, f), (b, g), (c, h) = (random_expression(random, depth - 1) for _ in range(3))
    return random.choice(
        [
            (f"({a} and {b} && {c})", lambda p: f(p) and g(p) and h(p)),
            (f"(({a}) ({b}) ({c}))", lambda p: f(p) and g(p) and h(p)),
            (f"({a} && not ({b}))", lambda p: f(p) and not g(p)),
            (f"({a} or {b} and {c})", lambda p: f(p) or (g(p) and h(p))),
            (f"({a} ? {b} : {c})", lambda p: g(p) if f(p) else h(p)),
        ]
    )


def random_packet(random):
    """From the IP header on. Some have options, are fragments, or end between two fields."""
    words = random.choice([5, 5, 5, 6, 15])
    header = bytearray(random.randbytes(4 * words))
    header[0] = 0x40 + words
    header[6:8] = random.choice([0, 0, 0, 0x4000, 0x2000, 1, 0x2100]).to_bytes(2)
    header[8:10] = random.choice([0, 1, 6, 7, 64]), random.choice([1, 6, 6, 17, 17, 47])
    header[12:20] = b"".join(random.choice(ADDRESSES).to_bytes(4) for _ in range(2))
    ports = b"".join(random.choice(NUMBERS).to_bytes(2) for _ in range(2))
    body = ports + bytes(9) + bytes([random.choice([0, 1, 6, 17, 18])]) + bytes(6)
    return bytes(header) + body[: random.choice([0, 2, 4, 13, 14, 20, 20, 20, 20])]


def random_pattern(random):
    clauses = []
    for _ in range(random.randint(1, 3)):
        offset, size = random.randrange(8), random.choice([1, 1, 1, 2, 3, 6])
        value = "".join(random.choices("01?", k=2 * size - 1)) + random.choice("01")
        clauses.append(("!" * (random.random() < 0.2), offset, value))

    def holds(packet):
        return all(
            bool(re.match(value.replace("?", "."), packet[offset:].hex())) != bool(denied)
            for denied, offset, value in clauses
        )

    return " ".join(f"{denied}{offset}/{value}" for denied, offset, value in clauses), holds


def first_matches(meanings, packets):
    return [next((n for n, holds in enumerate(meanings) if holds(p)), None) for p in packets]


@pytest.mark.parametrize("seed", range(8))
def test_random_expressions(sort, form, seed):
    random = Random(seed)
    texts, meanings = zip(*(random_expression(random, 2) for _ in range(6)), strict=True)
    packets = [random_packet(random) for _ in range(1000)]
    element = f"IPClassifier({', '.join(texts)})"
    assert sort(element, len(texts), packets) == first_matches(meanings, packets)


@pytest.mark.parametrize("seed", range(4))
def test_random_patterns(sort, form, seed):
    random = Random(seed)
    texts, meanings = zip(*(random_pattern(random) for _ in range(12)), strict=True)
    packets = [bytes(random.choices(b"\0\1\x10\x11", k=random.randint(1, 14))) for _ in range(1000)]
    element = f"Classifier({', '.join(texts)})"
    assert sort(element, len(texts), packets) == first_matches(meanings, packets)


def test_ten_thousand_rules(sort):
    def holds(rule, packet):
        ports = [number_at(packet, offset, 2) for offset in (20, 22)]
        return (
            number_at(packet, 16, 4) in rule.destination
            and number_at(packet, 12, 4) in rule.source
            and {1: "icmp", 6: "tcp", 17: "udp"}[packet[9]] == rule.protocol
            and ports[0] in rule.source_ports
            and ports[1] in rule.destination_ports
        )

    known = generated._rules(10_000, 0)
    packets = [frame[14:] for frame in generated.frames(200, 10_000)]
    allowed = [next((rule.allow for rule in known if holds(rule, p)), False) for p in packets]
    outputs = sort(f"IPFilter({generated.rule_text(10_000)})", 1, packets)
    assert [output == 0 for output in outputs] == allowed
    assert 50 < sum(allowed) < 150


def test_alternatives_do_not_multiply(sort):
    rule = " ".join(f"(ip[{n % 4}:2] != {n} or ip id != {n})" for n in range(255))
    assert sort(f"IPClassifier({rule} ttl 3, {rule})", 2, [WEB, PACKETS["dns"]]) == [0, 1]


def test_the_largest_list_fits_the_budget_even_if_the_index_cannot_help(sort):
    """Each rule is a candidate twice, and fails only at the last of its tests."""

    def rule(n):
        late = " ".join(f"ip[{2 * at}:2] != 9" for at in range(more))
        return f"deny (ip[{20 + n % 16}:2] < {65000 + n % 2 * 300} or id < 2) {late} not id != 9"

    more = rules.MAX_TESTS // rules.MAX_RULES - 3
    element = f"IPFilter({', '.join(map(rule, range(rules.MAX_RULES - 1)))}, allow)"
    assert sort(element, 1, [WEB]) == [0]


# ---- Mistakes ----


@pytest.mark.parametrize(
    ("element", "column", "message"),
    [
        ("IPFilter(alow tcp)", 10, "did you mean allow?"),
        ("IPFilter(1 tcp)", 10, "output 1 is not connected"),
        ("IPFilter(allow dst port wwww)", 25, "did you mean www?"),
        ("IPFilter(allow dst prot 80)", 20, "did you mean p"),
        ("IPFilter(allow src servre)", 20, "did you mean server?"),
        ("IPClassifier(port 65536)", 19, "a number from 0 to 65535"),
        ("IPClassifier(net 10.0.0.0/33)", 18, "is not an IP address or network"),
        ("IPClassifier(host home)", 19, "a network, not a host"),
        ("IPClassifier(ether host 2:0:0:0:0:1)", 14, "ether is not supported"),
        ("IPClassifier(tcp and)", 21, "ends too early"),
        ("IPClassifier(tcp or or udp)", 21, "or cannot stand here"),
        ("IPClassifier(tcp udp)", 18, "both tcp and udp"),
        ("IPClassifier(icmp port 1)", 14, "icmp has no port"),
        ("IPClassifier(tcp 80)", 18, "as in port 80"),
        ("IPClassifier(echo)", 14, "port echo or icmp type echo"),
        ("IPClassifier(ip ttl)", 17, "ttl needs a value"),
        ("IPClassifier(ip[0:5] 1)", 16, "LEN from 1 to 4"),
        ("IPClassifier(host > 1.2.3.4)", 14, "== or !="),
        (f"IPClassifier({'!' * 200}tcp)", 14, "nested past the limit"),
        (f"IPClassifier({'true ? tcp : ' * 200}tcp)", 14, "nested past the limit"),
        (f"IPClassifier({'syn ' * 5000})", 14, "longer than the limit"),
        (f"IPFilter({'deny,' * 40_000})", 1, "at most 16384 rules"),
        ("IPClassifier(tcp, udp)", 1, "2 patterns and 1 outputs"),
        ("Classifier(12/0800 14/450)", 20, "odd number"),
        ("Classifier(12/0800%ff)", 12, "as long as its value"),
        ("Classifier(tcp)", 12, "OFFSET/HEX"),
        ("Classifier(70000/00)", 12, "past the longest packet"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_with_its_place(element, column, message):
    with pytest.raises(unibpf.Error, match=f"<text>:2:{column}: .*{re.escape(message)}"):
        unibpf.Configuration(f"{NAMES} Idle ->\n{element} -> Discard")


def test_too_many_tests_are_refused(monkeypatch):
    monkeypatch.setattr(rules, "MAX_TESTS", 3)
    with pytest.raises(unibpf.Error, match=r":2:1: .*limit of 3 tests"):
        unibpf.Configuration("Idle -> IPFilter(deny syn,\nallow udp) -> Discard")

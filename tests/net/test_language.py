"""Click's language, and the mistakes that people make in it."""

import codecs
import random

import pytest

import unibpf
from unibpf import Configuration


def links(text, **parameters):
    nodes = Configuration(text, parameters).nodes
    return sorted(
        f"{node.name}[{number}] [{port}]{to.name}"
        for node in nodes
        for number, (to, port) in enumerate(node.outputs)
    )


def data(text, **parameters):
    (source,) = (n for n in Configuration(text, parameters).nodes if n.kind == "InfiniteSource")
    return source.settings["DATA"]


def test_named_anonymous_and_inline_declarations():
    text = "a :: Idle; a -> Strip(14) -> c :: Counter -> late  late :: Discard"
    assert links(text) == ["Strip@4[0] [0]c", "a[0] [0]Strip@4", "c[0] [0]late"]


def test_an_anonymous_element_takes_no_name_that_is_declared():
    assert links("Discard@3 :: Idle; Idle -> Discard") == ["Idle@2[0] [0]Discard@4"]


@pytest.mark.parametrize(
    "wiring",
    [
        "t[0] -> [0]a; t[1] -> b",
        "t => a, b",
        "t[0, 1] => a, b",
        "t[1, 0] => b, a",
        "t[0,] => [0]a, [0]b",
        "t[1], t[0] => b, a",
    ],
)
def test_ports_and_port_lists(wiring):
    found = links(f"i :: Idle -> t :: Tee; a, b :: Discard; {wiring}")
    assert found == ["i[0] [0]t", "t[0] [0]a", "t[1] [0]b"]


def test_fan_in_and_a_cycle():
    text = "a, b :: Idle; a, b -> p :: PaintTee(1) -> d :: Discard; p[1] -> p"
    assert links(text) == ["a[0] [0]p", "b[0] [0]p", "p[0] [0]d", "p[1] [0]p"]


def test_compound_classes():
    text = """
        elementclass Pass { input -> output }
        elementclass Cross { $n, COLOR $color = 7 |
            input[0] -> s :: Strip($n) -> [1]output;
            input[1] -> Pass -> p :: Paint($color) -> output;
        }
        elementclass Alias Cross;
        i :: Idle => [0, 1] x :: Alias(3) => a :: Discard, b :: Discard;
    """
    assert links(text) == ["i[0] [0]x/s", "i[1] [0]x/p", "x/p[0] [0]a", "x/s[0] [0]b"]
    nodes = {node.name: node.settings for node in Configuration(text).nodes}
    assert (nodes["x/s"], nodes["x/p"]) == ({"LENGTH": 3}, {"COLOR": 7})


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("plain", b"plain"),
        (r'"a, (b\n\x41\101\"" // a comment, (with these', b'a, (b\nAA"'),
        (r"'\n $x' /* ) */", rb"\n $x"),
        (r"\<00 ff /* é */ 1b>", b"\x00\xff\x1b"),
        (r'"\<41>$x${x}${y-z}"', b"A11z"),
        ("DATA é, LENGTH 5", "éé".encode() + b"\xc3"),
        ("$MAC1", b"52:54:00:55:42:01"),
    ],
)
def test_quotes_comments_and_variables(written, meant):
    assert data(f"define($x 1); InfiniteSource({written}\n) -> Discard") == meant


def test_a_parameter_that_is_never_used_is_a_mistake():
    with pytest.raises(unibpf.Error, match=r"has no \$PROT; did you mean PORT"):
        Configuration("define($PORT 1) Idle -> Discard", {"PROT": 2})


def test_a_parameter_overrides_a_define():
    text = "define($a 1, $b $a$a) InfiniteSource($b) -> Discard"
    assert (data(text), data(text, a=2), data(text, b=True)) == (b"11", b"22", b"true")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("latin-1"),
    ],
)
def test_a_file_as_editors_save_it(tmp_path, save):
    text = "// café\nIdle -> Strip(1 // é\n) -> Discard;\nIdle -> Stripp(2) -> Discard\n"
    (path := tmp_path / "a.click").write_bytes(save(text))
    with pytest.raises(unibpf.Error, match=r"a.click:4:9: .* did you mean Strip\?"):
        Configuration.read(path)
    path.write_bytes(save(text.replace("Stripp", "Strip")))
    assert [n.settings for n in Configuration.read(path).nodes if n.kind == "Strip"] in (
        [{"LENGTH": 1}, {"LENGTH": 2}],
        [{"LENGTH": 2}, {"LENGTH": 1}],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Idle -> Dicsard", "1:9: there is no element or class Dicsard; did you mean Discard?"),
        (
            "sink :: Discard;\nIdle -> snik",
            "2:9: there is no element or class snik; did you mean sink",
        ),
        (
            "Idle -> Print(a,\n  MAXLENGHT 3) -> Discard",
            "2:3: Print does not take MAXLENGHT; did you",
        ),
        ("Idle -> Strip(many) -> Discard", "1:15: Strip: LENGTH must be a number from 0 to 65534"),
        ("Idle -> Strip -> Discard", "1:9: Strip needs its argument LENGTH"),
        ("Idle -> Strip(1, 2) -> Discard", "1:18: Strip takes no more arguments"),
        ("Idle -> Strip($n) -> Discard", "1:15: $n has no value; give it as n=VALUE"),
        ("Idle -> s :: Strip(1)", "1:9: output 0 of s is not connected"),
        ("Idle -> s :: Strip(1) [1] -> Discard", "1:27: s has no output 1"),
        ("Idle -> s :: Null; s -> Discard; s -> Discard", "connected twice: use a Tee"),
        ("FromDevice -> Null -> PullTee -> Discard", "put a Queue between them"),
        ("Idle -> Queue -> Tee -> Discard", "pull output 0 of Queue@2 meets push input 0 of Tee@3"),
        ("a :: Idle; a :: Idle", "1:12: a is declared twice"),
        ("Idle -> Strip(1 -> Discard", "1:14: this ( is never closed"),
        ("elementclass A { input -> output", "1:33: a { is never closed"),
        ("Idle /* -> Discard", "1:6: this comment is never closed"),
        ('Idle -> Print("a) -> Discard', "1:14: this ( is never closed, or a quotation"),
        ("Idle -> -> Discard", "1:9: '->' cannot come here; try a name"),
        ("Idle ->", "the end of the file cannot come here"),
        ("Idle -> Tee[0,1] => Discard, Discard, Discard", "=> has 2 outputs, and 3 inputs"),
        ("Idle -> {input[1] -> output} -> Discard", "is connected on only one side"),
        ("elementclass A {$x | input -> output} Idle -> A -> Discard", "needs an argument for $x"),
        ("elementclass A { input -> A -> output } Idle -> A -> Discard", "no element or class A"),
        (
            "Idle -> " + "{input -> " * 40 + "output" + "} -> output" * 39 + "} -> Discard",
            "32 deep",
        ),
        ("Idle" + " -> Null" * 5000 + " -> Discard", "at most 4096 elements"),
        ("define($a " + "x" * 5000 + ", $b " + "$a" * 5000 + ")", "limit of 16 MiB"),
        ("Idle -> Queue(300000) -> Discard", "at most 262144 packets"),
        ("FromDevice(8) -> Discard", "has 8 devices"),
        (f"FromDevice({'9' * 5000}) -> Discard", "name has at most 255 characters"),
        ("a/b :: Idle; a :: {b :: Idle}", "1:20: a/b is declared twice"),
        ("// nothing", "has no elements"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_placed_and_named(text, message):
    with pytest.raises(unibpf.Error) as caught:
        Configuration(text)
    assert message in str(caught.value)


def test_a_damaged_text_never_gives_a_traceback():
    text = """define($n 2) elementclass A { $x, K $k = 1 | input -> t :: Tee($n) => Paint($x),
        [0]output; } AddressInfo(a 1.2.3.4/8 0:1:2:3:4:5) DriverManager(wait 1s, print q.length)
        InfiniteSource("a\\<00>", LIMIT 1) -> A(1) -> q :: Queue -> ToDevice(eth0); /* c */"""
    text = text.replace("=> Paint($x),", "=> {input -> Paint($x) -> Discard},")
    Configuration(text)
    chance, refused = random.Random(1), 0
    for _ in range(1500):
        at, other = chance.randrange(len(text)), chance.randrange(len(text))
        try:
            Configuration(
                text[:at]
                + text[other : other + chance.randrange(4)]
                + text[at + chance.randrange(4) :]
            )
        except unibpf.Error:
            refused += 1
    assert 500 < refused < 1500

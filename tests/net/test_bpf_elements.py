"""The elements that run a program."""

import pytest

import unibpf

NET = "tests/programs/net.c"


def frame(*first):
    return bytes(first).ljust(60, b".")


def test_a_filter_passes_only_what_it_is_told_to(guest, engine):
    text = f"FromDevice -> f :: BPFilter(ID 7, FILE {NET}, FUNCTION obey, SET mark=9) -> ToDevice"
    pipeline = guest.load_pipeline(unibpf.Configuration(text))
    element = pipeline[7].replace(NET, "obey", engine=engine, settings={"mark": 9})
    assert pipeline.process(frame(n) for n in (0, 1, 2, 3, 255, 2)) == [frame(2, 0, 9)] * 2
    assert element.counters.drops == {
        "the program aborted": 1,
        "filtered": 1,
        "the program's result has no meaning": 1,
        "the program faulted": 1,
    }
    assert element.faulted == [frame(255, 0, 9)]
    assert (element.status.faults, element.globals["seen"]) == (1, 6)
    assert isinstance(element, unibpf.Extension)
    assert guest.extensions == [element] == [pipeline["f"]]


def test_a_classifier_knows_its_input(click):
    pipeline = click(f"""c :: BPFClassifier({NET}, FUNCTION obey, JIT false);
        FromDevice(0), FromDevice(1) => c => ToDevice(0), ToDevice(1)""")
    assert pipeline.process([frame(0), frame(1), frame(2)], 1, 1) == [frame(1, 1, 0)]
    assert pipeline.process([frame(0)], 0, 0) == [frame(0, 1, 0), frame(0, 0, 0)]
    assert (pipeline["c"].counters.drops, pipeline["c"].engine) == ({"no such output": 1}, "interp")


def test_xdp_passes_and_transmits(click):
    pipeline = click(
        f"FromDevice -> x :: XDP({NET}, FUNCTION obey_xdp) => ToDevice(1), ToDevice(0)"
    )
    assert pipeline.process([frame(n) for n in range(5)]) == [frame(3, 0)]
    assert [packet.data for packet in pipeline.collect(1)] == [frame(2, 0)]
    assert sum(pipeline["x"].counters.drops.values()) == 3


@pytest.mark.parametrize("verified", [True, False])
def test_a_rewriter_resizes_within_its_buffer(click, tmp_path, verified):
    unibpf.sign(NET, "resize", verify=verified).save(tmp_path / "resize.sig")
    text = f"FromDevice -> r :: BPFRewriter(FILE x, SIGNATURE {tmp_path}/resize.sig) -> ToDevice"
    pipeline = click(text, allow_unverified=True)
    grown, cut = frame(2, 1), frame(255, 255)
    assert pipeline.process([grown, cut, frame(127, 0), frame(0, 127)]) == [
        bytes(8) + grown + bytes(16),
        cut[4:-16],
    ]
    assert sum(pipeline["r"].counters.drops.values()) == 2


@pytest.mark.parametrize("verified", [True, False])
def test_a_program_that_skips_past_its_packet_finds_zeros(click, tmp_path, verified):
    unibpf.sign(NET, "resize", verify=verified).save(tmp_path / "resize")
    text = f"""FromDevice(1) -> Discard;
        FromDevice(0) -> BPFRewriter({tmp_path}/resize) -> Unstrip(400) -> ToDevice"""
    pipeline, skipping = click(text, allow_unverified=True), frame(256 - 100, 25)
    pipeline.feed([b"secret" * 200] * 100, 1)
    assert pipeline.process([skipping]) == [skipping + bytes(400)]


def test_the_last_faults_are_kept(click):
    pipeline = click(
        f"FromDevice -> BPFFilter(ID 1, FILE {NET}, FUNCTION obey) -> Discard", budget=99
    )
    pipeline.feed(frame(255, 0, 0, n) for n in range(200))
    assert [packet[3] for packet in pipeline[1].faulted] == [196, 197, 198, 199]


def test_elements_share_no_state(click):
    one = f"BPFFilter({NET}, FUNCTION obey)"
    pipeline = click(f"FromDevice -> a :: {one} -> b :: {one} -> Discard")
    pipeline.feed([frame(1), frame(2)])
    assert [pipeline[name].globals["seen"] for name in "ab"] == [2, 1]


def test_an_element_cannot_be_unloaded_or_left_unverified(click):
    element = click(
        f"Idle -> BPFFilter(ID 1, FILE {NET}, FUNCTION obey) -> Idle", allow_unverified=True
    )[1]
    with pytest.raises(unibpf.Error, match="can be replaced, not unloaded"):
        element.unload()
    with pytest.raises(unibpf.Error, match="cannot join the pipeline's box"):
        element.replace(NET, "obey", verify=False)
    assert element.run(frame(5), repeat=3_000_000).value == 5


@pytest.mark.parametrize(
    ("element", "cause"),
    [
        ("BPFFilter(absent.c)", "<text>:1:60: f: cannot read absent.c"),
        (
            f"BPFFilter({NET}, FUNCTION obey_xdp)",
            "f: BPFFilter takes a program of the type bpffilter",
        ),
        (
            "BPFFilter(programs/security/out_of_bounds.c)",
            "f, at <text>:1: it may read past the end",
        ),
    ],
)
def test_a_pipeline_that_cannot_start_leaves_nothing(here, element, cause):
    first = f"Idle -> BPFFilter({NET}, FUNCTION obey) ->"
    with pytest.raises(unibpf.Error) as caught:
        here.load_pipeline(unibpf.Configuration(f"{first:59}f :: {element} -> Discard"))
    assert cause in str(caught.value)
    assert here.extensions == []
    assert len(here.load_pipeline(unibpf.Configuration(f"{first} Discard"))) == 3

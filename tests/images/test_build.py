"""`image analyze` and `image build`."""

import json
import os
import shlex
import shutil
import time
from datetime import timedelta
from pathlib import Path

import pytest

import unibpf
from tests.support import HASH, HELLO, WORDS, cli, eventually, fetch
from unibpf import Configuration, Denied, Error, HostCable, Key, images
from unibpf.guests.image import Image
from unibpf.guests.machine import Machine
from unibpf.images.needs import KINDS
from unibpf.net import bundle as pipelines
from unibpf.toolchain.bundle import Claims
from unibpf.toolchain.prevail import Prevail

FIREWALL = "programs/net/chain/firewall.click"
PROBE = "programs/probes/count.c"
ARCHITECTURES = pytest.mark.parametrize("arch", ["x86_64", "aarch64"])


def udp(port):
    from scapy.layers.inet import IP, UDP, Ether

    ethernet = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
    return bytes(ethernet / IP(src="10.0.0.1", dst="10.0.0.2") / UDP(dport=port))


@pytest.fixture
def image(tmp_path):
    return tmp_path / "image"


def test_what_a_firewall_needs():
    needs = images.analyze(pipeline=FIREWALL)
    assert list(needs["engines"]) == ["native"]
    assert needs["helpers"] == {"bpf_map_lookup_elem": ["filter"]}  # though it is inlined
    assert needs["map types"]["hash"] == ["filter"]
    assert {"BPFFilter", "IPClassifier", "Control"} <= needs["elements"].keys()
    assert needs["drivers"]["virtio-9p"] == ["Control"]
    assert needs.left_out("features") == ["httpd", "probes"]


def test_a_signed_pipeline_needs_the_same(tmp_path):
    assert cli("net", "sign", FIREWALL, "-o", tmp_path / "signed").returncode == 0
    signed, source = (images.analyze(pipeline=each) for each in (tmp_path / "signed", FIREWALL))
    assert signed.as_dict() == source.as_dict()


def test_the_report_as_text_json_and_graph(tmp_path):
    graph = tmp_path / "needs.svg"
    assert "helpers: 0 of " in cli("image", "analyze", HASH, "--graph", graph).stdout
    assert ">executable<" in graph.read_text()
    facts = json.loads(cli("image", "analyze", HASH, "--engine", "jit", "--json").stdout)
    assert list(facts["needs"]["engines"]) == ["jit"]
    assert facts["left_out"]["engines"] == ["interp", "native"]


def test_every_part_of_the_runtime_is_found(here):
    needs = images.analyze(keep=["*"])
    assert set(needs["helpers"]) >= {each.name for each in here.spec.helpers}
    assert set(needs["map types"]) == set(here.spec.map_types.values())
    assert not any(map(needs.left_out, KINDS))
    from unibpf.net.classes import classes

    assert set(needs["elements"]) == {each.runs_as for each in classes().values()} - {None}


@ARCHITECTURES
def test_a_native_firewall(image, arch):
    needs = images.build(image, pipeline=FIREWALL, arch=arch)
    full, own = Image(Machine(arch=arch).path).symbols.keys(), Image(image).symbols.keys()
    gone = {"ubpf_create", "ubpf_exec_ex", "ubpf_translate_ex", "httpd_init", "tcp_input"}
    gone |= {
        "ub_probes_attach",
        "ub_on_entry",
        "ub_on_return",
        "ub_lpm_operations",
        "ub_queue_operations",
    }
    gone |= {"update_elem", "random_u32", "ub_jit_engine", "ub_interp_engine"}
    assert gone <= full
    assert not gone & own
    assert not [name for name in own if name.startswith("ubpf_") and name[-2:] != ".c"]
    assert b"IPRewriter" in Machine(arch=arch).path.read_bytes()
    assert b"IPRewriter" not in image.read_bytes()

    with (
        HostCable() as outside,
        HostCable() as inside,
        unibpf.boot(image, devices=[outside, inside], keys=[]) as guest,
    ):
        outside.send([udp(23), udp(80)])
        assert inside.receive(1) == [udp(80)]
        guest.pipeline["filter"].maps["blocked"][80] = 0
        outside.send([udp(80), udp(81)])
        assert inside.receive(1) == [udp(81)]
        guest.pipeline["filter"].replace("programs/net/port_filter.c")  # with the key inside
        assert {each.name for each in guest.spec.helpers} == set(needs["helpers"])
        assert set(guest.spec.map_types.values()) == set(needs["map types"])
        assert list(guest.spec.program_types) == ["bpffilter"]


def test_what_was_left_out_is_denied(image, c):
    clock = c("MAIN { return bpf_ktime_get_ns(); }")
    table = c("MAP(m, HASH, 4, int, int); MAIN { int k = 0; return !bpf_map_lookup_elem(&m, &k); }")
    images.build(image, HASH, keep=["bpf_map_*"])
    assert not {"unibpf_poll", "virtio_net_open", "share_open"} & Image(image).symbols.keys()
    with unibpf.boot(image) as guest:
        assert guest.extensions[0].run(b"Hello").value == HELLO
        with pytest.raises(Denied, match="helper"):
            guest.load(clock)
        with pytest.raises(Error, match="type"):
            guest.load(table)
        with pytest.raises(Error, match="a helper that this guest does not have"):
            guest.load(unibpf.sign(clock))
        with pytest.raises(Error, match="which this guest does not have"):
            guest.load(unibpf.sign(table))
        with pytest.raises(Error, match=r"^this guest has no engine jit; it has: native$"):
            guest.load(HASH, engine="jit")
        assert guest.load(HASH).run(b"Hello").value == HELLO


@pytest.mark.parametrize("engine", ["jit", "interp"])
def test_other_engines_and_programs_for_later(image, engine):
    images.build(image, HASH, later=[WORDS], engine=engine)
    with unibpf.boot(image) as guest:
        (loaded,) = guest.extensions
        assert (loaded.engine, loaded.run(b"Hello").value) == (engine, HELLO)
        assert guest.load(WORDS, engine=engine).run(b"word", repeat=3).value == 3


@ARCHITECTURES
def test_a_hook_is_attached_at_boot_and_a_probe_later(image, c, arch):
    hooks = {"allow_file": c("MAIN { return 0; }")}
    images.build(image, PROBE, app="httpd", hooks=hooks, arch=arch)
    with unibpf.boot(image) as guest:
        assert fetch(guest) == 403
        probe, refuser = guest.extensions
        refuser.unload()
        probe.attach("fs_open")
        assert fetch(guest) == 200
        assert probe.status.runs == 1


def test_the_same_inputs_give_the_same_bytes(tmp_path):
    def build(name):
        folder = Path(shutil.copytree("programs/net", tmp_path / name / "net")).parent
        shutil.copy(HASH, folder)
        words = [folder / "hash.c", "--pipeline", folder / "net/chain/firewall.click"]
        words += ["--app", "httpd", "--with", "probes", "-o", "image"]
        assert cli("image", "build", *words, cwd=folder).stderr == ""
        return (folder / "image").read_bytes()

    first, second = build("here"), int(time.time())
    eventually(lambda: int(time.time()) > second)
    assert build("somewhere/else") == first
    assert str(Path(unibpf.__file__).parent).encode() not in first


@pytest.mark.parametrize("what", ["program", "pipeline"])
def test_a_bundle_that_was_changed_in_the_image_ends_the_boot(image, what):
    pipeline = Configuration("marked :: FromDevice -> Discard")
    images.build(image, HASH, pipeline=pipeline)
    mark = {"program": b'"hash.c"', "pipeline": b'"marked"'}[what]
    image.write_bytes(image.read_bytes().replace(mark, mark.upper()))
    with pytest.raises(Error, match=f"(?s){what} in the image cannot be loaded.*signature"):
        unibpf.boot(image)


def test_bundles_need_no_private_key(image, tmp_path):
    key = Key.create(tmp_path / "key")
    bundle = unibpf.sign(HASH, key=key)
    images.build(image, bundle, key=tmp_path / "missing", keys=[tmp_path / "key.pub"])
    assert bytes(bundle) in image.read_bytes()
    with unibpf.boot(image, keys=[]) as guest:
        assert guest.extensions[0].run(b"Hello").value == HELLO
        with pytest.raises(Error, match="does not trust"):
            guest.load(HASH)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keys": []}, "would refuse hash: this guest trusts no key"),
        ({"keep": ["bpf_map_lookup"]}, "did you mean bpf_map_lookup_elem"),
        ({"budget": 0}, "budget must be from 1"),
        ({"keep": "jit"}, "keep is a list"),
        ({"without": ["native"]}, "can be left out, not native"),
        ({"app": "httpd", "without": ["pci", "mmio"]}, "virtio-net needs mmio or pci"),
        ({"hooks": {"allow_file": HASH}}, "no hook allow_file"),
        ({"app": "httpd", "hooks": {"open": HASH}}, "no hook open; httpd has: allow_file"),
        ({"app": "httpd", "hooks": {"allow_file": PROBE}}, "type executable, not tracer"),
        ({"app": "nginx"}, "no app nginx"),
        ({"later": ["programs/security/out_of_bounds.c"]}, "out_of_bounds.c"),
        ({"pipelines": FIREWALL}, "did you mean pipeline"),
    ],
)
def test_refusals_leave_no_file(image, options, cause):
    with pytest.raises(Error, match=cause):
        images.build(image, HASH, **options)
    assert not image.exists()


def test_a_bundle_that_could_not_boot_is_refused(image):
    past = {"not_before": timedelta(days=-2), "not_after": timedelta(days=-1)}
    for options, cause in [
        ({"verify": False}, "without allow_unverified"),
        ({"architectures": ["x86_64"]}, "no native code for aarch64"),
        (past, r"expired \d+ seconds ago"),
        ({"not_before": timedelta(days=1)}, "not valid for another"),
    ]:
        bundle = unibpf.sign(HASH, **{"architectures": ["aarch64"]} | options)
        with pytest.raises(Error, match=cause):
            images.build(image, bundle, arch="aarch64")


def test_what_only_the_guests_own_checks_find(image, here, tmp_path):
    with pytest.raises(Error, match="cannot have the privileged type tracer"):
        images.build(image, unibpf.sign(PROBE, verify=False), allow_unverified=True)

    configuration, signed = Configuration("FromDevice -> Discard"), tmp_path / "signed"
    key = Key()
    signed.write_bytes(pipelines.sign(configuration, here.spec, key, Claims(here.spec.abi + 1)))
    for keys, cause in [(None, "does not trust"), ([key], "made for ABI")]:
        with pytest.raises(Error, match=f"would refuse the pipeline: .*{cause}"):
            images.build(image, pipeline=signed, keys=keys)

    isolated = unibpf.sign(HASH, isolation="hardware")
    with pytest.raises(Error, match="only the engine native has hardware isolation"):
        images.build(image, isolated, engine="jit")
    images.build(image, isolated)  # whatever this CPU has
    assert bytes(isolated) in image.read_bytes()


def test_a_second_analysis_verifies_nothing(monkeypatch):
    first = images.analyze(HASH).as_dict()
    monkeypatch.delattr(Prevail, "verify")
    assert images.analyze(HASH).as_dict() == first


def test_an_output_that_cannot_be_looked_at(tmp_path):
    with pytest.raises(Error, match=r"cannot write .*too long"):
        images.build(tmp_path / ("x" * 300))


def test_an_image_for_export_only_is_not_booted(image):
    images.build(image, without=["mmio"])
    assert not {"virtio_mmio", "virtio_console_open"} & Image(image).symbols.keys()
    with pytest.raises(Error, match="can only be exported"):
        unibpf.boot(image)


def test_only_an_image_is_overwritten(image):
    images.build(image)
    images.build(image, HASH)
    image.write_text("notes")
    with pytest.raises(Error, match="is not an image"):
        images.build(image, HASH)
    assert image.read_text() == "notes"


def test_bundles_up_to_the_limit(image, c):
    def holding(kib):
        return c(f"char data[{kib} << 10] = {{7}}; MAIN {{ return data[0]; }}")

    images.build(image, holding(1000), app="httpd", keep=["*"])
    with unibpf.boot(image) as guest:
        assert guest.extensions[0].run().value == 7
    with pytest.raises(Error, match="at most 1024 KiB"):
        images.build(image, holding(1024))


@pytest.mark.parametrize("option", ["--hook", "--param"])
def test_a_repeated_name_is_refused(option):
    done = cli("image", "analyze", option, "a=1", option, "a=2")
    assert f"{option} got a twice" in done.stderr


def test_a_program_that_names_its_file_is_the_same_in_every_folder(tmp_path):
    def build(name):
        (folder := tmp_path / name).mkdir()
        (folder / "p.c").write_text(
            "#include <unibpf/bpf.h>\n"
            'SEC("executable") int p(void *c) { bpf_printk("at %s", __FILE__); return 0; }'
        )
        images.build(folder / "image", folder / "p.c")
        return (folder / "image").read_bytes()

    assert build("here") == build("else=where")


def test_the_command_makes_no_key_that_it_does_not_need(image, tmp_path):
    (tmp_path / "bundle").write_bytes(bytes(unibpf.sign(HASH, key=Key.create(tmp_path / "key"))))
    env = os.environ | {"XDG_CONFIG_HOME": str(tmp_path / "config"), "UNIBPF_KEY": ""}
    words = [tmp_path / "bundle", "--trust", tmp_path / "key.pub", "-o", image]
    assert cli("image", "build", *words, env=env).returncode == 0
    assert not (tmp_path / "config").exists()


def test_a_trace_says_how_to_build_an_image_for_it(image):
    from unibpf.tracing.trace import Trace

    images.build(image, app="httpd")
    with unibpf.boot(image) as guest, pytest.raises(Error, match="--with probes") as refusal:
        Trace(guest, "fs_open")
    parts = shlex.split(str(refusal.value).partition("its image")[2])[1::2]
    images.build(image, app="httpd", keep=parts)
    with unibpf.boot(image) as guest:
        trace = Trace(guest, "fs_open", latency=True, log=True)
        assert (fetch(guest), trace.groups()[0].calls) == (200, 1)

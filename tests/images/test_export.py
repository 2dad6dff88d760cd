"""`image export`: its files, read by the real tools."""

import base64
import json
import shlex
import subprocess
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pytest

import unibpf
from tests.support import HASH, MACHINE, cli
from unibpf import Device, Error, Key, images
from unibpf.guests.machine import MARK, Machine
from unibpf.images import admission
from unibpf.net import bundle as pipelines
from unibpf.net.graph import Configuration, default_mac
from unibpf.toolchain.bundle import Claims
from unibpf.toolchain.keys import signing_key

FIREWALL = "programs/net/chain/firewall.click"
ODD = "<a b='c'>&amp; \"$(d)\" é"


def unpacked(out):
    """The container image's digest, manifest, configuration and files. umoci checks them all."""
    bundle = out.with_name("bundle")
    command = ["umoci", "unpack", "--rootless", "--image", f"{out}/oci:latest", bundle]
    subprocess.run(command, check=True)
    taken = json.loads((bundle / "umoci.json").read_text())["from_descriptor_path"]
    digest = taken["descriptor_walk"][0]["digest"]
    manifest = json.loads((out / "oci/blobs" / digest.replace(":", "/")).read_text())
    return digest, manifest, json.loads((bundle / "config.json").read_text()), bundle / "rootfs"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def foreign(tmp_path):
    """An image that is not the built-in guest is taken for Unikraft."""
    data = Machine(arch="x86_64").path.read_bytes().replace(MARK, MARK.upper())
    (tmp_path / "foreign").write_bytes(data)
    return MACHINE.get("image") or tmp_path / "foreign"


def test_kubevirt(out, tmp_path):
    image = tmp_path / "image"
    images.build(image, pipeline=FIREWALL, app="httpd", arch="x86_64")
    networks = ["pod", "out.side", Device("ns/inside", "02:00:00:00:00:07"), "no"]
    options = {"name": "wall", "networks": networks, "repository": "localhost:5000/team/wall"}
    vm = json.loads(images.export("kubevirt", out, image, **options).read_text())
    spec = vm["spec"]["template"]["spec"]
    boot = spec["domain"]["firmware"]["kernelBoot"]

    digest, _, _, root = unpacked(out)
    assert boot["container"]["image"] == f"localhost:5000/team/wall@{digest}"
    kernel = root / boot["container"]["kernelPath"].lstrip("/")
    assert kernel.read_bytes() == image.read_bytes()
    assert kernel.stat().st_mode & 0o004  # KubeVirt's QEMU is not root
    assert "unibpf.key" not in boot["kernelArgs"]  # the image has its own
    assert "pipeline.cards=-012" in boot["kernelArgs"]
    assert spec["networks"][1]["multus"]["networkName"] == "out.side"
    assert spec["domain"]["devices"]["interfaces"][2]["macAddress"] == "02:00:00:00:00:07"
    assert json.loads(images.export("kubevirt", tmp_path / "b", image, **options).read_text()) == vm


def test_urunc(out, foreign):
    key = Key()
    path = images.export("urunc", out, foreign, keys=[key], command_line="-c a.conf", initrd=HASH)
    digest, manifest, config, root = unpacked(out)
    assert json.loads(path.read_text())["spec"]["containers"][0]["image"].endswith(digest)
    assert json.loads((root / "urunc.json").read_text()) == manifest["annotations"]
    facts = {
        name.removeprefix("com.urunc.unikernel."): base64.b64decode(value).decode()
        for name, value in manifest["annotations"].items()
    }
    assert (facts["unikernelType"], facts["hypervisor"]) == ("unikraft", "qemu")
    assert all((root / facts[each].lstrip("/")).is_file() for each in ("binary", "initrd"))
    assert config["process"]["args"] == [f"unibpf.key={key.public.hex()} unibpf.uart", "-c a.conf"]


def test_names_stay_text_in_xml_and_commands(tmp_path):
    words = ["--name", ODD, "--network", ODD, "--network", "bridge:br0", "--network", "tap:tap0"]
    out = tmp_path / ODD
    done = cli("image", "export", "--format=libvirt", "--out", out, *words, "--command-line", ODD)
    domain = ElementTree.parse(out / "domain.xml")
    assert domain.findtext("name") == domain.find(".//source").get("network") == ODD
    assert domain.findtext("os/cmdline").endswith(f"pipeline.cards=012 {ODD}")
    assert domain.findtext("os/kernel") == str(out / "kernel")
    start, shell = map(shlex.split, done.stdout.splitlines()[1:])
    assert start[-1] == str(out / "domain.xml")
    assert shlex.split(shell[-1])[-1] == ODD


@pytest.mark.parametrize(
    ("format", "options", "cause"),
    [
        ("docker", {}, "no format docker"),
        ("libvirt", {"name": "a\nb"}, "printable"),
        ("libvirt", {"name": "a/b"}, "no / in a name"),
        ("libvirt", {"command_line": "\x1b"}, "printable"),
        ("libvirt", {"app": "httpd"}, "a network for each of: httpd"),
        (
            "libvirt",
            {"app": "httpd", "networks": [Device("a", default_mac(0))]},
            "52:54:00:12:34:56",
        ),
        ("libvirt", {"app": "nginx", "image": Machine().path}, "has no app nginx"),
        ("libvirt", {"keys": [Key()] * 17}, "at most 16 keys"),
        ("libvirt", {"memory": 3000}, "from 8 to 2048"),
        ("libvirt", {"memory": 1}, "from 8 to 2048"),
        ("libvirt", {"image": "/bin/true"}, "does not hold UniBPF's runtime"),
        ("urunc", {"image": "/bin/true"}, "does not hold UniBPF's runtime"),
        ("libvirt", {"networks": ["bridge:"]}, "lacks the name of a bridge"),
        ("libvirt", {"networks": ["a", Device("b", default_mac(0))]}, "two cards have the MAC"),
        ("kubevirt", {"arch": "x86_64", "networks": ['Bad Name"']}, "a network in KubeVirt is"),
        ("libvirt", {"networks": ["a"] * 9}, "has 8 devices"),
        ("kubevirt", {"arch": "x86_64", "name": ODD}, "lower-case"),
        ("kubevirt", {"arch": "x86_64", "repository": "a/b:tag"}, "with no tag"),
        ("kubevirt", {"arch": "aarch64"}, "only through UEFI"),
        ("urunc", {}, "runs Unikraft images"),
    ],
)
def test_refusals_write_nothing(out, format, options, cause):
    with pytest.raises(Error, match=cause):
        images.export(format, out, **options)
    assert not out.exists()


def test_an_image_without_the_drivers_is_refused(out, tmp_path):
    images.build(tmp_path / "image", HASH, without=["uart", "pci"])
    with pytest.raises(Error, match="lacks uart"):
        images.export("libvirt", out, tmp_path / "image")


def test_a_folder_in_use_is_left_alone(tmp_path):
    (tmp_path / "kernel").write_text("mine")
    with pytest.raises(Error, match="is not empty"):
        images.export("libvirt", tmp_path)
    assert (tmp_path / "kernel").read_text() == "mine"


@pytest.mark.parametrize("size", [10, 100_000, -1])
def test_a_cut_off_image_is_refused(out, tmp_path, size):
    (tmp_path / "cut").write_bytes(Machine().path.read_bytes()[:size])
    with pytest.raises(Error, match="is cut off"):
        images.export("libvirt", out, tmp_path / "cut")
    with pytest.raises(Error, match="is cut off"):
        unibpf.boot(tmp_path / "cut")


@pytest.mark.parametrize("what", ["program", "pipeline"])
def test_an_expired_image_is_refused(out, tmp_path, here, monkeypatch, what):
    image, signed, past = tmp_path / "image", tmp_path / "signed", datetime(2020, 1, 2, tzinfo=UTC)
    programs, options = [unibpf.sign(HASH, not_after=timedelta(days=1))], {}
    if what == "program":
        programs.append(unibpf.sign(HASH, not_before=past - timedelta(days=1), not_after=past))
    else:
        claims = Claims(here.spec.abi, not_after=past)
        configuration = Configuration("FromDevice -> Discard")
        signed.write_bytes(pipelines.sign(configuration, here.spec, signing_key(None), claims))
        options["pipeline"] = signed
    with pytest.raises(Error, match=r"expired \d+ seconds ago"):
        images.build(image, *programs, **options)
    monkeypatch.setattr(admission, "check_bundles", lambda *_: None)  # as if built in time
    assert images.build(image, *programs, **options).expires == past
    with pytest.raises(Error, match="expired at 2020-01-02"):
        images.export("libvirt", out, image)


def test_an_image_that_will_expire_and_has_no_console(out, tmp_path):
    bundle, image = tmp_path / "bundle", tmp_path / "image"
    bundle.write_bytes(bytes(unibpf.sign(HASH, not_after=datetime(2100, 1, 2, tzinfo=UTC))))
    built = cli("image", "build", bundle, "--without=uart", "--without=mmio", "-o", image)
    assert "It boots until 2100-01-02" in built.stdout
    text = cli("image", "export", image, "--format=libvirt", "--out", out).stdout
    assert "virsh create" in text
    assert "unibpf shell" not in text

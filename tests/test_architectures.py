"""Choosing an architecture, and what only the arm64 guest has."""

import errno
import re
import struct
import time

import pytest
from elftools.elf.elffile import ELFFile

import unibpf
from tests.support import HASH, HELLO, ask_monitor, cli, fetch, read_memory
from unibpf import Error
from unibpf.experiments import native
from unibpf.guests.connection import ENGINES
from unibpf.guests.machine import Machine, accelerator
from unibpf.toolchain.architectures import ARCHITECTURES
from unibpf.tools import HOST

RAM = 0x40000000
ARM = Machine(arch="aarch64").path
OTHER = next(name for name in ARCHITECTURES if name != HOST)


@pytest.fixture(params=ARCHITECTURES)
def arch(request):
    return request.param


def test_the_default_is_the_images_then_the_environments_then_the_hosts(monkeypatch):
    monkeypatch.delenv("UNIBPF_ARCH", raising=False)
    assert Machine().architecture == HOST
    monkeypatch.setenv("UNIBPF_ARCH", OTHER)
    assert Machine().architecture == OTHER
    assert unibpf.sign(HASH).architectures == sorted(ARCHITECTURES)
    with unibpf.boot(Machine(arch=HOST).path) as guest:
        assert guest.spec.architecture == HOST


def test_another_architecture_is_emulated():
    assert accelerator(OTHER) == "tcg"


def test_the_command_line_chooses_too():
    done = cli("shell", "--arch", "arm64", stdin="bpf-helper-info\n")
    assert re.search("bpf-abi-info=.*,aarch64", done.stdout)
    done = cli("run", HASH, "--local", "--arch", "arm64")
    assert "--arch applies to a new VM" in done.stderr


def test_a_wrong_architecture(tmp_path):
    with pytest.raises(Error, match="there is no architecture mips; there are: x86_64, aarch64"):
        unibpf.boot(arch="mips")
    with pytest.raises(Error, match="is an image for aarch64, not for x86_64"):
        unibpf.boot(ARM, arch="x86_64")
    data, image = ARM.read_bytes(), tmp_path / "image"
    image.write_bytes(data[:18] + b"\xf3\0" + data[20:])
    with pytest.raises(Error, match="for neither x86_64 nor aarch64"):
        unibpf.boot(image)
    image.write_bytes(data.replace(b".unibpf_settings", b".something_other"))
    with pytest.raises(Error, match="only the built-in guest can boot"):
        unibpf.boot(image)


def test_one_bundle_runs_on_both(arch):
    bundle = unibpf.sign(HASH, architectures=list(ARCHITECTURES))
    with unibpf.boot(arch=arch) as guest:
        assert guest.spec.architecture == arch
        assert guest.load(bundle).run(b"Hello").value == HELLO


def test_each_boot_has_its_own_random_numbers_and_a_true_clock(arch, c):
    program, values = c("MAIN { return bpf_get_prandom_u32(); }"), set()
    for _ in range(3):
        with unibpf.boot(arch=arch) as guest:
            values.add(guest.load(program).run().value)
    assert len(values) == 3
    with unibpf.boot(arch=arch) as guest:
        clock = guest.load(c("MAIN { return bpf_ktime_get_ns(); }"))
        outer, first = time.monotonic(), clock.run().value
        time.sleep(0.1)
        assert 0.09 < (clock.run().value - first) / 1e9 < 1.1 * (time.monotonic() - outer)


def test_a_probe_reads_all_ram_of_the_arm64_guest_and_no_device():
    with unibpf.boot(arch="arm64", memory=3072) as guest:
        assert read_memory(guest, 2**32 - 8, 8) == bytes(8)
        for address in (2**32, RAM - 8, 0x09000000, guest.image.symbols["image_stack_guard"]):
            assert read_memory(guest, address, 8) == -errno.EFAULT


def test_jumps_in_the_longest_code_and_the_widest_offsets(asm):
    """On arm64 a conditional branch reaches 1 MiB, and an offset has 9 bits."""
    text = """
        r6 = *(u64 *)(r1 + 0); r6 += 32768; r7 = 1; r8 = 3; *(u64 *)(r6 - 32768) = -7
        again:; r8 -= 1; if r8 == 1 goto over
        .rept 16000; call 8; lock *(u64 *)(r6 - 32768) += r7; .endr
        over:; if r8 != 0 goto again
        .rept 16000; call 8; lock *(u64 *)(r6 - 32768) += r7; .endr
        last:; r7 += 1; if r7 < 5 goto last
        r0 = *(u64 *)(r6 - 32768); exit"""
    with unibpf.boot(arch="arm64", allow_unverified=True) as guest:
        ext = guest.load(asm(text), engine="jit", verify=False)
        assert ext.run().value == 3 * 16000 - 7


def test_a_fault_outside_a_box_is_reported(arch, asm):
    program = asm("r1 = 0x400000000000 ll; r0 = *(u64 *)(r1 + 0); exit")
    with unibpf.boot(arch=arch, lab=True) as guest:
        ext = guest.load(program, engine="jit", verify=False, omit=["box"])
        with pytest.raises(Error, match=r"panic: page fault at address 0x4\w{11}, in the code"):
            ext.run()


@pytest.mark.parametrize("version", [2, 3])
def test_either_interrupt_controller_wakes_the_arm64_guest(version):
    if accelerator("aarch64") == "kvm":
        pytest.skip("KVM offers only the host's own")
    options = ["-machine", f"gic-version={version}"]
    with unibpf.boot(arch="arm64", app="httpd", qemu_args=options) as guest:
        assert [fetch(guest) for _ in range(3)] == [200] * 3
        assert guest.load(HASH).run(b"Hello").value == HELLO


def leaves(ram, table, level=0):
    for (entry,) in struct.iter_unpack("<Q", ram[table - RAM :][:4096]):
        if entry & 3 == 3 and level < 3:
            yield from leaves(ram, entry & 0xFFFFFFFFF000, level + 1)
        elif entry & 1:
            yield entry


@pytest.mark.security
def test_no_page_on_arm64_is_writable_and_executable_or_open_to_el0(tmp_path):
    at_el0, read_only, not_executable, not_executable_at_el0 = 1 << 6, 1 << 7, 1 << 53, 1 << 54
    options = ["-monitor", f"unix:{tmp_path}/monitor,server=on,wait=off"]
    with unibpf.boot(arch="arm64", memory=16, qemu_args=options) as guest:
        for engine in ENGINES:
            guest.load(HASH, engine=engine).run()
        guest.load("programs/probes/count.c").attach("fs_open")
        ask_monitor(tmp_path / "monitor", f'pmemsave {RAM} {16 << 20} "{tmp_path}/ram"')
        symbols = guest.image.symbols
    entries = list(leaves(memoryview((tmp_path / "ram").read_bytes()), symbols["page_root"]))
    executable = [each for each in entries if not each & not_executable]
    assert len(executable) == (symbols["image_rodata"] - symbols["image_text"]) // 4096 + 3
    assert all(each & read_only for each in executable)
    assert all(each & not_executable_at_el0 and not each & at_el0 for each in entries)


def vector_instructions(image):
    with image.open("rb") as file:
        text = ELFFile(file).get_section_by_name(".text").data()
    decoder = ARCHITECTURES["aarch64"].decoder()
    decoder.skipdata = True
    rows = decoder.disasm_lite(text, 0)
    return [name for _, _, name, operands in rows if re.search(r"\b[bhsdqv]\d+\b", operands)]


def test_the_arm64_guest_touches_vector_registers_only_around_an_applications_helper():
    assert vector_instructions(ARM) == []
    with_helpers = native.build("exercise_in_vm_aarch64")
    assert sorted(vector_instructions(with_helpers)) == ["ldr"] * 32 + ["str"] * 32

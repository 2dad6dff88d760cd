"""A fourth port: the runtime of a shipped guest image, on an emulated CPU that a test can steer."""

import os
import platform
import random
from typing import NamedTuple

import capstone
import unicorn
from elftools.elf.elffile import ELFFile
from unicorn import arm64_const as arm
from unicorn import x86_const as x86

from unibpf.guests.console import Console
from unibpf.guests.guest import Guest
from unibpf.guests.settings import Settings
from unibpf.tools import BUILT

PAGE = 4096
# No number that a program comes by honestly looks like one of these addresses.
STACK, STACK_TOP, MAILBOX, DONE, HEAP = (0xA5_0000_0000 + (n << 20) for n in (0, 1, 2, 4, 8))


class Cpu(NamedTuple):
    emulator: tuple
    disassembler: tuple
    pc: int
    sp: int
    link: int | None  # of a CPU that does not push its return address
    result: int
    arguments: tuple
    ret: bytes
    nop: bytes
    fence: bytes


CPUS = {
    "EM_X86_64": Cpu(
        (unicorn.UC_ARCH_X86, unicorn.UC_MODE_64),
        (capstone.CS_ARCH_X86, capstone.CS_MODE_64),
        x86.UC_X86_REG_RIP,
        x86.UC_X86_REG_RSP,
        None,
        x86.UC_X86_REG_RAX,
        (x86.UC_X86_REG_RDI, x86.UC_X86_REG_RSI, x86.UC_X86_REG_RDX),
        *map(bytes.fromhex, ("c3", "90", "0faee8")),
    ),
    "EM_AARCH64": Cpu(
        (unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM),
        (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM),
        arm.UC_ARM64_REG_PC,
        arm.UC_ARM64_REG_SP,
        arm.UC_ARM64_REG_LR,
        arm.UC_ARM64_REG_X0,
        (arm.UC_ARM64_REG_X0, arm.UC_ARM64_REG_X1, arm.UC_ARM64_REG_X2),
        *map(bytes.fromhex, ("c0035fd6", "1f2003d5", "9f3703d5df3f03d5")),
    ),
}


class Machine:
    """Nothing traps here: all that is reserved is mapped, so a wrong path never ends early."""

    def __init__(self, **settings):
        architecture = os.environ.get("UNIBPF_ARCH") or platform.machine()
        with (BUILT / f"guest-{architecture}.elf").open("rb") as file:
            self._load(ELFFile(file))
        self.uc.mem_map(STACK, HEAP - STACK)
        self.reserved, self._output, self._chance = [], b"", random.Random(1)
        self.guest_reads = 0
        for name in ("reserve", "random", "console_write", "read"):
            self._replace(name, getattr(self, f"_{name}"))
        clocks = ("monotonic_ns", "unix_seconds")  # devices at fixed places, which are not here
        for name in ("commit", "seal", "decommit", "release", "yield", *clocks):
            self._replace(name, lambda *_: 1)
        chosen = Settings(**settings)
        self.uc.mem_write(MAILBOX, chosen.command_line().encode() + b"\0")
        self._runtime = self._call("unibpf_start", MAILBOX, 0, DONE + 8)
        self.guest = Guest(Console(self, 3600), "on an emulated CPU", chosen.key)

    def _load(self, elf):
        self.cpu = CPUS[elf["e_machine"]]
        self.uc = unicorn.Uc(*self.cpu.emulator)
        self.disassembler = capstone.Cs(*self.cpu.disassembler)
        self.symbols = [
            (symbol.name, range(symbol["st_value"], symbol["st_value"] + symbol["st_size"]))
            for symbol in elf.get_section_by_name(".symtab").iter_symbols()
        ]
        self.text, self.constants = (
            range(section["sh_addr"], section["sh_addr"] + section["sh_size"])
            for section in map(elf.get_section_by_name, (".text", ".rodata"))
        )
        segments = list(elf.iter_segments("PT_LOAD"))
        start = segments[0]["p_vaddr"] & -PAGE
        self.uc.mem_map(start, -(start - segments[-1]["p_vaddr"] - segments[-1]["p_memsz"] & -PAGE))
        for segment in segments:
            self.uc.mem_write(segment["p_vaddr"], segment.data())

    def place(self, name):
        (found,) = (place for each, place in self.symbols if each == name)
        return found

    def name_at(self, address):
        return next((name for name, place in self.symbols if address in place), "generated code")

    def read(self, place):
        return bytes(self.uc.mem_read(place.start, len(place)))

    def word(self, address):
        return int.from_bytes(self.uc.mem_read(address, 8), "little")

    def instructions(self, place):
        """The address, size, mnemonic and operands of each."""
        return list(self.disassembler.disasm_lite(self.read(place), place.start))

    def return_address(self):
        """At a function's first instruction."""
        link = self.cpu.link
        return self.uc.reg_read(link) if link else self.word(self.uc.reg_read(self.cpu.sp))

    def _call(self, name, *arguments):
        for register, value in zip(self.cpu.arguments, arguments, strict=True):
            self.uc.reg_write(register, value)
        self.uc.reg_write(self.cpu.sp, STACK_TOP - (16 if self.cpu.link else 8))
        self.uc.mem_write(STACK_TOP - 8, DONE.to_bytes(8, "little"))
        if self.cpu.link:
            self.uc.reg_write(self.cpu.link, DONE)
        self.run(self.place(name).start)
        return self.uc.reg_read(self.cpu.result)

    def run(self, start):
        self.uc.emu_start(start, DONE)

    def _replace(self, name, function):
        def serve(uc, *_):
            uc.reg_write(self.cpu.result, function(*map(uc.reg_read, self.cpu.arguments)))

        start = self.place(f"unibpf_port_{name}").start
        self.uc.mem_write(start, self.cpu.ret)
        self.uc.hook_add(unicorn.UC_HOOK_CODE, serve, begin=start, end=start)

    def _reserve(self, size, *_):
        start = self.reserved[-1].stop + PAGE if self.reserved else HEAP
        self.uc.mem_map(start, size)
        self.reserved.append(range(start, start + size))
        return start

    def _random(self, *_):
        return self._chance.getrandbits(64)

    def _console_write(self, _, start, size):
        self._output += self.uc.mem_read(start, size)
        return 0

    def _read(self, *_):
        self.guest_reads += 1
        return 0

    # The rest is the console's channel.

    def send(self, data, timeout):
        self.uc.mem_write(MAILBOX, data)
        self._call("unibpf_console_input", self._runtime, MAILBOX, len(data))

    def receive(self, timeout):
        reply, self._output = self._output, b""
        if not reply:
            raise TimeoutError
        return reply

    def log(self):
        return b""

    def close(self):
        pass

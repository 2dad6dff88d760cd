"""The checker that stands between the compiler and the signature."""

import random
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

import unibpf
from tests.support import HASH, WORDS
from unibpf import _native
from unibpf.toolchain import architectures, checker, native
from unibpf.toolchain.architectures import MachineCode
from unibpf.tools import CLANG

pytestmark = pytest.mark.security

ADDRESS = "neither the box's base plus an offset, nor a slot"
LEAK = "an address of the guest"
KIND = "not allowed|may not"
LANDING = "leads to no instruction"
RETURN = "without its caller's stack and registers"
SAFE = None

# Each is followed by a clean return. `helper` and `stop` are gates; `no_gate` lies past the last.
X86_64 = {
    "mov esi, esi; mov rax, [rdi + rsi + 8]": SAFE,
    "mov eax, esi; add rax, rdi; mov [rax - 32768], rcx": SAFE,
    "push rdi; xor edi, edi; pop rbx; push 0; mov rax, [rbx]; pop rbx": RETURN,
    "push rdi; xor edi, edi; pop rax; mov rax, [rax]": SAFE,
    "sete al": LEAK,
    "tzcnt rcx, rsi; mov [rdi], rcx": SAFE,
    "tzcnt rbx, rsi; mov [rdi], rbx": LEAK,
    "tzcnt ecx, esi; mov rax, [rdi + rcx]": ADDRESS,
    "test esi, esi; sete al; movzx eax, al; mov [rdi], rax": SAFE,
    "test esi, esi; sete al; mov [rdi], rax": LEAK,
    "movzx esi, sil; shl esi, 2; add rsi, 0x30000; mov rax, [rdi + rsi]": SAFE,
    "movzx esi, sil; sub esi, 1; mov rax, [rdi + 4 * rsi]": ADDRESS,
    "movzx esi, sil; add esi, 0x7fffff80; mov rax, [rdi + 8 * rsi]": ADDRESS,
    "movzx esi, sil; add esi, -1; mov rax, [rdi + 4 * rsi]": ADDRESS,
    "mov rax, [rdi + rsi]": ADDRESS,
    "mov rax, [rsi]": ADDRESS,
    "mov rax, [0x1000]": ADDRESS,
    "mov rax, [rdi + rdx]": ADDRESS,
    "movsxd rsi, esi; mov rax, [rdi + rsi]": ADDRESS,
    "mov esi, esi; mov rax, [rdi + 8 * rsi]": ADDRESS,
    "mov si, cx; mov rax, [rdi + rsi]": ADDRESS,
    "mov rax, [rdi - 0x180000]": ADDRESS,
    "cmp rsi, 100; ja 1f; mov rax, [rdi + rsi]; 1:": ADDRESS,
    "test ecx, ecx; je 1f; mov esi, esi; 1: mov rax, [rdi + rsi]": ADDRESS,
    "1: mov rax, [rdi]; add rdi, 8; dec ecx; jne 1b": ADDRESS,
    "mov rdi, [rdi]; mov rax, [rdi]": ADDRESS,
    "add rdi, rsi; mov rax, [rdi]": ADDRESS,
    "mov edi, edi; mov rax, [rdi]": ADDRESS,
    "mov dil, 0; mov rax, [rdi]": ADDRESS,
    "test ecx, ecx; cmove rdi, rsi; mov rax, [rdi]": ADDRESS,
    "push rdi; mov [rsp + 4], esi; pop rdi; mov rax, [rdi]": ADDRESS,
    "push rdi; pop rax; sub rsp, 8; pop rax; mov rax, [rax]": ADDRESS,
    "mov [rsp], rsi": ADDRESS,
    "mov [rsp - 8], rsi": ADDRESS,
    "push rax; mov [rsp + 4], rsi; pop rax": ADDRESS,
    "push rax; movzx esi, sil; mov [rsp + rsi], cl; pop rax": ADDRESS,
    "mov [rdi], rdi": LEAK,
    "mov [rdi], esp": LEAK,
    "mov [rdi], rbx": LEAK,
    "mov rax, [rsp]; mov [rdi], rax": LEAK,
    "mov rax, rdi; shr rax, 40; mov [rdi], al": LEAK,
    "sub rsp, 8; pop rax; mov [rdi], rax": LEAK,
    "cmp rdi, rsi; jb 1f; 1:": LEAK,
    "cmp rdi, rsi; inc ecx; jb 1f; 1:": LEAK,
    "mov rax, rdi; xor edx, edx; ret": LEAK,
    "push rdi; ARGUMENTS; call helper; pop rdi; mov [rdi], rax": SAFE,
    "push rdi; ARGUMENTS; call helper; pop rdi; mov [rdi], rcx": LEAK,
    "push rdi; ARGUMENTS; call helper; pop rcx; mov rax, [rdi]": ADDRESS,
    "push rdi; ARGUMENTS; mov r8, rsp; call helper; pop rdi": LEAK,
    "ARGUMENTS; call helper": "not aligned",
    "push rax; call stop": SAFE,
    "push rax; call no_gate": LANDING,
    "push rax; call helper + 1": LANDING,
    "jmp helper": LANDING,
    "jmp 1f + 1; 1: mov eax, 0x050f": LANDING,
    "1: jmp 1b + 1000": LANDING,
    "push rax; call 1f; pop rax; jmp 2f; 1: mov rax, [rdi]; ret; 2:": SAFE,
    "push rax; mov rdi, rsi; call 1f; pop rax; jmp 2f; 1: mov rax, [rdi]; ret; 2:": ADDRESS,
    "1: push rax; call 1b; pop rax": "without end",
    "1: push rax; jmp 1b": "different stack pointers",
    "push rsi": RETURN,
    "mov r12, rsi": RETURN,
    "mov rsp, rsi": "leaves the frame",
    "pop rax": "leaves the frame",
    "sub rsp, 0x100000; add rsp, 0x100000": "leaves the frame",
    "jmp rsi": KIND,
    "call [rdi]": KIND,
    "ret 8": KIND,
    "syscall": KIND,
    "wrpkru": KIND,
    "rdtsc": KIND,
    "rep movsb": KIND,
    "lock add [rdi], esi": KIND,
    "movq xmm0, rsi": KIND,
    "mov rax, fs:[rdi]": KIND,
    "mov rax, [edi]": KIND,
    "lea rax, [rip]": KIND,
    "mov ds, esi": KIND,
    "bts [rdi], rsi": KIND,
    "push si; pop si": KIND,
    ".byte 0x66, 0xe9, 0, 0, 0, 0": KIND,
    ".byte 0x66; bsr rax, [rdi]": KIND,
    ".byte 0x06": "no instruction",
}
AARCH64 = {
    "ldr x8, [x0, w1, uxtw]": SAFE,
    "add x8, x0, w1, uxtw; stur x3, [x8, #-8]": SAFE,
    "str x0, [sp, #-16]!; mov x0, #0; ldr x8, [sp], #16; ldr x8, [x8]": SAFE,
    "adds x8, x1, x3; adcs x8, x8, x3": SAFE,
    "adcs x8, x1, x3": LEAK,
    "and w8, w1, #255; ldr x8, [x0, w8, uxtw #3]": SAFE,
    "and w8, w1, #255; sub w8, w8, #1; ldr x8, [x0, w8, uxtw #3]": ADDRESS,
    "ldr x8, [x0, x1]": ADDRESS,
    "ldr x8, [x0, x2]": ADDRESS,
    "ldr x8, [x0, w1, sxtw]": ADDRESS,
    "ldr x8, [x0, w1, uxtw #3]": ADDRESS,
    "cmp x1, #100; b.hi 1f; ldr x8, [x0, x1]; 1:": ADDRESS,
    "1: ldr x8, [x0], #8; cbnz x8, 1b": ADDRESS,
    "ldr x0, [x0]; ldr x8, [x0]": ADDRESS,
    "movk x0, #1, lsl #32; ldr x8, [x0]": ADDRESS,
    "cmp x1, #0; csel x0, x0, x1, eq; ldr x8, [x0]": ADDRESS,
    "str x1, [sp]": ADDRESS,
    "sub sp, sp, #16; stp x1, x1, [sp, #8]; add sp, sp, #16": ADDRESS,
    "str x30, [x0]": LEAK,
    "stp x1, x0, [x0]": LEAK,
    "tbz x0, #33, 1f; 1:": LEAK,
    "cmp x0, x1; cset w8, hi": LEAK,
    "mov x1, #0; ret": LEAK,
    "stp x0, x30, [sp, #-16]!; ARGUMENTS; bl helper; ldp x8, x30, [sp], #16; str x0, [x8]": SAFE,
    "stp x0, x30, [sp, #-16]!; ARGUMENTS; bl helper; ldp x8, x30, [sp], #16; str x9, [x8]": LEAK,
    "ARGUMENTS; bl helper": RETURN,
    "bl stop": SAFE,
    "bl no_gate": LANDING,
    "b helper": LANDING,
    "1: bl 1b": "without end",
    "mov x30, x1": RETURN,
    "mov x18, x1": RETURN,
    "add sp, sp, #16": "leaves the frame",
    "sub sp, sp, #8; add sp, sp, #8": "not aligned",
    "br x1": KIND,
    "ret x1": KIND,
    "svc #0": KIND,
    "mrs x8, tpidr_el0": KIND,
    "adr x8, .": KIND,
    "ldr x8, .": KIND,
    "ldr d0, [x0]": KIND,
    "ldaxr x8, [x0]": KIND,
}
DIALECTS = {
    "x86_64": (
        X86_64,
        ".intel_syntax noprefix",
        "; ".join(f"xor {each}, {each}" for each in ("rdi", "rdx", "r8", "r9")),
        "xor eax, eax; xor edx, edx; ret",
    ),
    "aarch64": (
        AARCH64,
        "",
        "; ".join(f"mov x{each}, #0" for each in (0, 2, 4, 5)),
        "mov x0, #0; mov x1, #0; ret",
    ),
}
GATES = {"stop": _native.GATE_TOO_DEEP, "helper": _native.GATE_FIRST_HELPER}
GATES["no_gate"] = GATES["helper"] + 1


@pytest.fixture(scope="module")
def assembled(tmp_path_factory):
    """Each case's machine code, from a section of its own."""
    found, output = {}, tmp_path_factory.mktemp("machine") / "cases.o"
    for name, (cases, head, arguments, tail) in DIALECTS.items():
        lines = [head]
        for index, case in enumerate(cases):
            text = case.replace("ARGUMENTS", arguments)
            for gate, number in GATES.items():
                text = text.replace(gate, f".L{index} - {(number + 1) * _native.GATE_SIZE}")
            lines.append(f'.section .case{index}, "ax"; .L{index}: {text}; {tail}')
        command = [CLANG.require(), f"--target={name}-linux", "-c", "-x", "assembler", "-"]
        subprocess.run([*command, "-o", output], input="\n".join(lines), text=True, check=True)
        with ELFFile.load_from_path(output) as elf:
            for index, case in enumerate(cases):
                found[name, case] = elf.get_section_by_name(f".case{index}").data()
    return found


@pytest.mark.parametrize(
    ("name", "case"), [(name, case) for name, (cases, *_) in DIALECTS.items() for case in cases]
)
def test_each_rule(assembled, name, case):
    arguments = MachineCode(assembled[name, case], 0), architectures.named(name), 1
    if reason := DIALECTS[name][0][case]:
        with pytest.raises(unibpf.Error, match=reason):
            checker.check(*arguments)
    else:
        assert checker.check(*arguments) is None


@pytest.fixture(params=architectures.ARCHITECTURES)
def sign_with(request, monkeypatch):
    """Signs a program for one architecture, with a compiler that something has happened to."""
    monkeypatch.setenv("UNIBPF_NO_CACHE", "1")
    honest = native.compile_programs

    def sign_with(compiler, path):
        monkeypatch.setattr(
            native, "compile_programs", lambda *given, **_: compiler(honest, *given)
        )
        return unibpf.sign(path, architectures=[request.param])

    return sign_with


@pytest.mark.parametrize("path", [HASH, WORDS])
def test_nothing_is_signed_from_a_compiler_that_forgets_the_mask(sign_with, path):
    assert sign_with(lambda honest, *given: honest(*given), path).architectures
    with pytest.raises(unibpf.Error, match=f"the machine code is not signed, .*{ADDRESS}"):
        sign_with(lambda honest, *given: honest(*given[:2], ["box"]), path)


def test_damaged_code_is_refused_or_passed_but_never_breaks_the_checker(sign_with):
    outcomes = []

    def damage(honest, programs, architecture, *rest):
        good, generator = honest(programs, architecture, *rest), random.Random(0)
        for _ in range(200):
            code = bytearray(good.code)
            code[generator.randrange(len(code))] = generator.randrange(256)
            try:
                checker.check(
                    good._replace(code=bytes(code)), architecture, len(programs[0].helpers)
                )
                outcomes.append("passed")
            except unibpf.Error:
                outcomes.append("refused")
        return good

    sign_with(damage, WORDS)
    assert outcomes.count("refused") > 50


@pytest.mark.parametrize("size", [1, 3, 8, 13, 31, 40, 64, 65])
def test_inlined_lookups_pass_with_keys_of_any_size(c, size):
    source = c(f"""
        typedef struct {{ char bytes[{size}]; }} key;
        MAP(plain, HASH, 1000, key, __u64);
        MAP(recent, LRU_HASH, 10, key, __u64);
        MAIN {{
            if (ctx->data + sizeof(key) > ctx->data_end) return 0;
            __u64 *a = bpf_map_lookup_elem(&plain, (void *)ctx->data);
            __u64 *b = bpf_map_lookup_elem(&recent, (void *)ctx->data);
            return a && b ? *a + *b : 1;
        }}""")
    both = sorted(architectures.ARCHITECTURES)
    assert unibpf.sign(source, architectures=both).architectures == both

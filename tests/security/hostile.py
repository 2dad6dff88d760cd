"""What hostile programs have in common."""

from pathlib import Path

# The guest's image, its heap, kernel addresses, and the edges of the box.
WILD = [0, 8, 0xFFFF, 0x200000, 0x7FFFFFFF, 0xFFFFFFFC, 2**32, 2**47, 2**63, 2**64 - 1]


def words(*numbers):
    return b"".join((number % 2**64).to_bytes(8, "little") for number in numbers)


def base_of(guest, extension):
    return int(guest.command(f"ext-box {extension.id}"), 16)


def every_helper(spec):
    """The source of tests/programs/every_helper.c, for this guest."""
    calls = " ".join(f"CALL({number})" for number in spec.helpers_for(spec.program_types["xdp"]))
    return f"#define CALLS {calls}\n" + Path("tests/programs/every_helper.c").read_text()

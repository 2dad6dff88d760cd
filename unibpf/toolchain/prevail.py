"""PREVAIL, configured for each program from the guest's spec."""

from __future__ import annotations

import json
import re
import time
from dataclasses import replace
from typing import Any

from unibpf import _native
from unibpf.toolchain.program import ARRAYS, MapType, Program
from unibpf.toolchain.reasons import explain, packet_movers
from unibpf.toolchain.verifier import Checks, Verdict

# The guest's spec does not say this of a helper. The guest also checks it at run time.
_CHANGE_MAPS = {f"bpf_map_{action}_elem" for action in ("update", "delete", "push", "pop")}
# How PREVAIL says that a value is not of the kind needed.
_WRONG_KIND = re.compile("Invalid type|not numeric|Cannot subtract|Only numbers")


class Prevail:
    name = "PREVAIL 0.2.6, UniBPF revision 2"

    def verify(self, program: Program, checks: Checks) -> Verdict:
        start = time.perf_counter()
        answer = _ask(program, checks, log=False)
        seconds = time.perf_counter() - start
        finding = answer["finding"]
        time_left = replace(checks, time_limit=max(checks.time_limit - seconds, 0.001))
        if finding and _is_stale(program, time_left, finding):
            finding["kind"] = "stale-packet"
        return Verdict(
            program=program.name,
            instructions=len(program.code) // 8,
            seconds=seconds,
            memory=answer["memory"],
            denial=finding and explain(program, checks, **finding),
            # The log can be far larger than the work, so it is made only on request.
            log=lambda: str(_ask(program, checks, log=True)["log"]),
        )


def _is_stale(program: Program, checks: Checks, finding: Any) -> bool:
    """PREVAIL forgets a stale pointer. It is the cause if the flaw goes when packets stay put."""
    if not (packet_movers(program) and _WRONG_KIND.search(finding["message"])):
        return False
    other = _ask(program, checks, log=False, packets_move=False)["finding"]
    return not other or (
        other != finding and other["instruction"] is not None and not other["cut_short"]
    )


def _ask(program: Program, checks: Checks, log: bool, packets_move: bool = True) -> Any:
    """`native/verifier/src/request.rs` is the other side."""
    kind = program.type
    offsets = {"data": kind.data, "end": kind.data_end, "meta": kind.data_meta}
    shapes = {each.inner for each in program.maps}
    request = {
        "context": {"privileged": kind.privileged, "size": kind.context_size}
        | {name: -1 if offset is None else offset for name, offset in offsets.items()},
        "helpers": [
            {
                "id": number,
                "arguments": [argument.name for argument in helper.arguments],
                "returns": helper.returns.name,
                "moves_packet": packets_move and "moves-packet" in helper.traits,
                "formats": "formats" in helper.traits,
                "changes_map": helper.name in _CHANGE_MAPS,
                "looks_up": helper.name == "bpf_map_lookup_elem",
                "map_types": helper.map_types,
            }
            for number, helper in program.helpers.items()
        ],
        "maps": [
            {
                "map_type": each.type,
                "key_size": each.key.size,
                "value_size": each.value.size,
                "length": each.max_entries if each.type in ARRAYS and index not in shapes else 0,
                "read_only": each.read_only,
                "holds_programs": each.type == MapType.PROG_ARRAY,
                "inner": each.inner,
            }
            for index, each in enumerate(program.maps)
        ],
        "strict_division": checks.strict_division,
        "require_termination": checks.require_termination,
        "log": log,
        "limits": {"seconds": checks.time_limit, "memory": checks.memory_limit},
    }
    return json.loads(_native.verify(json.dumps(request), program.code))

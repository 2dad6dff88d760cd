//! Splits a state into cases, before an instruction about which PREVAIL would learn too little.

use std::collections::BTreeSet;

use prevail::cfg::label::Label;
use prevail::crab::ebpf_domain::{DomainContext, EbpfDomain};
use prevail::crab::ebpf_transformer::ebpf_domain_transform;
use prevail::crab::interval::Interval;
use prevail::crab::type_encoding::{T_NUM, TypeSet};
use prevail::crab::type_to_number::reg_pack;
use prevail::crab::var_registry::VariableRegistry;
use prevail::ir::program::Program;
use prevail::ir::syntax::{
    Assume, Bin, BinOp, Condition, ConditionOp, Imm, Instruction, Jmp, Mem, Reg, Value,
};

/// Returns states that together stand for `state` at `label`.
pub fn split(
    state: EbpfDomain,
    label: &Label,
    context: &DomainContext,
    registry: &mut VariableRegistry,
) -> Vec<EbpfDomain> {
    use ConditionOp::{SGE, SGT, SLE, SLT};
    match context.program.instruction_at(label) {
        Instruction::Bin(Bin { op: BinOp::ADD | BinOp::SUB, dst, is64: true, .. }) => {
            by_type(state, dst, registry)
        }
        Instruction::Bin(Bin { op: BinOp::MOV, is64: false, v, .. }) => {
            by_half(state, [register(v), None], false, label, context, registry)
        }
        Instruction::Bin(Bin { op: BinOp::MOV, v: Value::Reg(source), .. }) => {
            match widened_copy(label, context.program) {
                Some(how) if !fits_int(&state, source, registry) => {
                    let signed = how == BinOp::MOVSX32;
                    by_half(state, [Some(*source), None], signed, label, context, registry)
                }
                _ => vec![state],
            }
        }
        Instruction::Jmp(Jmp { cond: Some(test @ Condition { is64: false, .. }), .. }) => {
            let operands = [Some(test.left), register(&test.right)];
            let signed = matches!(test.op, SGE | SGT | SLE | SLT);
            by_half(state, operands, signed, label, context, registry)
        }
        _ => vec![state],
    }
}

/// Arithmetic loses the offset of a pointer that may point to either of two kinds of memory.
fn by_type(state: EbpfDomain, reg: &Reg, registry: &mut VariableRegistry) -> Vec<EbpfDomain> {
    let kinds = state.state.enumerate_types(reg, registry);
    if kinds.len() < 2 {
        return vec![state];
    }
    let variable = registry.type_reg(reg.v.into());
    let case = |kind| {
        let mut case = state.clone();
        case.state.types.restrict_to(variable, TypeSet::singleton(kind));
        case
    };
    kinds.into_iter().map(case).collect()
}

/// There is one range for all 64 bits of a register. A 32-bit test does not narrow it while the
/// upper half is unknown, nor a signed one while the sign of the lower half is.
fn by_half(
    state: EbpfDomain,
    operands: [Option<Reg>; 2],
    signed: bool,
    label: &Label,
    context: &DomainContext,
    registry: &mut VariableRegistry,
) -> Vec<EbpfDomain> {
    use ConditionOp::{GT, LE};
    let mut cases = vec![state];
    for reg in operands.into_iter().flatten() {
        let Some(EbpfDomain { state: known, .. }) = cases.first() else { break };
        if known.types.get_type(&reg, registry) != Some(T_NUM) {
            continue;
        }
        let bits = reg_pack(&reg, registry).uvalue;
        let range = known.values.eval_interval_var(bits, registry);
        let mut narrow = range.is_included_in(&Interval::unsigned_int(32));
        if !narrow && !upper_half_is_used(reg, label, context.program) {
            let clear =
                Bin { op: BinOp::MOV, dst: reg, v: Value::Reg(reg), is64: false, lddw: false };
            cases = after_each(&cases, &[Instruction::Bin(clear)], context, registry);
            narrow = true;
        }
        if narrow && signed && !range.is_included_in(&Interval::nonnegative(32)) {
            let right = Value::Imm(Imm { v: i32::MAX as u64 });
            let signs = [LE, GT].map(|op| Condition { op, left: reg, right, is64: true });
            let signs = signs.map(|cond| Instruction::Assume(Assume { cond, is_implicit: true }));
            cases = after_each(&cases, &signs, context, registry);
        }
    }
    cases
}

/// If `label` makes a copy of which only the lower half is kept, how that half is widened.
/// Without 32-bit tests, clang checks an `int` on such a copy, and then uses the original.
fn widened_copy(label: &Label, program: &Program) -> Option<BinOp> {
    let Instruction::Bin(Bin { op: BinOp::MOV, dst: copy, .. }) = program.instruction_at(label)
    else {
        return None;
    };
    let Instruction::Bin(next) = program.instruction_at(program.cfg().children_of(label).first()?)
    else {
        return None;
    };
    let widens = next.op == BinOp::MOVSX32 || next.op == BinOp::MOV && !next.is64;
    (widens && next.dst == *copy && register(&next.v) == Some(*copy)).then_some(next.op)
}

fn fits_int(state: &EbpfDomain, reg: &Reg, registry: &VariableRegistry) -> bool {
    let range = state.state.values.eval_interval_var(reg_pack(reg, registry).svalue, registry);
    range.is_included_in(&Interval::signed_int(32))
}

fn after_each(
    states: &[EbpfDomain],
    alternatives: &[Instruction],
    context: &DomainContext,
    registry: &mut VariableRegistry,
) -> Vec<EbpfDomain> {
    let pairs =
        states.iter().flat_map(|state| alternatives.iter().map(|each| (state.clone(), each)));
    let results = pairs.map(|(mut state, instruction)| {
        ebpf_domain_transform(&mut state, instruction, context, registry)
            .expect("moves and assumptions cannot fail");
        state
    });
    results.filter(|state| !state.is_bottom()).collect()
}

fn register(value: &Value) -> Option<Reg> {
    match value {
        Value::Reg(reg) => Some(*reg),
        Value::Imm(_) => None,
    }
}

/// Whether anything from `start` on may depend on the upper half that `reg` has there.
fn upper_half_is_used(reg: Reg, start: &Label, program: &Program) -> bool {
    let is_reg = |value| register(value) == Some(reg);
    let mut seen = BTreeSet::from([start]);
    let mut pending = vec![start];
    while let Some(label) = pending.pop() {
        let (used, overwritten) = match program.instruction_at(label) {
            Instruction::Bin(Bin { op, dst, .. })
                if matches!(op, BinOp::MOVSX8 | BinOp::MOVSX16 | BinOp::MOVSX32)
                    || widened_copy(label, program).is_some() =>
            {
                (false, *dst == reg)
            }
            Instruction::Bin(Bin { op, dst, v, is64, .. }) => {
                (*is64 && (is_reg(v) || *dst == reg && *op != BinOp::MOV), *dst == reg)
            }
            Instruction::Jmp(Jmp { cond: Some(test), .. }) => {
                (test.is64 && (test.left == reg || is_reg(&test.right)), false)
            }
            Instruction::Mem(Mem { access, value, is_load, .. }) => {
                let stored = !is_load && is_reg(value) && access.width.bytes() == 8;
                (stored || access.basereg == reg, *is_load && is_reg(value))
            }
            Instruction::Un(unary) => (unary.dst == reg, false),
            Instruction::LoadMapFd(load) => (false, load.dst == reg),
            Instruction::LoadMapAddress(load) => (false, load.dst == reg),
            Instruction::Call(call) => {
                let (singles, pairs) = (&call.contract.singles, &call.contract.pairs);
                let passed = singles.iter().any(|each| each.reg == reg)
                    || pairs.iter().any(|each| each.mem == reg || each.size == reg);
                (passed, reg.v <= 5)
            }
            // These come back after the call, whatever the callee does to them.
            Instruction::CallLocal(_) => (reg.v > 5, false),
            // An assumption repeats the test of its jump, and any number is a safe result.
            Instruction::Jmp(_)
            | Instruction::Assume(_)
            | Instruction::Exit(_)
            | Instruction::Undefined(_)
            | Instruction::IncrementLoopCounter(_) => (false, false),
            _ => (true, false),
        };
        if used {
            return true;
        }
        if !overwritten {
            let children = program.cfg().children_of(label).iter();
            pending.extend(children.filter(|child| seen.insert(child)));
        }
    }
    false
}

//! Makes 32-bit tests informative. PREVAIL has one range for all 64 bits of a register, so it
//! learns nothing from such a test if the upper half is unknown, or the sign of the lower half is.

use std::collections::BTreeSet;

use prevail::cfg::label::Label;
use prevail::crab::ebpf_domain::{DomainContext, EbpfDomain};
use prevail::crab::ebpf_transformer::ebpf_domain_transform;
use prevail::crab::interval::Interval;
use prevail::crab::type_encoding::T_NUM;
use prevail::crab::type_to_number::reg_pack;
use prevail::crab::var_registry::VariableRegistry;
use prevail::ir::program::Program;
use prevail::ir::syntax::{
    Assume, Bin, BinOp, Condition, ConditionOp, Imm, Instruction, Jmp, Mem, Reg, Value,
};

/// Returns states that together stand for `state` at `label`, and are easier to reason about.
pub fn cases(
    state: EbpfDomain,
    label: &Label,
    context: &DomainContext,
    registry: &mut VariableRegistry,
) -> Vec<EbpfDomain> {
    use ConditionOp::{GT, LE, SGE, SGT, SLE, SLT};
    let (operands, signed) = match context.program.instruction_at(label) {
        Instruction::Jmp(Jmp { cond: Some(test @ Condition { is64: false, .. }), .. }) => {
            ([Some(test.left), register(&test.right)], matches!(test.op, SGE | SGT | SLE | SLT))
        }
        Instruction::Bin(Bin { op: BinOp::MOV, is64: false, v, .. }) => {
            ([register(v), None], false)
        }
        _ => return vec![state],
    };
    let mut cases = vec![state];
    for reg in operands.into_iter().flatten() {
        if cases[0].state.types.get_type(&reg, registry) != Some(T_NUM) {
            continue;
        }
        let bits = reg_pack(&reg, registry).uvalue;
        let range = cases[0].state.values.eval_interval_var(bits, registry);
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

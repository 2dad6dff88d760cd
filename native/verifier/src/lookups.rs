//! A lookup in an array cannot fail if its index is known to be in range.

use prevail::crab::ebpf_domain::{DomainContext, EbpfDomain};
use prevail::crab::ebpf_transformer::ebpf_domain_transform;
use prevail::crab::interval::Interval;
use prevail::crab::type_encoding::{T_NUM, T_STACK};
use prevail::crab::type_to_number::reg_pack;
use prevail::crab::var_registry::VariableRegistry;
use prevail::ir::syntax::{
    Assume, Condition, ConditionOp, Deref, Imm, Instruction, Mem, Reg, Value,
};
use prevail::spec::vm_isa::AccessSize;

use crate::request::Request;

const RESULT: Reg = Reg { v: 0 };
const MAP: Reg = Reg { v: 1 };
const KEY: Reg = Reg { v: 2 };

/// What may be assumed after `instruction`, whose assertions hold in `state`.
pub fn certain_result(
    state: &EbpfDomain,
    instruction: &Instruction,
    request: &Request,
    context: &DomainContext,
    registry: &mut VariableRegistry,
) -> Option<Instruction> {
    if !matches!(instruction, Instruction::Call(call) if request.looks_up(call.func)) {
        return None;
    }
    let (first, last) = state.get_map_fd_range(&MAP, registry)?;
    let length = |number| context.platform.get_map_descriptor(number).map(|map| map.max_entries);
    let shortest = (first..=last).map(length).min()??.checked_sub(1)?;
    let indexes = Interval::from_i64_pair(0, shortest.into());
    let (op, right) = (ConditionOp::NE, Value::Imm(Imm { v: 0 }));
    let cond = Condition { op, left: RESULT, right, is64: true };
    let found = Instruction::Assume(Assume { cond, is_implicit: true });
    index(state, context, registry)?.is_included_in(&indexes).then_some(found)
}

/// The range of the key. Only what lies on the stack is known.
fn index(
    state: &EbpfDomain,
    context: &DomainContext,
    registry: &mut VariableRegistry,
) -> Option<Interval> {
    state.state.types.get_type(&KEY, registry).filter(|kind| *kind == T_STACK)?;
    let access = Deref { width: AccessSize::Word, basereg: KEY, offset: 0 };
    let load = Mem { access, value: Value::Reg(RESULT), is_load: true, is_signed: false };
    let mut after = state.clone();
    ebpf_domain_transform(&mut after, &Instruction::Mem(load), context, registry).ok()?;
    after.state.types.get_type(&RESULT, registry).filter(|kind| *kind == T_NUM)?;
    Some(after.state.values.eval_interval_var(reg_pack(&RESULT, registry).uvalue, registry))
}

//! What is checked at each instruction, where that differs from PREVAIL's own assertions.

use prevail::arith::number::Number;
use prevail::arith::variable::Variable;
use prevail::cfg::label::Label;
use prevail::crab::ebpf_domain::{DomainContext, EbpfDomain};
use prevail::crab::interval::Interval;
use prevail::crab::type_encoding::{T_ALLOC_MEM, T_CTX, T_MAP, T_PACKET, T_SHARED, TypeEncoding};
use prevail::crab::type_to_number::reg_pack;
use prevail::crab::var_registry::VariableRegistry;
use prevail::ir::program::Program;
use prevail::ir::syntax::{
    AccessType, ArgPair, ArgSingle, ArgSingleKind, Assertion, Atomic, Bin, BinOp, Call, Condition,
    ConditionOp, Instruction, Jmp, Mem, Reg, ValidAccess, Value,
};

use crate::request::Request;

/// The array of values that a helper formats may hold pointers, for `%s`. Only its bounds count.
pub fn allow_pointers_to_print(program: &mut Program, request: &Request) {
    let formats = |(_, instruction): &(&Label, &Instruction)| matches!(instruction, Instruction::Call(call) if request.formats(call.func));
    let calls: Vec<_> =
        program.instructions().iter().filter(formats).map(|(at, _)| at.clone()).collect();
    for call in &calls {
        for assertion in program.assertions.get_mut(call).into_iter().flatten() {
            if let Assertion::ValidAccess(values @ ValidAccess { or_null: true, .. }) = assertion {
                values.access_type = AccessType::Compare;
            }
        }
    }
}

/// What is known just before an instruction.
pub struct Before<'a> {
    pub state: &'a EbpfDomain,
    pub context: &'a DomainContext<'a>,
    pub registry: &'a mut VariableRegistry,
}

impl Before<'_> {
    /// The kind of finding, if the instruction may break a rule.
    pub fn flaw(&mut self, instruction: &Instruction, request: &Request) -> Option<&'static str> {
        match instruction {
            // Null plus a number is not null, and would pass for a checked pointer.
            Instruction::Bin(Bin { op: BinOp::ADD | BinOp::SUB, dst, v, .. }) => {
                let source = matches!(v, Value::Reg(source) if self.is_unchecked(source));
                (source || self.is_unchecked(dst)).then_some("null-arithmetic")
            }
            Instruction::Mem(Mem { access, is_load: false, .. })
            | Instruction::Atomic(Atomic { access, .. }) => {
                self.may_be(&access.basereg, T_CTX).then_some("context-write")
            }
            Instruction::Jmp(Jmp { cond: Some(test), .. }) => self.comparison(test),
            Instruction::Call(call) => {
                let (singles, pairs) = (&call.contract.singles, &call.contract.pairs);
                let null = pairs.iter().any(|pair| self.is_null_with_size(pair));
                let flaw = singles.iter().find_map(|each| self.argument(each, call, request));
                flaw.or(null.then_some("null-argument"))
            }
            _ => None,
        }
    }

    /// Whether the instruction divides by something that is certain to be zero.
    pub fn divides_by_zero(&self, instruction: &Instruction) -> bool {
        use BinOp::{SDIV, SMOD, UDIV, UMOD};
        let Instruction::Bin(Bin { op: UDIV | UMOD | SDIV | SMOD, v, is64, .. }) = instruction
        else {
            return false;
        };
        let divisor = match v {
            Value::Imm(constant) => Interval::from_u64(constant.v),
            Value::Reg(reg) => self.range(reg_pack(reg, self.registry).uvalue),
        };
        divisor.zero_extend(if *is64 { 64 } else { 32 }) == Interval::from_i64(0)
    }

    fn comparison(&mut self, test: &Condition) -> Option<&'static str> {
        use ConditionOp::{SGE, SGT, SLE, SLT};
        let Value::Reg(right) = &test.right else { return None };
        // A pointer just past a packet may lie above 2^31.
        if !test.is64 && matches!(test.op, SGE | SGT | SLE | SLT) && self.may_be(right, T_PACKET) {
            return Some("signed-pointers");
        }
        // PREVAIL takes all the maps in a map of maps for one.
        self.may_be(right, T_MAP).then_some("compared-maps")
    }

    fn argument(
        &mut self,
        argument: &ArgSingle,
        call: &Call,
        request: &Request,
    ) -> Option<&'static str> {
        let parts = reg_pack(&argument.reg, self.registry);
        match argument.kind {
            ArgSingleKind::MapFd | ArgSingleKind::MapFdPrograms | ArgSingleKind::PtrToAllocMem
                if self.may_be_zero(parts.uvalue) =>
            {
                Some("null-argument")
            }
            ArgSingleKind::PtrToAllocMem => {
                let at_start = self.range(parts.alloc_mem_offset) == Interval::from_i64(0);
                (!at_start).then_some("inside-record")
            }
            ArgSingleKind::MapFd => {
                let (context, map) = (self.context, &argument.reg);
                // PREVAIL checks a map's type only if it knows just one.
                let numbers = self.state.get_map_fd_range(map, self.registry);
                let (Some((first, last)), Some(_)) =
                    (numbers, self.state.get_map_type(map, context, self.registry))
                else {
                    return Some("mixed-maps");
                };
                let read_only = (first..=last).any(|each| context.platform.is_map_read_only(each));
                (read_only && request.changes_map(call.func)).then_some("read-only-map")
            }
            _ => None,
        }
    }

    /// Memory that is optional may be null only if its size is zero.
    fn is_null_with_size(&mut self, pair: &ArgPair) -> bool {
        let size = self.range(reg_pack(&pair.size, self.registry).svalue);
        self.is_unchecked(&pair.mem) && size != Interval::from_i64(0)
    }

    /// Whether a register may hold a helper's result that was not compared with null.
    fn is_unchecked(&mut self, reg: &Reg) -> bool {
        let parts = reg_pack(reg, self.registry);
        let kinds = [(T_SHARED, parts.shared_offset), (T_ALLOC_MEM, parts.alloc_mem_offset)];
        self.may_be_zero(parts.uvalue)
            && kinds.into_iter().any(|(kind, at)| self.may_be(reg, kind) && self.may_be_zero(at))
    }

    fn may_be(&mut self, reg: &Reg, kind: TypeEncoding) -> bool {
        self.state.state.types.may_have_type_reg(reg, kind, self.registry)
    }

    fn may_be_zero(&self, variable: Variable) -> bool {
        self.range(variable).contains(&Number::from(0))
    }

    fn range(&self, variable: Variable) -> Interval {
        self.state.state.values.eval_interval_var(variable, self.registry)
    }
}

//! Runs PREVAIL, then asks its invariants two things that it does not ask itself.
//!
//! Both questions wait for the fixpoint: on the first pass through a loop, a counter that starts
//! at zero is "known" to be zero and the loop's exit looks dead.

use std::collections::BTreeSet;
use std::io::{self, Write};

use prevail::cfg::label::Label;
use prevail::crab::ebpf_checker::ebpf_domain_check;
use prevail::crab::ebpf_domain::DomainContext;
use prevail::crab::ebpf_transformer::ebpf_domain_transform;
use prevail::crab::var_registry::VariableRegistry;
use prevail::fwd_analyzer::analyze;
use prevail::ir::program::Program;
use prevail::ir::syntax::{Assertion, Bin, BinOp, Instruction, ValidArgZero, Value};
use prevail::ir::unmarshal::{UnmarshalError, unmarshal};
use prevail::printing::print_invariants;
use prevail::result::AnalysisResult;
use prevail::spec::config::EbpfVerifierOptions;
use prevail::spec::vm_isa::EbpfInst;

use crate::limits::checkpoint;
use crate::platform::Platform;
use crate::request::{Finding, Request};

pub fn analyse(request: &Request, code: &[u8], log: &mut String) -> Result<(), Finding> {
    let platform = Platform::new(request);
    let mut options = EbpfVerifierOptions::default();
    options.runtime.allow_division_by_zero = !request.strict_division;
    options.runtime.check_for_termination = request.require_termination;

    let code: Vec<_> = code.as_chunks().0.iter().map(decode).collect();
    let sequence = unmarshal(&code, &mut Vec::new(), &platform.info, &platform, &options).map_err(
        |error| match error {
            UnmarshalError::InvalidInstruction { pc, message } => {
                Finding::new("unsafe", message, Some(pc as i32))
            }
            other => Finding::new("unsafe", other, None),
        },
    )?;
    let program =
        Program::from_sequence(&sequence, &mut platform.info.clone(), &platform, &options)
            .map_err(|error| Finding::new("unsafe", error, None))?;

    let context = DomainContext::new(&platform.info, &program, &options, &platform);
    let mut registry = VariableRegistry::new();
    let result = analyze(&program, &context, &mut registry);
    if request.log {
        let mut text = Log(Vec::new());
        print_invariants(&mut text, &program, &platform.info, true, &result, &registry)
            .expect("writing to memory succeeds");
        *log = String::from_utf8_lossy(&text.0).into_owned();
    }

    if result.failed {
        // An error stops the flow at its instruction, which can leave that instruction looking
        // dead in a loop. PREVAIL's own search passes over those.
        let error = result
            .find_first_error()
            .or_else(|| result.invariants.values().find_map(|state| state.error.clone()))
            .expect("a failed analysis holds an error");
        return Err(Finding::new("unsafe", error.message, error.label.map(|label| label.from)));
    }
    if let Some(label) = find_zero_divisor(&result, &context, &mut registry) {
        return Err(Finding::new("zero-divisor", "", Some(label.from)));
    }
    if let Some(label) = find_endless_loop(&result, &program) {
        return Err(Finding::new("endless-loop", "", Some(label.from)));
    }
    Ok(())
}

fn decode(&[opcode, dst_src, a, b, c, d, e, f]: &[u8; 8]) -> EbpfInst {
    let (offset, imm) = (i16::from_le_bytes([a, b]), i32::from_le_bytes([c, d, e, f]));
    EbpfInst { opcode, dst_src, offset, imm }
}

/// A log that stays under the verification's limits while it is written.
struct Log(Vec<u8>);

impl Write for Log {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        checkpoint();
        self.0.write(text)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn find_zero_divisor<'a>(
    result: &'a AnalysisResult,
    context: &DomainContext,
    registry: &mut VariableRegistry,
) -> Option<&'a Label> {
    use BinOp::{SDIV, SMOD, UDIV, UMOD};
    let mut reached = result.invariants.iter().filter(|(_, state)| !state.pre.is_bottom());
    let found = reached.find(|(label, state)| match context.program.instruction_at(label) {
        Instruction::Bin(division @ Bin { op: UDIV | UMOD | SDIV | SMOD, .. }) => {
            let Value::Reg(reg) = division.v else {
                return matches!(division.v, Value::Imm(divisor) if divisor.v == 0);
            };
            // A move of the same width leaves just the bits that divide.
            let narrow = Instruction::Bin(Bin { op: BinOp::MOV, dst: reg, ..division.clone() });
            let is_zero = Assertion::ValidArgZero(ValidArgZero { reg });
            let mut state = state.pre.clone();
            (division.is64 || ebpf_domain_transform(&mut state, &narrow, context, registry).is_ok())
                && ebpf_domain_check(&state, &is_zero, label, context, registry).is_none()
        }
        _ => false,
    });
    found.map(|(label, _)| label)
}

/// Finds a backward jump that the program can reach, and from which it cannot reach its exit.
fn find_endless_loop<'a>(result: &'a AnalysisResult, program: &'a Program) -> Option<&'a Label> {
    let passable = |label: &Label| !result.invariants[label].post.is_bottom();
    let exit = Label::exit();
    let mut leaves = BTreeSet::new();
    let mut pending = vec![&exit];
    while let Some(label) = pending.pop() {
        let parents = program.cfg().parents_of(label).iter();
        pending.extend(parents.filter(|parent| passable(parent) && leaves.insert(*parent)));
    }
    program.labels().find(|label| match program.instruction_at(label) {
        Instruction::Jmp(jump) if jump.target.from <= label.from && !leaves.contains(label) => {
            passable(label) && leads_back(label, program, &passable)
        }
        _ => false,
    })
}

fn leads_back(start: &Label, program: &Program, passable: &impl Fn(&Label) -> bool) -> bool {
    let mut seen = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(label) = pending.pop() {
        let children = program.cfg().children_of(label).iter();
        pending.extend(children.filter(|child| passable(child) && seen.insert(*child)));
    }
    seen.contains(start)
}

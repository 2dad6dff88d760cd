//! Runs PREVAIL's fixpoint, and a slower, more precise pass on a program that fails it.

use std::collections::BTreeMap;
use std::io::{self, Write};

use prevail::cfg::label::Label;
use prevail::crab::ebpf_domain::{DomainContext, EbpfDomain};
use prevail::crab::var_registry::VariableRegistry;
use prevail::fwd_analyzer::{Watcher, analyze_watched};
use prevail::ir::program::Program;
use prevail::ir::unmarshal::{UnmarshalError, unmarshal};
use prevail::printing::print_invariants;
use prevail::spec::config::EbpfVerifierOptions;
use prevail::spec::vm_isa::EbpfInst;

use crate::limits::checkpoint;
use crate::paths;
use crate::platform::Platform;
use crate::reach::Reach;
use crate::request::{Finding, Request, Verdict};
use crate::rules::{self, Before};

/// While the second pass runs, `verdict` holds the finding of the first.
pub fn analyse(request: &Request, code: &[u8], verdict: &mut Verdict) -> Result<(), Finding> {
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
    let mut program =
        Program::from_sequence(&sequence, &mut platform.info.clone(), &platform, &options)
            .map_err(|error| Finding::new("unsafe", error, None))?;
    rules::allow_pointers_to_print(&mut program, request);

    let context = DomainContext::new(&platform.info, &program, &options, &platform);
    match fixpoint(request, &context, &mut verdict.log) {
        Ok(outcome) => outcome,
        Err(doubt) => {
            verdict.finding = Some(Finding { cut_short: true, ..doubt });
            let outcome = paths::follow(request, &context);
            if request.log {
                verdict.log += &match &outcome {
                    Ok(()) => "\nSecond pass: safe\n".to_owned(),
                    Err(finding) => format!("\nSecond pass: {finding}\n"),
                };
            }
            outcome
        }
    }
}

/// Fails with a finding that more precision may remove. Otherwise, it has the last word.
fn fixpoint(
    request: &Request,
    context: &DomainContext,
    log: &mut String,
) -> Result<Result<(), Finding>, Finding> {
    let (program, registry) = (context.program, &mut VariableRegistry::new());
    let mut rules = Rules { request, context, latest: Outcome::default(), passed: BTreeMap::new() };
    let result = analyze_watched(program, context, registry, &mut rules);
    if request.log {
        let mut text = Log(Vec::new());
        print_invariants(&mut text, program, context.program_info, true, &result, registry)
            .expect("writing to memory succeeds");
        *log = String::from_utf8_lossy(&text.0).into_owned();
    }

    let mut reach = Reach::default();
    for (label, known) in &result.invariants {
        if let Some(error) = &known.error {
            return Err(Finding::of_prevail(error.clone(), label));
        }
        if let Some(outcome) = rules.passed.get(label) {
            if let Some(kind) = outcome.flaw {
                return Err(Finding::at(kind, label));
            }
            reach.pass(label, outcome.divides_by_zero);
        }
    }
    assert!(!result.failed, "a failed analysis holds an error");
    Ok(reach.check(program))
}

#[derive(Default, Clone, Copy)]
struct Outcome {
    flaw: Option<&'static str>,
    divides_by_zero: bool,
}

/// Applies our rules while the fixpoint runs, so that it need not keep a state for each label.
struct Rules<'a> {
    request: &'a Request,
    context: &'a DomainContext<'a>,
    latest: Outcome,
    /// The last outcome at each instruction that execution may get past.
    passed: BTreeMap<Label, Outcome>,
}

impl Watcher for Rules<'_> {
    fn before(&mut self, label: &Label, state: &EbpfDomain, registry: &mut VariableRegistry) {
        if !state.is_bottom() {
            let instruction = self.context.program.instruction_at(label);
            let mut before = Before { state, context: self.context, registry };
            let flaw = before.flaw(instruction, self.request);
            self.latest = Outcome { flaw, divides_by_zero: before.divides_by_zero(instruction) };
        }
    }

    fn after(&mut self, label: &Label, state: &EbpfDomain) {
        if state.is_bottom() {
            self.passed.remove(label);
        } else {
            self.passed.insert(label.clone(), self.latest);
        }
    }

    fn wants_invariants(&self) -> bool {
        self.request.log
    }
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

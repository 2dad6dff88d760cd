//! The second pass: PREVAIL's checks, with paths kept apart and loops followed round by round.
//!
//! States wait at labels, and are taken in PREVAIL's order of the graph. Each waiting state is
//! either stepped, or contained in one that is. That alone makes the pass sound; when to merge
//! and when to widen decide only its precision and its cost.

use std::collections::BTreeMap;
use std::rc::Rc;

use prevail::cfg::label::Label;
use prevail::cfg::wto::{CycleOrLabel, Wto, WtoCycle};
use prevail::crab::ebpf_checker::ebpf_domain_check;
use prevail::crab::ebpf_domain::{DomainContext, EbpfDomain};
use prevail::crab::ebpf_transformer::{ebpf_domain_initialize_loop_counter, ebpf_domain_transform};
use prevail::crab::var_registry::VariableRegistry;
use prevail::fwd_analyzer::{extrapolate, thresholds};
use prevail::ir::syntax::Instruction;

use crate::cases;
use crate::lookups;
use crate::meeting::Meeting;
use crate::reach::Reach;
use crate::request::{Finding, Request};
use crate::rules::Before;

/// The most states that wait at one label.
const PATHS: usize = 8;
/// A loop is followed for this many steps before widening is tried.
const FIRST_STEPS: usize = 10_000;
/// After this many steps in all, no loop is followed further and no paths are kept apart.
const ALL_STEPS: usize = 300_000;

struct Walk<'a> {
    request: &'a Request,
    context: &'a DomainContext<'a>,
    registry: &'a mut VariableRegistry,
    waiting: BTreeMap<&'a Label, Meeting<'a>>,
    reach: Reach<'a>,
    steps: usize,
}

pub fn follow(request: &Request, context: &DomainContext) -> Result<(), Finding> {
    let registry = &mut VariableRegistry::new();
    let mut start = EbpfDomain::setup_entry(request.context.size > 0, context, registry);
    for instruction in context.program.instructions().values() {
        if let Instruction::IncrementLoopCounter(counter) = instruction {
            ebpf_domain_initialize_loop_counter(&mut start, &counter.name, registry);
        }
    }
    let (entry, order) = (Label::entry(), Wto::new(context.program.cfg()));
    let (waiting, reach) = Default::default();
    let mut walk = Walk { request, context, registry, waiting, reach, steps: 0 };
    walk.step(&entry, start)?;
    order.iter().try_for_each(|part| walk.visit(part))?;
    assert!(walk.waiting.is_empty(), "a state was left waiting");
    walk.reach.check(context.program)
}

impl<'a> Walk<'a> {
    fn visit(&mut self, part: &'a CycleOrLabel) -> Result<(), Finding> {
        match part {
            CycleOrLabel::Label(label) => {
                let mut states = self.waiting.remove(label).unwrap_or_default().into_states();
                states.try_for_each(|state| self.step(label, state))
            }
            CycleOrLabel::Cycle(cycle) => self.repeat(cycle),
        }
    }

    fn repeat(&mut self, cycle: &'a Rc<WtoCycle>) -> Result<(), Finding> {
        // A jump may enter a loop in its middle.
        cycle.iter().skip(1).try_for_each(|part| self.visit(part))?;
        self.unroll(cycle, ALL_STEPS.min(self.steps + FIRST_STEPS))?;
        if self.steps < ALL_STEPS && self.waiting.contains_key(cycle.head()) {
            let saved = (self.waiting.clone(), self.reach.clone());
            if self.widen(cycle).is_ok() {
                return Ok(());
            }
            (self.waiting, self.reach) = saved;
            self.unroll(cycle, ALL_STEPS)?;
        }
        self.widen(cycle).map_err(|finding| Finding { cut_short: true, ..finding })
    }

    /// Follows a loop until it ends, brings nothing new, or the steps run out.
    fn unroll(&mut self, cycle: &'a WtoCycle, last_step: usize) -> Result<(), Finding> {
        let mut last = EbpfDomain::bottom(self.context.runtime);
        while self.steps < last_step
            && let Some(next) = self.arrival(cycle, &last)
        {
            last = next;
            self.round(cycle, last.clone())?;
        }
        Ok(())
    }

    /// Covers all remaining rounds with states that grow to a fixpoint.
    fn widen(&mut self, cycle: &'a Rc<WtoCycle>) -> Result<(), Finding> {
        let mut last = EbpfDomain::bottom(self.context.runtime);
        let mut times = 0;
        while let Some(next) = self.arrival(cycle, &last) {
            let stops = thresholds(self.context.program, cycle);
            let both = last.join(&next, self.registry);
            // The test of inclusion in `arrival` can miss a fixpoint, round after round.
            let widened = last.widen(&both, false, self.context, self.registry);
            if widened.is_included_in(&last, self.registry) {
                break;
            }
            last = extrapolate(&last, &both, times, &stops, self.context, self.registry);
            // The early widenings assume likely bounds, which may already be wrong.
            if !next.is_included_in(&last, self.registry) {
                last.join_assign(&next, self.registry);
            }
            self.round(cycle, last.clone())?;
            times += 1;
        }
        Ok(())
    }

    /// Takes all that waits at a loop's head as one state, unless `last` already covers it.
    fn arrival(&mut self, cycle: &WtoCycle, last: &EbpfDomain) -> Option<EbpfDomain> {
        let states = self.waiting.remove(cycle.head())?.into_states();
        let merged = states.reduce(|all, state| all.join(&state, self.registry))?;
        (!merged.is_included_in(last, self.registry)).then_some(merged)
    }

    fn round(&mut self, cycle: &'a WtoCycle, state: EbpfDomain) -> Result<(), Finding> {
        self.step(cycle.head(), state)?;
        cycle.iter().skip(1).try_for_each(|part| self.visit(part))
    }

    fn step(&mut self, label: &'a Label, state: EbpfDomain) -> Result<(), Finding> {
        let cases = cases::split(state, label, self.context, self.registry);
        cases.into_iter().try_for_each(|case| self.execute(label, case))
    }

    fn execute(&mut self, label: &'a Label, mut state: EbpfDomain) -> Result<(), Finding> {
        self.steps += 1;
        let (context, program) = (self.context, self.context.program);
        let instruction = program.instruction_at(label);
        for assertion in program.assertions_at(label) {
            if let Some(error) = ebpf_domain_check(&state, assertion, label, context, self.registry)
            {
                return Err(Finding::of_prevail(error, label));
            }
        }
        let mut before = Before { state: &state, context, registry: self.registry };
        if let Some(kind) = before.flaw(instruction, self.request) {
            return Err(Finding::at(kind, label));
        }
        let by_zero = before.divides_by_zero(instruction);
        let found =
            lookups::certain_result(&state, instruction, self.request, context, self.registry);
        for effect in std::iter::once(instruction).chain(&found) {
            ebpf_domain_transform(&mut state, effect, context, self.registry)
                .map_err(|error| Finding::of_prevail(error, label))?;
        }
        if state.is_bottom() {
            return Ok(());
        }
        self.reach.pass(label, by_zero);

        let children = program.cfg().children_of(label);
        for (child, state) in children.iter().zip(std::iter::repeat_n(state, children.len())) {
            match program.instruction_at(child) {
                // Applied before merging, a loop's test lets out only the rounds that do leave.
                Instruction::Assume(_) => self.step(child, state)?,
                _ => self.wait(label, child, state),
            }
        }
        Ok(())
    }

    fn wait(&mut self, from: &'a Label, at: &'a Label, state: EbpfDomain) {
        let paths_meet = self.context.program.cfg().in_degree(at) > 1;
        let meeting = self.waiting.entry(at).or_default();
        if !(paths_meet && meeting.covers(&state, self.registry)) {
            meeting.add(from, state);
            meeting.shrink(if self.steps < ALL_STEPS { PATHS } else { 1 }, self.registry);
        }
    }
}

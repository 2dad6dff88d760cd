//! What a pass found reachable, and the two flaws that show only once it has finished.
//!
//! On the first round of a loop, a counter that starts at zero is "known" to be zero and the
//! loop's exit looks dead.

use std::collections::{BTreeMap, BTreeSet};

use prevail::cfg::label::Label;
use prevail::ir::program::Program;
use prevail::ir::syntax::Instruction;

use crate::request::Finding;

/// Each label that can be passed, and whether it divided by zero every time.
#[derive(Default, Clone)]
pub struct Reach<'a>(BTreeMap<&'a Label, bool>);

impl<'a> Reach<'a> {
    pub fn pass(&mut self, label: &'a Label, divides_by_zero: bool) {
        *self.0.entry(label).or_insert(true) &= divides_by_zero;
    }

    pub fn check(&self, program: &Program) -> Result<(), Finding> {
        if let Some((label, _)) = self.0.iter().find(|(_, by_zero)| **by_zero) {
            return Err(Finding::at("zero-divisor", label));
        }
        self.endless_loop(program).map_or(Ok(()), |label| Err(Finding::at("endless-loop", label)))
    }

    /// Finds a backward jump that the program can reach, and from which it cannot reach its exit.
    fn endless_loop(&self, program: &Program) -> Option<&'a Label> {
        let graph = program.cfg();
        let leaves = self.closure(&Label::exit(), |label| graph.parents_of(label));
        self.0.keys().copied().find(|label| match program.instruction_at(label) {
            Instruction::Jmp(jump) if jump.target.from <= label.from && !leaves.contains(label) => {
                self.closure(label, |label| graph.children_of(label)).contains(label)
            }
            _ => false,
        })
    }

    /// The passable labels that one or more steps lead to.
    fn closure<'b>(
        &self,
        start: &Label,
        step: impl Fn(&Label) -> &'b BTreeSet<Label>,
    ) -> BTreeSet<&'b Label> {
        let mut seen = BTreeSet::new();
        let mut pending = vec![step(start)];
        while let Some(labels) = pending.pop() {
            let passable = labels.iter().filter(|label| self.0.contains_key(label));
            pending.extend(passable.filter(|label| seen.insert(*label)).map(&step));
        }
        seen
    }
}

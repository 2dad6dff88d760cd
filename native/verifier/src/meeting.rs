//! The states that wait at one label. When there are too many, the two most alike are merged.

use prevail::cfg::label::Label;
use prevail::crab::ebpf_domain::EbpfDomain;
use prevail::crab::interval::Interval;
use prevail::crab::type_encoding::TypeEncoding;
use prevail::crab::type_to_number::reg_pack;
use prevail::crab::var_registry::VariableRegistry;
use prevail::ir::syntax::Reg;

#[derive(Default, Clone)]
pub struct Meeting<'a>(Vec<(&'a Label, EbpfDomain)>);

/// Of each register: its type, its value and its offset in the packet.
type Outline = [(Option<TypeEncoding>, Interval, Interval); 10];

impl<'a> Meeting<'a> {
    pub fn add(&mut self, from: &'a Label, state: EbpfDomain) {
        self.0.push((from, state));
    }

    pub fn covers(&self, state: &EbpfDomain, registry: &mut VariableRegistry) -> bool {
        self.0.iter().any(|(_, other)| state.is_included_in(other, registry))
    }

    /// Merges until at most `room` states are left. Those that came by different branches are
    /// merged last, since a program tends to test next what it has just decided.
    pub fn shrink(&mut self, room: usize, registry: &mut VariableRegistry) {
        while self.0.len() > room {
            let outlines: Vec<_> = self.0.iter().map(|(_, each)| outline(each, registry)).collect();
            // Of equals, the latest: the first exits of a loop are the likeliest to be special.
            let pairs = (0..self.0.len()).flat_map(|b| (0..b).map(move |a| (a, b))).rev();
            let loss = |&(a, b): &(usize, usize)| {
                (self.0[a].0 != self.0[b].0, distance(&outlines[a], &outlines[b]))
            };
            let (kept, gone) = pairs.min_by_key(loss).expect("there is room for one");
            let (_, other) = self.0.remove(gone);
            self.0[kept].1.join_assign(&other, registry);
        }
    }

    pub fn into_states(self) -> impl Iterator<Item = EbpfDomain> {
        self.0.into_iter().map(|(_, state)| state)
    }
}

fn outline(state: &EbpfDomain, registry: &mut VariableRegistry) -> Outline {
    std::array::from_fn(|number| {
        let reg = Reg { v: number as u8 };
        let (parts, kind) = (reg_pack(&reg, registry), state.state.types.get_type(&reg, registry));
        let range = |variable| state.state.values.eval_interval_var(variable, registry);
        (kind, range(parts.uvalue), range(parts.packet_offset))
    })
}

/// How many registers differ in type, then how many differ at all.
fn distance(a: &Outline, b: &Outline) -> (usize, usize) {
    let differing = a.iter().zip(b).filter(|(a, b)| a != b);
    (differing.clone().filter(|(a, b)| a.0 != b.0).count(), differing.count())
}

//! Two warpgroups take turns to start their products, so that one's arithmetic hides behind the
//! other's time on the tensor cores.
//!
//! A warpgroup takes its turn before a product, and passes it on before it next waits for one.
//! Each has a named barrier, at which it waits and the other only arrives.

use warptile_simt::Op;

use super::Emitter;
use crate::ir::{Kind, Value};
use crate::layout::LANE_BITS;
use crate::plan::WARPGROUP_BITS;
use crate::plan::products::{A, Source};
use crate::scalar::{Word, ZERO};

/// The first warpgroup's barrier. The roles have the ones before.
const FIRST_BARRIER: u32 = 3;

impl Emitter<'_> {
    /// Whether a loop has arithmetic between its products.
    pub(super) fn takes_turns(&self, owner: Value) -> bool {
        let (graph, uses) = (self.graph, &self.plan.kernel.uses);
        let is_interrupted = |value: Value| {
            let is_arithmetic =
                |user: &Value| !matches!(graph[*user].kind, Kind::Assign(_) | Kind::Product(_));
            self.flying_shape(value).is_some()
                && (matches!(self.method(value).sources[A], Source::Registers(_))
                    || uses.users[value].iter().any(is_arithmetic))
        };
        self.role.thread_bits == WARPGROUP_BITS + 1
            && graph[owner].is_loop()
            && uses.writers[owner].is_empty()
            && graph.inside(owner).all(|inner| !graph[inner].is_loop())
            && graph.body(owner).any(is_interrupted)
    }

    fn group(&mut self) -> Word {
        self.code.binary(Op::Shr, self.setup.warp, (WARPGROUP_BITS - LANE_BITS) as u32)
    }

    /// Waits at this warpgroup's barrier if it `takes` the turn, or else arrives at the other's.
    fn meet(&mut self, takes: bool) {
        let group = self.group();
        let awaited = self.code.binary(Op::Xor, group, u32::from(!takes));
        let name = self.code.binary(Op::Add, awaited, FIRST_BARRIER);
        let operands = vec![self.code.register(name), (2u32 << WARPGROUP_BITS).into()];
        self.code.emit(if takes { "bar.sync" } else { "bar.arrive" }, operands);
    }

    /// Takes the turn or passes it on, if this code has turns.
    pub(super) fn hold_turn(&mut self, holds: bool) {
        if self.turn == Some(!holds) {
            self.meet(holds);
            self.turn = Some(holds);
        }
    }

    /// At the kernel's start the second warpgroup gives a turn, and at its end the first takes the
    /// one that is left over.
    pub(super) fn settle_turns(&mut self, is_end: bool) {
        if self.graph.values().any(|value| self.role.live[value] && self.takes_turns(value)) {
            let group = self.group();
            let acts = self.code.test(if is_end { Op::Eq } else { Op::Ne }, group, ZERO);
            self.branch(acts, |this, acts| _ = acts.then(|| this.meet(is_end)));
        }
    }
}

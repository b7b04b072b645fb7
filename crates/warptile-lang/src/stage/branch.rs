//! The device's `if`.

use warptile_tile_ir::{Op, Value};

use super::visit::{Snapshot, erased};
use super::{Closed, Flow, Gone, Handle, Region, Staged, State, Tracer, attempt, in_kernel};
use crate::Tile;

/// Records both arms from the same state, and merges what they leave.
#[track_caller]
pub fn branch<S: State, V: Staged>(
    condition: Tile<bool>,
    mut state: S,
    arms: [&dyn Fn(S) -> (Flow<V>, S); 2],
) -> (Flow<V>, S) {
    let (mut branching, mut result) = (Branching::start(condition, &mut state), None);
    for arm in arms {
        let region = Branching::open_arm();
        let (flow, left) = arm(state);
        state = left;
        let mut value = flow.ok();
        branching.close_arm(region, &mut state, erased(&mut value));
        result = result.or(value);
    }
    branching.finish(&mut state, erased(&mut result));
    (result.ok_or(Gone), state)
}

/// An `if` that is being recorded. It is not generic, so kernels do not compile it for each.
struct Branching {
    condition: Option<Value>,
    entry: Snapshot,
    tokens: Vec<Value>,
    arms: Vec<Arm>,
}

impl Branching {
    #[track_caller]
    fn start(condition: Tile<bool>, state: &mut dyn State) -> Branching {
        let condition =
            attempt(|tracer| tracer.single(condition.handle, "the condition of an `if`"));
        let entry = Snapshot::of(state, None);
        let tokens = in_kernel(|tracer| tracer.memory.tokens.clone());
        Branching { condition, entry, tokens, arms: Vec::new() }
    }

    #[track_caller]
    fn open_arm() -> Region {
        in_kernel(|tracer| tracer.open(true))
    }

    /// Puts `state` back as it was. An arm has a `value` unless it jumped away or failed.
    #[track_caller]
    fn close_arm(&mut self, region: Region, state: &mut dyn State, value: Option<&mut dyn Staged>) {
        let falls_through = value.is_some();
        let exit = Snapshot::of(state, value);
        in_kernel(|tracer| {
            self.entry.check_hosts(&exit, tracer);
            let values = falls_through.then(|| exit.values(tracer));
            tracer.memory.tokens.clone_from(&self.tokens);
            let exit = values.map(|values| (exit, values));
            self.arms.push(Arm { region: tracer.close(region), exit });
        });
        Snapshot::write(&self.entry.handles, state, None);
    }

    #[track_caller]
    fn finish(self, state: &mut dyn State, result: Option<&mut dyn Staged>) {
        let handles = in_kernel(|tracer| tracer.merge(self.condition, self.arms));
        Snapshot::write(&handles, state, result);
    }
}

struct Arm {
    region: Closed,
    /// What it leaves, unless it jumped away or failed.
    exit: Option<(Snapshot, Vec<Value>)>,
}

impl Tracer {
    fn merge(&mut self, condition: Option<Value>, mut arms: Vec<Arm>) -> Vec<Handle> {
        if let [Arm { exit: Some((first, _)), .. }, Arm { exit: Some((second, _)), .. }] = &arms[..]
        {
            first.check_hosts(second, self);
        }
        let Some(condition) = condition.filter(|_| !self.failed()) else {
            let exit = arms.into_iter().find_map(|arm| arm.exit);
            return exit.map(|(snapshot, _)| snapshot.adopt(None, self)).unwrap_or_default();
        };
        let (Some(otherwise), Some(then)) = (arms.pop(), arms.pop()) else { unreachable!() };
        match (then.exit, otherwise.exit) {
            (Some((snapshot, first)), Some((_, second))) => {
                let values = self.join(
                    condition,
                    [then.region, otherwise.region],
                    [first, second],
                    &snapshot,
                );
                snapshot.adopt(Some(&values), self)
            }
            // An arm that never comes back is all the `if` needs: the other simply follows it.
            (None, exit) => self.guard(condition, true, then.region, Arm { exit, ..otherwise }),
            (exit, None) => self.guard(condition, false, otherwise.region, Arm { exit, ..then }),
        }
    }

    fn guard(
        &mut self,
        condition: Value,
        taken_when: bool,
        gone: Closed,
        rest: Arm,
    ) -> Vec<Handle> {
        self.emit_guard(condition, taken_when, gone);
        self.inline(rest.region);
        rest.exit.map(|(snapshot, values)| snapshot.adopt(Some(&values), self)).unwrap_or_default()
    }

    fn emit_guard(&mut self, condition: Value, taken_when: bool, region: Closed) {
        let mut blocks = [region.block, Default::default()];
        if !taken_when {
            blocks.reverse();
        }
        self.emit_if(condition, blocks, [vec![], vec![]]);
    }

    /// Records `inside` as an `if` with no `else` and no results.
    pub(crate) fn when(&mut self, condition: Value, inside: impl FnOnce(&mut Tracer)) {
        let region = self.open(true);
        inside(self);
        let region = self.close(region);
        self.emit_guard(condition, true, region);
    }

    /// An `if` that gives `yields[0]` from the first block or `yields[1]` from the second.
    pub(crate) fn emit_if(
        &mut self,
        condition: Value,
        mut blocks: [warptile_tile_ir::Block; 2],
        yields: [Vec<Value>; 2],
    ) -> Vec<Value> {
        let types: Vec<_> = yields[0].iter().map(|value| self.ir.type_of(*value)).collect();
        for (block, values) in blocks.iter_mut().zip(yields) {
            self.terminate(block, Op::Yield { values: values.into() });
        }
        let [then_block, else_block] = blocks.map(Box::new);
        self.push(Op::If { condition, then_block, else_block }, &types)
    }

    /// Makes a result of each value on which the arms differ.
    fn join(
        &mut self,
        condition: Value,
        regions: [Closed; 2],
        values: [Vec<Value>; 2],
        snapshot: &Snapshot,
    ) -> Vec<Value> {
        // tileiras 13.3 cannot compile an `if` in a fold, where both arms are pure anyway.
        if self.fold_depth > 0
            && values[0]
                .iter()
                .zip(&values[1])
                .all(|(a, b)| a == b || self.shape(*a).is_empty() && self.shape(*b).is_empty())
        {
            regions.into_iter().for_each(|region| self.inline(region));
            let pairs = values[0].iter().zip(&values[1]);
            return pairs
                .map(|(a, b)| if a == b { *a } else { self.select(condition, *a, *b) })
                .collect();
        }
        let mut blocks = regions.map(|region| region.block);
        let [mut merged, second] = values;
        let differing: Vec<usize> =
            (0..merged.len()).filter(|slot| merged[*slot] != second[*slot]).collect();
        let mut yields = [Vec::new(), Vec::new()];
        for slot in &differing {
            let mut pair = [merged[*slot], second[*slot]];
            for arm in 0..2 {
                // A scalar in one arm stands for a whole tile of the other's shape.
                let (own, shape) = (pair[arm], self.shape(pair[1 - arm]).to_vec());
                if self.shape(own).is_empty() && !shape.is_empty() {
                    pair[arm] = self.append(&mut blocks[arm], |tracer| tracer.expand(own, &shape));
                }
                yields[arm].push(pair[arm]);
            }
            snapshot.check_shapes(*slot, pair, self);
        }
        for (slot, result) in differing.into_iter().zip(self.emit_if(condition, blocks, yields)) {
            merged[slot] = result;
        }
        merged
    }
}

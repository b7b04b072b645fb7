//! The device's `if`.

use warptile_tile_ir::Value;

use super::visit::{Snapshot, erased};
use super::{Closed, Flow, Gone, Handle, Region, Staged, State, Tracer, attempt, in_kernel};

/// Records both arms from the same state, and merges what they leave.
#[track_caller]
pub fn branch<S: State, V: Staged>(
    condition: Handle,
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

/// An `if` that is being recorded.
struct Branching {
    condition: Option<Value>,
    entry: Snapshot,
    tokens: Vec<Value>,
    arms: Vec<Arm>,
}

impl Branching {
    #[track_caller]
    fn start(condition: Handle, state: &mut dyn State) -> Branching {
        let condition = attempt(|tracer| tracer.single(condition, "the condition of an `if`"));
        let entry = Snapshot::of(state, None);
        let tokens = in_kernel(|tracer| tracer.memory.tokens.clone());
        Branching { condition, entry, tokens, arms: Vec::new() }
    }

    #[track_caller]
    fn open_arm() -> Region {
        in_kernel(|tracer| tracer.open())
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
        let nothing = self.open();
        let mut arms = [region.body, self.close(nothing).body];
        if !taken_when {
            arms.reverse();
        }
        self.with_emitter(|ir| ir.branch(condition, arms, Default::default()));
    }

    /// Records `inside` as an `if` with no `else` and no results.
    pub(crate) fn when(&mut self, condition: Value, inside: impl FnOnce(&mut Tracer)) {
        let region = self.open();
        inside(self);
        let region = self.close(region);
        self.emit_guard(condition, true, region);
    }

    /// Makes a result of each value on which the arms differ.
    fn join(
        &mut self,
        condition: Value,
        regions: [Closed; 2],
        values: [Vec<Value>; 2],
        snapshot: &Snapshot,
    ) -> Vec<Value> {
        let arms = regions.map(|region| region.body);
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
                    self.with_tiles(|tiles| tiles.resume(&arms[arm]));
                    pair[arm] = self.expand(own, &shape);
                    self.with_tiles(|tiles| tiles.suspend(&arms[arm]));
                }
                yields[arm].push(pair[arm]);
            }
            snapshot.check_shapes(*slot, pair, self);
        }
        let results = self.with_emitter(|ir| ir.branch(condition, arms, yields));
        for (slot, result) in differing.into_iter().zip(results) {
            merged[slot] = result;
        }
        merged
    }
}

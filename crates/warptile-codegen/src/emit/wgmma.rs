//! Products on Hopper's tensor cores, which run while the threads go on.
//!
//! A product is *in flight* from its commit until a wait, which is put off until something reads
//! its result. The ring buffers that it reads are released then. A loop's accumulator is summed in
//! its variable's own registers, its *home*, so the last product of a trip can stay in flight.

use rustc_hash::FxHashMap;
use warptile_dtype::ScalarType::F32;
use warptile_simt::{Op, PtxOperand, Scalar, Var};

use super::Emitter;
use super::hazards::Lease;
use super::mma::{above, factor_name, sum_name};
use super::ring::Release;
use crate::Choice;
use crate::ir::{Kind, Value};
use crate::layout::spanned;
use crate::plan::WARPGROUP_BITS;
use crate::plan::buffers::DEPTH_BYTES;
use crate::plan::products::{
    A, B, C, Method, Source, Unit, WGMMA_ROW_BITS, combinations, of, packed_bits,
};
use crate::scalar::{Code, Elem, FALSE, Word, ZERO, carrier};

/// The bits of a shared address that a descriptor holds, above the lowest four.
const ADDRESS_MASK: u32 = 0x3_ffff;

struct Flight {
    /// The tile that it is computing.
    value: Value,
    /// The nodes that must wait for it.
    readers: Vec<Value>,
    /// The stages that it reads, and the releases that wait for it.
    stages: Vec<usize>,
    releases: Vec<Release>,
}

#[derive(Default)]
pub struct Flights {
    /// From the oldest.
    queue: Vec<Flight>,
    /// For a product that is summed in a variable's registers, that variable.
    homes: FxHashMap<Value, Value>,
    /// The factors that were staged before a loop: the loop, the product and the place, and the buffer.
    pub staged: Vec<(Value, (Value, usize), Lease)>,
}

/// The product that stays in flight from one trip of a loop to the next.
pub struct Crossing {
    product: Value,
    /// The address and the guard of each release that waits for it.
    releases: Vec<[Var; 2]>,
}

impl Emitter<'_> {
    /// The index bits of its columns, if `value` is a product that can be left in flight.
    pub(super) fn flying_shape(&self, value: Value) -> Option<usize> {
        match self.plan.products.get(&value)?.unit {
            Unit::Warpgroup { column_bits, promotes: false } => Some(column_bits),
            _ => None,
        }
    }

    fn sole_user(&self, value: Value) -> Option<Value> {
        let mut users =
            self.plan.kernel.uses.users[value].iter().filter(|user| self.role.live[**user]);
        users.next().copied().filter(|_| users.next().is_none())
    }

    /// Whether the product `next` sums in the registers of `product`, with no wait between them.
    fn continues(&self, product: Value, next: Value) -> bool {
        let shape = |value| {
            Some((self.flying_shape(value)?, self.role.layouts[value], self.graph[value].parent))
        };
        let factor_type = |value: Value| self.graph[self.graph[value].operands[A]].ty;
        shape(next).is_some()
            && shape(next) == shape(product)
            && factor_type(next) == factor_type(product)
    }

    /// The nodes through which alone a loop's variable becomes its own next value.
    pub(super) fn chain(&self, owner: Value, variable: Value) -> Option<Vec<Value>> {
        let (graph, uses) = (self.graph, &self.plan.kernel.uses);
        let mut inside = uses.users[variable].iter().filter(|user| graph.contains(owner, **user));
        let mut next = inside.next().copied().filter(|_| inside.next().is_none())?;
        let (mut last, mut chain) = (variable, Vec::new());
        while graph[next].parent == Some(owner) {
            let node = &graph[next];
            match &node.kind {
                Kind::Assign(variables) => {
                    let place = node.operands.iter().position(|operand| *operand == last)?;
                    let is_only = uses.writers[variable].len() == 2 && node.end == graph[owner].end;
                    return (variables[place] == variable && is_only).then_some(chain);
                }
                _ if self.role.layouts[next] != self.role.layouts[variable] => break,
                Kind::Product(_) if node.operands[C] == last => {}
                Kind::Map(_) if node.ty == graph[variable].ty => {}
                _ => break,
            }
            chain.push(next);
            (last, next) = (next, self.sole_user(next)?);
        }
        None
    }

    /// Finds the variables of a loop that are the homes of its products.
    pub(super) fn find_homes(&mut self, owner: Value) {
        for variable in self.variables_of(owner) {
            let mut products = self.chain(owner, variable).unwrap_or_default();
            products.retain(|value| self.flying_shape(*value).is_some());
            self.flights.homes.extend(products.into_iter().map(|product| (product, variable)));
        }
    }

    pub(super) fn home_of(&self, product: Value) -> Option<Value> {
        self.flights.homes.get(&product).copied()
    }

    pub(super) fn is_home(&self, variable: Value) -> bool {
        self.flights.homes.values().any(|home| *home == variable)
    }

    /// Makes the readers of `home` wait for the newest product, in place of that product's own.
    pub(super) fn lands_in(&mut self, home: Value) {
        if let Some(flight) = self.flights.queue.last_mut() {
            (flight.value, flight.readers) = (home, self.plan.kernel.uses.readers(home));
        }
    }

    /// The stages whose buffers a product reads.
    fn stages_of(&self, product: Value) -> Vec<usize> {
        let Method { factors, sources, .. } = self.method(product);
        let in_rings =
            factors.iter().zip(sources).filter(|(_, source)| matches!(source, Source::Ring(_)));
        in_rings
            .filter_map(|(factor, _)| self.plan.pipeline.stage_of(self.graph.unspread(*factor).0))
            .collect()
    }

    pub(super) fn crossing(&mut self, owner: Value) -> Option<Crossing> {
        let (graph, uses) = (self.graph, &self.plan.kernel.uses);
        let body = || graph.body(owner).filter(|value| self.role.live[*value]);
        let product = body().filter(|value| graph[*value].product().is_some()).last()?;
        let Method { factors, sources, .. } = self.method(product);
        let is_straight = uses.writers[owner].is_empty()
            && body().all(|value| value <= product || !self.lands_all(value));
        let is_last =
            self.sole_user(product).is_some_and(|user| matches!(graph[user].kind, Kind::Assign(_)));
        // Registers that it reads must not be written again before a wait.
        let follows_a_wait = |factor: Value| {
            let earlier =
                body().filter(|value| *value < product && self.flying_shape(*value).is_some());
            let is_read = |reader: &Value| {
                *reader <= graph.unspread(factor).0 && graph[*reader].product().is_none()
            };
            earlier.into_iter().any(|value| uses.readers(value).iter().any(is_read))
        };
        let are_safe = [A, B].into_iter().all(|place| match sources[place] {
            Source::Registers(_) => follows_a_wait(factors[place]),
            Source::Ring(_) => true,
            Source::Staged(_) => {
                self.flights.staged.iter().any(|(_, own, _)| *own == (product, place))
            }
        });
        if self.home_of(product).is_none() || !is_straight || !is_last || !are_safe {
            return None;
        }
        let releases = self
            .stages_of(product)
            .iter()
            .map(|_| [ZERO, FALSE].map(|word| self.code.variable(word)))
            .collect();
        Some(Crossing { product, releases })
    }

    /// At a loop's head or after its end, takes up what the trip before left in flight.
    pub(super) fn arrive_in_flight(&mut self, crossing: Option<&Crossing>) {
        let Some(Crossing { product, releases }) = crossing else { return };
        let value = self.flights.homes[product];
        let mut readers = self.plan.kernel.uses.readers(value);
        readers.retain(|reader| !self.continues(*product, *reader));
        let releases = releases.iter().map(|vars| {
            let [barrier, guard] = vars.map(|var| self.code.snapshot(var));
            Release { barrier, guard }
        });
        let releases = releases.collect();
        self.flights.queue.push(Flight { value, readers, stages: Vec::new(), releases });
    }

    pub(super) fn leave_in_flight(&mut self, crossing: Option<&Crossing>) {
        self.land(usize::from(crossing.is_some()));
        let Some(Crossing { releases: vars, .. }) = crossing else { return };
        let mut releases =
            self.flights.queue.pop().map(|flight| flight.releases).unwrap_or_default().into_iter();
        for [barrier, guard] in vars {
            let release = releases.next().unwrap_or(Release { barrier: ZERO, guard: FALSE });
            self.code.ir.set(*barrier, release.barrier);
            self.code.ir.set(*guard, release.guard);
        }
    }

    /// Releases a stage once no product in flight reads it.
    pub(super) fn release_after_products(&mut self, stage: usize, release: Release) {
        match self.flights.queue.iter_mut().rfind(|flight| flight.stages.contains(&stage)) {
            Some(flight) => flight.releases.push(release),
            None => self.release(release),
        }
    }

    /// Waits until only the newest `left` products are in flight.
    pub(super) fn land(&mut self, left: usize) {
        let Some(count @ 1..) = self.flights.queue.len().checked_sub(left) else { return };
        self.hold_turn(false);
        self.code.emit("wgmma.wait_group.sync.aligned", vec![(left as u32).into()]);
        for Flight { value, releases, .. } in self.flights.queue.drain(..count).collect::<Vec<_>>()
        {
            releases.into_iter().for_each(|release| self.release(release));
            let is_mapped = self
                .sole_user(value)
                .is_some_and(|user| matches!(self.graph[user].kind, Kind::Map(_)));
            if let (Some(&home), true) = (self.flights.homes.get(&value), is_mapped) {
                self.read_variable(value, home, true);
            }
        }
    }

    /// Whether nothing may be in flight when a node starts.
    pub(super) fn lands_all(&self, value: Value) -> bool {
        matches!(self.graph[value].kind, Kind::If { .. } | Kind::For | Kind::Loop | Kind::Jump(_))
            && !self.graph.is_private(value)
    }

    pub(super) fn await_products(&mut self, value: Value) {
        if self.flights.queue.is_empty() {
            return;
        }
        let reads = |flight: &Flight| {
            flight.readers.iter().any(|reader| (value..self.graph[value].end).contains(reader))
        };
        match self.flights.queue.iter().rev().position(reads) {
            _ if self.lands_all(value) => self.land(0),
            Some(newer) => self.land(newer),
            None => {}
        }
    }

    /// The registers that a product sums in, once they hold its accumulator.
    fn accumulator(&mut self, value: Value, is_zero: bool) -> Vec<Var> {
        let (node, layout) = (&self.graph[value], self.role.layouts[value]);
        let (acc, old) = (node.operands[C], self.tile(node.operands[C], layout).elems);
        let vars = match self.flights.homes.get(&value) {
            Some(home) => self.variables[home].clone(),
            None if self.sole_user(acc).is_some() && self.continues(acc, value) => {
                self.variables[&acc].clone()
            }
            None => self.code.declare(carrier(node.ty), layout.len()),
        };
        for (var, elem) in vars
            .iter()
            .zip(old.iter())
            .filter(|(var, elem)| !is_zero && elem.word.var() != Some(**var))
        {
            self.code.ir.set(*var, elem.word);
        }
        self.variables.insert(value, vars.clone());
        vars
    }

    /// The descriptor of this warpgroup's first matrix of a factor, and whether it is transposed.
    fn descriptor(
        &mut self,
        value: Value,
        matrix: usize,
        base: Word,
        across: usize,
    ) -> Option<(Word, bool)> {
        let Method { sources, sides, teams, .. } = self.method(value);
        let buffer = sources[matrix].buffer()?;
        let depth = (DEPTH_BYTES / buffer.element_bytes).ilog2() as usize;
        let side = if matrix == A { &sides.m } else { &sides.n };
        let descriptor =
            buffer.descriptor(&of(matrix, &side[..across]), &of(matrix, &sides.k[..depth]))?;
        let mut columns = vec![0; WARPGROUP_BITS - crate::layout::LANE_BITS];
        columns.extend(teams.iter().map(|bit| buffer.offsets.apply(bit[matrix])));
        let own = self.code.linear(self.setup.warp, &columns);
        let address = self.code.binary(Op::Add, base, own);
        let address = self.code.binary(Op::And, address, ADDRESS_MASK);
        let address = self.code.binary(Op::Shr, address, 4u32);
        let address = self.code.resize(address, Scalar::U64);
        Some((self.code.binary(Op::Or, address, descriptor.bits), descriptor.is_transposed))
    }

    pub(super) fn warpgroup_product(
        &mut self,
        value: Value,
        bases: [Option<Word>; 2],
        column_bits: usize,
        promotes: bool,
    ) {
        let (node, Method { acc, sides, sources, factors, .. }) =
            (&self.graph[value], self.method(value));
        let ty = self.graph[factors[A]].ty;
        self.remark(
            value,
            Choice::Wgmma { columns: 1 << column_bits, is_left_shared: bases[A].is_some() },
        );
        let depth_bits = (DEPTH_BYTES as usize / ty.bytes()).ilog2() as usize;
        let [left, right] = self.signs(value).map(|sign| factor_name(ty, sign));
        let shape = format!("m64n{}k{}", 1 << column_bits, 1 << depth_bits);
        let opcode =
            format!("wgmma.mma_async.sync.aligned.{shape}.{}.{left}.{right}", sum_name(node.ty));
        let descriptors = [(A, WGMMA_ROW_BITS), (B, column_bits)].map(|(matrix, across)| {
            let descriptor = self.descriptor(value, matrix, bases[matrix]?, across);
            Some(descriptor.expect("the plan chose a buffer that has a descriptor"))
        });
        let mut flags: Vec<PtxOperand> = vec![1.into(); if ty.is_float() { 2 } else { 0 }];
        let transposes =
            descriptors.iter().flatten().map(|(_, is_transposed)| u32::from(*is_transposed).into());
        flags.extend(transposes.filter(|_| ty.bits() == 16));

        // Every register that the instructions read is written before the fence.
        let blocks =
            [above(&sides.n, column_bits), above(&sides.m, WGMMA_ROW_BITS), &sides.batch].concat();
        let left_bits = [sides.m[3], sides.k[packed_bits(ty) + 2]];
        let mut inputs = Vec::new();
        for first in combinations(&[&sides.k[depth_bits..], &blocks].concat()) {
            inputs.push([A, B].map(|matrix| {
                match (descriptors[matrix], sources[matrix].buffer()) {
                    (Some((descriptor, _)), Some(buffer)) => {
                        let moved = self.code.binary(
                            Op::Add,
                            descriptor,
                            u64::from(buffer.offsets.apply(first[matrix]) >> 4),
                        );
                        self.code.register(moved)
                    }
                    _ => {
                        let words = self.fragment(value, matrix, ty, first[matrix], &left_bits);
                        self.code.vector(&words)
                    }
                }
            }));
        }
        let is_zero = self.graph.constant(node.operands[C]) == Some(0);
        let mut sums: Vec<Elem> = match promotes {
            true => self.tile(node.operands[C], *acc).elems.to_vec(),
            false => Code::unpack(F32, &self.accumulator(value, is_zero), acc.len()),
        };
        let keeps = [false, true].map(|keeps| self.code.register(keeps));
        let sum_bits = of(C, &[&[sides.n[0], sides.m[3]], &sides.n[3..column_bits]].concat());
        self.code.locate(&node.span);

        let partial = self.code.declare(Scalar::F32, usize::from(promotes) << sum_bits.len());
        let steps = inputs.chunks(1 << (sides.k.len() - depth_bits));
        for (number, (first, steps)) in combinations(&blocks).zip(steps).enumerate() {
            let places: Vec<usize> =
                spanned(&sum_bits).map(|index| acc.register(first[C] | index)).collect();
            let words: Vec<Word> = match promotes {
                true => partial.iter().copied().map(Word::from).collect(),
                false => places.iter().map(|place| sums[*place].word).collect(),
            };
            if promotes || number == 0 {
                self.hold_turn(true);
                self.code.emit("wgmma.fence.sync.aligned", Vec::new());
            }
            for (step, [left, right]) in steps.iter().enumerate() {
                let keeps = keeps[usize::from(step > 0 || !is_zero && !promotes)].clone();
                let operands = [self.code.vector(&words), left.clone(), right.clone(), keeps];
                self.code
                    .emit(&opcode, operands.into_iter().chain(flags.iter().cloned()).collect());
            }
            if promotes {
                self.commit(value, Vec::new());
                self.land(0);
                for (place, var) in places.into_iter().zip(&partial) {
                    let word = self.code.snapshot(*var);
                    sums[place] = self.code.binary(Op::Add, sums[place].word, word).into();
                }
            }
        }
        if !promotes {
            let (mut readers, user) = (self.plan.kernel.uses.readers(value), self.sole_user(value));
            let is_in_place = |user: Value| match self.graph[user].kind {
                Kind::Assign(_) => self.flights.homes.contains_key(&value),
                _ => self.continues(value, user) && self.graph[user].operands[C] == value,
            };
            readers.retain(|_| !user.is_some_and(is_in_place));
            self.commit(value, readers);
        }
        self.hold(value, *acc, sums);
    }

    fn commit(&mut self, value: Value, readers: Vec<Value>) {
        self.code.emit("wgmma.commit_group.sync.aligned", Vec::new());
        self.flights.queue.push(Flight {
            value,
            readers,
            stages: self.stages_of(value),
            releases: Vec::new(),
        });
    }
}

//! Loads, stores and atomic updates of global memory.

use warptile_dtype::ScalarType;
use warptile_simt::{Action, Op, PtxOperand, Scalar, Unroll, Var};
use warptile_tile_ir::{AtomicMode, MemoryOrder, MemoryScope, Rounding};

use super::{Emitter, Threads, Tile};
use crate::Choice;
use crate::ir::{Access, Effect, Float, Value};
use crate::layout::{spanned, union};
use crate::scalar::{Code, Elem, TRUE, Word, carrier, constant};

/// A longer step is added to an address, and not left to the instruction.
const MAX_IMMEDIATE: u64 = 1 << 22;

/// The elements that one instruction accesses.
pub struct Vector {
    pub address: PtxOperand,
    pub mask: Word,
    pub indices: Vec<u32>,
}

/// An access's order and scope, as they stand in an instruction's name.
fn semantics(access: &Access) -> String {
    let scope = match access.scope {
        _ if access.semantics == MemoryOrder::Weak => return String::new(),
        Some(MemoryScope::TileBlock) => "cta",
        Some(MemoryScope::System) => "sys",
        _ => "gpu",
    };
    format!(".{}.{scope}", access.semantics)
}

/// The end of the name of an atomic instruction on `count` elements.
fn operation(effect: Effect, ty: ScalarType, count: usize) -> String {
    let (name, class) = match effect {
        Effect::Update(AtomicMode::AddF) => {
            let (words, is_half) = (Code::words(ty, count), ty.bits() == 16);
            let vector = if words > 1 { format!(".v{words}") } else { String::new() };
            let (exact, pairs) =
                (if is_half { ".noftz" } else { "" }, if is_half && count > 1 { "x2" } else { "" });
            return format!("add{exact}{vector}.{ty}{pairs}");
        }
        Effect::Update(AtomicMode::And) => ("and", 'b'),
        Effect::Update(AtomicMode::Or) => ("or", 'b'),
        Effect::Update(AtomicMode::Xor) => ("xor", 'b'),
        Effect::Update(AtomicMode::Add) => ("add", 'u'),
        Effect::Update(AtomicMode::Max) => ("max", 's'),
        Effect::Update(AtomicMode::Min) => ("min", 's'),
        Effect::Update(AtomicMode::UMax) => ("max", 'u'),
        Effect::Update(AtomicMode::UMin) => ("min", 'u'),
        Effect::Update(_) => ("exch", 'b'),
        _ => ("cas", 'b'),
    };
    format!("{name}.{class}{}", ty.bits())
}

impl<'a> Emitter<'a> {
    fn access_of(&self, value: Value) -> &'a Access {
        self.graph[value].access().expect("it is an access")
    }

    fn pointer(&mut self, pointer: Value, threads: &Threads, index: u32) -> PtxOperand {
        let (bits, distance) = self.stepped(pointer, index, MAX_IMMEDIATE);
        let base = self.element(pointer, threads, index & !bits).word;
        self.code.address(base, distance)
    }

    fn vectors(
        &mut self,
        value: Value,
        bits: &[u32],
        mask: Option<Value>,
        each: &mut dyn FnMut(&mut Self, &Vector) -> Vec<Elem>,
    ) -> Vec<Elem> {
        let (layout, mut results) = (self.role.layouts[value], Vec::new());
        for first in layout.without(union(bits.iter().copied())).indices() {
            let vector = Vector {
                address: self.pointer(self.access_of(value).pointer, &layout.threads, first),
                mask: mask.map_or(TRUE, |mask| self.element(mask, &layout.threads, first).word),
                indices: spanned(bits).map(|index| first | index).collect(),
            };
            self.code.locate(&self.graph[value].span);
            for (index, elem) in vector.indices.iter().zip(each(self, &vector)) {
                results.resize(layout.len(), elem);
                results[layout.register(*index)] = elem;
            }
        }
        results
    }

    /// Calls `each` on the vectors of an access, and gives what it does in the order of the registers.
    ///
    /// If the mask can split a vector, only a tile or a thread that it leaves whole uses vectors.
    pub(super) fn each_vector(
        &mut self,
        (value, mask): (Value, Option<Value>),
        has_results: bool,
        mut each: impl FnMut(&mut Self, &Vector) -> Vec<Elem>,
    ) -> Vec<Elem> {
        let (access, layout, ty) =
            (self.access_of(value), self.role.layouts[value], self.graph[value].ty);
        let shape = self.plan.kernel.shape(value);
        let [wide, narrow] =
            [shape.unmasked, shape.masked].map(|limit| shape.vector(&layout, limit));
        let Some(mask) = mask.filter(|_| wide != narrow) else {
            return self.vectors(value, wide, mask, &mut each);
        };
        // Tiles cannot change threads once the threads have gone different ways.
        access.data.into_iter().for_each(|data| _ = self.tile(data, layout));
        self.vectors(value, narrow, None, &mut |_, _| Vec::new());
        let is_whole = match access.interior {
            Some(interior) => self.scalar(interior).word,
            None => self.surely(mask, &layout).unwrap_or_else(|| self.every(mask, layout)),
        };
        let count = if has_results { layout.len() } else { 0 };
        let results: Vec<Var> = self.code.declare(carrier(ty), Code::words(ty, count));
        self.branch(is_whole, |this, is_whole| {
            let (bits, mask) = if is_whole { (wide, None) } else { (narrow, Some(mask)) };
            let elems = this.vectors(value, bits, mask, &mut each);
            let words = this.code.pack(ty, &elems);
            results.iter().zip(words).for_each(|(var, word)| this.code.ir.set(*var, word));
        });
        Code::unpack(ty, &results, count)
    }

    /// The bytes of an access's widest vector.
    pub(super) fn vector_bytes(&self, value: Value) -> u32 {
        let shape = self.plan.kernel.shape(value);
        (self.graph[value].ty.bytes() as u32)
            << shape.vector(&self.role.layouts[value], shape.unmasked).len()
    }

    fn elements(&mut self, value: Value, tile: Option<Value>, indices: &[u32]) -> Vec<Elem> {
        let (threads, zero) = (self.role.layouts[value].threads, constant(self.graph[value].ty, 0));
        indices
            .iter()
            .map(|index| tile.map_or(zero, |tile| self.element(tile, &threads, *index)))
            .collect()
    }

    /// The state space that pointers lead into.
    fn space(&self) -> &'static str {
        if self.plan.kernel.uses.has_alloca { "" } else { ".global" }
    }

    pub(super) fn load(&mut self, value: Value, mask: Option<Value>) -> Tile {
        let (node, access, layout) =
            (&self.graph[value], self.access_of(value), self.role.layouts[value]);
        let is_ordered =
            node.order.follows_writes || node.order.precedes_writes || node.order.follows_wait;
        let is_constant = access.is_weak_load() && !is_ordered && !self.space().is_empty();
        let name = format!(
            "ld{}{}{}",
            semantics(access),
            self.space(),
            if is_constant { ".nc" } else { "" }
        );
        // Threads that each read a changing value could disagree about it.
        let reads = if access.is_weak_load() { TRUE } else { self.is_owner(&layout) };
        let elems =
            self.each_vector((value, mask), true, |this, Vector { address, mask, indices }| {
                let guard = this.code.binary(Op::And, *mask, reads);
                let padding = if guard == TRUE {
                    Vec::new()
                } else {
                    this.elements(value, access.data, indices)
                };
                let padding = this.code.pack(node.ty, &padding);
                this.load_vector(&name, node.ty, indices.len(), address.clone(), (guard, &padding))
            });
        Tile::new(layout, elems)
    }

    fn store(&mut self, value: Value) {
        let (ty, access) = (self.graph[value].ty, self.access_of(value));
        let (name, is_owner) = (
            format!("st{}{}", semantics(access), self.space()),
            self.is_owner(&self.role.layouts[value]),
        );
        self.each_vector((value, access.mask), false, |this, Vector { address, mask, indices }| {
            let (guard, elems) = (
                this.code.binary(Op::And, *mask, is_owner),
                this.elements(value, access.data, indices),
            );
            this.store_vector(&name, ty, &elems, address.clone(), guard);
            Vec::new()
        });
    }

    fn update(&mut self, value: Value, is_used: bool) -> Vec<Elem> {
        let (ty, access) = (self.graph[value].ty, self.access_of(value));
        let is_reduction = !is_used
            && matches!(access.semantics, MemoryOrder::Relaxed | MemoryOrder::Release)
            && matches!(access.effect, Effect::Update(mode) if mode != AtomicMode::Exchange);
        let name = format!(
            "{}{}{}",
            if is_reduction { "red" } else { "atom" },
            semantics(access),
            self.space()
        );
        let is_owner = self.is_owner(&self.role.layouts[value]);
        self.each_vector(
            (value, access.mask),
            is_used,
            |this, Vector { address, mask, indices }| {
                if (access.effect, ty) == (Effect::Update(AtomicMode::AddF), ScalarType::BF16)
                    && this.plan.kernel.arch() < 90
                {
                    let addend = this.elements(value, access.data, indices)[0];
                    let guard = this.code.binary(Op::And, *mask, is_owner);
                    let old = this.add_by_swapping(access, address, addend, guard);
                    return Vec::from_iter(is_used.then_some(old));
                }
                let is_lone_half = ty.bytes() * indices.len() == 2;
                let half = if ty == ScalarType::F16 { Scalar::F16 } else { Scalar::U16 };
                let mut operands = vec![address.clone()];
                for tile in [access.expected, access.data].into_iter().flatten() {
                    let elems = this.elements(value, Some(tile), indices);
                    let words = if is_lone_half {
                        vec![this.code.half(elems[0], half)]
                    } else {
                        this.code.pack(ty, &elems)
                    };
                    operands.push(this.data(&words));
                }
                // A swap that is masked off gives what it expected.
                let zero = Word::Const(if is_lone_half { half } else { carrier(ty) }, 0);
                let unread = access
                    .expected
                    .map_or(zero, |tile| this.elements(value, Some(tile), indices)[0].word);
                let count = if is_reduction { 0 } else { Code::words(ty, indices.len()) };
                let olds: Vec<Var> = (0..count).map(|_| this.code.variable(unread)).collect();
                if !is_reduction {
                    operands.insert(0, this.data(&olds));
                }
                let guard = this.code.binary(Op::And, *mask, is_owner);
                this.code.guarded(
                    guard,
                    &format!("{name}.{}", operation(access.effect, ty, indices.len())),
                    operands,
                );
                match is_used {
                    true if is_lone_half => vec![this.code.widened(olds[0].into())],
                    true => Code::unpack(ty, &olds, indices.len()),
                    false => Vec::new(),
                }
            },
        )
    }

    /// Adds a bf16 atomically on a GPU that has no instruction for it, and gives the old value.
    fn add_by_swapping(
        &mut self,
        access: &Access,
        address: &PtxOperand,
        addend: Elem,
        guard: Word,
    ) -> Elem {
        let name = format!("atom{}{}.cas.b16", semantics(access), self.space());
        let add = Float::Math { op: Op::Add, rounding: Rounding::NearestEven, flushes: false };
        // A wrong guess costs one trip, as a load would.
        let old = self.code.variable(Word::Const(Scalar::U16, 0));
        self.code.when(guard, |code| {
            let body = code.block(|code| {
                let guess = code.snapshot(old);
                let widened = code.widened(guess);
                let sum = code.float(add, ScalarType::BF16, &[widened, addend]);
                let sum = code.half(sum, Scalar::U16);
                let inputs = vec![address.clone(), code.register(guess), code.register(sum)];
                let found = code.result_of(&name, Scalar::U16, inputs);
                let is_swapped = code.test(Op::Eq, found, guess);
                code.when(is_swapped, |code| code.ir.push(Action::Break));
                code.ir.set(old, found);
            });
            code.ir.push(Action::Loop { unroll: Unroll::Never, body });
        });
        let old = self.code.snapshot(old);
        self.code.widened(old)
    }

    pub(super) fn access(&mut self, value: Value) {
        let (ty, access, layout) =
            (self.graph[value].ty, self.access_of(value), self.role.layouts[value]);
        let is_used = !self.plan.kernel.uses.users[value].is_empty();
        if self.graph[value].bits > 0 {
            self.remark(
                value,
                Choice::Direct { bytes: self.vector_bytes(value), runs_ahead: false },
            );
        }
        self.in_order(value, |this| {
            let elems = match access.effect {
                Effect::Load => this.load(value, access.mask).elems.to_vec(),
                Effect::Store => return this.store(value),
                _ => this.update(value, is_used),
            };
            this.hold(value, layout, elems);
        });
        if is_used && !access.is_weak_load() {
            let owned = self.tile(value, layout);
            let elems = self.broadcast(&owned, ty);
            self.hold(value, layout, elems);
        }
    }
}

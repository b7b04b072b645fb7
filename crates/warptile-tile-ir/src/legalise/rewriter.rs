//! The walk that applies the rules, and the means by which they build operations.

use std::mem;

use warptile_target::Arch;

use super::Rule;
use super::facts::Facts;
use super::survey::Survey;
use crate::{
    Block, Comparison, ElementType, Inst, Interner, Kernel, Op, Overflow, Results, ScalarType,
    Signedness, SpanId, Type, TypeId, Value,
};

pub(super) struct Rewriter<'a> {
    /// The architecture that added hints are for.
    pub arch: Option<Arch>,
    pub survey: Survey,
    /// Whether the current instruction is in the body of a reduction or a scan.
    pub is_in_fold: bool,
    /// Whether it is in a `for` or a `loop`.
    pub is_in_loop: bool,
    /// What is known of each value, by index.
    pub facts: Vec<Facts>,
    rules: &'a [Rule],
    types: &'a mut Interner<Type>,
    value_types: &'a mut Vec<TypeId>,
    /// What the rules have emitted for the current instruction, whose source line it shares.
    emitted: Vec<Inst>,
    span: Option<SpanId>,
    is_removed: bool,
    /// The block's index and the grid's size along x, once needed, with the operations that get them.
    place: Option<([Value; 2], Vec<Inst>)>,
}

impl Rewriter<'_> {
    pub fn run(
        kernel: &mut Kernel,
        types: &mut Interner<Type>,
        (arch, survey): (Option<Arch>, Survey),
        rules: &[Rule],
    ) {
        let mut rewriter = Rewriter {
            arch,
            survey,
            is_in_fold: false,
            is_in_loop: false,
            facts: vec![Facts::default(); kernel.value_count()],
            rules,
            types,
            value_types: &mut kernel.value_types,
            emitted: Vec::new(),
            span: kernel.span,
            is_removed: false,
            place: None,
        };
        let body = &mut kernel.body;
        body.args.iter().for_each(|param| rewriter.facts[param.index()] = Facts::of_input());
        rewriter.block(body);
        body.ops.splice(..0, rewriter.place.into_iter().flat_map(|(_, prologue)| prologue));
    }

    fn block(&mut self, block: &mut Block) {
        for inst in mem::take(&mut block.ops) {
            self.legalise(inst, &mut block.ops);
        }
    }

    fn legalise(&mut self, mut inst: Inst, done: &mut Vec<Inst>) {
        self.span = inst.span;
        for rule in self.rules {
            if rule(self, &mut inst).is_some() && self.is_removed {
                break;
            }
        }
        let is_removed = mem::take(&mut self.is_removed);
        for helper in mem::take(&mut self.emitted) {
            self.legalise(helper, done);
        }
        if is_removed {
            return;
        }
        self.learn(&inst);
        let outside = (self.is_in_fold, self.is_in_loop);
        self.is_in_loop |= matches!(inst.op, Op::For { .. } | Op::Loop { .. });
        self.is_in_fold |= crate::verify::is_fold(&inst.op);
        inst.op.for_each_region_mut(&mut |region| self.block(region));
        (self.is_in_fold, self.is_in_loop) = outside;
        done.push(inst);
    }

    /// Drops the current instruction. What was emitted must [define](Self::define) its results.
    pub fn remove(&mut self) {
        self.is_removed = true;
    }

    pub fn ty(&self, value: Value) -> &Type {
        &self.types[self.value_types[value.index()].index()]
    }

    /// The shape of a tile. Any other value has none.
    pub fn shape(&self, value: Value) -> Vec<usize> {
        self.ty(value).as_tile().map(|tile| tile.shape.clone()).unwrap_or_default()
    }

    /// What a tile of numbers holds.
    pub fn element(&self, value: Value) -> Option<ScalarType> {
        self.ty(value).as_tile()?.scalar()
    }

    /// A new value that nothing defines yet.
    pub fn value(&mut self, ty: Type) -> Value {
        self.value_types.push(TypeId::new(self.types.intern(ty).0));
        self.facts.push(Facts::default());
        Value::new(self.value_types.len() - 1)
    }

    /// Emits `op` as the definition of `results`.
    pub fn define(&mut self, results: Results, op: Op) {
        self.emitted.push(Inst { op, results, span: self.span });
    }

    /// Emits `op`, with a result of each type.
    pub fn push<const N: usize>(&mut self, op: Op, types: [Type; N]) -> [Value; N] {
        self.define(Results::new(Value::new(self.value_types.len()), N), op);
        types.map(|ty| self.value(ty))
    }

    pub fn emit(&mut self, op: Op, ty: Type) -> Value {
        self.push(op, [ty])[0]
    }

    /// Emits `op`, whose result has the type of `like`.
    pub fn emit_like(&mut self, op: Op, like: Value) -> Value {
        self.emit(op, self.ty(like).clone())
    }

    /// Emits `op`, whose result has the shape of `like` and holds `element`.
    pub fn emit_as(&mut self, op: Op, like: Value, element: impl Into<ElementType>) -> Value {
        self.emit(op, Type::tile(element, self.shape(like)))
    }

    /// Emits instructions that were taken from a region.
    pub fn splice(&mut self, insts: impl IntoIterator<Item = Inst>) {
        self.emitted.extend(insts);
    }

    /// Gives what `inside` emits, for a region, and its result.
    pub fn collect<R>(&mut self, inside: impl FnOnce(&mut Self) -> R) -> (Vec<Inst>, R) {
        let outer = mem::take(&mut self.emitted);
        let result = inside(self);
        (mem::replace(&mut self.emitted, outer), result)
    }

    /// A region with no arguments that holds what `inside` emits, and ends as it says.
    pub fn region(&mut self, inside: impl FnOnce(&mut Self) -> Op) -> Box<Block> {
        let (ops, []) = self.collect(|rewriter| {
            let terminator = inside(rewriter);
            rewriter.push(terminator, [])
        });
        Box::new(Block { args: Vec::new(), ops })
    }

    /// A tile of the type of `like` that is filled with `bits`.
    pub fn constant_like(&mut self, like: Value, bits: u64) -> Value {
        self.emit_like(Op::Constant { elements: [bits].into() }, like)
    }

    pub fn add(&mut self, lhs: Value, rhs: Value) -> Value {
        self.emit_like(Op::AddI { overflow: Overflow::None, lhs, rhs }, lhs)
    }

    pub fn compare(
        &mut self,
        comparison: Comparison,
        signedness: Signedness,
        [lhs, rhs]: [Value; 2],
    ) -> Value {
        self.emit_as(Op::CmpI { comparison, signedness, lhs, rhs }, lhs, ScalarType::I1)
    }

    /// Integers as another width.
    pub fn resize(&mut self, source: Value, signedness: Signedness, to: ScalarType) -> Value {
        match self.element(source).map(|from| from.bits().cmp(&to.bits())) {
            Some(std::cmp::Ordering::Less) => {
                self.emit_as(Op::ExtI { signedness, source }, source, to)
            }
            Some(std::cmp::Ordering::Greater) => {
                self.emit_as(Op::TruncI { overflow: Overflow::None, source }, source, to)
            }
            _ => source,
        }
    }

    /// The same integers, of which no optimiser can tell where they came from.
    pub fn opaque(&mut self, lhs: Value, ty: ScalarType) -> Value {
        let rhs = self.hidden_zeros(ty, lhs);
        self.emit_like(Op::XorI { lhs, rhs }, lhs)
    }

    /// Zeros of `ty` in the shape of `like`, which no optimiser knows for zeros.
    pub fn hidden_zeros(&mut self, ty: ScalarType, like: Value) -> Value {
        let never = self.is_beyond_grid(0);
        let zero = self.resize(never, Signedness::Signed, ty);
        self.spread(zero, ty, like)
    }

    /// False in the shape of `like`. No optimiser knows that, or that two `variant`s are equal.
    pub fn hidden_false(&mut self, variant: usize, like: Value) -> Value {
        let never = self.is_beyond_grid(variant as u64);
        self.spread(never, ScalarType::I1, like)
    }

    /// Whether this block lies at least `margin` beyond the grid, which it never does.
    fn is_beyond_grid(&mut self, margin: u64) -> Value {
        let place = self.place.take().unwrap_or_else(|| {
            let (prologue, place) = self.collect(|rewriter| {
                [Op::GetTileBlockId {}, Op::GetNumTileBlocks {}]
                    .map(|op| rewriter.push(op, [ScalarType::I32; 3].map(Type::scalar))[0])
            });
            (place, prologue)
        });
        let [index, size] = self.place.insert(place).0;
        let margin = self.constant_like(size, margin);
        let limit = self.add(size, margin);
        self.compare(Comparison::GreaterThanOrEqual, Signedness::Unsigned, [index, limit])
    }

    fn spread(&mut self, source: Value, ty: ScalarType, like: Value) -> Value {
        let rank = self.shape(like).len();
        if rank == 0 {
            return source;
        }
        let source = self.emit(Op::Reshape { source }, Type::tile(ty, vec![1; rank]));
        self.emit_as(Op::Broadcast { source }, like, ty)
    }
}

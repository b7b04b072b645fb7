//! Building a random kernel: its values, its inputs, and the stores of its results.

use fastrand::Rng;
use warptile::ir::ScalarType::*;
use warptile::ir::{
    Builder, ElementType, MemoryOrder, Op, Overflow, ScalarType, Type, TypeId, Value,
};

use super::Generated;

pub const INTEGERS: &[ScalarType] = &[I1, I8, I16, I32, I32, I64];
pub const FLOATS: &[ScalarType] = &[F16, BF16, F32, F32, F64];
pub const ALL_FLOATS: &[ScalarType] = &[F16, BF16, F32, F64, TF32, F8E4M3FN, F8E5M2];
pub const ALL: &[ScalarType] =
    &[I1, I8, I16, I32, I64, F16, BF16, F32, F64, TF32, F8E4M3FN, F8E5M2];

/// The most passes that a loop makes.
pub const PASSES: usize = 4;

/// A tile that is the same on both devices, but for which NaN it holds.
#[derive(Clone)]
pub struct Tile {
    pub value: Value,
    pub ty: ScalarType,
    pub shape: Vec<usize>,
}

impl Tile {
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }
}

/// What a range of each part of the output holds.
pub struct Note {
    pub op: Op,
    pub value: Option<Value>,
    pub operand_types: Vec<ScalarType>,
    pub ty: ScalarType,
    pub count: usize,
    pub offset: usize,
    /// How many representable values the GPU may be away.
    pub ulps: u64,
    /// How many loops are around it.
    pub depth: usize,
    pub is_input: bool,
}

/// The values that an input has.
#[derive(Clone, Copy)]
pub enum Domain {
    /// Ordinary ones, extremes, infinities, NaNs and subnormals.
    Any,
    /// Whole numbers between these two, inclusive.
    Whole(i64, i64),
    /// From 0.5 to 2.
    NearOne,
}

pub struct Writer {
    pub rng: Rng,
    pub builder: Builder,
    /// The tiles in scope.
    pub pool: Vec<Tile>,
    pub block: Value,
    /// The start of the output, and of the part for this block and pass.
    pub outputs: [Value; 2],
    pub part_bytes: Value,
    pub depth: usize,
    pub notes: Vec<Note>,
    shapes: Vec<Vec<usize>>,
    blocks: u32,
    inputs: Value,
    input: Vec<u8>,
    stores_inputs: bool,
}

impl Writer {
    pub fn new(seed: u64, blocks: u32, stores_inputs: bool) -> Writer {
        let mut builder = Builder::new("k");
        let [bytes, int] =
            [ElementType::pointer(I8), I32.into()].map(|it| builder.intern(Type::scalar(it)));
        let [inputs, output, part_bytes] = [bytes, bytes, int].map(|ty| builder.arg(ty));
        let block = builder.push(Op::GetTileBlockId {}, &[int; 3]).at(0);
        let (rng, outputs) = (Rng::with_seed(seed), [output; 2]);
        let (pool, depth, notes, shapes, input) = Default::default();
        let mut writer = Writer {
            rng,
            builder,
            pool,
            block,
            outputs,
            part_bytes,
            depth,
            notes,
            shapes,
            blocks,
            inputs,
            input,
            stores_inputs,
        };
        writer.shapes = (0..2).map(|_| writer.new_shape(0)).collect();
        writer
    }

    /// Moves on by `index` times `parts` parts of the output.
    pub fn advance_output(&mut self, index: Value, parts: usize) {
        let parts = self.scalar(parts as i64);
        let number = self.multiply(index, parts);
        let offset = self.multiply(number, self.part_bytes);
        self.outputs[1] =
            self.like(Op::Offset { pointer: self.outputs[1], offset }, self.outputs[1]);
    }

    pub fn finish(mut self, parts_per_block: usize) -> Generated {
        self.builder.push(Op::Return { values: [].into() }, &[]);
        let part_bytes = self.next_offset();
        let module = self.builder.finish().unwrap_or_else(|faults| panic!("{faults:?}"));
        let Writer { blocks, input, notes, .. } = self;
        Generated { module, blocks, input, part_bytes, parts_per_block, notes }
    }

    pub fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    pub fn new_shape(&mut self, least_rank: usize) -> Vec<usize> {
        let rank = self.one_of(&[0, 1, 1, 1, 2, 2, 2, 3]).max(least_rank);
        let (mut shape, doublings) = (vec![1; rank], self.one_of(&[1, 3, 4, 5, 5, 6, 6, 7, 8]));
        (0..doublings).filter(|_| rank > 0).for_each(|_| shape[self.rng.usize(..rank)] *= 2);
        shape
    }

    pub fn tile_type(&mut self, element: impl Into<ElementType>, shape: &[usize]) -> TypeId {
        self.builder.intern(Type::tile(element, shape))
    }

    pub fn token_type(&mut self) -> TypeId {
        self.builder.intern(Type::Token)
    }

    pub fn push(&mut self, op: Op, element: impl Into<ElementType>, shape: &[usize]) -> Value {
        let ty = self.tile_type(element, shape);
        self.builder.push(op, &[ty]).at(0)
    }

    pub fn like(&mut self, op: Op, other: Value) -> Value {
        self.builder.push(op, &[self.builder.type_of(other)]).at(0)
    }

    pub fn token(&mut self, op: Op) -> Value {
        let ty = self.token_type();
        self.builder.push(op, &[ty]).at(0)
    }

    pub fn splat(&mut self, ty: ScalarType, shape: &[usize], number: i64) -> Value {
        self.push(Op::Constant { elements: [whole(ty, number)].into() }, ty, shape)
    }

    pub fn scalar(&mut self, number: i64) -> Value {
        self.splat(I32, &[], number)
    }

    pub fn multiply(&mut self, lhs: Value, rhs: Value) -> Value {
        self.like(Op::MulI { overflow: Overflow::None, lhs, rhs }, lhs)
    }

    pub fn bits(&mut self, ty: ScalarType, domain: Domain) -> u64 {
        let clean = |bits: u64| (bits & ty.mask()) >> ty.spare_bits() << ty.spare_bits();
        let (noise, unit, small) = (self.rng.u64(..), self.rng.f64(), self.rng.i64(-9..=9));
        match (domain, ty.float_format(), self.rng.u8(..16)) {
            (Domain::Whole(least, most), ..) => whole(ty, self.rng.i64(least..=most)),
            (Domain::NearOne, Some(format), _) => format.encode(0.5 + 1.5 * unit),
            (_, _, 0..3) => clean(noise),
            (_, _, 3..6) => whole(ty, small),
            (_, None, 6..8) => clean((ty.mask() / 2).wrapping_add_signed(small / 4)),
            (_, None, _) => clean((noise.cast_signed() >> self.rng.u32(..64)).cast_unsigned()),
            (_, Some(format), 6) => {
                format.encode(self.one_of(&[0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]))
            }
            (_, Some(format), 7) => {
                clean(noise & (format.sign_bit() | ty.mask() >> self.rng.u32(3..ty.bits())))
            }
            (_, Some(format), _) => format.encode((unit - 0.5) * 2f64.powi(small as i32)),
        }
    }

    /// A pointer to `count` elements of the input that are this block's alone.
    pub fn input_memory(
        &mut self,
        ty: ScalarType,
        count: usize,
        bits: &mut dyn FnMut(&mut Writer) -> u64,
    ) -> Value {
        let (start, share) = (self.input.len(), (count * ty.bytes()).next_multiple_of(16));
        for block in 1..=self.blocks as usize {
            for _ in 0..count {
                let bits = bits(self);
                self.input.extend(&bits.to_le_bytes()[..ty.bytes()]);
            }
            self.input.resize(start + block * share, 0);
        }
        let share = self.scalar(share as i64);
        let offset = self.multiply(self.block, share);
        let mine = self.like(Op::Offset { pointer: self.inputs, offset }, self.inputs);
        self.typed(mine, start, ty)
    }

    /// A pointer to `ty` that lies `offset` bytes after `bytes`.
    pub fn typed(&mut self, bytes: Value, offset: usize, ty: ScalarType) -> Value {
        let offset = self.scalar(offset as i64);
        let source = self.like(Op::Offset { pointer: bytes, offset }, bytes);
        self.push(Op::PtrToPtr { source }, ElementType::pointer(ty), &[])
    }

    /// Pointers that lie `offsets` after `base`, or else one after another.
    pub fn pointers(
        &mut self,
        base: Value,
        ty: ScalarType,
        shape: &[usize],
        offsets: Option<Value>,
    ) -> Value {
        let pointer = ElementType::pointer(ty);
        let source = self.push(Op::Reshape { source: base }, pointer, &vec![1; shape.len()]);
        let pointer = self.push(Op::Broadcast { source }, pointer, shape);
        let offset = offsets.unwrap_or_else(|| {
            let source = self.push(Op::Iota {}, I32, &[shape.iter().product()]);
            self.push(Op::Reshape { source }, I32, shape)
        });
        self.like(Op::Offset { pointer, offset }, pointer)
    }

    pub fn load(
        &mut self,
        pointer: Value,
        ty: ScalarType,
        shape: &[usize],
        token: Option<Value>,
    ) -> Tile {
        let (order, (scope, hints, mask, padding)) = (MemoryOrder::Weak, Default::default());
        let types = [self.tile_type(ty, shape), self.token_type()];
        let load = Op::LoadPtrTko { order, scope, hints, pointer, mask, padding, token };
        Tile { value: self.builder.push(load, &types).at(0), ty, shape: shape.to_vec() }
    }

    pub fn store(&mut self, pointer: Value, tile: Value, token: Option<Value>) -> Value {
        let (order, (scope, hints, mask)) = (MemoryOrder::Weak, Default::default());
        self.token(Op::StorePtrTko { order, scope, hints, pointer, tile, mask, token })
    }

    pub fn input_of(
        &mut self,
        ty: ScalarType,
        shape: &[usize],
        bits: &mut dyn FnMut(&mut Writer) -> u64,
    ) -> Tile {
        let base = self.input_memory(ty, shape.iter().product(), bits);
        let pointer = self.pointers(base, ty, shape, None);
        let tile = self.load(pointer, ty, shape, None);
        self.note_result(&tile, 0, true);
        tile
    }

    pub fn input(&mut self, ty: ScalarType, shape: &[usize], domain: Domain) -> Tile {
        self.input_of(ty, shape, &mut |writer| writer.bits(ty, domain))
    }

    /// An earlier tile that `fits`, if there is one, and chance agrees.
    pub fn earlier(&mut self, fits: &dyn Fn(&Tile) -> bool) -> Option<Tile> {
        let found: Vec<Tile> = self.pool.iter().filter(|tile| fits(tile)).cloned().collect();
        self.rng.choice(found).filter(|_| self.chance(85))
    }

    /// A tile of one of `types`, with at least `rank` axes.
    pub fn pick(&mut self, types: &[ScalarType], rank: usize) -> Tile {
        self.earlier(&|tile| types.contains(&tile.ty) && tile.shape.len() >= rank).unwrap_or_else(
            || {
                let (ty, shape) = (self.one_of(types), self.shapes[self.rng.usize(..2)].clone());
                let shape = if shape.len() < rank { self.new_shape(rank) } else { shape };
                let tile = self.input(ty, &shape, Domain::Any);
                self.pool.push(tile.clone());
                tile
            },
        )
    }

    /// A tile of type `ty` and of the shape of `other`, but not that one.
    pub fn partner(&mut self, ty: ScalarType, other: &Tile) -> Value {
        let fits =
            |tile: &Tile| tile.ty == ty && tile.shape == other.shape && tile.value != other.value;
        self.earlier(&fits).map(|tile| tile.value).unwrap_or_else(|| {
            let tile = self.input(ty, &other.shape, Domain::Any);
            self.pool.push(tile.clone());
            tile.value
        })
    }

    fn next_offset(&self) -> usize {
        let end = |note: &Note| (note.offset + note.count * note.ty.bytes()).next_multiple_of(16);
        self.notes.last().map_or(0, end)
    }

    /// Makes room in the output for what `op` gives, and says where.
    pub fn note(&mut self, op: Op, ty: ScalarType, count: usize) -> usize {
        let mut operand_types = Vec::new();
        op.for_each_operand(|operand| {
            let tile = self.builder.ty(self.builder.type_of(operand)).as_tile();
            operand_types.extend(tile.and_then(|tile| tile.scalar()));
        });
        let (offset, depth) = (self.next_offset(), self.depth);
        self.notes.push(Note {
            op,
            value: None,
            operand_types,
            ty,
            count,
            offset,
            ulps: 0,
            depth,
            is_input: false,
        });
        offset
    }

    fn note_result(&mut self, tile: &Tile, ulps: u64, is_input: bool) {
        let mut ops = self.builder.current().ops.iter().rev();
        let source = ops.find(|inst| inst.results.iter().any(|result| result == tile.value));
        let mut op = source.expect("the tile was made in this region").op.clone();
        op.for_each_region_mut(&mut |region| region.ops.truncate(1));
        let offset = self.note(op, tile.ty, tile.count());
        let note = self.notes.last_mut().expect("one was just added");
        (note.value, note.ulps, note.is_input) = (Some(tile.value), ulps, is_input);
        if !is_input || self.stores_inputs {
            let base = self.typed(self.outputs[1], offset, tile.ty);
            let pointer = self.pointers(base, tile.ty, &tile.shape, None);
            self.store(pointer, tile.value, None);
        }
    }

    /// Stores a result that may be `ulps` away on a GPU. If it is exact, later steps can use it.
    pub fn observe(&mut self, value: Value, ulps: u64) -> Tile {
        let ty = self.builder.ty(self.builder.type_of(value)).as_tile().expect("results are tiles");
        let tile =
            Tile { value, ty: ty.scalar().expect("results are numbers"), shape: ty.shape.clone() };
        self.note_result(&tile, ulps, false);
        self.pool.extend((ulps == 0 && tile.count() <= 512).then(|| tile.clone()));
        tile
    }

    pub fn exact(&mut self, op: Op, ty: ScalarType, shape: &[usize]) -> Tile {
        let value = self.push(op, ty, shape);
        self.observe(value, 0)
    }
}

pub fn whole(ty: ScalarType, number: i64) -> u64 {
    ty.float_format()
        .map_or(number.cast_unsigned() & ty.mask(), |format| format.encode(number as f64))
}

//! The tracer's way to its emitter, which keeps count of the values that each call defines.

use warptile_tile_ir::{Builder, ElementType, Op, ScalarType, Type, TypeId, Value};

use super::{Entry, Fact, Traced, Tracer};
use crate::element::Num;
use crate::emit::{Arithmetic, Binary, Emitter, Level, Parameter, ThreadEmitter, TileEmitter};
use crate::error::KernelError;
use crate::limits::MAX_VALUES;

/// What both levels have.
impl Tracer {
    pub(super) fn with_emitter<R>(&mut self, inside: impl FnOnce(&mut dyn Emitter) -> R) -> R {
        let result = inside(self.level.emitter_mut());
        self.admit_values();
        result
    }

    /// Brings the emitter's newest values into scope.
    fn admit_values(&mut self) {
        self.recorded += 1;
        let count = self.level.emitter().value_count();
        if count > MAX_VALUES {
            self.abandon(KernelError::TooLarge);
        }
        self.in_scope.extend(self.entries.len()..count);
        self.entries.resize(count, Entry { fact: Fact::Unknown, in_scope: true });
    }

    /// The shape of a tile. Any other value has none.
    pub fn shape(&self, value: Value) -> &[usize] {
        self.level.emitter().shape(value)
    }

    pub fn parameter(&mut self, parameter: Parameter) -> Value {
        self.with_emitter(|ir| ir.parameter(parameter))
    }

    pub fn scalar_constant(&mut self, num: Num, bits: u64) -> Value {
        let value = self.with_emitter(|ir| ir.constant(num, bits));
        self.with_fact(value, Fact::Const(bits))
    }

    pub fn constant(&mut self, ty: ScalarType, bits: u64, shape: &[usize]) -> Value {
        if shape.is_empty() {
            return self.scalar_constant(Num { ty, signed: true }, bits);
        }
        let value = self.emit(Op::Constant { elements: [bits].into() }, Type::tile(ty, shape));
        self.with_fact(value, Fact::Const(bits))
    }

    pub fn constant_like(&mut self, like: Value, bits: u64) -> Value {
        let value = self.with_emitter(|ir| ir.constant_like(like, bits));
        self.with_fact(value, Fact::Const(bits))
    }

    /// The bare operation, on operands that are read as `num`. It may be undefined for some.
    pub fn compute(&mut self, num: Num, operation: Arithmetic) -> Value {
        let result = self.with_emitter(|ir| ir.compute(num, operation));
        result.unwrap_or_else(|error| self.abandon(error))
    }

    pub fn apply(&mut self, binary: Binary, num: Num, lhs: Value, rhs: Value) -> Value {
        let result = self.compute(num, Arithmetic::Binary(binary, [lhs, rhs]));
        self.derive_range(result, (binary, num), [lhs, rhs])
    }

    pub fn with_constant(&mut self, binary: Binary, num: Num, lhs: Value, bits: u64) -> Value {
        let rhs = self.constant_like(lhs, bits);
        self.apply(binary, num, lhs, rhs)
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.with_emitter(|ir| ir.select(condition, if_true, if_false))
    }

    pub fn assert(&mut self, condition: Value, message: &str) {
        self.with_emitter(|ir| ir.assert(condition, message));
    }

    pub fn leave_kernel(&mut self) {
        self.with_emitter(|ir| ir.leave_kernel());
    }
}

/// What only thread-level kernels have.
impl Tracer {
    pub fn is_thread_level(&self) -> bool {
        matches!(self.level, Level::Threads(_))
    }

    pub fn with_threads<R>(&mut self, inside: impl FnOnce(&mut ThreadEmitter) -> R) -> Traced<R> {
        let Level::Threads(threads) = &mut self.level else {
            return Err(KernelError::ThreadLevelOnly.into());
        };
        let result = inside(threads);
        self.admit_values();
        Ok(result)
    }
}

/// What only tile kernels have. In a thread-level kernel, each of these ends the trace with a refusal.
impl Tracer {
    fn tiles(&mut self, what: impl FnOnce() -> String) -> &mut TileEmitter {
        if self.is_thread_level() {
            self.abandon(KernelError::TileLevelOnly { what: what() });
        }
        let Level::Tiles(tiles) = &mut self.level else { unreachable!("there are two levels") };
        tiles
    }

    pub fn require_tiles(&mut self, what: &str) {
        self.tiles(|| what.to_owned());
    }

    pub fn with_tiles<R>(&mut self, inside: impl FnOnce(&mut TileEmitter) -> R) -> R {
        let result = inside(self.tiles(|| "this operation on tiles".to_owned()));
        self.admit_values();
        result
    }

    /// The builder, for its types and its globals. Operations go through [`push`](Self::push).
    pub fn tile_ir(&mut self) -> &mut Builder {
        &mut self.tiles(|| "this operation on tiles".to_owned()).ir
    }

    /// Appends `op`, with a result of each type.
    pub fn push(&mut self, op: Op, types: &[TypeId]) -> Vec<Value> {
        self.tiles(|| format!("Tile IR's `{}`", op.info().name));
        self.with_tiles(|tiles| tiles.ir.push(op, types).iter().collect())
    }

    /// Appends `op`, with one result.
    pub fn emit(&mut self, op: Op, ty: Type) -> Value {
        self.tiles(|| match ty.as_tile().filter(|tile| !tile.shape.is_empty()) {
            Some(tile) => format!("a tile of shape {:?}", tile.shape),
            None => format!("Tile IR's `{}`", op.info().name),
        });
        self.with_tiles(|tiles| tiles.emit(op, ty))
    }

    /// Appends `op`, with one result of the same type as `like`.
    pub fn emit_like(&mut self, op: Op, like: Value) -> Value {
        self.tiles(|| format!("Tile IR's `{}`", op.info().name));
        self.with_tiles(|tiles| tiles.emit_like(op, like))
    }

    /// What a tile holds. A token or a view that is folded like one is taken for a `bool`, and the
    /// verifier refuses what comes of it.
    pub fn element_type(&self, value: Value) -> ElementType {
        let tile = match &self.level {
            Level::Tiles(tiles) => tiles.ir.ty(tiles.ir.type_of(value)).as_tile(),
            Level::Threads(_) => None,
        };
        tile.map_or(ScalarType::I1.into(), |tile| tile.element)
    }

    pub fn element(&self, value: Value) -> ScalarType {
        match self.element_type(value) {
            ElementType::Scalar(scalar) => scalar,
            _ => ScalarType::I1,
        }
    }
}

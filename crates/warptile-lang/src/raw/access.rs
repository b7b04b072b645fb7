//! The options of a raw load, store or atomic operation.

use warptile_tile_ir::{Hint, Hints, MemoryOrder, MemoryScope, Op, Type, Value};

use super::Token;
use crate::stage::{Traced, Tracer, attempt, refused};
use crate::{KernelError, Tile};

/// How a raw access is ordered and carried out.
///
/// Loads and stores are weak unless [`ordered`](Self::ordered). Atomic operations are relaxed at
/// device scope. An option that an operation does not have is refused.
#[derive(Clone, Default)]
#[must_use]
pub struct Access {
    token: Option<Token>,
    order: Option<(MemoryOrder, MemoryScope)>,
    latency: Option<u32>,
    tma: Option<bool>,
    in_bounds: Option<Vec<bool>>,
    mask: Option<Tile<bool>>,
}

impl Access {
    /// An access that follows no other.
    pub fn unordered() -> Access {
        Access::default()
    }

    /// An access that follows `token`.
    pub fn after(token: Token) -> Access {
        Access { token: Some(token), ..Access::default() }
    }

    /// Gives the access a memory order, which holds among the threads of `scope`.
    pub fn ordered(self, order: MemoryOrder, scope: MemoryScope) -> Access {
        Access { order: Some((order, scope)), ..self }
    }

    /// For a load or a store: hints how slow it is, from 1 to 10.
    pub fn latency(self, latency: u32) -> Access {
        Access { latency: Some(latency), ..self }
    }

    /// For a view's load or store: allows or forbids the tensor memory accelerator. Its stores
    /// write whole vectors of 16 bytes, even past the end of a row.
    pub fn tma(self, allowed: bool) -> Access {
        Access { tma: Some(allowed), ..self }
    }

    /// For a view: promises, for each axis, that the whole tile is inside. It needs Tile IR 13.4.
    pub fn in_bounds(self, axes: impl AsRef<[bool]>) -> Access {
        Access { in_bounds: Some(axes.as_ref().to_vec()), ..self }
    }

    /// For pointers: touches only the elements where `mask` is true.
    pub fn mask(self, mask: Tile<bool>) -> Access {
        Access { mask: Some(mask), ..self }
    }

    // Each operation takes the options that it has, and `finish` refuses any that are left.

    pub(super) fn take_order(&mut self) -> (MemoryOrder, Option<MemoryScope>) {
        let order = self.order.take().filter(|(order, _)| *order != MemoryOrder::Weak);
        order.map_or((MemoryOrder::Weak, None), |(order, scope)| (order, Some(scope)))
    }

    pub(super) fn take_atomic_order(&mut self) -> (MemoryOrder, MemoryScope) {
        self.order.take().unwrap_or((MemoryOrder::Relaxed, MemoryScope::Device))
    }

    pub(super) fn take_hints(&mut self, tracer: &Tracer, of_view: bool) -> Traced<Option<Hints>> {
        let hints = [
            self.tma.take_if(|_| of_view).map(Hint::AllowTma),
            self.latency.take().map(Hint::Latency),
        ];
        hints.iter().flatten().try_for_each(|hint| hint.check())?;
        Ok(Some(tracer.hints(hints.into_iter().flatten().collect()))
            .filter(|groups| !groups.is_empty()))
    }

    pub(super) fn take_in_bounds(&mut self, rank: usize) -> Box<[bool]> {
        self.in_bounds.take().unwrap_or_else(|| vec![false; rank]).into()
    }

    pub(super) fn take_mask(
        &mut self,
        tracer: &mut Tracer,
        shape: &[usize],
    ) -> Traced<Option<Value>> {
        let Some(mask) = self.mask.take() else { return Ok(None) };
        let mask = tracer.value(mask.handle)?;
        tracer.broadcast("a mask", mask, shape).map(Some)
    }

    pub(super) fn finish(self, tracer: &mut Tracer) -> Traced<Option<Value>> {
        let left = [
            ("latency", self.latency.is_some()),
            ("tma", self.tma.is_some()),
            ("in_bounds", self.in_bounds.is_some()),
            ("mask", self.mask.is_some()),
        ];
        match left.into_iter().find(|(_, is_set)| *is_set) {
            Some((option, _)) => Err(KernelError::NoSuchOption { option }.into()),
            None => self.token.map(|token| tracer.value(token.handle)).transpose(),
        }
    }
}

/// Records an operation that gives a token.
#[track_caller]
pub(super) fn writing(op: impl FnOnce(&mut Tracer) -> Traced<Op>) -> Token {
    Token::record(|tracer| op(tracer).map(|op| tracer.emit(op, Type::Token)))
}

/// Records an operation that gives a tile of the stated type, and a token.
#[track_caller]
pub(super) fn reading<T>(op: impl FnOnce(&mut Tracer) -> Traced<(Op, Type)>) -> (Tile<T>, Token) {
    let results = attempt(|tracer| {
        let (op, ty) = op(tracer)?;
        let types = [ty, Type::Token].map(|ty| tracer.tile_ir().intern(ty));
        let results = tracer.push(op, &types);
        Ok([0, 1].map(|at| tracer.handle(Some(results[at]))))
    });
    let [tile, token] = results.unwrap_or([refused(); 2]);
    (Tile::new(tile), Token::from_handle(token))
}

//! Operations that combine many elements: reductions, scans and matrix products.

use warptile_tile_ir::{Direction, Literal, Op, Type, Value};

use super::{Tile, scalar};
use crate::element::Num;
use crate::emit::Binary;
use crate::stage::{
    Fact, Handle, Region, Staged, Traced, Tracer, attempt, handles_of, refused, replace_handles,
};
use crate::{Element, KernelError, MmaInto, Number};

/// `lhs` times `rhs`, plus `acc`, on tensor cores where the types allow.
///
/// The shapes are `[M, K]`, `[K, N]` and `[M, N]`, with or without one batch axis in front. Integer
/// sums wrap.
#[track_caller]
pub fn mma<T: MmaInto<A>, A: Number>(lhs: Tile<T>, rhs: Tile<T>, acc: Tile<A>) -> Tile<A> {
    Tile::record(|tracer| {
        let [lhs, rhs, acc] = tracer.product_operands([lhs.handle, rhs.handle, acc.handle])?;
        let [lhs_signedness, rhs_signedness] = [Num::of::<T>().signedness(); 2];
        if !T::TYPE.is_float() {
            tracer.bound_passes(Num::of::<T>(), lhs);
        }
        let op = match T::TYPE.is_float() {
            true => Op::MmaF { fast_acc: false, lhs, rhs, acc },
            false => Op::MmaI { lhs_signedness, rhs_signedness, lhs, rhs, acc },
        };
        Ok(tracer.emit_like(op, acc))
    })
}

/// Reduces several tiles of one shape together, such as values and their indices.
///
/// `tiles` and `identity` are tuples or structs of tiles; those of `identity` are constant scalars.
/// Otherwise this is [`Tile::reduce`].
#[track_caller]
pub fn reduce<S: Staged + Clone>(
    tiles: S,
    axis: usize,
    identity: S,
    combine: impl Fn(S, S) -> S + Sync,
) -> S {
    fold(tiles, axis, None, identity, &combine)
}

/// Scans several tiles of one shape together, as [`reduce`] folds them. Otherwise this is
/// [`Tile::scan`].
///
/// The recurrence `s = g * s + x` is a scan of `(g, x)` from `(scalar(1.0), scalar(0.0))`, with
/// `|l, r| (l.0 * r.0, r.0 * l.1 + r.1)`.
#[track_caller]
#[doc(alias = "associative_scan")]
pub fn scan<S: Staged + Clone>(
    tiles: S,
    axis: usize,
    identity: S,
    combine: impl Fn(S, S) -> S + Sync,
) -> S {
    fold(tiles, axis, Some(Direction::Forward), identity, &combine)
}

/// Like [`scan`], from the last element to the first.
#[track_caller]
pub fn scan_rev<S: Staged + Clone>(
    tiles: S,
    axis: usize,
    identity: S,
    combine: impl Fn(S, S) -> S + Sync,
) -> S {
    fold(tiles, axis, Some(Direction::Reverse), identity, &combine)
}

#[track_caller]
fn fold<S: Staged + Clone>(
    mut tiles: S,
    axis: usize,
    scan: Option<Direction>,
    mut identity: S,
    combine: &dyn Fn(S, S) -> S,
) -> S {
    let (sources, identities) = (handles_of(&mut tiles), handles_of(&mut identity));
    let results = attempt(|tracer| tracer.open_fold(&sources, axis, &identities)).map(
        |(fold, region, args)| {
            let [earlier, later] = [0, 1].map(|side| {
                let mut operand = identity.clone();
                replace_handles(&mut operand, &mut args.iter().copied().skip(side).step_by(2));
                operand
            });
            (fold, region, handles_of(&mut combine(earlier, later)))
        },
    );
    let results = match results {
        Some((fold, region, combined)) => {
            attempt(|tracer| tracer.close_fold(fold, scan, region, &combined))
        }
        None => None,
    };
    replace_handles(
        &mut tiles,
        &mut results.into_iter().flatten().chain(std::iter::repeat(refused())),
    );
    tiles
}

impl<T: Element> Tile<T> {
    /// Folds `axis` with `combine`, and keeps it with size 1, so that the result broadcasts.
    ///
    /// The order is the device's choice: `combine` must be associative and commutative, and
    /// `identity` must leave any value as it is. `combine` is given scalars, and cannot load, store
    /// or assert.
    #[track_caller]
    pub fn reduce(
        self,
        axis: usize,
        identity: T,
        combine: impl Fn(Self, Self) -> Self + Sync,
    ) -> Self {
        fold(self, axis, None, scalar(identity), &combine)
    }

    /// The running fold along `axis`, each element included.
    ///
    /// `combine` is given what came before and then what follows. It need not be commutative, but
    /// is otherwise as in [`reduce`](Self::reduce).
    #[track_caller]
    pub fn scan(
        self,
        axis: usize,
        identity: T,
        combine: impl Fn(Self, Self) -> Self + Sync,
    ) -> Self {
        fold(self, axis, Some(Direction::Forward), scalar(identity), &combine)
    }

    /// Like [`scan`](Self::scan), from the last element to the first.
    #[track_caller]
    pub fn scan_rev(
        self,
        axis: usize,
        identity: T,
        combine: impl Fn(Self, Self) -> Self + Sync,
    ) -> Self {
        fold(self, axis, Some(Direction::Reverse), scalar(identity), &combine)
    }

    #[track_caller]
    pub(super) fn fold_with(
        self,
        binary: Binary,
        axis: usize,
        scan: Option<Direction>,
        identity: fn(Num) -> u64,
    ) -> Self {
        let num = Num::of::<T>();
        self.map(|tracer, _| {
            let identity = tracer.constant(num.ty, identity(num), &[]);
            let (fold, region, args) =
                tracer.open_fold(&[self.handle], axis, &[tracer.handle(Some(identity))])?;
            let (lhs, rhs) = (tracer.value(args[0])?, tracer.value(args[1])?);
            let combined = tracer.apply(binary, num, lhs, rhs);
            let results =
                tracer.close_fold(fold, scan, region, &[tracer.handle(Some(combined))])?;
            tracer.value(results[0])
        })
    }
}

macro_rules! folds {
    ($([$($generics:tt)*] $tile:ty { $($(#[$doc:meta])* $method:ident $binary:ident $scan:expr, $identity:expr;)* })*) => {$(
        impl<$($generics)*> $tile {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self, axis: usize) -> Self {
                self.fold_with(Binary::$binary, axis, $scan, $identity)
            }
        )*}
    )*};
}

folds! {
    [T: Number] Tile<T> {
        /// The sum along `axis`, which stays with size 1.
        sum Add None, |num| num.whole(0);
        /// The product along `axis`, which stays with size 1.
        product Mul None, |num| num.whole(1);
        /// The greatest element along `axis`, which stays with size 1. A number beats a NaN.
        reduce_max Max None, Num::least;
        /// The least element along `axis`, which stays with size 1. A number beats a NaN.
        reduce_min Min None, Num::greatest;
        /// The running sum along `axis`.
        cumsum Add Some(Direction::Forward), |num| num.whole(0);
        /// The running product along `axis`.
        cumprod Mul Some(Direction::Forward), |num| num.whole(1);
    }
    [] Tile<bool> {
        /// Whether any element along `axis` is true. The axis stays with size 1.
        any Or None, Num::least;
        /// Whether every element along `axis` is true. The axis stays with size 1.
        all And None, Num::greatest;
    }
}

impl<T: Number> Tile<T> {
    /// Where the first greatest element is along `axis`, which stays with size 1.
    ///
    /// A number beats a NaN, and with only NaNs it is 0. Negative infinities at the very end of the
    /// axis are taken for padding and do not beat one, so such padding is never the answer.
    #[track_caller]
    pub fn argmax(self, axis: usize) -> Tile<i32> {
        self.place_of(self.reduce_max(axis), axis, Num::least)
    }

    /// Like [`argmax`](Self::argmax), for the least element and padding of positive infinity.
    #[track_caller]
    pub fn argmin(self, axis: usize) -> Tile<i32> {
        self.place_of(self.reduce_min(axis), axis, Num::greatest)
    }

    #[track_caller]
    fn place_of(self, best: Self, axis: usize, padding: fn(Num) -> u64) -> Tile<i32> {
        self.along(axis, |line| {
            let (places, size) = (line.places(), line.len() as i32);
            let first = self.eq(best).select(places, size).reduce_min(axis);
            if !T::TYPE.is_float() {
                return first;
            }
            let last_nan = self.ne(self).select(places, 0).reduce_max(axis);
            let is_padding = best.eq(T::from_raw(padding(Num::of::<T>()))) & first.gt(last_nan);
            (is_padding | first.eq(size)).select(0, first)
        })
    }
}

struct Fold {
    axis: usize,
    shape: Vec<usize>,
    sources: Vec<Value>,
    identities: Vec<Literal>,
}

impl Tracer {
    /// Starts a fold's body, and gives its arguments: a pair of scalars for each source.
    fn open_fold(
        &mut self,
        tiles: &[Handle],
        axis: usize,
        identities: &[Handle],
    ) -> Traced<(Fold, Region, Vec<Handle>)> {
        let sources = tiles.iter().map(|tile| self.value(*tile)).collect::<Traced<Vec<_>>>()?;
        let first = *sources.first().ok_or(KernelError::Axis { axis, rank: 0 })?;
        self.check_axis(first, axis)?;
        let mut fold =
            Fold { axis, shape: self.shape(first).to_vec(), sources, identities: Vec::new() };
        for (source, identity) in fold.sources.iter().zip(identities) {
            if self.shape(*source) != fold.shape {
                return Err(KernelError::ShapeMismatch {
                    lhs: fold.shape,
                    rhs: self.shape(*source).to_vec(),
                }
                .into());
            }
            let identity = self.value(*identity)?;
            let Fact::Const(bits) = self.fact(identity) else {
                return Err(KernelError::NotConstant { what: "the identity of a reduction" }.into());
            };
            fold.identities.push(Literal { ty: self.element(identity), bits });
        }
        let region = self.open();
        let mut args = Vec::new();
        for identity in &fold.identities {
            let ty = self.tile_ir().intern(Type::scalar(identity.ty));
            let pair = self.with_tiles(|tiles| [tiles.ir.arg(ty), tiles.ir.arg(ty)]);
            args.extend(pair.map(|arg| self.handle(Some(arg))));
        }
        Ok((fold, region, args))
    }

    fn close_fold(
        &mut self,
        fold: Fold,
        scan: Option<Direction>,
        region: Region,
        combined: &[Handle],
    ) -> Traced<Vec<Handle>> {
        let values: Traced<Box<[Value]>> = combined
            .iter()
            .map(|value| self.single(*value, "the result of combining two elements"))
            .collect();
        let (body, values) = (self.close(region).body, values?);
        let body = self.with_tiles(|tiles| tiles.region(body, Op::Yield { values }));
        let Fold { axis, mut shape, sources, identities } = fold;
        let mut folded = shape.clone();
        if scan.is_none() {
            folded.remove(axis);
            shape[axis] = 1;
        }
        let types: Vec<_> = identities
            .iter()
            .map(|identity| self.tile_ir().intern(Type::tile(identity.ty, &folded[..])))
            .collect();
        let (identities, sources) = (identities.into(), sources.into());
        let op = match scan {
            Some(direction) => Op::Scan { axis, direction, identities, sources, body },
            None => Op::Reduce { axis, identities, sources, body },
        };
        let results = self.push(op, &types).into_iter().map(|result| {
            let kept = self.reshape(result, &shape);
            self.handle(Some(kept))
        });
        Ok(results.collect())
    }

    /// The values of a matrix product's operands and accumulator, whose shapes must fit.
    pub(crate) fn product_operands(&mut self, [lhs, rhs, acc]: [Handle; 3]) -> Traced<[Value; 3]> {
        let values = [self.value(lhs)?, self.value(rhs)?, self.value(acc)?];
        let shapes = values.map(|value| self.shape(value));
        if !warptile_tile_ir::is_matrix_product(shapes) {
            let [lhs, rhs, acc] = shapes.map(<[usize]>::to_vec);
            return Err(KernelError::Product { lhs, rhs, acc }.into());
        }
        Ok(values)
    }
}

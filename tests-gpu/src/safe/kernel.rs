//! The kernel that carries out a program's steps.

use fastrand::Rng;
use warptile::Tiles;
use warptile::prelude::*;

use super::any::{AnyOut, AnyTile, AnyView, Ty, typed};
use super::extras::Extras;
use super::program::{Kind, Step};
use super::{arithmetic, shapes};

/// What a step can read.
#[derive(Clone, Staged)]
struct Scope {
    /// One that broadcasts to the outputs, one of any size, and the two operands of a GEMM.
    inputs: [AnyView; 4],
    /// A small number that is given at launch.
    trips: Scalar<i32>,
    /// The innermost loop's counter, or else the block's first index.
    counter: Scalar<i32>,
    /// Whether every tile keeps the outputs' shape.
    is_plain: bool,
}

/// What a step can change.
#[derive(Staged)]
struct State {
    tiles: [AnyTile; 3],
    outputs: Vec<AnyOut>,
    extras: Option<Extras>,
}

#[kernel]
pub fn random(
    outputs: Vec<AnyOut>,
    extras: Option<Extras>,
    inputs: [AnyView; 4],
    trips: Scalar<i32>,
    (steps, is_plain): (Vec<Step>, bool),
) {
    let counter = typed!(AnyOut(out) = &outputs[0] => out.indices()[0]);
    let scope = Scope { inputs, trips, counter, is_plain };
    let mut state = State::new(outputs, extras, &scope);
    for step in &steps {
        if step.kind == Kind::Return {
            let leaves = scope.condition(step, state.tiles[0]);
            if leaves {
                return;
            }
        }
        state.take(step, &scope);
    }
    state.finish();
}

fn with_hints<T: Element>(rng: &mut Rng, mut tiles: Tiles<T>) -> Tiles<T> {
    let paddings = [Padding::NegZero, Padding::Nan, Padding::PosInf, Padding::NegInf];
    let padding = rng.choice(paddings).filter(|it| it.bits(T::TYPE).is_some() && rng.u8(..4) == 0);
    tiles = tiles.padding(padding.unwrap_or(Padding::Zero));
    tiles = if rng.u8(..3) == 0 { tiles.tma(rng.bool()) } else { tiles };
    if rng.u8(..4) == 0 { tiles.latency(rng.u32(1..=10)) } else { tiles }
}

impl Scope {
    /// One of the elements of `tile`, where the kernel may rearrange. Otherwise the counter.
    fn datum(&self, tile: AnyTile) -> Scalar<i32> {
        if self.is_plain { self.counter } else { tile.fit(&[1]).cast::<i32>().reshape([]) }
    }

    fn condition(&self, step: &Step, tile: AnyTile) -> Scalar<bool> {
        match step.seed % 3 {
            0 => self.counter.lt(self.trips - 1),
            1 => ((self.counter + self.trips) & 1).eq(0),
            _ => (self.datum(tile) & 1).eq(0),
        }
    }
}

impl State {
    fn new(outputs: Vec<AnyOut>, extras: Option<Extras>, scope: &Scope) -> State {
        let (first, out) = (scope.inputs[0], &outputs[0]);
        let like =
            typed!(AnyView(x) = first => typed!(AnyOut(out) = out => x.load_like(out).into()));
        let (shape, index) = typed!(AnyOut(out) = out => (out.dims(), out.indices()));
        let own = typed!(AnyView(x) = scope.inputs[1] => x.tiles(&shape).load(&index[..]).into());
        let places = Tile::<i32>::iota(shape[shape.len() - 1]) + index[0];
        State { tiles: [like, own, places.broadcast(shape).into()], outputs, extras }
    }

    /// The shape of the first output's tile, and its place.
    fn place(&self) -> (Vec<usize>, Vec<Scalar<i32>>) {
        typed!(AnyOut(out) = &self.outputs[0] => (out.dims(), out.indices()))
    }

    fn store(&mut self, output: usize, tile: AnyTile, tma: Option<bool>) {
        typed!(AnyOut(out) = &mut self.outputs[output] => {
            let tile = tile.fit(&out.dims()).cast();
            match tma {
                Some(tma) => out.tma(tma).store(tile),
                None => out.store(tile),
            }
        });
    }

    fn finish(&mut self) {
        let [first, second, _] = self.tiles;
        if self.outputs.len() == 1 {
            return self.store(0, arithmetic::mixed(first, second), None);
        }
        self.store(0, first, None);
        self.store(1, second, None);
    }

    fn take(&mut self, step: &Step, scope: &Scope) {
        let rng = &mut Rng::with_seed(step.seed);
        let target = [0, 0, 0, 1, 1, 2][rng.usize(..if scope.is_plain { 5 } else { 6 })];
        let (a, b) = (self.tiles[target], self.tiles[(target + rng.usize(1..3)) % 3]);
        let output = rng.usize(..2) % self.outputs.len();
        self.tiles[target] = match step.kind {
            Kind::Elementwise => arithmetic::elementwise(rng, a, b),
            Kind::Convert => arithmetic::converted(rng, a),
            Kind::Fold => arithmetic::folded(rng, a, b),
            Kind::Product => arithmetic::multiplied(rng, a, b),
            Kind::Rearrange => a.rearranged(rng, b, scope.counter + scope.trips),
            Kind::Gemm => self.gemm(rng, a, scope),
            Kind::Load => arithmetic::mixed(self.load(rng, b, scope), a),
            Kind::Gather => {
                let places = b.cast::<i32>() & 31;
                let index = [places - 1, places >> 1, places & 1];
                let index = &index[..self.place().0.len()];
                arithmetic::mixed(typed!(AnyView(x) = scope.inputs[1] => x.gather(index).into()), a)
            }
            Kind::Window => {
                let (shape, index) = self.place();
                let start = index.iter().zip(&shape).map(|(index, size)| *index * *size as i32);
                let start = Vec::from_iter(
                    start.map(|it| it + scope.counter * rng.i32(-2..3) + rng.i32(-3..4)),
                );
                let window = typed!(AnyView(x) = scope.inputs[1] => with_hints(rng, x.tiles(shape)).load_at(&start[..]).into());
                arithmetic::mixed(window, a)
            }
            Kind::Reorder => a.reordered(rng, scope.counter - scope.trips),
            Kind::Mask => {
                let inside = typed!(AnyOut(out) = &self.outputs[0] => out.is_inside());
                let a = a.fit(&inside.dims());
                typed!(AnyTile(a) = a => inside.select(a, scalar(1).cast()).into())
            }
            Kind::Reload => {
                let own = typed!(AnyOut(out) = &self.outputs[output] => out.load().into());
                if rng.bool() { own } else { arithmetic::mixed(own, a) }
            }
            Kind::Store => return self.store(output, a, rng.bool().then(|| rng.bool())),
            Kind::Accumulate | Kind::Scatter | Kind::Sweep => {
                let Some(extras) = &mut self.extras else { return };
                match step.kind {
                    Kind::Accumulate => return extras.accumulate(rng, b.like(a).cast(), a.cast()),
                    Kind::Scatter => return extras.scatter(rng, a, scope.datum(b)),
                    _ => arithmetic::mixed(a, extras.sweep(rng, b, scope.counter).into()),
                }
            }
            Kind::If => return self.branch(step, scope),
            Kind::For => return self.count(step, scope),
            Kind::While => return self.repeat(step, scope),
            Kind::Return => return,
        };
    }

    fn load(&self, rng: &mut Rng, data: AnyTile, scope: &Scope) -> AnyTile {
        let (mut shape, mut index) = self.place();
        if rng.u8(..3) == 0 && !scope.is_plain {
            shape = shapes::split(rng, shapes::count(&shape), index.len());
        }
        let axis = rng.usize(..index.len());
        index[axis] = match rng.u8(..8) {
            0 => index[axis],
            1 => scalar(rng.i32(0..3)),
            2 => index[axis] + scope.counter - 1,
            3 => scope.datum(data) & 3,
            4 => scope.trips - scope.counter - 1,
            5 => (index[axis] * 2 + scope.counter).min(scope.trips) / 2,
            _ => scope.counter,
        };
        typed!(AnyView(x) = scope.inputs[1] => {
            let tiles = with_hints(rng, x.tiles(shape));
            if rng.u8(..4) == 0 { tiles.load_clamped(&index[..]) } else { tiles.load(&index[..]) }.into()
        })
    }

    fn gemm(&self, rng: &mut Rng, start: AnyTile, scope: &Scope) -> AnyTile {
        let (shape, index) = self.place();
        let sizes = [shape[0], shape[shape.len() - 1]].map(|size| size.min(128));
        let (depth, seeds) =
            (1 << rng.u32(if scope.is_plain { 4 } else { 2 }..=6), [rng.u64(..), rng.u64(..)]);
        let load = |side: usize, k: Scalar<i32>| {
            let (mut shape, mut place) = ([depth; 2], [k; 2]);
            (shape[side], place[side]) = (sizes[side], index[side * (index.len() - 1)]);
            typed!(AnyView(x) = scope.inputs[2 + side] => {
                let tiles = with_hints(&mut Rng::with_seed(seeds[side]), x.tiles(shape));
                AnyTile::from(tiles.padding(Padding::Zero).load(place))
            })
        };
        let steps = typed!(AnyView(x) = scope.inputs[2] => x.tiles([sizes[0], depth]).count(1));
        let factor: Ty = load(0, scalar(0)).ty();
        sum_products(arithmetic::accumulator(rng, factor, start.fit(&sizes)), steps, load)
    }
}

#[device]
fn sum_products(
    mut acc: AnyTile,
    steps: Scalar<i32>,
    load: impl Fn(usize, Scalar<i32>) -> AnyTile + Sync,
) -> AnyTile {
    for k in 0..steps {
        acc = arithmetic::product(load(0, k), load(1, k), acc);
    }
    acc
}

#[device]
impl State {
    /// Takes `steps`, and then gives each tile its old type and shape, as control flow requires.
    fn take_all(&mut self, steps: &[Step], scope: &Scope, counter: Scalar<i32>) {
        let (before, scope) = (self.tiles, Scope { counter, ..scope.clone() });
        steps.iter().for_each(|step| self.take(step, &scope));
        self.tiles = [0, 1, 2].map(|at| self.tiles[at].like(before[at]));
    }

    fn branch(&mut self, step: &Step, scope: &Scope) {
        let (first, second) = step.body.split_at(step.body.len().div_ceil(2));
        let is_taken = scope.condition(step, self.tiles[1]);
        if is_taken {
            self.take_all(first, scope, scope.counter);
        } else {
            self.take_all(second, scope, scope.counter);
        }
    }

    fn count(&mut self, step: &Step, scope: &Scope) {
        let (trips, body) = (scope.trips, &step.body[..]);
        let tiles = typed!(AnyView(x) = scope.inputs[1] => x.size(0).min(3));
        let form = step.seed % 8;
        let ends = [
            [scalar(0), scalar(3)],
            [scalar(0), tiles],
            [scope.counter - 1, trips],
            [scalar(0), trips],
        ];
        let [start, end] = ends[(form as usize).min(3)];
        if form == 5 {
            for counter in (0..=trips * 2).rev().step_by(2) {
                self.take_all(body, scope, counter);
            }
        } else if form == 6 {
            for counter in 1..trips as u32 + 1 {
                self.take_all(body, scope, counter as i32);
            }
        } else if form == 7 {
            for counter in 0..trips + 1 {
                if counter == 1 {
                    continue;
                }
                self.take_all(body, scope, counter);
            }
        } else {
            for counter in start..end {
                self.take_all(body, scope, counter);
            }
        }
    }

    fn repeat(&mut self, step: &Step, scope: &Scope) {
        let mut counter = scalar(0);
        while counter <= scope.trips {
            self.take_all(&step.body, scope, counter);
            let is_done = scope.datum(self.tiles[0]) & 3 == 3;
            if is_done {
                break;
            }
            counter += 1;
        }
    }
}

//! A random program as data: its steps, its tensors and its hints.

use fastrand::Rng;
use warptile::prelude::*;
use warptile::{Launch, Result};

use super::any::{AnyPartition, AnyTensor, Ty, typed};
use super::arithmetic::FACTORS;
use super::extras::ExtrasArgs;
use super::shapes::{self, LARGEST};
use super::tensors::{Operand, Recipe};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Staged)]
pub enum Kind {
    Elementwise,
    Convert,
    Fold,
    Product,
    Rearrange,
    Gemm,
    Load,
    Gather,
    Window,
    Reorder,
    Mask,
    Reload,
    Store,
    Accumulate,
    Scatter,
    Sweep,
    If,
    For,
    While,
    Return,
}

/// How often each kind is drawn in each of three styles: anything; mostly rearrangements in loops;
/// and a large GEMM with an elementwise epilogue, for which the cluster size is passed on.
const WEIGHTS: [(Kind, [usize; 3]); 20] = [
    (Kind::Elementwise, [12, 4, 8]),
    (Kind::Convert, [7, 3, 4]),
    (Kind::Fold, [6, 10, 0]),
    (Kind::Product, [2, 1, 0]),
    (Kind::Rearrange, [8, 16, 0]),
    (Kind::Gemm, [2, 0, 1]),
    (Kind::Load, [4, 3, 0]),
    (Kind::Gather, [1, 1, 0]),
    (Kind::Window, [2, 1, 0]),
    (Kind::Reorder, [2, 2, 0]),
    (Kind::Mask, [1, 0, 1]),
    (Kind::Reload, [3, 3, 0]),
    (Kind::Store, [3, 3, 0]),
    (Kind::Accumulate, [1, 0, 0]),
    (Kind::Scatter, [2, 1, 0]),
    (Kind::Sweep, [2, 2, 0]),
    (Kind::If, [3, 2, 0]),
    (Kind::For, [5, 9, 1]),
    (Kind::While, [1, 1, 0]),
    (Kind::Return, [1, 0, 0]),
];

const GEMM: usize = 2;

/// The length of the row that each block owns, and of the one that it scatters to.
const ROW: usize = 52;

/// One statement. It adapts to whatever tiles it finds, so any step can be left out.
#[derive(Clone, Debug, Staged)]
pub struct Step {
    pub kind: Kind,
    /// The source of its own choices.
    pub seed: u64,
    /// What an `if` or a loop holds.
    pub body: Vec<Step>,
}

fn steps(rng: &mut Rng, style: usize, count: usize, depth: usize) -> Vec<Step> {
    let urn = WEIGHTS.iter().flat_map(|(kind, weights)| vec![*kind; weights[style]]);
    let nests = |kind: &Kind| matches!(kind, Kind::If | Kind::For | Kind::While);
    let urn = Vec::from_iter(urn.filter(|kind| depth < 2 || !nests(kind)));
    let step = |_| {
        let (kind, seed, length) =
            (urn[rng.usize(..urn.len())], rng.u64(..), rng.usize(2..=5 - depth));
        let body = if nests(&kind) { steps(rng, style, length, depth + 1) } else { Vec::new() };
        Step { kind, seed, body }
    };
    (0..count).map(step).collect()
}

/// A kernel in the safe language, with its arguments.
#[derive(Clone, Debug)]
pub struct Program {
    pub(super) steps: Vec<Step>,
    style: usize,
    /// Each with the shape of its tiles.
    outputs: Vec<(Recipe, Vec<usize>)>,
    inputs: [Recipe; 4],
    trips: i32,
    group: usize,
    /// The occupancy, the worker warps and the cluster size.
    pub(super) hints: [Option<u32>; 3],
}

/// A program's tensors on one device.
pub struct Operands {
    outputs: Vec<Operand>,
    inputs: Vec<Operand>,
    totals: Tensor<i32>,
    places: Tensor<i16>,
    rows: Tensor<i32>,
}

impl Program {
    /// The program with this seed.
    pub fn new(seed: u64) -> Program {
        let rng = &mut Rng::with_seed(seed);
        let style = if rng.u8(..32) == 0 { GEMM } else { rng.usize(..2) };
        let rank = if style == GEMM { 2 } else { [1, 2, 2, 2, 2, 3][rng.usize(..6)] };
        let elements = 1 << rng.u32(..=LARGEST.ilog2()).midpoint(rng.u32(..=LARGEST.ilog2()));
        let tile = match (style, rank, rng.u8(..32)) {
            (GEMM, ..) => vec![128; 2],
            (0, 2, 0..2) => vec![64; 2],
            _ => shapes::split(rng, elements, rank),
        };
        let is_aligned = rng.bool();
        let size = |rng: &mut Rng, tile: usize| match rng.usize(1..=tile * 5 / 2) {
            size if is_aligned && tile >= 8 => size.next_multiple_of(16),
            size => size,
        };
        let shape = Vec::from_iter(tile.iter().map(|tile| size(rng, *tile)));

        let mut like = shape.clone();
        match rng.u8(..8) {
            0 => like[rng.usize(..rank)] = 1,
            1 => _ = like.remove(0),
            _ => {}
        }
        let any = Vec::from_iter(tile.iter().map(|tile| size(rng, *tile)));
        let other = if style == GEMM { shape.clone() } else { any };
        let (factor, depth) = (FACTORS[rng.usize(..FACTORS.len())], size(rng, 48));
        let common = Ty::ALL[rng.usize(..Ty::ALL.len())];
        let recipe = |rng: &mut Rng, shape: Vec<usize>| {
            let ty = if rng.bool() { common } else { Ty::ALL[rng.usize(..Ty::ALL.len())] };
            Recipe::new(rng, ty, shape)
        };
        let inputs = [
            recipe(rng, like),
            recipe(rng, other).sometimes_repeated(rng),
            Recipe::new(rng, factor, vec![shape[0], depth]).of_small_numbers(),
            Recipe::new(rng, factor, vec![depth, shape[rank - 1]]).of_small_numbers(),
        ];
        let mut outputs = vec![(recipe(rng, shape.clone()), tile.clone())];
        if rng.u8(..if style == GEMM { 4 } else { 2 }) == 0 {
            let (mut shape, mut tile) = (shape, tile);
            if rng.bool() && style != GEMM {
                (shape[rank - 1], tile[rank - 1]) = (shape[rank - 1].div_ceil(tile[rank - 1]), 1);
            }
            outputs.push((recipe(rng, shape), tile));
        }
        let hints = [
            (rng.u8(..3) == 0).then(|| [1, 2, 2, 3, 4, 8, 16, 32][rng.usize(..8)]),
            (rng.u8(..3) == 0).then(|| 4 << rng.u32(..2)),
            (rng.u8(..4) == 0 || style == GEMM).then(|| 2 << rng.u32(..4)),
        ];
        let (length, trips, group) = (rng.usize(2..=7), rng.i32(0..=4), rng.usize(1..=3));
        let mut steps = steps(rng, style, if style == GEMM { 2 } else { length }, 0);
        if style == GEMM {
            steps.insert(0, Step { kind: Kind::Gemm, seed: rng.u64(..), body: Vec::new() });
        }
        Program { steps, style, outputs, inputs, trips, group, hints }
    }

    /// The blocks along each axis of the outputs.
    fn grid(&self) -> Vec<usize> {
        let (first, tile) = &self.outputs[0];
        first.shape.iter().zip(tile).map(|(size, tile)| size.div_ceil(*tile)).collect()
    }

    /// Makes its tensors on `device`.
    pub fn operands(&self, device: &Device) -> Result<Operands> {
        Ok(Operands {
            outputs: self.outputs.iter().map(|(it, _)| it.make(device)).collect::<Result<_>>()?,
            inputs: self.inputs.iter().map(|it| it.make(device)).collect::<Result<_>>()?,
            totals: device.zeros([4, 13])?,
            places: device.zeros([self.grid().iter().product(), ROW])?,
            rows: device.zeros([self.grid(), vec![ROW]].concat())?,
        })
    }

    /// Its launch on `operands`.
    pub fn launch(&self, operands: &mut Operands) -> Launch {
        let outputs = operands.outputs.iter_mut().zip(&self.outputs).map(|(output, (_, tile))| {
            typed!(AnyTensor(it) = &mut output.view => AnyPartition::from(it.partition(tile).grouped(self.group)))
        });
        let rank = self.outputs[0].1.len();
        let rows = operands.rows.partition([vec![1; rank], vec![16]].concat()).whole(rank);
        let extras =
            ExtrasArgs { totals: &mut operands.totals, places: &mut operands.places, rows };
        let mut launch = super::kernel::random(
            Vec::from_iter(outputs),
            (self.style != GEMM).then_some(extras),
            [0, 1, 2, 3].map(|at| &operands.inputs[at].view),
            self.trips,
            (self.steps.clone(), self.style == GEMM),
        );
        let setters = [Launch::occupancy, Launch::worker_warps, Launch::cluster_size];
        for (set, hint) in setters.into_iter().zip(self.hints) {
            if let Some(value) = hint {
                launch = set(launch, value);
            }
        }
        launch
    }

    /// Runs it, and gives all the memory that it could write.
    pub fn run(&self, device: &Device) -> Result<Vec<Vec<u64>>> {
        self.run_with(device, &|launch| launch.launch(device))
    }

    pub(super) fn run_with(&self, device: &Device, run: super::Run) -> Result<Vec<Vec<u64>>> {
        let mut operands = self.operands(device)?;
        run(self.launch(&mut operands))?;
        let words = |it: &Tensor<i32>| Ok(it.to_vec()?.into_iter().map(|it| it as u64).collect());
        let places = operands.places.to_vec()?.into_iter().map(|it| it as u64).collect();
        let extras = [words(&operands.totals), words(&operands.rows), Ok(places)];
        operands.outputs.iter().map(Operand::bits).chain(extras).collect()
    }
}

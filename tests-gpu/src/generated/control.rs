//! The order of a kernel's steps, and its branches and loops.

use warptile::ir::ScalarType::{I1, I32};
use warptile::ir::{Block, Comparison, Op, Overflow, Signedness, Value};

use super::Generated;
use super::writer::{ALL, Domain, PASSES, Tile, Writer};

/// How many results a kernel stores, at least.
const RESULTS: usize = 20;

/// Each kind of step, with its weight.
type Step = (u32, fn(&mut Writer));
const STEPS: [Step; 13] = [
    (24, Writer::rounded_float),
    (8, Writer::approximate_float),
    (22, Writer::integer),
    (16, Writer::conversion),
    (8, Writer::comparison),
    (8, Writer::rearrangement),
    (4, Writer::fold),
    (4, Writer::view_access),
    (2, Writer::gather),
    (2, Writer::atomic),
    (1, Writer::exchange),
    (1, Writer::promise),
    (1, Writer::product),
];

impl Writer {
    pub fn random_kernel(mut self) -> Generated {
        self.advance_output(self.block, PASSES * PASSES);
        self.steps(3);
        self.construct(0);
        while self.results() < RESULTS {
            if self.chance(5) { self.construct(0) } else { self.steps(1) }
        }
        self.finish(PASSES * PASSES)
    }

    fn results(&self) -> usize {
        self.notes.iter().filter(|note| !note.is_input).count()
    }

    fn steps(&mut self, count: usize) {
        for _ in 0..count {
            let mut left = self.rng.u32(..STEPS.iter().map(|(weight, _)| weight).sum::<u32>());
            let mut steps = STEPS.iter();
            let chosen = steps
                .find(|(weight, _)| left.checked_sub(*weight).map(|rest| left = rest).is_none());
            chosen.expect("the weights add up").1(self);
        }
    }

    /// A branch or a loop, inside `nesting` others.
    fn construct(&mut self, nesting: usize) {
        let x = self.pick(ALL, 0);
        let result = match self.rng.u8(..10) {
            0..4 => self.branch(&x, nesting),
            4..7 => self.counted(&x, nesting),
            _ => self.repeated(&x, nesting),
        };
        self.observe(result, 0);
        if nesting == 0 && self.chance(10) {
            let int = self.tile_type(I32, &[]);
            let blocks = self.builder.push(Op::GetNumTileBlocks {}, &[int; 3]);
            let is_second = self.compare_ints(Comparison::Equal, self.block, blocks.at(1), &[]);
            self.jump_if(is_second, Op::Return { values: [].into() });
        }
    }

    /// A few steps, and a tile like `x` that they leave.
    fn body(&mut self, x: &Tile, nesting: usize) -> Value {
        let count = self.rng.usize(1..=3);
        self.steps(count);
        if nesting == 0 && self.chance(25) {
            self.construct(1);
        }
        let (condition, if_true) = (self.partner(I1, x), self.partner(x.ty, x));
        self.like(Op::Select { condition, if_true, if_false: x.value }, x.value)
    }

    /// A region that ends in what `fill` gives. Its tiles go out of scope.
    fn region(&mut self, fill: impl FnOnce(&mut Writer) -> Op) -> Box<Block> {
        let saved = (self.pool.clone(), self.outputs, self.depth);
        self.builder.open(Block::default());
        let end = fill(self);
        self.builder.push(end, &[]);
        (self.pool, self.outputs, self.depth) = saved;
        Box::new(self.builder.close())
    }

    fn jump_if(&mut self, condition: Value, jump: Op) {
        let [then_block, else_block] =
            [jump, Op::Yield { values: [].into() }].map(|end| self.region(|_| end));
        self.builder.push(Op::If { condition, then_block, else_block }, &[]);
    }

    fn branch(&mut self, x: &Tile, nesting: usize) -> Value {
        let condition = self.input(I1, &[], Domain::Any).value;
        let [then_block, else_block] = [(); 2]
            .map(|()| self.region(|writer| Op::Yield { values: [writer.body(x, nesting)].into() }));
        self.like(Op::If { condition, then_block, else_block }, x.value)
    }

    /// Starts a loop's body, in which `pass` gives the part of the output and `x` is carried.
    fn start_pass(&mut self, pass: Value, x: &Tile) -> Tile {
        let carried = Tile { value: self.builder.arg(self.builder.type_of(x.value)), ..x.clone() };
        self.advance_output(pass, PASSES.pow(self.depth as u32));
        self.depth += 1;
        // Twice, so that steps are likely to use it.
        self.pool.extend([carried.clone(), carried.clone()]);
        carried
    }

    fn counted(&mut self, x: &Tile, nesting: usize) -> Value {
        let (unsigned, stride) = (self.rng.bool(), self.rng.i64(1..=3));
        // The assembler gets an unsigned loop with small bounds wrong.
        let start = self.rng.i64(-5..5) + if unsigned { 1000 } else { 0 };
        let ends = Domain::Whole(start, start + stride * PASSES as i64);
        let (lower, upper, step) =
            (self.scalar(start), self.input(I32, &[], ends).value, self.scalar(stride));
        let body = self.region(|writer| {
            let counter = writer.builder.arg(writer.builder.type_of(lower));
            let lhs =
                writer.like(Op::SubI { overflow: Overflow::None, lhs: counter, rhs: lower }, lower);
            let (signedness, rounding) = (Signedness::Signed, warptile::ir::Rounding::Zero);
            let pass = writer.like(Op::DivI { signedness, rounding, lhs, rhs: step }, lower);
            let carried = writer.start_pass(pass, x);
            if writer.chance(30) {
                let skips = writer.compare_ints(Comparison::Equal, pass, writer.block, &[]);
                writer.jump_if(skips, Op::Continue { values: [carried.value].into() });
            }
            Op::Continue { values: [writer.body(&carried, nesting)].into() }
        });
        self.like(
            Op::For { unsigned, lower, upper, step, initial: [x.value].into(), body },
            x.value,
        )
    }

    fn repeated(&mut self, x: &Tile, nesting: usize) -> Value {
        let last = self.input(I32, &[], Domain::Whole(0, PASSES as i64 - 1)).value;
        let (zero, one) = (self.scalar(0), self.scalar(1));
        let body = self.region(|writer| {
            let pass = writer.builder.arg(writer.builder.type_of(zero));
            let carried = writer.start_pass(pass, x);
            let next = writer.body(&carried, nesting);
            let is_last = writer.compare_ints(Comparison::GreaterThanOrEqual, pass, last, &[]);
            writer.jump_if(is_last, Op::Break { values: [next].into() });
            let pass =
                writer.like(Op::AddI { overflow: Overflow::NoWrap, lhs: pass, rhs: one }, one);
            Op::Continue { values: [pass, next].into() }
        });
        self.like(Op::Loop { initial: [zero, x.value].into(), body }, x.value)
    }
}

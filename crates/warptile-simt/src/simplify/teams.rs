//! Thread numbers, and loops that are spread over threads.

use super::Simplifier;
use crate::ops::Origin;
use crate::{Action, Id, LoopKind, Op, Operand, PtxOperand, Range, Scalar, Statement, Team, Var};

const THREADS: [(Id, Id); 3] =
    [(Id::ThreadX, Id::ThreadsX), (Id::ThreadY, Id::ThreadsY), (Id::ThreadZ, Id::ThreadsZ)];
const BLOCKS: [(Id, Id); 3] =
    [(Id::BlockX, Id::BlocksX), (Id::BlockY, Id::BlocksY), (Id::BlockZ, Id::BlocksZ)];

/// A member's number, and how many members there are.
type Place = [Operand; 2];

impl Simplifier {
    pub(super) fn define_id(&mut self, var: Var, id: Id) {
        let value = self.id(id);
        self.ir.push(Action::Let { var, op: Op::Bitcast, operands: vec![value] });
    }

    /// As a `u32`, and as a constant if the kernel's bounds fix it.
    fn id(&mut self, id: Id) -> Operand {
        let bounds = self.ir.kernel.bounds;
        for (size, (index, extent)) in bounds.threads.into_iter().flatten().zip(THREADS) {
            if id == extent || id == index && size == 1 {
                return Operand::from(if id == extent { size } else { 0 });
            }
        }
        if let (Id::BlocksInCluster, Some(shape)) = (id, bounds.cluster) {
            return shape.into_iter().product::<u32>().into();
        }
        match id.origin() {
            Origin::Register(..) => self.ir.compute(Scalar::U32, Op::Id(id), []).into(),
            Origin::Special(name) => {
                let result = self.ir.declare(&[Scalar::U32.into()]);
                self.ir.call("mov.u32", &result, &[PtxOperand::Symbol(name.to_owned())]);
                result[0].into()
            }
            Origin::Threads(size) => {
                let [thread, _] = self.place(&THREADS, Scalar::U32);
                self.arithmetic(Op::Shr, thread, size.ilog2().into())
            }
        }
    }

    /// Leaves out what would change nothing, so that the output stays short.
    fn arithmetic(&mut self, op: Op, lhs: Operand, rhs: Operand) -> Operand {
        match (op, lhs.integer(), rhs.integer()) {
            (Op::Add | Op::Sub | Op::Shr, _, Some(0)) | (Op::Mul | Op::Div, _, Some(1)) => lhs,
            (Op::Mul, Some(0), _) => lhs,
            (Op::Add, Some(0), _) | (Op::Mul, Some(1), _) => rhs,
            _ => self.ir.evaluate(self.ir.type_of(lhs), op, &[lhs, rhs]),
        }
    }

    /// The place along `axes` together, the first counting fastest.
    fn place(&mut self, axes: &[(Id, Id)], ty: Scalar) -> Place {
        let [mut number, mut count] = [0, 1].map(|bits| Operand::Const(ty, bits));
        for (index, extent) in axes {
            let [index, extent] = [*index, *extent].map(|id| {
                let value = self.id(id);
                self.ir.convert(value, ty)
            });
            let before = self.arithmetic(Op::Mul, index, count);
            number = self.arithmetic(Op::Add, number, before);
            count = self.arithmetic(Op::Mul, count, extent);
        }
        [number, count]
    }

    /// The place in a run of `size` threads of the block. The last run may be short.
    fn place_in_run(&mut self, size: u32) -> Place {
        let [thread, threads] = self.place(&THREADS, Scalar::U32);
        let number = self.arithmetic(Op::And, thread, (size - 1).into());
        if threads.integer().is_some_and(|threads| threads % i128::from(size) == 0) {
            return [number, size.into()];
        }
        let first = self.arithmetic(Op::Sub, thread, number);
        let rest = self.arithmetic(Op::Sub, threads, first);
        [number, self.arithmetic(Op::Min, rest, size.into())]
    }

    fn place_in(&mut self, team: Team) -> Place {
        let axes = match team {
            Team::Warp => return self.place_in_run(32),
            Team::Warpgroup => return self.place_in_run(128),
            Team::Grid => return self.place(&[THREADS, BLOCKS].concat(), Scalar::U64),
            Team::Cluster => &[&THREADS[..], &[(Id::BlockInCluster, Id::BlocksInCluster)]].concat(),
            Team::Block => &THREADS[..],
            Team::ThreadX => &THREADS[..1],
            Team::ThreadY => &THREADS[1..2],
            Team::ThreadZ => &THREADS[2..],
            Team::BlockX => &BLOCKS[..1],
            Team::BlockY => &BLOCKS[1..2],
            Team::BlockZ => &BLOCKS[2..],
        };
        self.place(axes, Scalar::U32)
    }

    /// A serial loop over this thread's passes. Counting passes, and not items, cannot overflow.
    pub(super) fn spread(&mut self, team: Team, var: Var, range: Range, body: &[Statement]) {
        let Range { start, end, unroll, .. } = range;
        let ty = self.ir.type_of(var).carrier();
        let counter = ty.unsigned();
        let [number, members] = self.place_in(team);
        let wide = self.ir.type_of(number).carrier().promoted(counter);
        let last = self.ir.evaluate(ty, Op::Max, &[start, end]);
        let items = self.arithmetic(Op::Sub, last, start);
        let items = self.ir.convert(items, counter);
        let [items, number, members] = [items, number, members].map(|v| self.ir.convert(v, wide));
        let passes = match items.integer().zip(members.integer()) {
            Some((all, each)) if all % each == 0 => self.arithmetic(Op::Div, items, members),
            _ => {
                let one = Operand::Const(wide, 1);
                let has_any = self.ir.evaluate(Scalar::Bool, Op::Lt, &[number, items]);
                let steps = [(Op::Sub, number), (Op::Sub, one), (Op::Div, members), (Op::Add, one)];
                let passes =
                    steps.iter().fold(items, |lhs, (op, rhs)| self.arithmetic(*op, lhs, *rhs));
                self.ir.evaluate(wide, Op::Select, &[has_any, passes, Operand::Const(wide, 0)])
            }
        };
        let [passes, number, members, start] =
            [passes, number, members, start].map(|value| self.ir.convert(value, counter));
        // The body may assign the variable that the start was read from.
        let first = self.ir.binary(Op::Add, start, number);
        let pass = self.ir.variable(counter);
        let body = self.scoped(|this| {
            let before = this.arithmetic(Op::Mul, pass.into(), members);
            let item = this.arithmetic(Op::Add, first.into(), before);
            this.ir.push(Action::Let { var, op: Op::Bitcast, operands: vec![item] });
            body.iter().for_each(|statement| this.statement(statement));
        });
        let (start, kind) = (Operand::Const(counter, 0), LoopKind::Serial);
        self.ir.push(Action::For { var: pass, start, end: passes, kind, unroll, body });
    }
}

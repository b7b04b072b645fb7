//! Turns each `parallel` loop into a serial loop over one thread's share of its iterations.

use super::ids::{BLOCKS, THREADS, flattened};
use super::rewrite::rewrite;
use crate::{Action, Builder, Id, Kernel, LoopKind, Op, Operand, Scalar, Team};

pub(super) fn run(kernel: &mut Kernel) {
    let is_parallel = |_: &Kernel, action: &Action| {
        matches!(action, Action::For { kind: LoopKind::Parallel(_), .. })
    };
    rewrite(kernel, is_parallel, serialize);
}

/// The new loop counts the thread's iterations and not the items, so its counter cannot overflow.
fn serialize(ir: &mut Builder, action: Action) {
    let Action::For { var, start, end, kind: LoopKind::Parallel(team), unroll, body } = action
    else {
        return;
    };
    let ty = ir.type_of(var).carrier();
    let counter = ty.unsigned();
    let [rank, size] = rank_and_size(ir, team);
    let wide = ir.type_of(rank).carrier().promoted(counter);
    let last = ir.evaluate(ty, Op::Max, &[start, end]);
    let items = ir.arithmetic(Op::Sub, last, start);
    let items = ir.convert(items, counter);
    let [items, rank, size] = [items, rank, size].map(|value| ir.convert(value, wide));
    let trip_count = trip_count(ir, items, rank, size);
    let [end, rank, size, start] = [trip_count, rank, size, start].map(|v| ir.convert(v, counter));
    // This is a new variable, since the body may assign the one that the start was read from.
    let first = ir.binary(Op::Add, start, rank);
    let iteration = ir.variable(counter);
    let body = ir.block(|ir| {
        let before = ir.arithmetic(Op::Mul, iteration.into(), size);
        let item = ir.arithmetic(Op::Add, first.into(), before);
        ir.push(Action::Let { var, op: Op::Bitcast, operands: vec![item] });
        ir.kernel.body.extend(body);
    });
    let (start, kind) = (Operand::Const(counter, 0), LoopKind::Serial);
    ir.push(Action::For { var: iteration, start, end, kind, unroll, body });
}

/// How many of `items` fall to the member `rank` of a team of `size`.
fn trip_count(ir: &mut Builder, items: Operand, rank: Operand, size: Operand) -> Operand {
    if items.integer().zip(size.integer()).is_some_and(|(all, each)| all % each == 0) {
        return ir.arithmetic(Op::Div, items, size);
    }
    let ty = ir.type_of(items).carrier();
    let [zero, one] = [0, 1].map(|bits| Operand::Const(ty, bits));
    let has_any = ir.evaluate(Scalar::Bool, Op::Lt, &[rank, items]);
    let steps = [(Op::Sub, rank), (Op::Sub, one), (Op::Div, size), (Op::Add, one)];
    let count = steps.iter().fold(items, |lhs, (op, rhs)| ir.arithmetic(*op, lhs, *rhs));
    ir.evaluate(ty, Op::Select, &[has_any, count, zero])
}

/// The thread's number in the team, and how many members the team has.
fn rank_and_size(ir: &mut Builder, team: Team) -> [Operand; 2] {
    let axes = match team {
        Team::Warp => return within_group(ir, 32),
        Team::Warpgroup => return within_group(ir, 128),
        Team::Grid => return flattened(ir, &[THREADS, BLOCKS].concat(), Scalar::U64),
        Team::Cluster => &[&THREADS[..], &[(Id::BlockInCluster, Id::BlocksInCluster)]].concat(),
        Team::Block => &THREADS[..],
        Team::ThreadX => &THREADS[..1],
        Team::ThreadY => &THREADS[1..2],
        Team::ThreadZ => &THREADS[2..],
        Team::BlockX => &BLOCKS[..1],
        Team::BlockY => &BLOCKS[1..2],
        Team::BlockZ => &BLOCKS[2..],
    };
    flattened(ir, axes, Scalar::U32)
}

/// The same for a warp or a warpgroup of `size` threads. A block's last one may be short.
fn within_group(ir: &mut Builder, size: u32) -> [Operand; 2] {
    let [thread, threads] = flattened(ir, &THREADS, Scalar::U32);
    let rank = ir.arithmetic(Op::And, thread, (size - 1).into());
    if threads.integer().is_some_and(|threads| threads % i128::from(size) == 0) {
        return [rank, size.into()];
    }
    let first = ir.arithmetic(Op::Sub, thread, rank);
    let rest = ir.arithmetic(Op::Sub, threads, first);
    [rank, ir.arithmetic(Op::Min, rest, size.into())]
}

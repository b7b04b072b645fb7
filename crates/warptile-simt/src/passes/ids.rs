//! Works out thread and warp numbers, and the extents that the kernel's bounds fix.
//!
//! The ids that are left are those that both PTX and CUDA C++ have a name for.

use warptile_ptx::Special;

use super::rewrite::rewrite;
use crate::ops::Origin;
use crate::{Action, Bounds, Builder, Id, Kernel, Op, Operand, Scalar};

/// The index and the extent along each axis.
pub(super) const THREADS: [(Id, Id); 3] =
    [(Id::ThreadX, Id::ThreadsX), (Id::ThreadY, Id::ThreadsY), (Id::ThreadZ, Id::ThreadsZ)];
pub(super) const BLOCKS: [(Id, Id); 3] =
    [(Id::BlockX, Id::BlocksX), (Id::BlockY, Id::BlocksY), (Id::BlockZ, Id::BlocksZ)];

pub(super) fn run(kernel: &mut Kernel) {
    let is_derived = |kernel: &Kernel, action: &Action| match action {
        Action::Let { op: Op::Id(id), .. } => {
            fixed(kernel.bounds, *id).is_some() || !matches!(id.origin(), Origin::Register(..))
        }
        _ => false,
    };
    rewrite(kernel, is_derived, |ir, action| {
        let Action::Let { var, op: Op::Id(id), .. } = action else { return };
        let operands = vec![value(ir, id)];
        ir.push(Action::Let { var, op: Op::Bitcast, operands });
    });
}

/// The id's value, if the kernel's bounds settle it.
fn fixed(bounds: Bounds, id: Id) -> Option<u32> {
    if id == Id::BlocksInCluster {
        return bounds.cluster.map(|shape| shape.into_iter().product());
    }
    bounds.threads?.into_iter().zip(THREADS).find_map(|(size, (index, extent))| {
        (id == extent).then_some(size).or((id == index && size == 1).then_some(0))
    })
}

/// The id as a `u32`.
fn value(ir: &mut Builder, id: Id) -> Operand {
    match (fixed(ir.kernel.bounds, id), id.origin()) {
        (Some(constant), _) => constant.into(),
        (_, Origin::Register(..)) => {
            let read =
                ir.compute(if id.is_extent() { Scalar::I32 } else { Scalar::U32 }, Op::Id(id), []);
            ir.convert(read, Scalar::U32)
        }
        (_, Origin::Special(name)) => {
            let special = Special::named(name).expect("the table has each id's register");
            let result = ir.declare(&[Scalar::U32.into()])[0];
            ir.instruction("mov.u32", vec![ir.register(result).into(), special.into()]);
            result.into()
        }
        (_, Origin::Threads(size)) => {
            let [thread, _] = flattened(ir, &THREADS, Scalar::U32);
            ir.arithmetic(Op::Shr, thread, size.ilog2().into())
        }
    }
}

/// The linear index along `axes`, with the first counting fastest, and the product of their extents.
pub(super) fn flattened(ir: &mut Builder, axes: &[(Id, Id)], ty: Scalar) -> [Operand; 2] {
    let [mut linear, mut count] = [0, 1].map(|bits| Operand::Const(ty, bits));
    for (index, extent) in axes {
        let [index, extent] = [*index, *extent].map(|id| {
            let value = value(ir, id);
            ir.convert(value, ty)
        });
        let before = ir.arithmetic(Op::Mul, index, count);
        linear = ir.arithmetic(Op::Add, linear, before);
        count = ir.arithmetic(Op::Mul, count, extent);
    }
    [linear, count]
}

//! Hopper's asynchronous matrix multiply, which the four warps of a warpgroup issue together.
//!
//! One [`mma`] adds a 64 x K matrix times a K x N matrix to a 64 x N accumulator, where K is 32 bytes of
//! elements. The order is [`fence`], any number of `mma`s, [`commit`], [`wait`]. It needs sm_90a.

use std::marker::PhantomData;

use super::{Input, Ptr, Shared, Swizzle, instruction, lane_id, warp_id};
use crate::stage::at_caller;
use crate::{Element, Index, MmaInto, Number, Operand, Scalar, Staged, Visitor};

/// Where a matrix lies in shared memory, and how.
#[derive(Clone, Copy)]
pub struct Descriptor<T> {
    /// The half with the address. Moving it then costs one 32-bit add.
    low: Scalar<u32>,
    high: u32,
    is_transposed: bool,
    element: PhantomData<T>,
}

impl<T> Staged for Descriptor<T> {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        self.low.visit(visitor);
        visitor.host(&(self.high, self.is_transposed));
    }
}

impl<T> From<Descriptor<T>> for Input<'_> {
    #[track_caller]
    fn from(descriptor: Descriptor<T>) -> Self {
        descriptor.bits().into()
    }
}

impl<T> Descriptor<T> {
    /// The 64 bits that PTX calls a matrix descriptor.
    #[track_caller]
    pub fn bits(self) -> Scalar<u64> {
        // SAFETY: It only packs two registers.
        unsafe { instruction("mov.b64", [[self.low, crate::scalar(self.high)].into()]) }
    }
}

impl<T: Element> Descriptor<T> {
    /// A matrix at `start`, with the leading and stride offsets in bytes that PTX describes.
    #[track_caller]
    pub fn new(start: Ptr<T, Shared>, leading: usize, stride: usize, swizzle: Swizzle) -> Self {
        let field = |bytes: usize| (bytes >> 4 & 0x3fff) as u32;
        let mode = match swizzle {
            Swizzle::None => 0,
            Swizzle::Bytes128 => 1,
            Swizzle::Bytes64 => 2,
            Swizzle::Bytes32 => 3,
        };
        // In a cluster, an address's high bits name the block.
        let low = (start.address() & 0x3_ffff) >> 4 | field(leading) << 16;
        Descriptor {
            low,
            high: field(stride) | mode << 30,
            is_transposed: false,
            element: PhantomData,
        }
    }

    /// A box as a tensor map loads it, whose rows run along K and fill the swizzle.
    #[track_caller]
    pub fn k_major(start: Ptr<T, Shared>, swizzle: Swizzle) -> Self {
        Self::new(start, 16, 8 * swizzle.bytes(), swizzle)
    }

    /// A box of 16-bit elements whose rows run along M or N and fill the swizzle. If the matrix is
    /// wider than one box, the next starts `next_box` elements further on.
    #[track_caller]
    pub fn mn_major(start: Ptr<T, Shared>, swizzle: Swizzle, next_box: usize) -> Self {
        let matrix = Self::new(start, next_box * T::TYPE.bytes(), 8 * swizzle.bytes(), swizzle);
        Descriptor { is_transposed: true, ..matrix }
    }

    /// The matrix that starts `elements` further on, which is a multiple of 16 bytes.
    #[track_caller]
    pub fn offset(self, elements: impl Index) -> Self {
        let pieces = elements.into_index().cast::<u32>() >> (16 / T::TYPE.bytes()).ilog2();
        Descriptor { low: self.low + pieces, ..self }
    }
}

/// The left matrix of an [`mma`]: a [`Descriptor`], or each thread's four words of it.
pub trait Left<T>: Into<Input<'static>> {
    #[doc(hidden)]
    fn is_transposed(&self) -> Option<bool>;
}

impl<T> Left<T> for Descriptor<T> {
    fn is_transposed(&self) -> Option<bool> {
        Some(self.is_transposed)
    }
}

impl<T> Left<T> for [Scalar<u32>; 4] {
    fn is_transposed(&self) -> Option<bool> {
        None
    }
}

fn name<T: Element>() -> String {
    super::record::type_of::<T>().to_string().replace('i', "s")
}

/// Starts `acc = a * b`, plus the old `acc` if `accumulate`. Its elements are `f32` or `i32`, and N is
/// twice their number: [`position`] says which each is.
///
/// # Safety
/// The whole warpgroup must reach it, with equal descriptors, after a [`fence`]. Until a [`wait`]
/// covers it, the matrices must stay as they are, and only more `mma`s may use `acc`.
#[track_caller]
pub unsafe fn mma<T: MmaInto<A>, A: Number>(
    acc: &mut [Scalar<A>],
    a: impl Left<T>,
    b: Descriptor<T>,
    accumulate: impl Operand<bool>,
) {
    let (n, k, acc_type, input) = (acc.len() * 2, 32 / T::TYPE.bytes(), name::<A>(), name::<T>());
    let opcode = format!("wgmma.mma_async.sync.aligned.m64n{n}k{k}.{acc_type}.{input}.{input}");
    let mut options: Vec<Input<'_>> =
        if T::TYPE.is_float() { vec![1.into(), 1.into()] } else { vec![] };
    // Only 16-bit elements have these operands, so the table refuses the others if they are transposed.
    let transposed: Vec<bool> = a.is_transposed().into_iter().chain([b.is_transposed]).collect();
    if T::TYPE.bits() == 16 || transposed.contains(&true) {
        options.extend(transposed.into_iter().map(Input::from));
    }
    at_caller(|| {
        let mut inputs = vec![acc.into(), a.into(), b.into(), accumulate.into_tile().into()];
        inputs.extend(options);
        super::call::call(&opcode, inputs, Vec::new());
    });
}

/// The row and the column, in the 64 x N result, of element number `index` of this thread's accumulator.
///
/// An even element and the next are neighbours in a row.
#[track_caller]
pub fn position(index: usize) -> [Scalar<i32>; 2] {
    let (lane, index) = (lane_id(), index as i32);
    [
        (warp_id() & 3) * 16 + (lane >> 2) + (index & 2) * 4,
        (lane & 3) * 2 + (index / 4 * 8 + index % 2),
    ]
}

macro_rules! collective {
    ($($(#[$doc:meta])* $name:ident($($count:ident)?) = $opcode:literal;)*) => {$(
        $(#[$doc])*
        ///
        /// # Safety
        /// The whole warpgroup must reach it, as is said above.
        #[track_caller]
        pub unsafe fn $name($($count: usize)?) {
            instruction($opcode, [$($count.into())?])
        }
    )*};
}

collective! {
    /// Orders this warpgroup's earlier use of registers before the `mma`s that follow.
    fence() = "wgmma.fence.sync.aligned";
    /// Closes the group of `mma`s since the last call.
    commit() = "wgmma.commit_group.sync.aligned";
    /// Waits until all but the last `pending` groups have finished.
    wait(pending) = "wgmma.wait_group.sync.aligned";
    /// Gives back all but `registers` of each thread's registers, for other warpgroups to take. It
    /// holds at least so many, and the kernel states an `occupancy`.
    shrink_registers(registers) = "setmaxnreg.dec.sync.aligned.u32";
    /// Waits until each thread can have `registers`. It holds at most so many, and other warpgroups
    /// give enough back.
    grow_registers(registers) = "setmaxnreg.inc.sync.aligned.u32";
}

//! Tensors that are passed as tensor maps.

use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Argument, Arguments};
use crate::arguments::{Role, TensorArg};
use crate::error::check_rank;
use crate::stage::At;
use crate::thread::{Swizzle, TensorMap};
use crate::{Element, KernelError};

/// A tensor cut into boxes, for a kernel's [`TensorMap`].
///
/// Its last axis is contiguous, and its address and other strides are multiples of 16 bytes. It has
/// up to 5 axes, of up to 2^31 elements each. A box has up to 256 elements along each, and rows of a
/// multiple of 16 bytes. So has a tensor that is stored to.
#[must_use = "pass the boxes to a kernel"]
pub struct Boxes<T> {
    tensor: Arc<TensorArg>,
    layout: BoxLayout,
    element: PhantomData<T>,
}

/// What one of a launch's tensor maps describes.
pub struct BoxLayout {
    /// The number of its tensor.
    pub tensor: usize,
    /// The sizes of a box, outermost first.
    pub shape: SmallVec<[usize; 5]>,
    /// How a box lies in shared memory.
    pub swizzle: Swizzle,
    /// Where it was asked for.
    pub at: At,
    is_written: bool,
}

impl<T: Element> Boxes<T> {
    /// Cuts `tensor` into boxes of `shape`. This is for executors: tensors have methods.
    #[track_caller]
    #[doc(hidden)]
    pub fn new(tensor: Arc<TensorArg>, shape: &[usize], is_written: bool) -> Self {
        let (shape, swizzle) = (SmallVec::from_slice(shape), Swizzle::None);
        let layout = BoxLayout { tensor: 0, shape, swizzle, at: Location::caller(), is_written };
        Boxes { tensor, layout, element: PhantomData }
    }

    /// Whether a tensor map can describe it. A launch refuses it if not, with the reason.
    pub fn is_possible(&self) -> bool {
        self.layout.check("", &self.tensor).is_ok()
    }

    /// Permutes each box in shared memory. A box's row must be exactly as long as the swizzle.
    pub fn swizzle(mut self, swizzle: Swizzle) -> Self {
        self.layout.swizzle = swizzle;
        self
    }
}

impl<T: Element> Argument<TensorMap<T>> for Boxes<T> {
    fn bind(self, args: &mut Arguments) -> TensorMap<T> {
        let tensor =
            args.tensor(self.tensor, if self.layout.is_written { Role::Raw } else { Role::Input });
        let layout = BoxLayout { tensor: tensor.number, ..self.layout };
        args.host((layout.shape.len(), layout.swizzle.bytes()));
        layout.shape.iter().for_each(|size| _ = args.host(*size));
        let (number, shape, swizzle) = (args.maps.len(), layout.shape.clone(), layout.swizzle);
        args.maps.push(layout);
        TensorMap { tensor, number, shape, swizzle, evicts_first: false, element: PhantomData }
    }
}

impl BoxLayout {
    /// Refuses what no GPU would take, so that it shows with none.
    pub(super) fn check(&self, name: &'static str, tensor: &TensorArg) -> Result<(), KernelError> {
        let (rank, bytes) = (tensor.shape().len(), tensor.element().bytes());
        check_rank("box sizes", self.shape.len(), rank)?;
        let mut strides = tensor
            .shape()
            .iter()
            .zip(tensor.strides())
            .rev()
            .map(|(size, stride)| (*size > 1).then_some(*stride));
        let row = self.shape.last().map_or(0, |size| size.saturating_mul(bytes));
        let rules = [
            ((1..=5).contains(&rank), "its rank is not from 1 to 5"),
            (!tensor.shape().contains(&0), "it is empty"),
            (tensor.shape().iter().all(|size| *size <= 1 << 31), "an axis is longer than 2^31"),
            (
                strides.next().flatten().is_none_or(|stride| stride == 1),
                "its last axis is not contiguous",
            ),
            (
                strides.flatten().all(|stride| stride % (16 / bytes) == 0),
                "a stride is not a multiple of 16 bytes",
            ),
            (!tensor.strides().contains(&0), "a stride is 0"),
            (tensor.offset().is_multiple_of(16), "its address is not a multiple of 16"),
            (
                !self.is_written
                    || tensor.shape().last().is_some_and(|size| size % (16 / bytes) == 0),
                "its rows are not a multiple of 16 bytes, so a store would write past their ends",
            ),
            (
                self.shape.iter().all(|size| (1..=256).contains(size)),
                "a box's size is not from 1 to 256",
            ),
            (row.is_multiple_of(16), "a box's row is not a multiple of 16 bytes"),
            (
                self.swizzle == Swizzle::None || row <= self.swizzle.bytes(),
                "a box's row is longer than its swizzle",
            ),
            (
                row >= self.swizzle.bytes(),
                "a box's row is shorter than its swizzle, so it would overrun `bytes()` of shared \
                 memory; choose the swizzle of the row's length",
            ),
        ];
        let broken = rules.into_iter().find(|(holds, _)| !holds);
        broken.map_or(Ok(()), |(_, reason)| Err(KernelError::NoTensorMap { name, reason }))
    }
}

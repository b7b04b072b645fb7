//! What all the handles of tensors have in common.

use crate::element::Num;
use crate::stage::{At, Traced, Tracer};
use crate::{Element, Scalar, Tile};

/// One of a launch's tensors.
#[derive(Clone, Copy)]
pub(crate) struct TensorRef {
    pub launch: u64,
    pub number: usize,
    pub origin: At,
}

impl TensorRef {
    pub fn resolve(self, tracer: &mut Tracer) -> Traced<usize> {
        tracer.check_owner(self.launch, self.origin).map(|()| self.number)
    }

    #[track_caller]
    pub fn count<T: Element>(self, axis: usize, tile: usize) -> Scalar<T> {
        Tile::record(|tracer| {
            self.resolve(tracer).and_then(|tensor| tracer.count(tensor, axis, tile, Num::of::<T>()))
        })
    }

    #[track_caller]
    pub fn stride(self, axis: usize) -> Scalar<i64> {
        Tile::record(|tracer| self.resolve(tracer).and_then(|tensor| tracer.stride(tensor, axis)))
    }
}

/// Gives each type that has a `tensor` the methods that read its sizes and strides.
macro_rules! sizes {
    ($($handle:ident)*) => {$(
        impl<T: Element> $handle<T> {
            /// The length of the whole tensor's `axis`, in elements. It must fit the type.
            #[track_caller]
            #[doc(alias = "len", alias = "shape", alias = "dim")]
            pub fn size(&self, axis: usize) -> $crate::Scalar<i32> {
                self.tensor.count(axis, 1)
            }

            /// Like [`size`](Self::size), for an axis of 2^31 elements or more.
            #[track_caller]
            pub fn size_i64(&self, axis: usize) -> $crate::Scalar<i64> {
                self.tensor.count(axis, 1)
            }

            /// The elements from one index along `axis` to the next.
            #[track_caller]
            pub fn stride(&self, axis: usize) -> $crate::Scalar<i64> {
                self.tensor.stride(axis)
            }
        }
    )*};
}
pub(crate) use sizes;

/// Gives a type that has an `access`, and these other fields, the methods that change it.
macro_rules! options {
    ($($handle:ident { $($field:ident),* })*) => {$(
        impl<T: Element> $handle<T> {
            fn with(&self, access: Access) -> Self {
                $handle { access, $($field: self.$field.clone()),* }
            }

            /// The same, with loads giving `padding` outside the tensor. The default is zero.
            #[must_use]
            pub fn padding(&self, padding: $crate::Padding) -> Self {
                self.with(Access { padding, ..self.access })
            }

            /// The same, with a hint of how slow each access is, from 1 to 10. A slower one is
            /// started further ahead.
            #[must_use]
            #[track_caller]
            pub fn latency(&self, latency: u32) -> Self {
                let latency = $crate::stage::attempt(|_| {
                    Ok(warptile_tile_ir::Hint::Latency(latency).check().map(|()| latency)?)
                });
                self.with(Access { latency, ..self.access })
            }

            /// The same, with the tensor memory accelerator allowed or not. By default it is
            /// allowed only in a kernel that has an [`mma`](crate::mma).
            #[must_use]
            pub fn tma(&self, tma: bool) -> Self {
                self.with(Access { tma: Some(tma), ..self.access })
            }
        }
    )*};
}
pub(super) use options;

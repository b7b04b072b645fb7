//! What a compiled kernel asks of whoever launches it.

use crate::Remark;

/// A number that the host knows before a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// This number.
    Constant(u64),
    /// The kernel's argument in this place, read as unsigned.
    Parameter(usize),
}

/// A tensor map that the host encodes and passes by value. Its axes start with the dense one.
///
/// It is tiled, has no interleaving, and fills with zeros. The kernel reads nothing through a map
/// that has a size of zero, so any valid map may stand for one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorMap {
    /// The place of the argument that holds the tensor's address.
    pub base: usize,
    /// The bytes of an element.
    pub element_bytes: u32,
    /// The tensor's size along each axis.
    pub sizes: Vec<Extent>,
    /// Its strides, in elements.
    pub strides: Vec<Extent>,
    /// The box's size along each axis.
    pub sides: Vec<u32>,
    /// The bytes of a swizzled row, or 0 for no swizzle.
    pub swizzle: u32,
}

/// How to launch one kernel.
///
/// Its arguments are the Tile IR kernel's own, then the grid's three sizes as `u32`s if it is
/// persistent, and then its tensor maps.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The threads of a block.
    pub threads: u32,
    /// The bytes of dynamic shared memory.
    pub shared_bytes: u32,
    /// If it is persistent, how many of its blocks a multiprocessor holds. It then runs the whole
    /// grid on any row of blocks that is no longer than the grid, and is fastest on one that just
    /// fills the GPU.
    pub persistent: Option<u32>,
    /// Its tensor maps.
    pub tensor_maps: Vec<TensorMap>,
}

/// One compiled kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kernel {
    /// Its symbol, which is its name in Tile IR.
    pub name: String,
    /// How to launch it.
    pub launch: Launch,
    /// What was chosen for it, and why.
    pub remarks: Vec<Remark>,
}

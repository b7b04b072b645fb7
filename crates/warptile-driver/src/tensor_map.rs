//! Tensor maps: how the tensor memory accelerator cuts a buffer into tiles.

use std::{fmt, ptr};

use crate::abi::CUtensorMap;
use crate::{Buffer, Context, Error};

const MAX_RANK: usize = 5;

/// On Blackwell, the driver may set this bit of a map whose tensor spans fewer bytes than
/// [`SMALL_TENSOR_BYTES`], and copies then fault now and then. NVIDIA's release notes for driver 595
/// say to clear it. Drivers of CUDA 13.0 to 13.3 are known to do so, and a mended one leaves it clear.
const LARGE_TENSOR_BIT: usize = 85;
const SMALL_TENSOR_BYTES: u64 = 128 << 10;

/// The type of a tensor map's elements. Any other type is copied as an integer of its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names are those of the types")]
pub enum MapElement {
    U8 = 0,
    U16 = 1,
    U32 = 2,
    I32 = 3,
    U64 = 4,
    I64 = 5,
    F16 = 6,
    F32 = 7,
    F64 = 8,
    Bf16 = 9,
    /// `f32`, with subnormals flushed to zero.
    F32Ftz = 10,
    Tf32 = 11,
    /// `tf32`, with subnormals flushed to zero.
    Tf32Ftz = 12,
    /// 4-bit values, as dense in shared memory as in global.
    U4 = 13,
    /// 4-bit values, each 16 of which are padded to 16 bytes in shared memory.
    U4Padded = 14,
    /// 6-bit values, each 16 of which are padded to 16 bytes in shared memory.
    U6Padded = 15,
}

impl MapElement {
    /// The bits of one element in global memory, and in shared memory.
    fn bits(self) -> (u64, u64) {
        use MapElement::*;
        match self {
            U4 => (4, 4),
            U4Padded => (4, 8),
            U6Padded => (6, 8),
            U8 => (8, 8),
            U16 | F16 | Bf16 => (16, 16),
            U32 | I32 | F32 | F32Ftz | Tf32 | Tf32Ftz => (32, 32),
            U64 | I64 | F64 => (64, 64),
        }
    }

    fn is_float(self) -> bool {
        (MapElement::F16 as u32..=MapElement::Tf32Ftz as u32).contains(&(self as u32))
    }
}

/// How the 16-byte pieces of a tile's rows are shuffled across the banks of shared memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Swizzle {
    /// They are not.
    #[default]
    None = 0,
    /// Within 32 bytes.
    Bytes32 = 1,
    /// Within 64 bytes.
    Bytes64 = 2,
    /// Within 128 bytes.
    Bytes128 = 3,
    /// Within 128 bytes, in pieces of 32.
    Bytes128Atom32 = 4,
    /// Like `Bytes128Atom32`, with the halves of each 16 bytes swapped in every other row.
    Bytes128Atom32Flip8 = 5,
    /// Within 128 bytes, in pieces of 64.
    Bytes128Atom64 = 6,
}

/// How many bytes of channels lie together, in a layout such as NC/8HWC8.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say how many")]
pub enum Interleave {
    #[default]
    None = 0,
    Bytes16 = 1,
    Bytes32 = 2,
}

/// How many bytes the L2 cache fetches from memory at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say how many")]
pub enum L2Promotion {
    #[default]
    None = 0,
    Bytes64 = 1,
    Bytes128 = 2,
    Bytes256 = 3,
}

/// What a [`TensorMap`] describes. Axis 0 is the innermost, and its elements are contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MapLayout<'a> {
    /// The type of the elements.
    pub element: MapElement,
    /// The tensor's size along each of up to 5 axes, in elements.
    pub sizes: &'a [u64],
    /// The bytes between neighbours along each axis but the first: multiples of 16.
    pub strides: &'a [u64],
    /// A tile's size along each axis, from 1 to 256.
    pub tile: &'a [u32],
    /// The step between the elements that are copied, along each axis. `None` is all 1.
    pub steps: Option<&'a [u32]>,
    /// How a tile lies in shared memory. A row that is shorter than the swizzle still takes the
    /// swizzle's full width there.
    pub swizzle: Swizzle,
    /// How the tensor lies in global memory.
    pub interleave: Interleave,
    /// How much is fetched at once.
    pub promotion: L2Promotion,
    /// Whether what lies outside the tensor is read as NaN, and not as zero.
    pub nan_fill: bool,
}

impl<'a> MapLayout<'a> {
    /// A plain layout: no steps, swizzle, interleave or promotion, and zero outside the tensor.
    pub fn new(element: MapElement, sizes: &'a [u64], strides: &'a [u64], tile: &'a [u32]) -> Self {
        let (swizzle, interleave, promotion) = Default::default();
        let (steps, nan_fill) = (None, false);
        MapLayout { element, sizes, strides, tile, steps, swizzle, interleave, promotion, nan_fill }
    }

    /// Checks the hardware's rules for a tensor at `address`, and gives the bytes that it spans.
    pub fn check(&self, address: u64) -> Result<u64, Error> {
        macro_rules! require {
            ($holds:expr, $($reason:tt)*) => {
                if !$holds {
                    return Err(Error::TensorMap { reason: format!($($reason)*) });
                }
            };
        }
        let MapLayout { element, sizes, strides, tile, swizzle, interleave, .. } = *self;
        let (rank, (bits, shared_bits)) = (sizes.len(), element.bits());
        let (is_interleaved, is_padded) = (interleave != Interleave::None, bits != shared_bits);
        let least = if is_interleaved { 3 } else { 1 };
        require!(
            (least..=MAX_RANK).contains(&rank),
            "its rank is {rank}, and must be from {least} to {MAX_RANK}"
        );
        let steps = self.steps.unwrap_or(&[1; MAX_RANK][..rank]);
        require!(
            [strides.len() + 1, tile.len(), steps.len()] == [rank; 3],
            "rank {rank} takes {} strides, {rank} tile sizes and {rank} steps",
            rank - 1
        );
        let alignment = if is_padded || interleave == Interleave::Bytes32 { 32 } else { 16 };
        require!(
            address.is_multiple_of(alignment),
            "its address {address:#x} must be a multiple of {alignment}"
        );
        require!(
            sizes.iter().all(|size| (1..=1 << 31).contains(size)),
            "its sizes {sizes:?} must each be from 1 to 2^31"
        );
        require!(
            strides.iter().all(|stride| stride.is_multiple_of(alignment) && *stride < 1 << 40),
            "its strides {strides:?} must be multiples of {alignment} bytes, and below 2^40"
        );
        require!(
            tile.iter().all(|size| (1..=256).contains(size)),
            "its tile sizes {tile:?} must each be from 1 to 256"
        );
        require!(
            steps.iter().all(|step| (1..=8).contains(step)),
            "its steps {steps:?} must each be from 1 to 8"
        );
        let row_bits = u64::from(tile[0]) * shared_bits;
        let span = match swizzle {
            Swizzle::None => u64::MAX,
            Swizzle::Bytes32 => 32,
            Swizzle::Bytes64 => 64,
            _ => 128,
        };
        require!(
            is_interleaved || row_bits.is_multiple_of(128),
            "a tile's row of {} {element:?} must be a multiple of 16 bytes",
            tile[0]
        );
        require!(
            is_interleaved || row_bits / 8 <= span,
            "a tile's row has {} bytes, and its swizzle spans only {span}",
            row_bits / 8
        );
        require!(
            interleave != Interleave::Bytes32 || swizzle == Swizzle::Bytes32,
            "an interleave of 32 bytes needs a swizzle of 32 bytes"
        );
        require!(!self.nan_fill || element.is_float(), "{element:?} has no NaN to fill with");
        require!(
            element != MapElement::U4 || sizes[0].is_multiple_of(2),
            "axis 0 of {element:?} must have an even size"
        );
        require!(
            !is_padded || sizes[0].is_multiple_of(128) && tile[0] == 128,
            "axis 0 of {element:?} must be a multiple of 128, in tiles of 128"
        );
        // With an interleave, axis 0 may count whole groups of channels.
        let first = sizes[0] * bits.max(128 * interleave as u64);
        let reach = |(size, stride): (&u64, &u64)| (size - 1).saturating_mul(*stride);
        Ok(sizes[1..].iter().zip(strides).map(reach).fold(first.div_ceil(8), u64::saturating_add))
    }
}

/// The 128 bytes by which a kernel names a tiled tensor. It keeps its buffer alive, and is passed
/// with [`Arg::tensor_map`](crate::Arg::tensor_map).
#[derive(Clone)]
pub struct TensorMap {
    raw: CUtensorMap,
    buffer: Buffer,
}

impl TensorMap {
    /// Describes the tensor that starts at byte `offset` of `buffer`, and that must lie within it.
    /// It needs sm_90 or newer.
    pub fn new(buffer: &Buffer, offset: usize, layout: &MapLayout<'_>) -> Result<TensorMap, Error> {
        let context = buffer.stream().context();
        context.require_hopper("a tensor map")?;
        let bytes = layout.check(buffer.locate(offset, 0)?)?;
        let address = buffer.locate(offset, usize::try_from(bytes).unwrap_or(usize::MAX))?;
        let raw = CUtensorMap { opaque: TensorMap::encode(context, address, layout)? };
        Ok(TensorMap { raw, buffer: buffer.clone() })
    }

    /// The bytes of a map of whatever lies at `address`. Whoever launches with them answers for that.
    pub fn encode(
        context: &Context,
        address: u64,
        layout: &MapLayout<'_>,
    ) -> Result<[u8; 128], Error> {
        context.require_hopper("a tensor map")?;
        let bytes = layout.check(address)?;
        let (mut raw, mut strides) = (CUtensorMap { opaque: [0; 128] }, [0; MAX_RANK]);
        strides[..layout.strides.len()].copy_from_slice(layout.strides);
        // SAFETY: the map is a local, and `check` found each list as long as the rank requires. The
        // driver keeps none of them, and does not follow the address.
        context.enter(|api| unsafe {
            api.cuTensorMapEncodeTiled(
                &mut raw,
                layout.element as u32,
                layout.sizes.len() as u32,
                ptr::without_provenance_mut(address as usize),
                layout.sizes.as_ptr(),
                strides.as_ptr(),
                layout.tile.as_ptr(),
                layout.steps.unwrap_or(&[1; MAX_RANK]).as_ptr(),
                layout.interleave as u32,
                layout.swizzle as u32,
                layout.promotion as u32,
                layout.nan_fill.into(),
            )
        })?;
        let is_blackwell =
            matches!(context.device().compute_capability, (10, 0..=3) | (11 | 12, _));
        if is_blackwell && bytes < SMALL_TENSOR_BYTES {
            raw.opaque[LARGE_TENSOR_BIT / 8] &= !(1 << (LARGE_TENSOR_BIT % 8));
        }
        Ok(raw.opaque)
    }

    /// The buffer that it describes.
    #[inline]
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// The `CUtensorMap`, aligned to 128.
    #[inline]
    pub fn as_bytes(&self) -> &[u8; 128] {
        &self.raw.opaque
    }
}

impl fmt::Debug for TensorMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TensorMap").field(&self.buffer).finish()
    }
}

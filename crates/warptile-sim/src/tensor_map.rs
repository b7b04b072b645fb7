//! Tensor maps. NVIDIA's encoding is not published, so the simulator has its own.

use warptile_ptx::DataType;

/// The type of a tensor map's elements. The numbers are those of `tensormap.replace`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    F64 = 9,
    Bf16 = 10,
}

/// A tiled tensor map with no interleave. Axis 0 is the innermost, and its elements are contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorMap<'a> {
    /// The tensor's first element, as [`address`](crate::address) gives it.
    pub address: u64,
    /// The type of its elements.
    pub element: MapElement,
    /// Its size along each of up to 5 axes, in elements.
    pub sizes: &'a [u32],
    /// The bytes between neighbours along each axis but the first.
    pub strides: &'a [u64],
    /// A box's size along each axis.
    pub tile: &'a [u32],
    /// The width of its swizzle in bytes: 32, 64 or 128. Any other number is no swizzle.
    pub swizzle: u32,
}

pub(crate) const MAP_BYTES: usize = 128;
const MAX_RANK: usize = 5;

/// A field of the encoding, or a list with an entry for each axis.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    offset: usize,
    bytes: usize,
}

impl Field {
    pub const ADDRESS: Field = Field { offset: 0, bytes: 8 };
    /// One less than the rank.
    pub const LAST_AXIS: Field = Field { offset: 8, bytes: 1 };
    pub const ELEMENT: Field = Field { offset: 9, bytes: 1 };
    pub const INTERLEAVE: Field = Field { offset: 10, bytes: 1 };
    /// The logarithm of the swizzle's width in 16-byte pieces.
    pub const SWIZZLE: Field = Field { offset: 11, bytes: 1 };
    pub const NAN_FILL: Field = Field { offset: 12, bytes: 1 };
    pub const SIZES: Field = Field { offset: 16, bytes: 4 };
    pub const TILE: Field = Field { offset: 36, bytes: 4 };
    pub const STEPS: Field = Field { offset: 56, bytes: 4 };
    pub const STRIDES: Field = Field { offset: 80, bytes: 8 };

    /// The bytes of its entry number `axis`.
    pub fn range(self, axis: usize) -> std::ops::Range<usize> {
        let start = self.offset + axis * self.bytes;
        start..start + self.bytes
    }
}

impl TensorMap<'_> {
    /// The 128 bytes that a kernel takes. A copy checks them against the hardware's rules.
    pub fn encode(&self) -> [u8; MAP_BYTES] {
        let mut map = [0; MAP_BYTES];
        let mut set = |field: Field, values: &mut dyn Iterator<Item = u64>| {
            for (axis, value) in values.take(MAX_RANK).enumerate() {
                map[field.range(axis)].copy_from_slice(&value.to_le_bytes()[..field.bytes]);
            }
        };
        let swizzle = [32, 64, 128].iter().position(|it| *it == self.swizzle).map_or(0, |n| n + 1);
        for (field, value) in [
            (Field::ADDRESS, self.address),
            (Field::LAST_AXIS, (self.sizes.len() as u64).wrapping_sub(1)),
            (Field::ELEMENT, self.element as u64),
            (Field::SWIZZLE, swizzle as u64),
        ] {
            set(field, &mut std::iter::once(value));
        }
        set(Field::SIZES, &mut self.sizes.iter().copied().map(u64::from));
        set(Field::TILE, &mut self.tile.iter().copied().map(u64::from));
        set(Field::STEPS, &mut std::iter::repeat(1));
        set(Field::STRIDES, &mut self.strides.iter().copied());
        map
    }
}

/// A tensor map as a copy reads it.
pub(crate) struct Decoded {
    pub address: u64,
    pub element: DataType,
    pub axes: Vec<Axis>,
    /// In bytes. It is 16 for none.
    pub swizzle: u64,
    pub nan_fill: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub size: u64,
    /// In bytes.
    pub stride: u64,
    /// How many elements a box holds.
    pub count: u64,
    pub step: u64,
}

impl Decoded {
    /// Reads a map of `rank` axes, or says which rule it breaks.
    pub fn new(map: &[u8; MAP_BYTES], rank: usize) -> Result<Decoded, &'static str> {
        use DataType::*;
        let get = |field: Field, axis| crate::memory::word(&map[field.range(axis)]);
        let types = [U8, U16, U32, S32, U64, S64, F16, F32, F32, F64, Bf16, Tf32, Tf32];
        let element = *types.get(get(Field::ELEMENT, 0) as usize).ok_or("its type is not known")?;
        let bytes = u64::from(element.bits() / 8);
        let axis = |axis: usize| {
            let step = if axis == 0 { 1 } else { get(Field::STEPS, axis).max(1) };
            let stride = axis.checked_sub(1).map_or(bytes, |outer| get(Field::STRIDES, outer));
            Axis {
                size: get(Field::SIZES, axis),
                stride,
                count: get(Field::TILE, axis).div_ceil(step),
                step,
            }
        };
        let (address, axes) = (get(Field::ADDRESS, 0), Vec::from_iter((0..rank).map(axis)));
        let (swizzle, row) = (16 << get(Field::SWIZZLE, 0).min(4), axes[0].count * bytes);
        let rules = [
            (get(Field::LAST_AXIS, 0) + 1 == rank as u64, "its rank is not the copy's"),
            (get(Field::INTERLEAVE, 0) == 0, "it is interleaved, which is not simulated"),
            (address.is_multiple_of(16), "its address is not a multiple of 16"),
            (
                axes[1..].iter().all(|it| it.stride.is_multiple_of(16)),
                "a stride is not a multiple of 16",
            ),
            (
                axes.iter().all(|it| (1..=256).contains(&it.count)),
                "a box's size is not from 1 to 256",
            ),
            (row.is_multiple_of(16), "a box's row is not a multiple of 16 bytes"),
            (
                swizzle == 16 || (row..=128).contains(&swizzle),
                "a box's row is longer than its swizzle",
            ),
        ];
        match rules.into_iter().find(|(holds, _)| !holds) {
            Some((_, reason)) => Err(reason),
            None => Ok(Decoded {
                address,
                element,
                axes,
                swizzle,
                nan_fill: get(Field::NAN_FILL, 0) != 0,
            }),
        }
    }
}

/// Where the byte at a shared `address` lies under a swizzle of `width` bytes.
pub(crate) fn swizzled(address: u64, width: u64) -> u64 {
    address ^ (address >> 3) & (width - 16)
}

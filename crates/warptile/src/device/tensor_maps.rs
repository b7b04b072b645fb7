//! Encoding a launch's tensor maps.

use smallvec::SmallVec;
use warptile_codegen::{self as codegen, Extent};
use warptile_driver::{Context, L2Promotion, MapElement, MapLayout, Swizzle, TensorMap};
use warptile_lang::executor::{BoxLayout, Plan};

use crate::Result;
use crate::tensor::Place;

/// The address of a map of an empty tensor, through which nothing is read.
const NOWHERE: u64 = 256;

/// A tensor and its boxes, with the innermost axis first, as a tensor map lists them.
pub(super) struct Geometry {
    /// Boxes are only copied, so an element's size is all that matters of its type.
    pub element_bytes: usize,
    pub sizes: SmallVec<[u64; 5]>,
    /// In bytes, for each axis but the innermost.
    pub strides: SmallVec<[u64; 5]>,
    pub tile: SmallVec<[u32; 5]>,
    /// The bytes of a swizzled row, or 0.
    pub swizzle: u32,
}

impl Geometry {
    pub fn of(plan: &Plan, boxes: &BoxLayout) -> Geometry {
        let (tensor, _) = plan.tensor(boxes.tensor);
        let element_bytes = tensor.element().bytes();
        let sizes: SmallVec<_> = tensor.shape().iter().rev().map(|size| *size as u64).collect();
        let strides = tensor.strides().iter().rev().zip(&sizes).skip(1);
        let strides = strides
            .map(|(stride, size)| if *size > 1 { (stride * element_bytes) as u64 } else { 16 })
            .collect();
        let tile = boxes.shape.iter().rev().map(|size| *size as u32).collect();
        Geometry { element_bytes, sizes, strides, tile, swizzle: boxes.swizzle.bytes() as u32 }
    }

    /// The address and the geometry of a map that the native back end asked for, from the bits of
    /// the launch's parameters.
    pub fn planned(map: &codegen::TensorMap, params: &[u64]) -> (u64, Geometry) {
        let value = |extent: &Extent| match *extent {
            Extent::Constant(known) => known,
            Extent::Parameter(place) => params[place],
        };
        let sizes: SmallVec<[u64; 5]> = map.sizes.iter().map(value).collect();
        let address = if sizes.contains(&0) { NOWHERE } else { params[map.base] };
        let strides = map.strides.iter().zip(&sizes).skip(1);
        let bytes = |(stride, size): (_, &u64)| {
            if *size > 1 { value(stride) * u64::from(map.element_bytes) } else { 16 }
        };
        let geometry = Geometry {
            element_bytes: map.element_bytes as usize,
            strides: strides.map(bytes).collect(),
            sizes: sizes.iter().map(|size| (*size).max(1)).collect(),
            tile: map.sides.iter().copied().collect(),
            swizzle: map.swizzle,
        };
        (address, geometry)
    }

    pub fn layout(&self) -> MapLayout<'_> {
        let element = [MapElement::U8, MapElement::U16, MapElement::U32, MapElement::U64]
            [self.element_bytes.ilog2() as usize];
        let mut layout = MapLayout::new(element, &self.sizes, &self.strides, &self.tile);
        layout.swizzle = match self.swizzle {
            32 => Swizzle::Bytes32,
            64 => Swizzle::Bytes64,
            128 => Swizzle::Bytes128,
            _ => Swizzle::None,
        };
        layout.promotion = L2Promotion::Bytes128;
        layout
    }
}

/// The plan's tensors must all be in a GPU's memory.
pub(super) fn encode(plan: &Plan) -> Result<Vec<TensorMap>> {
    let maps = plan.maps().iter().map(|boxes| {
        let (buffer, offset) = Place::on_gpu(plan.tensor(boxes.tensor).0);
        Ok(TensorMap::new(buffer, offset, &Geometry::of(plan, boxes).layout())?)
    });
    maps.collect()
}

/// The maps that a native kernel asks for. On a GPU a tensor's first parameter is its address.
pub(super) fn encode_planned(
    context: &Context,
    plan: &Plan,
    maps: &[codegen::TensorMap],
) -> Result<SmallVec<[[u8; 128]; 4]>> {
    let tensors = plan.launch().tensors().flat_map(|(_, tensor, _)| tensor.params());
    let params: SmallVec<[u64; 32]> = plan.scalars().chain(tensors).copied().collect();
    let maps = maps.iter().map(|map| {
        let (address, geometry) = Geometry::planned(map, &params);
        Ok(TensorMap::encode(context, address, &geometry.layout())?)
    });
    maps.collect()
}

/// The row of blocks that runs all of `grid`, of which at most `resident` fit on the GPU at once.
pub(super) fn persistent_grid(grid: [u32; 3], resident: u32) -> [u32; 3] {
    [grid.into_iter().fold(1, u32::saturating_mul).min(resident), 1, 1]
}

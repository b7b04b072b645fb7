//! Encoding a launch's tensor maps.

use smallvec::SmallVec;
use warptile_driver::{L2Promotion, MapElement, MapLayout, Swizzle, TensorMap};
use warptile_lang::executor::{BoxLayout, Plan};

use crate::Result;
use crate::tensor::Place;

/// A tensor and its boxes, with the innermost axis first, as a tensor map lists them.
pub(super) struct Geometry {
    /// Boxes are only copied, so an element's size is all that matters of its type.
    pub element_bytes: usize,
    pub sizes: SmallVec<[u64; 5]>,
    /// In bytes, for each axis but the innermost.
    pub strides: SmallVec<[u64; 5]>,
    pub tile: SmallVec<[u32; 5]>,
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
        Geometry { element_bytes, sizes, strides, tile }
    }
}

/// The plan's tensors must all be in a GPU's memory.
pub(super) fn encode(plan: &Plan) -> Result<Vec<TensorMap>> {
    let maps = plan.maps().iter().map(|boxes| {
        let Geometry { element_bytes, sizes, strides, tile } = Geometry::of(plan, boxes);
        let element = [MapElement::U8, MapElement::U16, MapElement::U32, MapElement::U64]
            [element_bytes.ilog2() as usize];
        let mut layout = MapLayout::new(element, &sizes, &strides, &tile);
        layout.swizzle = match boxes.swizzle.bytes() {
            32 => Swizzle::Bytes32,
            64 => Swizzle::Bytes64,
            128 => Swizzle::Bytes128,
            _ => Swizzle::None,
        };
        layout.promotion = L2Promotion::Bytes128;
        let (buffer, offset) = Place::on_gpu(plan.tensor(boxes.tensor).0);
        Ok(TensorMap::new(buffer, offset, &layout)?)
    });
    maps.collect()
}

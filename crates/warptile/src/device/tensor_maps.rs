//! Encoding a launch's tensor maps.

use smallvec::SmallVec;
use warptile_driver::{L2Promotion, MapElement, MapLayout, Swizzle, TensorMap};
use warptile_lang::executor::Plan;

use crate::Result;
use crate::tensor::Place;

/// The plan's tensors must all be in a GPU's memory.
pub(super) fn encode(plan: &Plan) -> Result<Vec<TensorMap>> {
    let maps = plan.maps().iter().map(|boxes| {
        let (tensor, _) = plan.tensor(boxes.tensor);
        let bytes = tensor.element().bytes();
        // Boxes are only copied, so an element's size is all that matters. The driver puts the
        // innermost axis first.
        let element = [MapElement::U8, MapElement::U16, MapElement::U32, MapElement::U64]
            [bytes.ilog2() as usize];
        let sizes: SmallVec<[u64; 5]> =
            tensor.shape().iter().rev().map(|size| *size as u64).collect();
        let strides = tensor.strides().iter().rev().zip(&sizes).skip(1);
        let strides: SmallVec<[u64; 5]> = strides
            .map(|(stride, size)| if *size > 1 { (stride * bytes) as u64 } else { 16 })
            .collect();
        let tile: SmallVec<[u32; 5]> = boxes.shape.iter().rev().map(|size| *size as u32).collect();
        let mut layout = MapLayout::new(element, &sizes, &strides, &tile);
        layout.swizzle = match boxes.swizzle.bytes() {
            32 => Swizzle::Bytes32,
            64 => Swizzle::Bytes64,
            128 => Swizzle::Bytes128,
            _ => Swizzle::None,
        };
        layout.promotion = L2Promotion::Bytes128;
        let (buffer, offset) = Place::on_gpu(tensor);
        Ok(TensorMap::new(buffer, offset, &layout)?)
    });
    maps.collect()
}

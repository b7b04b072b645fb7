//! Writing the type table.

use warptile_target::BytecodeVersion::{V13_3, V13_4};
use warptile_tile_ir::{
    ElementType, Kernel, PartitionViewType, ScalarType, TensorViewType, Type, TypeId,
};

use super::{Bytes, Encoder};
use crate::wire::{DYNAMIC, SCALAR_TAGS, TypeTag};

fn tagged(tag: TypeTag) -> Bytes {
    Bytes(vec![tag as u8])
}

fn sizes(out: &mut Bytes, width: usize, sizes: &[usize]) {
    out.list(width, sizes.iter().map(|size| *size as u64));
}

impl Encoder<'_> {
    pub(super) fn type_index(&mut self, id: TypeId) -> usize {
        if let Some(index) = self.type_indices[id.index()] {
            return index;
        }
        let item = match self.module.ty(id) {
            Type::Token => tagged(TypeTag::Token),
            Type::Tile(tile) => {
                let mut item = tagged(TypeTag::Tile);
                item.index(self.element_type(tile.element));
                sizes(&mut item, 8, &tile.shape);
                item
            }
            Type::TensorView(view) => self.tensor_view(view),
            Type::PartitionView(partition) => self.partition_view(partition),
            other => {
                self.unknown(other);
                Bytes::default()
            }
        };
        *self.type_indices[id.index()].insert(self.types.intern(&item.0))
    }

    pub(super) fn scalar_type(&mut self, scalar: ScalarType) -> usize {
        let mut item = Bytes::default();
        match SCALAR_TAGS.iter().find(|(known, _)| *known == scalar) {
            Some((_, tag)) => item.uint(*tag),
            None => self.unknown(scalar),
        }
        self.types.intern(&item.0)
    }

    pub(super) fn function_type(&mut self, kernel: &Kernel) -> usize {
        let mut item = tagged(TypeTag::Function);
        self.value_types(&mut item, kernel, kernel.body().args.iter().copied());
        let result_count = 0;
        item.index(result_count);
        self.types.intern(&item.0)
    }

    pub(super) fn element_type(&mut self, element: ElementType) -> usize {
        match element {
            ElementType::Scalar(scalar) => self.scalar_type(scalar),
            ElementType::Pointer(pointer) => {
                let item = self.addressed(TypeTag::Pointer, pointer.pointee);
                self.types.intern(&item.0)
            }
            other => {
                self.unknown(other);
                0
            }
        }
    }

    /// The start of a pointer or a tensor view. From 13.4 both have flags, for a pointer attribute.
    fn addressed(&mut self, tag: TypeTag, element: ScalarType) -> Bytes {
        let mut item = tagged(tag);
        if self.version >= V13_4 {
            item.uint(0);
        }
        item.index(self.scalar_type(element));
        item
    }

    fn tensor_view(&mut self, view: &TensorViewType) -> Bytes {
        let mut item = self.addressed(TypeTag::TensorView, view.element);
        for extents in [&view.shape, &view.strides] {
            item.list(8, extents.iter().map(|extent| extent.unwrap_or(DYNAMIC.cast_unsigned())));
        }
        item
    }

    fn partition_view(&mut self, partition: &PartitionViewType) -> Bytes {
        let mut item = tagged(TypeTag::PartitionView);
        let is_padded = u8::from(partition.padding.is_some());
        if self.version >= V13_3 {
            item.byte(is_padded);
        }
        sizes(&mut item, 4, &partition.tile);
        let view = self.tensor_view(&partition.view);
        item.index(self.types.intern(&view.0));
        sizes(&mut item, 4, &partition.dim_map);
        if self.version < V13_3 {
            item.byte(is_padded);
        }
        item.0.extend(partition.padding.map(|padding| padding as u8));
        item
    }
}

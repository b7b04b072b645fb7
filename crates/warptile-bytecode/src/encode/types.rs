//! Writing the type table.

use warptile_target::BytecodeVersion::{V13_3, V13_4};
use warptile_tile_ir::{
    ElementType, GatherScatterViewType, Kernel, PartitionViewType, PointerClass, ScalarType,
    TensorViewType, Type, TypeId, scalar_since,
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
    #[inline]
    pub(super) fn type_index(&mut self, id: TypeId) -> usize {
        self.type_indices[id.index()].unwrap_or_else(|| self.new_type(id))
    }

    fn new_type(&mut self, id: TypeId) -> usize {
        let item = match self.module.ty(id) {
            Type::Token => tagged(TypeTag::Token),
            Type::Tile(tile) => {
                let mut item = tagged(TypeTag::Tile);
                item.index(self.element_type(tile.element));
                sizes(&mut item, 8, &tile.shape);
                item
            }
            Type::TensorView(view) => self.tensor_view(view),
            Type::PartitionView(partition) => self.partition_view(partition, None),
            Type::StridedView(strided) => {
                self.partition_view(&strided.partition, Some(&strided.steps))
            }
            Type::GatherScatterView(sparse) => self.gather_scatter_view(sparse),
            _ => {
                self.unknown("a kind of type");
                Bytes::default()
            }
        };
        *self.type_indices[id.index()].insert(self.types.intern(&item.0))
    }

    pub(super) fn scalar_type(&mut self, scalar: ScalarType) -> usize {
        let mut item = Bytes::default();
        match SCALAR_TAGS.iter().find(|(known, _)| *known == scalar) {
            Some((_, tag)) => item.uint(*tag),
            None => self.unknown(scalar.name()),
        }
        let next = self.types.len();
        let index = self.types.intern(&item.0);
        if index == next {
            self.require(scalar_since(scalar), scalar);
        }
        index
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
                let item = self.addressed(TypeTag::Pointer, pointer.pointee, pointer.class, &[]);
                self.types.intern(&item.0)
            }
            _ => {
                self.unknown("a kind of element");
                0
            }
        }
    }

    /// A pointer or a tensor view. From 13.4 both have flags, which say whether a class ends them.
    fn addressed(
        &mut self,
        tag: TypeTag,
        element: ScalarType,
        class: Option<PointerClass>,
        extents: &[&[Option<u64>]],
    ) -> Bytes {
        let mut item = tagged(tag);
        if self.version >= V13_4 {
            item.byte(class.is_some().into());
        }
        item.index(self.scalar_type(element));
        for extents in extents {
            item.list(8, extents.iter().map(|extent| extent.unwrap_or(DYNAMIC.cast_unsigned())));
        }
        if let Some(class) = class {
            self.require(class.since(), format_args!("a pointer of class `{class}`"));
            item.byte(class as u8);
        }
        item
    }

    fn tensor_view(&mut self, view: &TensorViewType) -> Bytes {
        self.addressed(TypeTag::TensorView, view.element, view.class, &[&view.shape, &view.strides])
    }

    fn tensor_view_index(&mut self, view: &TensorViewType) -> usize {
        let item = self.tensor_view(view);
        self.types.intern(&item.0)
    }

    /// With `steps`, a strided view.
    fn partition_view(&mut self, partition: &PartitionViewType, steps: Option<&[usize]>) -> Bytes {
        let mut item = tagged(steps.map_or(TypeTag::PartitionView, |_| TypeTag::StridedView));
        let is_padded = u8::from(partition.padding.is_some());
        if self.version >= V13_3 {
            item.byte(is_padded);
        }
        sizes(&mut item, 4, &partition.tile);
        if let Some(steps) = steps {
            self.require(V13_3, "a strided view");
            sizes(&mut item, 4, steps);
        }
        item.index(self.tensor_view_index(&partition.view));
        sizes(&mut item, 4, &partition.dim_map);
        if self.version < V13_3 {
            item.byte(is_padded);
        }
        item.0.extend(partition.padding.map(|padding| padding as u8));
        item
    }

    fn gather_scatter_view(&mut self, sparse: &GatherScatterViewType) -> Bytes {
        self.require(V13_3, "a gather/scatter view");
        let mut item = tagged(TypeTag::GatherScatterView);
        item.byte(sparse.padding.is_some().into());
        sizes(&mut item, 4, &sparse.tile);
        item.index(self.tensor_view_index(&sparse.view));
        item.index(sparse.sparse_axis);
        item.0.extend(sparse.padding.map(|padding| padding as u8));
        item
    }
}

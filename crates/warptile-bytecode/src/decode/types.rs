//! Reading the type table. Each kind of type holds only simpler kinds, so no cycle can be followed.

use warptile_target::BytecodeVersion::{V13_3, V13_4};
use warptile_tile_ir::{
    ElementType, GatherScatterViewType, MAX_RANK, Padding, PartitionViewType, PointerClass,
    PointerType, ScalarType, StridedViewType, TensorViewType, Type, TypeId,
};

use super::reader::{Reader, Words};
use super::{Damage, Decoder, Result};
use crate::wire::{DYNAMIC, SCALAR_TAGS, TypeTag};

#[derive(Clone, Copy, PartialEq)]
enum Tag {
    Scalar(ScalarType),
    Other(TypeTag),
}

impl Tag {
    fn from_code(code: usize) -> Option<Tag> {
        let scalar = SCALAR_TAGS.iter().find(|(_, tag)| *tag == code as u64);
        let other = || TypeTag::from_code(code as u64).map(Tag::Other);
        scalar.map(|(scalar, _)| Tag::Scalar(*scalar)).or_else(other)
    }

    fn is_element(self) -> bool {
        matches!(self, Tag::Scalar(_) | Tag::Other(TypeTag::Pointer))
    }
}

/// One integer of `width` bytes for each axis.
pub fn axes<'a>(input: &mut Reader<'a>, width: usize) -> Result<Words<'a>> {
    let rank = input.limited_count("a rank", MAX_RANK)?;
    input.words(rank, width)
}

/// Like [`axes`], where none is negative.
pub fn sizes(input: &mut Reader, width: usize) -> Result<Vec<usize>> {
    let sign = 1 << (8 * width - 1);
    axes(input, width)?.codes("size or axis", |n| n.try_into().ok().filter(|_| n < sign))
}

fn extents(input: &mut Reader) -> Result<Vec<Option<u64>>> {
    axes(input, 8)?.codes("size or stride", |n| match n.cast_signed() {
        DYNAMIC => Some(None),
        0.. => Some(Some(n)),
        _ => None,
    })
}

fn class(item: &mut Reader, is_present: bool) -> Result<Option<PointerClass>> {
    let read = || item.code("pointer class", |n| PointerClass::ALL.get(n).copied());
    is_present.then(read).transpose()
}

fn padding(item: &mut Reader, is_present: bool) -> Result<Option<Padding>> {
    is_present.then(|| item.code("padding value", |n| Padding::ALL.get(n).copied())).transpose()
}

impl<'a> Decoder<'a> {
    /// Follows an index to a type whose tag `select` takes, and gives the bytes after that tag.
    fn follow<T>(
        &self,
        input: &mut Reader,
        what: &'static str,
        select: impl FnOnce(Tag) -> Option<T>,
    ) -> Result<(T, Reader<'a>)> {
        let start = *input;
        let (index, mut item) = input.code(what, |n| Some((n, self.types.get(n)?)))?;
        let selected = select(item.code("type tag", Tag::from_code)?);
        let wrong_kind = || start.error(Damage::Invalid { what, value: index as i128 });
        Ok((selected.ok_or_else(wrong_kind)?, item))
    }

    fn follow_to(
        &self,
        input: &mut Reader,
        what: &'static str,
        tag: TypeTag,
    ) -> Result<Reader<'a>> {
        Ok(self.follow(input, what, |found| (found == Tag::Other(tag)).then_some(()))?.1)
    }

    pub(super) fn scalar_type(&self, input: &mut Reader) -> Result<ScalarType> {
        let (scalar, item) = self.follow(input, "index of a number type", |tag| match tag {
            Tag::Scalar(scalar) => Some(scalar),
            Tag::Other(_) => None,
        })?;
        item.finish("a type").map(|()| scalar)
    }

    /// Whether the next index is that of an element's type, and not of a value's.
    pub(super) fn is_element_type(&self, mut input: Reader) -> Result<bool> {
        Ok(self.follow(&mut input, "type index", Some)?.0.is_element())
    }

    pub(super) fn element_type(&self, input: &mut Reader) -> Result<ElementType> {
        let (tag, mut item) =
            self.follow(input, "index of an element type", |tag| tag.is_element().then_some(tag))?;
        let element = if let Tag::Scalar(scalar) = tag {
            scalar.into()
        } else {
            let has_class = self.version >= V13_4 && item.boolean("set of type flags")?;
            PointerType::new(self.scalar_type(&mut item)?, class(&mut item, has_class)?).into()
        };
        item.finish("a type").map(|()| element)
    }

    pub(super) fn value_type(&mut self, input: &mut Reader) -> Result<TypeId> {
        let start = *input;
        let index = input.code("type index", |n| (n < self.known_types.len()).then_some(n))?;
        if let Some(known) = self.known_types[index] {
            return Ok(known);
        }
        let ty = self.new_value_type(start)?;
        Ok(*self.known_types[index].insert(self.builder.intern(ty)))
    }

    fn new_value_type(&mut self, mut input: Reader) -> Result<Type> {
        let (tag, mut item) =
            self.follow(&mut input, "index of a value's type", |tag| match tag {
                Tag::Scalar(_) | Tag::Other(TypeTag::Pointer | TypeTag::Function) => None,
                Tag::Other(tag) => Some(tag),
            })?;
        let item = &mut item;
        let ty = match tag {
            TypeTag::Tile => Type::tile(self.element_type(item)?, sizes(item, 8)?),
            TypeTag::TensorView => Type::TensorView(self.tensor_view(item)?),
            TypeTag::PartitionView | TypeTag::StridedView | TypeTag::GatherScatterView => {
                self.tiled_view(item, tag)?
            }
            _ => Type::Token,
        };
        item.finish("a type").map(|()| ty)
    }

    fn tensor_view(&mut self, item: &mut Reader) -> Result<TensorViewType> {
        let has_class = self.version >= V13_4 && item.boolean("set of type flags")?;
        let mut view = TensorViewType::new(self.scalar_type(item)?, extents(item)?, extents(item)?);
        view.class = class(item, has_class)?;
        self.expand(item, size_of_val(&*view.shape) + size_of_val(&*view.strides))?;
        Ok(view)
    }

    fn tiled_view(&mut self, item: &mut Reader, tag: TypeTag) -> Result<Type> {
        let has_flags = self.version >= V13_3 || tag != TypeTag::PartitionView;
        let mut is_padded = has_flags && item.boolean("set of type flags")?;
        let tile = sizes(item, 4)?;
        let steps = (tag == TypeTag::StridedView).then(|| sizes(item, 4)).transpose()?;
        let mut inner = self.follow_to(item, "index of a tensor view type", TypeTag::TensorView)?;
        let view = self.tensor_view(&mut inner)?;
        inner.finish("a type")?;
        if tag == TypeTag::GatherScatterView {
            let (axis, padding) = (item.number("axis")?, padding(item, is_padded)?);
            return Ok(Type::GatherScatterView(GatherScatterViewType::new(
                view, tile, axis, padding,
            )));
        }
        let mut partition = PartitionViewType::new(view, tile, None);
        partition.dim_map = sizes(item, 4)?;
        if !has_flags {
            is_padded = item.boolean("padding flag")?;
        }
        partition.padding = padding(item, is_padded)?;
        Ok(match steps {
            Some(steps) => Type::StridedView(StridedViewType::new(partition, steps)),
            None => Type::PartitionView(partition),
        })
    }

    /// Gives the current kernel the parameters of a function type.
    pub(super) fn parameters(&mut self, input: &mut Reader) -> Result<()> {
        let mut item = self.follow_to(input, "index of a function type", TypeTag::Function)?;
        // Many kernels can share one long signature, and each parameter takes time to check.
        self.expand(input, 64 * item.rest().len())?;
        self.block_arguments(&mut item)?;
        item.code("count of a kernel's results", |count| (count == 0).then_some(()))?;
        item.finish("a type")
    }
}

//! Reading types.

use super::Parser;
use crate::text::ParseError;
use crate::text::error::Result;
use crate::{
    ElementType, GatherScatterViewType, MAX_RANK, Padding, PartitionViewType, PointerClass,
    PointerType, ScalarType, StridedViewType, TensorViewType, Type, TypeId,
};

const KINDS: [&str; 6] =
    ["token", "tile", "tensor_view", "partition_view", "strided_view", "gather_scatter_view"];

impl Parser<'_> {
    pub(super) fn value_type(&mut self) -> Result<TypeId> {
        let start = self.input;
        let kind = self
            .input
            .word("a type, such as `tile<4xf32>`", |w| KINDS.contains(&w).then_some(w))?;
        let ty = match kind {
            "token" => Type::Token,
            "tensor_view" => {
                self.input = start;
                Type::TensorView(self.tensor_view()?)
            }
            _ => {
                self.input.expect(b'<')?;
                let ty = if kind == "tile" { self.tile()? } else { self.tiled_view(kind)? };
                self.input.expect(b'>').map(|()| ty)?
            }
        };
        Ok(self.builder.intern(ty))
    }

    fn check_rank(&self, rank: usize) -> Result<()> {
        let error = || self.input.error(ParseError::Limit { what: "a rank", limit: MAX_RANK });
        if rank > MAX_RANK { Err(error()) } else { Ok(()) }
    }

    /// A list with an item for each axis.
    pub(super) fn axes<T>(
        &mut self,
        brackets: &[u8; 2],
        item: fn(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rank = 0;
        self.list(brackets, |parser| {
            rank += 1;
            parser.check_rank(rank).and_then(|()| item(parser))
        })
    }

    /// Sizes or axes, which bytecode holds in 31 bits.
    pub(super) fn sizes(&mut self) -> Result<Vec<usize>> {
        self.axes(b"[]", |parser| {
            parser.input.word("a size or an axis", |word| word.parse::<i32>().ok()?.try_into().ok())
        })
    }

    fn shape<T>(&mut self, size: fn(&str) -> Option<T>) -> Result<Vec<T>> {
        let mut shape = Vec::new();
        loop {
            let start = self.input;
            let Some(word) = self.input.size() else { return Ok(shape) };
            shape.push(size(word).ok_or_else(|| start.expected("a size"))?);
            self.check_rank(shape.len())?;
        }
    }

    fn tile(&mut self) -> Result<Type> {
        let shape = self.shape(|size| size.parse().ok())?;
        Ok(Type::tile(self.element_type()?, shape))
    }

    fn scalar_type(&mut self) -> Result<ScalarType> {
        self.input.word("a number type, such as `i32` or `f16`", ScalarType::from_name)
    }

    /// Reads the end of a pointer or a tensor view.
    fn class(&mut self) -> Result<Option<PointerClass>> {
        let read = self
            .input
            .eat(b',')
            .then(|| self.input.word("a pointer class", PointerClass::from_name));
        let class = read.transpose()?;
        self.input.expect(b'>').map(|()| class)
    }

    pub(super) fn element_type(&mut self) -> Result<ElementType> {
        if !self.input.eat_word("ptr") {
            return Ok(self.scalar_type()?.into());
        }
        self.input.expect(b'<')?;
        Ok(PointerType::new(self.scalar_type()?, self.class()?).into())
    }

    fn tensor_view(&mut self) -> Result<TensorViewType> {
        fn known(word: &str) -> Option<Option<u64>> {
            word.parse::<i64>().ok()?.try_into().ok().map(Some)
        }
        self.input.expect_word("tensor_view")?;
        self.input.expect(b'<')?;
        let shape = self.shape(|size| if size == "?" { Some(None) } else { known(size) })?;
        let element = self.scalar_type()?;
        let strides = self.next_key("strides")?.axes(b"[]", |parser| {
            if parser.input.eat(b'?') {
                Ok(None)
            } else {
                parser.input.word("a stride or `?`", known)
            }
        })?;
        Ok(TensorViewType { element, shape, strides, class: self.class()? })
    }

    fn padding(&mut self) -> Result<Option<Padding>> {
        self.optional("padding", |parser| parser.input.word("a padding value", Padding::from_name))
    }

    fn tiled_view(&mut self, kind: &str) -> Result<Type> {
        let tile = self.key("tile")?.sizes()?;
        self.input.expect(b',')?;
        let view = self.tensor_view()?;
        if kind == "gather_scatter_view" {
            let axis = self.next_key("sparse_axis")?.input.number("an axis")?;
            let sparse = GatherScatterViewType::new(view, tile, axis, self.padding()?);
            return Ok(Type::GatherScatterView(sparse));
        }
        let mut partition = PartitionViewType::new(view, tile, None);
        if let Some(dim_map) = self.optional("dim_map", Self::sizes)? {
            partition.dim_map = dim_map;
        }
        let steps =
            (kind == "strided_view").then(|| self.next_key("steps")?.sizes()).transpose()?;
        partition.padding = self.padding()?;
        Ok(match steps {
            Some(steps) => Type::StridedView(StridedViewType::new(partition, steps)),
            None => Type::PartitionView(partition),
        })
    }
}

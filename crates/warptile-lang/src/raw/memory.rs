//! From a kernel's tensors to raw pointers, views and tokens.

use std::marker::PhantomData;

use super::{Ptr, TensorView, Token};
use crate::memory::{TensorRef, sizes};
use crate::stage::{Staged, Visitor, attempt, with_tracer};
use crate::{Element, OutTile, View};

/// A whole tensor, for raw accesses. As a kernel's parameter it takes `&mut tensor`, and the launch
/// checks only that it shares no memory with an `OutTile`.
pub struct Memory<T> {
    pub(crate) tensor: TensorRef,
    pub(crate) element: PhantomData<T>,
}

impl<T: Element> View<T> {
    /// The tensor, for raw accesses. They must only read it.
    pub fn raw(&self) -> Memory<T> {
        Memory { tensor: self.tensor, element: PhantomData }
    }
}

impl<T: Element> OutTile<T> {
    /// The whole tensor, for raw accesses. They must keep to this block's tile.
    pub fn raw(&mut self) -> Memory<T> {
        with_tracer(|tracer| tracer.memory.may_write = true);
        Memory { tensor: self.tensor, element: PhantomData }
    }
}

sizes!(Memory);

impl<T: Element> Memory<T> {
    /// A pointer to its first element.
    #[track_caller]
    pub fn ptr(&self) -> Ptr<T> {
        Ptr::record(|tracer| self.tensor.resolve(tracer).map(|tensor| tracer.memory.base(tensor)))
    }

    /// A view with its shape and strides. An empty tensor has none, and is refused.
    #[track_caller]
    pub fn view(&self) -> TensorView<T> {
        TensorView::record(|tracer| {
            tracer.require_tiles("a tensor view");
            self.tensor.resolve(tracer).and_then(|tensor| tracer.memory.view(tensor))
        })
    }

    /// The token that the last safe access to it gave, for a raw access to follow.
    #[track_caller]
    pub fn token(&self) -> Token {
        Token::record(|tracer| {
            tracer.require_tiles("a token");
            self.tensor.resolve(tracer).map(|tensor| tracer.memory.tokens[tensor])
        })
    }

    /// Makes every later safe access to it follow `token` as well.
    #[track_caller]
    pub fn follow(&self, token: Token) {
        let joined = Token::join(&[self.token(), token]);
        attempt(|tracer| {
            let tensor = self.tensor.resolve(tracer)?;
            tracer.memory.tokens[tensor] = tracer.value(joined.handle)?;
            Ok(())
        });
    }
}

impl<T> Staged for Memory<T> {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        visitor.host(&self.tensor.number);
    }
}

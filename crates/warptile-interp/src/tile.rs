//! The elements of a tile, as words of their own width. Type and shape stay in the IR.

use std::ops::Deref;
use std::rc::Rc;

use warptile_tile_ir::ElementType;

/// Words in row-major order. Clones share them, and a lone word needs no allocation.
#[derive(Clone, Debug)]
pub(crate) enum Words<W> {
    One(W),
    Many(Rc<Vec<W>>),
}

impl<W> Deref for Words<W> {
    type Target = [W];

    fn deref(&self) -> &[W] {
        match self {
            Words::One(word) => std::slice::from_ref(word),
            Words::Many(words) => words,
        }
    }
}

/// The zero-extended bits of each element.
#[derive(Clone, Debug)]
pub(crate) enum Tile {
    W8(Words<u8>),
    W16(Words<u16>),
    W32(Words<u32>),
    W64(Words<u64>),
}

/// An unsigned integer that holds an element.
pub(crate) trait Word: bytemuck::Pod + Into<u64> {
    fn truncate(bits: u64) -> Self;
    /// Converts between the host's byte order and the GPU's, either way.
    fn little_endian(self) -> Self;
    fn wrap(words: Words<Self>) -> Tile;
    fn of(tile: &Tile) -> &[Self];
}

macro_rules! words {
    ($($variant:ident $word:ty)*) => {$(
        impl Word for $word {
            fn truncate(bits: u64) -> Self {
                bits as Self
            }

            fn little_endian(self) -> Self {
                self.to_le()
            }

            fn wrap(words: Words<Self>) -> Tile {
                Tile::$variant(words)
            }

            fn of(tile: &Tile) -> &[Self] {
                match tile {
                    Tile::$variant(words) => words,
                    _ => unreachable!("the verifier matched the element types"),
                }
            }
        }
    )*};
}

words!(W8 u8 W16 u16 W32 u32 W64 u64);

/// Evaluates `$body` with `$W` as the word of `$bytes` bytes.
macro_rules! with_word {
    ($bytes:expr, $W:ident => $body:expr) => {
        with_word!(@arms $bytes, $W, $body, 1 u8, 2 u16, 4 u32, _ u64)
    };
    (@arms $bytes:expr, $W:ident, $body:expr, $($size:tt $word:ty),*) => {
        match $bytes {
            $($size => {
                type $W = $word;
                $body
            })*
        }
    };
}
pub(crate) use with_word;

pub(crate) fn element_bytes(element: ElementType) -> usize {
    match element {
        ElementType::Scalar(scalar) => scalar.bytes(),
        _ => size_of::<u64>(),
    }
}

impl<W: Word> From<Vec<W>> for Tile {
    fn from(words: Vec<W>) -> Tile {
        W::wrap(Words::Many(Rc::new(words)))
    }
}

impl Tile {
    pub fn collect<W: Word>(mut words: impl ExactSizeIterator<Item = W>) -> Tile {
        if words.len() == 1
            && let Some(word) = words.next()
        {
            return W::wrap(Words::One(word));
        }
        words.collect::<Vec<W>>().into()
    }

    /// `count` elements, whose bits `element` gives by place.
    pub fn from_fn(
        ty: impl Into<ElementType>,
        count: usize,
        element: impl Fn(usize) -> u64,
    ) -> Tile {
        with_word!(element_bytes(ty.into()), W => {
            Tile::collect((0..count).map(|at| W::truncate(element(at))))
        })
    }

    pub fn splat(ty: impl Into<ElementType>, count: usize, bits: u64) -> Tile {
        Tile::from_fn(ty, count, move |_| bits)
    }

    pub fn word_bytes(&self) -> usize {
        match self {
            Tile::W8(_) => 1,
            Tile::W16(_) => 2,
            Tile::W32(_) => 4,
            Tile::W64(_) => 8,
        }
    }

    pub fn len(&self) -> usize {
        with_word!(self.word_bytes(), W => W::of(self).len())
    }

    #[inline]
    pub fn bits(&self, at: usize) -> u64 {
        with_word!(self.word_bytes(), W => Into::<u64>::into(W::of(self)[at]))
    }

    pub fn map<A: Word, R: Word>(&self, apply: impl Fn(A) -> R) -> Tile {
        Tile::collect(A::of(self).iter().map(|word| apply(*word)))
    }

    pub fn zip<A: Word, R: Word>(&self, other: &Tile, apply: impl Fn(A, A) -> R) -> Tile {
        Tile::collect(A::of(self).iter().zip(A::of(other)).map(|(lhs, rhs)| apply(*lhs, *rhs)))
    }
}

//! How an output is cut into tiles, and how those are shared out among the blocks.

use std::panic::Location;

use smallvec::SmallVec;

/// How many tiles cover `size`. `tile` is a power of two, so no launch pays for a division.
#[inline]
pub(crate) fn count_tiles(size: usize, tile: usize) -> usize {
    debug_assert!(tile.is_power_of_two());
    (size >> tile.trailing_zeros()) + usize::from(size & (tile - 1) != 0)
}

/// How many tiles along one axis each block owns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Span {
    Tiles(usize),
    Whole,
}

impl Span {
    pub const ONE: Span = Span::Tiles(1);
}

#[derive(Clone)]
pub(crate) struct Tiling {
    pub tile: SmallVec<[usize; 4]>,
    pub group: usize,
    /// The axis along which blocks go from the last tile to the first.
    pub descending: Option<usize>,
    /// Axes with their spans. An axis that is named twice has the later, and any other has one tile.
    pub spans: Vec<(usize, Span)>,
    pub at: &'static Location<'static>,
}

/// Two are equal wherever they were asked for.
impl PartialEq for Tiling {
    #[inline]
    fn eq(&self, other: &Tiling) -> bool {
        (self.group, self.descending) == (other.group, other.descending)
            && (&self.tile[..], &self.spans) == (&other.tile[..], &other.spans)
    }
}

impl Tiling {
    #[inline]
    pub fn span(&self, axis: usize) -> Span {
        self.spans.iter().rfind(|(its, _)| *its == axis).map_or(Span::ONE, |(_, span)| *span)
    }

    /// How many blocks there are along `axis` of a tensor of `shape`. The tiling must have been checked.
    #[inline]
    pub fn blocks(&self, shape: &[usize], axis: usize) -> usize {
        let tiles = count_tiles(shape[axis], self.tile[axis]);
        match self.span(axis) {
            Span::ONE => tiles,
            Span::Tiles(span) => tiles.div_ceil(span),
            Span::Whole => 1,
        }
    }

    /// The axis of `other` that goes with `axis`. Outputs of one rank pair off their axes in order.
    /// So do others, but for the axes that a block owns whole.
    #[inline]
    pub fn counterpart(&self, axis: usize, other: &Tiling) -> Option<usize> {
        if self.tile.len() == other.tile.len() {
            return Some(axis);
        }
        other.cut_axes().nth(self.cut_axes().position(|own| own == axis)?)
    }

    fn cut_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.tile.len()).filter(|axis| self.span(*axis) != Span::Whole)
    }
}

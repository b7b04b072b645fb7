//! The elements of a tile. Type and shape stay in the IR.
//!
//! Every element is a zero-extended 64-bit word, so each operation is compiled once for all widths.

use std::ops::Deref;
use std::rc::Rc;

/// Words in row-major order. Clones share them, and a lone word needs no allocation.
#[derive(Clone, Debug)]
pub(crate) enum Words {
    One(u64),
    Many(Rc<Vec<u64>>),
}

impl Deref for Words {
    type Target = [u64];

    #[inline]
    fn deref(&self) -> &[u64] {
        match self {
            Words::One(word) => std::slice::from_ref(word),
            Words::Many(words) => words,
        }
    }
}

impl From<Vec<u64>> for Words {
    fn from(words: Vec<u64>) -> Words {
        match *words {
            [word] => Words::One(word),
            _ => Words::Many(Rc::new(words)),
        }
    }
}

impl Words {
    pub fn splat(word: u64, count: usize) -> Words {
        if count == 1 { Words::One(word) } else { vec![word; count].into() }
    }

    /// `count` words that `word` gives by place. One copy of this loop serves every slow operation.
    pub fn from_fn(count: usize, word: &dyn Fn(usize) -> u64) -> Words {
        if count == 1 { Words::One(word(0)) } else { Vec::from_iter((0..count).map(word)).into() }
    }

    #[inline]
    pub fn map(words: &[u64], apply: impl Fn(u64) -> u64) -> Words {
        match *words {
            [word] => Words::One(apply(word)),
            _ => Vec::from_iter(words.iter().map(|word| apply(*word))).into(),
        }
    }

    #[inline]
    pub fn zip(lhs: &[u64], rhs: &[u64], apply: impl Fn(u64, u64) -> u64) -> Words {
        match (lhs, rhs) {
            ([a], [b]) => Words::One(apply(*a, *b)),
            _ => Vec::from_iter(lhs.iter().zip(rhs).map(|(a, b)| apply(*a, *b))).into(),
        }
    }

    pub fn to_mut(&mut self) -> &mut [u64] {
        match self {
            Words::One(word) => std::slice::from_mut(word),
            Words::Many(words) => Rc::make_mut(words).as_mut_slice(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Tile {
    pub words: Words,
    /// For each element, 0 or the [mark](crate::undefined::mark) that says why it is undefined.
    pub marks: Option<Words>,
}

impl From<Words> for Tile {
    fn from(words: Words) -> Tile {
        Tile { words, marks: None }
    }
}

impl Tile {
    pub fn scalar(bits: u64) -> Tile {
        Words::One(bits).into()
    }

    /// Marks that are all 0 are dropped, so that what follows is quick again.
    pub fn new(words: Words, marks: Option<Words>) -> Tile {
        Tile { words, marks: marks.filter(|marks| marks.iter().any(|mark| *mark != 0)) }
    }

    pub fn len(&self) -> usize {
        self.words.len()
    }

    #[inline]
    pub fn mark(&self, at: usize) -> u64 {
        self.marks.as_ref().map_or(0, |marks| marks[at])
    }

    /// Moves the elements about, each with its mark.
    pub fn rearranged(&self, arrange: &dyn Fn(&[u64]) -> Words) -> Tile {
        Tile::new(arrange(&self.words), self.marks.as_deref().map(arrange))
    }

    /// Arranges the elements of two tiles as one, each with its mark.
    pub fn merged(&self, other: &Tile, arrange: &dyn Fn(&[u64], &[u64]) -> Words) -> Tile {
        let marks = |tile: &Tile| tile.marks.clone().unwrap_or_else(|| Words::splat(0, tile.len()));
        let has_marks = self.marks.is_some() || other.marks.is_some();
        let marks = has_marks.then(|| arrange(&marks(self), &marks(other)));
        Tile::new(arrange(&self.words, &other.words), marks)
    }

    /// This tile if it has `count` elements, and otherwise its only element that many times.
    pub fn spread(&self, count: usize) -> Tile {
        match self.len() == count {
            true => self.clone(),
            false => self.rearranged(&|words| Words::splat(words[0], count)),
        }
    }

    pub fn pick(&self, places: &[usize]) -> Tile {
        self.rearranged(&|words| Vec::from_iter(places.iter().map(|at| words[*at])).into())
    }

    /// The reverse of [`pick`](Self::pick).
    pub fn put(&mut self, places: &[usize], from: &Tile) {
        let (count, words) = (self.len(), self.words.to_mut());
        places.iter().zip(from.words.iter()).for_each(|(at, word)| words[*at] = *word);
        if self.marks.is_some() || from.marks.is_some() {
            let marks = self.marks.get_or_insert_with(|| Words::splat(0, count)).to_mut();
            places.iter().enumerate().for_each(|(nth, at)| marks[*at] = from.mark(nth));
        }
    }
}

//! Which lane holds each element of a `wmma` fragment.
//!
//! The ISA leaves that open, but programs rely on it, so these are Hopper's layouts. They are those of
//! `mma`, repeated. A product of 8 rows and 32 columns is done as its transpose.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Part {
    A,
    B,
    Accumulator,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Wmma {
    pub part: Part,
    /// M, N and K.
    pub shape: [usize; 3],
    /// The bits of an element.
    pub bits: u32,
}

impl Wmma {
    /// The rows and the columns of its matrix.
    pub fn size(self) -> [usize; 2] {
        let [m, n, k] = self.shape;
        match self.part {
            Part::A => [m, k],
            Part::B => [k, n],
            Part::Accumulator => [m, n],
        }
    }

    /// The row and the column of a lane's element number `nth`. A small matrix of `f16` is held several times over.
    pub fn place(self, lane: usize, nth: usize) -> [usize; 2] {
        let is_turned = self.shape[0] < self.shape[1];
        let is_transposed =
            if self.part == Part::Accumulator { is_turned } else { self.part == Part::B };
        let turn = |[a, b]: [usize; 2]| if is_transposed { [b, a] } else { [a, b] };
        // Four lanes share a line, and each holds a run of neighbours along it.
        let ([lines, length], run) = match self.part {
            Part::Accumulator => (turn(self.size()), 2),
            _ => (turn(self.size()), (32 / self.bits as usize).max(1)),
        };
        // The tensor cores take 16 lines at once, but only 8 of their right factor.
        let is_right = self.part == if is_turned { Part::A } else { Part::B };
        let (halves, runs) = (if is_right { 1 } else { lines.min(16) / 8 }, length / (4 * run));
        let (half, along, group) =
            (nth / run % halves, nth / run / halves % runs, nth / run / halves / runs);
        turn([
            ((group * halves + half) * 8 + lane / 4) % lines,
            (along * 4 + lane % 4) * run + nth % run,
        ])
    }
}

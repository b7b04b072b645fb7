//! For each element of an allocation, the number of its history.

use crate::memory::Run;

const PAGE: usize = 128;

/// Whole tiles leave whole pages with one history, which then take no room.
#[derive(Clone)]
enum Page {
    Uniform(u32),
    Mixed(Box<[u32; PAGE]>),
}

impl Page {
    fn cells(&mut self) -> &mut [u32; PAGE] {
        if let Page::Uniform(history) = *self {
            *self = Page::Mixed(Box::new([history; PAGE]));
        }
        let Page::Mixed(cells) = self else { unreachable!("it was just split") };
        cells
    }
}

pub(crate) struct Shadow {
    bits: u64,
    /// The bits that one cell stands for: the width of the narrowest access so far.
    cell: u64,
    /// Empty until the first access.
    pages: Vec<Page>,
}

impl Shadow {
    pub fn new(bytes: usize) -> Shadow {
        Shadow { bits: bytes as u64 * 8, cell: 0, pages: Vec::new() }
    }

    fn refine(&mut self, cell: u64) {
        let (old, factor) = (std::mem::take(&mut self.pages), (self.cell / cell).max(1) as usize);
        let pages = (0..self.bits.div_ceil(cell * PAGE as u64) as usize).map(|page| {
            match old.get(page / factor) {
                None => Page::Uniform(0),
                Some(Page::Uniform(history)) => Page::Uniform(*history),
                Some(Page::Mixed(cells)) => {
                    let coarse = |at| cells[(page * PAGE + at) / factor % PAGE];
                    Page::Mixed(Box::new(std::array::from_fn(coarse)))
                }
            }
        });
        (self.pages, self.cell) = (pages.collect(), cell);
    }

    /// Replaces the history of each element of `run` with what `next` makes of it. If that gives
    /// none, this gives the element's number in the run.
    pub(super) fn update(
        &mut self,
        run: &Run,
        width: u64,
        next: &mut dyn FnMut(u32) -> Option<u32>,
    ) -> Result<(), usize> {
        if self.cell == 0 || width < self.cell {
            self.refine(width);
        }
        let shift = self.cell.trailing_zeros();
        let (cell, each) = (|nth| (run.bit(nth) >> shift) as usize, (width >> shift) as usize);
        if run.stride == width {
            return self.update_cells(cell(0), run.count * each, next).map_err(|at| at / each);
        }
        (0..run.count).try_for_each(|nth| self.update_cells(cell(nth), each, next).map_err(|_| nth))
    }

    fn update_cells(
        &mut self,
        first: usize,
        count: usize,
        next: &mut dyn FnMut(u32) -> Option<u32>,
    ) -> Result<(), usize> {
        let mut done = 0;
        while done < count {
            let (page, start) = (&mut self.pages[(first + done) / PAGE], (first + done) % PAGE);
            let length = (PAGE - start).min(count - done);
            if let Page::Uniform(old) = *page {
                match next(old).ok_or(done)? {
                    new if length == PAGE || new == old => *page = Page::Uniform(new),
                    new => page.cells()[start..][..length].fill(new),
                }
                done += length;
                continue;
            }
            for alike in page.cells()[start..][..length].chunk_by_mut(|a, b| a == b) {
                alike.fill(next(alike[0]).ok_or(done)?);
                done += alike.len();
            }
        }
        Ok(())
    }
}

//! `mma.m8n8k4` of `.f16`, in which each pair of quads makes a product of its own.

use warptile_ptx::DataType;

use super::matrix::Fragment;
use super::{Core, Outcome};
use crate::alu::Float;

/// The lane of `lane`'s pair of quads that has `number` among the eight.
fn member(lane: usize, number: usize) -> usize {
    lane & 12 | number & 3 | (number & 4) << 2
}

impl Core<'_, '_> {
    /// Only Volta's tensor cores had this shape. Later GPUs compute it in `.f32`.
    pub(super) fn quad_pairs(&mut self, types: [DataType; 2], is_row_major: [bool; 2]) -> Outcome {
        let [to, from, half, single] = [types[0], types[1], DataType::F16, DataType::F32]
            .map(|ty| Float::new(ty).expect("it is a float"));
        let mut registers = self.inputs_from(0)?;
        let c = Fragment { registers: registers.split_off(4), bits: from.bits };
        let b = Fragment { registers: registers.split_off(2), bits: 16 };
        let (a, mut d) = (Fragment { registers, bits: 16 }, self.result(to.bits));
        for (lane, nth) in d.elements() {
            let own = lane & 3 | lane >> 2 & 4;
            let [row, column] = match to.bits {
                16 => [own, nth],
                _ => [own & 5 | nth & 2, nth & 5 | own & 2],
            };
            let element =
                |fragment: &Fragment, line: usize, k: usize, holds_lines: bool| match holds_lines {
                    true => fragment.get(member(lane, line), k),
                    false => fragment.get(member(lane, line & 4 | k), line & 3),
                };
            let (start, mut undefined) =
                if from.bits == 16 { c.get(member(lane, row), column) } else { c.get(lane, nth) };
            let mut sum = from.value(start);
            for k in 0..4 {
                let (a, b) = (
                    element(&a, row, k, is_row_major[0]),
                    element(&b, column, k, !is_row_major[1]),
                );
                sum = single.value(single.bits(single.fma(half.value(a.0), half.value(b.0), sum)));
                undefined = undefined.or(a.1).or(b.1);
            }
            d.put(lane, nth, (to.bits(sum), undefined));
        }
        self.set_all(&d.registers);
        Ok(())
    }
}

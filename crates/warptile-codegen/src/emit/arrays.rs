//! The block's arrays in shared memory. Their sizes are settled after the code that uses them.

use warptile_simt::{Action, Op, Scalar, Space, Type, Var};

use crate::scalar::{Code, Word};

#[derive(Clone, Copy, Debug)]
pub struct Array(usize);

struct Entry {
    base: Var,
    bytes: u64,
    alignment: u32,
}

#[derive(Default)]
pub struct Arrays {
    entries: Vec<Entry>,
    /// Variables that hold the size of an array, divided by a number.
    strides: Vec<(Var, Array, u32)>,
}

impl Arrays {
    pub fn add(&mut self, code: &mut Code, bytes: u64, alignment: u32) -> Array {
        self.entries.push(Entry {
            base: code.ir.variable(Scalar::U32),
            bytes,
            alignment: alignment.max(16),
        });
        Array(self.entries.len() - 1)
    }

    pub fn base(&self, array: Array) -> Word {
        self.entries[array.0].base.into()
    }

    pub fn grow(&mut self, array: Array, bytes: u32, alignment: u32) {
        let entry = &mut self.entries[array.0];
        (entry.bytes, entry.alignment) =
            (entry.bytes.max(bytes.into()), entry.alignment.max(alignment));
    }

    /// The size of one of `parts` equal parts of an array, once it has stopped growing.
    pub fn stride(&mut self, code: &mut Code, array: Array, parts: u32) -> Word {
        let var = code.ir.variable(Scalar::U32);
        self.strides.push((var, array, parts));
        var.into()
    }

    /// No fewer bytes than they all take.
    pub fn bytes(&self) -> u64 {
        let padded = self.entries.iter().map(|entry| {
            entry.bytes.min(u64::from(u32::MAX)).next_multiple_of(entry.alignment.into())
        });
        padded.sum()
    }

    /// Declares them, each with the operation `storage`.
    pub fn declare(&self, code: &mut Code, storage: Op) {
        let mut entries: Vec<&Entry> = self.entries.iter().collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.alignment));
        for Entry { base, bytes, alignment } in entries {
            let (op, address) = match *bytes as u32 {
                0 => (Op::Copy, 0u32.into()),
                bytes => {
                    let ty = Type::Pointer(Space::Shared, Scalar::U8);
                    (
                        Op::Bitcast,
                        code.ir.compute(ty, storage, [bytes.into(), (*alignment).into()]).into(),
                    )
                }
            };
            code.ir.push(Action::Let { var: *base, op, operands: vec![address] });
        }
        for (var, array, parts) in &self.strides {
            let operands = vec![(self.entries[array.0].bytes as u32 / parts).into()];
            code.ir.push(Action::Let { var: *var, op: Op::Copy, operands });
        }
    }
}

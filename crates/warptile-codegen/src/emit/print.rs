//! Printing. The block's first thread does it all.

use warptile_dtype::ScalarType::{self, F64, I1, I32, I64};
use warptile_simt::{Action, LoopKind, Op, Scalar, Unroll};
use warptile_tile_ir::Rounding;

use super::hazards::Lease;
use super::shared::Buffer;
use super::{Emitter, Tile};
use crate::Error;
use crate::ir::{Integer, Piece, Sign, Value};
use crate::layout::{Layout, THREAD_BITS, each_bit, union};
use crate::scalar::{Code, Elem, TRUE, Word};

/// The most values that one call of `printf` takes.
const MAX_VALUES: usize = 32;

/// A call of `printf` that is being put together.
#[derive(Default)]
struct Call {
    format: String,
    values: Vec<Word>,
}

impl Call {
    fn add(&mut self, code: &mut Code, conversion: &str, value: Word) {
        self.format += conversion;
        self.values.push(value);
        // A character takes only half of its value's bytes, so nothing can follow it.
        if self.values.len() == MAX_VALUES || conversion.ends_with('c') {
            self.flush(code);
        }
    }

    fn flush(&mut self, code: &mut Code) {
        let Call { format, values } = std::mem::take(self);
        if !format.is_empty() {
            code.ir.push(Action::Printf { format, values });
        }
    }
}

/// The conversion for the same number in 64 bits, if it suits the type.
fn widened(conversion: &str, ty: ScalarType) -> Option<String> {
    let (flags, letter) = conversion.split_at(conversion.len() - 1);
    let flags = flags.trim_end_matches(['h', 'l', 'L', 'j', 'z', 't']);
    let length = match (letter, ty.is_float()) {
        ("e" | "E" | "f" | "F" | "g" | "G" | "a" | "A", true) | ("c" | "p", false) => "",
        ("d" | "i" | "u" | "o" | "x" | "X", false) => "ll",
        _ => return None,
    };
    let is_plain = flags[1..].chars().all(|c| c.is_ascii_digit() || "-+ #.".contains(c));
    is_plain.then(|| format!("{flags}{length}{letter}"))
}

/// For each axis, the index bits that run through one of its lists.
fn lists(axes: &[u32]) -> Vec<u32> {
    (0..axes.len()).map(|axis| union(axes[axis..].iter().copied())).collect()
}

enum Printed {
    Registers(Vec<Elem>),
    Shared(Lease, Buffer, ScalarType),
}

impl Emitter<'_> {
    fn printable(&mut self, elem: Elem, ty: ScalarType, conversion: &str) -> Elem {
        let mut resize =
            |elem, types, sign| self.code.integer(Integer::Resize(sign), types, elem, elem);
        match conversion.chars().last() {
            _ if ty.is_float() => self.code.float_to_float(elem, [ty, F64], Rounding::NearestEven),
            Some('d' | 'i') if ty != I1 => resize(elem, [ty, I64], Sign::Signed),
            // As in C, a narrow integer is first promoted to `int`.
            Some('u' | 'o' | 'x' | 'X') if matches!(ty.bits(), 2..32) => {
                let promoted = resize(elem, [ty, I32], Sign::Signed);
                resize(promoted, [I32, I64], Sign::Unsigned)
            }
            _ => resize(elem, [ty, I64], Sign::Unsigned),
        }
    }

    /// Brings a tile to where the first thread can read it.
    fn collect(&mut self, value: Value, place: usize, conversion: &str) -> Printed {
        let (operand, layout) =
            (self.graph[value].operands[place], self.role.sources[&(value, place)]);
        let (node, tile) = (&self.graph[operand], self.tile(operand, layout));
        let elems: Vec<Elem> =
            tile.elems.iter().map(|elem| self.printable(*elem, node.ty, conversion)).collect();
        let (tile, ty) = (Tile::new(layout, elems), if node.ty.is_float() { F64 } else { I64 });
        if 1 << node.bits <= MAX_VALUES {
            return Printed::Registers(self.gather(
                tile,
                ty,
                Layout::private(node.bits),
                0u32.into(),
            ));
        }
        let lease = self.lease(8 << node.bits, 16);
        let buffer = Buffer::new(lease.base, each_bit(node.mask()).map(|bit| bit * 8).collect());
        self.write_tile(&buffer, ty, &tile);
        self.barrier();
        Printed::Shared(lease, buffer, ty)
    }

    fn print_in_loop(&mut self, buffer: &Buffer, ty: ScalarType, conversion: &str, lists: &[u32]) {
        let var = self.code.ir.variable(Scalar::U32);
        let body = self.scope(|this| {
            let text_if = |code: &mut Code, mask: u32, op: Op, wanted: u32, text: &str| {
                let own = code.binary(Op::And, var.into(), mask);
                let holds = code.test(op, own, wanted);
                code.when(holds, |code| {
                    Call { format: text.to_owned(), values: Vec::new() }.flush(code)
                });
            };
            text_if(this.code, lists[0], Op::Ne, 0, ", ");
            lists.iter().for_each(|list| text_if(this.code, *list, Op::Eq, 0, "["));
            let skew = (this.code.binary(Op::Mul, var.into(), 8u32), 0);
            let address = this.place(&Buffer { skew, ..buffer.clone() }, &[0; THREAD_BITS], 0);
            let elem = this.load_vector("ld.shared", ty, 1, address, (TRUE, &[]))[0];
            Call { format: conversion.to_owned(), values: vec![elem.word] }.flush(this.code);
            lists.iter().for_each(|list| text_if(this.code, *list, Op::Eq, *list, "]"));
        });
        let (start, end) = (0u32.into(), (lists[0] + 1).into());
        self.code.ir.push(Action::For {
            var,
            start,
            end,
            kind: LoopKind::Serial,
            unroll: Unroll::Never,
            body,
        });
    }

    pub(super) fn print(&mut self, value: Value, pieces: &[Piece]) {
        let mut tiles = Vec::new();
        for piece in pieces {
            let Piece::Tile(conversion, _) = piece else { continue };
            let ty = self.graph[self.graph[value].operands[tiles.len()]].ty;
            let Some(wide) = widened(conversion, ty) else {
                return self.code.fail(Error::Format { conversion: conversion.clone(), ty });
            };
            tiles.push((self.collect(value, tiles.len(), conversion), wide));
        }
        let is_first = self.is_owner(&Layout::private(0));
        self.code.locate(&self.graph[value].span);
        let then = self.scope(|this| {
            let (mut call, mut tiles) = (Call::default(), tiles.iter());
            for piece in pieces {
                let lists = match piece {
                    Piece::Text(text) => {
                        call.format += text;
                        continue;
                    }
                    Piece::Tile(_, axes) => lists(axes),
                };
                match tiles.next().expect("each has been collected") {
                    (Printed::Shared(_, buffer, ty), conversion) => {
                        call.flush(this.code);
                        this.print_in_loop(buffer, *ty, conversion, &lists);
                    }
                    (Printed::Registers(elems), conversion) => {
                        for (index, elem) in (0..).zip(elems) {
                            let edges =
                                |at: u32| lists.iter().filter(|list| at & **list == 0).count();
                            call.format += if index == 0 { "" } else { ", " };
                            call.format += &"[".repeat(edges(index));
                            call.add(this.code, conversion, elem.word);
                            call.format += &"]".repeat(edges(index + 1));
                        }
                    }
                }
            }
            call.flush(this.code);
        });
        self.code.ir.push(Action::If { condition: is_first, then, otherwise: Vec::new() });
        for (printed, _) in tiles.into_iter().rev() {
            if let Printed::Shared(lease, ..) = printed {
                self.end_lease(lease);
            }
        }
    }
}

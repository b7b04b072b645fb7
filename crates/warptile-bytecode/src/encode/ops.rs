//! Writing operations. The op table gives each one's fields in wire order.

use warptile_tile_ir::{Block, Field, FieldInfo, Inst, Kernel, ResultCount, Value};

use super::{Bytes, EncodeError, Encoder};
use crate::BytecodeVersion;

/// The number of a result that the version does not list.
const UNNUMBERED: u32 = u32::MAX;

#[inline]
fn listed_results(inst: &Inst, version: BytecodeVersion) -> impl ExactSizeIterator<Item = Value> {
    let info = || inst.op.info();
    let is_listed = version >= BytecodeVersion::V13_2 || info().results_since() == info().since;
    inst.results.iter().take(if is_listed { usize::MAX } else { 0 })
}

impl Encoder<'_> {
    pub(super) fn body(&mut self, kernel: &Kernel) -> Bytes {
        let numbers = vec![UNNUMBERED; kernel.value_count()];
        let mut writer =
            BodyWriter { encoder: self, kernel, out: Bytes::roomy(), numbers, next: 0 };
        writer.block(kernel.body());
        writer.out
    }

    /// A count, then the type of each value.
    pub(super) fn value_types(
        &mut self,
        out: &mut Bytes,
        kernel: &Kernel,
        values: impl ExactSizeIterator<Item = Value>,
    ) {
        out.index(values.len());
        values.for_each(|value| out.index(self.type_index(kernel.type_of(value))));
    }
}

struct BodyWriter<'a, 'm> {
    encoder: &'a mut Encoder<'m>,
    kernel: &'a Kernel,
    out: Bytes,
    /// Each value's number on the wire. Numbering rewinds at the end of a block.
    numbers: Vec<u32>,
    next: u32,
}

/// A field's bit in its operation's flags, if it has one.
fn flag(info: &FieldInfo, field: &Field) -> Option<bool> {
    match field {
        Field::Flag(on) => Some(*on),
        _ => info.optional.then_some(!matches!(field, Field::Absent)),
    }
}

impl BodyWriter<'_, '_> {
    fn define(&mut self, value: Value) {
        self.numbers[value.index()] = self.next;
        self.next += 1;
    }

    #[inline]
    fn operand(&mut self, value: Value) {
        let number = self.numbers[value.index()];
        if number == UNNUMBERED {
            self.refuse_unnumbered();
        }
        self.out.uint(number.into());
    }

    #[cold]
    fn refuse_unnumbered(&mut self) {
        self.encoder.require(BytecodeVersion::V13_2, "the token of cuda_tile.print_tko");
    }

    fn block(&mut self, block: &Block) {
        let first = self.next;
        block.args.iter().for_each(|arg| self.define(*arg));
        for inst in &block.ops {
            // Regions come last on the wire. Unoptimised, `with_fields` takes too much stack to
            // recurse from inside it.
            let regions = inst.op.with_fields(|fields| self.op(inst, fields));
            if !regions.is_empty() {
                self.out.index(regions.len());
                regions.into_iter().for_each(|region| self.region(region));
            }
            listed_results(inst, self.encoder.version).for_each(|result| self.define(result));
        }
        self.next = first;
    }

    fn region(&mut self, block: &Block) {
        let block_count = 1;
        self.out.index(block_count);
        self.encoder.value_types(&mut self.out, self.kernel, block.args.iter().copied());
        self.out.index(block.ops.len());
        self.block(block);
    }

    /// Writes all but the regions, and hands those back.
    fn op<'a>(&mut self, inst: &Inst, fields: &[(&FieldInfo, Field<'a>)]) -> Vec<&'a Block> {
        let (op, version) = (inst.op.info(), self.encoder.version);
        let encoder = &mut *self.encoder;
        encoder.span = inst.span;
        encoder.debug.op(encoder.module, inst.span, &mut encoder.strings);
        if op.since > version {
            encoder.require(op.since, format_args!("cuda_tile.{}", op.name));
        }
        if !op.is_standard() {
            encoder.refuse(EncodeError::NotLegalised { op: op.name });
        }
        self.out.uint(op.opcode.into());
        let listed = listed_results(inst, version);
        if op.results == ResultCount::Counted {
            self.out.index(listed.len());
        }
        for result in listed {
            self.out.index(encoder.type_index(self.kernel.type_of(result)));
        }

        let (flags_at, mut flags, mut flag_count) = (self.out.0.len(), 0u8, 0);
        // A joint count goes just before the first operand.
        let (mut owes_joint_count, mut regions) = (op.joint_operands, Vec::new());
        for (info, field) in fields {
            if info.since > version || matches!(field, Field::Enum { .. }) {
                let needed = info.version_for(field);
                if needed > version && op.since <= version {
                    self.encoder.require(needed, op.with_option(info, field));
                }
                if info.since > version {
                    continue;
                }
            }
            if let Some(on) = flag(info, field) {
                flags |= u8::from(on) << flag_count;
                flag_count += 1;
            }
            if owes_joint_count && matches!(field, Field::Value(_) | Field::Values(_)) {
                let mut count = 0;
                inst.op.for_each_operand(|_| count += 1);
                self.out.index(count);
                owes_joint_count = false;
            }
            match *field {
                Field::Absent | Field::Flag(_) => {}
                Field::Enum { code, .. } => self.out.byte(code),
                Field::Value(value) => self.operand(value),
                Field::Values(values) => {
                    if !op.joint_operands {
                        self.out.index(values.len());
                    }
                    values.iter().for_each(|value| self.operand(*value));
                }
                Field::Region(block) => regions.push(block),
                _ => self.attribute_field(inst, *field),
            }
        }
        if flag_count > 0 {
            debug_assert!(flag_count < 8, "the flags no longer fit in one byte of LEB128");
            self.out.0.insert(flags_at, flags);
        }
        regions
    }

    /// Kept apart, so that the path of plain arithmetic stays short.
    #[inline(never)]
    fn attribute_field(&mut self, inst: &Inst, field: Field) {
        let (encoder, out) = (&mut *self.encoder, &mut self.out);
        match field {
            Field::Int(int) => out.index(int),
            Field::Ints(ints) => out.list(4, ints.iter().map(|int| *int as u64)),
            Field::Bools(bools) => out.list(1, bools.iter().map(|on| u64::from(*on))),
            Field::Text(text) => encoder.string(out, text),
            Field::Elements(elements) => {
                encoder.elements(out, self.kernel.type_of(inst.results.at(0)), elements);
            }
            Field::Literals(literals) => {
                out.index(literals.len());
                literals.iter().for_each(|literal| encoder.literal(out, *literal));
            }
            Field::Predicate(predicate) => encoder.predicate(out, predicate),
            Field::Hints(groups) => encoder.hints(out, groups),
            _ => encoder.unknown("a kind of field"),
        }
    }
}

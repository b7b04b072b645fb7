//! Integer arithmetic, logic and shifts.

use warptile_ptx::{DataType, Form, Opcode, Operation};

use super::{Function, function, mask};

/// An integer type. Untyped bits and predicates count as unsigned.
#[derive(Clone, Copy)]
pub(crate) struct Int {
    pub bits: u32,
    pub is_signed: bool,
}

impl Int {
    pub const S32: Int = Int { bits: 32, is_signed: true };

    pub fn new(ty: DataType) -> Option<Int> {
        use DataType::*;
        let is_signed = match ty {
            S2 | S4 | S8 | S16 | S32 | S64 => true,
            Pred | B1 | B8 | B16 | B32 | B64 | U2 | U4 | U8 | U16 | U32 | U64 => false,
            _ => return None,
        };
        Some(Int { bits: ty.bits(), is_signed })
    }

    pub fn value(self, bits: u64) -> i128 {
        let spare = 64 - self.bits;
        if self.is_signed {
            ((bits << spare) as i64 >> spare).into()
        } else {
            (bits << spare >> spare).into()
        }
    }

    pub fn clamp(self, value: i128) -> u64 {
        let least = if self.is_signed { -(1 << (self.bits - 1)) } else { 0 };
        value.clamp(least, least + i128::from(mask(self.bits))) as u64
    }

    /// The whole product, of which the top half wraps for two large `.u64`s.
    fn product(self, a: u64, b: u64) -> i128 {
        self.value(a).wrapping_mul(self.value(b))
    }

    fn high(self, a: u64, b: u64) -> u64 {
        (self.product(a, b) >> self.bits) as u64
    }
}

pub(super) fn arithmetic(form: Form, int: Int, second: Option<DataType>) -> Option<Function> {
    use Opcode::*;
    let saturates = form.has(".sat");
    let fit = move |value: i128| if saturates { int.clamp(value) } else { value as u64 };
    let floor = if form.has(".relu") { 0 } else { i128::MIN };
    let narrow = Int { bits: 24, ..int };
    Some(match form.opcode() {
        Add => function(move |[a, b, ..]| fit(int.value(a) + int.value(b))),
        Sub => function(move |[a, b, ..]| fit(int.value(a) - int.value(b))),
        MulLo | MadLo => function(|[a, b, c, ..]| a.wrapping_mul(b).wrapping_add(c)),
        MulWide | MadWide => {
            function(move |[a, b, c, ..]| (int.product(a, b) as u64).wrapping_add(c))
        }
        MulHi | MadHi => {
            function(move |[a, b, c, ..]| fit(int.value(int.high(a, b)) + int.value(c)))
        }
        Mul24Lo | Mad24Lo => {
            function(move |[a, b, c, ..]| (narrow.product(a, b) as u64).wrapping_add(c))
        }
        Mul24Hi | Mad24Hi => {
            function(move |[a, b, c, ..]| fit((narrow.product(a, b) >> 16) + int.value(c)))
        }
        Sad => function(move |[a, b, c, ..]| {
            ((int.value(a) - int.value(b)).unsigned_abs() as u64).wrapping_add(c)
        }),
        // The ISA leaves a division by zero unspecified.
        Div => {
            function(move |[a, b, ..]| int.value(a).checked_div(int.value(b)).unwrap_or(-1) as u64)
        }
        Rem => {
            function(move |[a, b, ..]| int.value(a).checked_rem(int.value(b)).unwrap_or(-1) as u64)
        }
        Abs => function(move |[a, ..]| int.value(a).unsigned_abs() as u64),
        Neg => function(|[a, ..]| a.wrapping_neg()),
        Min => function(move |[a, b, ..]| int.value(a).min(int.value(b)).max(floor) as u64),
        Max => function(move |[a, b, ..]| int.value(a).max(int.value(b)).max(floor) as u64),
        Dp4a => dot_product(int, Int::new(second?)?, 4, 0),
        Dp2aLo => dot_product(int, Int::new(second?)?, 2, 0),
        Dp2aHi => dot_product(int, Int::new(second?)?, 2, 2),
        ClmadLo => function(|[a, b, c, ..]| carryless(a, b) as u64 ^ c),
        ClmadHi => function(|[a, b, c, ..]| (carryless(a, b) >> 64) as u64 ^ c),
        _ => return bitwise(form, int),
    })
}

fn bitwise(form: Form, int: Int) -> Option<Function> {
    use Opcode::*;
    let (width, all) = (int.bits, mask(int.bits));
    let (clamps, wants_shift) = (form.has(".clamp"), form.has(".shiftamt"));
    let count = move |n: u64| if clamps { (n as u32).min(32) } else { n as u32 & 31 };
    Some(match form.opcode() {
        And => function(|[a, b, ..]| a & b),
        Or => function(|[a, b, ..]| a | b),
        Xor => function(|[a, b, ..]| a ^ b),
        Not => function(|[a, ..]| !a),
        Cnot => function(move |[a, ..]| (a & all == 0).into()),
        Shl => function(|[a, n, ..]| a.unbounded_shl(n as u32)),
        Shr => function(move |[a, n, ..]| (int.value(a) >> (n as u32).min(64)) as u64),
        ShfL => function(move |[a, b, n, ..]| (b << 32 | a & all) << count(n) >> 32),
        ShfR => function(move |[a, b, n, ..]| (b << 32 | a & all) >> count(n)),
        Popc => function(move |[a, ..]| (a & all).count_ones().into()),
        Clz => function(move |[a, ..]| ((a & all).leading_zeros() - (64 - width)).into()),
        Brev => function(move |[a, ..]| a.reverse_bits() >> (64 - width)),
        Bfind => function(move |[a, ..]| {
            let value = int.value(a);
            let top = (if value < 0 { !value } else { value }).checked_ilog2();
            top.map_or(u64::MAX, |top| (if wants_shift { width - 1 - top } else { top }).into())
        }),
        Fns => function(|[bits, base, offset, ..]| {
            nth_set_bit(bits as u32, base as u32, offset as i32).into()
        }),
        Bfe => function(move |[a, position, length, ..]| {
            let field = (int.value(a) >> (position as u8).min(64)) as u64;
            extend(field, (length as u8).into(), int.is_signed)
        }),
        Bfi => function(|[a, b, position, length, _]| {
            let position = (position as u8).into();
            let field = mask((length as u8).into()).unbounded_shl(position);
            b & !field | a.unbounded_shl(position) & field
        }),
        Szext => function(move |[a, n, ..]| extend(a, count(n), int.is_signed)),
        Bmsk => function(move |[position, length, ..]| mask(count(length)) << count(position)),
        Prmt => permute(form),
        _ => return None,
    })
}

/// The lowest `bits` of `value`, extended.
fn extend(value: u64, bits: u32, is_signed: bool) -> u64 {
    if bits == 0 { 0 } else { Int { bits: bits.min(64), is_signed }.value(value) as u64 }
}

fn carryless(a: u64, b: u64) -> u128 {
    (0..64).filter(|bit| b >> bit & 1 != 0).fold(0, |sum, bit| sum ^ u128::from(a) << bit)
}

fn nth_set_bit(bits: u32, base: u32, offset: i32) -> u32 {
    let is_set = |at: &u32| *at < 32 && bits >> at & 1 != 0;
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    let found = match offset {
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base.min(31)).rev().filter(is_set).nth(skipped),
    };
    found.unwrap_or(u32::MAX)
}

/// Multiplies the `count` parts of `a` by the bytes of `b` from `first` on.
fn dot_product(left: Int, right: Int, count: u32, first: u32) -> Function {
    let (left, right) = (Int { bits: 32 / count, ..left }, Int { bits: 8, ..right });
    function(move |[a, b, c, ..]| {
        let term = |n: u32| left.value(a >> (n * left.bits)) * right.value(b >> ((first + n) * 8));
        ((0..count).map(term).sum::<i128>() as u64).wrapping_add(c)
    })
}

fn permute(form: Form) -> Function {
    // Each mode picks one of four selectors by the lowest two bits of `c`.
    let modes = [
        (".f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
        (".b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
        (".rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
        (".ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
        (".ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
        (".rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
    ];
    let mode = modes.into_iter().find(|(name, _)| form.has(name));
    function(move |[a, b, c, ..]| {
        let bytes = (b << 32 | a & mask(32)).to_le_bytes();
        let selector = mode.map_or(c, |(_, selectors)| selectors[c as usize & 3]);
        let pick = |n: u64| {
            let (byte, copies_sign) =
                (bytes[(selector >> (4 * n) & 7) as usize], selector >> (4 * n) & 8 != 0);
            u64::from(if copies_sign { (byte as i8 >> 7) as u8 } else { byte }) << (8 * n)
        };
        (0..4).map(pick).sum()
    })
}

/// `lop3`, and the predicate that it gives if it has an `operation`.
pub(super) fn lookup(operation: Option<Operation>) -> Vec<Function> {
    fn value([a, b, c, table, _]: [u64; 5]) -> u64 {
        let side = |input: u64, bit: u32| if bit == 0 { !input } else { input };
        let rows = (0..8).filter(|row| table >> row & 1 != 0);
        rows.fold(0, |all, row| all | side(a, row & 4) & side(b, row & 2) & side(c, row & 1))
            & mask(32)
    }
    let test = operation.map(|operation| {
        function(move |inputs| {
            super::compare::combine(Some(operation), value(inputs) != 0, inputs[4]).into()
        })
    });
    [function(value)].into_iter().chain(test).collect()
}

/// The sum of an extended-precision form, and its carry if it gives one.
pub(super) fn with_carry(form: Form, int: Int) -> Vec<Function> {
    use Opcode::*;
    let (opcode, all) = (form.opcode(), mask(int.bits));
    let wide = move |value: u64| i128::from(value & all);
    let exact = move |[a, b, c, d, _]: [u64; 5]| match opcode {
        Add | Addc => wide(a) + wide(b) + wide(c),
        // As on a GPU, the flag of a subtraction is set if it does not borrow.
        Sub => wide(a) + wide(!b) + 1,
        Subc => wide(a) + wide(!b) + wide(c),
        MadHi | MadcHi => wide(int.high(a, b)) + wide(c) + wide(d),
        _ => wide(a.wrapping_mul(b)) + wide(c) + wide(d),
    };
    let carry =
        form.has(".cc").then(|| function(move |inputs| (exact(inputs) >> int.bits != 0).into()));
    [function(move |inputs| exact(inputs) as u64)].into_iter().chain(carry).collect()
}

pub(super) fn reduction(operation: Operation, int: Int) -> Option<Function> {
    Some(match operation {
        Operation::Add => function(|[old, b, ..]| old.wrapping_add(b)),
        Operation::Min => function(move |[old, b, ..]| int.value(old).min(int.value(b)) as u64),
        Operation::Max => function(move |[old, b, ..]| int.value(old).max(int.value(b)) as u64),
        Operation::Inc => {
            function(move |[old, b, ..]| if int.value(old) >= int.value(b) { 0 } else { old + 1 })
        }
        Operation::Dec => {
            function(
                move |[old, b, ..]| {
                    if old == 0 || int.value(old) > int.value(b) { b } else { old - 1 }
                },
            )
        }
        Operation::And => function(|[old, b, ..]| old & b),
        Operation::Or => function(|[old, b, ..]| old | b),
        Operation::Xor => function(|[old, b, ..]| old ^ b),
        Operation::Exch | Operation::Cas | Operation::Popc => return None,
    })
}

//! Cheaper instructions for one element, where what is known of its operands or users allows them.

use warptile_dtype::ScalarType::{BF16, F16, F32, I1, I32};
use warptile_simt::Op;
use warptile_tile_ir::Rounding;

use super::{Emitter, Threads};
use crate::ir::{Float, Function, Integer, Kind, Sign, Value};
use crate::scalar::Elem;

/// The most elementwise steps from an exponential to the factor that it becomes.
const STEPS_TO_FACTOR: u32 = 6;

impl Emitter<'_> {
    /// Applies a node's function to one element of each operand.
    pub(super) fn apply(&mut self, value: Value, function: Function, elems: &[Elem]) -> Elem {
        let (node, facts) = (&self.graph[value], &self.plan.kernel.facts);
        let types = [self.graph[node.operands[elems.len() - 1]].ty, node.ty];
        // Unsigned arithmetic is shorter, and is the same on numbers that are not negative.
        let is_natural = || node.operands.iter().all(|operand| facts[*operand].range[0] >= 0);
        self.code.locate(&node.span);
        let function = match function {
            Function::Instruction { place, number } => {
                return self.code.instruction(
                    &self.graph.instructions[place as usize],
                    number.into(),
                    elems,
                );
            }
            Function::Integer(Integer::Div(_)) if is_natural() => {
                Integer::Div(Sign::Unsigned).into()
            }
            Function::Integer(Integer::Rem(_)) if is_natural() => {
                Integer::Rem(Sign::Unsigned).into()
            }
            Function::Integer(Integer::Resize(_)) if is_natural() => {
                Integer::Resize(Sign::Unsigned).into()
            }
            Function::IntegerToFloat(sign)
                if node.ty == BF16
                    && let Some(range) = self.range(node.operands[0], sign)
                    && range.iter().all(|end| end.unsigned_abs() <= 1 << f32::MANTISSA_DIGITS) =>
            {
                let exact = self.code.apply(function, [types[0], F32], elems);
                return self.code.float_to_float(exact, [F32, BF16], Rounding::NearestEven);
            }
            Function::Float(Float::Math {
                op: op @ (Op::Exp | Op::Exp2), flushes: false, ..
            }) if node.ty == F32 && self.becomes_factor(value, STEPS_TO_FACTOR) => {
                return self.code.squared_exponential(op, elems[0]).into();
            }
            // `x - max(x)` must be zero at the greatest `x`, so all users see one rounded product.
            Function::Float(Float::Math { op: Op::Mul, .. })
                if self.plan.kernel.uses.users[value].len() > 1 =>
            {
                let may_fuse = std::mem::replace(&mut self.code.may_fuse, false);
                let product = self.code.apply(function, types, elems);
                self.code.may_fuse = may_fuse;
                return product;
            }
            _ => function,
        };
        self.code.apply(function, types, elems)
    }

    /// Whether a tile is rounded to 16 bits or fewer and multiplied, within so many `steps`.
    fn becomes_factor(&self, value: Value, steps: u32) -> bool {
        let (node, users) = (&self.graph[value], &self.plan.kernel.uses.users[value]);
        steps > 0
            && users.iter().take(4).any(|user| match self.graph[*user].kind {
                Kind::Product(_) => node.ty.bits() <= 16,
                Kind::Map(Function::Float(Float::Math { op: Op::Mul, .. }))
                | Kind::Map(Function::FloatToFloat(_) | Function::Select)
                | Kind::Spread(_) => {
                    self.graph[*user].bits == node.bits && self.becomes_factor(*user, steps - 1)
                }
                _ => false,
            })
    }

    /// The least and the greatest element of an integer tile that is read with `sign`.
    fn range(&self, value: Value, sign: Sign) -> Option<[i64; 2]> {
        let (range, ty) = (self.plan.kernel.facts[value].range, self.graph[value].ty);
        match sign {
            _ if ty == I1 || ty.bits() > 32 => None,
            Sign::Unsigned if range[0] < 0 => Some([0, ty.mask() as i64]),
            _ => Some(range),
        }
    }

    /// The operand and the constant of a node that is `op`, if it can be read in place of the node.
    fn peeled(&self, value: Value, op: Integer, threads: &Threads) -> Option<(Value, i64)> {
        let node = &self.graph[value];
        let is_at_hand =
            self.plan.kernel.uses.is_lazy[value] || self.role.layouts[value].threads == *threads;
        let [operand, constant] = node.operands[..] else { return None };
        let constant = node.ty.sign_extend(self.graph.constant(constant)?);
        (is_at_hand && node.kind == Kind::Map(op.into())).then_some((operand, constant))
    }

    /// Converts an integer of a few bits, as quantised weights are, by making it a half's fraction.
    pub(super) fn dequantised(
        &mut self,
        value: Value,
        threads: &Threads,
        index: u32,
    ) -> Option<Elem> {
        let node = &self.graph[value];
        let (Kind::Map(Function::IntegerToFloat(sign)), F16 | BF16) = (&node.kind, node.ty) else {
            return None;
        };
        let (source, fraction_bits) = (node.operands[0], if node.ty == F16 { 10 } else { 7 });
        let [least, most] = self.range(source, *sign)?;
        let least = least.min(0);
        let count = ((most.max(0) - least + 1) as u64).next_power_of_two();
        if count > 1 << fraction_bits || self.graph[source].ty.bits() < 8 {
            return None;
        }
        // Only the low bits of its distance from `least` matter.
        let (mask, sum) = (count as i64 - 1, self.peeled(source, Integer::Add, threads));
        let difference = self.peeled(source, Integer::Sub, threads).map(|(it, by)| (it, -by));
        let (source, added) = sum.or(difference).unwrap_or((source, 0));
        let masked =
            self.peeled(source, Integer::And, threads).filter(|(_, own)| own & mask == mask);
        let mut elem = self.element(masked.map_or(source, |(it, _)| it), threads, index);
        let mut flipped = ((added - least) & mask) as u32;
        self.code.locate(&node.span);
        // Adding the top bit is flipping it.
        if u64::from(flipped) * 2 % count != 0 {
            let added = crate::scalar::constant(I32, std::mem::take(&mut flipped).into());
            elem = self.code.integer(Integer::Add, [I32; 2], elem, added);
        }
        Some(self.code.small_to_half(elem, [mask as u32, flipped, -least as u32], node.ty))
    }
}

//! Values and operations as C++ expressions.

use super::Writer;
use crate::ops::{Origin, Rule};
use crate::{Op, Operand, Scalar, Space, Type, Var};

pub(super) fn type_name(ty: Type) -> String {
    match ty {
        Type::Scalar(_) | Type::Vector(..) => ty.carrier().to_string(),
        Type::Pointer(_, element) => format!("{element}*"),
        Type::TensorMap => "const TensorMap*".to_owned(),
    }
}

pub(super) fn name(operand: impl Into<Operand>) -> String {
    let (ty, bits) = match operand.into() {
        Operand::Var(var) => return format!("v{}", var.index()),
        Operand::Const(ty, bits) => (ty, bits),
    };
    let (single, double, integer) =
        (f32::from_bits(bits as u32), f64::from_bits(bits), ty.integer(bits));
    let text = match ty {
        Scalar::Bool => (bits == 1).to_string(),
        Scalar::F32 if single.is_finite() => format!("{single:?}f"),
        Scalar::F64 if double.is_finite() => format!("{double:?}"),
        Scalar::F32 => format!("bit_cast<float>({bits:#x}u)"),
        Scalar::F64 => format!("bit_cast<double>({bits:#x}ull)"),
        Scalar::U32 => format!("{bits}u"),
        Scalar::U64 => format!("{bits}ull"),
        Scalar::I32 if integer != i32::MIN.into() => integer.to_string(),
        Scalar::I64 if integer != i64::MIN.into() => format!("{integer}ll"),
        _ => format!("{}({bits:#x}u)", if ty.is_integer() { ty } else { ty.unsigned() }),
    };
    if text.starts_with('-') { format!("({text})") } else { text }
}

/// `value` as the number that PTX holds it in. C++ holds every pointer as a generic one.
pub(super) fn to_carrier(ty: Type, value: &str) -> String {
    match ty {
        Type::Pointer(space @ (Space::Shared | Space::Local), _) => {
            format!("{}(__cvta_generic_to_{space}({value}))", ty.carrier())
        }
        Type::Pointer(..) | Type::TensorMap => format!("u64({value})"),
        Type::Scalar(_) | Type::Vector(..) => value.to_owned(),
    }
}

pub(super) fn from_carrier(ty: Type, value: &str) -> String {
    match ty {
        Type::Pointer(space @ (Space::Shared | Space::Local | Space::Global), _) => {
            format!("({})__cvta_{space}_to_generic({value})", type_name(ty))
        }
        Type::Scalar(_) => format!("{ty}({value})"),
        _ => format!("({}){value}", type_name(ty)),
    }
}

#[rustfmt::skip]
const OPERATORS: [(Op, &str); 17] = [
    (Op::Add, "+"), (Op::Sub, "-"), (Op::Mul, "*"), (Op::Div, "/"), (Op::Rem, "%"), (Op::Offset, "+"),
    (Op::And, "&"), (Op::Or, "|"), (Op::Xor, "^"), (Op::Shl, "<<"), (Op::Shr, ">>"),
    (Op::Eq, "=="), (Op::Ne, "!="), (Op::Lt, "<"), (Op::Le, "<="), (Op::Gt, ">"), (Op::Ge, ">="),
];

impl Writer<'_> {
    pub(super) fn expression(&self, var: Var, op: Op, operands: &[Operand]) -> String {
        let ty = self.kernel.type_of(var);
        let from = operands.first().map_or(ty, |first| self.kernel.type_of(*first));
        let (number, unsigned) = (from.carrier(), from.carrier().unsigned());
        let values: Vec<String> = operands.iter().map(|operand| name(*operand)).collect();
        let a = values.first().map_or("", String::as_str);
        if let Some((_, operator)) = OPERATORS.iter().find(|(known, _)| *known == op) {
            // In C++ only unsigned integers wrap.
            return match number.is_signed() && matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Shl) {
                true => format!("{ty}({unsigned}({a}) {operator} {})", values[1]),
                false => format!("{a} {operator} {}", values[1]),
            };
        }
        let function = |name: &str| {
            format!("{name}{}({})", if number == Scalar::F32 { "f" } else { "" }, values.join(", "))
        };
        match op {
            Op::Copy | Op::Aligned => a.to_owned(),
            Op::Neg if number.is_signed() => format!("{ty}(0 - {unsigned}({a}))"),
            Op::Abs if number.is_signed() => format!("{a} < 0 ? {ty}(0 - {unsigned}({a})) : {a}"),
            Op::Neg => format!("-{a}"),
            Op::Not => format!("{}{a}", if number == Scalar::Bool { '!' } else { '~' }),
            Op::Min | Op::Max if number.is_integer() => function(op.name()),
            Op::Abs | Op::Min | Op::Max => function(&format!("f{}", op.name())),
            Op::MulHigh => {
                let sign = if number.is_signed() { "" } else { "u" };
                function(&format!("__{sign}mul{}hi", if number.bits() == 64 { "64" } else { "" }))
            }
            Op::MulAdd => function("fma"),
            Op::Select => format!("{a} ? {} : {}", values[1], values[2]),
            Op::Convert | Op::Bitcast if from.pointer().and(ty.pointer()).is_some() => {
                format!("({}){a}", type_name(ty))
            }
            Op::Bitcast if !number.is_integer() || !ty.carrier().is_integer() => {
                let bits = format!("bit_cast<{}>({})", ty.carrier(), to_carrier(from, a));
                if ty.scalar().is_some() { bits } else { from_carrier(ty, &bits) }
            }
            Op::Convert | Op::Bitcast => from_carrier(ty, &to_carrier(from, a)),
            Op::DynamicShared => {
                format!(
                    "({})({}_dynamic + {})",
                    type_name(ty),
                    self.kernel.name,
                    self.layout.array(var).offset
                )
            }
            _ => match op.rule() {
                Rule::Id(id) => match id.origin() {
                    Origin::Register(_, name) => name.to_owned(),
                    _ => unreachable!("lowering leaves no other id"),
                },
                _ => function(op.name()),
            },
        }
    }
}

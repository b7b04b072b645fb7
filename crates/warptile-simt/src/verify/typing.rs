//! The types that each statement takes. Its variables are known to be in scope.

use warptile_ptx::{ParameterKind, RegisterType};

use super::in_range;
use crate::call::each_operand;
use crate::ops::{Family, Rule};
use crate::types::Class;
use crate::{Action, Error, Global, Instruction, Kernel, Op, Operand, Scalar, Space, Type, joined};

const BOOL: Type = Type::Scalar(Scalar::Bool);

/// More than any memory that arrays can be in.
const MAX_ARRAY_BYTES: i128 = 1 << 20;

/// The most values that the device's `printf` takes.
const MAX_PRINTED: usize = 32;

pub(super) fn require(
    holds: bool,
    what: &'static str,
    expected: &'static str,
    found: &[Type],
) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Types { what, expected, found: joined(found) }) }
}

fn is_number(ty: Type) -> bool {
    ty.scalar().is_some_and(|scalar| scalar != Scalar::B128)
}

fn is_integer(ty: Type) -> bool {
    ty.scalar().is_some_and(Scalar::is_integer)
}

pub(super) fn action(kernel: &Kernel, action: &Action) -> Result<(), Error> {
    let types = |operands: &[Operand]| -> Vec<Type> {
        operands.iter().map(|operand| kernel.type_of(*operand)).collect()
    };
    match action {
        Action::Let { var, op, operands } => {
            operation(*op, kernel.type_of(*var), &types(operands), operands)
        }
        Action::Set { var, value } => {
            let both = types(&[(*var).into(), *value]);
            require(both[0] == both[1], "set", "a value of its variable's type", &both)
        }
        Action::Load { vars, pointer } => {
            let elements: Vec<Type> = vars.iter().map(|var| kernel.type_of(*var)).collect();
            access("load", kernel.type_of(*pointer), &elements)
        }
        Action::Store { pointer, values } => {
            access("store", kernel.type_of(*pointer), &types(values))
        }
        Action::Ptx(ptx) => instruction(kernel, ptx),
        Action::If { condition, .. } | Action::Assert { condition, .. } => {
            let what = if matches!(action, Action::If { .. }) { "if" } else { "assert" };
            require(kernel.type_of(*condition) == BOOL, what, "a bool", &types(&[*condition]))
        }
        Action::For { var, start, end, .. } => {
            let all = types(&[(*var).into(), *start, *end]);
            let counts = is_integer(all[0]) && all[0].carrier().bits() >= 32;
            let expected = "a variable and bounds of one integer type, of 32 or 64 bits";
            require(counts && all.iter().all(|ty| *ty == all[0]), "for", expected, &all)
        }
        Action::Print { text, values } => {
            let (placeholders, all) = (text.matches("{}").count(), types(values));
            if placeholders != values.len() {
                return Err(Error::Placeholders { placeholders, values: values.len() });
            }
            in_range(values.len() <= MAX_PRINTED, "the values to print", "32 or fewer", all.len())?;
            require(all.iter().all(|ty| is_number(*ty)), "print", "numbers", &all)
        }
        Action::Printf { values, .. } => {
            let all = types(values);
            in_range(values.len() <= MAX_PRINTED, "the values to print", "32 or fewer", all.len())?;
            let are_wide = all.iter().all(|ty| ty.scalar().is_some_and(|ty| ty.bits() == 64));
            require(are_wide, "printf", "numbers of 64 bits", &all)
        }
        Action::Global { var, global } => {
            let Global { name, size, align, initial } = &**global;
            if !super::is_identifier(name) {
                return Err(Error::Name { name: name.clone() });
            }
            let fits = (initial.len().max(1) as u64..1 << 32).contains(size);
            in_range(fits, "a global's size", "below 4 GiB, with room for its first bytes", size)?;
            in_range(align.is_power_of_two(), "a global's alignment", "a power of two", align)?;
            let ty = kernel.type_of(*var);
            require(
                matches!(ty, Type::Pointer(Space::Global, _)),
                "global",
                "a global pointer",
                &[ty],
            )
        }
        _ => Ok(()),
    }
}

fn access(what: &'static str, pointer: Type, elements: &[Type]) -> Result<(), Error> {
    let element = pointer.pointer().map(|(_, element)| element);
    let (lanes, agree) = match elements {
        [Type::Vector(own, lanes)] => (usize::from(*lanes), Some(*own) == element),
        _ => (1, element.is_some() && elements.iter().all(|ty| ty.scalar() == element)),
    };
    require(agree, what, "a pointer and its elements", &[&[pointer], elements].concat())?;
    let (count, element) = (elements.len() * lanes, element.unwrap_or(Scalar::U8));
    match count.is_power_of_two() && count * element.bytes() as usize <= 16 {
        true => Ok(()),
        false => Err(Error::Vector { count, element }),
    }
}

impl Family {
    fn has(self, ty: Type) -> bool {
        use Class::{Bool, Float, Signed, Unsigned};
        let classes: &[Class] = match self {
            Family::Any => return true,
            Family::Numbers => &[Signed, Unsigned, Float],
            Family::Signed => &[Signed, Float],
            Family::Floats => &[Float],
            Family::Words if ty.element().is_none_or(|ty| ty.bits() < 32) => return false,
            Family::Integers | Family::Words => &[Signed, Unsigned],
            Family::Bits => &[Signed, Unsigned, Bool],
        };
        ty.element().is_some_and(|scalar| classes.contains(&scalar.class()))
    }

    fn describe(self) -> &'static str {
        match self {
            Family::Any => "an operand of the result's type",
            Family::Numbers => "integers or floats of the result's type",
            Family::Signed => "a signed integer or a float of the result's type",
            Family::Floats => "floats of the result's type",
            Family::Integers => "integers of the result's type",
            Family::Words => "32-bit or 64-bit integers of the result's type",
            Family::Bits => "integers or bools of the result's type",
        }
    }
}

fn operation(op: Op, result: Type, types: &[Type], operands: &[Operand]) -> Result<(), Error> {
    let constant = |place: usize| operands.get(place).and_then(|operand| operand.integer());
    let is_alignment = |value: i128| value > 0 && (value as u64).is_power_of_two();
    let (holds, expected) = match op.rule() {
        Rule::Same(count, family) => (
            types.len() == count && types.iter().all(|ty| *ty == result) && family.has(result),
            family.describe(),
        ),
        Rule::Compare => (
            matches!(types, [a, b] if a == b && is_number(*a)) && result == BOOL,
            "two numbers of one type, for a bool",
        ),
        Rule::Select => (
            types == [BOOL, result, result] && result != Scalar::B128.into(),
            "a bool and two operands of the result's type",
        ),
        Rule::Convert => (
            match (types, result) {
                ([Type::Pointer(from, _)], Type::Pointer(to, _)) => {
                    (*from == Space::Generic) != (to == Space::Generic)
                }
                ([Type::Vector(_, from)], Type::Vector(_, to)) => *from == to,
                _ => matches!(types, [from] if is_number(*from) && is_number(result)),
            },
            "a number for a number, a vector for one of its length, or a pointer to or from the generic space",
        ),
        Rule::Bitcast => (
            matches!(types, [from] if from.carrier().bits() == result.carrier().bits()
                && (from.element().and(result.element()).is_some() || from.lanes().or(result.lanes()).is_none())
                && from.pointer().zip(result.pointer()).is_none_or(|(a, b)| a.0 == b.0)),
            "an operand of the result's width and memory space",
        ),
        Rule::Offset => (
            matches!(types, [base, by] if *base == result && is_integer(*by))
                && result.pointer().is_some(),
            "a pointer of the result's type and an integer",
        ),
        Rule::Aligned => (
            matches!(types, [value, _] if *value == result)
                && (is_integer(result) || result.pointer().is_some())
                && constant(1).is_some_and(is_alignment),
            "an integer or a pointer, and a constant power of two",
        ),
        Rule::Pack => (
            result.lanes() == Some(types.len())
                && types.iter().all(|ty| ty.scalar() == result.element()),
            "a number for each lane of the result",
        ),
        Rule::Extract => (
            matches!(types, [Type::Vector(element, lanes), _]
                if result == (*element).into() && constant(1).is_some_and(|at| (0..(*lanes).into()).contains(&at))),
            "a vector and the constant number of a lane, for its element",
        ),
        Rule::Array(space) => {
            if let (Some(length), Some(align)) = (constant(0), constant(1)) {
                let bytes = length * result.pointer().map_or(1, |(_, of)| of.bytes()) as i128;
                let least = i128::from(op != Op::DynamicShared);
                let fits = (least..=MAX_ARRAY_BYTES).contains(&bytes);
                in_range(fits, "an array's size in bytes", "1 to 1048576", bytes)?;
                let fits = is_alignment(align) && align <= 1024;
                in_range(fits, "an array's alignment", "a power of two up to 1024", align)?;
            }
            (
                types.len() == 2
                    && constant(0).and(constant(1)).is_some()
                    && result.pointer().is_some_and(|(of, _)| of == space),
                "a constant length and alignment, for a pointer into its own memory",
            )
        }
        Rule::Id(id) if id.is_extent() => {
            (types.is_empty() && result == Scalar::I32.into(), "nothing, for an i32")
        }
        Rule::Id(_) => (
            types.is_empty() && matches!(result, Type::Scalar(Scalar::I32 | Scalar::U32)),
            "nothing, for an i32 or a u32",
        ),
    };
    if holds {
        return Ok(());
    }
    let found = format!("({}) for {result}", joined(types));
    Err(Error::Types { what: op.name(), expected, found })
}

/// The table has judged the registers. This adds what only their variables' types can tell.
fn instruction(kernel: &Kernel, instruction: &Instruction) -> Result<(), Error> {
    let opcode = || instruction.form().spelling();
    let mut has_symbol = false;
    instruction.walk(&mut |operand| has_symbol |= operand.symbol().is_some());
    if has_symbol {
        return Err(Error::Symbol { opcode: opcode() });
    }
    for (register, _) in instruction.registers() {
        // The register was made for a variable of another kernel.
        if kernel.type_of(register.var).carrier().register() != register.ty {
            return Err(Error::Undeclared { name: format!("{} {register}", register.ty) });
        }
    }
    let mut outcome = Ok(());
    each_operand(instruction, &mut |parameter, var| {
        let found = kernel.type_of(var);
        if let Some(expected) = mismatch(parameter.kind(), found) {
            let operand = parameter.name();
            outcome = Err(Error::OperandType { opcode: opcode(), operand, expected, found });
        }
    });
    outcome
}

/// What the operand should have been. PTX itself lets raw bits stand for anything.
fn mismatch(kind: ParameterKind<'_>, found: Type) -> Option<String> {
    use RegisterType::{F16, F32, F64};
    use warptile_ptx::Space as Wanted;
    match kind {
        _ if found.lanes().is_some() && found.carrier().bits() > 32 => {
            Some("a number or a vector of 32 bits".to_owned())
        }
        ParameterKind::Scalar(float @ (F16 | F32 | F64))
        | ParameterKind::Vector(float @ (F16 | F32 | F64), _) => {
            (found.carrier().register() != float).then(|| format!("an {}", float.name()))
        }
        ParameterKind::Address(wanted) => {
            let fits = match (wanted, found) {
                (_, Type::Scalar(number)) => number.is_integer(),
                (Wanted::Generic, Type::TensorMap)
                | (Wanted::Generic, Type::Pointer(Space::Generic | Space::Global, _))
                | (Wanted::Global, Type::Pointer(Space::Global, _))
                | (Wanted::Shared, Type::Pointer(Space::Shared, _))
                | (Wanted::Local, Type::Pointer(Space::Local, _)) => true,
                _ => false,
            };
            let is_wide =
                !matches!(wanted, Wanted::Generic | Wanted::Global) || found.carrier().bits() == 64;
            (!fits || !is_wide).then(|| format!("a {wanted} address"))
        }
        _ => None,
    }
}

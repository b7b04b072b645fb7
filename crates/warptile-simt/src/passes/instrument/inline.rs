//! Makes IR of a block of IKET's PTX, by way of the PTX parser.

use warptile_ptx::{
    IsaVersion, Module, Opcode, RegisterId, RegisterType, StatementKind, SymbolId, Typed,
};

use crate::{Action, Block, Builder, Scalar, Type, Unroll, Var, joined};

/// Appends the statements of `code`, in which each name of `bound` stands for its variable.
///
/// A branch must have a guard. It becomes an `if` when it goes forward, and a `loop` when it goes back.
pub(super) fn inline(ir: &mut Builder, code: &str, bound: &[(&str, Var)]) {
    let parameters =
        bound.iter().map(|(name, var)| format!(".reg {} {name}", ir.register(*var).ty));
    let text = format!(
        ".version {}\n.target sm_90\n.func f({}) {code}",
        IsaVersion::NEWEST,
        joined(parameters)
    );
    let module =
        Module::parse("iket.ptx", &text).and_then(|module| module.check().map(|()| module));
    let module = module.expect("IKET's code is valid PTX");
    let (_, function) = module.functions().next().expect("the text defines a function");

    // A function's parameters come first among its registers.
    let own: Vec<Type> = function.registers[bound.len()..].iter().map(type_of).collect();
    let vars: Vec<Var> = bound.iter().map(|(_, var)| *var).chain(ir.declare(&own)).collect();
    let statements: Vec<_> = function.statements().map(|statement| &statement.kind).collect();
    append(ir, &statements, &vars);
}

fn type_of(register: &RegisterId) -> Type {
    Type::Scalar(match register.ty() {
        RegisterType::Pred => Scalar::Bool,
        RegisterType::B32 => Scalar::U32,
        RegisterType::B64 => Scalar::U64,
        other => unreachable!("IKET's code declares no {other} register"),
    })
}

/// The label that a statement branches to, its predicate, and the value on which it branches.
fn branch(statement: &StatementKind) -> Option<(SymbolId, RegisterId, bool)> {
    let StatementKind::Instruction(bra) = statement else { return None };
    let guard = bra.guard().filter(|_| bra.form().opcode() == Opcode::Bra)?;
    Some((*bra.operands()[0].symbol()?, guard.predicate, guard.when))
}

fn append(ir: &mut Builder, mut rest: &[&StatementKind], vars: &[Var]) {
    let unless_taken = |ir: &mut Builder, (_, predicate, when): (_, RegisterId, bool), body| {
        let (then, otherwise) = if when { (Block::new(), body) } else { (body, Block::new()) };
        ir.push(Action::If { condition: vars[predicate.index()].into(), then, otherwise });
    };
    while let Some(statement) = rest.split_off_first() {
        if let Some(forward @ (target, ..)) = branch(statement) {
            let is_target =
                |one: &&StatementKind| matches!(one, StatementKind::Label(l) if *l == target);
            let skipped;
            (skipped, rest) = rest.split_at(rest.iter().position(is_target).unwrap_or(rest.len()));
            let body = ir.block(|ir| append(ir, skipped, vars));
            unless_taken(ir, forward, body);
        } else if let StatementKind::Label(label) = statement
            && let Some((end, back)) = (rest.iter().enumerate())
                .find_map(|(at, one)| Some((at, branch(one).filter(|back| back.0 == *label)?)))
        {
            let body = ir.block(|ir| {
                append(ir, &rest[..end], vars);
                let leave = ir.block(|ir| ir.push(Action::Break));
                unless_taken(ir, back, leave);
            });
            ir.push(Action::Loop { unroll: Unroll::Auto, body });
            rest = &rest[end + 1..];
        } else if let StatementKind::Instruction(instruction) = statement {
            let register = |register: &RegisterId| ir.register(vars[register.index()]);
            let instruction = instruction.map(register, |_| unreachable!("it names no variable"));
            ir.push(Action::Ptx(instruction));
        }
    }
}

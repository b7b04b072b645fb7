//! The rules for variables and for the heads of functions.

use super::{Header, invalid};
use crate::error::quoted;
use crate::types::Class;
use crate::{
    Error, Function, FunctionDirective, FunctionKind, Initializer, IsaVersion, Linkage,
    RegisterType, Role, Space, Symbol, SymbolId, SymbolKind, Variable, VariableType,
};

/// The most bytes of a kernel's parameters, before PTX ISA 8.1 and from then on.
const MAX_PARAMETER_BYTES: [u64; 2] = [4352, 32_764];

/// What is wrong, to follow the name of what has it, and the remedy.
type Verdict = Result<(), (&'static str, &'static str)>;

fn refuse_if(is_broken: bool, problem: &'static str, remedy: &'static str) -> Verdict {
    if is_broken { Err((problem, remedy)) } else { Ok(()) }
}

fn about(name: &str, verdict: Verdict) -> Result<(), Error> {
    verdict.map_err(|(problem, remedy)| invalid(format!("`{}` {problem}", quoted(name)), remedy))
}

/// Checks a variable of the function of kind `within`, or with `None` of the module.
pub(crate) fn variable(
    name: &str,
    variable: &Variable,
    within: Option<FunctionKind>,
    header: Header,
    symbols: &[Symbol],
) -> Result<(), Error> {
    let pointee = variable.pointee.and_then(|pointee| pointee.alignment);
    let mut alignments = variable.alignment.into_iter().chain(pointee);
    if let Some(alignment) = alignments.find(|alignment| !alignment.is_power_of_two()) {
        return Err(invalid(format!("an alignment of {alignment}"), "use a power of two"));
    }
    if variable.ty == VariableType::Data(RegisterType::B128) {
        header.admit_keyword(".b128")?;
    }
    if variable.is_hidden {
        header.admit_keyword(".hidden")?;
    }
    about(name, placement(variable, within).and_then(|()| shape(variable, within)))?;
    let Some(initializer) = &variable.initializer else { return Ok(()) };
    let may_have_values = matches!(variable.space, Some(Space::Global | Space::Const))
        && variable.linkage != Some(Linkage::Extern)
        && variable.role == Role::Declared;
    let remedy = "define it in `.global` or `.const` memory";
    about(name, refuse_if(!may_have_values, "cannot have values", remedy))?;
    let VariableType::Data(ty) = variable.ty else { return Ok(()) };
    about(name, values(initializer, &variable.dimensions, variable.lanes, ty, symbols))
}

/// Whether its state space and its keywords suit the place of its declaration.
fn placement(variable: &Variable, within: Option<FunctionKind>) -> Verdict {
    let Variable { space, role, linkage, .. } = *variable;
    let is_parameter = role != Role::Declared;
    let is_of_kernel = is_parameter && within == Some(FunctionKind::Entry);
    refuse_if(
        is_of_kernel && space != Some(Space::Param),
        "is a kernel's parameter outside `.param`",
        "declare it with `.param`",
    )?;
    refuse_if(
        is_parameter && !matches!(space, None | Some(Space::Param)),
        "is a parameter outside `.param` and `.reg`",
        "pass its address instead",
    )?;
    refuse_if(
        within.is_none() && matches!(space, None | Some(Space::Local | Space::Param)),
        "is in a state space that only a function has",
        "declare it inside a function, or in `.global`, `.const` or `.shared` memory",
    )?;
    refuse_if(
        within.is_some() && linkage.is_some(),
        "has a linkage inside a function",
        "declare it before the function",
    )?;
    refuse_if(
        linkage == Some(Linkage::Common) && space != Some(Space::Global),
        "is `.common` outside `.global` memory",
        "use `.global`, or another linkage",
    )?;
    refuse_if(
        !is_of_kernel && (variable.is_hidden || variable.pointee.is_some()),
        "has `.hidden` or `.ptr`, which are only for a kernel's parameters",
        "remove it",
    )
}

fn shape(variable: &Variable, within: Option<FunctionKind>) -> Verdict {
    let Variable { space, ty, lanes, role, ref dimensions, .. } = *variable;
    let is_predicate = ty == VariableType::Data(RegisterType::Pred);
    refuse_if(
        is_predicate && (space.is_some() || lanes > 1) || variable.is_handle() && space.is_none(),
        "has a type that its state space cannot hold",
        "use a `.b`, `.u`, `.s` or `.f` type, or `.reg .pred`",
    )?;
    refuse_if(
        !matches!(lanes, 1 | 2 | 4) || variable.element_bytes() > 16,
        "is a vector of more than 128 bits or 4 lanes",
        "use an array, or several variables",
    )?;
    refuse_if(
        space.is_none() && !dimensions.is_empty(),
        "is an array of registers",
        "declare numbered registers: `%r<4>`",
    )?;
    let is_packed = lanes > 1 || ty == VariableType::Data(RegisterType::F16x2);
    refuse_if(
        space == Some(Space::Param) && is_packed && dimensions.is_empty(),
        "is a vector in `.param` memory",
        "use an array of bytes",
    )?;
    refuse_if(
        role != Role::Declared && (dimensions.len() > 1 || variable.count.is_some()),
        "is a parameter with numbers or with more than one dimension",
        "use one array of bytes",
    )?;
    let may_be_open = variable.linkage == Some(Linkage::Extern)
        || role == Role::Input && within != Some(FunctionKind::Entry);
    refuse_if(
        variable.bytes().is_none() && !may_be_open
            || dimensions.iter().skip(1).any(Option::is_none),
        "has no length",
        match role {
            Role::Declared => "give it a length or values, or make it `.extern`",
            _ => "give it a length: only the last parameter of a `.func` may have none",
        },
    )
}

fn values(
    value: &Initializer,
    dimensions: &[Option<u64>],
    lanes: u8,
    ty: RegisterType,
    symbols: &[Symbol],
) -> Verdict {
    const BRACES: (&str, &str) = (
        "has values whose braces do not follow its shape",
        "write one level of braces for each dimension, and a value for each lane of a vector",
    );
    let class = ty.as_type().class;
    let fits = match (value, dimensions) {
        (Initializer::List(items), [length, inner @ ..]) => {
            refuse_if(
                length.is_some_and(|length| items.len() as u64 > length),
                "has more values than room",
                "lengthen it, or leave its length open",
            )?;
            return items.iter().try_for_each(|item| values(item, inner, lanes, ty, symbols));
        }
        (Initializer::List(items), []) if lanes > 1 && items.len() == usize::from(lanes) => {
            return items.iter().try_for_each(|item| values(item, &[], 1, ty, symbols));
        }
        (Initializer::List(_) | Initializer::Field(_), _) | (_, [_, ..]) => return Err(BRACES),
        _ if lanes > 1 => return Err(BRACES),
        (Initializer::Masked(_, whole), _) => {
            values(whole, &[], 1, RegisterType::U64, symbols)?;
            matches!(class, Class::Bits | Class::Integer)
        }
        (Initializer::Integer(_), _) => matches!(class, Class::Bits | Class::Integer),
        (Initializer::F32(_) | Initializer::F64(_), _) => {
            class == Class::Bits || class == Class::Float && ty.bits() >= 32
        }
        (Initializer::Address { symbol, .. }, _) => {
            let space = symbols[symbol.index()].variable().map(|variable| variable.space);
            refuse_if(
                !matches!(space, None | Some(Some(Space::Global | Space::Const))),
                "starts as an address that is not known before the launch",
                "point to a function, or into `.global` or `.const` memory",
            )?;
            matches!(class, Class::Bits | Class::Integer) && ty.bits() >= 32
        }
    };
    refuse_if(
        !fits,
        "has a value that is not of its type",
        "give integers to `.u` and `.s` types, and floats such as `1.0` to `.f32` and `.f64`",
    )
}

/// Checks one directive in the head of a function of kind `within`.
pub(crate) fn directive(
    directive: FunctionDirective,
    values: &[u64],
    within: FunctionKind,
    header: Header,
) -> Result<(), Error> {
    use FunctionDirective::*;
    header.admit_keyword(directive.keyword())?;
    let is_for_calls = matches!(directive, NoReturn | AbiPreserve | AbiPreserveControl);
    let is_count =
        matches!(directive, MaxRegisters | MaxThreads | RequiredThreads | MinBlocksPerSm);
    let most = directive.most_values();
    let verdict = match (is_for_calls, within == FunctionKind::Entry) {
        (true, true) => Err(("is only for a `.func`", "remove it")),
        (false, false) => Err(("is only for a `.entry`", "remove it")),
        _ if !(most.min(1)..=most).contains(&values.len()) => {
            Err(("has the wrong number of values", "give a shape one to three, and a limit one"))
        }
        _ => refuse_if(is_count && values.contains(&0), "is zero", "use 1 or more, or remove it"),
    };
    about(directive.keyword(), verdict)
}

/// Checks what no single parameter or directive of a function shows.
pub(crate) fn function(
    name: &str,
    function: &Function,
    has_body: bool,
    header: Header,
    symbols: &[Symbol],
) -> Result<(), Error> {
    use FunctionDirective::*;
    let has = |directive| function.directive(directive).is_some();
    let variables = |ids| variables(ids, symbols);
    let head = || {
        refuse_if(
            has_body && function.linkage == Some(Linkage::Extern),
            "is `.extern` and has a body",
            "use `.visible`, or remove the body",
        )?;
        refuse_if(
            function.linkage == Some(Linkage::Common),
            "is a `.common` function",
            "use `.weak`",
        )?;
        refuse_if(
            function.results.len() > 1 && variables(&function.results).any(|v| v.space.is_some()),
            "has several results that are not all registers",
            "return one array of bytes",
        )?;
        refuse_if(
            variables(&function.parameters).rev().skip(1).any(|v| v.bytes().is_none())
                && function.kind != FunctionKind::Entry,
            "has a parameter with no length before its last",
            "give it a length",
        )?;
        refuse_if(
            has(NoReturn) && !function.results.is_empty(),
            "is `.noreturn` and has a result",
            "remove one of the two",
        )?;
        refuse_if(
            has(MaxThreads) && has(RequiredThreads),
            "has both `.maxntid` and `.reqntid`",
            "remove one of the two",
        )?;
        refuse_if(
            has(MaxClusterRank) && has(RequiredClusterShape),
            "has both `.maxclusterrank` and `.reqnctapercluster`",
            "remove one of the two",
        )?;
        refuse_if(
            has(BlocksAreClusters) && !(has(RequiredThreads) && has(RequiredClusterShape)),
            "has `.blocksareclusters` and no fixed shape",
            "add `.reqntid` and `.reqnctapercluster`",
        )
    };
    about(name, head())?;
    let bytes = variables(&function.parameters).fold(0u64, |end, parameter| {
        let start = end.checked_next_multiple_of(parameter.effective_alignment().max(1));
        start.unwrap_or(u64::MAX).saturating_add(parameter.bytes().unwrap_or(0))
    });
    let is_recent = header.version.is_none_or(|version| version >= IsaVersion::of(8, 1));
    let limit = MAX_PARAMETER_BYTES[usize::from(is_recent)];
    if function.kind == FunctionKind::Entry && bytes > limit {
        let problem =
            format!("`{}` has {bytes} bytes of parameters, and the most is {limit}", quoted(name));
        return Err(invalid(
            problem,
            "pass a pointer to them; from `.version 8.1` 32764 bytes fit",
        ));
    }
    Ok(())
}

fn variables<'a>(
    ids: &'a [SymbolId],
    symbols: &'a [Symbol],
) -> impl DoubleEndedIterator<Item = &'a Variable> {
    ids.iter().filter_map(|id| symbols[id.index()].variable())
}

/// Checks that `later` may declare or define what `earlier`, which is not a definition, declared.
pub(crate) fn redeclaration(
    earlier: &Symbol,
    later: &Symbol,
    symbols: &[Symbol],
) -> Result<(), Error> {
    let layout = |v: &Variable| (v.space, v.ty, v.lanes, v.bytes(), v.effective_alignment());
    let alike = |a, b| variables(a, symbols).map(layout).eq(variables(b, symbols).map(layout));
    let agrees = match (&earlier.kind, &later.kind) {
        (SymbolKind::Function(a), SymbolKind::Function(b)) => {
            a.kind == b.kind
                && (a.linkage == b.linkage || b.linkage.is_none())
                && alike(&a.results, &b.results)
                && alike(&a.parameters, &b.parameters)
        }
        (SymbolKind::Variable(a), SymbolKind::Variable(b)) => {
            (a.space, a.ty, a.lanes) == (b.space, b.ty, b.lanes) && b.linkage.is_some()
        }
        _ => return Err(Error::Duplicate { name: quoted(&later.name) }),
    };
    let remedy = "give both the same linkage and types";
    about(&later.name, refuse_if(!agrees, "differs from its earlier declaration", remedy))
}

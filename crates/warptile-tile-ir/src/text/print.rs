//! Writing a module as text. The op table gives each operation's fields.

use std::fmt::{self, Display, Formatter, Result, from_fn};
use std::sync::Arc;

use warptile_target::BytecodeVersion;

use super::{FORMAT_VERSION, SIGNATURE, is_plain, numbers};
use crate::{
    Attribute, Block, DebugFile, Field, FieldInfo, Global, HintGroup, Inst, Kernel, Literal,
    Location, Module, PartitionViewType, Predicate, Scope, SpanId, Type, TypeId, Value, Visibility,
};

pub fn module(out: &mut Formatter, module: &Module, version: BytecodeVersion) -> Result {
    writeln!(out, "{SIGNATURE} {FORMAT_VERSION}\nbytecode {version}")?;
    if let Some(producer) = module.producer() {
        writeln!(out, "producer {}", quoted(producer))?;
    }
    for global in module.globals() {
        writeln!(out, "\n{}", from_fn(|out| write_global(out, module, global)))?;
    }
    for kernel in module.kernels() {
        let numbers = vec![0; kernel.value_count()];
        KernelPrinter { module, kernel, numbers, next: 0 }.kernel(out)?;
    }
    debug_information(out, module)
}

/// `items`, each as `write` has it, with commas between.
fn list<T>(
    out: &mut Formatter,
    [open, close]: [&str; 2],
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Formatter, T) -> Result,
) -> Result {
    out.write_str(open)?;
    for (place, item) in items.into_iter().enumerate() {
        out.write_str(if place == 0 { "" } else { ", " })?;
        write(out, item)?;
    }
    out.write_str(close)
}

const SQUARE: [&str; 2] = ["[", "]"];
const CURLY: [&str; 2] = ["{", "}"];
const ROUND: [&str; 2] = ["(", ")"];

fn quoted(text: &str) -> impl Display {
    from_fn(move |out| write!(out, "{text:?}"))
}

fn name(name: &str) -> impl Display {
    from_fn(move |out| if is_plain(name) { out.write_str(name) } else { quoted(name).fmt(out) })
}

fn or_unknown(known: Option<impl Display>) -> impl Display {
    from_fn(move |out| match &known {
        Some(known) => known.fmt(out),
        None => out.write_str("?"),
    })
}

fn label(id: SpanId) -> impl Display {
    from_fn(move |out| write!(out, "#{}", id.index()))
}

fn at(span: Option<SpanId>) -> impl Display {
    from_fn(move |out| span.map_or(Ok(()), |id| write!(out, " at {}", label(id))))
}

fn write_type(out: &mut Formatter, ty: &Type) -> Result {
    let partition = |out: &mut Formatter, kind, it: &PartitionViewType| {
        write!(out, "{kind}<tile={:?}, {}", it.tile, it.view)?;
        if !it.dim_map.iter().copied().eq(0..it.tile.len()) {
            write!(out, ", dim_map={:?}", it.dim_map)?;
        }
        Ok::<_, fmt::Error>(it.padding)
    };
    let padding = match ty {
        Type::Token | Type::Tile(_) | Type::TensorView(_) => return ty.fmt(out),
        Type::PartitionView(it) => partition(out, "partition_view", it)?,
        Type::StridedView(it) => {
            let padding = partition(out, "strided_view", &it.partition)?;
            write!(out, ", steps={:?}", it.steps)?;
            padding
        }
        Type::GatherScatterView(it) => {
            let (tile, view, axis) = (&it.tile, &it.view, it.sparse_axis);
            write!(out, "gather_scatter_view<tile={tile:?}, {view}, sparse_axis={axis}")?;
            it.padding
        }
    };
    padding.map_or(Ok(()), |padding| write!(out, ", padding={padding}"))?;
    out.write_str(">")
}

fn elements(out: &mut Formatter, tile: &Type, elements: &[u64]) -> Result {
    list(out, SQUARE, elements, |out, bits| match tile.as_tile().and_then(|tile| tile.scalar()) {
        Some(scalar) => numbers::write(out, scalar, *bits),
        None => write!(out, "{bits:#x}"),
    })
}

fn literal(out: &mut Formatter, &Literal { ty, bits }: &Literal) -> Result {
    write!(out, "{ty}({})", from_fn(|out| numbers::write(out, ty, bits)))
}

fn predicate(out: &mut Formatter, predicate: &Predicate) -> Result {
    match predicate {
        Predicate::DivBy(divisor) => write!(out, "div_by({divisor})"),
        Predicate::DivByEvery { divisor, every, along } => {
            write!(out, "div_by({divisor}, every={every}, along={along})")
        }
        Predicate::SameElements(runs) => {
            list(out, ["same_elements(", ")"], runs, |out, run| run.fmt(out))
        }
        Predicate::Bounded { lower, upper } => {
            write!(out, "bounded({}, {})", or_unknown(*lower), or_unknown(*upper))
        }
    }
}

fn hints(out: &mut Formatter, module: &Module, groups: &[HintGroup]) -> Result {
    list(out, CURLY, groups, |out, group| {
        write!(out, "{}=", name(&group.target))?;
        dictionary(out, module, &group.entries)
    })
}

fn dictionary(out: &mut Formatter, module: &Module, entries: &[(Arc<str>, Attribute)]) -> Result {
    list(out, CURLY, entries, |out, (key, value)| {
        write!(out, "{}=", name(key))?;
        attribute(out, module, value)
    })
}

fn typed_elements(out: &mut Formatter, module: &Module, ty: TypeId, bits: &[u64]) -> Result {
    write_type(out, module.ty(ty))?;
    out.write_str(" ")?;
    elements(out, module.ty(ty), bits)
}

fn attribute(out: &mut Formatter, module: &Module, value: &Attribute) -> Result {
    match value {
        Attribute::Literal(it) => literal(out, it),
        Attribute::Bool(on) => on.fmt(out),
        Attribute::Type(ty) => {
            write!(out, "type {}", from_fn(|out| write_type(out, module.ty(*ty))))
        }
        Attribute::ElementType(element) => write!(out, "element {element}"),
        Attribute::Text(text) => quoted(text).fmt(out),
        Attribute::Array(items) => list(out, SQUARE, items, |out, it| attribute(out, module, it)),
        Attribute::Elements(ty, bits) => {
            write!(out, "dense {}", from_fn(|out| typed_elements(out, module, *ty, bits)))
        }
        Attribute::Predicate(it) => predicate(out, it),
        Attribute::Dictionary(entries) => dictionary(out, module, entries),
        Attribute::Hints(groups) => {
            write!(out, "hints {}", from_fn(|out| hints(out, module, groups)))
        }
    }
}

fn write_global(out: &mut Formatter, module: &Module, global: &Global) -> Result {
    write!(out, "global @{}", name(&global.name))?;
    if global.visibility == Visibility::Private {
        out.write_str(" private")?;
    }
    if global.constant {
        out.write_str(" constant")?;
    }
    if global.alignment != 0 {
        write!(out, " alignment={}", global.alignment)?;
    }
    out.write_str(" = ")?;
    typed_elements(out, module, global.ty, &global.elements)?;
    at(global.span).fmt(out)
}

fn debug_information(out: &mut Formatter, module: &Module) -> Result {
    fn file(file: &DebugFile) -> impl Display {
        from_fn(move |out| write!(out, "{} in {}", quoted(&file.name), quoted(&file.directory)))
    }
    if module.scopes().len() + module.locations().len() > 0 {
        writeln!(out)?;
    }
    for (id, scope) in module.scopes() {
        write!(out, "#s{} = ", id.index())?;
        match scope {
            Scope::Subprogram { file: own, line, name, linkage_name, unit, scope_line, flags } => {
                write!(out, "subprogram {}, linkage_name={}", quoted(name), quoted(linkage_name))?;
                write!(out, ", file={}, line={line}, scope_line={scope_line}", file(own))?;
                writeln!(out, ", unit={}, flags={flags}", file(unit))?;
            }
            Scope::Block { parent, file: own, line, column } => {
                let (parent, own) = (parent.index(), file(own));
                writeln!(out, "block #s{parent}, file={own}, line={line}, column={column}")?;
            }
        }
    }
    for (id, location) in module.locations() {
        write!(out, "{} = ", label(id))?;
        match location {
            Location::Plain(span) | Location::Scoped(span, _) => {
                write!(out, "{}:{}:{}", quoted(span.file()), span.line(), span.column())?;
            }
            Location::CallSite { callee, caller } => {
                let [callee, caller] = [callee, caller].map(|id| or_unknown(id.map(label)));
                write!(out, "inlined {callee} at {caller}")?;
            }
        }
        if let Location::Scoped(_, scope) = location {
            write!(out, " in #s{}", scope.index())?;
        }
        writeln!(out)?;
    }
    Ok(())
}

struct KernelPrinter<'a> {
    module: &'a Module,
    kernel: &'a Kernel,
    /// Values are numbered in reading order, however the module was built.
    numbers: Vec<u32>,
    next: u32,
}

impl<'a> KernelPrinter<'a> {
    fn kernel(mut self, out: &mut Formatter) -> Result {
        let (module, kernel) = (self.module, self.kernel);
        write!(out, "\nentry @{}", name(kernel.name()))?;
        let mut attributes = kernel.param_attributes().iter();
        list(out, ROUND, &kernel.body().args, |out, param| {
            self.argument(out, *param)?;
            let Some(entries) = attributes.next() else { return Ok(()) };
            write!(out, " {}", from_fn(|out| dictionary(out, module, entries)))
        })?;
        if !kernel.hints().is_empty() {
            write!(out, " hints={}", from_fn(|out| hints(out, module, kernel.hints())))?;
        }
        at(kernel.span()).fmt(out)?;
        self.block(out, kernel.body(), 0)?;
        writeln!(out)
    }

    fn define(&mut self, out: &mut Formatter, value: Value) -> Result {
        self.numbers[value.index()] = self.next;
        self.next += 1;
        self.operand(out, value)
    }

    fn operand(&self, out: &mut Formatter, value: Value) -> Result {
        write!(out, "%{}", self.numbers[value.index()])
    }

    fn type_of(&self, value: Value) -> &'a Type {
        self.module.ty(self.kernel.type_of(value))
    }

    fn argument(&mut self, out: &mut Formatter, value: Value) -> Result {
        self.define(out, value)?;
        out.write_str(": ")?;
        write_type(out, self.type_of(value))
    }

    fn block(&mut self, out: &mut Formatter, block: &Block, indent: usize) -> Result {
        out.write_str(" {\n")?;
        for inst in &block.ops {
            write!(out, "{:1$}", "", indent + 2)?;
            // Unoptimised, `with_fields` takes too much stack to recurse from inside it.
            let regions = inst.op.with_fields(|fields| self.op(out, inst, fields))?;
            for (place, region) in regions.into_iter().enumerate() {
                out.write_str(if place == 0 { "" } else { " else" })?;
                if !region.args.is_empty() {
                    list(out, [" (", ")"], &region.args, |out, arg| self.argument(out, *arg))?;
                }
                self.block(out, region, indent + 2)?;
            }
            writeln!(out)?;
        }
        write!(out, "{:indent$}}}", "")
    }

    /// Writes all but the regions, and hands those back.
    fn op<'b>(
        &mut self,
        out: &mut Formatter,
        inst: &Inst,
        fields: &[(&FieldInfo, Field<'b>)],
    ) -> std::result::Result<Vec<&'b Block>, fmt::Error> {
        let has_results = inst.results.iter().len() > 0;
        if has_results {
            list(out, ["", " = "], inst.results.iter(), |out, result| self.define(out, result))?;
        }
        out.write_str(inst.op.info().name)?;

        let (mut operands, mut options, mut regions) = (Vec::new(), Vec::new(), Vec::new());
        for (info, field) in fields {
            match field {
                Field::Region(block) => regions.push(*block),
                _ if super::is_positional(info) => operands.push((None, *field)),
                _ if field.is_default() => {}
                _ => options.push((Some(info.name), *field)),
            }
        }
        while let Some((_, Field::Values([]))) = operands.last() {
            operands.pop();
        }
        operands.append(&mut options);
        list(
            out,
            [if operands.is_empty() { "" } else { " " }, ""],
            operands,
            |out, (name, field)| {
                out.write_str(name.unwrap_or(""))?;
                if name.is_some() && !matches!(field, Field::Flag(_)) {
                    out.write_str("=")?;
                }
                self.field(out, inst, field)
            },
        )?;
        if has_results {
            list(out, [" : ", ""], inst.results.iter(), |out, it| {
                write_type(out, self.type_of(it))
            })?;
        }
        at(inst.span).fmt(out).map(|()| regions)
    }

    fn field(&self, out: &mut Formatter, inst: &Inst, field: Field) -> Result {
        match field {
            Field::Absent | Field::Flag(_) | Field::Region(_) => Ok(()),
            Field::Enum { name, .. } => out.write_str(name),
            Field::Int(int) => int.fmt(out),
            Field::Ints(ints) => write!(out, "{ints:?}"),
            Field::Bools(bools) => write!(out, "{bools:?}"),
            Field::Text(text) => quoted(text).fmt(out),
            Field::Elements(bits) => elements(out, self.type_of(inst.results.at(0)), bits),
            Field::Literals(literals) => list(out, SQUARE, literals, literal),
            Field::Predicate(it) => predicate(out, it),
            Field::Hints(groups) => hints(out, self.module, groups),
            Field::Value(value) => self.operand(out, value),
            Field::Values(values) => list(out, SQUARE, values, |out, it| self.operand(out, *it)),
        }
    }
}

//! Reading the text form.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use warptile_ptx::Guard;
use warptile_target::{Located, Source, Span};

use super::lex::{Line, Parsed};
use super::{BOUNDS, VERSION};
use crate::ir::extent;
use crate::{
    Action, Annotation, Block, Bounds, Builder, Error, Faults, Global, Instruction, Intrinsic,
    LoopKind, MAX_NESTING, Module, Op, Operand, Outer, PtxOperand, Range, Team, Type, Unroll, Var,
};

const ROUND: [&str; 2] = ["(", ")"];

/// The longest text that is read.
const MAX_BYTES: usize = 1 << 30;

/// How deep an instruction's brackets and braces may nest.
const MAX_OPERAND_NESTING: usize = 4;

impl Module {
    /// Reads and verifies the text form. `name` is what diagnostics call the text.
    ///
    /// A statement with no location of its own gets its place in the text.
    pub fn parse(name: &str, text: &str) -> Result<Module, Faults> {
        if text.len() > MAX_BYTES {
            let error = Error::Limit { what: "bytes of text", limit: MAX_BYTES };
            return Err(Located::new(error, Span::new(Source::named(name), 1, 1)).into());
        }
        let text = text.trim_start_matches('\u{feff}');
        let source = Source::excerpt(name, 1, text);
        let mut parser = Parser::default();
        let mut last = Span::new(source.clone(), 1, 1);
        for (number, text) in (1..).zip(text.lines()) {
            let mut line = Line::new(text);
            if !line.is_empty() {
                last = Span::new(source.clone(), number, line.column());
                let at = |line: &Line| Span::new(source.clone(), number, line.column());
                parser.line(&mut line, &last).map_err(|error| Located::new(error, at(&line)))?;
            }
        }
        let (expected, found) =
            (if parser.ir.is_some() { "`}`" } else { "a kernel" }, "the end of the text");
        match parser.ir.filter(|_| !parser.in_kernel) {
            Some(ir) => Ok(Module { origin: Some(name.to_owned()), ..ir.finish()? }),
            None => Err(Located::new(
                Error::Syntax { expected: expected.into(), found: found.into() },
                last,
            )
            .into()),
        }
    }

    /// Whether `text` starts as the text form does.
    pub fn is_text(text: &str) -> bool {
        let mut lines = text.trim_start_matches('\u{feff}').lines().map(Line::new);
        lines.find(|line| !line.is_empty()).is_some_and(|line| line.peek() == "simt")
    }
}

/// A statement whose block is open.
struct Open {
    action: Action,
    in_else: bool,
    outer: Outer,
}

#[derive(Default)]
struct Parser<'a> {
    has_header: bool,
    files: Vec<Arc<Source>>,
    ir: Option<Builder>,
    in_kernel: bool,
    open: Vec<Open>,
    /// What each name means now. The verifier knows whether that is in scope.
    names: FxHashMap<&'a str, Var>,
}

impl<'a> Parser<'a> {
    fn ir(&mut self) -> &mut Builder {
        self.ir.as_mut().expect("statements are read only inside a kernel")
    }

    fn line(&mut self, line: &mut Line<'a>, here: &Span) -> Parsed<()> {
        if !std::mem::replace(&mut self.has_header, true) {
            line.expect("simt")?;
            match line.number()? {
                1..=VERSION => {}
                found => return Err(Error::Version { found }),
            }
        } else if self.in_kernel && line.eat("}") {
            self.close(line)?;
        } else if self.in_kernel {
            self.statement(line, here)?;
        } else if line.eat("file") {
            let next = self.files.len().to_string();
            line.expect(&next)?;
            self.files.push(Source::named(line.string()?));
        } else {
            self.kernel(line, here)?;
        }
        if line.is_empty() { Ok(()) } else { line.refuse("the end of the line") }
    }

    fn location(&self, line: &mut Line<'a>, here: &Span) -> Parsed<Option<Span>> {
        if !line.eat("at") {
            return Ok(Some(here.clone()));
        }
        let file =
            line.take("the number of a file", |word| self.files.get(word.parse::<usize>().ok()?))?;
        let mut number = || line.expect(":").and_then(|()| line.number());
        Ok(Some(Span::new(file.clone(), number()?, number()?)))
    }

    fn kernel(&mut self, line: &mut Line<'a>, here: &Span) -> Parsed<()> {
        line.expect("kernel")?;
        let name = line.take("a name", |word| Some(word).filter(|word| *word != "("))?;
        match &mut self.ir {
            Some(ir) => ir.next_kernel(name),
            None => self.ir = Some(Builder::new(name)),
        }
        (self.in_kernel, self.names) = (true, FxHashMap::default());
        let params = line.between(ROUND, |line| {
            if line.peek() == ")" { Ok(vec![]) } else { line.list(typed_name) }
        })?;
        for (name, ty) in params {
            let var = self.ir().param(ty);
            self.names.insert(name, var);
        }
        let mut bounds = Bounds::default();
        while !line.eat("{") {
            let expected = format!("`{{`, or one of {}", BOUNDS.join(", "));
            let bound =
                line.take(&expected, |word| BOUNDS.iter().position(|known| *known == word))?;
            line.between(ROUND, |line| {
                let first = line.number()?;
                let mut shape = || {
                    let mut next = || if line.eat(",") { line.number() } else { Ok(1) };
                    Ok::<_, Error>(Some([first, next()?, next()?]))
                };
                match bound {
                    0 => bounds.threads = shape()?,
                    1 => bounds.max_threads = Some(first),
                    2 => bounds.min_blocks = Some(first),
                    3 => bounds.max_registers = Some(first),
                    _ => bounds.cluster = shape()?,
                }
                Ok(())
            })?;
        }
        let span = self.location(line, here)?;
        self.ir().describe_kernel(bounds, span);
        Ok(())
    }

    fn close(&mut self, line: &mut Line<'a>) -> Parsed<()> {
        let Some(Open { mut action, in_else, outer }) = self.open.pop() else {
            self.in_kernel = false;
            return Ok(());
        };
        let block = self.ir().close(outer);
        match &mut action {
            Action::If { otherwise: body, .. } if in_else => *body = block,
            Action::If { then: body, .. }
            | Action::For { body, .. }
            | Action::Loop { body, .. }
            | Action::Scope(body) => *body = block,
            _ => unreachable!("no other statement opens a block"),
        }
        if matches!(action, Action::If { .. }) && !in_else && line.eat("else") {
            let outer = self.ir().open();
            self.open.push(Open { action, in_else: true, outer });
            return line.expect("{");
        }
        self.ir().push(action);
        Ok(())
    }

    fn declare(&mut self, typed: Vec<(&'a str, Type)>) -> Vec<Var> {
        let declared = typed.into_iter().map(|(name, ty)| {
            let var = self.ir().variable(ty);
            self.names.insert(name, var);
            var
        });
        declared.collect()
    }

    fn var(&self, line: &mut Line<'a>) -> Parsed<Var> {
        match line.peek() {
            name if name.starts_with('%') && !self.names.contains_key(name) => {
                Err(Error::Undeclared { name: name.to_owned() })
            }
            _ => line.take("a variable", |name| self.names.get(name).copied()),
        }
    }

    fn operand(&self, line: &mut Line<'a>) -> Parsed<Operand> {
        if line.peek().starts_with('%') {
            self.var(line).map(Operand::Var)
        } else {
            line.constant()
        }
    }

    fn operands(&self, line: &mut Line<'a>) -> Parsed<Vec<Operand>> {
        if matches!(line.peek(), "" | "at" | "\"") {
            Ok(Vec::new())
        } else {
            line.list(|line| self.operand(line))
        }
    }

    fn statement(&mut self, line: &mut Line<'a>, here: &Span) -> Parsed<()> {
        let start = *line;
        self.ir().set_span(Some(here.clone()));
        let action = match line.take("a statement", Some)? {
            "let" => self.definition(line)?,
            "set" => Action::Set {
                var: self.var(line)?,
                value: line.expect("=").and_then(|()| self.operand(line))?,
            },
            "store" => Action::Store {
                pointer: self.var(line)?,
                values: line.expect(",").and_then(|()| self.operands(line))?,
            },
            "ptx" => Action::Ptx(self.instruction(line)?),
            "if" => Action::If {
                condition: self.operand(line)?,
                then: Block::new(),
                otherwise: Block::new(),
            },
            "for" => self.for_head(line)?,
            "loop" => Action::Loop { unroll: unrolling(line)?, body: Block::new() },
            "{" => {
                *line = start;
                Action::Scope(Block::new())
            }
            "break" => Action::Break,
            "continue" => Action::Continue,
            "return" => Action::Return,
            "assert" => Action::Assert { condition: self.operand(line)?, message: line.string()? },
            "print" => Action::Print { values: self.operands(line)?, text: line.string()? },
            "printf" => Action::Printf { values: self.operands(line)?, format: line.string()? },
            word if let Some(intrinsic) = Intrinsic::named(word) => {
                self.annotation(intrinsic, line, Vec::new())?
            }
            _ => {
                *line = start;
                return line.refuse("a statement");
            }
        };
        let has_block = action.blocks().next().is_some();
        if has_block {
            line.expect("{")?;
        }
        let span = self.location(line, here)?;
        self.ir().set_span(span);
        if !has_block {
            self.ir().push(action);
        } else if self.open.len() == MAX_NESTING {
            return Err(Error::Limit { what: "nested blocks", limit: MAX_NESTING });
        } else {
            let outer = self.ir().open();
            self.open.push(Open { action, in_else: false, outer });
        }
        Ok(())
    }

    fn definition(&mut self, line: &mut Line<'a>) -> Parsed<Action> {
        let typed =
            if matches!(line.peek(), "" | "at") { Vec::new() } else { line.list(typed_name)? };
        if !line.eat("=") {
            return Ok(Action::Declare(self.declare(typed)));
        }
        if line.eat("load") {
            return Ok(Action::Load { pointer: self.var(line)?, vars: self.declare(typed) });
        }
        if typed.len() != 1 {
            return line.refuse("`load`, since no other operation gives this many values");
        }
        if line.eat("global") {
            let name = line.string()?;
            let mut number = || line.expect(",").and_then(|()| line.number());
            let (size, align) = (number()?, number()?);
            line.expect(",")?;
            let initial = line.between(["[", "]"], |line| {
                if line.peek() == "]" { Ok(Vec::new()) } else { line.list(Line::number) }
            })?;
            let global = Global { name, size, align, initial }.into();
            return Ok(Action::Global { var: self.declare(typed)[0], global });
        }
        if let Some(intrinsic) = Intrinsic::named(line.peek()) {
            return line
                .expect(intrinsic.name())
                .and_then(|()| self.annotation(intrinsic, line, typed));
        }
        let (op, operands) = (line.take("an operation", Op::named)?, self.operands(line)?);
        Ok(Action::Let { var: self.declare(typed)[0], op, operands })
    }

    fn annotation(
        &mut self,
        intrinsic: Intrinsic,
        line: &mut Line<'a>,
        result: Vec<(&'a str, Type)>,
    ) -> Parsed<Action> {
        let operands = self.operands(line)?;
        let name = (line.peek() == "\"").then(|| line.string()).transpose()?;
        Ok(Action::Annotate(Annotation {
            intrinsic,
            name,
            operands,
            result: self.declare(result).pop(),
        }))
    }

    fn for_head(&mut self, line: &mut Line<'a>) -> Parsed<Action> {
        let name = variable_name(line)?;
        let ty = line
            .eat(":")
            .then(|| line.take("an integer type", crate::Scalar::named))
            .transpose()?;
        let start = line.expect("in").and_then(|()| self.operand(line))?;
        let end = line.expect("to").and_then(|()| self.operand(line))?;
        let kind = if line.eat("parallel") {
            LoopKind::Parallel(
                line.between(ROUND, |line| line.take("a team, such as `block`", Team::named))?,
            )
        } else if line.eat("vectorized") {
            LoopKind::Vectorized
        } else if line.eat("unrolled") {
            if let (Some(passes), "(") = (extent(start, end), line.peek()) {
                line.between(ROUND, |line| line.expect(&passes.to_string()))?;
            }
            LoopKind::Unrolled
        } else {
            LoopKind::Serial
        };
        let unroll = unrolling(line)?;
        let (Range { start, end, .. }, var) =
            self.ir().prepare(Range { ty, ..Range::new(start, end) });
        self.names.insert(name, var);
        Ok(Action::For { var, start, end, kind, unroll, body: Block::new() })
    }

    fn instruction(&mut self, line: &mut Line<'a>) -> Parsed<Instruction> {
        let guard =
            line.eat("@").then(|| Ok::<_, Error>((!line.eat("!"), self.var(line)?))).transpose()?;
        let start = *line;
        let opcode = line.take("an opcode", Some)?;
        let operands = if line.peek() == ";" {
            Vec::new()
        } else {
            line.list(|line| self.ptx_operand(line, 0))?
        };
        line.expect(";")?;
        let instruction =
            Instruction::with_registers(opcode, operands).and_then(|instruction| match guard {
                Some((when, var)) => {
                    instruction.with_guard(Guard { predicate: self.ir().register(var), when })
                }
                None => Ok(instruction),
            });
        instruction.map_err(|error| {
            *line = start;
            error.into()
        })
    }

    fn ptx_operand(&mut self, line: &mut Line<'a>, depth: usize) -> Parsed<PtxOperand> {
        if depth > MAX_OPERAND_NESTING {
            return Err(Error::Limit { what: "nested operands", limit: MAX_OPERAND_NESTING });
        }
        let mut parts = |line: &mut Line<'a>| line.list(|line| self.ptx_operand(line, depth + 1));
        let first = match line.peek() {
            "{" => PtxOperand::Vector(line.between(["{", "}"], &mut parts)?),
            "[" => PtxOperand::Bracket(line.between(["[", "]"], &mut parts)?),
            _ if line.eat("!") => {
                let var = self.var(line)?;
                PtxOperand::Negated(self.ir().register(var))
            }
            _ => line.take("an operand", |word| self.ptx_leaf(word))?,
        };
        Ok(match line.peek() {
            "+" if line.eat("+") => PtxOperand::Offset(first.into(), line.number()?),
            "|" if line.eat("|") => PtxOperand::pair(first, self.ptx_operand(line, depth + 1)?),
            _ => first,
        })
    }

    fn ptx_leaf(&self, word: &str) -> Option<PtxOperand> {
        let register = |name: &str| Some(self.ir.as_ref()?.register(*self.names.get(name)?));
        let hex = |prefix| u64::from_str_radix(word.strip_prefix(prefix)?, 16).ok();
        let selected = || {
            word.split_once('.').and_then(|(name, part)| {
                Some(PtxOperand::Selected(register(name)?, part.to_owned()))
            })
        };
        (register(word).map(PtxOperand::Register))
            .or_else(|| register(word.strip_prefix('-')?).map(PtxOperand::Negated))
            .or_else(selected)
            .or_else(|| {
                word.parse().ok().or(hex("0x").map(u64::cast_signed)).map(PtxOperand::Integer)
            })
            .or_else(|| Some(PtxOperand::F32(f32::from_bits(hex("0f")?.try_into().ok()?))))
            .or_else(|| Some(PtxOperand::F64(f64::from_bits(hex("0d")?))))
            .or_else(|| (word == "_").then_some(PtxOperand::Sink))
            .or_else(|| word.starts_with('%').then(|| PtxOperand::Symbol(word.to_owned())))
    }
}

fn variable_name<'a>(line: &mut Line<'a>) -> Parsed<&'a str> {
    line.take("a name such as `%sum`", |word| Some(word).filter(|word| word.starts_with('%')))
}

fn typed_name<'a>(line: &mut Line<'a>) -> Parsed<(&'a str, Type)> {
    Ok((variable_name(line)?, line.expect(":").and_then(|()| line.ty())?))
}

fn unrolling(line: &mut Line<'_>) -> Parsed<Unroll> {
    match line.eat("unroll") {
        true => line.between(ROUND, |line| {
            if line.eat("never") { Ok(Unroll::Never) } else { line.number().map(Unroll::By) }
        }),
        false => Ok(Unroll::Auto),
    }
}

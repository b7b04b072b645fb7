//! Reading operations. The op table gives each one's fields.

use super::Parser;
use crate::text::error::Result;
use crate::text::lexer::{Lexer, brief};
use crate::text::{ParseError, is_positional};
use crate::{Block, FieldInfo, FieldKind, FieldValue, MAX_NESTING, OpInfo, SpanId, TypeId, Value};

/// The name of a value, and where it stands.
type Name<'a> = (Lexer<'a>, &'a str);

/// The place of a field that is read later, and where it starts.
type Deferred<'a> = (usize, Lexer<'a>);

/// An operation up to its regions.
struct Head<'a> {
    op: &'static OpInfo,
    names: Vec<Name<'a>>,
    fields: Vec<FieldValue>,
    types: Vec<TypeId>,
    span: Option<SpanId>,
}

fn field_names(op: &OpInfo, keep: fn(&&FieldInfo) -> bool) -> String {
    let names: Vec<_> = op.fields.iter().filter(keep).map(|it| format!("`{}`", it.name)).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

fn is_option(field: &&FieldInfo) -> bool {
    !is_positional(field) && field.kind != FieldKind::Region
}

impl<'a> Parser<'a> {
    fn value_name(&mut self) -> Result<Name<'a>> {
        let start = self.input;
        self.input.expect(b'%')?;
        Ok((start, self.input.word("the name of a value", Some)?))
    }

    fn define(&mut self, (start, name): Name<'a>, value: Value) -> Result<()> {
        match self.values.insert(name, value) {
            Some(_) => Err(start.error(ParseError::Twice(format!("%{}", brief(name))))),
            None => Ok(()),
        }
    }

    fn operand(&mut self) -> Result<Value> {
        let (start, name) = self.value_name()?;
        let undefined = || start.error(ParseError::Undefined(format!("%{}", brief(name))));
        self.values.get(name).copied().ok_or_else(undefined)
    }

    /// An argument of the current block.
    pub(super) fn argument(&mut self) -> Result<()> {
        let name = self.value_name()?;
        self.input.expect(b':')?;
        let ty = self.value_type()?;
        let value = self.builder.arg(ty);
        self.define(name, value)
    }

    /// The operations of the current block, which lies inside `depth` regions.
    pub(super) fn block(&mut self, depth: usize) -> Result<()> {
        self.input.expect(b'{')?;
        while !self.input.eat(b'}') {
            let mut head = self.head()?;
            let first_region = head.fields.len();
            for place in first_region..head.op.fields.len() {
                if place > first_region {
                    self.input.expect_word("else")?;
                }
                head.fields.push(FieldValue::Region(self.region(depth + 1)?));
            }
            self.push(head)?;
        }
        Ok(())
    }

    fn region(&mut self, depth: usize) -> Result<Box<Block>> {
        if depth > MAX_NESTING {
            let what = "the nesting of regions";
            return Err(self.input.error(ParseError::Limit { what, limit: MAX_NESTING }));
        }
        let in_scope = self.values.len();
        self.builder.open(Block::default());
        if self.input.peek() == Some(b'(') {
            self.list(b"()", Self::argument)?;
        }
        self.block(depth)?;
        self.forget_values(in_scope);
        Ok(Box::new(self.builder.close()))
    }

    /// One at a time, since truncating can take as long as the map once was.
    pub(super) fn forget_values(&mut self, keep: usize) {
        (keep..self.values.len()).for_each(|_| _ = self.values.pop());
    }

    fn push(&mut self, head: Head<'a>) -> Result<()> {
        let op = head.op.build(head.fields).expect("each field was read as its kind");
        self.builder.set_span(head.span);
        let results = self.builder.push(op, &head.types);
        head.names.into_iter().zip(results.iter()).try_for_each(|(name, it)| self.define(name, it))
    }

    /// Reads `item`, and again after each comma.
    fn separated<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.input.eat(b',') {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn head(&mut self) -> Result<Head<'a>> {
        let mut names = Vec::new();
        if self.input.peek() == Some(b'%') {
            names = self.separated(Self::value_name)?;
            self.input.expect(b'=')?;
        }
        let (start, here) = (self.input, self.here());
        let op = self.input.word("the name of an operation", OpInfo::from_name)?;
        let (mut fields, elements) = self.fields(op)?;
        let types =
            if self.input.eat(b':') { self.separated(Self::value_type)? } else { Vec::new() };
        if names.len() != types.len() {
            return Err(start.error(ParseError::Results { names: names.len(), types: types.len() }));
        }
        if let Some((place, list)) = elements {
            let ty = *types.first().ok_or_else(|| self.input.expected("a result and its type"))?;
            let end = std::mem::replace(&mut self.input, list);
            fields[place] = FieldValue::Elements(self.elements(ty)?);
            self.input = end;
        }
        for (info, field) in op.fields.iter().zip(&mut fields) {
            match (info.kind, &field) {
                (FieldKind::Values, FieldValue::Absent) => *field = FieldValue::Values([].into()),
                (_, FieldValue::Absent) if !info.has_default() => {
                    let (field, fields) = (info.name, field_names(op, |_| true));
                    return Err(start.error(ParseError::MissingField {
                        op: op.name,
                        field,
                        fields,
                    }));
                }
                _ => {}
            }
        }
        Ok(Head { op, names, fields, types, span: here.or(self.stated_location()?) })
    }

    /// Reads all the fields but the regions. Elements need the type that follows, so it only tells
    /// which field they are and where they start.
    fn fields(&mut self, op: &OpInfo) -> Result<(Vec<FieldValue>, Option<Deferred<'a>>)> {
        let count = op.fields.iter().take_while(|field| field.kind != FieldKind::Region).count();
        let (mut fields, mut elements) = (vec![FieldValue::Absent; count], None);
        let mut operands = (0..count).filter(|place| is_positional(&op.fields[*place]));
        let is_operand = |input: &Lexer| matches!(input.peek(), Some(b'%' | b'['));
        let mut more = self.input.on_same_line()
            && (is_operand(&self.input) || !matches!(self.input.peek_word(), "" | "at"));
        while more {
            let (start, name) = (self.input, self.input.peek_word());
            let place = if is_operand(&start) {
                operands.next()
            } else {
                op.fields.iter().position(|field| is_option(&field) && field.name == name)
            };
            let Some(place) = place else {
                let options = field_names(op, is_option);
                return Err(
                    start.expected(format!("an option of cuda_tile.{} ({options})", op.name))
                );
            };
            let kind = op.fields[place].kind;
            if self.input.eat_word(op.fields[place].name) && kind != FieldKind::Flag {
                self.input.expect(b'=')?;
            }
            if kind == FieldKind::Elements {
                elements = Some((place, self.input));
            }
            if std::mem::replace(&mut fields[place], self.field(kind)?) != FieldValue::Absent {
                return Err(start.error(ParseError::Twice(name.to_owned())));
            }
            more = self.input.eat(b',');
        }
        Ok((fields, elements))
    }

    fn field(&mut self, kind: FieldKind) -> Result<FieldValue> {
        Ok(match kind {
            FieldKind::Flag | FieldKind::Region => FieldValue::Flag(true),
            FieldKind::Enum(info) => {
                let start = self.input;
                let unknown = |_| start.expected(format!("one of {}", info.values.join(", ")));
                FieldValue::Enum(self.input.word("", |word| info.code(word)).map_err(unknown)?)
            }
            FieldKind::Int => FieldValue::Int(self.input.number("an axis or a count")?),
            FieldKind::Ints => FieldValue::Ints(self.sizes()?.into()),
            FieldKind::Bools => FieldValue::Bools(
                self.axes(b"[]", |it| it.input.number("`true` or `false`"))?.into(),
            ),
            FieldKind::Text => FieldValue::Text(self.input.string()?.into()),
            FieldKind::Elements => {
                self.list(b"[]", |parser| parser.input.word("a number", |_| Some(())))?;
                FieldValue::Elements([].into())
            }
            FieldKind::Literals => FieldValue::Literals(self.list(b"[]", Self::literal)?.into()),
            FieldKind::Predicate => FieldValue::Predicate(self.predicate()?),
            FieldKind::Hints => FieldValue::Hints(self.hints(0)?),
            FieldKind::Value => FieldValue::Value(self.operand()?),
            FieldKind::Values => FieldValue::Values(self.list(b"[]", Self::operand)?.into()),
        })
    }
}

//! A row's operands, whose types and lengths may depend on the modifiers.

use super::rule::{Condition, Formula, type_position};
use super::{Meaning, TABLE, Table, Word, Words};
use crate::Space;
use crate::parameter::{Access, Parameter, Range, Shape, Traits, Value};
use crate::types::Type;

pub(crate) struct Template {
    name: Word,
    access: Access,
    outline: Outline,
    /// The operand is there only when this holds.
    condition: Condition,
}

enum Outline {
    Value(ValueTemplate),
    Vector(ValueTemplate, Formula),
    Pair(Vec<Template>),
    Bracket(Vec<Template>),
    Address(Source<Space>, Traits),
    Fixed(Shape),
}

/// Written in the row, or taken from the n-th modifier of its kind.
enum Source<T> {
    Fixed(T),
    Modifier(usize),
}

struct ValueTemplate {
    ty: Source<Type>,
    traits: Traits,
    ranges: Vec<Range>,
}

/// Splits at each `separator` that no bracket or brace encloses.
fn split_outside(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |c| {
        depth += i32::from(matches!(c, '[' | '{')) - i32::from(matches!(c, ']' | '}'));
        c == separator && depth == 0
    })
    .map(str::trim)
    .filter(|part| !part.is_empty())
}

impl Template {
    pub(super) fn read_list(text: &str, table: &mut Table) -> Option<Vec<Template>> {
        split_outside(text, ',').map(|operand| Self::read(operand, table)).collect()
    }

    fn read(text: &str, table: &mut Table) -> Option<Template> {
        let (text, condition) = match text.rsplit_once(" if ") {
            Some((text, condition)) if !condition.contains(']') => {
                (text, Condition::read(condition, table)?)
            }
            _ => (text, Condition::default()),
        };
        condition.words().for_each(|word| table.words[usize::from(word)].shapes_operands = true);
        let group = |parts: Vec<Template>, outline: fn(Vec<Template>) -> Outline| {
            let (name, access) = (parts[0].name, parts[0].access);
            Template { name, access, outline: outline(parts), condition: condition.clone() }
        };
        if let Some(inner) = text.strip_prefix('[') {
            let parts = Self::read_list(inner.strip_suffix(']')?, table)?;
            return Some(group(parts, Outline::Bracket));
        }
        if let Some((left, right)) = text.split_once('|') {
            let parts = vec![Self::read(left, table)?, Self::read(right, table)?];
            return Some(group(parts, Outline::Pair));
        }
        let (text, length) = match text.strip_prefix('{') {
            Some(inner) => inner.strip_suffix('}')?.split_once("; ").map(|(a, b)| (a, Some(b)))?,
            None => (text, None),
        };
        let mut words = text.split(' ');
        let head = words.next()?;
        let access = match head.as_bytes().first()? {
            b'=' => Access::Write,
            b'+' => Access::Update,
            _ => Access::Read,
        };
        let head = head.trim_start_matches(['=', '+']);
        let (name, kind) = head.split_once(':').unwrap_or((head, "T1"));
        let (mut traits, mut ranges) = (Traits::empty(), Vec::new());
        for word in words {
            match Traits::from_name(&word.to_uppercase()) {
                Some(named) => traits |= named,
                None => ranges.push(Range::read(word)?),
            }
        }
        let outline = match (kind, Space::named(kind)) {
            ("label", _) => Outline::Fixed(Shape::Label),
            ("labels", _) => Outline::Fixed(Shape::Labels),
            ("call", _) => Outline::Fixed(Shape::Call),
            ("S1", _) => Outline::Address(Source::Modifier(0), traits),
            ("S2", _) => Outline::Address(Source::Modifier(1), traits),
            (_, Some(space)) => Outline::Address(Source::Fixed(space), traits),
            _ => {
                let ty = match kind {
                    "imm" => {
                        traits |= Traits::CONSTANT;
                        Source::Fixed(Type::named("u32")?)
                    }
                    _ => (type_position(kind).map(Source::Modifier))
                        .or(Type::named(kind).map(Source::Fixed))?,
                };
                let value = ValueTemplate { ty, traits, ranges };
                match length {
                    Some(length) => Outline::Vector(value, Formula::read(length)?),
                    None => Outline::Value(value),
                }
            }
        };
        Some(Template { name: table.intern(name), access, outline, condition })
    }

    /// Adds the names of this operand and its parts, which conditions may test.
    pub(super) fn names(&self, names: &mut Vec<Word>) {
        match &self.outline {
            Outline::Pair(parts) | Outline::Bracket(parts) => {
                parts.iter().for_each(|part| part.names(names));
            }
            _ => names.push(self.name),
        }
    }

    /// The operands that the form with these words has.
    pub fn resolve(templates: &'static [Template], form: &Words) -> Vec<Parameter> {
        let present = templates.iter().filter(|template| template.condition.holds(form));
        present
            .map(|template| Parameter {
                name: TABLE.text(template.name),
                access: template.access,
                shape: template.outline.resolve(template.access, form),
            })
            .collect()
    }
}

impl Outline {
    fn resolve(&'static self, access: Access, form: &Words) -> Shape {
        let vector = |mut value: Value, length: usize| {
            let is_wide = length * usize::from(value.ty.bits) == 256;
            let is_written = access != Access::Read && !value.traits.contains(Traits::REG);
            let has_sinks = value.traits.contains(Traits::SINK) && is_wide;
            value.traits.set(Traits::SINK, has_sinks || is_written);
            Shape::Vector(value, length)
        };
        match self {
            Outline::Value(value) if value.traits.contains(Traits::VEC) => {
                let length = form.iter().find_map(|word| match TABLE.text(*word) {
                    ".v2" => Some(2),
                    ".v4" => Some(4),
                    ".v8" => Some(8),
                    _ => None,
                });
                let value = value.resolve(form);
                let scalar = Value { traits: value.traits - Traits::SINK, ..value };
                length.map_or(Shape::Value(scalar), |length| vector(value, length))
            }
            Outline::Value(value) => Shape::Value(value.resolve(form)),
            Outline::Vector(value, length) => {
                vector(value.resolve(form), length.value(form) as usize)
            }
            Outline::Pair(parts) => Shape::Pair(Template::resolve(parts, form)),
            Outline::Bracket(parts) => Shape::Bracket(Template::resolve(parts, form)),
            Outline::Address(Source::Fixed(space), traits) => Shape::Address(*space, *traits),
            Outline::Address(Source::Modifier(position), traits) => {
                Shape::Address(space(form, *position), *traits)
            }
            Outline::Fixed(shape) => shape.clone(),
        }
    }
}

impl ValueTemplate {
    fn resolve(&'static self, form: &Words) -> Value {
        let ty = match self.ty {
            Source::Fixed(ty) => ty,
            Source::Modifier(position) => {
                TABLE.types(form).nth(position).expect("a row names only types that it has").1
            }
        };
        let ty = if self.traits.contains(Traits::DOUBLE) { ty.doubled() } else { ty };
        let space = self.traits.contains(Traits::RESIDENT).then(|| space(form, 0));
        Value { ty, traits: self.traits, ranges: &self.ranges, space }
    }
}

fn space(form: &Words, position: usize) -> Space {
    let mut spaces = form.iter().filter_map(|word| match TABLE.meaning(*word) {
        Meaning::Space(space) => Some(space),
        _ => None,
    });
    spaces.nth(position).unwrap_or(Space::Generic)
}

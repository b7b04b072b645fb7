//! Reading operations. The op table gives each one's fields in wire order.

use warptile_tile_ir::{
    Block, FieldInfo, FieldKind, FieldValue, MAX_NESTING, MAX_RANK, OpInfo, ResultCount, Type,
    TypeId, Value,
};

use super::reader::Reader;
use super::{Damage, Decoder, Result, attributes, types};

/// The parts of the operation being read. A block keeps one, to spare allocations.
#[derive(Default)]
pub struct Scratch {
    results: Vec<TypeId>,
    fields: Vec<FieldValue>,
}

fn has_flag(field: &FieldInfo) -> bool {
    field.optional || field.kind == FieldKind::Flag
}

impl Decoder<'_> {
    /// A count, then the type of each argument of the current block.
    pub(super) fn block_arguments(&mut self, input: &mut Reader) -> Result<()> {
        for _ in 0..input.count(1)? {
            let ty = self.value_type(input)?;
            self.values.push(self.builder.arg(ty));
        }
        Ok(())
    }

    /// Appends an operation that lies inside `depth` regions.
    pub(super) fn op(
        &mut self,
        input: &mut Reader,
        scratch: &mut Scratch,
        depth: usize,
    ) -> Result<()> {
        let start = *input;
        let op = input.code("opcode", |code| OpInfo::from_opcode(code.try_into().ok()?))?;
        if op.since > self.version {
            let (needed, version) = (op.since, self.version);
            return Err(start.error(Damage::TooNew { op: op.name, needed, version }));
        }
        let stated = self.debug.next_location(&start)?;
        let span = self.locate(&start, stated);
        self.results(input, op, &mut scratch.results)?;
        self.fields(input, op, scratch)?;

        let regions = op.fields.len() - scratch.fields.len();
        if regions > 0 {
            input.code("count of this operation's regions", |n| (n == regions).then_some(()))?;
        }
        for _ in 0..regions {
            scratch.fields.push(FieldValue::Region(self.region(input, depth + 1)?));
        }

        let built = op.build(scratch.fields.drain(..)).expect("each field was read as its kind");
        self.builder.set_span(span);
        let results = self.builder.push(built, &scratch.results);
        if self.version >= op.results_since() {
            self.values.extend(results.iter());
        }
        Ok(())
    }

    fn region(&mut self, input: &mut Reader, depth: usize) -> Result<Box<Block>> {
        if depth > MAX_NESTING {
            let what = "the nesting of regions";
            return Err(input.error(Damage::Limit { what, limit: MAX_NESTING }));
        }
        input.code("count of a region's blocks", |count| (count == 1).then_some(()))?;
        let (in_scope, mut scratch) = (self.values.len(), Scratch::default());
        self.builder.open(Block::default());
        self.block_arguments(input)?;
        for _ in 0..input.count(1)? {
            self.op(input, &mut scratch, depth)?;
        }
        self.values.truncate(in_scope);
        Ok(Box::new(self.builder.close()))
    }

    fn results(&mut self, input: &mut Reader, op: &OpInfo, types: &mut Vec<TypeId>) -> Result<()> {
        types.clear();
        if self.version < op.results_since() {
            types.push(self.builder.intern(Type::Token));
            return input.code("count of results", |count| (count == 0).then_some(()));
        }
        let count = match op.results {
            ResultCount::Fixed(count) => count,
            ResultCount::Counted => input.count(1)?,
        };
        (0..count).try_for_each(|_| self.value_type(input).map(|ty| types.push(ty)))
    }

    /// Reads all the fields but the regions.
    fn fields(&mut self, input: &mut Reader, op: &OpInfo, scratch: &mut Scratch) -> Result<()> {
        let version = self.version;
        let flag_count = op.fields.iter().filter(|f| f.since <= version && has_flag(f)).count();
        let mut flags = if flag_count > 0 { input.flags("set of flags", flag_count)? } else { 0 };
        // Where all operands are counted together, this is how many of them form the list.
        let mut list_length = None;
        for field in op.fields.iter().take_while(|field| field.kind != FieldKind::Region) {
            let mut is_present = field.since <= version;
            if is_present && has_flag(field) {
                (is_present, flags) = (flags & 1 == 1, flags >> 1);
            }
            let is_operand = matches!(field.kind, FieldKind::Value | FieldKind::Values);
            if op.joint_operands && is_operand && list_length.is_none() {
                let single = op.fields.iter().filter(|f| f.kind == FieldKind::Value).count();
                list_length = Some(input.code("count of operands", |n| n.checked_sub(single))?);
            }
            let value = match field.kind {
                _ if !is_present => FieldValue::Absent,
                FieldKind::Values => {
                    let length = list_length.map_or_else(|| input.count(1), Ok)?;
                    FieldValue::Values(
                        (0..length).map(|_| self.operand(input)).collect::<Result<_>>()?,
                    )
                }
                FieldKind::Elements => {
                    FieldValue::Elements(self.elements(input, scratch.results[0])?)
                }
                kind => self.field(input, kind)?,
            };
            scratch.fields.push(value);
        }
        Ok(())
    }

    fn operand(&self, input: &mut Reader) -> Result<Value> {
        input.code("number of a value in scope", |number| self.values.get(number).copied())
    }

    fn field(&mut self, input: &mut Reader, kind: FieldKind) -> Result<FieldValue> {
        Ok(match kind {
            FieldKind::Value => FieldValue::Value(self.operand(input)?),
            FieldKind::Flag => FieldValue::Flag(true),
            FieldKind::Enum(info) => FieldValue::Enum(
                input.code(info.name, |code| (code < info.values.len()).then_some(code as u8))?,
            ),
            FieldKind::Int => FieldValue::Int(input.number("axis or count")?),
            FieldKind::Ints => FieldValue::Ints(types::sizes(input, 4)?.into()),
            FieldKind::Bools => {
                let count = input.limited_count("a rank", MAX_RANK)?;
                FieldValue::Bools(
                    (0..count).map(|_| input.boolean("boolean")).collect::<Result<_>>()?,
                )
            }
            FieldKind::Text => FieldValue::Text(self.string(input)?),
            FieldKind::Literals => {
                let literals = (0..input.count(2)?).map(|_| self.identity(input));
                FieldValue::Literals(literals.collect::<Result<_>>()?)
            }
            FieldKind::Predicate => FieldValue::Predicate(attributes::predicate(input)?),
            FieldKind::Hints => FieldValue::Hints(self.hints(input, 0)?),
            _ => return Err(input.error(Damage::Unsupported("this kind of field"))),
        })
    }
}

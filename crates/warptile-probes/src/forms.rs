//! A probe for each form of the table that computes something.
//!
//! The buffer starts with the memory that the instruction reaches, if it reaches any. Then each
//! register that it reads has a column, with a 64-bit word for each thread, and so has each that it writes.

use std::collections::HashMap;
use std::fmt::Write;

use fastrand::Rng;
use rayon::prelude::*;
use warptile_ptx::{
    Access, DataType, Effects, Form, Instruction, Opcode, Operand, ParameterKind, Register,
    RegisterType, Scope, Semantics, Space,
};

use crate::tolerance::Tolerance;
use crate::values::{self, EDGES, Pick, element, float_format};
use crate::{Family, Filter, Probe, digest};

/// The bytes of memory that each thread of an atomic instruction or of `ldmatrix` has.
const CELL: usize = 32;

/// The family of `form`, and how many probes it gets.
fn family(form: Form) -> Option<(Family, usize)> {
    use Opcode::*;
    let is_plain = form.get::<Scope>().is_none()
        && form.get::<Semantics>().is_none()
        && !form.modifiers().any(|word| word.starts_with(".L2") || word.starts_with(".shared::"));
    let has_address = |it: &warptile_ptx::Parameter| matches!(it.kind(), ParameterKind::Bracket(_));
    let is_lone = |it: &Operand| matches!(it, Operand::Vector(parts) if parts.len() == 1);
    match form.opcode() {
        WmmaLoadA | WmmaLoadB | WmmaLoadC | WmmaStoreD => {
            (is_plain && form.has(".global")).then_some((Family::Memory, 1))
        }
        WmmaMma => Some((Family::Mma, 1)),
        // ptxas emulates this shape, and the ISA leaves the rounding of its sums open.
        Mma if form.has(".m8n8k4") && form.has(".f16") => None,
        Atom | Red | Ldmatrix | Stmatrix => (is_plain
            && (form.has(".global") || form.has(".shared")))
        .then_some((Family::Memory, 1)),
        Mma if form.modifiers().any(|word| word.starts_with(".sp")) => Some((Family::Mma, 4)),
        Mma | Movmatrix => Some((Family::Mma, 1)),
        WgmmaMmaAsync => match form.matrix_shape()?[1] {
            24 => Some((Family::Wgmma, 8)),
            8 | 128 | 256 => Some((Family::Wgmma, if form.has(".bf16") { 4 } else { 1 })),
            _ => None,
        },
        Shfl | Vote | Match | Redux => Some((Family::Arithmetic, 1)),
        // These give addresses and handles, whose bits are each machine's own.
        Cvta
        | CvtaTo
        | Mapa
        | Getctarank
        | Isspacep
        | Istypep
        | CreatepolicyCvt
        | CreatepolicyFractional
        | CreatepolicyRange => None,
        // The simulator refuses these.
        _ if form.has(".oob") => None,
        Mov if form.example().operands().iter().any(is_lone) => None,
        Vmad if form.has(".sat") || form.has(".shr7") || form.has(".shr15") => None,
        Vset if form.parameters().len() == 4 && !form.has(".add") => None,
        Vadd | Vsub | Vabsdiff | Vmin | Vmax | Vshl | Vshr
            if form.has(".min") || form.has(".max") || form.has(".sat") =>
        {
            None
        }
        _ if !(form.effects() - Effects::CARRY).is_empty() => None,
        _ if form.parameters().iter().any(has_address) => None,
        _ if form.section().title == "Video" => Some((Family::Video, 1)),
        Lop3 => Some((Family::Arithmetic, 4)),
        _ => Some((Family::Arithmetic, 1)),
    }
}

pub fn probes(wanted: Family, is_wanted: Filter<'_>) -> Vec<Probe> {
    let (hopper, newest) = ("sm_90a".parse().unwrap(), "9.0".parse().unwrap());
    let (mut counts, mut named) = (HashMap::<String, usize>::new(), Vec::new());
    for form in Form::all().filter(|form| form.version_on(hopper).is_some_and(|it| it <= newest)) {
        let Some((_, count)) = family(form).filter(|(own, _)| *own == wanted) else { continue };
        for _ in 0..count {
            let nth = counts.entry(form.spelling()).or_default();
            named.push((format!("{}#{nth}", form.spelling()), form, *nth));
            *nth += 1;
        }
    }
    named.retain(|(name, ..)| is_wanted(name));
    named.into_par_iter().map(|(name, form, nth)| Writer::probe(name, form, wanted, nth)).collect()
}

struct Writer {
    form: Form,
    family: Family,
    /// Which of its spelling's probes this is.
    variant: usize,
    threads: usize,
    random: Rng,
    data: Vec<u8>,
    body: String,
    /// How many operands have been given values.
    sources: usize,
}

impl Writer {
    fn probe(name: String, form: Form, family: Family, variant: usize) -> Probe {
        let threads = match family {
            Family::Arithmetic => 1024,
            Family::Memory if matches!(form.opcode(), Opcode::Atom | Opcode::Red) => 1024,
            Family::Memory => 32,
            Family::Video | Family::Wgmma => 128,
            _ => 256,
        };
        let (random, data, body) =
            (Rng::with_seed(digest(name.as_bytes())), Vec::new(), String::new());
        let mut it = Writer { form, family, variant, threads, random, data, body, sources: 0 };
        let instruction = it.instruction();
        for (register, _) in instruction.registers() {
            _ = write!(it.body, ".reg {} {register}; ", register.ty);
        }
        it.body +=
            "\n.reg .b32 %carry; .reg .b64 %own, %word, %high; mad.wide.u32 %own, %t, 8, %data;\n";
        it.memory();
        let (memory, mut written) = (it.data.len(), Vec::new());
        for (parameter, operand) in instruction.parameters().iter().zip(instruction.operands()) {
            let mut registers = Vec::new();
            operand.walk(&mut |part| registers.extend(part.register().cloned()));
            if parameter.access() != Access::Write {
                registers.iter().for_each(|register| it.source(parameter, register));
            }
            if parameter.access() != Access::Read {
                written.extend(registers);
            }
        }
        it.run(&instruction, &mut written);
        let first_result = it.data.len();
        written.iter().for_each(|register| it.store(register));
        let is_shared = form.has(".shared") || family == Family::Wgmma;
        let start = if form.effects().contains(Effects::WRITES) { 0 } else { first_result };
        Probe {
            name,
            body: it.body,
            threads: threads as u32,
            results: start..it.data.len(),
            data: it.data,
            staged: if is_shared { memory } else { 0 },
            map: None,
            tolerance: Tolerance::of(form),
        }
    }

    /// The form's example, with constants and selectors chosen at random among those that it takes.
    fn instruction(&mut self) -> Instruction {
        let mut chosen = self.form.example();
        // `vmad` may negate its product or its addend, but not both.
        let negated = digest(self.form.spelling().as_bytes()) as usize / 8 % 5;
        for nth in (0..chosen.operands().len()).flat_map(|nth| [nth; 6]) {
            let (mut operands, random) = (chosen.operands().to_vec(), &mut self.random);
            operands[nth] = match (chosen.parameters()[nth].name(), &operands[nth]) {
                ("stride", _) => continue,
                ("a_sign" | "b_sign", _) => Operand::Integer(if random.bool() { 1 } else { -1 }),
                ("selector" | "a_transposed" | "b_transposed", _) => random.i64(0..4).into(),
                (_, Operand::Integer(_)) => random.i64(0..256).into(),
                (_, Operand::Register(register)) if self.family == Family::Video => {
                    let selectors = "b0 b1 b2 b3 h0 h1 h10 h01 h32 h13 b3210 b7654 b0527 b310 b20";
                    match random.choice(Vec::from_iter(selectors.split(' '))) {
                        _ if self.form.opcode() == Opcode::Vmad && nth == negated => {
                            Operand::Negated(register.clone())
                        }
                        // The simulator refuses a scalar result in the upper half.
                        Some("h1") if nth == 0 && !self.form.name().ends_with('2') => continue,
                        Some(selector) if random.bool() => {
                            Operand::Selected(register.clone(), selector.to_owned())
                        }
                        _ => continue,
                    }
                }
                _ => continue,
            };
            let changed = Instruction::new(&self.form.spelling(), operands);
            chosen = changed.ok().filter(|it| it.form() == self.form).unwrap_or(chosen);
        }
        chosen
    }

    fn types(&self) -> Vec<DataType> {
        self.form.each().collect()
    }

    /// Fills the memory that the instruction reaches.
    fn memory(&mut self) {
        let types = self.types();
        self.data = match self.form.opcode() {
            Opcode::Atom | Opcode::Red => {
                let mut data = Vec::new();
                for thread in 0..self.threads {
                    for _ in 0..CELL / 8 {
                        let pick = self.pick(0, thread);
                        data.extend(
                            values::word(types[0], 64, pick, &mut self.random).to_le_bytes(),
                        );
                    }
                }
                self.sources += 1;
                data
            }
            Opcode::WgmmaMmaAsync => {
                let pick = if self.variant % 8 == 7 { Pick::Random } else { Pick::Moderate };
                values::bytes(types[2], 44 << 10, pick, &mut self.random)
            }
            // Numbered elements show a fragment's layout at a glance.
            _ if self.family == Family::Memory && types[0].bits() >= 16 => {
                (0..4096u16).flat_map(u16::to_le_bytes).collect()
            }
            _ if self.family == Family::Memory => {
                values::bytes(DataType::U64, 8192, Pick::Moderate, &mut self.random)
            }
            _ => Vec::new(),
        };
    }

    /// The first threads take every pair of edges for the first two operands.
    fn pick(&mut self, source: usize, thread: usize) -> Pick {
        let edge = Pick::Edge(self.random.usize(..EDGES));
        let is_unary = self.form.parameters().len() == 2 && self.family == Family::Arithmetic;
        match (self.family, source) {
            (Family::Mma, _) if thread / 32 == 7 && self.random.u8(..16) == 0 => edge,
            (Family::Mma, _) if thread / 32 == 6 => Pick::Random,
            (Family::Mma | Family::Wgmma, _) => Pick::Moderate,
            _ if thread >= if is_unary { EDGES } else { EDGES * EDGES } => Pick::Random,
            (Family::Arithmetic | Family::Memory, 0) => Pick::Edge(thread % EDGES),
            (Family::Arithmetic | Family::Memory, 1) => Pick::Edge(thread / EDGES),
            _ if self.random.bool() => edge,
            _ => Pick::Random,
        }
    }

    /// The type of the values that `register` holds as the operand `name`.
    fn type_of(&self, name: &str, register: RegisterType) -> DataType {
        let types = self.types();
        if matches!(self.family, Family::Mma | Family::Wgmma) {
            return match (name, &types[..]) {
                ("a", [_, ty, _, ..])
                | ("b", [_, _, ty, ..])
                | ("c", [.., ty])
                | ("d", [ty, ..]) => *ty,
                _ => DataType::F16,
            };
        }
        let is_integer = register.name().starts_with(['u', 's']);
        let fits = |ty: &&DataType| {
            ty.bits() == register.bits() && !(is_integer && float_format(element(**ty)).is_some())
        };
        *types.iter().rfind(fits).unwrap_or(&DataType::U64)
    }

    /// Gives a value to a register that the instruction reads.
    fn source(&mut self, parameter: &warptile_ptx::Parameter, register: &Register) {
        let name = parameter.name();
        let set = match (name, parameter.kind()) {
            (_, ParameterKind::Bracket(parts)) => match parts[0].kind() {
                ParameterKind::Address(Space::Shared) => {
                    format!("mad.lo.u32 {register}, %t, {CELL}, %shared")
                }
                // A whole warp gives one address for a fragment.
                _ if self.form.name().starts_with("wmma") => format!("mov.b64 {register}, %data"),
                _ => format!("mad.wide.u32 {register}, %t, {CELL}, %data"),
            },
            ("stride", _) => {
                format!("mov.b32 {register}, {}", (128 / self.types()[0].bits()).max(16) * 2)
            }
            ("members", _) => format!("mov.b32 {register}, -1"),
            ("accumulate", _) => format!("setp.ne.u32 {register}, {}, 5", self.variant % 8),
            ("a_descriptor" | "b_descriptor", _) => format!(
                "cvt.u64.u32 %word, %shared; shr.u64 %word, %word, 4; add.u64 {register}, %word, {}",
                self.descriptor()
            ),
            _ => return self.column(name, register),
        };
        _ = writeln!(self.body, "{set};");
    }

    /// A matrix descriptor, whose address counts from the start of shared memory.
    fn descriptor(&mut self) -> u64 {
        let (random, mode) = (&mut self.random, (self.variant as u64 + self.sources as u64) % 4);
        let width = [16, 128, 64, 32][mode as usize];
        let [leading, stride] = [(); 2].map(|()| 8 * width * random.u64(1..=128 / width));
        // It may start further along K within a swizzled row, and its pattern may start off its period.
        let is_sparse = self.form.has(".sp");
        let along = random.u64(..(width / if is_sparse { 64 } else { 32 }).max(1)) * 32;
        let base = if mode == 1 && random.u8(..4) == 0 { random.u64(..8) } else { 0 };
        let start = 1024 * random.u64(..2) + 128 * base + along;
        self.sources += usize::from(random.bool());
        start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | base << 49 | mode << 62
    }

    /// Loads `register` from a new column.
    fn column(&mut self, name: &str, register: &Register) {
        let (ty, bits) = (self.type_of(name, register.ty), register.ty.bits());
        let column = self.data.len();
        for word in ["%word", "%high"].iter().take(bits.div_ceil(64) as usize) {
            _ = write!(self.body, "ld.global.b64 {word}, [%own+{}]; ", self.data.len());
            for thread in 0..self.threads {
                let value = self.value(name, ty, bits.min(64), thread);
                self.data.extend(value.to_le_bytes());
            }
        }
        self.sources += 1;
        _ = match bits {
            1 => writeln!(self.body, "setp.ne.u64 {register}, %word, 0;"),
            8 => writeln!(self.body, "cvt.u8.u64 {register}, %word;"),
            16 => writeln!(self.body, "mov.b64 {{{register}, _, _, _}}, %word;"),
            // ptxas's shared atomics take the wrong halves of an `.f16x2` that is cut from 64 bits.
            32 => writeln!(self.body, "ld.global.b32 {register}, [%own+{column}];"),
            64 => writeln!(self.body, "mov.b64 {register}, %word;"),
            _ => writeln!(self.body, "mov.b128 {register}, {{%word, %high}};"),
        };
    }

    fn value(&mut self, name: &str, ty: DataType, bits: u32, thread: usize) -> u64 {
        let (pick, opcode) = (self.pick(self.sources, thread), self.form.opcode());
        let value = values::word(ty, bits, pick, &mut self.random);
        match (name, opcode) {
            ("metadata", _) => {
                let kept: &[u64] =
                    if self.form.has(".tf32") { &[4, 14] } else { &[4, 8, 9, 12, 13, 14] };
                (0..8).map(|nth| kept[self.random.usize(..kept.len())] << (4 * nth)).sum()
            }
            // Some warps must agree throughout.
            (_, Opcode::Vote | Opcode::Match) if thread < 128 => thread as u64 / 32 % 2,
            // The ISA defines these only for such operands.
            ("base", Opcode::Fns) => value % 32,
            ("offset", Opcode::Fns) if value as i32 == i32::MIN => 1,
            (_, Opcode::Bfe | Opcode::Bfi) if bits == 32 && self.types()[0].bits() == 64 => {
                value % 256
            }
            (_, Opcode::Sin | Opcode::Cos) if f32::from_bits(value as u32).is_finite() => {
                (f32::from_bits(value as u32) % 6.0).to_bits().into()
            }
            _ => value,
        }
    }

    /// Writes the instruction, with what must stand around it.
    fn run(&mut self, instruction: &Instruction, written: &mut Vec<Register>) {
        let (carry, is_sub) =
            (Register::new("%carry", RegisterType::B32), self.form.name().starts_with("sub"));
        let (mut before, mut after) = (String::new(), String::new());
        if self.family == Family::Wgmma {
            before += "wgmma.fence.sync.aligned;";
            after += "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;";
        } else if self.form.effects().contains(Effects::CARRY) {
            let operation = if is_sub { "sub" } else { "add" };
            self.column("carry", &carry);
            before = format!("{operation}.cc.u32 %carry, %carry, 0x80000000;");
            after = format!("{operation}c.u32 %carry, 0, 0;");
            written.push(carry);
        }
        _ = writeln!(self.body, "{before} {instruction} {after}");
    }

    /// Stores `register` to a new column.
    fn store(&mut self, register: &Register) {
        let (at, next) = (self.data.len(), self.data.len() + 8 * self.threads);
        _ = match register.ty.bits() {
            1 => writeln!(self.body, "@{register} st.global.b8 [%own+{at}], 1;"),
            128 => writeln!(
                self.body,
                "mov.b128 {{%word, %high}}, {register}; st.global.b64 [%own+{at}], %word; st.global.b64 [%own+{next}], %high;"
            ),
            bits => writeln!(self.body, "st.global.b{bits} [%own+{at}], {register};"),
        };
        self.data.resize(at + 8 * self.threads * register.ty.bits().div_ceil(64) as usize, 0);
    }
}

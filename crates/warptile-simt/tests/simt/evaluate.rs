//! Runs one thread of a kernel on the CPU, to compare IR before and after passes.
//!
//! It knows the operations, and only those instructions that passes add. A value is its bits, and
//! a pointer is an offset into one memory.

use warptile_dtype::ScalarType;
use warptile_ptx::{DataType, Opcode, Rounding};
use warptile_simt::{
    Action, Instruction, Kernel, Op, Operand, PtxOperand, Scalar, Statement, Type, Var,
};

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
    Return,
}

pub struct Thread<'a> {
    kernel: &'a Kernel,
    values: Vec<u128>,
    pub memory: Vec<u8>,
    /// -1, 0 or 1: which way approximate instructions err, each by as much as the ISA allows.
    pub bias: i64,
}

fn mask(bits: u32) -> u128 {
    u128::MAX >> (128 - bits)
}

pub fn decode(ty: Scalar, bits: u128) -> f64 {
    match ty {
        Scalar::F64 => f64::from_bits(bits as u64),
        Scalar::F32 => f32::from_bits(bits as u32).into(),
        Scalar::F16 => ScalarType::F16.float_format().unwrap().decode(bits as u64),
        _ => ScalarType::BF16.float_format().unwrap().decode(bits as u64),
    }
}

pub fn encode(ty: Scalar, value: f64) -> u128 {
    u128::from(match ty {
        Scalar::F64 => value.to_bits(),
        Scalar::F32 => (value as f32).to_bits().into(),
        Scalar::F16 => ScalarType::F16.float_format().unwrap().encode(value),
        _ => ScalarType::BF16.float_format().unwrap().encode(value),
    })
}

fn compare<T: PartialOrd>(op: Op, a: T, b: T) -> u128 {
    u128::from(match op {
        Op::Eq => a == b,
        Op::Ne => a != b,
        Op::Lt => a < b,
        Op::Le => a <= b,
        Op::Gt => a > b,
        Op::Ge => a >= b,
        _ => panic!("`{}` is not evaluated", op.name()),
    })
}

fn on_integers(op: Op, from: Scalar, to: Scalar, inputs: &[u128]) -> u128 {
    let [a, b] = [0, inputs.len() - 1].map(|at| from.integer(inputs[at] as u64));
    let value = match op {
        Op::Convert if to == Scalar::F32 => return (a as f32).to_bits().into(),
        Op::Convert if to == Scalar::F64 => return (a as f64).to_bits().into(),
        Op::Convert => a,
        Op::Neg => -a,
        Op::Not => !a,
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a.wrapping_mul(b),
        Op::MulHigh => a.wrapping_mul(b) >> from.bits(),
        Op::Div => a / b,
        Op::Rem => a % b,
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Shl | Op::Shr if b >= from.bits().into() => panic!("a shift by {b} is undefined"),
        Op::Shl => a << b,
        Op::Shr => a >> b,
        _ => return compare(op, a, b),
    };
    to.wrap(value).into()
}

/// Working in `f64` and rounding again is exact for all of these but a fused multiply-add.
fn on_floats(op: Op, from: Scalar, to: Scalar, inputs: &[u128]) -> u128 {
    let [a, b, c] = [0, 1, 2].map(|at| decode(from, inputs[at.min(inputs.len() - 1)]));
    let value = match op {
        Op::Convert if to.is_integer() => return to.wrap(a as i128).into(),
        Op::Convert => a,
        Op::Neg => -a,
        Op::Abs => a.abs(),
        Op::Floor => a.floor(),
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => a / b,
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::MulAdd if from == Scalar::F32 => (a as f32).mul_add(b as f32, c as f32).into(),
        Op::MulAdd => a.mul_add(b, c),
        _ => return compare(op, a, b),
    };
    encode(to, value)
}

/// Applies `op` to each of `lanes` packed lanes.
fn lanewise(op: Op, from: Scalar, to: Scalar, lanes: u32, inputs: &[u128]) -> u128 {
    let is_whole = from.is_integer() || from == Scalar::Bool;
    let apply = if is_whole { on_integers } else { on_floats };
    (0..lanes).fold(0, |result, lane| {
        let mut own = [0; 3];
        for (own, all) in own.iter_mut().zip(inputs) {
            *own = all >> (lane * from.bits()) & mask(from.bits());
        }
        result | apply(op, from, to, &own[..inputs.len()]) << (lane * to.bits())
    })
}

impl<'a> Thread<'a> {
    pub fn new(kernel: &'a Kernel) -> Thread<'a> {
        Thread { kernel, values: Vec::new(), memory: Vec::new(), bias: 0 }
    }

    /// Runs the kernel. A pointer among `arguments` is an offset into [`memory`](Self::memory).
    pub fn run(&mut self, arguments: &[u128]) {
        let length = self.memory.len();
        self.kernel.params().iter().zip(arguments).for_each(|(var, bits)| self.set(*var, *bits));
        self.block(self.kernel.body());
        self.memory.truncate(length);
    }

    fn get(&self, operand: impl Into<Operand>) -> u128 {
        match operand.into() {
            Operand::Var(var) => self.values[var.index()],
            Operand::Const(_, bits) => bits.into(),
        }
    }

    fn set(&mut self, var: Var, bits: u128) {
        self.values.resize(self.values.len().max(var.index() + 1), 0);
        self.values[var.index()] = bits;
    }

    fn bits(&self, operand: impl Into<Operand>) -> u32 {
        self.kernel.type_of(operand).carrier().bits()
    }

    fn block(&mut self, block: &[Statement]) -> Flow {
        let mut flows = block.iter().map(|statement| self.action(&statement.action));
        flows.find(|flow| *flow != Flow::Next).unwrap_or(Flow::Next)
    }

    fn repeat(&mut self, body: &[Statement], mut begins: impl FnMut(&mut Self) -> bool) -> Flow {
        while begins(self) {
            match self.block(body) {
                Flow::Break => break,
                Flow::Return => return Flow::Return,
                _ => {}
            }
        }
        Flow::Next
    }

    fn action(&mut self, action: &Action) -> Flow {
        match action {
            Action::Declare(vars) => vars.iter().for_each(|var| self.set(*var, 0)),
            Action::Let { var, op, operands } => {
                let bits = self.operation(*op, self.kernel.type_of(*var), operands);
                self.set(*var, bits);
            }
            Action::Set { var, value } => self.set(*var, self.get(*value)),
            Action::Load { vars, pointer } => {
                let size = self.bits(vars[0]) as usize / 8;
                for (var, at) in vars.iter().zip((self.get(*pointer) as usize..).step_by(size)) {
                    let bytes = self.memory[at..at + size].iter().rev();
                    self.set(*var, bytes.fold(0, |bits, byte| bits << 8 | u128::from(*byte)));
                }
            }
            Action::Store { pointer, values } => {
                let size = self.bits(values[0]) as usize / 8;
                for (value, at) in values.iter().zip((self.get(*pointer) as usize..).step_by(size))
                {
                    let bytes = self.get(*value).to_le_bytes();
                    self.memory[at..at + size].copy_from_slice(&bytes[..size]);
                }
            }
            Action::Ptx(instruction) => self.instruction(instruction),
            Action::If { condition, then, otherwise } => {
                return self.block(if self.get(*condition) == 1 { then } else { otherwise });
            }
            Action::For { var, start, end, body, .. } => {
                let ty = self.kernel.type_of(*var).carrier();
                let mut range =
                    ty.integer(self.get(*start) as u64)..ty.integer(self.get(*end) as u64);
                return self.repeat(body, |this| {
                    range.next().map(|index| this.set(*var, ty.wrap(index).into())).is_some()
                });
            }
            Action::Loop { body, .. } => return self.repeat(body, |_| true),
            Action::Scope(body) => return self.block(body),
            Action::Break => return Flow::Break,
            Action::Continue => return Flow::Continue,
            Action::Return => return Flow::Return,
            other => panic!("{other:?} is not evaluated"),
        }
        Flow::Next
    }

    fn operation(&mut self, op: Op, ty: Type, operands: &[Operand]) -> u128 {
        let mut inputs = [0; 16];
        inputs.iter_mut().zip(operands).for_each(|(input, operand)| *input = self.get(*operand));
        let (inputs, from) = (&inputs[..operands.len()], self.kernel.type_of(operands[0]));
        let element = ty.element().or(ty.pointer().map(|(_, element)| element)).unwrap();
        let (width, size) = (element.bits(), u128::from(element.bits() / 8));
        match op {
            Op::Copy | Op::Bitcast | Op::Aligned => inputs[0],
            Op::Select => inputs[2 - inputs[0] as usize],
            Op::Pack => inputs.iter().rev().fold(0, |bits, lane| bits << width | lane),
            Op::Extract => inputs[0] >> (inputs[1] as u32 * width) & mask(width),
            Op::Offset => inputs[0] + inputs[1] * size,
            Op::Registers => {
                let start = self.memory.len();
                self.memory.resize(start + (inputs[0] * size) as usize, 0);
                start as u128
            }
            _ => {
                let lanes = ty.lanes().unwrap_or(1) as u32;
                lanewise(op, from.element().unwrap(), element, lanes, inputs)
            }
        }
    }

    fn instruction(&mut self, instruction: &Instruction) {
        let vars = |operand: &PtxOperand| {
            let parts = if operand.parts().is_empty() {
                std::slice::from_ref(operand)
            } else {
                operand.parts()
            };
            Vec::from_iter(parts.iter().map(|part| part.register().unwrap().var))
        };
        let (destination, sources) = instruction.operands().split_first().unwrap();
        let joined = |operand| {
            vars(operand)
                .iter()
                .rev()
                .fold(0u128, |bits, var| bits.unbounded_shl(self.bits(*var)) | self.get(*var))
        };
        let mut result = self.result(instruction, &Vec::from_iter(sources.iter().map(joined)));
        for var in vars(destination) {
            self.set(var, result & mask(self.bits(var)));
            result = result.unbounded_shr(self.bits(var));
        }
    }

    fn result(&self, instruction: &Instruction, inputs: &[u128]) -> u128 {
        let form = instruction.form();
        let unpacked = |ty| match ty {
            DataType::F16 | DataType::F16x2 => Scalar::F16,
            DataType::Bf16 | DataType::Bf16x2 => Scalar::BF16,
            DataType::F32 => Scalar::F32,
            _ => Scalar::F64,
        };
        let (first, last) = (form.get::<DataType>().unwrap(), form.each().last().unwrap());
        let (to, from) = (unpacked(first), unpacked(last));
        let (lanes, x) = (first.bits() / to.bits(), decode(from, inputs[0]));
        let approximately = |exact: f64, ulps: i64| {
            let bits = encode(to, exact);
            let errs = form.get() == Some(Rounding::Approximate) && decode(to, bits).is_normal();
            // Every power of two is exact, as the hardware's are.
            let is_exact = exact.to_bits() << 12 == 0;
            let moved = bits.saturating_add_signed((self.bias * ulps).into());
            if errs && !is_exact && decode(to, moved).is_finite() { moved } else { bits }
        };
        let op = match form.opcode() {
            Opcode::Mov => return inputs[0],
            Opcode::Ex2 => return approximately(x.exp2(), 2),
            Opcode::Rsqrt => return approximately(x.sqrt().recip(), 2),
            Opcode::Rcp => return approximately(x.recip(), 1),
            Opcode::Copysign => return encode(to, decode(to, inputs[1]).copysign(x)),
            Opcode::Cvt if form.get() == Some(Rounding::NearestInteger) => {
                return encode(to, x.round_ties_even());
            }
            Opcode::Cvt => {
                return inputs
                    .iter()
                    .fold(0, |bits, one| bits << 16 | encode(to, decode(from, *one)));
            }
            Opcode::Add => Op::Add,
            Opcode::Sub => Op::Sub,
            Opcode::Mul => Op::Mul,
            Opcode::Fma => Op::MulAdd,
            Opcode::Neg => Op::Neg,
            Opcode::Abs => Op::Abs,
            Opcode::Min => Op::Min,
            Opcode::Max => Op::Max,
            _ => panic!("`{instruction}` is not evaluated"),
        };
        let bits = lanewise(op, from, to, lanes, inputs);
        if !form.has(".sat") {
            return bits;
        }
        let value = decode(to, bits);
        encode(to, if value.is_nan() { 0.0 } else { value.clamp(0.0, 1.0) })
    }
}

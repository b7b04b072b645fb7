//! Splits vectors into registers.
//!
//! A vector of 32-bit or 64-bit elements becomes a variable for each lane. Narrower elements stay
//! packed in `u32`s, with the first lane in the low bits. Pairs of `f16` or `bf16` are worked on with
//! packed instructions where the target has them. Anything else is unpacked and done lane by lane.

use rustc_hash::FxHashMap;
use warptile_ptx::Form;

use super::rewrite::rewrite;
use crate::{Action, Builder, Kernel, Op, Operand, PtxOperand, Scalar, Space, Target, Type, Var};

struct Splitter {
    /// The element type and the parts of each vector.
    vectors: FxHashMap<Var, (Scalar, Vec<Var>)>,
    target: Target,
}

/// The type of each part of a vector of `element`s.
fn part_type(element: Scalar) -> Scalar {
    if element.bits() < 32 { Scalar::U32 } else { element }
}

pub(super) fn run(kernel: &mut Kernel, target: Target) {
    let mut vectors = FxHashMap::default();
    for index in 0..kernel.types.len() {
        let Type::Vector(element, lanes) = kernel.types[index] else { continue };
        // The variable becomes its own first part, so an instruction that names it stays right.
        let (part, first_new) = (part_type(element), kernel.types.len());
        let count = (element.bits() * u32::from(lanes) / part.bits()) as usize;
        kernel.types[index] = part.into();
        kernel.types.resize(first_new + count - 1, part.into());
        let parts = [index].into_iter().chain(first_new..kernel.types.len());
        vectors.insert(Var(index as u32), (element, parts.map(|at| Var(at as u32)).collect()));
    }
    if vectors.is_empty() {
        return;
    }
    let splitter = Splitter { vectors, target };
    let has_vector = |_: &Kernel, action: &Action| {
        let mut named = action.reads().into_iter().filter_map(Operand::var).chain(action.writes());
        !matches!(action, Action::Ptx(_)) && named.any(|var| splitter.vectors.contains_key(&var))
    };
    rewrite(kernel, has_vector, |ir, action| splitter.statement(ir, action));
}

impl Splitter {
    fn vector(&self, operand: impl Into<Operand>) -> Option<&(Scalar, Vec<Var>)> {
        self.vectors.get(&operand.into().var()?)
    }

    /// The parts of a vector. A scalar is its own only part.
    fn parts(&self, operand: impl Into<Operand> + Copy) -> Vec<Operand> {
        let split = self.vector(operand).map(|(_, parts)| parts.iter().map(|part| (*part).into()));
        split.map_or_else(|| vec![operand.into()], Iterator::collect)
    }

    fn vars(&self, var: Var) -> Vec<Var> {
        self.vector(var).map_or_else(|| vec![var], |(_, parts)| parts.clone())
    }

    fn lanes(&self, ir: &mut Builder, vector: Operand) -> Vec<Operand> {
        let (element, _) = self.vector(vector).expect("the verifier wants a vector");
        regroup(ir, &self.parts(vector), *element)
    }

    fn statement(&self, ir: &mut Builder, action: Action) {
        match action {
            Action::Declare(vars) => {
                ir.push(Action::Declare(vars.iter().flat_map(|var| self.vars(*var)).collect()));
            }
            Action::Set { var, value } => {
                self.vars(var)
                    .into_iter()
                    .zip(self.parts(value))
                    .for_each(|(to, from)| ir.set(to, from));
            }
            Action::Load { vars, pointer } => {
                let (pointer, unit) = self.access(ir, pointer, vars[0]);
                let (parts, part) = (self.vars(vars[0]), ir.type_of(vars[0]).carrier());
                let loaded = ir.load(pointer, parts.len() * (part.bits() / unit.bits()) as usize);
                self.define(ir, vars[0], &loaded.into_iter().map(Operand::Var).collect::<Vec<_>>());
            }
            Action::Store { pointer, values } => {
                let (pointer, unit) = self.access(ir, pointer, values[0]);
                let values = regroup(ir, &self.parts(values[0]), unit);
                ir.store(pointer, values);
            }
            Action::Let { var, op, operands } => {
                let values = self.operation(ir, var, op, &operands);
                self.define(ir, var, &values);
            }
            _ => unreachable!("the verifier lets no other statement have a vector"),
        }
    }

    /// The pointer to move `vector` through, and its element type.
    fn access(&self, ir: &mut Builder, pointer: Var, vector: impl Into<Operand>) -> (Var, Scalar) {
        let (space, element) = ir.type_of(pointer).pointer().expect("the verifier wants a pointer");
        let part = ir.type_of(vector).carrier();
        // A thread's array whose address changes type could not be promoted to registers.
        if part == element || space == Space::Local {
            return (pointer, element);
        }
        (ir.compute(Type::Pointer(space, part), Op::Bitcast, [pointer.into()]), part)
    }

    /// Declares `var` as the bits of `values`, which are of one type.
    fn define(&self, ir: &mut Builder, var: Var, values: &[Operand]) {
        let parts = regroup(ir, values, ir.type_of(var).carrier());
        self.vars(var).into_iter().zip(parts).for_each(|(var, part)| ir.define(var, part));
    }

    /// The result's lanes, or its parts.
    fn operation(&self, ir: &mut Builder, var: Var, op: Op, operands: &[Operand]) -> Vec<Operand> {
        let element = self.vector(var).map_or(Scalar::U32, |(element, _)| *element);
        match op {
            Op::Pack => operands.to_vec(),
            Op::Copy | Op::Bitcast => self.parts(operands[0]),
            Op::Extract => {
                let lane = operands[1].integer().unwrap_or(0) as usize;
                vec![self.lanes(ir, operands[0])[lane]]
            }
            Op::Select => {
                let (ty, parts) = (part_type(element), [1, 2].map(|at| self.parts(operands[at])));
                zip(&parts, |both| ir.evaluate(ty, op, &[operands[0], both[0], both[1]]))
            }
            Op::Convert => self.convert(ir, operands[0], element),
            Op::Not | Op::And | Op::Or | Op::Xor => {
                let parts: Vec<_> = operands.iter().map(|operand| self.parts(*operand)).collect();
                zip(&parts, |inputs| ir.evaluate(part_type(element), op, inputs))
            }
            _ if let Some(opcode) = self.packed(op, element) => {
                let parts: Vec<_> = operands.iter().map(|operand| self.parts(*operand)).collect();
                zip(&parts, |inputs| ir.result_of(&opcode, Scalar::U32, inputs))
            }
            _ => {
                let lanes: Vec<_> =
                    operands.iter().map(|operand| self.lanes(ir, *operand)).collect();
                zip(&lanes, |inputs| ir.evaluate(element, op, inputs))
            }
        }
    }

    fn convert(&self, ir: &mut Builder, vector: Operand, to: Scalar) -> Vec<Operand> {
        let lanes = self.lanes(ir, vector);
        let is_single = ir.type_of(lanes[0]) == Scalar::F32.into();
        match self.on_target("cvt.rn", to, ".f32").filter(|_| is_single) {
            // The instruction's first source goes to the high half.
            Some(opcode) => lanes
                .chunks(2)
                .map(|two| ir.result_of(&opcode, Scalar::U32, &[two[1], two[0]]))
                .collect(),
            None => lanes.into_iter().map(|lane| ir.convert(lane, to)).collect(),
        }
    }

    /// The instruction that does `op` on two `element`s at once.
    fn packed(&self, op: Op, element: Scalar) -> Option<String> {
        let name = match op {
            // Naming the rounding keeps ptxas from fusing them, as it could not for single halves.
            Op::Add => "add.rn",
            Op::Sub => "sub.rn",
            Op::Mul => "mul.rn",
            Op::MulAdd => "fma.rn",
            Op::Neg | Op::Abs | Op::Min | Op::Max => op.name(),
            _ => return None,
        };
        self.on_target(name, element, "")
    }

    /// The spelling for a pair of 16-bit floats, if the target has it.
    fn on_target(&self, name: &str, element: Scalar, source: &str) -> Option<String> {
        let opcode = format!("{name}.{element}x2{source}");
        let is_half = matches!(element, Scalar::F16 | Scalar::BF16);
        (is_half && Form::find(&opcode).ok()?[0].targets().has(self.target)).then_some(opcode)
    }
}

/// Gives `combine` the first item of each list, then the second of each, and so on.
fn zip(lists: &[Vec<Operand>], mut combine: impl FnMut(&[Operand]) -> Operand) -> Vec<Operand> {
    let items = |at: usize| lists.iter().map(|list| list[at]).collect::<Vec<_>>();
    (0..lists[0].len()).map(|at| combine(&items(at))).collect()
}

/// The bits of `values`, which are of one type, as values of type `to`. The first has the low bits.
fn regroup(ir: &mut Builder, values: &[Operand], to: Scalar) -> Vec<Operand> {
    let from = ir.type_of(values[0]).carrier();
    let (opcode, mut result) = (format!("mov.b{}", from.bits().max(to.bits())), Vec::new());
    if from == to {
        return values.to_vec();
    } else if from.bits() == to.bits() {
        return values.iter().map(|value| ir.evaluate(to, Op::Bitcast, &[*value])).collect();
    } else if from.bits().max(to.bits()) > 4 * from.bits().min(to.bits()) {
        // One `mov` joins or separates at most four values.
        let words = regroup(ir, values, Scalar::U32);
        return regroup(ir, &words, to);
    }
    for group in values.chunks((to.bits() / from.bits()).max(1) as usize) {
        let mut inputs: Vec<PtxOperand> = group.iter().map(|value| ir.input(*value)).collect();
        let vars = ir.declare(&vec![to.into(); (from.bits() / to.bits()).max(1) as usize]);
        let mut outputs: Vec<PtxOperand> =
            vars.iter().map(|var| ir.register(*var).into()).collect();
        let operands = match vars.len() {
            1 => vec![outputs.swap_remove(0), PtxOperand::Vector(inputs)],
            _ => vec![PtxOperand::Vector(outputs), inputs.swap_remove(0)],
        };
        ir.instruction(&opcode, operands);
        result.extend(vars.into_iter().map(Operand::Var));
    }
    result
}

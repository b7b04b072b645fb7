//! A thread's values live in variables that loops and instructions take over. Random programs must
//! still compute what Rust does, which a small evaluator of the IR shows with no GPU.

use fastrand::Rng;
use warptile_lang::raw::Memory;
use warptile_lang::*;
use warptile_simt::{Action, Kernel, Op, Operand, Statement};

use crate::vector;

const VALUES: usize = 6;

/// The numbers are places in the list of values. A pair of them is also the condition `a < b`.
enum Step {
    Copy([usize; 2]),
    Add([usize; 2]),
    Swap([usize; 2]),
    /// An instruction adds 1 to four values in place.
    Bump(usize),
    /// The same, on copies, of which one is then used.
    BumpCopies([usize; 2]),
    /// It uses what a value was ahead of the steps, after them.
    Remember(usize, Vec<Step>),
    If([usize; 2], [Vec<Step>; 2]),
    /// Each iteration also uses what a value was ahead of the loop.
    For(usize, Vec<Step>),
    Break([usize; 2], [Vec<Step>; 2]),
    Continue([usize; 2], [Vec<Step>; 2]),
    /// It leaves two loops, by one of two exits.
    BreakOuter([usize; 2], [Vec<Step>; 2]),
    Return([usize; 2], [Vec<Step>; 2]),
    /// A function whose `return` the host decides.
    HostReturn(bool, [Vec<Step>; 2]),
}

fn random_steps(rng: &mut Rng, depth: usize) -> Vec<Step> {
    let step = |rng: &mut Rng| {
        let pair = [rng.usize(..VALUES), rng.usize(..VALUES)];
        let kind = rng.usize(..if depth == 0 { 5 } else { 13 });
        let mut inner = || random_steps(rng, depth - 1);
        match kind {
            0 => Step::Copy(pair),
            1 => Step::Add(pair),
            2 => Step::Swap(pair),
            3 => Step::Bump(pair[0] / 2),
            4 => Step::BumpCopies(pair),
            5 => Step::Remember(pair[0], inner()),
            6 => Step::If(pair, [inner(), inner()]),
            7 => Step::For(pair[0], inner()),
            8 => Step::Break(pair, [inner(), inner()]),
            9 => Step::Continue(pair, [inner(), inner()]),
            10 => Step::BreakOuter(pair, [inner(), inner()]),
            11 => Step::Return(pair, [inner(), inner()]),
            _ => Step::HostReturn(pair[0] < pair[1], [inner(), inner()]),
        }
    };
    (0..rng.usize(..4)).map(|_| step(rng)).collect()
}

/// Defines `run` in a module that has `Real` and `bump`.
macro_rules! runner {
    ($(#[$attribute:meta])?) => {
        $(#[$attribute])?
        pub fn run(steps: &[Step], v: &mut [Real; VALUES]) {
            for step in steps {
                take(step, v);
            }
        }

        $(#[$attribute])?
        fn take(step: &Step, v: &mut [Real; VALUES]) {
            match step {
                Step::Copy([a, b]) => v[*a] = v[*b],
                Step::Add([a, b]) => v[*a] += v[*b],
                Step::Swap([a, b]) => v.swap(*a, *b),
                Step::Bump(first) => bump(&mut v[*first..][..4]),
                Step::BumpCopies([a, b]) => {
                    let mut copies = [v[*a], v[*b], v[*a], v[0]];
                    bump(&mut copies);
                    v[*b] += copies[0];
                }
                Step::Remember(a, steps) => {
                    let old = v[*a];
                    run(steps, v);
                    v[0] += old;
                }
                Step::If([a, b], [then, otherwise]) => {
                    if v[*a] < v[*b] { run(then, v) } else { run(otherwise, v) }
                }
                Step::For(a, steps) => {
                    let old = v[*a];
                    for _ in 0..2 {
                        run(steps, v);
                        v[1] += old;
                    }
                }
                Step::Break([a, b], [before, after]) => for _ in 0..2 {
                    run(before, v);
                    if v[*a] < v[*b] { break }
                    run(after, v);
                },
                Step::Continue([a, b], [before, after]) => for _ in 0..2 {
                    run(before, v);
                    if v[*a] < v[*b] { continue }
                    run(after, v);
                },
                Step::BreakOuter([a, b], [before, after]) => 'outer: for _ in 0..2 {
                    for _ in 0..2 {
                        run(before, v);
                        if v[*a] < v[*b] { break 'outer }
                    }
                    run(after, v);
                },
                Step::Return([a, b], [before, after]) => {
                    run(before, v);
                    if v[*a] < v[*b] { return }
                    run(after, v);
                }
                Step::HostReturn(returns, [before, after]) => {
                    run(before, v);
                    if *returns { return }
                    run(after, v);
                }
            }
        }
    };
}

mod plain {
    use super::*;

    type Real = f32;

    fn bump(values: &mut [f32]) {
        values.iter_mut().for_each(|value| *value += 1.0);
    }

    runner!();
}

mod staged {
    use super::*;

    type Real = Scalar<f32>;

    fn bump(values: &mut [Real]) {
        let (opcode, zero) = ("wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32", scalar(0u64));
        // SAFETY: It is only traced.
        unsafe { ptx!(opcode, values, zero, zero, 1, 1, 1) }
    }

    runner!(#[device]);
}

#[derive(Staged)]
struct Program(&'static [Step]);

#[kernel(threads = 128)]
unsafe fn subject(memory: &Memory<f32>, program: Program) {
    let mut values = std::array::from_fn(|at| memory.as_ptr().read(at));
    staged::run(program.0, &mut values);
    for (at, value) in values.into_iter().enumerate() {
        memory.as_ptr().write(at, value);
    }
}

fn trace(steps: &'static [Step]) -> warptile_simt::Module {
    // SAFETY: It is only traced.
    unsafe { subject(&mut vector(), Program(steps)) }.grid([1; 3]).trace_threads().unwrap()
}

/// Holds every number as an `f32`, and a pointer as a place in `memory`.
struct Evaluator {
    vars: Vec<f32>,
    memory: [f32; VALUES],
}

impl Evaluator {
    fn run(kernel: &Kernel, memory: [f32; VALUES]) -> [f32; VALUES] {
        let mut evaluator = Evaluator { vars: vec![f32::NAN; 1 << 14], memory };
        evaluator.vars[kernel.params()[0].index()] = 0.0;
        evaluator.block(kernel.body());
        evaluator.memory
    }

    fn get(&self, operand: impl Into<Operand>) -> f32 {
        match operand.into() {
            Operand::Var(var) => self.vars[var.index()],
            Operand::Const(_, bits) => bits as f32,
        }
    }

    /// Gives the jump that ended it, if one did.
    fn block<'a>(&mut self, block: &'a [Statement]) -> Option<&'a Action> {
        for Statement { action, .. } in block {
            match action {
                Action::Declare(vars) => {
                    vars.iter().for_each(|it| self.vars[it.index()] = f32::NAN)
                }
                Action::Let { var, op, operands } => {
                    let [a, b] = [0, operands.len() - 1].map(|at| self.get(operands[at]));
                    self.vars[var.index()] = match op {
                        Op::Copy | Op::Aligned => a,
                        Op::Add | Op::Offset => a + b,
                        Op::Eq => (a == b).into(),
                        Op::Lt => (a < b).into(),
                        Op::Ge => (a >= b).into(),
                        _ => panic!("{action:?}"),
                    };
                }
                Action::Set { var, value } => self.vars[var.index()] = self.get(*value),
                Action::Load { vars, pointer } => {
                    self.vars[vars[0].index()] = self.memory[self.get(*pointer) as usize];
                }
                Action::Store { pointer, values } => {
                    self.memory[self.get(*pointer) as usize] = self.get(values[0]);
                }
                Action::Ptx(_) => {
                    action.assigns().iter().for_each(|it| self.vars[it.index()] += 1.0)
                }
                Action::If { condition, then, otherwise } => {
                    let arm = if self.get(*condition) == 1.0 { then } else { otherwise };
                    if let Some(jump) = self.block(arm) {
                        return Some(jump);
                    }
                }
                Action::For { body, .. } => (0..2).for_each(|_| _ = self.block(body)),
                Action::Loop { body, .. } => {
                    while !matches!(self.block(body), Some(Action::Break)) {}
                }
                jump => return Some(jump),
            }
        }
        None
    }
}

#[test]
fn random_programs_compute_what_rust_does() {
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let steps = random_steps(&mut rng, 3).leak();
        let module = trace(steps);
        for _ in 0..4 {
            let start = std::array::from_fn(|_| rng.i16(..).into());
            let mut expected = start;
            plain::run(steps, &mut expected);
            assert_eq!(Evaluator::run(&module.kernels()[0], start), expected, "{seed}: {module:#}");
        }
    }
}

/// A copy between two of these instructions would make the assembler serialise them.
#[test]
fn accumulators_stay_in_their_registers() {
    let bumps = || vec![Step::Bump(0), Step::HostReturn(false, [vec![Step::Bump(0)], vec![]])];
    let inner = Step::Continue([4, 5], [vec![], vec![]]);
    let nested = vec![Step::For(5, vec![inner, Step::For(5, bumps())]), Step::Bump(0)];
    let text = format!("{:#}", trace(nested.leak()));
    let sums = text.lines().filter_map(|line| line.split_once('{')?.1.split_once('}'));
    let sums = Vec::from_iter(sums.map(|(sums, _)| sums));
    assert_eq!(sums, [sums[0]; 3], "{text}");
}

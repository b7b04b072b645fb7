//! Random kernels store the same values before and after the passes.

use std::fmt::Write;

use fastrand::Rng;
use warptile_simt::{Module, Pass, Scalar};

use crate::evaluate::Thread;

/// The elements of the output, and of the thread's array.
const LENGTH: usize = 8;

struct Generator {
    rng: Rng,
    ty: Scalar,
    text: String,
    /// The variables in scope, each with whether it may be assigned.
    vars: Vec<(String, bool)>,
    names: usize,
}

impl Generator {
    fn constant(&mut self, least: i32, most: i32) -> String {
        let value = self.rng.i32(least..=most);
        format!("{}_{}", if self.ty.is_signed() { value } else { value.abs() }, self.ty)
    }

    fn operand(&mut self) -> String {
        // Few choices make repeated expressions likely.
        match self.rng.u8(..4) {
            0 => self.constant(-1, 2),
            1 => self.vars[self.vars.len() - 1].0.clone(),
            _ => self.rng.choice(&self.vars).unwrap().0.clone(),
        }
    }

    fn line(&mut self, line: String) {
        writeln!(self.text, "{line}").unwrap();
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("%x{}", self.names)
    }

    fn define(&mut self, ty: &str, value: String) -> String {
        let name = self.name();
        self.line(format!("let {name}: {ty} = {value}"));
        name
    }

    fn number(&mut self, value: String) {
        let name = self.define(self.ty.name(), value);
        self.vars.push((name, self.rng.u8(..3) == 0));
    }

    /// An operand from 0 to 7.
    fn small(&mut self) -> String {
        if self.rng.u8(..3) > 0 {
            return self.constant(0, LENGTH as i32 - 1);
        }
        let value = format!("and {}, 7_{}", self.operand(), self.ty);
        self.define(self.ty.name(), value)
    }

    fn block(&mut self, head: String, own: Option<String>, depth: u32, in_loop: bool) {
        let outer = self.vars.len();
        self.line(head);
        self.vars.extend(own.map(|name| (name, false)));
        (0..self.rng.u8(1..7)).for_each(|_| self.statement(depth + 1, in_loop));
        self.vars.truncate(outer);
    }

    fn statement(&mut self, depth: u32, in_loop: bool) {
        let (ty, a, b) = (self.ty, self.operand(), self.operand());
        match self.rng.u8(..if depth < 3 { 14 } else { 10 }) {
            0..=2 => {
                let op =
                    self.rng.choice(["add", "sub", "mul", "and", "or", "xor", "min", "mul_high"]);
                self.number(format!("{} {a}, {b}", op.unwrap()));
            }
            3 => {
                let divisor =
                    if self.rng.bool() { self.constant(-1000, -2) } else { self.constant(1, 17) };
                let op = if self.rng.bool() { "div" } else { "rem" };
                self.number(format!("{op} {a}, {divisor}"));
            }
            4 => self.number(format!("copy {a}")),
            5 => {
                let assignable = Vec::from_iter(self.vars.iter().filter(|(_, is)| *is).cloned());
                self.rng
                    .choice(assignable)
                    .into_iter()
                    .for_each(|(var, _)| self.line(format!("set {var} = {a}")));
            }
            6 | 7 => {
                let (space, base) =
                    if self.rng.bool() { ("global", "%out") } else { ("local", "%array") };
                let index = self.small();
                let pointer =
                    self.define(&format!("{space}<{ty}>"), format!("offset {base}, {index}"));
                self.number(format!("load {pointer}"));
                let mixed = format!("add {}, {a}", self.vars[self.vars.len() - 1].0);
                let mixed = self.define(ty.name(), mixed);
                self.line(format!("store {pointer}, {mixed}"));
            }
            8 => {
                let name = self.name();
                self.line(format!("let {name}: {ty}\nset {name} = {a}"));
                self.vars.push((name, self.rng.bool()));
            }
            9 if in_loop => {
                let condition = self.define("bool", format!("lt {a}, {b}"));
                let jump =
                    self.rng.choice(["break", "continue", "break", "continue", "return"]).unwrap();
                self.line(format!("if {condition} {{\n{jump}\n}}"));
            }
            9 => {}
            10 => {
                let condition = self.define("bool", format!("le {a}, {b}"));
                self.block(format!("if {condition} {{"), None, depth, in_loop);
                self.block("} else {".to_owned(), None, depth, in_loop);
                self.line("}".to_owned());
            }
            11 => {
                let (count, factor) =
                    (self.define("u32", "copy 0_u32".to_owned()), self.rng.u8(1..4));
                let (next, done) = (self.name(), self.name());
                let head = format!(
                    "loop unroll({factor}) {{\nlet {next}: u32 = add {count}, 1_u32\nset {count} = {next}
                     let {done}: bool = gt {next}, 4_u32\nif {done} {{\nbreak\n}}"
                );
                self.block(head, None, depth, true);
                self.line("}".to_owned());
            }
            _ => {
                let (start, end, index) = (self.constant(-1, 2), self.small(), self.name());
                let kind = match self.rng.u8(..5) {
                    0 => String::new(),
                    1 if !end.starts_with('%') => "unrolled".to_owned(),
                    factor => format!("unroll({factor})"),
                };
                self.block(
                    format!("for {index}: {ty} in {start} to {end} {kind} {{"),
                    Some(index),
                    depth,
                    true,
                );
                self.line("}".to_owned());
            }
        }
    }
}

fn generate(seed: u64) -> String {
    let ty = [Scalar::I32, Scalar::U32, Scalar::I64, Scalar::U64][seed as usize % 4];
    let vars = ["%a", "%b"].map(|name| (name.to_owned(), false)).to_vec();
    let text = format!(
        "simt 2\nkernel k(%out: global<{ty}>, %a: {ty}, %b: {ty}) {{
         let %array: local<{ty}> = registers {LENGTH}_u32, 8_u32
         for %i in 0_u32 to {LENGTH}_u32 unrolled {{\nlet %p: local<{ty}> = offset %array, %i\nstore %p, %b\n}}\n"
    );
    let mut generator = Generator { rng: Rng::with_seed(seed), ty, text, vars, names: 0 };
    (0..10).for_each(|_| generator.statement(0, false));
    let last = generator.vars.pop().unwrap().0;
    generator.text + &format!("store %out, {last}\n}}\n")
}

#[test]
fn passes_keep_what_a_kernel_stores() {
    let (passes, target) =
        ([Pass::LOWERING, Pass::OPTIMIZATION].concat(), "sm_80".parse().unwrap());
    let seeds = if std::env::var_os("WARPTILE_TEST_FULL").is_some_and(|value| value == "1") {
        10_000
    } else {
        400
    };
    for seed in 0..seeds {
        let (text, mut rng) = (generate(seed), Rng::with_seed(seed));
        let before = Module::parse("k.simt", &text).unwrap();
        let after =
            before.after(&passes, target).unwrap_or_else(|faults| panic!("{faults}\n{text}"));
        let ty = before.kernels()[0].type_of(before.kernels()[0].params()[1]).carrier();
        for reach in [3, 100, i64::MAX] {
            let [a, b] = [(); 2].map(|()| ty.wrap(rng.i64(-reach..reach).into()).into());
            let [expected, found] = [&before, &after].map(|module| {
                let mut thread = Thread::new(&module.kernels()[0]);
                thread.memory = vec![1; LENGTH * 8];
                thread.run(&[0, a, b]);
                thread.memory
            });
            assert_eq!(found, expected, "seed {seed}, with {a} and {b}:\n{text}\n{after:#}");
        }
        warptile_ptx::check("k.ptx", before.ptx(target).unwrap().text()).unwrap();
    }
}

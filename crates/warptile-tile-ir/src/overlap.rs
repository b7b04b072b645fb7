//! Whether a kernel may start before the one ahead of it has finished.
//!
//! Source order means nothing in Tile IR: an access comes after `gdc_wait_tko` only if its token
//! does on every path. Two walks over the kernel's data flow, each linear, find the accesses whose
//! token may not, and the memory that they may reach.

use warptile_target::{EarlyAccess, Overlap};

use crate::{Block, ElementType, Inst, Interner, Kernel, Module, Op, Type, Value};

impl Module {
    /// What `kernel`, which is one of this module's, does before it waits.
    pub fn overlap(&self, kernel: &Kernel) -> Overlap {
        let nodes = vec![Node::default(); kernel.value_count()];
        let (constants, accesses, waits) = Default::default();
        let mut flow = Flow { module: self, kernel, constants, nodes, accesses, waits };
        for global in self.globals().iter().filter(|global| global.constant) {
            flow.constants.intern(&global.name);
        }
        for (number, param) in kernel.body().args.iter().enumerate() {
            flow.nodes[param.index()].origin = Some(Origin::Param(number));
        }
        flow.block(kernel.body(), &Exits::default());
        let (is_early, mut seen) = (flow.early_tokens(), vec![false; kernel.value_count()]);
        let mut early = Vec::new();
        for (inst, token, address) in &flow.accesses {
            let mut open = vec![*address];
            open.retain(|_| token.is_none_or(|token| is_early[token.index()]));
            while let Some(value) = open.pop() {
                if std::mem::replace(&mut seen[value.index()], true) {
                    continue;
                }
                let Node { sources, origin, .. } = &flow.nodes[value.index()];
                open.extend(sources);
                early.extend(origin.map(|origin| {
                    let param =
                        if let Origin::Param(number) = origin { Some(number) } else { None };
                    EarlyAccess::new(inst.op.info().name, param, self.locate(inst.span))
                }));
            }
        }
        Overlap::new(flow.waits, early, self.locate(kernel.span()))
    }
}

#[derive(Clone, Copy)]
enum Origin {
    Param(usize),
    Unknown,
}

/// A token, a pointer or a view, and those of its kind that it is made from.
#[derive(Clone, Default)]
struct Node {
    sources: Vec<Value>,
    /// Whether it is any one of its sources, and not all of them together.
    is_choice: bool,
    is_wait: bool,
    /// For an address that has no source. The kernel's own memory, and constants, have none.
    origin: Option<Origin>,
}

/// The values that each terminator hands its own to.
#[derive(Clone, Default)]
struct Exits<'a> {
    yielded: Vec<Value>,
    continued: &'a [Value],
    broken: &'a [Value],
}

#[derive(PartialEq)]
enum Kind {
    Token,
    Address,
    Data,
}

struct Flow<'a> {
    module: &'a Module,
    kernel: &'a Kernel,
    /// The names of the constant globals.
    constants: Interner<&'a str>,
    nodes: Vec<Node>,
    /// Each access, with its token and its pointers or view.
    accesses: Vec<(&'a Inst, Option<Value>, Value)>,
    waits: bool,
}

impl<'a> Flow<'a> {
    fn kind(&self, value: Value) -> Kind {
        match self.module.ty(self.kernel.type_of(value)) {
            Type::Token => Kind::Token,
            Type::Tile(tile) if matches!(tile.element, ElementType::Scalar(_)) => Kind::Data,
            _ => Kind::Address,
        }
    }

    fn choose(&mut self, from: &[Value], to: &[Value]) {
        for (from, to) in from.iter().zip(to) {
            let node = &mut self.nodes[to.index()];
            node.sources.push(*from);
            node.is_choice = true;
        }
    }

    fn block(&mut self, block: &'a Block, exits: &Exits<'_>) {
        for inst in &block.ops {
            let results: Vec<Value> = inst.results.iter().collect();
            match &inst.op {
                Op::Yield { values } => self.choose(values, &exits.yielded),
                Op::Continue { values } => self.choose(values, exits.continued),
                Op::Break { values } => self.choose(values, exits.broken),
                Op::If { then_block, else_block, .. } => {
                    let exits = Exits { yielded: results, ..*exits };
                    self.block(then_block, &exits);
                    self.block(else_block, &exits);
                }
                Op::For { initial, body, .. } => {
                    let continued = &body.args[1..];
                    self.choose(initial, continued);
                    self.choose(continued, &results);
                    self.block(body, &Exits { continued, ..Exits::default() });
                }
                Op::Loop { initial, body } => {
                    self.choose(initial, &body.args);
                    let (continued, broken) = (&body.args[..], &results[..]);
                    self.block(body, &Exits { continued, broken, ..Exits::default() });
                }
                Op::Reduce { body, .. } | Op::Scan { body, .. } => {
                    for value in body.args.iter().chain(&results) {
                        self.nodes[value.index()].origin = Some(Origin::Unknown);
                    }
                    self.block(body, &Exits::default());
                }
                Op::Select { if_true, if_false, .. } => {
                    self.choose(&[*if_true], &results);
                    self.choose(&[*if_false], &results);
                }
                _ => self.plain(inst, &results),
            }
        }
    }

    fn plain(&mut self, inst: &'a Inst, results: &[Value]) {
        let (mut tokens, mut addresses) = (Vec::new(), Vec::new());
        inst.op.for_each_operand(|operand| match self.kind(operand) {
            Kind::Token => tokens.push(operand),
            Kind::Address => addresses.push(operand),
            Kind::Data => {}
        });
        let is_wait = matches!(inst.op, Op::GdcWaitTko { .. });
        self.waits |= is_wait;
        // Whatever else takes an address and gives a token reaches memory.
        let is_access = match inst.op {
            Op::PrintTko { .. } => false,
            Op::LoadViewMasked { .. } => true,
            _ => results.iter().any(|result| self.kind(*result) == Kind::Token),
        };
        if is_access {
            let token = tokens.first().copied();
            self.accesses.extend(addresses.drain(..).map(|address| (inst, token, address)));
        }
        let is_private = match &inst.op {
            Op::Alloca { .. } => true,
            Op::GetGlobal { name } => self.constants.number_of(&&**name).is_some(),
            _ => false,
        };
        for result in results {
            self.nodes[result.index()] = match self.kind(*result) {
                Kind::Token => Node { sources: tokens.clone(), is_wait, ..Node::default() },
                Kind::Address => Node {
                    sources: addresses.clone(),
                    origin: (addresses.is_empty() && !is_private).then_some(Origin::Unknown),
                    ..Node::default()
                },
                Kind::Data => continue,
            };
        }
    }

    /// For each token, whether some path leads to it that passes no wait.
    fn early_tokens(&self) -> Vec<bool> {
        let mut users = vec![Vec::new(); self.nodes.len()];
        // How many more of its sources must be early before it is.
        let mut missing = Vec::with_capacity(self.nodes.len());
        for (index, node) in self.nodes.iter().enumerate() {
            node.sources.iter().for_each(|source| users[source.index()].push(index));
            missing.push(match node {
                Node { is_wait: true, .. } => usize::MAX,
                Node { is_choice: true, .. } => 1,
                Node { sources, .. } => sources.len(),
            });
        }
        let mut open: Vec<usize> = (0..missing.len()).filter(|at| missing[*at] == 0).collect();
        while let Some(early) = open.pop() {
            for user in users[early].iter().copied() {
                if missing[user] == 1 {
                    open.push(user);
                }
                missing[user] = missing[user].saturating_sub(1);
            }
        }
        missing.into_iter().map(|missing| missing == 0).collect()
    }
}

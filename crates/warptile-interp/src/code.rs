//! What is worked out about a kernel before it runs.

use warptile_tile_ir::{Block, Inst, Kernel, MemoryOrder, Module, Op, ScalarType, Type, Value};

/// How many elements an operation handles for one step of the budget.
const ELEMENTS_PER_STEP: usize = 32;

/// The bytes that stand for one byte of an `alloca`: itself, its mark and its history.
const BYTES_PER_ALLOCA_BYTE: u64 = 9;

pub(crate) struct Region<'a> {
    pub args: &'a [Value],
    pub steps: Vec<Step<'a>>,
}

pub(crate) struct Step<'a> {
    pub inst: &'a Inst,
    pub operands: Vec<Value>,
    pub results: Vec<Value>,
    /// The types of the first three operands, with the last in place of any that it lacks, and of
    /// the first result. What is no number counts as an i64.
    pub types: [ScalarType; 4],
    pub regions: Vec<Region<'a>>,
    /// The tiles that nothing needs after this step.
    pub dying: Vec<Value>,
    /// What it takes from the step budget.
    pub cost: u64,
    pub is_in_loop: bool,
    pub is_atomic: bool,
}

pub(crate) struct Code<'a> {
    pub body: Region<'a>,
    /// The most bytes that one block's tiles and allocas take at a time.
    pub peak_bytes: u64,
    /// For each parameter, whether the kernel may write through it. Only such memory can race.
    pub is_written: Vec<bool>,
    /// Whether anything acquires, without which no block is ordered after another.
    pub acquires: bool,
}

/// Where an address may have come from.
#[derive(Clone, Copy, PartialEq)]
enum Root {
    /// It is no address, or that of an alloca or a global.
    None,
    Parameter(usize),
    Unknown,
}

struct Planner<'a> {
    module: &'a Module,
    kernel: &'a Kernel,
    roots: Vec<Root>,
    /// For each value, the depth of its region and the last step there that needs it.
    last_use: Vec<(usize, usize)>,
    /// The number of the step that is being planned at each depth.
    path: Vec<usize>,
    is_written: Vec<bool>,
    acquires: bool,
}

impl<'a> Code<'a> {
    pub fn new(module: &'a Module, kernel: &'a Kernel) -> Code<'a> {
        let mut planner = Planner {
            module,
            kernel,
            roots: vec![Root::None; kernel.value_count()],
            last_use: vec![(0, 0); kernel.value_count()],
            path: Vec::new(),
            is_written: vec![false; kernel.body().args.len()],
            acquires: false,
        };
        let body = planner.region(kernel.body(), false);
        let peak_bytes = planner.peak(&body, &mut 0);
        Code { body, peak_bytes, is_written: planner.is_written, acquires: planner.acquires }
    }
}

impl<'a> Planner<'a> {
    fn ty(&self, value: Value) -> &'a Type {
        self.module.ty(self.kernel.type_of(value))
    }

    fn elements(&self, value: Value) -> usize {
        self.ty(value).as_tile().map_or(0, |tile| tile.elements())
    }

    fn define(&mut self, value: Value, root: Root) {
        let ty = self.ty(value);
        if *ty != Type::Token && ty.as_tile().is_none_or(|tile| tile.scalar().is_none()) {
            self.roots[value.index()] = root;
        }
        let depth = self.path.len() - 1;
        self.last_use[value.index()] = (depth, self.path[depth]);
    }

    fn region(&mut self, block: &'a Block, is_in_loop: bool) -> Region<'a> {
        let depth = self.path.len();
        self.path.push(0);
        for (nth, arg) in block.args.iter().enumerate() {
            self.define(*arg, if depth == 0 { Root::Parameter(nth) } else { Root::Unknown });
        }
        let mut steps = Vec::with_capacity(block.ops.len());
        for inst in &block.ops {
            self.path[depth] = steps.len();
            let (mut step, blocks) = self.step(inst, is_in_loop);
            let repeats = is_in_loop || matches!(inst.op, Op::Loop { .. } | Op::For { .. });
            for block in blocks {
                step.regions.push(self.region(block, repeats));
            }
            steps.push(step);
        }
        self.path.pop();
        // Arguments stay, so that one pass of a loop can be compared with the next.
        for value in block.ops.iter().flat_map(|inst| inst.results.iter()) {
            let last = self.last_use[value.index()].1;
            if self.elements(value) > 1 && last + 1 < steps.len() {
                steps[last].dying.push(value);
            }
        }
        Region { args: &block.args, steps }
    }

    /// Apart from [`region`](Self::region), so that deep nesting takes little stack.
    #[inline(never)]
    fn step(&mut self, inst: &'a Inst, is_in_loop: bool) -> (Step<'a>, Vec<&'a Block>) {
        let (mut operands, mut blocks) = (Vec::new(), Vec::new());
        inst.op.for_each_operand(|operand| operands.push(operand));
        inst.op.for_each_region(|block| blocks.push(block));
        let is_opaque = !blocks.is_empty() || matches!(inst.op, Op::IntToPtr { .. });
        let mut root = if is_opaque { Root::Unknown } else { Root::None };
        for operand in &operands {
            let (depth, last) = &mut self.last_use[operand.index()];
            *last = self.path[*depth];
            root = match (root, self.roots[operand.index()]) {
                (only, Root::None) | (Root::None, only) => only,
                (one, other) if one == other => one,
                _ => Root::Unknown,
            };
        }
        inst.results.iter().for_each(|result| self.define(result, root));

        let (order, writes) = match inst.op {
            Op::LoadPtrTko { order, .. } | Op::LoadViewTko { order, .. } => (Some(order), false),
            Op::LoadViewMasked { .. } => (Some(MemoryOrder::Weak), false),
            Op::StorePtrTko { order, .. }
            | Op::StoreViewTko { order, .. }
            | Op::AtomicCasTko { order, .. }
            | Op::AtomicRmwTko { order, .. }
            | Op::AtomicRedViewTko { order, .. } => (Some(order), true),
            _ => (None, false),
        };
        match root {
            // The distance between two buffers can become an offset.
            _ if matches!(inst.op, Op::PtrToInt { .. }) => self.is_written.fill(true),
            Root::Unknown if writes => self.is_written.fill(true),
            Root::Parameter(nth) if writes => self.is_written[nth] = true,
            _ => {}
        }
        self.acquires |= matches!(order, Some(MemoryOrder::Acquire | MemoryOrder::AcqRel));

        let values = operands.iter().copied().chain(inst.results.iter());
        let largest = values.map(|value| self.elements(value)).max().unwrap_or(0);
        let is_atomic = order.is_some_and(|order| order != MemoryOrder::Weak);
        let fixed = order.map_or(2, |_| if is_atomic { 64 } else { 16 });
        let cost = fixed + (largest / ELEMENTS_PER_STEP) as u64;
        let (regions, dying) = Default::default();
        let results = Vec::from_iter(inst.results.iter());
        let operand = |nth| operands.get(nth).or(operands.last());
        let types = [operand(0), operand(1), operand(2), results.first()].map(|value| {
            value.and_then(|value| self.ty(*value).as_tile()?.scalar()).unwrap_or(ScalarType::I64)
        });
        (
            Step { inst, operands, results, types, regions, dying, cost, is_in_loop, is_atomic },
            blocks,
        )
    }

    /// The most bytes held during `region`, given the `held` bytes at its start.
    fn peak(&self, region: &Region, held: &mut u64) -> u64 {
        let bytes = |value: Value| (self.elements(value) * size_of::<u64>()) as u64;
        *held = held.saturating_add(region.args.iter().copied().map(bytes).sum());
        let mut peak = *held;
        for step in &region.steps {
            *held = held.saturating_add(step.inst.results.iter().map(bytes).sum());
            if let Op::Alloca { count, .. } = step.inst.op {
                let pointee = crate::memory::pointee(self.ty(step.inst.results.at(0)));
                let size = BYTES_PER_ALLOCA_BYTE * pointee.bytes() as u64;
                *held = held.saturating_add(size.saturating_mul(count as u64));
            }
            for inner in &step.regions {
                peak = peak.max(self.peak(inner, held));
            }
            peak = peak.max(*held);
            *held -= step.dying.iter().copied().map(bytes).sum::<u64>();
        }
        peak
    }
}

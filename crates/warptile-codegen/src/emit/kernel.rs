//! A whole kernel: its parameters, its memory, and the branch that gives each warp its role.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use warptile_dtype::ScalarType;
use warptile_simt::{
    Action, Block, Bounds, Builder, Global, Id, Op, PtxOperand, Scalar, Space, Type, Var,
};
use warptile_target::Located;
use warptile_tile_ir as tile;

use super::Emitter;
use super::arrays::{Array, Arrays};
use super::grid::special;
use super::ring::Memory;
use crate::ir::{PerNode, Value};
use crate::layout::LANE_BITS;
use crate::plan::resources::Budget;
use crate::plan::schedule::Sequence;
use crate::plan::{Plan, Role};
use crate::scalar::{Code, Elem, Word, ZERO, carrier};
use crate::{Choice, Convention, Error, Faults, Kernel, Launch, Lowered, Remark, Target};

/// The most elements of one tile that a thread may hold.
const MAX_ELEMENTS: usize = 1 << 12;
/// The most static shared memory that a portable target takes.
const STATIC_BYTES: u32 = 48 << 10;

/// What both roles share.
pub struct Setup {
    pub name: String,
    pub parameters: Vec<Elem>,
    pub grid: [Word; 3],
    pub maps: Vec<Var>,
    pub globals: Vec<Word>,
    /// The thread's number in its block.
    pub thread: Word,
    /// The warp's number, in a form that the assembler knows to be the same in all its threads.
    pub warp: Word,
    /// The index bits along which each tile does not change.
    pub steady: PerNode<u32>,
    pub arrays: Arrays,
    /// Where the warps put the boxes that TMA stores.
    pub staging: Array,
    pub rings: Vec<Memory>,
    /// The rings whose buffers are used a trip late.
    pub lagging: Vec<usize>,
    pub remarks: Vec<Remark>,
    tables: FxHashMap<Value, Arc<Global>>,
}

/// The bytes of `elements`, of which each has `bits`.
fn bytes_of(bits: u32, elements: impl Iterator<Item = u64>) -> Vec<u8> {
    let bytes: Vec<u8> = elements
        .flat_map(|element| element.to_le_bytes().into_iter().take(bits.div_ceil(8) as usize))
        .collect();
    if bits == 4 {
        bytes.chunks(2).map(|pair| pair[0] | pair.get(1).unwrap_or(&0) << 4).collect()
    } else {
        bytes
    }
}

pub fn address_of(code: &mut Code, global: Arc<Global>) -> Word {
    let var = code.ir.variable(Type::Pointer(Space::Global, Scalar::U8));
    code.ir.push(Action::Global { var, global });
    code.bitcast(var.into(), Scalar::U64)
}

fn global(module: &tile::Module, global: &tile::Global) -> Global {
    let tile = module.ty(global.ty).as_tile().expect("the verifier required a tile");
    let (ty, count) =
        (tile.scalar().unwrap_or(ScalarType::I64), tile.shape.iter().product::<usize>());
    let filled = if global.elements.iter().all(|element| *element == 0) { 0 } else { count };
    let bits = if ty.bits() == 4 { 4 } else { 8 * ty.bytes() as u32 };
    Global {
        name: global.name.to_string(),
        size: (count as u64 * u64::from(bits)).div_ceil(8),
        align: global.alignment.max(ty.bytes() as u64),
        initial: bytes_of(bits, global.elements.iter().copied().cycle().take(filled)),
    }
}

impl Setup {
    fn new(module: &tile::Module, name: &str, plan: &Plan, code: &mut Code) -> Setup {
        let parameter = |ty: &ScalarType| {
            let narrow = [(4, Scalar::U8), (8, Scalar::U8), (16, Scalar::U16)]
                .into_iter()
                .find(|(bits, _)| *bits == ty.bits());
            let var = code.ir.param(narrow.map_or(carrier(*ty), |(_, own)| own));
            Elem::from(code.resize(var.into(), carrier(*ty)))
        };
        let parameters = plan.kernel.graph.parameters.iter().map(parameter).collect();
        let grid = [Id::BlocksX, Id::BlocksY, Id::BlocksZ].map(|id| {
            if plan.schedule.is_persistent {
                code.ir.param(Scalar::U32).into()
            } else {
                special(code, id)
            }
        });
        let maps = plan.maps.iter().map(|_| code.ir.param(Type::TensorMap)).collect();
        let globals = module
            .globals()
            .iter()
            .map(|own| address_of(code, global(module, own).into()))
            .collect();
        let thread = special(code, Id::ThreadX);
        let mut warp = code.binary(Op::Shr, thread, LANE_BITS as u32);
        if !plan.products.is_empty() {
            warp = code.shuffle("idx", warp, ZERO);
        }
        let steady =
            PerNode(plan.kernel.facts.0.iter().map(|facts| facts.constant_bits()).collect());
        let (mut arrays, remarks, tables): (Arrays, _, _) = Default::default();
        let rings = plan.pipeline.rings.iter().map(|_| Memory::new(code, &mut arrays)).collect();
        Setup {
            lagging: Vec::new(),
            staging: arrays.add(code, 0, 128),
            name: name.to_owned(),
            parameters,
            grid,
            maps,
            globals,
            thread,
            warp,
            steady,
            arrays,
            rings,
            remarks,
            tables,
        }
    }

    /// The address of a constant tile's elements.
    pub fn table(
        &mut self,
        code: &mut Code,
        value: Value,
        ty: ScalarType,
        elements: &[u64],
    ) -> Word {
        let global = self.tables.entry(value).or_insert_with(|| {
            let initial = bytes_of(8 * ty.bytes() as u32, elements.iter().copied());
            let name = format!("{}_table_{}", self.name, value.0);
            Global { name, size: initial.len() as u64, align: 16, initial }.into()
        });
        address_of(code, global.clone())
    }

    fn role(&mut self, plan: &Plan, role: &Role, code: &mut Code) -> Block {
        code.block(|code| Emitter::new(plan, role, code, self).run())
    }

    /// Sets the rings up, and sends each warp to its role.
    fn specialise(
        &mut self,
        plan: &Plan,
        budget: &Budget,
        code: &mut Code,
        [consumer, producer]: [Block; 2],
    ) {
        let is_first = code.test(Op::Eq, self.thread, ZERO);
        for ((memory, ring), count) in
            self.rings.iter().zip(&plan.pipeline.rings).zip(&budget.stages)
        {
            memory.start(code, &self.arrays, plan, ring, *count, is_first);
        }
        for map in &self.maps {
            let address = code.address((*map).into(), 0);
            code.guarded(is_first, "prefetch.tensormap", vec![address]);
        }
        if !self.maps.is_empty() {
            code.emit("fence.proxy.async.shared::cta", Vec::new());
        }
        code.emit("bar.sync", vec![0.into()]);

        let trade = |code: &mut Code, way: &str, place: usize| {
            if let Some(registers) = budget.traded {
                code.emit(
                    &format!("setmaxnreg.{way}.sync.aligned.u32"),
                    vec![registers[place].into()],
                );
            }
        };
        let consumers = 1u32 << (plan.consumer.thread_bits - LANE_BITS);
        let then = code.block(|code| {
            trade(code, "inc", 0);
            code.ir.append(consumer);
        });
        let otherwise = code.block(|code| {
            trade(code, "dec", 1);
            if plan.producer.as_ref().is_some_and(|role| role.thread_bits > 0) {
                return code.ir.append(producer);
            }
            let is_first_warp = code.test(Op::Eq, self.warp, consumers);
            code.when(is_first_warp, |code| {
                let is_elected = code.declare(Scalar::Bool, 1)[0];
                let results = PtxOperand::pair(PtxOperand::Sink, code.register(is_elected));
                code.emit("elect.sync", vec![results, (-1).into()]);
                code.when(is_elected.into(), |code| code.ir.append(producer));
            });
        });
        let condition = code.test(Op::Lt, self.warp, consumers);
        code.ir.push(Action::If { condition, then, otherwise });
    }
}

/// The first tile that is too large for the threads that hold it.
fn check_sizes(plan: &Plan) -> Result<(), Located<Error>> {
    let graph = plan.kernel.graph;
    for role in [&plan.consumer].into_iter().chain(&plan.producer) {
        for value in graph.values().filter(|value| role.live[*value]) {
            let shared = (1usize << graph[value].bits) >> role.thread_bits;
            let elements = role.layouts[value].len().max(shared);
            if elements > MAX_ELEMENTS && plan.pipeline.load(value).is_none() {
                return Err(Located::new(
                    Error::TileTooLarge { elements, limit: MAX_ELEMENTS },
                    graph[value].span.clone(),
                ));
            }
        }
    }
    Ok(())
}

pub fn kernel(
    module: &tile::Module,
    kernel: &tile::Kernel,
    plan: &Plan,
) -> Result<Lowered, Faults> {
    check_sizes(plan)?;
    let (name, span, target) = (kernel.name(), module.locate(kernel.span()), plan.kernel.target);
    let mut code = Code::new(Builder::new(name), plan.kernel.arch());
    code.locate(&span);
    let mut setup = Setup::new(module, name, plan, &mut code);
    let consumer = setup.role(plan, &plan.consumer, &mut code);
    let producer = plan.producer.as_ref().map(|role| setup.role(plan, role, &mut code));
    Faults::check(std::mem::take(&mut code.faults))?;

    let most = target.arch().max_shared_bytes().unwrap_or(STATIC_BYTES);
    let (storage, limit) = match plan.kernel.options.convention {
        Convention::Planned => (Op::DynamicShared, most),
        _ if Target::portable(target.arch()) == Some(target) => (Op::Shared, STATIC_BYTES),
        _ => (Op::LargeShared, most),
    };
    let bytes = setup.arrays.bytes();
    let refusal = || Located::new(Error::TooMuchShared { bytes, limit, target }, span.clone());
    let other_bytes =
        u32::try_from(bytes).ok().filter(|bytes| *bytes <= limit).ok_or_else(refusal)?;
    let (mut bounds, mut choices) = (Bounds::default(), Vec::new());
    bounds.threads = Some([plan.threads(), 1, 1]);
    match producer {
        None => {
            setup.arrays.declare(&mut code, storage);
            code.ir.append(consumer);
            bounds.min_blocks = plan.has_many_loads().then_some(1);
        }
        Some(producer) => {
            let budget = plan.budget(other_bytes, limit, &setup.lagging).ok_or_else(refusal)?;
            choices.push(Choice::Residency {
                blocks: budget.occupancy,
                is_persistent: plan.schedule.is_persistent,
            });
            let is_sorted = matches!(plan.schedule.sequence, Sequence::LongestFirst { .. });
            choices.extend(is_sorted.then_some(Choice::LongestFirst));
            for ((memory, ring), stages) in
                setup.rings.iter().zip(&plan.pipeline.rings).zip(&budget.stages)
            {
                setup.arrays.grow(memory.buffers, ring.bytes * stages, ring.alignment);
                choices.push(Choice::Ring { stages: *stages, bytes: ring.bytes });
            }
            setup.arrays.declare(&mut code, storage);
            setup.specialise(plan, &budget, &mut code, [consumer, producer]);
            bounds.min_blocks = Some(budget.occupancy);
        }
    }
    code.ir.describe_kernel(bounds, span.clone());
    Faults::check(code.faults)?;
    let module = code.ir.finish().map_err(crate::error::from_threads)?;

    let warps = 1 << (plan.consumer.thread_bits - LANE_BITS);
    let (producers, shared_bytes) =
        ((plan.threads() >> LANE_BITS) - warps, setup.arrays.bytes() as u32);
    choices.insert(0, Choice::Block { warps, producers, shared_bytes });
    let mut remarks: Vec<Remark> = choices
        .into_iter()
        .map(|choice| Remark { span: span.clone(), choice, obstacle: None })
        .collect();
    setup
        .remarks
        .sort_by_key(|remark| remark.span.as_ref().map(|span| (span.line(), span.column())));
    // A first trip that stands before its loop repeats that loop's remarks.
    for remark in setup.remarks {
        let mut alike = remarks.iter().rev().take_while(|other| other.span == remark.span);
        if !alike.any(|other| *other == remark) {
            remarks.push(remark);
        }
    }
    let launch = Launch {
        threads: plan.threads(),
        shared_bytes: module.kernels()[0].dynamic_shared_bytes() as u32,
        persistent: bounds
            .min_blocks
            .filter(|_| plan.producer.is_some() && plan.schedule.is_persistent),
        tensor_maps: plan.maps.clone(),
    };
    Ok(Lowered { module, kernel: Kernel { name: name.to_owned(), launch, remarks } })
}

//! Which [`Op`] each instruction is. Operands are found by the names that the PTX table gives them.

use warptile_ptx::{
    DataType, Effects, Form, Layout, Opcode, Operand, Operation, ParameterKind, Scope, Semantics,
    Space, SymbolKind,
};

use super::operands::{Operands, window};
use super::*;
use crate::alu::{self, Int, Product, mask};
use crate::memory::{RANK_SHIFT, SHARED_WINDOW};
use crate::tensor_map::Field;
use crate::wmma::{Part, Wmma};

/// What an instruction does, and its inputs.
type Decoded = Option<(Op, Vec<Input>)>;

/// The families of modifiers that change what an instruction does in a way that is not simulated.
const UNSUPPORTED: [&str; 13] = [
    ".kind::",
    ".im2col",
    ".tile::",
    ".cta_group",
    ".override",
    ".mbarrier::report",
    ".ignore_oob",
    ".cp_mask",
    ".multicast::cluster::32b",
    ".phase_type::conditional",
    ".layout::v1",
    ".alloc_",
    ".swizzle_atomicity",
];

fn order(form: Form, default: Option<Scope>) -> Order {
    let semantics = form.get::<Semantics>();
    let scope = form.get().or(if semantics == Some(Semantics::Volatile) {
        Some(Scope::Sys)
    } else {
        default
    });
    let is_both = matches!(semantics, Some(Semantics::AcqRel | Semantics::Sc));
    let [acquires, releases] =
        [Semantics::Acquire, Semantics::Release].map(|one| is_both || semantics == Some(one));
    Order { scope, acquires, releases }
}

fn reduction(form: Form, flushes: bool) -> Option<Reduction> {
    let ty = form.get::<DataType>()?;
    Some(Reduction {
        function: alu::reduction(form.get()?, ty, flushes)?,
        bytes: ty.bits() as usize / 8,
    })
}

fn compute(body: impl Fn([u64; 5]) -> u64 + Send + Sync + 'static) -> Op {
    Op::Compute(vec![Box::new(body)], Dataflow::Mix)
}

impl Operands<'_, '_> {
    /// One instruction, or two for a barrier that arrives and then waits.
    pub fn decode(&mut self) -> Vec<Instr> {
        let form = self.instruction.form();
        let is_excluded = |word: &str| UNSUPPORTED.iter().any(|family| word.starts_with(family));
        let decoded = if form.modifiers().any(is_excluded) { None } else { self.op(form) };
        let (op, mut inputs) =
            decoded.unwrap_or_else(|| (Op::Unsupported(self.describe()), Vec::new()));
        let guard = self.instruction.guard().map(|guard| {
            let register = self.loader.registers[guard.predicate.index()];
            Input::from(if guard.when { Base::Register(register) } else { Base::Not(register) })
        });
        let mut outputs = if form.opcode() == Opcode::Call { Vec::new() } else { self.results() };
        if matches!(form.opcode(), Opcode::Addc | Opcode::Subc | Opcode::MadcHi | Opcode::MadcLo) {
            inputs.push(Base::Register(CARRY).into());
        }
        outputs.extend(form.has(".cc").then_some(Output { register: CARRY, mask: 1 }));
        outputs.extend(
            (form.opcode() == Opcode::Stackrestore)
                .then_some(Output { register: STACK_TOP, mask: u64::MAX }),
        );
        let instr =
            |op, inputs, outputs| Instr { op, guard, inputs, outputs, span: self.span.clone() };
        match (op, form.opcode()) {
            (op @ Op::BarrierArrive { waits: true, .. }, _) => {
                vec![
                    instr(op, inputs.clone(), Vec::new()),
                    instr(Op::BarrierWait(form.get()), inputs, outputs),
                ]
            }
            (op, Opcode::CpAsyncWaitAll) => vec![
                instr(Op::Commit(Group::Copy), Vec::new(), Vec::new()),
                instr(op, inputs, outputs),
            ],
            (op, _) => vec![instr(op, inputs, outputs)],
        }
    }

    /// Names an instruction that is not simulated, with any special register that it reads.
    fn describe(&self) -> String {
        let mut text = format!("`{}`", self.instruction.form().spelling());
        self.instruction.walk(&mut |operand| {
            if let Operand::Special(special) = operand {
                text += &format!(" of `{special}`");
            }
        });
        text
    }

    fn with(&mut self, op: Op, names: &[&str]) -> Decoded {
        Some((op, self.named(names)?))
    }

    fn op(&mut self, form: Form) -> Decoded {
        let families = [
            Self::control,
            Self::movement,
            Self::memory,
            Self::synchronization,
            Self::mbarrier,
            Self::copy,
            Self::matrix,
        ];
        families.into_iter().find_map(|family| family(self, form)).or_else(|| self.arithmetic(form))
    }

    fn arithmetic(&mut self, form: Form) -> Decoded {
        if !(form.effects() - Effects::CARRY).is_empty() {
            return None;
        }
        let operand = |nth: usize| match self.instruction.operands().get(nth) {
            Some(Operand::Inverted(inner)) => (Some(&**inner), true),
            other => (other, matches!(other, Some(Operand::Negated(_)))),
        };
        let selectors = [0, 1, 2].map(|nth| match operand(nth).0 {
            Some(Operand::Selected(_, selector)) => Some(selector.as_str()),
            _ => None,
        });
        let video = match form.opcode() {
            Opcode::Vmad => alu::multiply_add(form, selectors, [1, 2, 3].map(|nth| operand(nth).1)),
            _ => alu::video(form, selectors),
        };
        let (functions, flow) = (
            video.map(|only| vec![only]),
            match form.opcode() {
                Opcode::Selp => Dataflow::Select,
                Opcode::And => Dataflow::Absorb(0),
                Opcode::Or if form.has(".pred") => Dataflow::Absorb(1),
                Opcode::Or | Opcode::Bfi => Dataflow::Insert,
                _ => Dataflow::Mix,
            },
        );
        Some((Op::Compute(functions.or_else(|| alu::functions(form))?, flow), self.sources()?))
    }

    fn control(&mut self, form: Form) -> Decoded {
        use Opcode::*;
        let last = self.instruction.operands().last().and_then(|operand| operand.symbol());
        match form.opcode() {
            Bra | BrxIdx => {
                self.labels = match &self.loader.module.symbol(*last?).kind {
                    SymbolKind::BranchTargets(labels) => labels.clone(),
                    _ => vec![*last?],
                };
                self.with(Op::Branch(Vec::new()), &["index"])
            }
            Call => self.call(),
            Ret => self.with(Op::Return, &[]),
            Exit => self.with(Op::Exit, &[]),
            Trap | Brkpt => self.with(Op::Trap, &[]),
            Stacksave => Some((compute(|[top, ..]| top), vec![Base::Register(STACK_TOP).into()])),
            Stackrestore => self.with(compute(|[top, ..]| top), &["a"]),
            Alloca => self.with(Op::Alloca, &["size", "alignment"]),
            SetmaxnregDec | SetmaxnregInc => {
                Some((Op::Aligned(Aligned::SetRegisters), self.sources()?))
            }
            CreatepolicyCvt | CreatepolicyFractional | CreatepolicyRange => {
                self.with(compute(|_| 0), &[])
            }
            Griddepcontrol if form.has(".wait") => self.with(Op::WaitForProducer, &[]),
            Griddepcontrol => self.with(Op::LaunchDependents, &[]),
            Nanosleep => Some((Op::Sleep, self.sources()?)),
            Pmevent | PmeventMask | Discard => self.with(Op::Nop, &[]),
            _ if form.effects().contains(Effects::CACHE_HINT) => self.with(Op::Nop, &[]),
            _ => None,
        }
    }

    fn call(&mut self) -> Decoded {
        let operands = self.instruction.operands();
        let at = operands.iter().position(|operand| !matches!(operand, Operand::List(_)))?;
        let results = self.slots(operands[..at].first().map_or(&[], Operand::parts))?;
        let (args, mut callee) =
            (self.slots(operands.get(at + 1).map_or(&[], Operand::parts))?, Vec::new());
        self.flatten(&operands[at], ParameterKind::Constant, &mut callee)?;
        Some((Op::Call { args, results }, callee))
    }

    fn movement(&mut self, form: Form) -> Decoded {
        use warptile_ptx::StateSpace as Named;
        let space = match form.get() {
            Some(Named::SharedCta | Named::SharedCluster) => Space::Shared,
            Some(Named::Local) => Space::Local,
            Some(Named::Const) => Space::Const,
            Some(Named::Param | Named::ParamEntry) => Space::Param,
            _ => Space::Global,
        };
        let (start, offset) = (window(space), mask(RANK_SHIFT));
        let op = match form.opcode() {
            Opcode::Mov => return self.mov(form),
            Opcode::Cvta => compute(move |[address, ..]| address.wrapping_add(start)),
            Opcode::CvtaTo => compute(move |[address, ..]| address.wrapping_sub(start)),
            Opcode::Isspacep => Op::IsSpace(space, form.has(".shared::cluster")),
            Opcode::Mapa => {
                let start = if space == Space::Shared { 0 } else { SHARED_WINDOW };
                compute(move |[address, rank, ..]| {
                    start + ((rank & 0xff) << RANK_SHIFT | address & offset)
                })
            }
            Opcode::Getctarank => compute(|[address, ..]| address >> RANK_SHIFT & 0xff),
            _ => return None,
        };
        Some((op, self.sources()?))
    }

    /// A move cuts the same bits into as many parts as it has outputs.
    fn mov(&mut self, form: Form) -> Decoded {
        // ptxas accepts a vector of one register, and then moves only a part of it.
        let is_lone = |it: &Operand<_, _>| matches!(it, Operand::Vector(parts) if parts.len() == 1);
        if self.instruction.operands().iter().any(is_lone) {
            return None;
        }
        let (inputs, outputs) = (self.sources()?, self.results().len() as u32);
        let bits = form.get::<DataType>()?.bits() * form.number(".v#").unwrap_or(1);
        let (count, from, to) = (inputs.len(), bits / inputs.len() as u32, bits / outputs);
        let part = |nth: u32| -> alu::Function {
            if count as u32 == outputs {
                return Box::new(move |inputs| inputs[nth as usize]);
            }
            Box::new(move |inputs| {
                let whole = inputs[..count]
                    .iter()
                    .rfold(0, |all: u128, part| all << from | u128::from(part & mask(from)));
                (whole >> (nth * to)) as u64
            })
        };
        Some((Op::Compute((0..outputs).map(part).collect(), Dataflow::Move), inputs))
    }

    fn transfer(&mut self, form: Form, default: Option<Scope>) -> Option<Transfer> {
        let bytes = form.get::<DataType>()?.bits() as usize / 8;
        let count = form.number(".v#").unwrap_or(1) as usize * bytes.div_ceil(8);
        Some(Transfer {
            space: self.space(0),
            bytes: bytes.min(8),
            count,
            order: order(form, default),
            is_noncoherent: form.has(".nc"),
        })
    }

    fn memory(&mut self, form: Form) -> Decoded {
        match form.opcode() {
            Opcode::Ld | Opcode::Ldu => {
                let is_signed = Int::new(form.get()?).is_some_and(|int| int.is_signed);
                let transfer = self.transfer(form, None)?;
                self.with(Op::Load(transfer, is_signed), &["a"])
            }
            Opcode::St => {
                let transfer = self.transfer(form, None)?;
                self.with(Op::Store(transfer), &["a", "b"])
            }
            Opcode::Atom | Opcode::Red => {
                let (atomic, names): (_, &[_]) = match form.get()? {
                    Operation::Exch => (Atomic::Exchange, &["a", "b"]),
                    Operation::Cas => (Atomic::CompareAndSwap, &["a", "expected", "b"]),
                    _ => (
                        Atomic::Reduce([
                            reduction(form, false)?,
                            reduction(form, !form.has(".noftz"))?,
                        ]),
                        &["a", "b"],
                    ),
                };
                let transfer = self.transfer(form, Some(Scope::Gpu))?;
                self.with(Op::Atomic(transfer, atomic), names)
            }
            Opcode::Fence | Opcode::Membar => {
                let mut order = order(form, None);
                if form.get::<Semantics>().is_none() {
                    (order.acquires, order.releases) = (true, true);
                }
                self.with(Op::Fence(order, !form.has(".mbarrier_init")), &[])
            }
            Opcode::FenceProxy if self.has("map") => self.with(Op::AcquireMap, &["map"]),
            Opcode::FenceProxy | Opcode::MembarProxy => {
                let is_async = form.modifiers().any(|word| word.starts_with(".async"));
                self.with(if is_async { Op::ProxyFence } else { Op::Nop }, &[])
            }
            _ => None,
        }
    }

    fn synchronization(&mut self, form: Form) -> Decoded {
        use Opcode::*;
        let pick = |choices: &[(&str, Collective)]| {
            choices.iter().find(|(word, _)| form.has(word)).map(|(_, it)| *it)
        };
        let collective = match form.opcode() {
            Bar | BarCta | BarRed | BarCtaRed | BarArrive | BarCtaArrive | Barrier | BarrierCta
            | BarrierRed | BarrierCtaRed | BarrierArrive | BarrierCtaArrive => {
                let waits = !form.name().ends_with("arrive");
                let is_aligned = form.has(".aligned") || !form.name().starts_with("barrier");
                return self
                    .with(Op::BarrierArrive { waits, is_aligned }, &["barrier", "threads", "c"]);
            }
            BarrierClusterArrive => {
                return self.with(Op::ClusterArrive(!form.has(".relaxed")), &[]);
            }
            BarrierClusterWait => return self.with(Op::ClusterWait, &[]),
            Activemask => return self.with(Op::ActiveMask, &[]),
            BarWarp => Collective::Sync,
            Elect => Collective::Elect,
            Shfl => {
                let modes = [
                    (".up", Shuffle::Up),
                    (".down", Shuffle::Down),
                    (".bfly", Shuffle::Butterfly),
                    (".idx", Shuffle::Index),
                ];
                pick(&modes.map(|(word, mode)| (word, Collective::Shuffle(mode))))?
            }
            Vote => pick(&[
                (".all", Collective::All),
                (".any", Collective::Any),
                (".uni", Collective::Uniform),
                (".ballot", Collective::Ballot),
            ])?,
            Match => pick(&[(".all", Collective::MatchAll), (".any", Collective::MatchAny)])?,
            Redux => Collective::Reduce(form.get()?, Int::new(form.get()?)?.is_signed),
            _ => return None,
        };
        // `elect` calls its result `lane`.
        let names = ["members", "a", "lane", "clamp"];
        self.with(Op::Warp(collective), if form.opcode() == Shfl { &names } else { &names[..2] })
    }

    fn mbarrier(&mut self, form: Form) -> Decoded {
        use Opcode::*;
        let (opcode, is_ordered) = (form.opcode(), !form.has(".relaxed"));
        let (kind, names): (_, &[_]) = match opcode {
            MbarrierInit => (Mbarrier::Init, &["barrier", "count"]),
            MbarrierInval => (Mbarrier::Invalidate, &["barrier"]),
            MbarrierExpectTx | MbarrierCompleteTx => {
                (Mbarrier::Transact { expects: opcode == MbarrierExpectTx }, &["barrier", "bytes"])
            }
            MbarrierArrive
            | MbarrierArriveExpectTx
            | MbarrierArriveDrop
            | MbarrierArriveDropExpectTx => {
                let drops = matches!(opcode, MbarrierArriveDrop | MbarrierArriveDropExpectTx);
                let release = is_ordered.then(|| form.get().unwrap_or(Scope::Cta));
                let count = ["count", "arrivals"].into_iter().find(|name| self.has(name));
                let mut inputs = self.named(&["barrier", count.unwrap_or_default(), "bytes"])?;
                if count.is_none() {
                    inputs[1] = Input::constant(1);
                }
                return Some((
                    Op::Mbarrier(self.space(0), Mbarrier::Arrive { release, drops }),
                    inputs,
                ));
            }
            _ if self.results().len() > 1 => return None,
            MbarrierTestWait | MbarrierTryWait => {
                (Mbarrier::Wait { by_parity: false, acquires: is_ordered }, &["barrier", "state"])
            }
            MbarrierTestWaitParity | MbarrierTryWaitParity => {
                (Mbarrier::Wait { by_parity: true, acquires: is_ordered }, &["barrier", "parity"])
            }
            CpAsyncMbarrierArrive => {
                (Mbarrier::ArriveAfterCopies { counts: form.has(".noinc") }, &["barrier"])
            }
            MbarrierPendingCount => {
                return self.with(compute(|[state, ..]| state >> 32), &["state"]);
            }
            _ => return None,
        };
        let space = self.space(0);
        self.with(Op::Mbarrier(space, kind), names)
    }

    fn copy(&mut self, form: Form) -> Decoded {
        use Opcode::*;
        let reduces = form.get::<Operation>().is_some();
        let optional_reduction =
            || if reduces { reduction(form, false).map(Some) } else { Some(None) };
        let (copy, names): (_, &[_]) = match form.opcode() {
            CpAsyncCommitGroup => return self.with(Op::Commit(Group::Copy), &[]),
            CpAsyncBulkCommitGroup => return self.with(Op::Commit(Group::Bulk), &[]),
            CpAsyncWaitGroup | CpAsyncWaitAll => {
                return self.with(Op::WaitGroup(Group::Copy, false), &["pending"]);
            }
            CpAsyncBulkWaitGroup => {
                return self.with(Op::WaitGroup(Group::Bulk, form.has(".read")), &["pending"]);
            }
            TensormapCpFenceproxy => {
                return self.with(Op::Aligned(Aligned::CopyMap), &["dst", "src"]);
            }
            TensormapReplace => return self.replace_in_map(form),
            CpAsync if self.has("filled") => {
                (AsyncCopy::Small { can_ignore: false }, &["dst", "src", "size", "filled"])
            }
            CpAsync => (AsyncCopy::Small { can_ignore: true }, &["dst", "src", "size", "ignore"]),
            CpAsyncBulk | CpReduceAsyncBulk => {
                let bulk = AsyncCopy::Bulk {
                    to: self.space(0),
                    from: self.space(1),
                    reduction: optional_reduction()?,
                };
                (bulk, &["dst", "src", "size", "barrier", "ctas"])
            }
            CpAsyncBulkTensor | CpReduceAsyncBulkTensor => {
                let (is_load, mut map) = (self.has("dst"), self.named(&["map"])?);
                let mut inputs =
                    self.named(&[if is_load { "dst" } else { "src" }, "barrier", "ctas"])?;
                inputs.insert(1, map.remove(0));
                inputs.extend(map);
                return Some((
                    Op::Copy(AsyncCopy::Tensor { is_load, operation: form.get() }),
                    inputs,
                ));
            }
            StAsync | RedAsync if self.has("barrier") => {
                let transfer = self.transfer(form, None)?;
                (
                    AsyncCopy::Remote { transfer, reduction: optional_reduction()? },
                    &["a", "barrier", "b"],
                )
            }
            _ => return None,
        };
        self.with(Op::Copy(copy), names)
    }

    fn replace_in_map(&mut self, form: Form) -> Decoded {
        let fields = [
            (".global_address", Field::ADDRESS),
            (".rank", Field::LAST_AXIS),
            (".box_dim", Field::TILE),
            (".global_dim", Field::SIZES),
            (".element_stride", Field::STEPS),
            (".global_stride", Field::STRIDES),
            (".elemtype", Field::ELEMENT),
            (".interleave_layout", Field::INTERLEAVE),
            (".swizzle_mode", Field::SWIZZLE),
            (".fill_mode", Field::NAN_FILL),
        ];
        let (space, (_, field)) =
            (self.space(0), fields.into_iter().find(|(word, _)| form.has(word))?);
        self.with(Op::ReplaceInMap(space, field), &["map", "axis", "value"])
    }

    fn matrix(&mut self, form: Form) -> Decoded {
        use Opcode::*;
        let (types, transposes) = (Vec::from_iter(form.each::<DataType>()), form.has(".trans"));
        let shape = form.matrix_shape().map(|shape| shape.map(|size| size as usize));
        let is_sparse = self.has("metadata");
        let mma = |types| {
            Some(
                super::Mma { shape: shape?, product: Product::new(form, types)?, is_sparse }.into(),
            )
        };
        let (aligned, names): (_, &[_]) = match (form.opcode(), &types[..]) {
            (WgmmaFence, _) => (Aligned::WgmmaFence, &[]),
            (WgmmaCommitGroup, _) => return self.with(Op::Commit(Group::Wgmma), &[]),
            (WgmmaWaitGroup, _) => {
                return self.with(Op::WaitGroup(Group::Wgmma, false), &["pending"]);
            }
            (Ldmatrix, [DataType::B16]) => {
                (Aligned::LoadMatrix { space: self.space(0), transposes }, &["p"])
            }
            (Stmatrix, [DataType::B16]) => {
                (Aligned::StoreMatrix { space: self.space(0), transposes }, &["p", "r"])
            }
            (Movmatrix, _) => (Aligned::Transpose, &["a"]),
            // On f16 this shape is four separate products, which only Volta's tensor cores had.
            (Mma, &[d, DataType::F16, _, c]) if shape == Some([8, 8, 4]) => {
                let mut is_row_major = form.each::<Layout>().map(|it| it == Layout::Row);
                let is_row_major = [is_row_major.next()?, is_row_major.next()?];
                (Aligned::QuadPairs { types: [d, c], is_row_major }, &["a", "b", "c"])
            }
            (Mma | WmmaMma, _) => {
                let types = match types[..] {
                    [d, c] => [d, DataType::F16, DataType::F16, c],
                    _ => types.try_into().ok()?,
                };
                let counts = [self.named(&["a"])?.len(), self.named(&["b"])?.len()];
                let (mma, is_wmma) = (mma(types)?, form.opcode() == WmmaMma);
                (Aligned::Mma { mma, counts, is_wmma }, &["metadata", "selector", "a", "b", "c"])
            }
            (WmmaLoadA | WmmaLoadB | WmmaLoadC | WmmaStoreD, [ty]) => {
                let (part, names): (_, &[_]) = match form.opcode() {
                    WmmaLoadA => (Part::A, &["p", "stride"]),
                    WmmaLoadB => (Part::B, &["p", "stride"]),
                    WmmaLoadC => (Part::Accumulator, &["p", "stride"]),
                    _ => (Part::Accumulator, &["p", "stride", "r"]),
                };
                let is_row_major = form.get() == Some(Layout::Row);
                (
                    Aligned::Fragment {
                        space: self.space(0),
                        fragment: Wmma { part, shape: shape?, bits: ty.bits() },
                        is_row_major,
                    },
                    names,
                )
            }
            (WgmmaMmaAsync, &[d, a, b]) => {
                let a_name = if self.has("a") { "a" } else { "a_descriptor" };
                let wgmma = Aligned::Wgmma(mma([d, a, b, d])?);
                return self.with(
                    Op::Aligned(wgmma),
                    &[
                        "metadata",
                        "selector",
                        "b_descriptor",
                        "accumulate",
                        "a_sign",
                        "b_sign",
                        "a_transposed",
                        "b_transposed",
                        a_name,
                    ],
                );
            }
            _ => return None,
        };
        self.with(Op::Aligned(aligned), names)
    }
}

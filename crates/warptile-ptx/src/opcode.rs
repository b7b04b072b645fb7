//! The name of each instruction, as an enum that a simulator or a pass can match on.

use std::fmt;

macro_rules! opcodes {
    ($($variant:ident $name:literal,)*) => {
        /// The name of an instruction: the part of its spelling that comes before the modifiers.
        ///
        /// The enum is exhaustive on purpose, so that a new instruction breaks every `match` that
        /// ought to know it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Opcode {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Opcode {
            /// Every opcode, in the order of their names.
            pub const ALL: &[Opcode] = &[$(Opcode::$variant),*];

            /// Its name in PTX.
            pub fn name(self) -> &'static str {
                match self { $(Opcode::$variant => $name,)* }
            }

            pub(crate) fn named(name: &str) -> Option<Opcode> {
                match name { $($name => Some(Opcode::$variant),)* _ => None }
            }
        }
    };
}

opcodes! {
    Abs "abs", Activemask "activemask", Add "add", Addc "addc", Alloca "alloca", And "and",
    Applypriority "applypriority", ApplypriorityAsyncBulk "applypriority.async.bulk",
    ApplypriorityAsyncBulkTensor "applypriority.async.bulk.tensor", Atom "atom", Bar "bar",
    BarArrive "bar.arrive", BarCta "bar.cta", BarCtaArrive "bar.cta.arrive",
    BarCtaRed "bar.cta.red", BarRed "bar.red", BarWarp "bar.warp", Barrier "barrier",
    BarrierArrive "barrier.arrive", BarrierClusterArrive "barrier.cluster.arrive",
    BarrierClusterWait "barrier.cluster.wait", BarrierCta "barrier.cta",
    BarrierCtaArrive "barrier.cta.arrive", BarrierCtaRed "barrier.cta.red",
    BarrierRed "barrier.red", Bfe "bfe", Bfi "bfi", Bfind "bfind", Bmsk "bmsk", Bra "bra",
    Brev "brev", Brkpt "brkpt", BrxIdx "brx.idx", Call "call", ClmadHi "clmad.hi",
    ClmadLo "clmad.lo", ClusterlaunchcontrolQueryCancel "clusterlaunchcontrol.query_cancel",
    ClusterlaunchcontrolTryCancelAsync "clusterlaunchcontrol.try_cancel.async", Clz "clz",
    Cnot "cnot", Copysign "copysign", Cos "cos", CpAsync "cp.async", CpAsyncBulk "cp.async.bulk",
    CpAsyncBulkCommitGroup "cp.async.bulk.commit_group",
    CpAsyncBulkPrefetch "cp.async.bulk.prefetch",
    CpAsyncBulkPrefetchTensor "cp.async.bulk.prefetch.tensor",
    CpAsyncBulkTensor "cp.async.bulk.tensor", CpAsyncBulkWaitGroup "cp.async.bulk.wait_group",
    CpAsyncCommitGroup "cp.async.commit_group", CpAsyncMbarrierArrive "cp.async.mbarrier.arrive",
    CpAsyncWaitAll "cp.async.wait_all", CpAsyncWaitGroup "cp.async.wait_group",
    CpReduceAsyncBulk "cp.reduce.async.bulk", CpReduceAsyncBulkTensor "cp.reduce.async.bulk.tensor",
    CreatepolicyCvt "createpolicy.cvt", CreatepolicyFractional "createpolicy.fractional",
    CreatepolicyRange "createpolicy.range", CreatepolicyRangeFabric "createpolicy.range.fabric",
    Cvt "cvt", CvtPack "cvt.pack", Cvta "cvta", CvtaTo "cvta.to", Discard "discard", Div "div",
    DivFull "div.full", Dp2aHi "dp2a.hi", Dp2aLo "dp2a.lo", Dp4a "dp4a", Elect "elect", Ex2 "ex2",
    Exit "exit", FabricSubmit "fabric.submit", FabricSubmitCommitGroup "fabric.submit.commit_group",
    FabricTryAtomAsync "fabric.try_atom.async", FabricTryGetAsync "fabric.try_get.async",
    FabricTryGetAsyncTensor "fabric.try_get.async.tensor",
    FabricTryPullredAsync "fabric.try_pullred.async", FabricTryPutAsync "fabric.try_put.async",
    FabricTryPutAsyncTensor "fabric.try_put.async.tensor", FabricTryRedAsync "fabric.try_red.async",
    FabricTryRedAsyncTensor "fabric.try_red.async.tensor", FabricWait "fabric.wait", Fence "fence",
    FenceProxy "fence.proxy", Fma "fma", Fns "fns", Getctarank "getctarank",
    Griddepcontrol "griddepcontrol", Isspacep "isspacep", Istypep "istypep", Ld "ld",
    Ldmatrix "ldmatrix", Ldu "ldu", Lg2 "lg2", Lop3 "lop3", Mad "mad", MadHi "mad.hi",
    MadLo "mad.lo", MadWide "mad.wide", Mad24Hi "mad24.hi", Mad24Lo "mad24.lo", MadcHi "madc.hi",
    MadcLo "madc.lo", Mapa "mapa", Match "match", Max "max", MbarrierArrive "mbarrier.arrive",
    MbarrierArriveExpectTx "mbarrier.arrive.expect_tx", MbarrierArriveDrop "mbarrier.arrive_drop",
    MbarrierArriveDropExpectTx "mbarrier.arrive_drop.expect_tx",
    MbarrierCheckLayout "mbarrier.check_layout", MbarrierCompleteTx "mbarrier.complete_tx",
    MbarrierExpectTx "mbarrier.expect_tx", MbarrierInit "mbarrier.init",
    MbarrierInval "mbarrier.inval", MbarrierPendingCount "mbarrier.pending_count",
    MbarrierTestWait "mbarrier.test_wait", MbarrierTestWaitParity "mbarrier.test_wait.parity",
    MbarrierTryWait "mbarrier.try_wait", MbarrierTryWaitParity "mbarrier.try_wait.parity",
    Membar "membar", MembarProxy "membar.proxy", Min "min", Mma "mma", Mov "mov",
    Movmatrix "movmatrix", Mul "mul", MulHi "mul.hi", MulLo "mul.lo", MulWide "mul.wide",
    Mul24Hi "mul24.hi", Mul24Lo "mul24.lo", MultimemCpAsyncBulk "multimem.cp.async.bulk",
    MultimemCpReduceAsyncBulk "multimem.cp.reduce.async.bulk",
    MultimemLdReduce "multimem.ld_reduce", MultimemRed "multimem.red",
    MultimemRedAsync "multimem.red.async", MultimemSt "multimem.st",
    MultimemStAsync "multimem.st.async", Nanosleep "nanosleep", Neg "neg", Not "not", Or "or",
    Pmevent "pmevent", PmeventMask "pmevent.mask", Popc "popc", Prefetch "prefetch",
    Prefetchu "prefetchu", Prmt "prmt", Rcp "rcp", Red "red", RedAsync "red.async", Redux "redux",
    Rem "rem", Ret "ret", Rsqrt "rsqrt", Sad "sad", Selp "selp", Set "set",
    SetmaxnregDec "setmaxnreg.dec", SetmaxnregInc "setmaxnreg.inc", Setp "setp", ShfL "shf.l",
    ShfR "shf.r", Shfl "shfl", Shl "shl", Shr "shr", Sin "sin", Slct "slct",
    Spcompress "spcompress", Spdecompress "spdecompress", Sqrt "sqrt", St "st", StAsync "st.async",
    StBulk "st.bulk", Stackrestore "stackrestore", Stacksave "stacksave", Stmatrix "stmatrix",
    Sub "sub", Subc "subc", SuldB "suld.b", Suq "suq", SuredB "sured.b", SuredP "sured.p",
    SustB "sust.b", SustP "sust.p", Szext "szext", Tanh "tanh", Tcgen05Alloc "tcgen05.alloc",
    Tcgen05Commit "tcgen05.commit", Tcgen05Cp "tcgen05.cp", Tcgen05Dealloc "tcgen05.dealloc",
    Tcgen05FenceAfterThreadSync "tcgen05.fence::after_thread_sync",
    Tcgen05FenceBeforeThreadSync "tcgen05.fence::before_thread_sync", Tcgen05Ld "tcgen05.ld",
    Tcgen05LdRed "tcgen05.ld.red", Tcgen05LdRedSpcompress "tcgen05.ld.red.spcompress",
    Tcgen05LdSpcompress "tcgen05.ld.spcompress", Tcgen05Mma "tcgen05.mma",
    Tcgen05MmaWs "tcgen05.mma.ws", Tcgen05RelinquishAllocPermit "tcgen05.relinquish_alloc_permit",
    Tcgen05Shift "tcgen05.shift", Tcgen05St "tcgen05.st", Tcgen05WaitLd "tcgen05.wait::ld",
    Tcgen05WaitSt "tcgen05.wait::st", TensormapCpFenceproxy "tensormap.cp_fenceproxy",
    TensormapQueryAllocClassLarge "tensormap.query.alloc_class_large",
    TensormapReplace "tensormap.replace", Testp "testp", Tex "tex", TexBase "tex.base",
    TexGrad "tex.grad", TexLevel "tex.level", Tld4 "tld4", TraceMark "trace.mark", Trap "trap",
    Txq "txq", TxqLevel "txq.level", Vabsdiff "vabsdiff", Vabsdiff2 "vabsdiff2",
    Vabsdiff4 "vabsdiff4", Vadd "vadd", Vadd2 "vadd2", Vadd4 "vadd4", Vavrg2 "vavrg2",
    Vavrg4 "vavrg4", Vmad "vmad", Vmax "vmax", Vmax2 "vmax2", Vmax4 "vmax4", Vmin "vmin",
    Vmin2 "vmin2", Vmin4 "vmin4", Vote "vote", Vset "vset", Vset2 "vset2", Vset4 "vset4",
    Vshl "vshl", Vshr "vshr", Vsub "vsub", Vsub2 "vsub2", Vsub4 "vsub4",
    WgmmaCommitGroup "wgmma.commit_group", WgmmaFence "wgmma.fence",
    WgmmaMmaAsync "wgmma.mma_async", WgmmaWaitGroup "wgmma.wait_group", WmmaLoadA "wmma.load.a",
    WmmaLoadB "wmma.load.b", WmmaLoadC "wmma.load.c", WmmaMma "wmma.mma", WmmaStoreD "wmma.store.d",
    Xor "xor",
}

impl fmt::Display for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

//! What can be known of the random kernels with no GPU.
//!
//! Assembling is ignored without tileiras 13.4, or with `WARPTILE_REQUIRE_TOOLS=1` fails.
//! `WARPTILE_TEST_FULL=1` interprets every kernel, and assembles more.

use std::collections::BTreeSet;
use std::fs;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Failed, Trial};
use warptile::interp::{self, Arg, Buffer};
use warptile::ir::{Module, Op, OpInfo, text};
use warptile::prelude::*;
use warptile::raw::{Access, AtomicMode, Memory};
use warptile::target::{Arch, BytecodeVersion, CudaVersion};
use warptile::toolchain::{Assembler, Ptxas};
use warptile_tests_gpu::generated::{self, Recipe, SEEDS};
use warptile_tests_gpu::{Rig, cases, plain, safe};

const OLDEST_PTXAS: &str = "WARPTILE_OLDEST_PTXAS";

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| value == "1")
}

fn they_cover_every_operation_and_get_no_report() {
    let count = if is_set("WARPTILE_TEST_FULL") { SEEDS } else { 400 };
    let mut unused = BTreeSet::from_iter(OpInfo::all().iter().map(|op| op.name));
    for recipe in Recipe::all(0..count) {
        let mut generated = recipe.generate();
        let output = generated.interpret().unwrap_or_else(|report| panic!("{recipe:?}: {report}"));
        let (mut stores, mut has_control_flow) = (0, false);
        generated.module.kernels()[0].body().walk(&mut |inst| {
            unused.remove(inst.op.info().name);
            stores += usize::from(
                inst.op.info().name.starts_with("store")
                    || inst.op.info().name.starts_with("atomic"),
            );
            has_control_flow |= matches!(inst.op, Op::If { .. } | Op::For { .. } | Op::Loop { .. });
        });
        assert!(
            !matches!(recipe, Recipe::Random(_)) || stores >= 20 && has_control_flow,
            "{recipe:?}"
        );
        generated.module = reread(&generated.module.legalised(None));
        assert!(
            generated.interpret().is_ok_and(|it| it == output),
            "legalising changes {recipe:?}"
        );
    }
    unused.retain(|name| !name.starts_with("multimem_"));
    assert_eq!(Vec::from_iter(unused), ["mmaf_scaled"], "only this needs a newer GPU than Hopper");
}

fn safe_kernels_get_no_report_and_legalise_to_valid_code() {
    for seed in 0..if is_set("WARPTILE_TEST_FULL") { safe::SEEDS } else { 150 } {
        let (program, device) = (safe::Program::new(seed), Device::interpreter());
        program.run(&device).unwrap_or_else(|error| panic!("seed {seed}: {error:?}"));
        let module = program.launch(&mut program.operands(&device).unwrap()).trace().unwrap();
        reread(&module);
    }
}

fn the_native_back_end_agrees_on_the_simulator() {
    let scale = if is_set("WARPTILE_TEST_FULL") { 10 } else { 1 };
    for (arch, count) in
        [(Arch::SM_90, 24 * scale), (Arch::SM_80, 4 * scale), ("sm_75".parse().unwrap(), 2 * scale)]
    {
        let device = Device::interpreter().with_native_target(arch);
        for generate in [safe::generate, safe::products::generate] {
            let found = safe::compare(generate, &device, 0..count);
            assert_eq!(found.agreed, count, "on {arch}: {found}");
        }
        let found = safe::compare(safe::products::generate_oversize, &device, 0..count / 8);
        assert_eq!(found.agreed, count / 8, "on {arch}: {found}");
        let found =
            generated::compare(&device, &Vec::from_iter((0..count).map(Recipe::Random))).unwrap();
        assert!(found.kernels == count as usize && found.failures.is_empty(), "on {arch}: {found}");
    }
}

/// Each lane takes a ticket from one of two counters.
///
/// # Safety
/// `counters` has two elements.
#[kernel]
unsafe fn take_tickets(tickets: &mut OutTile<bf16>, counters: &Memory<bf16>) {
    let places = counters.ptr().offset(Tile::<i32>::iota(64) % 2);
    let ones = Tile::<bf16>::zeros([64]) + bf16::ONE;
    // SAFETY: The places exist, and every access to them is atomic.
    tickets.store(unsafe { places.atomic_rmw(AtomicMode::AddF, ones, Access::unordered()) }.0);
}

fn bf16_is_added_atomically_before_hopper() {
    for arch in ["sm_75".parse().unwrap(), Arch::SM_80] {
        let device = Device::interpreter().with_native_target(arch);
        let [mut tickets, mut counters] = [[256], [2]].map(|shape| device.zeros(shape).unwrap());
        // SAFETY: There are two counters.
        unsafe { take_tickets(tickets.partition([64]), &mut counters) }.launch(&device).unwrap();
        let mut taken = Vec::from_iter(tickets.to_vec().unwrap().iter().map(|it| it.to_f32()));
        taken.sort_by(f32::total_cmp);
        assert!(taken.into_iter().eq((0..256).map(|at| (at / 2) as f32)));
        assert_eq!(counters.to_vec().unwrap(), [bf16::from_f32(128.0); 2]);
    }
}

fn turing_has_room_for_the_backward_pass() {
    let device = Device::interpreter().with_native_target("sm_75".parse().unwrap());
    let case = cases().into_iter().find(|it| it.name == "plain::attention-dkdv::ragged").unwrap();
    (case.run)(&Rig::new(device, None)).unwrap();
}

/// Printing and parsing a module verifies it.
fn reread(module: &Module) -> Module {
    let printed = text::print(&module.without_locations(), BytecodeVersion::V13_4).to_string();
    text::parse("", &printed).unwrap().0
}

fn the_reproducers_of_assembler_faults_are_right_kernels() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/assembler-faults");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.extension().is_some_and(|it| it == "tile")) {
        let source = fs::read_to_string(&path).unwrap();
        let (module, _) = text::parse("", &source).unwrap();
        for module in [reread(&module.legalised(None)), module] {
            let (args, mut data) =
                ([Arg::Pointer { buffer: 0, offset: 0 }, Arg::Scalar(2)], [0; 256]);
            let buffers = &mut [Buffer::Writable(&mut data)];
            interp::run(&module, "k", [1; 3], &args, buffers, &Default::default()).unwrap();
            let first =
                Vec::from_iter(data.as_chunks().0[..4].iter().map(|it| i32::from_le_bytes(*it)));
            assert!(source.contains(&format!("// Right: {first:?}")), "{path:?} gives {first:?}");
        }
    }
}

/// With `--nocapture` it shows how the native back end compiles a kernel of the plain family.
fn overlaps(plain: plain::Plain) -> Result<(), Failed> {
    let problem = (plain.problem)(&Device::interpreter(), plain::Size::Aligned)?;
    for tiling in
        &plain.tilings[..if is_set("WARPTILE_TEST_FULL") { plain.tilings.len() } else { 1 }]
    {
        let explanation =
            warptile::explain(problem.launch(*tiling), Arch::SM_90)?.ok_or("it has no tiles")?;
        println!("{} {tiling:?}: {explanation}", plain.name);
        assert!(
            explanation.resources.is_some() && explanation.warnings.is_empty(),
            "{explanation}"
        );
    }
    Ok(())
}

/// It is the compiler that the oldest driver has.
fn the_oldest_ptxas_takes_native_code() -> Result<(), Failed> {
    let ptxas = std::env::var_os(OLDEST_PTXAS).and_then(Ptxas::at);
    let ptxas = ptxas.ok_or("`cargo xtask test` installs it")?;
    let step = if is_set("WARPTILE_TEST_FULL") { 1 } else { 9 };
    for (nth, plain) in plain::all().into_iter().enumerate().step_by(step) {
        let problem = (plain.problem)(&Device::interpreter(), plain::Size::Aligned)?;
        let module = problem.launch(plain.tilings[0]).trace()?;
        for name in ["sm_90a", ["sm_89", "sm_80"][usize::from(plain.name != "gemm-fp8")]] {
            let (target, kernel) = (name.parse()?, &module.kernels()[0]);
            let lowered = warptile::codegen::lower(&module, kernel, target, Default::default())?;
            ptxas.assemble(lowered.module.ptx(target)?.text(), name, &Default::default())?;
        }
        let (random, name) = (Recipe::Random(nth as u64).generate(), ["sm_75", "sm_90a"][nth % 2]);
        ptxas.assemble(random.ptx(name[..5].parse()?)?.text(), name, &Default::default())?;
    }
    // This one adds bf16 atomically.
    let ptx = Recipe::Random(208_014).generate().ptx("sm_75".parse()?)?;
    ptxas.assemble(ptx.text(), "sm_75", &Default::default())?;
    Ok(())
}

fn the_plain_way_is_the_fast_way() {
    use warptile::codegen::Choice::{self, LongestFirst, Rotated, Tma, Turns};
    let wgmma = |columns, is_left_shared| Choice::Wgmma { columns, is_left_shared };
    let expected: [(&str, usize, &[Choice]); 4] = [
        ("gemm-offset", 1, &[Tma, wgmma(256, true), Choice::Ring { stages: 4, bytes: 48 << 10 }]),
        ("gemm-gathered", 0, &[Tma, Choice::Async { bytes: 16 }, wgmma(128, true)]),
        ("gemm-int4", 1, &[Turns, wgmma(256, false)]),
        ("attention-causal", 1, &[LongestFirst, Turns, Rotated]),
    ];
    for (name, tiling, choices) in expected {
        let plain = plain::all().into_iter().find(|plain| plain.name == name).unwrap();
        let problem = (plain.problem)(&Device::interpreter(), plain::Size::Aligned).unwrap();
        let explanation = warptile::explain(problem.launch(plain.tilings[tiling]), Arch::SM_90);
        let kernel = explanation.unwrap().unwrap().kernel;
        for choice in choices {
            assert!(
                kernel.remarks.iter().any(|it| it.choice == *choice),
                "no {choice:?} in {kernel}"
            );
        }
    }
}

fn main() -> ExitCode {
    let plain = |name, test: fn()| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
    };
    let assembler = Assembler::installed(CudaVersion::V13_4);
    let is_ignored = assembler.is_none() && !is_set("WARPTILE_REQUIRE_TOOLS");
    let has_no_ptxas =
        Ptxas::find(CudaVersion::V13_4).is_err() && !is_set("WARPTILE_REQUIRE_TOOLS");
    let assembling = Trial::test("a_sample_assembles", move || {
        let assembler = assembler.ok_or("`cargo xtask test` installs the assemblers")?;
        for seed in 0..if is_set("WARPTILE_TEST_FULL") { 100 } else { 16 } {
            let assembled = Recipe::Random(seed).generate().assemble(&assembler, Arch::SM_90);
            assembled.map_err(|error| format!("seed {seed}: {error}"))?;
            let (program, target) = (safe::Program::new(seed), assembler.target(Arch::SM_90)?);
            let launch = program.launch(&mut program.operands(&Device::interpreter())?);
            let assembled = warptile::compile(&launch.trace()?, &assembler, target);
            assembled.map_err(|error| format!("safe seed {seed}: {error}"))?;
        }
        Ok(())
    });
    let mut trials = vec![
        plain(
            "they_cover_every_operation_and_get_no_report",
            they_cover_every_operation_and_get_no_report,
        ),
        plain(
            "the_reproducers_of_assembler_faults_are_right_kernels",
            the_reproducers_of_assembler_faults_are_right_kernels,
        ),
        plain(
            "safe_kernels_get_no_report_and_legalise_to_valid_code",
            safe_kernels_get_no_report_and_legalise_to_valid_code,
        ),
        plain(
            "the_native_back_end_agrees_on_the_simulator",
            the_native_back_end_agrees_on_the_simulator,
        ),
        plain("bf16_is_added_atomically_before_hopper", bf16_is_added_atomically_before_hopper),
        plain("turing_has_room_for_the_backward_pass", turing_has_room_for_the_backward_pass),
        plain("the_plain_way_is_the_fast_way", the_plain_way_is_the_fast_way),
        assembling.with_ignored_flag(is_ignored),
        Trial::test("the_oldest_ptxas_takes_native_code", the_oldest_ptxas_takes_native_code)
            .with_ignored_flag(
                std::env::var_os(OLDEST_PTXAS).is_none() && !is_set("WARPTILE_REQUIRE_TOOLS"),
            ),
    ];
    let overlapping = plain::all().into_iter().map(|plain| {
        let name = format!("ptxas_overlaps_the_products_of::{}", plain.name);
        Trial::test(name, move || overlaps(plain)).with_ignored_flag(has_no_ptxas)
    });
    trials.extend(overlapping);
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

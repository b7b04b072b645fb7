use warptile_samples::K;
use warptile_samples::structures::{hints, return_in_loop};
use warptile_target::{Arch, BytecodeVersion, CudaVersion, TileTarget};
use warptile_tile_ir::{Hint, Module, Op};

fn target(arch: Arch, minor: u32) -> TileTarget {
    TileTarget::new(arch, CudaVersion::new(13, minor)).unwrap()
}

fn refusals(module: &Module, target: TileTarget) -> Vec<String> {
    let Err(found) = module.check(target) else { return Vec::new() };
    found.all().iter().map(|refusal| format!("{}: {refusal}", refusal.span().unwrap())).collect()
}

/// A kernel defined on line 1, whose operations are on line 2.
fn located(build: impl FnOnce(&K)) -> Module {
    let module = K::module(|k| {
        let place = k.at("k.rs", 1, 1);
        k.builder().describe_kernel([].into(), place);
        k.at("k.rs", 2, 5);
        build(k);
    });
    module.unwrap()
}

fn hinted(arch: Option<Arch>, hint: Hint) -> Module {
    located(|k| {
        let place = k.at("k.rs", 1, 1);
        k.builder().describe_kernel(hints(arch, &[hint]), place);
    })
}

#[test]
fn a_type_is_refused_once_where_it_is_first_used() {
    let module = located(|k| {
        let tile = k.input("8xf8E5M2");
        k.at("k.rs", 3, 5);
        k.keep(tile);
        k.param("*f8E4M3FN");
    });
    let needs = "requires sm_90, sm_100, sm_103, sm_107, sm_110, sm_120 or sm_121; selected Tile IR 13.4, target sm_80";
    let expected = [format!("k.rs:2:5: f8E5M2 {needs}"), format!("k.rs:1:1: f8E4M3FN {needs}")];
    assert_eq!(refusals(&module, target(Arch::SM_80, 4)), expected);
    assert_eq!(
        refusals(&module, target(Arch::SM_89, 4))[0],
        "k.rs:2:5: f8E5M2 requires tileiras 13.5 or newer; selected tileiras 13.4, target sm_89"
    );
    assert_eq!(module.check(target(Arch::SM_89, 5)), Ok(()));
}

#[test]
fn an_option_follows_the_bytecode_and_a_rule_follows_the_assembler() {
    let old_file = target(Arch::SM_90, 5).with_bytecode(BytecodeVersion::V13_2).unwrap();
    let promising = located(|k| k.access(true, |access| access.in_bounds[0] = true));
    assert_eq!(
        refusals(&promising, old_file),
        [
            "k.rs:2:5: cuda_tile.load_view_tko with `in_bounds` requires Tile IR 13.4 or newer; selected Tile IR 13.2, target sm_90"
        ]
    );
    let returning = located(return_in_loop);
    assert_eq!(returning.check(old_file), Ok(()));
    assert_eq!(
        refusals(&returning, target(Arch::SM_90, 3)),
        [
            "k.rs:2:5: `return` inside `loop` requires tileiras 13.4 or newer; selected tileiras 13.3, target sm_90"
        ]
    );
}

#[test]
fn hints_that_the_oldest_assembler_cannot_read_are_refused() {
    for (arch, hint, what) in [
        (Some(Arch::SM_86), Hint::ClusterSize(2), "the hint `num_cta_in_cga`"),
        (Some(Arch::SM_86), Hint::WorkerWarps(4), "the hint `num_worker_warps_per_cta`"),
        (None, Hint::Occupancy(2), "a hint for no named architecture"),
        (Some(Arch::SM_100), Hint::WorkerWarps(4), "a hint for sm_100"),
    ] {
        let module = hinted(arch, hint);
        let expected = format!(
            "k.rs:1:1: {what} requires tileiras 13.3 or newer; selected tileiras 13.2, target sm_86"
        );
        assert_eq!(refusals(&module, target(Arch::SM_86, 2)), [expected]);
        assert_eq!(module.check(target(Arch::SM_86, 3)), Ok(()));
    }
    assert_eq!(
        hinted(Some(Arch::SM_100), Hint::ClusterSize(2)).check(target(Arch::SM_86, 2)),
        Ok(())
    );
}

#[test]
fn every_refusal_comes_in_one_run_with_operations_first() {
    let module = located(|k| {
        warptile_samples::raw::scaled(k, "f4E2M1FN", "f8E5M3FNU", 16);
        k.at("k.rs", 3, 5);
        let (tile, indices) = (k.input("8xf32"), k.zeros(1));
        k.value(Op::Insert { source: tile, destination: tile, indices }, "8xf32");
    });
    assert_eq!(
        refusals(&module, target(Arch::SM_120, 4)),
        [
            "k.rs:2:5: cuda_tile.mmaf_scaled with f8E5M3FNU scales requires sm_107; selected Tile IR 13.4, target sm_120"
        ]
    );
    let old = refusals(&module, target(Arch::SM_90, 3));
    assert_eq!(
        old[1],
        "k.rs:3:5: cuda_tile.insert requires Tile IR 13.4 or newer; selected Tile IR 13.3, target sm_90"
    );
    assert!(
        old[2].starts_with("k.rs:2:5: f4E2M1FN requires sm_100, sm_103, sm_110, sm_120 or sm_121")
    );
    assert_eq!(module.check(target(Arch::SM_107, 4)), Ok(()));
}

#[test]
fn what_the_assembler_drops_is_a_warning() {
    let waiting = located(|k| _ = k.value(Op::GdcWaitTko { token: None }, "token"));
    for (module, what) in [
        (&waiting, "cuda_tile.gdc_wait_tko"),
        (&hinted(None, Hint::ClusterSize(2)), "the hint `num_cta_in_cga`"),
        (&hinted(None, Hint::ClusterSize(3)), "the hint `num_cta_in_cga` of 3"),
        (&hinted(None, Hint::Latency(3)), "the hint `latency`"),
        (&hinted("sm_75".parse().ok(), Hint::Occupancy(1)), "a hint for sm_75"),
    ] {
        let found: Vec<String> =
            module.warnings(target(Arch::SM_80, 4)).iter().map(ToString::to_string).collect();
        assert_eq!(found, [format!("{what} has no effect; selected Tile IR 13.4, target sm_80")]);
        assert_eq!(module.check(target(Arch::SM_80, 4)), Ok(()));
    }
    assert_eq!(waiting.warnings(target(Arch::SM_90, 4)), []);
    assert_eq!(hinted(None, Hint::ClusterSize(2)).warnings(target(Arch::SM_90, 4)), []);
}

#[test]
fn what_one_release_fails_on_is_refused_for_that_release() {
    let valid = warptile_samples::valid();
    for (name, what, minor) in [
        ("a scan of two sources []", "cuda_tile.if in a reduction or a scan", 3),
        (
            "a reduction whose body divides by an outer value []",
            "cuda_tile.divi in a reduction or a scan",
            3,
        ),
        ("ftoi saturating signed f8E5M2 [i32]", "a saturating cuda_tile.ftoi from f8E5M2", 4),
    ] {
        let module =
            located(|k| (valid.iter().find(|sample| sample.name() == name).unwrap().build)(k));
        let next = minor + 1;
        let expected = format!(
            "k.rs:2:5: {what} requires tileiras 13.{next} or newer; selected tileiras 13.{minor}, target sm_90"
        );
        assert_eq!(refusals(&module, target(Arch::SM_90, minor))[0], expected);
        assert_eq!(module.check(target(Arch::SM_90, next)), Ok(()));
    }
}

#[test]
fn what_is_known_to_abort_an_assembler_is_refused_for_just_that_one() {
    use warptile_samples::aborts::{scaled_product, scanned_product};

    let aborted = |module: Module, arch| {
        let aborts =
            |minor: &u32| refusals(&module, target(arch, *minor)).concat().contains("aborts");
        Vec::from_iter((3..=5).filter(aborts))
    };
    let scaled = |sizes, arch| aborted(located(|k| scaled_product(k, sizes)), arch);
    assert_eq!(scaled([128, 32, 256], Arch::SM_103), [3, 4]);
    assert_eq!(scaled([256, 32, 256], Arch::SM_100), [3, 4]);
    assert_eq!(scaled([128, 32, 256], Arch::SM_120), []);
    assert_eq!(scaled([128, 64, 256], Arch::SM_100), []);
    assert_eq!(scaled([128, 32, 128], Arch::SM_100), []);
    let scan =
        |sizes, ty, axis, arch| aborted(located(|k| scanned_product(k, sizes, ty, axis)), arch);
    assert_eq!(scan([32, 32], "f16", 0, Arch::SM_100), [5]);
    assert_eq!(scan([64, 16], "bf16", 0, Arch::SM_90), [5]);
    assert_eq!(scan([64, 16], "f16", 0, Arch::SM_100), []);
    assert_eq!(scan([32, 32], "f16", 1, Arch::SM_90), []);
    assert_eq!(scan([32, 32], "f32", 0, Arch::SM_90), []);
}

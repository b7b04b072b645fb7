//! Naming architectures and versions, and what a target says when it refuses.

use miette::Diagnostic;
use warptile_target::{Arch, ArchSet, BytecodeVersion, CudaVersion, Feature, Refusal, TileTarget};

fn told<T: std::fmt::Debug>(outcome: Result<T, Refusal>) -> [String; 2] {
    let refusal = outcome.unwrap_err();
    [refusal.to_string(), refusal.help().unwrap().to_string()]
}

#[test]
fn architectures_parse_as_they_print() {
    for arch in ArchSet::all().archs() {
        assert_eq!(arch.to_string().parse(), Ok(arch));
    }
    assert_eq!("sm_121".parse(), Ok(Arch::from_compute_capability(12, 1)));
    assert_eq!("sm_75".parse().map(Arch::number), Ok(75));
    for text in ["", "90", "sm_", "sm_90a", "SM_90", "sm_9.0", "sm_-1", " sm_90", "sm_99999999999"]
    {
        let error = text.parse::<Arch>().unwrap_err();
        assert_eq!(error.to_string(), format!("`{text}` is not a GPU architecture"));
    }
}

#[test]
fn sets_read_as_a_choice() {
    assert_eq!(ArchSet::empty().to_string(), "no architecture");
    assert_eq!(ArchSet::SM_90.to_string(), "sm_90");
    assert_eq!(
        (ArchSet::SM_120 | ArchSet::SM_80 | ArchSet::SM_107).to_string(),
        "sm_80, sm_107 or sm_120"
    );
}

#[test]
fn versions_parse_and_order_as_numbers() {
    assert_eq!("13.4".parse(), Ok(CudaVersion::V13_4));
    assert!("13.10".parse::<CudaVersion>().unwrap() > CudaVersion::V13_5);
    for text in ["", "13", "13.", ".4", "13.4.92", "v13.4", "13,4"] {
        let error = text.parse::<CudaVersion>().unwrap_err();
        assert_eq!(error.to_string(), format!("`{text}` is not a CUDA release"));
    }
}

#[test]
fn a_target_takes_the_newest_bytecode_that_its_assembler_reads() {
    let bytecode = |major, minor| {
        TileTarget::new(Arch::SM_80, CudaVersion::new(major, minor)).unwrap().bytecode()
    };
    assert_eq!([bytecode(13, 2), bytecode(13, 3), bytecode(13, 4)], BytecodeVersion::ALL[1..4]);
    assert_eq!([bytecode(13, 5), bytecode(14, 0)], [BytecodeVersion::V13_5; 2]);
}

#[test]
fn an_unknown_assembler_allows_what_the_last_known_one_does() {
    for feature in Feature::ALL {
        assert_eq!(feature.archs(CudaVersion::new(14, 1)), feature.archs(CudaVersion::V13_5));
        assert_eq!(feature.archs(CudaVersion::new(13, 1)), ArchSet::empty());
    }
}

#[test]
fn an_assembler_that_is_too_old_names_the_one_to_install() {
    assert_eq!(
        told(TileTarget::new(Arch::SM_90, CudaVersion::V13_2)),
        [
            "sm_90 requires tileiras 13.3 or newer; selected tileiras 13.2, target sm_90",
            "install one with `warptile toolchain install 13.3`",
        ]
    );
    assert!(told(TileTarget::new(Arch::SM_107, CudaVersion::V13_3))[1].contains("install 13.4"));
    assert!(
        told(TileTarget::new(Arch::SM_80, CudaVersion::new(13, 1)))[1].contains("install 13.2")
    );
    let target = TileTarget::new(Arch::SM_90, CudaVersion::V13_3).unwrap();
    assert_eq!(
        told(target.with_bytecode(BytecodeVersion::V13_4))[0],
        "Tile IR 13.4 requires tileiras 13.4 or newer; selected tileiras 13.3, target sm_90"
    );
}

#[test]
fn a_refusal_says_what_was_needed_and_what_was_selected() {
    let [message, help] =
        told(TileTarget::new(Arch::from_compute_capability(7, 5), CudaVersion::V13_5));
    assert_eq!(message, "Tile IR cannot target sm_75");
    assert!(help.starts_with("use a GPU of architecture sm_80, sm_86,"), "{help}");

    let target = TileTarget::new(Arch::SM_86, CudaVersion::V13_2).unwrap();
    assert_eq!(
        told(target.require(Feature::Fp8, "fp8")),
        [
            "fp8 requires sm_100, sm_103, sm_110, sm_120 or sm_121; selected Tile IR 13.2, target sm_86",
            "compile for sm_100, sm_103, sm_110, sm_120 or sm_121, or write the kernel without it",
        ]
    );
    assert_eq!(
        told(target.require_bytecode(BytecodeVersion::V13_4, "this")),
        [
            "this requires Tile IR 13.4 or newer; selected Tile IR 13.2, target sm_86",
            "select bytecode 13.4; `warptile toolchain install 13.4` gets its assembler",
        ]
    );
}

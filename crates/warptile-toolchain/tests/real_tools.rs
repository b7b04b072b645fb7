//! NVIDIA's own assemblers. A test whose release is not installed is ignored, or with
//! `WARPTILE_REQUIRE_TOOLS=1` fails.

use std::fs;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use warptile_target::{Arch, CudaVersion};
use warptile_toolchain::{Assembler, Error, Failure, Nvrtc, Options, Ptxas};

/// An element-wise kernel named `blend`, with debug information.
const BLEND: &[u8] = include_bytes!("data/blend_dbg.v13_2.tilebc");
/// A kernel that only sm_107 can run.
const SCALES: &[u8] = include_bytes!("data/unsigned_scales.v13_4.tilebc");

macro_rules! named {
    ($($test:ident),* $(,)?) => { [$((stringify!($test), $test as fn(&Assembler))),*] };
}

fn main() -> ExitCode {
    let required = std::env::var_os("WARPTILE_REQUIRE_TOOLS").is_some_and(|value| value == "1");
    let tests = named![
        makes_the_same_cubin_twice,
        keeps_lines_only_when_asked,
        has_the_tools_of_its_release,
        knows_hopper_from_13_3,
        names_bytecode_that_is_too_new_or_not_for_the_gpu,
        refuses_what_is_not_bytecode,
        its_ptxas_reports_resources_and_refusals,
        works_under_an_awkward_path_and_names_missing_parts,
    ];
    let mut trials = Vec::new();
    for &version in CudaVersion::ASSEMBLERS {
        let installed = Assembler::installed(version);
        for (name, test) in tests {
            let (assembler, ignored) = (installed.clone(), installed.is_none() && !required);
            let trial = Trial::test(format!("tileiras_{version}::{name}"), move || {
                test(&assembler.ok_or(format!("run `warptile toolchain install {version}`"))?);
                Ok(())
            });
            trials.push(trial.with_ignored_flag(ignored));
        }
    }
    for version in [CudaVersion::new(13, 0), CudaVersion::V13_4] {
        let trial = Trial::test(format!("nvrtc_{version}::compiles_and_refuses"), move || {
            compiles_and_refuses(&Nvrtc::install(version)?, version);
            Ok(())
        });
        trials.push(trial.with_ignored_flag(!required && Nvrtc::installed(version).is_none()));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn contains(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

fn failure(result: Result<Vec<u8>, Error>) -> (Failure, String) {
    match result {
        Err(Error::Assemble { failure, output, .. }) => (failure, output),
        other => panic!("expected a failed run, found {:?}", other.map(|cubin| cubin.len())),
    }
}

fn blend(assembler: &Assembler) -> Result<Vec<u8>, Error> {
    assembler.assemble(BLEND, Arch::SM_80, &Options::default())
}

fn makes_the_same_cubin_twice(assembler: &Assembler) {
    let cubin = blend(assembler).unwrap();
    const MACHINE_CUDA: u16 = 190;
    assert_eq!(cubin[18..20], MACHINE_CUDA.to_le_bytes());
    assert!(contains(&cubin, ".text.blend"));
    assert!(cubin == blend(assembler).unwrap());
}

fn keeps_lines_only_when_asked(assembler: &Assembler) {
    let mut options = Options::default();
    for line_info in [false, true] {
        options.line_info = line_info;
        let cubin = assembler.assemble(BLEND, Arch::SM_80, &options).unwrap();
        assert_eq!(contains(&cubin, ".nv_debug_line_sass"), line_info);
    }
}

fn has_the_tools_of_its_release(assembler: &Assembler) {
    assert!(assembler.build().starts_with(&format!("{}.", assembler.version())));
    assert!(assembler.tool("nvcc").is_some());
    assert_eq!(assembler.tool("tileirdisasm").is_some(), assembler.version() >= CudaVersion::V13_4);
    let ptxas = Assembler::at(assembler.tool("ptxas").unwrap());
    assert!(matches!(ptxas, Err(Error::NotAnAssembler { .. })), "{ptxas:?}");
}

fn knows_hopper_from_13_3(assembler: &Assembler) {
    let result = assembler.assemble(BLEND, Arch::SM_90, &Options::default());
    assert_eq!(result.is_ok(), assembler.version() >= CudaVersion::V13_3);
    if let Err(refusal) = assembler.target(Arch::SM_90) {
        assert_eq!(failure(result).0, Failure::Target(Box::new(refusal)));
    }
}

fn names_bytecode_that_is_too_new_or_not_for_the_gpu(assembler: &Assembler) {
    let (failure, output) = failure(assembler.assemble(SCALES, Arch::SM_80, &Options::default()));
    if assembler.version() < CudaVersion::V13_4 {
        assert_eq!(failure, Failure::BytecodeTooNew { bytecode: CudaVersion::V13_4 });
    } else {
        assert_eq!(failure, Failure::Incompatible);
        assert!(output.contains("unsupported type"), "{output}");
    }
}

fn refuses_what_is_not_bytecode(assembler: &Assembler) {
    for input in [b"some text", &BLEND[..BLEND.len() / 2]] {
        let (failure, output) =
            failure(assembler.assemble(input, Arch::SM_80, &Options::default()));
        assert_eq!(failure, Failure::InvalidBytecode);
        assert!(output.contains("does not correspond to Tile IR"), "{output}");
    }
}

fn works_under_an_awkward_path_and_names_missing_parts(assembler: &Assembler) {
    // Beside the original, so that hard links can stand for copies.
    let original = assembler.path().ancestors().nth(2).unwrap();
    let root = tempfile::Builder::new().prefix("l'outil à moi ").tempdir_in(original).unwrap();
    let add = |part: &str| {
        let link = root.path().join(part);
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        fs::hard_link(original.join(part), &link).map(|()| link).unwrap()
    };
    let moved = Assembler::at(add("bin/tileiras")).unwrap();
    for (missing, part) in [("ptxas", "bin/ptxas"), ("libnvvm", "lib/libnvvm.so.4")] {
        assert_eq!(failure(blend(&moved)).0, Failure::Incomplete { missing });
        add(part);
    }
    assert!(contains(&blend(&moved).unwrap(), ".text.blend"));
}

fn its_ptxas_reports_resources_and_refusals(assembler: &Assembler) {
    let (ptxas, options) =
        (Ptxas::at(assembler.tool("ptxas").unwrap()).unwrap(), Options::default());
    assert_eq!((ptxas.version(), Ptxas::at(assembler.path())), (assembler.version(), None));
    let accesses = |line: fn(usize) -> String| (0..64).map(line).collect::<String>();
    let loads = accesses(|at| format!("ld.volatile.shared.b32 %r{at}, [held+{}];\n", 4 * at));
    let stores = accesses(|at| format!("st.volatile.shared.b32 [held], %r{at};\n"));
    let head = ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry empty() { ret; }";
    let ptx = format!(
        "{head}\n.visible .entry tight() .maxnreg 32 {{ .reg .b32 %r<64>; .shared .b32 held[64];\n{loads}{stores} }}"
    );
    let kernels = ptxas.assemble(&ptx, "sm_80", &options).unwrap().kernels;
    let [empty, tight] =
        ["empty", "tight"].map(|name| kernels.iter().find(|kernel| kernel.name == name).unwrap());
    assert_eq!((empty.shared, empty.stack, empty.spill_stores), (0, 0, 0));
    assert_eq!((tight.registers, tight.shared), (32, 256));
    assert!(
        [tight.stack, tight.spill_stores, tight.spill_loads].iter().all(|bytes| *bytes >= 128),
        "{tight}"
    );

    let refusal = ptxas.assemble(&ptx.replace("ret;", "rest;"), "sm_80", &options).unwrap_err();
    assert!(
        matches!(&refusal, Error::Compile { output, reproducer: None, .. } if output.contains("rest")),
        "{refusal}"
    );
}

fn compiles_and_refuses(nvrtc: &Nvrtc, version: CudaVersion) {
    let (source, options) =
        ("extern \"C\" __global__ void one(int* x) { *x = 1; }", Options::default());
    assert_eq!(nvrtc.version(), version);
    assert!(nvrtc.cubin(source, "sm_90a", &options).unwrap().starts_with(b"\x7fELF"));
    assert!(nvrtc.ptx(source, "sm_90a", &options).unwrap().contains(".entry one("));
    let refusal = nvrtc.cubin(&source.replace('1', "two"), "sm_80", &options).unwrap_err();
    assert!(refusal.to_string().contains("\"two\" is undefined"), "{refusal}");
}

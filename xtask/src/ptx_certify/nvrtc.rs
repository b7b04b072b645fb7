//! Inline assembly goes through NVRTC, and the PTX that comes out through ptxas and our checker.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int, c_void};
use std::fmt::Write;
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use libloading::Library;
use miette::{IntoDiagnostic, Result, WrapErr, bail, ensure};
use warptile_ptx::{Access, Register, RegisterType, Target};
use warptile_target::CudaVersion;

use super::ptxas::{Ptxas, has_sampler};
use super::{Case, Outcome};
use crate::shell::{python, run, target_dir};

/// Between them, these have every form.
const TARGETS: [&str; 5] = ["sm_90a", "sm_100a", "sm_107a", "sm_120a", "sm_103a"];

const CALLEE: &str = "extern \"C\" __device__ __noinline__ void callee() { asm volatile(\"\"); }\n";

pub fn certify(ptxas: &Ptxas, cases: &[&Case]) -> Result<Outcome> {
    let nvrtc = Nvrtc::load(ptxas.release)?;
    let mut groups: BTreeMap<(&str, bool), Vec<&Case>> = BTreeMap::new();
    for case in cases {
        let first = |name: &str| case.form.version_on(name.parse().ok()?);
        if let Some(name) =
            TARGETS.iter().find(|name| first(name).is_some_and(|v| v <= ptxas.newest))
        {
            groups.entry((name, has_sampler(&case.line))).or_default().push(case);
        }
    }
    let mut outcome = Outcome::default();
    for ((name, has_samplers), cases) in groups {
        let target: Target = name.parse()?;
        let mut source = CALLEE.to_owned();
        cases.iter().enumerate().for_each(|(index, case)| write_kernel(&mut source, index, case));
        let mut ptx = nvrtc.compile(&source, target)?;
        if has_samplers {
            let header = format!(".target {name}");
            ptx = ptx.replacen(&header, &format!("{header}, texmode_independent"), 1);
        }
        ensure!(ptx.matches(".entry").count() == cases.len(), "NVRTC dropped kernels for {name}");
        let ran = ptxas.check(&ptx, target)?;
        ensure!(ran.succeeded, "ptxas refuses NVRTC's output for {name}:\n{}", ran.log);
        warptile_ptx::check("nvrtc.ptx", &ptx)?;
        outcome.accepted += cases.len();
    }
    Ok(outcome)
}

/// Every other kernel has a guard.
fn write_kernel(source: &mut String, index: usize, case: &Case) {
    let example = case.form.example();
    let guarded = example.clone().guarded(&Register::new("%guard", RegisterType::Pred), false);
    let is_guarded = index % 2 == 1 && !case.line.contains("argument");
    let instruction = guarded.ok().filter(|_| is_guarded).unwrap_or(example);
    let variable = |register: &Register| register.name.replace('%', "v_");
    let _ = writeln!(source, "extern \"C\" __global__ void kernel{index}(char* memory) {{");
    // The compiler does not see the call in the assembly, and would drop the function.
    *source += if case.form.name() == "call" { "callee();\n" } else { "" };
    let mut after = String::new();
    for (slot, (register, access)) in instruction.registers().into_iter().enumerate() {
        let (ty, name) = (register.ty.cuda_type(), variable(register));
        let place = format!("*({ty}*)(memory + {})", 16 * slot);
        let _ = writeln!(source, "{ty} {name} = {place};");
        if access != Access::Read {
            let _ = writeln!(after, "{place} = {name};");
        }
    }
    *source +=
        "asm volatile(\".param .align 16 .b8 argument[16]; cases: .branchtargets done;\");\n";
    let _ = writeln!(source, "{}", instruction.inline_asm(variable));
    let _ = writeln!(source, "asm volatile(\"done:\");\n{after}}}");
}

struct Nvrtc {
    library: Library,
    /// NVRTC opens this by name, and finds it only if it is already loaded.
    _builtins: Library,
}

type Program = *mut c_void;
type Strings = *const *const c_char;
type Create = unsafe extern "C" fn(
    *mut Program,
    *const c_char,
    *const c_char,
    c_int,
    Strings,
    Strings,
) -> c_int;
type Compile = unsafe extern "C" fn(Program, c_int, Strings) -> c_int;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type Get = unsafe extern "C" fn(Program, *mut u8) -> c_int;
type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;

/// Installs NVIDIA's wheel under `target/`, and gives the folder of its libraries.
fn install(release: CudaVersion) -> Result<PathBuf> {
    let home = target_dir()?.join(format!("nvrtc-{release}"));
    if !home.exists() {
        let partial = tempfile::tempdir_in(target_dir()?).into_diagnostic()?;
        let mut pip = python("-m pip install --quiet --no-deps --no-user --only-binary=:all:");
        pip.arg(format!("nvidia-cuda-nvrtc=={release}.*"));
        run(pip.arg("--target").arg(partial.path().join("wheel")))?;
        std::fs::rename(partial.path().join("wheel"), &home).into_diagnostic()?;
    }
    Ok(home.join("nvidia/cu13/lib"))
}

impl Nvrtc {
    fn load(release: CudaVersion) -> Result<Nvrtc> {
        let folder = install(release)?;
        let open = |name: String| {
            // SAFETY: these are NVIDIA's libraries, whose initialisers ask nothing of the caller.
            let library = unsafe { Library::new(folder.join(&name)) };
            library.into_diagnostic().wrap_err(format!("could not load {name}"))
        };
        let _builtins = open(format!("libnvrtc-builtins.so.{release}"))?;
        Ok(Nvrtc { library: open(format!("libnvrtc.so.{}", release.major))?, _builtins })
    }

    fn compile(&self, source: &str, target: Target) -> Result<String> {
        let source = CString::new(source).into_diagnostic()?;
        let arch = format!("-arch={target}").replace("sm_", "compute_");
        let arch = CString::new(arch).into_diagnostic()?;
        let options = [arch.as_ptr(), c"--device-int128".as_ptr()];
        let library = &self.library;
        // SAFETY: each type is the function's in nvrtc.h. The strings outlive the calls, the
        // buffer has the size that NVRTC asks for, and the program is not used once destroyed.
        let (status, mut text) = unsafe {
            let create = library.get::<Create>("nvrtcCreateProgram").into_diagnostic()?;
            let compile = library.get::<Compile>("nvrtcCompileProgram").into_diagnostic()?;
            let destroy = library.get::<Destroy>("nvrtcDestroyProgram").into_diagnostic()?;
            let mut program = null_mut();
            let created = create(&mut program, source.as_ptr(), null(), 0, null(), null());
            ensure!(created == 0, "nvrtcCreateProgram gave {created}");
            let status = compile(program, options.len() as c_int, options.as_ptr());
            let getter = if status == 0 { "nvrtcGetPTX" } else { "nvrtcGetProgramLog" };
            let mut size = 0;
            library.get::<GetSize>(&*format!("{getter}Size")).into_diagnostic()?(
                program, &mut size,
            );
            let mut text = vec![0; size];
            if size > 0 {
                library.get::<Get>(getter).into_diagnostic()?(program, text.as_mut_ptr());
            }
            destroy(&mut program);
            (status, text)
        };
        text.pop_if(|last| *last == 0);
        let text = String::from_utf8_lossy(&text).into_owned();
        if status != 0 {
            bail!("NVRTC refuses the inline assembly for {target}:\n{text}");
        }
        Ok(text)
    }
}

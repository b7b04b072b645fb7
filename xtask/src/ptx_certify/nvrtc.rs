//! Inline assembly goes through NVRTC, and the PTX that comes out through ptxas and our checker.

use std::collections::BTreeMap;
use std::fmt::Write;

use miette::{Result, ensure};
use warptile::toolchain::{Nvrtc, Options};
use warptile_ptx::{Access, Register, RegisterType, Target};

use super::ptxas::{Ptxas, has_sampler};
use super::{Case, Outcome};

/// Between them, these have every form.
const TARGETS: [&str; 5] = ["sm_90a", "sm_100a", "sm_107a", "sm_120a", "sm_103a"];

const CALLEE: &str = "extern \"C\" __device__ __noinline__ void callee() { asm volatile(\"\"); }\n";

pub fn certify(ptxas: &Ptxas, cases: &[&Case]) -> Result<Outcome> {
    let nvrtc = Nvrtc::install(ptxas.release)?;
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
        let mut ptx = nvrtc.ptx(&source, name, &Options::default())?;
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

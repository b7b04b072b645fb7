//! The code pass: ptxas generates machine code for each form.

use std::fmt::Write;

use miette::Result;
use warptile_ptx::{Access, RegisterType, Target};

use super::ptxas::{Ptxas, has_sampler, preamble};
use super::{Case, Outcome, in_parallel};

const MODULE_LINES: usize = 1000;
const KERNEL_LINES: usize = 10;

pub fn certify(ptxas: &Ptxas, cases: &[&Case], target: Target) -> Result<Outcome> {
    let is_claimed = |case: &&Case| case.form.version_on(target).is_some_and(|v| v <= ptxas.newest);
    let (with, without): (Vec<&Case>, Vec<&Case>) =
        cases.iter().copied().filter(is_claimed).partition(|case| has_sampler(&case.line));
    let modules = Vec::from_iter(with.chunks(MODULE_LINES).chain(without.chunks(MODULE_LINES)));
    in_parallel(&modules, |cases| {
        let mut outcome = Outcome::default();
        assemble(ptxas, target, cases, &mut outcome).map(|()| outcome)
    })
}

/// The messages of the code pass may name innocent lines, so a failed module is halved.
fn assemble(ptxas: &Ptxas, target: Target, cases: &[&Case], outcome: &mut Outcome) -> Result<()> {
    let header = (target, ptxas.newest);
    let mut text = preamble(header, has_sampler(&cases[0].line));
    text += ".func (.param .align 16 .b8 result[16]) source() { ret; }\n";
    text += ".func sink(.param .align 16 .b8 input[16]) { ret; }\n";
    let mut rest = cases;
    while !rest.is_empty() {
        let sharing = rest.iter().take(KERNEL_LINES).take_while(|case| !needs_own_kernel(case));
        let kernel;
        (kernel, rest) = rest.split_at(sharing.count().max(1));
        write_kernel(&mut text, rest.len(), kernel);
    }
    let ran = ptxas.run(&text, &[&format!("-arch={target}"), "-O0"])?;
    if !ran.succeeded && cases.len() > 1 {
        let (front, back) = cases.split_at(cases.len() / 2);
        assemble(ptxas, target, front, outcome)?;
        return assemble(ptxas, target, back, outcome);
    }
    let refusal = (!ran.succeeded).then(|| ran.log.lines().next().unwrap_or("ptxas crashed"));
    cases.iter().for_each(|case| outcome.compare(header, &case.line, None, refusal));
    Ok(())
}

/// These use most of the registers, end the kernel, or may not meet another `.cta_group`.
fn needs_own_kernel(case: &Case) -> bool {
    case.line.len() > 400
        || case.line.contains(".cta_group")
        || case.line.starts_with("wgmma")
        || case.form.origin().0 == "control"
}

/// Unused results are removed even at `-O0`, so operands come from memory and results go there.
fn write_kernel(text: &mut String, number: usize, cases: &[&Case]) {
    let _ = writeln!(text, ".entry kernel{number}(.param .u64 memory) .maxnreg 255 {{");
    *text += ".reg .b64 %memory; .reg .b32 %flag; ld.param.u64 %memory, [memory];\n";
    *text += "cases: .branchtargets done;\n";
    for case in cases {
        let (example, mut after) = (case.form.example(), String::new());
        *text += "{\n";
        for (register, access) in example.registers() {
            let (name, ty) = (&register.name, register.ty);
            let (load, store) = match (ty, ty.bits()) {
                (RegisterType::Pred, _) => (
                    format!(
                        "ld.volatile.global.b32 %flag, [%memory]; setp.ne.b32 {name}, %flag, 0;"
                    ),
                    format!("@{name} st.volatile.global.b32 [%memory], 1;"),
                ),
                (_, bits) => (
                    format!("ld.volatile.global.b{bits} {name}, [%memory];"),
                    format!("st.volatile.global.b{bits} [%memory], {name};"),
                ),
            };
            let _ = writeln!(text, ".reg {ty} {name};");
            *text += if access == Access::Write { "" } else { &load };
            after += if access == Access::Read { "" } else { &store };
        }
        // A call's parameter may be used only beside its call.
        let (declared, line) = (".param .align 16 .b8 argument[16];", &case.line);
        let code = match (line.contains("[argument]"), case.form.name()) {
            (true, "ld") => format!("{declared} call (argument), source; {line}"),
            (true, _) => format!("{declared} {line} call sink, (argument);"),
            (false, _) => line.clone(),
        };
        let _ = writeln!(text, "\n{code}\n{after}\n}}");
    }
    *text += "done: ret;\n}\n";
}

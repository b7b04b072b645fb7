//! Running generated kernels on both devices, and saying where they part.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use warptile::codegen::{self, Convention};
use warptile::driver::{self, LaunchConfig, Stream};
use warptile::interp::{self, Arg, Buffer, Report};
use warptile::ir::{Field, ScalarType};
use warptile::target::{Arch, CudaVersion};
use warptile::toolchain::{Assembler, Options, Ptxas};
use warptile::{Backend, Device, Error, sim, simt};

use super::writer::{Note, PASSES};
use super::{Generated, Recipe};

/// What a comparison found.
#[derive(Default)]
pub struct Comparison {
    /// How many kernels ran on both devices.
    pub kernels: usize,
    /// A line for each kernel that the assembler failed on.
    pub skipped: Vec<String>,
    /// A line for each divergence, and for each other kernel that did not run.
    pub failures: Vec<String>,
    /// For each inexact operation, the farthest that the GPU was, and the bound.
    errors: BTreeMap<String, (u64, u64)>,
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (op, (worst, bound)) in &self.errors {
            writeln!(f, "{op}: {worst} of {bound} ulps")?;
        }
        self.skipped.iter().chain(&self.failures).try_for_each(|line| writeln!(f, "{line}"))?;
        let (skipped, failures) = (self.skipped.len(), self.failures.len());
        write!(f, "{} kernels compared, {skipped} skipped, {failures} failures", self.kernels)
    }
}

impl Generated {
    /// What the output holds where nothing is stored: an ordinary number of any type.
    fn blank_output(&self) -> Vec<u8> {
        vec![0x3C; self.part_bytes * self.parts_per_block * self.blocks as usize]
    }

    /// Runs the kernel on the interpreter, and gives its output.
    pub fn interpret(&self) -> Result<Vec<u8>, Report> {
        let [input, output] = [0, 1].map(|buffer| Arg::Pointer { buffer, offset: 0 });
        let (args, mut output) =
            ([input, output, Arg::Scalar(self.part_bytes as u64)], self.blank_output());
        let buffers = &mut [Buffer::ReadOnly(&self.input), Buffer::Writable(&mut output)];
        interp::run(&self.module, "k", [self.blocks, 1, 1], &args, buffers, &Default::default())?;
        Ok(output)
    }

    /// Assembles the kernel, and leaves the disk cache alone.
    pub fn assemble(&self, assembler: &Assembler, arch: Arch) -> warptile::Result<Vec<u8>> {
        let target = assembler.target(arch)?;
        let module = self.module.legalised(Some(arch));
        module.check(target)?;
        let bytecode = warptile::bytecode::encode(&module, target.bytecode())?;
        Ok(assembler.assemble(&bytecode, arch, &Options::default())?)
    }

    /// The native back end's PTX, in the standard launch convention.
    pub fn ptx(&self, arch: Arch) -> warptile::Result<simt::Ptx> {
        let target = Convention::Standard.target(arch);
        let (target, mut options) = (target.expect("PTX knows it"), codegen::Options::default());
        options.convention = Convention::Standard;
        Ok(codegen::lower(&self.module, &self.module.kernels()[0], target, options)?
            .module
            .ptx(target)?)
    }

    fn simulate(&self, ptx: &simt::Ptx) -> warptile::Result<Vec<u8>> {
        let [input, output] = [0, 1].map(|buffer| sim::address(buffer, 0).to_le_bytes().to_vec());
        let args = [input, output, (self.part_bytes as u32).to_le_bytes().to_vec()];
        let (program, mut output) = (sim::Program::new(ptx.module(), "k")?, self.blank_output());
        let buffers = &mut [sim::Buffer::ReadOnly(&self.input), sim::Buffer::Writable(&mut output)];
        sim::Launch::new(&program, [self.blocks, 1, 1], [1; 3], &args).run(buffers)?;
        Ok(output)
    }

    fn launch(&self, module: &driver::Module, stream: &Stream) -> Result<Vec<u8>, driver::Error> {
        let mut bytes = self.blank_output();
        let [input, output] =
            [&self.input, &bytes].map(|bytes| driver::Buffer::new(stream, bytes.len()));
        let (input, output) = (input?, output?);
        input.write(0, &self.input)?;
        output.write(0, &bytes)?;
        // SAFETY: Every generated kernel has three parameters.
        let function = unsafe { module.function_with_arity("k", 3) }?;
        let args = [
            driver::Arg::read(&input),
            driver::Arg::write(&output),
            (self.part_bytes as i32).into(),
        ];
        // SAFETY: The interpreter ran it with these arguments, and found no stray access and no race.
        unsafe {
            stream.launch(&function, &LaunchConfig::new([self.blocks, 1, 1], [1; 3]), &args)
        }?;
        output.read(0, &mut bytes)?;
        Ok(bytes)
    }

    fn element(&self, output: &[u8], note: &Note, part: usize, at: usize) -> u64 {
        let bytes = &output[part * self.part_bytes + note.offset + at * note.ty.bytes()..]
            [..note.ty.bytes()];
        bytes.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte))
    }

    /// Describes each result that is too far off, and whose operands were right.
    fn divergences(&self, recipe: Recipe, cpu: &[u8], gpu: &[u8], found: &mut Comparison) {
        found.kernels += 1;
        let (mut spoilt, mut has_diverged) = (Vec::new(), false);
        for note in &self.notes {
            let mut worst = (0, 0, 0);
            for part in 0..self.parts_per_block * self.blocks as usize {
                let range = part * self.part_bytes + note.offset..;
                let length = note.count * note.ty.bytes();
                if cpu[range.clone()][..length] != gpu[range][..length] {
                    for at in 0..note.count {
                        let [ours, theirs] =
                            [cpu, gpu].map(|output| self.element(output, note, part, at));
                        worst = worst.max((distance(note.ty, ours, theirs), part, at));
                    }
                }
            }
            let (ulps, part, at) = worst;
            let mut is_downstream =
                has_diverged && note.value.is_some() && note.operand_types.is_empty();
            note.op.for_each_operand(|operand| is_downstream |= spoilt.contains(&operand));
            if ulps > note.ulps || is_downstream {
                spoilt.extend(note.value);
            }
            if ulps > note.ulps && !is_downstream {
                let [ours, theirs] =
                    [cpu, gpu].map(|it| show(note.ty, self.element(it, note, part, at)));
                let (op, operands) = (describe(note), operands(recipe, note, part, at));
                let order = if has_diverged { "also" } else { "first" };
                found.failures.push(format!(
                    "{op}: {ours} here, {theirs} on the GPU{operands} ({recipe:?} {order}, offset {}, part {part}, element {at})",
                    note.offset
                ));
                has_diverged = true;
            } else if note.ulps > 0 && !is_downstream && !has_diverged {
                let name = format!("{} to {}", note.op.info().name, note.ty);
                let entry = found.errors.entry(format!("{name} ({})", note.ulps)).or_default();
                *entry = (entry.0.max(ulps), note.ulps);
            }
        }
    }
}

/// How many representable values apart two elements are. All NaNs are alike, but the zeros are not.
fn distance(ty: ScalarType, a: u64, b: u64) -> u64 {
    let Some(format) = ty.float_format() else { return a.abs_diff(b) };
    let place = |bits: u64| {
        let size = i128::from((bits & !format.sign_bit()) >> ty.spare_bits());
        if bits & format.sign_bit() == 0 { size } else { !size }
    };
    match (format.decode(a).is_nan(), format.decode(b).is_nan()) {
        (false, false) => place(a).abs_diff(place(b)) as u64,
        (true, true) => 0,
        _ => u64::MAX,
    }
}

fn show(ty: ScalarType, bits: u64) -> String {
    match ty.float_format() {
        Some(format) => format!("{:?} ({bits:#x})", format.decode(bits)),
        None => ty.sign_extend(bits).to_string(),
    }
}

fn describe(note: &Note) -> String {
    let mut text = note.op.info().name.to_owned();
    note.op.with_fields(|fields| {
        for (info, field) in fields {
            match field {
                Field::Enum { name, .. } => _ = write!(text, " {name}"),
                Field::Flag(true) => _ = write!(text, " {}", info.name),
                Field::Region(body) => _ = write!(text, " {{{}}}", body.ops[0].op.info().name),
                _ => {}
            }
        }
    });
    let types = Vec::from_iter(note.operand_types.iter().map(|ty| ty.name()));
    format!("{text} ({}) to {}", types.join(", "), note.ty)
}

/// The elements at `at` of those operands that are as large as the result.
fn operands(recipe: Recipe, result: &Note, part: usize, at: usize) -> String {
    let verbose = recipe.write(true);
    let Ok(output) = verbose.interpret() else { return String::new() };
    let same = verbose.notes.iter().find(|note| note.offset == result.offset);
    let mut text = String::new();
    same.expect("both kernels have the same notes").op.for_each_operand(|operand| {
        let note = verbose.notes.iter().find(|note| note.value == Some(operand));
        if let Some(note) = note.filter(|note| note.count == result.count) {
            let passes = part % verbose.parts_per_block;
            let part = part - passes + passes % PASSES.pow(note.depth as u32);
            let lead = if text.is_empty() { ", from" } else { " and" };
            _ = write!(text, "{lead} {}", show(note.ty, verbose.element(&output, note, part, at)));
        }
    });
    text
}

/// Runs `recipes` on the interpreter and on `device`, which is a GPU or the simulator. A fault of
/// the GPU ends it.
pub fn compare(device: &Device, recipes: &[Recipe]) -> warptile::Result<Comparison> {
    let selection = device.backend()?.expect("the device compiles kernels");
    let (arch, is_native) = (selection.arch, selection.backend == Backend::Native);
    let assembler = (!is_native).then(|| Assembler::find(Some(arch))).transpose()?;
    // The driver compiles only one kernel at a time.
    let ptxas = Ptxas::find(CudaVersion::new(13, 0)).ok();
    let (recipes, found) = (Mutex::new(recipes.iter().copied()), Mutex::new(Comparison::default()));
    let has_faulted = AtomicBool::new(false);
    let next = || recipes.lock().unwrap().next().filter(|_| !has_faulted.load(Ordering::Relaxed));
    let run = |recipe: Recipe| -> warptile::Result<()> {
        let generated = recipe.generate();
        let cpu = generated.interpret()?;
        let Some(stream) = device.stream() else {
            let simulated = generated.simulate(&generated.ptx(arch)?)?;
            generated.divergences(recipe, &cpu, &simulated, &mut found.lock().unwrap());
            return Ok(());
        };
        let cubin = match (&assembler, &ptxas) {
            (Some(assembler), _) => Some(generated.assemble(assembler, arch)?),
            (None, Some(ptxas)) => {
                let own = device.arch().and_then(|own| Convention::Standard.target(own));
                let (ptx, target) = (generated.ptx(arch)?, own.expect("PTX knows this GPU"));
                Some(ptxas.assemble(ptx.text(), &target.to_string(), &Options::default())?.cubin)
            }
            (None, None) => None,
        };
        let module = match cubin {
            // SAFETY: The image is the whole output of an assembler that reported success.
            Some(cubin) => unsafe { driver::Module::load(stream.context(), &cubin) }?,
            None => driver::Module::from_ptx(stream.context(), generated.ptx(arch)?.text())?,
        };
        // One kernel at a time is on the GPU, so that a fault names the right one.
        let mut found = found.lock().unwrap();
        if !has_faulted.load(Ordering::Relaxed) {
            let gpu = generated
                .launch(&module, stream)
                .inspect_err(|_| has_faulted.store(true, Ordering::Relaxed))?;
            generated.divergences(recipe, &cpu, &gpu, &mut found);
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(recipe) = next() {
                    let Ok(outcome) = catch_unwind(AssertUnwindSafe(|| run(recipe))) else {
                        found.lock().unwrap().failures.push(format!("{recipe:?} panicked"));
                        continue;
                    };
                    let Err(error) = outcome else { continue };
                    let mut found = found.lock().unwrap();
                    match error {
                        Error::Toolchain(_) if !is_native => {
                            found.skipped.push(format!("{recipe:?} skipped: {error}"))
                        }
                        _ => found.failures.push(format!("{recipe:?} did not run: {error}")),
                    }
                }
            });
        }
    });
    Ok(found.into_inner().unwrap())
}

//! Specialising a checked launch's kernel.

use std::fmt::Write;

use warptile_target::{Arch, Diagnostics};

use super::check::has_many_rows;
use super::{Code, Conditions, Launch, Plan};
use crate::KernelError;
use crate::emit::{Level, ThreadEmitter, TileEmitter};
use crate::stage::{self, Recorded, Tracer};

/// A kernel's symbol. The assembler takes only ASCII, and the suffix keeps it clear of the names of
/// library functions.
fn symbol(name: &str) -> String {
    let mut symbol = String::new();
    for letter in name.chars() {
        _ = if letter.is_ascii() {
            symbol.write_char(letter)
        } else {
            write!(symbol, "_u{:x}_", u32::from(letter))
        };
    }
    symbol + "_kernel"
}

impl Plan {
    /// Runs the kernel's body to record it, with its hints for `arch` if that is given. A dependent
    /// launch is checked too.
    ///
    /// # Panics
    /// If it is called a second time.
    pub fn trace(
        &mut self,
        arch: Option<Arch>,
    ) -> Result<(Code, Conditions), Diagnostics<KernelError>> {
        let body = self.launch.body.take().expect("a plan is traced once");
        let Launch { args, hints, .. } = &self.launch;
        let symbol = symbol(args.kernel.name);
        let level = match self.launch.bounds() {
            Some(bounds) => Level::Threads(ThreadEmitter::new(symbol, bounds).into()),
            None => Level::Tiles(TileEmitter::new(symbol).into()),
        };
        let mut tracer = Tracer::new(args.id, level, arch, args.kernel.at);
        tracer.memory.grid = self.grid;
        for (number, (num, bits)) in args.scalars.iter().enumerate() {
            tracer.declare_scalar(number, *num, *bits);
        }
        let output =
            self.first_output.and_then(|number| Some((number, args.tensors[number].tiling()?)));
        args.tensors.iter().for_each(|tensor| tracer.declare_tensor(tensor.clone()));
        args.maps.iter().for_each(|_| _ = tracer.with_threads(ThreadEmitter::declare_map));
        let many_rows = has_many_rows(self.first_output, self.grid);
        if let Some((number, tiling)) = output
            && let Err(stop) = tracer.locate_block(number, tiling, many_rows)
        {
            tracer.report(stop);
        }
        let tracer = stage::trace(tracer, body);
        let depends_on_host_state =
            tracer.depends_on_host_state || !args.referents.iter().all(|ty| stage::is_frozen(ty));
        let hints = tracer.hints(hints.iter().flatten().copied().collect());
        let (recorded, reliance) = tracer.finish(hints, args.kernel.at)?;
        let through_nvrtc = args.threads.as_ref().is_some_and(|options| options.through_nvrtc);
        let code = match recorded {
            Recorded::Tiles(module) => Code::Tiles(module),
            Recorded::Threads(module) => Code::Threads { module, through_nvrtc },
        };
        if self.is_dependent() {
            self.check_overlap(&code.overlap())?;
        }
        Ok((code, Conditions { reliance: reliance.into(), depends_on_host_state }))
    }
}

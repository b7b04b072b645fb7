//! Specialising a checked launch's kernel.

use std::fmt::Write;

use warptile_target::{Arch, Diagnostics};
use warptile_tile_ir::Type;

use super::check::has_many_rows;
use super::{Code, Conditions, Launch, Plan, Tiling};
use crate::KernelError;
use crate::memory::Memory;
use crate::stage::{self, Tracer};
use crate::thread::Threads;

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
        let mut tracer =
            Tracer::new(args.id, symbol(args.kernel.name), Memory::default(), arch, args.kernel.at);
        tracer.threads = self.launch.bounds().map(Threads::new);
        for (ty, _) in &args.scalars {
            let ty = tracer.ir.intern(Type::scalar(*ty));
            tracer.arg(ty);
        }
        let output =
            self.first_output.and_then(|number| Some((number, args.tensors[number].tiling()?)));
        args.tensors.iter().for_each(|tensor| tracer.declare_tensor(tensor.clone()));
        args.maps.iter().for_each(|_| tracer.declare_map());
        if let Some((number, Tiling { tile, group, .. })) = output
            && let Err(stop) = tracer.locate_block(
                number,
                tile,
                *group,
                has_many_rows(self.first_output, self.grid),
            )
        {
            tracer.report(stop);
        }
        let tracer = stage::trace(tracer, body);
        let depends_on_host_state =
            tracer.depends_on_host_state || !args.referents.iter().all(|ty| stage::is_frozen(ty));
        let (code, memory) = match &args.threads {
            Some(options) => {
                let (module, memory) =
                    tracer.finish_threads(symbol(args.kernel.name), args.kernel.at)?;
                (Code::Threads { module, through_nvrtc: options.through_nvrtc }, memory)
            }
            None => {
                let hints = tracer.hints(hints.iter().flatten().copied().collect());
                let (module, memory) = tracer.finish(hints, args.kernel.at)?;
                (Code::Tiles(module.into()), memory)
            }
        };
        if self.is_dependent() {
            self.check_overlap(&code.overlap())?;
        }
        Ok((code, Conditions { sizes: memory.conditions, depends_on_host_state }))
    }
}

//! What a target allows, and the lowest PTX version that serves.

use warptile_target::Located;

use crate::ir::walk;
use crate::layout::Layout;
use crate::{
    Action, Error, Faults, Instruction, IsaVersion, Kernel, Module, Op, Pass, Target, Type,
};

/// Past this, parameters need PTX ISA 8.1.
const SMALL_PARAM_BYTES: u64 = 4096;

fn version(text: &str) -> IsaVersion {
    text.parse().expect("it is a version")
}

impl Module {
    /// Refuses, each at its line, whatever `target` cannot do. Gives the lowest version that serves.
    pub fn check(&self, target: Target) -> Result<IsaVersion, Faults> {
        Ok(self.lowered(target)?.1)
    }

    /// The lowered kernels, if `target` allows them, and the lowest version that serves.
    ///
    /// This comes before optimisation, so that a refusal does not depend on what is found to be dead.
    pub(crate) fn lowered(&self, target: Target) -> Result<(Vec<Kernel>, IsaVersion), Faults> {
        let mut kernels = self.kernels.to_vec();
        self.run(Pass::LOWERING, &mut kernels, target)?;
        let (mut lowest, mut faults) = (target.first_version(), Vec::<Located<Error>>::new());
        if self.instrumentation == crate::Instrumentation::RunIket {
            lowest = lowest.max(version("8.0"));
        }
        let number = target.arch().number();
        for kernel in &kernels {
            walk(&kernel.body, &mut |statement| {
                let Action::Ptx(instruction) = &statement.action else { return };
                match first_version(instruction, target, lowest) {
                    Ok(version) => lowest = version,
                    Err(error) => faults.push(Located::new(error, statement.span.clone())),
                }
            });
            if kernel.params.iter().any(|param| kernel.type_of(*param) == Type::TensorMap) {
                lowest = lowest.max(version("7.7"));
            }
            if kernel.param_bytes() > SMALL_PARAM_BYTES {
                lowest = lowest.max(version("8.1"));
            }
            if kernel.types.iter().any(|ty| ty.carrier().bits() == 128) {
                lowest = lowest.max(version("8.3"));
            }
            if kernel.bounds.cluster.is_some() && number < 90 {
                let (what, needed) = ("cluster".to_owned(), "sm_90 or later".to_owned());
                let error = Error::WrongTarget { what, needed, selected: target };
                faults.push(Located::new(error, kernel.span.clone()));
            }
            if Layout::of(kernel).bytes(Op::LargeShared) > 0
                && Target::portable(target.arch()) == Some(target)
            {
                let (what, needed) =
                    ("large_shared".to_owned(), "a target such as sm_90a".to_owned());
                let error = Error::WrongTarget { what, needed, selected: target };
                faults.push(Located::new(error, kernel.span.clone()));
            }
            if let Some(limit) = target.arch().max_shared_bytes().map(u64::from)
                && let Some((bytes, span)) = Layout::of(kernel).first_beyond(limit, true)
            {
                faults.push(Located::new(
                    Error::TooMuchShared { bytes, limit, target },
                    span.clone(),
                ));
            }
        }
        Faults::check(faults)?;
        Ok((kernels, lowest))
    }
}

/// The first version from `least` on that has the instruction.
fn first_version(
    instruction: &Instruction,
    target: Target,
    least: IsaVersion,
) -> Result<IsaVersion, Error> {
    match instruction.first_version(target) {
        Err(warptile_ptx::Error::WrongTarget { what, needed, selected }) => {
            Err(Error::WrongTarget { what, needed: needed.to_string(), selected })
        }
        outcome => Ok(outcome?.max(least)),
    }
}

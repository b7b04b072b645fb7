//! Small kernels, shared by the verifier's tests and by those that ask NVIDIA's tools.

#![forbid(unsafe_code)]
#![expect(missing_docs, reason = "most samples are named for the operation that they hold")]

pub mod aborts;
pub mod candidates;
pub mod faulty;
mod kernel;
pub mod laws;
pub mod raw;
pub mod structures;

pub use kernel::{Access, K, cut};
use warptile_target::Diagnostics;
use warptile_tile_ir::{Module, Op, Value, VerifyError};

/// One kernel of a family that differ in their types or options.
pub struct Sample {
    pub family: String,
    pub variant: String,
    pub build: Box<dyn Fn(&K) + Send + Sync>,
}

impl Sample {
    pub fn new<R>(
        family: impl ToString,
        variant: impl ToString,
        build: impl Fn(&K) -> R + Send + Sync + 'static,
    ) -> Sample {
        let build = Box::new(move |k: &K| drop(build(k)));
        Sample { family: family.to_string(), variant: variant.to_string(), build }
    }

    pub fn name(&self) -> String {
        format!("{} [{}]", self.family, self.variant)
    }

    pub fn module(&self) -> Result<Module, Diagnostics<VerifyError>> {
        K::module(&self.build)
    }
}

/// Every sample that the verifier accepts.
pub fn valid() -> Vec<Sample> {
    let accepted = candidates::all().into_iter().filter(|sample| sample.module().is_ok());
    accepted.chain(structures::all()).collect()
}

/// One module with a kernel for each of `samples`.
pub fn together(samples: &[Sample]) -> Module {
    let module = K::module(|k| {
        for (place, sample) in samples.iter().enumerate() {
            if place > 0 {
                k.next_kernel(&format!("k{place}"));
            }
            (sample.build)(k);
        }
    });
    module.unwrap()
}

/// A kernel of `depth` branches, each inside the last.
pub fn nested(depth: usize) -> Result<Module, Diagnostics<VerifyError>> {
    fn nest(k: &K, condition: Value, depth: usize) {
        k.when(condition, || {
            if depth > 1 {
                nest(k, condition, depth - 1);
            }
            Op::Yield { values: [].into() }
        });
    }
    K::module(|k| nest(k, k.input("i1"), depth))
}

//! Whatever the verifier accepts, the interpreter runs or reports.

use std::collections::BTreeSet;

use warptile_interp::{Arg, Buffer, FailureKind, Launch, Options};
use warptile_tile_ir::{Block, Op, OpInfo};

/// Removes the operations of `block` that every run of it reaches. Those in a branch or a loop may
/// not run, and nor may those after one that holds a `return`.
fn remove_reached(block: &Block, names: &mut BTreeSet<&str>) {
    for inst in &block.ops {
        names.remove(inst.op.info().name);
        let mut may_return = false;
        inst.op.for_each_region(|region| {
            region.walk(&mut |inner| may_return |= matches!(inner.op, Op::Return { .. }));
        });
        if may_return {
            return;
        }
    }
}

#[test]
fn every_operation_runs_on_every_type_that_it_takes() {
    let mut never_ran = BTreeSet::from_iter(OpInfo::all().iter().map(|op| op.name));
    let mut options = Options::default();
    options.step_budget = 10_000;
    for sample in warptile_samples::valid() {
        let module = sample.module().unwrap();
        let kernel = &module.kernels()[0];
        // Samples take their operands from memory, where each of these bytes suits some.
        for byte in [0, 1, 0xFF] {
            let args = kernel.body().args.iter().enumerate().map(|(buffer, param)| {
                let number = module.ty(kernel.type_of(*param)).as_tile().unwrap().scalar();
                number.map_or(Arg::Pointer { buffer, offset: 0 }, |_| {
                    Arg::Scalar(u64::from(byte & 1))
                })
            });
            let args = Vec::from_iter(args);
            let mut memory = vec![vec![byte; 1 << 16]; args.len()];
            let mut buffers =
                Vec::from_iter(memory.iter_mut().map(|bytes| Buffer::Writable(bytes)));
            let (launch, mut ignore) =
                (Launch::new(&module, kernel.name(), [1; 3], &args), |_: &str| {});
            match launch.options(options.clone()).output(&mut ignore).run(&mut buffers) {
                Ok(_) => remove_reached(kernel.body(), &mut never_ran),
                Err(report) => {
                    if let FailureKind::Unsupported { what } = &report.cause().kind {
                        assert!(what.contains("multimem"), "{}", sample.name());
                    }
                }
            }
        }
    }
    // These end a region, so the tests of control flow and of folds check them by their results.
    never_ran.retain(|name| !name.starts_with("multimem"));
    assert_eq!(Vec::from_iter(never_ran), ["break", "continue", "yield"]);
}

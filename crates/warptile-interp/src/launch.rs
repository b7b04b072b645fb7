//! Checking a launch, and running its grid.

use warptile_tile_ir::{Block, ElementType, Kernel, Module, ScalarType, SpanId, Type, Value};

use crate::machine::Machine;
use crate::memory::Address;
use crate::tile::{Tile, element_bytes};
use crate::{Buffer, Failure, FailureKind, Report};

/// What a kernel's parameter is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arg {
    /// The bits of a number.
    Scalar(u64),
    /// An address.
    Pointer {
        /// The buffer's place in the launch's list.
        buffer: usize,
        /// The distance from the buffer's start, in bytes.
        offset: usize,
    },
}

/// Limits on a run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// How many passes the loops of one block may make in all. The default is 2^28.
    pub step_budget: u64,
    /// How many bytes the kernel's tiles may take together. The default is 4 GiB.
    pub memory_limit: u64,
}

impl Default for Options {
    fn default() -> Options {
        Options { step_budget: 1 << 28, memory_limit: 1 << 32 }
    }
}

/// Runs the kernel called `kernel` once for each block of `grid`, with x changing fastest.
///
/// After a failure, `buffers` hold whatever was stored before it.
pub fn run(
    module: &Module,
    kernel: &str,
    grid: [u32; 3],
    args: &[Arg],
    buffers: &mut [Buffer<'_>],
    options: &Options,
) -> Result<(), Report> {
    let refuse =
        |kind, span| Report::new(Failure { kind, block: None, element: None }, module.locate(span));
    let kernel = find(module, kernel).map_err(|kind| refuse(kind, None))?;
    let params = check_memory(module, kernel, options.memory_limit)
        .and_then(|()| bind(module, kernel, args, buffers.len()))
        .map_err(|kind| refuse(kind, kernel.span()))?;
    if let Some((ty, span)) = unsupported_type(module, kernel) {
        return Err(refuse(FailureKind::Unsupported { what: format!("the type {ty}") }, span));
    }
    if grid.contains(&0) {
        return Ok(());
    }
    let mut machine = Machine::new(module, kernel, grid, params, buffers, options);
    for z in 0..grid[2] {
        for y in 0..grid[1] {
            (0..grid[0]).try_for_each(|x| machine.run_block([x, y, z]))?;
        }
    }
    Ok(())
}

fn find<'a>(module: &'a Module, name: &str) -> Result<&'a Kernel, FailureKind> {
    module.kernels().iter().find(|kernel| kernel.name() == name).ok_or_else(|| {
        let known = module.kernels().iter().map(|kernel| kernel.name().to_owned()).collect();
        FailureKind::UnknownKernel { name: name.to_owned(), known }
    })
}

/// The first tile of a type that the interpreter lacks, and the place that makes it.
fn unsupported_type(module: &Module, kernel: &Kernel) -> Option<(ScalarType, Option<SpanId>)> {
    use ScalarType::{F4E2M1FN, F8E5M3FNU, F8E8M0FNU, I4, TF32};
    let lacked = |value: Value| {
        let ty = module.ty(kernel.type_of(value)).as_tile()?.scalar();
        ty.filter(|ty| [I4, TF32, F4E2M1FN, F8E8M0FNU, F8E5M3FNU].contains(ty))
    };
    let mut found =
        kernel.body().args.iter().copied().find_map(lacked).map(|ty| (ty, kernel.span()));
    kernel.body().walk(&mut |inst| {
        found = found.or_else(|| Some((inst.results.iter().find_map(lacked)?, inst.span)));
    });
    found
}

/// Each value keeps its latest tile, so their sum bounds what a run allocates.
fn check_memory(module: &Module, kernel: &Kernel, limit: u64) -> Result<(), FailureKind> {
    let bytes = |value: Value| {
        let tile = module.ty(kernel.type_of(value)).as_tile();
        tile.map_or(0, |tile| (tile.elements() * element_bytes(tile.element)) as u64)
    };
    let (mut needed, mut blocks) = (0, vec![kernel.body()]);
    while let Some(Block { args, ops }) = blocks.pop() {
        let results = ops.iter().flat_map(|inst| inst.results.iter());
        needed += args.iter().copied().chain(results).map(bytes).sum::<u64>();
        ops.iter().for_each(|inst| inst.op.for_each_region(|region| blocks.push(region)));
    }
    if needed > limit { Err(FailureKind::TooMuchMemory { needed, limit }) } else { Ok(()) }
}

fn bind(
    module: &Module,
    kernel: &Kernel,
    args: &[Arg],
    buffer_count: usize,
) -> Result<Vec<Tile>, FailureKind> {
    let params = &kernel.body().args;
    if params.len() != args.len() {
        return Err(FailureKind::ArgumentCount { expected: params.len(), found: args.len() });
    }
    let tiles = params.iter().zip(args).enumerate().map(|(index, (param, arg))| {
        let ty = module.ty(kernel.type_of(*param));
        argument(ty, *arg, buffer_count).map_err(|needs| FailureKind::Argument {
            index,
            parameter: ty.to_string(),
            needs,
        })
    });
    tiles.collect()
}

/// `arg` as a scalar of type `ty`, or what it should have been.
fn argument(ty: &Type, arg: Arg, buffer_count: usize) -> Result<Tile, &'static str> {
    let element = ty.as_tile().expect("parameters are scalars").element;
    let bits = match (element, arg) {
        (ElementType::Scalar(ty), Arg::Scalar(bits)) => {
            if bits > ty.mask() && ty.sign_extend(bits) != bits.cast_signed() {
                return Err("no more bits than the type has");
            }
            bits & ty.mask()
        }
        (ElementType::Pointer(pointer), Arg::Pointer { buffer, offset }) => {
            if buffer >= buffer_count {
                return Err("a pointer into one of the launch's buffers");
            }
            if !offset.is_multiple_of(pointer.pointee.bytes()) {
                return Err("an offset that is a multiple of the element's size");
            }
            let address = Address::new(buffer, offset);
            address.ok_or("an offset below 2^48 in one of the first 2^16 buffers")?.0
        }
        (ElementType::Pointer(_), _) => return Err("a pointer"),
        _ => return Err("a number"),
    };
    Ok(Tile::splat(element, 1, bits))
}

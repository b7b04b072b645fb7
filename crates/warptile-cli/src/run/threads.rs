//! Running PTX, or thread-level IR by way of it.

use std::fmt::Write;
use std::path::Path;

use miette::{Context, Result, bail, miette};
use warptile_ptx::{FunctionDirective, FunctionKind, Module, RegisterType, Target, VariableType};
use warptile_sim::{Buffer, Launch, MapElement, Options, Param, Program, TensorMap, address};
use warptile_target::Arch;
use warptile_tile_ir::ScalarType;

use super::arguments::{Bound, number, require_count};
use super::{Arguments, Device, choose, gpu, printing};
use crate::language::Language;
use crate::native::Native;
use crate::output;
use crate::tile_file::TileFile;

const MAP_BYTES: u64 = 128;

/// What a parameter is given.
pub enum Value {
    Bytes(Vec<u8>),
    /// The address of the array with this number.
    Pointer(usize),
    Map(Map),
}

/// A tensor map of a whole array, with the innermost axis first.
pub struct Map {
    pub array: usize,
    pub element: MapElement,
    pub sizes: Vec<u32>,
    pub strides: Vec<u64>,
    pub tile: Vec<u32>,
    pub swizzle: u32,
}

/// A kernel, with all that a launch of it needs.
pub struct Call {
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub values: Vec<Value>,
}

fn open(device: Device) -> Result<Option<gpu::Gpu>> {
    let Device::Cuda(ordinal) = device else { return Ok(None) };
    gpu::Gpu::open(ordinal).map(Some)
}

/// Runs a tile kernel as the native back end's PTX.
pub fn run_native(
    arguments: &Arguments,
    file: &TileFile,
    kernel: &str,
    bound: &mut Bound,
) -> Result<()> {
    let gpu = open(arguments.device)?;
    let Native { module, target, .. } =
        Native::standard(file, gpu.as_ref().map_or(Arch::SM_90, gpu::Gpu::arch))?;
    let ptx = module.ptx(target)?;
    let program = Program::new(ptx.module(), kernel)?;
    let values = bound.values(program.params().iter().map(|param| param.bytes as usize));
    let call = Call {
        kernel: kernel.to_owned(),
        grid: arguments.grid,
        block: [1; 3],
        shared_bytes: 0,
        values,
    };
    match gpu {
        Some(gpu) => gpu.run_ptx(ptx.text(), &call, bound),
        None => simulate(&program, &call, arguments, bound),
    }
}

impl Bound {
    /// A tile kernel's arguments, for parameters of these sizes.
    pub fn values(&self, sizes: impl Iterator<Item = usize>) -> Vec<Value> {
        let values = self.args.iter().zip(sizes).map(|(arg, size)| match *arg {
            warptile_interp::Arg::Pointer { buffer, .. } => Value::Pointer(buffer),
            warptile_interp::Arg::Scalar(bits) => Value::Bytes(bits.to_le_bytes()[..size].to_vec()),
            _ => unreachable!("arguments are pointers and numbers"),
        });
        values.collect()
    }
}

pub fn run(arguments: &Arguments, language: Language, name: &str, text: &str) -> Result<Bound> {
    let gpu = open(arguments.device)?;
    let simt = (language == Language::Simt)
        .then(|| warptile_simt::Module::parse(name, text))
        .transpose()?;
    let module = match &simt {
        Some(simt) => {
            let arch = gpu.as_ref().map_or(Arch::SM_90, gpu::Gpu::arch);
            let target =
                Target::specific(arch).ok_or_else(|| miette!("PTX has no target for {arch}"))?;
            simt.ptx(target)?.module().clone()
        }
        None => Module::parse(name, text)?.into(),
    };
    module.check()?;
    let kernels =
        Vec::from_iter(module.functions().filter(|(_, it)| it.kind == FunctionKind::Entry));
    let names = Vec::from_iter(kernels.iter().map(|(id, _)| &*module.symbol(*id).name));
    let nth = choose(&names, arguments.kernel.as_deref())?;
    let (kernel, program) = (names[nth].to_owned(), Program::new(&module, names[nth])?);

    let required = kernels[nth].1.directive(FunctionDirective::RequiredThreads);
    let required =
        required.map(|sizes| [0, 1, 2].map(|axis| sizes.get(axis).map_or(1, |size| *size as u32)));
    let own = simt.iter().flat_map(|simt| simt.kernels()).find(|it| it.name() == kernel);
    let Some(block) = arguments.block.or(required).or(own.and_then(|it| it.bounds().threads))
    else {
        bail!(
            help = "give its threads with --block",
            "`{kernel}` does not fix the size of its block"
        );
    };
    let own_bytes = own.map_or(0, |it| it.dynamic_shared_bytes().try_into().unwrap_or(u32::MAX));
    let (mut bound, shared_bytes) =
        (Bound::default(), arguments.shared.unwrap_or(0).max(own_bytes));
    let values = bind(&mut bound, &kernel, program.params(), arguments)?;
    let call = Call { kernel, grid: arguments.grid, block, shared_bytes, values };
    arguments.create_out()?;
    match gpu {
        Some(gpu) => gpu.run_ptx(&module.to_string(), &call, &mut bound)?,
        None => simulate(&program, &call, arguments, &mut bound)?,
    }
    Ok(bound)
}

fn simulate(
    program: &Program,
    call: &Call,
    arguments: &Arguments,
    bound: &mut Bound,
) -> Result<()> {
    let mut options = Options::default();
    (options.seed, options.step_budget) = (arguments.seed, arguments.step_budget);
    (options.memory_limit, options.resident_blocks) =
        (arguments.memory_limit, arguments.resident_blocks);
    let args = Vec::from_iter(call.values.iter().map(|value| {
        match *value {
            Value::Bytes(ref bytes) => bytes.clone(),
            Value::Pointer(array) => address(array, 0).to_le_bytes().to_vec(),
            Value::Map(Map { array, element, ref sizes, ref strides, ref tile, swizzle }) => {
                TensorMap { address: address(array, 0), element, sizes, strides, tile, swizzle }
                    .encode()
                    .to_vec()
            }
        }
    }));
    let names = bound.names();
    let mut buffers =
        Vec::from_iter(bound.arrays.iter_mut().map(|(_, it)| Buffer::Writable(it.data())));
    printing(|print| {
        let launch =
            Launch::new(program, call.grid, call.block, &args).shared_bytes(call.shared_bytes);
        let summary = launch.options(options).names(&names).output(print).examine(&mut buffers)?;
        for warning in summary.warnings {
            output::note(format_args!("{:?}", miette::Report::new(warning)));
        }
        Ok(())
    })
}

fn bind(
    bound: &mut Bound,
    kernel: &str,
    params: &[Param],
    arguments: &Arguments,
) -> Result<Vec<Value>> {
    let declared = Vec::from_iter(params.iter().map(|param| {
        let mut text = format!(".{} {}", param.ty.name(), param.name);
        if param.is_array {
            _ = write!(text, " of {} bytes", param.bytes);
        }
        text
    }));
    let named = require_count(kernel, &declared, &arguments.args)?;
    let pairs = params.iter().zip(&arguments.args).enumerate();
    let values = pairs.map(|(nth, (param, given))| {
        value(bound, param, given)
            .wrap_err_with(|| format!("{} cannot take `{}`", named(nth), given.display()))
    });
    values.collect()
}

fn value(bound: &mut Bound, param: &Param, given: &Path) -> Result<Value> {
    let text = given.to_string_lossy();
    if let Some(description) = text.strip_prefix("map:").filter(|_| param.bytes == MAP_BYTES) {
        return map(bound, description).map(Value::Map);
    }
    if param.is_array || param.bytes > 8 {
        let mut array = super::npy::Array::read(given)?;
        if array.data().len() as u64 != param.bytes {
            bail!(
                help = "give a .npy file of just those bytes, or for a tensor map `map:BOX[:SWIZZLE]:FILE.npy`",
                "it is passed by value, and the file has {} bytes",
                array.data().len()
            );
        }
        return Ok(Value::Bytes(array.data().to_vec()));
    }
    if param.bytes == 8 && (given.is_file() || given.extension().is_some_and(|it| it == "npy")) {
        return bound.array(given).map(Value::Pointer);
    }
    // Untyped bits take a float only if it is written as one.
    let is_float = match param.ty {
        VariableType::Data(RegisterType::F16 | RegisterType::F32 | RegisterType::F64) => true,
        VariableType::Data(RegisterType::B16 | RegisterType::B32 | RegisterType::B64) => {
            text.parse::<f64>().is_ok() && text.parse::<i128>().is_err()
        }
        _ => false,
    };
    let ty = match (param.bytes, is_float) {
        (1, _) => ScalarType::I8,
        (2, false) => ScalarType::I16,
        (2, true) => ScalarType::F16,
        (4, false) => ScalarType::I32,
        (4, true) => ScalarType::F32,
        (8, false) => ScalarType::I64,
        (8, true) => ScalarType::F64,
        _ => bail!("no argument has this type"),
    };
    Ok(Value::Bytes(number(ty, &text)?.to_le_bytes()[..ty.bytes()].to_vec()))
}

/// Reads `BOX[:SWIZZLE]:FILE`, where `BOX` has a size for each of the array's axes, as in `64x32`.
fn map(bound: &mut Bound, description: &str) -> Result<Map> {
    let usage = || {
        miette!(
            help = "write it as map:64x32:128:a.npy, or with no swizzle map:64x32:a.npy",
            "it is not a tensor map's description"
        )
    };
    let (tile, rest) = description.split_once(':').ok_or_else(usage)?;
    let tile: Vec<u32> =
        tile.rsplit('x').map(str::parse).collect::<Result<_, _>>().map_err(|_| usage())?;
    let (swizzle, file) =
        match rest.split_once(':').and_then(|(width, file)| Some((width.parse().ok()?, file))) {
            Some((width @ (32 | 64 | 128), file)) => (width, file),
            Some(_) => bail!(help = "use 32, 64 or 128", "that is no swizzle's width"),
            None => (0, rest),
        };
    let array = bound.array(Path::new(file))?;
    let own = &bound.arrays[array].1;
    if own.shape.len() != tile.len() || tile.len() > 5 {
        bail!(
            help = "give the box a size for each of up to 5 axes",
            "the array has the shape {:?}",
            own.shape
        );
    }
    let element = match (own.kind, own.size) {
        ('f', 2) => MapElement::F16,
        ('V', 2) => MapElement::Bf16,
        ('f', 4) => MapElement::F32,
        ('f', 8) => MapElement::F64,
        ('i', 4) => MapElement::I32,
        ('i', 8) => MapElement::I64,
        (_, size) => [MapElement::U8, MapElement::U16, MapElement::U32, MapElement::U64]
            [size.ilog2() as usize],
    };
    let sizes = Vec::from_iter(own.shape.iter().rev().map(|size| *size as u32));
    let strides = (1..sizes.len())
        .map(|axis| own.shape[sizes.len() - axis..].iter().product::<usize>() * own.size);
    Ok(Map {
        array,
        element,
        strides: strides.map(|stride| stride as u64).collect(),
        sizes,
        tile,
        swizzle,
    })
}

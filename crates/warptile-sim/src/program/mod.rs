//! A kernel and the functions that it reaches, decoded once for all its launches.

mod code;
mod decode;
mod loader;
mod operands;

use std::fmt;

use warptile_ptx::{Module, VariableType};
use warptile_target::Span;

pub(crate) use self::code::*;
pub(crate) use self::operands::MULTIPROCESSORS;
use crate::Report;

const REGISTER_FILE: u64 = 1 << 16;

/// A kernel that is ready to run. It does not borrow its module.
pub struct Program {
    pub(crate) name: String,
    pub(crate) span: Option<Span>,
    pub(crate) params: Vec<Param>,
    pub(crate) code: Vec<Instr>,
    /// The kernel is the first.
    pub(crate) functions: Vec<Function>,
    pub(crate) variables: Vec<Variable>,
    /// The bytes of a block's shared memory that come before the dynamic part.
    pub(crate) static_shared: u64,
    /// Where the part lies that a GPU reserves, if the kernel uses it. It starts as zeros.
    pub(crate) reserved_shared: Option<u64>,
    pub(crate) max_shared: u64,
    /// What `.reqntid`, `.maxntid` and `.reqnctapercluster` ask for.
    pub(crate) block: Option<[u32; 3]>,
    pub(crate) max_threads: Option<u64>,
    pub(crate) cluster: Option<[u32; 3]>,
    /// What `.maxnreg` and `.minnctapersm` ask for.
    pub(crate) max_registers: u64,
    pub(crate) min_blocks: u64,
}

/// One of a kernel's parameters.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Param {
    /// Its name.
    pub name: String,
    /// Its type, or that of each element.
    pub ty: VariableType,
    /// Whether it is an array, as a struct or a tensor map is.
    pub is_array: bool,
    /// Its size.
    pub bytes: u64,
    pub(crate) offset: u64,
}

/// A variable in global or constant memory.
pub(crate) struct Variable {
    pub name: String,
    pub bytes: u64,
    pub is_constant: bool,
    /// The offset and the bytes of each initial value. The rest is zero.
    pub values: Vec<(u64, Vec<u8>)>,
}

impl Variable {
    pub fn initial_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.bytes as usize];
        for (offset, value) in &self.values {
            bytes.iter_mut().skip(*offset as usize).zip(value).for_each(|(to, from)| *to = *from);
        }
        bytes
    }
}

impl Program {
    /// Decodes the kernel called `kernel`. `module` must have passed [`Module::check`].
    ///
    /// An instruction that the simulator does not run is reported when a thread reaches it.
    pub fn new(module: &Module, kernel: &str) -> Result<Program, Report> {
        loader::load(module, kernel)
    }

    /// The kernel's parameters.
    pub fn params(&self) -> &[Param] {
        &self.params
    }

    /// The most registers that a thread can start with, in a block of `warps`. The assembler may
    /// choose fewer, so a shortage that follows from this number is certain.
    pub(crate) fn registers_at_launch(&self, warps: usize) -> u64 {
        let threads = self.max_threads.unwrap_or(0).max(32 * warps as u64);
        (REGISTER_FILE / threads / self.min_blocks.max(1) / 8 * 8).min(self.max_registers)
    }

    /// What it holds that the simulator does not run, each by name.
    pub fn unsupported(&self) -> impl Iterator<Item = &str> {
        self.code.iter().filter_map(|instr| match &instr.op {
            Op::Unsupported(what) => Some(what.as_str()),
            _ => None,
        })
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Program({:?})", self.name)
    }
}

//! The structs and constants of `dlpack.h`.

use std::ffi::c_void;
use std::fmt;

use warptile_dtype::ScalarType;

use crate::Element;

pub const VERSION: [u32; 2] = [1, 1];

pub const CPU: i32 = 1;
pub const CUDA: i32 = 2;
pub const CUDA_HOST: i32 = 3;
pub const CUDA_MANAGED: i32 = 13;

pub const READ_ONLY: u64 = 1;
pub const IS_COPIED: u64 = 2;

/// `DLTensor`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Descriptor {
    pub data: *mut c_void,
    pub device_type: i32,
    pub device_id: i32,
    pub rank: i32,
    pub element: DataType,
    pub shape: *const i64,
    pub strides: *const i64,
    pub byte_offset: u64,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
pub struct Versioned {
    pub version: [u32; 2],
    pub context: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut Versioned)>,
    pub flags: u64,
    pub tensor: Descriptor,
}

/// `DLManagedTensor`, from before DLPack 1.
#[repr(C)]
pub struct Unversioned {
    pub tensor: Descriptor,
    pub context: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut Unversioned)>,
}

/// `DLDataType`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct DataType {
    code: u8,
    pub bits: u8,
    pub lanes: u16,
}

impl DataType {
    pub fn of<T: Element>() -> Option<DataType> {
        use ScalarType::*;
        let code = match T::TYPE {
            I8 | I16 | I32 | I64 => u8::from(!T::SIGNED),
            F16 | F32 | TF32 | F64 => 2,
            BF16 => 4,
            I1 => 6,
            F8E4M3FN => 10,
            F8E5M2 => 12,
            F8E8M0FNU => 14,
            _ => return None,
        };
        Some(DataType { code, bits: size_of::<T>() as u8 * 8, lanes: 1 })
    }
}

/// The name that NumPy and PyTorch give the type.
impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DataType { code, bits, lanes } = *self;
        match code {
            0 => write!(f, "int{bits}"),
            1 => write!(f, "uint{bits}"),
            2 => write!(f, "float{bits}"),
            4 => write!(f, "bfloat{bits}"),
            5 => write!(f, "complex{bits}"),
            6 => write!(f, "bool"),
            10 => write!(f, "float8_e4m3fn"),
            12 => write!(f, "float8_e5m2"),
            14 => write!(f, "float8_e8m0fnu"),
            _ => write!(f, "type {code} of {bits} bits"),
        }?;
        if lanes == 1 { Ok(()) } else { write!(f, " x {lanes}") }
    }
}

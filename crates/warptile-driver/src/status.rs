//! The driver's status codes, and what to do about each.

use std::fmt;

/// What a driver call returned.
///
/// It is an integer because new drivers add codes. The texts are this crate's own: the stub
/// library cannot even name its one error.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Status(u32);

#[derive(PartialEq)]
enum Effect {
    /// Only this call failed.
    Passing,
    /// The context is lost, and every later call on it fails.
    Sticky,
}

struct Row {
    name: &'static str,
    effect: Effect,
    meaning: &'static str,
}

macro_rules! statuses {
    ($($code:literal $name:ident $effect:ident $meaning:literal)*) => {
        impl Status {
            $(
                #[doc = concat!("Code ", $code, ": ", $meaning, ".")]
                pub const $name: Status = Status($code);
            )*

            fn row(self) -> Option<Row> {
                match self.0 {
                    $($code => Some(Row {
                        name: stringify!($name),
                        effect: Effect::$effect,
                        meaning: $meaning,
                    }),)*
                    _ => None,
                }
            }
        }
    };
}

statuses! {
    0   SUCCESS                 Passing "the call succeeded"
    1   INVALID_VALUE           Passing "an argument is out of range"
    2   OUT_OF_MEMORY           Passing "there is not enough free memory"
    3   NOT_INITIALIZED         Passing "the driver has not started in this process"
    4   SHUTTING_DOWN           Passing "the driver is shutting down"
    34  STUB_LIBRARY            Passing "the library is a stub"
    36  NEEDS_NEWER_DRIVER      Passing "this needs a newer driver"
    46  DEVICE_UNAVAILABLE      Passing "the GPU is busy or closed to this process"
    100 NO_DEVICE               Passing "no GPU is visible"
    101 INVALID_DEVICE          Passing "there is no such GPU"
    200 INVALID_IMAGE           Passing "the driver cannot read this module"
    201 INVALID_CONTEXT         Passing "the context is not usable"
    209 WRONG_ARCHITECTURE      Passing "the module has no code for this GPU"
    214 MEMORY_ERROR            Passing "the GPU's memory had an error that ECC could not mend"
    218 INVALID_PTX             Passing "the driver could not compile this PTX"
    222 PTX_TOO_NEW             Passing "the PTX is newer than the driver's compiler"
    226 CONTAINED_FAULT         Sticky  "the GPU isolated a fault"
    304 OPERATING_SYSTEM        Passing "a system call inside the driver failed"
    400 INVALID_HANDLE          Passing "a handle cannot be used here"
    500 NOT_FOUND               Passing "nothing has that name"
    600 NOT_READY               Passing "the work has not finished"
    700 ILLEGAL_ADDRESS         Sticky  "a kernel used memory that it does not have"
    701 LAUNCH_REFUSED          Passing "the launch asks for more than the GPU has"
    702 LAUNCH_TIMEOUT          Sticky  "a kernel ran past the watchdog's limit"
    709 CONTEXT_DESTROYED       Passing "the context was reset"
    710 ASSERT                  Sticky  "an assertion in a kernel failed"
    714 STACK_ERROR             Sticky  "a kernel overran or damaged its stack"
    715 ILLEGAL_INSTRUCTION     Sticky  "a kernel ran an illegal instruction"
    716 MISALIGNED_ADDRESS      Sticky  "a kernel used a misaligned address"
    717 WRONG_ADDRESS_SPACE     Sticky  "a kernel used an address of the wrong space"
    718 INVALID_PROGRAM_COUNTER Sticky  "a kernel jumped outside its code"
    719 LAUNCH_FAILED           Sticky  "a kernel trapped"
    720 COOPERATIVE_TOO_LARGE   Passing "the blocks of a cooperative launch do not all fit at once"
    721 TENSOR_MEMORY_LEAK      Sticky  "a kernel ended without freeing its tensor memory"
    800 NOT_PERMITTED           Passing "this process may not do that"
    801 NOT_SUPPORTED           Passing "this GPU or system cannot do that"
    802 SYSTEM_NOT_READY        Passing "a service that the GPU needs is not running"
    803 DRIVER_MISMATCH         Passing "the library and the kernel module differ in version"
    804 NO_FORWARD_COMPAT       Passing "this GPU cannot use a forward-compatibility library"
    810 MPS_CLIENT_ENDED        Sticky  "the MPS server ended this client"
    900 CAPTURE_UNSUPPORTED     Passing "this cannot be done while a stream is being captured"
    901 CAPTURE_INVALIDATED     Passing "an earlier error spoilt the capture"
    911 EXTERNAL_DEVICE         Sticky  "a device outside CUDA reported an error"
    912 INVALID_CLUSTER_SIZE    Passing "the cluster size does not fit the grid or the GPU"
    999 UNKNOWN                 Passing "the driver failed and gave no reason"
}

impl Status {
    /// The status with this number.
    pub const fn from_code(code: u32) -> Status {
        Status(code)
    }

    /// The number, as `CUresult` has it.
    pub const fn code(self) -> u32 {
        self.0
    }

    /// Whether the context is lost, so that every later call on it fails.
    ///
    /// Such a status comes from earlier work, and not from the call that reports it.
    pub fn is_sticky(self) -> bool {
        self.row().is_some_and(|row| row.effect == Effect::Sticky)
    }

    pub(crate) fn remedy(self) -> Option<&'static str> {
        Some(match self {
            _ if self.is_sticky() => {
                "earlier work on the GPU caused this, and its context is lost: restart the process"
            }
            Status::OUT_OF_MEMORY => "use less memory; `nvidia-smi` shows what else holds some",
            Status::NEEDS_NEWER_DRIVER | Status::PTX_TOO_NEW => "install a newer NVIDIA driver",
            Status::DEVICE_UNAVAILABLE => "`nvidia-smi` shows the GPU's compute mode and its users",
            Status::INVALID_IMAGE | Status::WRONG_ARCHITECTURE => {
                "compile for this GPU's architecture; CUDA 13 code needs NVIDIA driver 580 or newer"
            }
            Status::LAUNCH_REFUSED => "check the block size, and the count and sizes of parameters",
            Status::SYSTEM_NOT_READY => "with NVSwitch, install and start nvidia-fabricmanager",
            _ => return None,
        })
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.row() {
            Some(row) => write!(f, "{} (CUDA status {})", row.meaning, self.0),
            None => write!(f, "CUDA status {}", self.0),
        }
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.row() {
            Some(row) => f.write_str(row.name),
            None => write!(f, "Status({})", self.0),
        }
    }
}

//! Every signature, layout and constant, held against NVIDIA's own `cuda.h` by a C compiler.
//!
//! `WARPTILE_CUDA_HEADERS` is the folder into which `cargo xtask test` installs the headers. Without
//! it the tests are ignored, or with `WARPTILE_REQUIRE_TOOLS=1` fail.

#[path = "../src/abi.rs"]
#[expect(dead_code, reason = "only the declarations are wanted")]
mod abi;

use std::io::Write;
use std::mem::offset_of;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use abi::*;
use libtest_mimic::{Arguments, Failed, Trial};
use warptile_driver::{Interleave, L2Promotion, MapElement, Status, Swizzle};

/// Each release, its folder in the wheel, and the words that mark the claims it cannot meet.
const RELEASES: [(&str, &str, &[&str]); 3] = [
    // It lacks these, and asks less of a tensor map's alignment.
    (
        "12.4",
        "cuda_runtime",
        &[
            "cuFuncGetParamCount",
            "cuEventElapsedTime_v2",
            "_ALIGN",
            "_ATOM_",
            "_Alignof(CUtensorMap)",
        ],
    ),
    ("13.0", "cu13", &["cuFuncGetParamCount", RENAMED]),
    ("13.4", "cu13", &[RENAMED]),
];

/// CUDA 13 maps this name to `cuEventElapsedTime_v2`. Only a driver without that gets the call.
const RENAMED: &str = "EXPANDED(cuEventElapsedTime)";

macro_rules! signatures {
    ($($name:ident($($arg:ident: $type:ty),* $(,)?);)*) => {
        /// Each symbol, with the spelling and size of each parameter's type.
        const SIGNATURES: &[(&str, &[(&str, usize)])] =
            &[$((stringify!($name), &[$((stringify!($type), size_of::<$type>())),*])),*];
    };
}
symbols!(signatures);

fn c_type(rust: &str) -> String {
    match rust.trim_start().trim_start_matches('*').trim_start().split_once([' ', '\n']) {
        Some(("mut", pointee)) => format!("{} *", c_type(pointee)),
        Some(("const", pointee)) => format!("{} const *", c_type(pointee)),
        _ => match rust.trim() {
            "c_uchar" => "unsigned char",
            "c_uint" => "unsigned int",
            "c_ulonglong" => "unsigned long long",
            other => other.trim_start_matches("c_"),
        }
        .to_owned(),
    }
}

/// What must hold, each as a constant expression of C.
fn claims(release: &str) -> Vec<String> {
    let mut claims = vec![
        format!("CUDA_VERSION == {}0", release.replace('.', "0")),
        format!("sizeof(CUresult) == {}", size_of::<Status>()),
    ];
    for (name, params) in SIGNATURES {
        let types: Vec<String> = params.iter().map(|(rust, _)| c_type(rust)).collect();
        let list = if types.is_empty() { "void".to_owned() } else { types.join(", ") };
        claims.push(format!("__builtin_types_compatible_p(__typeof__({name}), CUresult({list}))"));
        // A name that the header maps to another would be an older ABI at run time.
        claims.push(format!("sizeof(EXPANDED({name})) == {}", name.len() + 1));
        claims.extend(
            types.iter().zip(*params).map(|(ty, (_, size))| format!("sizeof({ty}) == {size}")),
        );
    }
    claims.extend(CONSTANTS.iter().map(|(name, value)| format!("{name} == {value}")));
    macro_rules! layouts {
        ($($type:ident { $($field:ident)* })*) => {$(
            let name = stringify!($type);
            claims.push(format!("sizeof({name}) == {}", size_of::<$type>()));
            claims.push(format!("_Alignof({name}) == {}", align_of::<$type>()));
            $(claims.push(format!("offsetof({name}, {}) == {}", stringify!($field), offset_of!($type, $field)));)*
        )*};
    }
    layouts! {
        CUlaunchConfig { gridDimX blockDimX sharedMemBytes hStream attrs numAttrs }
        CUlaunchAttribute { id pad value }
        CUtensorMap { opaque }
        CUdevice {}
        CUdeviceptr {}
    }
    for (field, offset) in [
        ("clusterDim.x", 8),
        ("clusterDim.y", 12),
        ("clusterDim.z", 16),
        ("cooperative", 8),
        ("programmaticStreamSerializationAllowed", 8),
    ] {
        claims.push(format!("offsetof(CUlaunchAttribute, value.{field}) == {offset}"));
    }
    macro_rules! values {
        ($($prefix:literal $type:ident { $($ours:ident $theirs:literal)* })*) => {$($(
            claims.push(format!("CU_TENSOR_MAP_{}_{} == {}", $prefix, $theirs, $type::$ours as u32));
        )*)*};
    }
    values! {
        "DATA_TYPE" MapElement {
            U8 "UINT8" U16 "UINT16" U32 "UINT32" I32 "INT32" U64 "UINT64" I64 "INT64" F16 "FLOAT16"
            F32 "FLOAT32" F64 "FLOAT64" Bf16 "BFLOAT16" F32Ftz "FLOAT32_FTZ" Tf32 "TFLOAT32"
            Tf32Ftz "TFLOAT32_FTZ" U4 "16U4_ALIGN8B" U4Padded "16U4_ALIGN16B" U6Padded "16U6_ALIGN16B"
        }
        "SWIZZLE" Swizzle {
            None "NONE" Bytes32 "32B" Bytes64 "64B" Bytes128 "128B" Bytes128Atom32 "128B_ATOM_32B"
            Bytes128Atom32Flip8 "128B_ATOM_32B_FLIP_8B" Bytes128Atom64 "128B_ATOM_64B"
        }
        "INTERLEAVE" Interleave { None "NONE" Bytes16 "16B" Bytes32 "32B" }
        "L2_PROMOTION" L2Promotion { None "NONE" Bytes64 "L2_64B" Bytes128 "L2_128B" Bytes256 "L2_256B" }
    }
    for (status, name) in [
        (Status::INVALID_VALUE, "INVALID_VALUE"),
        (Status::STUB_LIBRARY, "STUB_LIBRARY"),
        (Status::NO_DEVICE, "NO_DEVICE"),
        (Status::INVALID_PTX, "INVALID_PTX"),
        (Status::NOT_FOUND, "NOT_FOUND"),
        (Status::NOT_READY, "NOT_READY"),
        (Status::ILLEGAL_ADDRESS, "ILLEGAL_ADDRESS"),
        (Status::CAPTURE_INVALIDATED, "STREAM_CAPTURE_INVALIDATED"),
    ] {
        claims.push(format!("CUDA_ERROR_{name} == {}", status.code()));
    }
    claims
}

fn compile(include: &Path, claims: &[String]) -> Result<(), Failed> {
    let mut source = "#include <stddef.h>\n#include <cuda.h>\n\
        #define TEXT(name) #name\n#define EXPANDED(name) TEXT(name)\n"
        .to_owned();
    source.extend(claims.iter().map(|claim| format!("_Static_assert({claim}, \"{claim}\");\n")));
    let mut compiler = Command::new("cc");
    compiler.args(["-std=c11", "-fsyntax-only", "-xc", "-", "-I"]).arg(include);
    let mut compiler = compiler.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut input = compiler.stdin.take().expect("it was piped");
    let output = std::thread::scope(|scope| {
        scope.spawn(move || input.write_all(source.as_bytes()));
        compiler.wait_with_output()
    })?;
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

fn main() -> ExitCode {
    let required = std::env::var_os("WARPTILE_REQUIRE_TOOLS").is_some_and(|value| value == "1");
    let headers = std::env::var_os("WARPTILE_CUDA_HEADERS").map(PathBuf::from);
    let trials = RELEASES.map(|(release, folder, unmet)| {
        let include =
            headers.as_ref().map(|all| all.join(format!("{release}/nvidia/{folder}/include")));
        let ignored = include.is_none() && !required;
        let trial = Trial::test(format!("the_abi_is_that_of_cuda_{release}"), move || {
            let include = include.ok_or("`cargo xtask test` installs the headers")?;
            let mut claims = claims(release);
            claims.retain(|claim| !unmet.iter().any(|word| claim.contains(word)));
            compile(&include, &claims)?;
            // The judge must be able to say no: this is the name of an older ABI.
            let older = ["sizeof(EXPANDED(cuMemAlloc)) == sizeof(\"cuMemAlloc\")".to_owned()];
            assert!(compile(&include, &older).is_err());
            Ok(())
        });
        trial.with_ignored_flag(ignored)
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit_code()
}

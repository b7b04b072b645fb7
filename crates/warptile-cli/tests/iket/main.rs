//! NVIDIA's own IKET parser and `run-iket` judge what `warptile` makes. Neither needs a GPU.
//!
//! `WARPTILE_IKET_WHEELS` names a folder that has each release's wheel installed under its version.
//! Without that, NVRTC 13.2 and ptxas, these are ignored, or with `WARPTILE_REQUIRE_TOOLS=1` fail.

mod kernel;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use kernel::Kernel;
use libtest_mimic::{Arguments, Trial};
use serde_json::{Value, json};
use warptile_iket::Cubin;
use warptile_profile::Release;
use warptile_toolchain::{Nvrtc, Ptxas, RECOMMENDED};

const WHEELS: &str = "WARPTILE_IKET_WHEELS";
const WARPTILE: &str = env!("CARGO_BIN_EXE_warptile");

/// What the command printed. It must succeed.
fn run(command: &mut Command) -> [String; 2] {
    let output = command.output().unwrap();
    let text = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{command:?}: {text:?}");
    text
}

fn warptile(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(WARPTILE);
    command.args(arguments.split(' ')).current_dir(folder);
    command
}

fn wheel(release: Release) -> (PathBuf, std::ffi::OsString) {
    let root = Path::new(&env::var_os(WHEELS).unwrap()).join(release.to_string());
    let python_path = env::join_paths([root.join("nvidia_cutlass_dsl/dsl_packages"), root.clone()]);
    (root, python_path.unwrap())
}

fn judge(release: Release, folder: &Path, arguments: &[&str]) -> Vec<Value> {
    let mut python = Command::new("python3");
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/iket/judge.py")).args(arguments);
    serde_json::from_str(&run(python.current_dir(folder).env("PYTHONPATH", wheel(release).1))[0])
        .unwrap()
}

fn sorted(ids: &Value) -> Vec<u64> {
    let mut ids: Vec<u64> = ids.as_array().unwrap().iter().map(|id| id.as_u64().unwrap()).collect();
    ids.sort_unstable();
    ids
}

fn the_parser_finds_exactly_our_events_and_sites(folder: &Path) {
    for kernel in [Kernel::new(false), Kernel::new(true)] {
        fs::write(folder.join("k.simt"), &kernel.text).unwrap();
        let mut files = Vec::new();
        for target in ["sm_90", "sm_100", "sm_120"] {
            for route in ["", " --nvrtc"] {
                let file = format!("{target}{}.cubin", route.trim());
                let [_, warnings] = run(&mut warptile(
                    folder,
                    &format!("compile k.simt --iket --target {target} -o {file}{route}"),
                ));
                assert_eq!(warnings, "");
                files.push(file);
            }
        }
        let arguments: Vec<&str> =
            ["cubins"].into_iter().chain(files.iter().map(|file| &**file)).collect();
        for release in Release::ALL {
            for (file, theirs) in files.iter().zip(judge(*release, folder, &arguments)) {
                assert_eq!(theirs["events"], json!(kernel.events), "{file}");
                assert_eq!(sorted(&theirs["sites"]["first"]), kernel.sites, "{file}");
                let ours = Cubin::read(&fs::read(folder.join(file)).unwrap()).unwrap().unwrap();
                let sites =
                    ours.kernels.iter().map(|(name, sites)| (name.clone(), json!(sites.found)));
                assert_eq!(theirs["sites"], Value::Object(sites.collect()), "{file}");
                let events = ours.schema.events().iter().map(|it| json!([it.id, it.name]));
                assert!(events.eq(kernel.events.iter().map(|it| json!([it[0], it[1]]))));
            }
        }
    }
    run(&mut warptile(folder, "compile k.simt --target sm_90 -o plain.cubin"));
    assert_eq!(judge(Release::V4_6_0, folder, &["cubins", "plain.cubin"]), [Value::Null]);
    assert!(
        run(&mut warptile(folder, "iket inspect plain.cubin"))[0].contains("is not instrumented")
    );
}

fn sites_that_vanish_are_reported(folder: &Path) {
    let kernel = Kernel::new(true);
    fs::write(folder.join("k.simt"), &kernel.text).unwrap();
    run(&mut warptile(folder, "compile k.simt --iket --target sm_90 --emit ptx -o k.ptx"));
    let ptxas = Ptxas::find(RECOMMENDED).unwrap();
    run(Command::new(ptxas.path())
        .args(["-O0", "-arch=sm_90", "k.ptx", "-o", "k.cubin"])
        .current_dir(folder));
    let [json, warnings] = run(&mut warptile(folder, "iket inspect k.cubin --json"));
    let (ours, theirs) = (
        serde_json::from_str::<Value>(&json).unwrap(),
        judge(Release::V4_6_0, folder, &["cubins", "k.cubin"]),
    );
    assert_eq!(ours["kernels"][0]["sites"], theirs[0]["sites"]["first"]);
    assert!(
        sorted(&ours["kernels"][0]["sites"]).len() < kernel.sites.len()
            && warnings.contains("vanished in assembly")
    );

    let dead = "simt 1\nkernel k() {\niket.mark \"live\"\nif false {\niket.mark \"dead\"\n}\n}";
    fs::write(folder.join("dead.simt"), dead).unwrap();
    let [_, warnings] =
        run(&mut warptile(folder, "compile dead.simt --iket --target sm_90 -o dead.cubin"));
    assert_eq!(
        warnings,
        "warning: every site of \"dead\" in `k` vanished in assembly: no thread can reach it\n"
    );
    let table = "mode: NativeDump\n  ID  kind            payload  sites  name\n   \
                 1  mark            none         1  \"live\"\n   2  mark            none         0  \"dead\"\n\
                 kernel k: 1 sites, 0 of them pops\n";
    assert_eq!(run(&mut warptile(folder, "iket inspect dead.cubin"))[0], table);

    let (whole, mut rng) =
        (fs::read(folder.join("dead.cubin")).unwrap(), fastrand::Rng::with_seed(1));
    assert!((0..whole.len() / 2).all(|length| Cubin::read(&whole[..length]).is_err()));
    let mut damaged = || {
        let mut file = whole.clone();
        (0..4).for_each(|_| file[rng.usize(..whole.len())] = rng.u8(..));
        Cubin::read(&file)
    };
    assert!((0..5000).filter(|_| damaged().is_err()).count() > 100);
}

/// With no GPU, the tool stops after its first pass. That is enough to see its child's environment.
fn the_real_tool_turns_lowering_on(folder: &Path) {
    fs::write(folder.join("k.simt"), Kernel::new(false).text).unwrap();
    for release in Release::ALL {
        let (root, python_path) = wheel(*release);
        let mut profile = warptile(folder, "profile -o out");
        profile
            .arg(format!("--run-iket={}", root.join("bin/run-iket").display()))
            .args(["--", WARPTILE]);
        profile
            .args(format!("compile k.simt --target sm_90 --emit ptx -o {release}.ptx").split(' '));
        let output = profile.env("PYTHONPATH", python_path).output().unwrap();
        let ptx = fs::read_to_string(folder.join(format!("{release}.ptx")));
        assert!(ptx.is_ok_and(|ptx| ptx.contains("__iket_meta_info")), "{output:?}");
    }
    let newer = Nvrtc::installed(RECOMMENDED).unwrap();
    let mut compile = warptile(folder, "compile k.simt --target sm_90 --iket --nvrtc -o k.cubin");
    let refused = compile.env("WARPTILE_NVRTC_PATH", newer.path()).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("needs NVRTC 13.2"), "{refused:?}");
}

fn perfettos_own_schema_reads_our_trace(folder: &Path) {
    let capture =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../warptile-iket/tests/data/format-1.capture");
    run(warptile(folder, "iket report -o .").arg(capture));
    let warp = "/kernels/SM 0/warp 0";
    let expected = json!([
        ["/kernels/GPU 0/launches", "kernel", {"shape": "grid [2, 1, 1], block [32, 1, 1]"}, 0, 1164],
        [warp, "step", {"payload": 7, "block_x": 0}, 36, 132],
        [warp, "wait", {"block_x": 0}, 68, 164],
        [warp, "tick", {"payload": u64::MAX, "block_x": 0}, 100],
    ]);
    assert_eq!(judge(Release::V4_6_0, folder, &["perfetto", "trace.pftrace"]), [expected]);
}

fn main() -> ExitCode {
    let has_nvrtc = [Release::NVRTC, RECOMMENDED]
        .into_iter()
        .all(|version| Nvrtc::installed(version).is_some());
    let can_run = env::var_os(WHEELS).is_some() && has_nvrtc && Ptxas::find(RECOMMENDED).is_ok();
    let is_required = env::var_os("WARPTILE_REQUIRE_TOOLS").is_some_and(|value| value == "1");
    macro_rules! trials {
        ($($test:ident),*) => { vec![$(Trial::test(stringify!($test), || {
            $test(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?.path());
            Ok(())
        }).with_ignored_flag(!can_run && !is_required)),*] };
    }
    let trials = trials![
        the_parser_finds_exactly_our_events_and_sites,
        sites_that_vanish_are_reported,
        the_real_tool_turns_lowering_on,
        perfettos_own_schema_reads_our_trace
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

//! Opens the timeline in Chromium or Chrome, and uses it. Without one, these are ignored.

#[path = "profile/recorded.rs"]
mod recorded;

use std::fs;
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Failed, Trial};
use recorded::{END, POP, STEP, TICK, WAIT, capture};
use serde_json::Value;
use warptile_profile::Trace;

/// Acts as a user would, and keeps what it sees in `seen`.
const DRIVER: &str = r#"
const seen = {};
function point(line, time, init) {
  const place = { clientX: xOf(time), clientY: canvas.getBoundingClientRect().top + lines[line].top - scrolled() + 8 };
  canvas.dispatchEvent(new PointerEvent("pointermove", { ...place, ...init }));
  return tip.hidden ? null : tip.textContent;
}
const painted = (line, time) => pen.getImageData(xOf(time), lines[line].top - scrolled() + 14, 1, 1).data.join();
"#;

fn open(browser: &str, file: &[u8], actions: &str) -> Result<Value, Failed> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    Trace::parse("test", file)?.write_report(folder.path())?;
    let page = folder.path().join("timeline.html");
    let report = "document.body.textContent = 'SEEN' + JSON.stringify([...new TextEncoder().encode(JSON.stringify(seen))]) + 'SEEN'";
    fs::write(
        &page,
        format!("{}<script>{DRIVER}{actions};{report}</script>", fs::read_to_string(&page)?),
    )?;
    let mut command = Command::new(browser);
    command.args([
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--window-size=1200,800",
        "--dump-dom",
    ]);
    // The sandbox does not start under root. Whoever runs this owns the new page.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&page.metadata()?) == 0 {
        command.arg("--no-sandbox");
    }
    let output =
        command.arg(format!("--user-data-dir={}", folder.path().display())).arg(&page).output()?;
    let dom = String::from_utf8_lossy(&output.stdout);
    let seen = dom.split_once("<body>SEEN").and_then(|(_, rest)| rest.split_once("SEEN"));
    let (bytes, _) = seen
        .ok_or_else(|| format!("the page failed: {}", String::from_utf8_lossy(&output.stderr)))?;
    Ok(serde_json::from_slice(&serde_json::from_str::<Vec<u8>>(bytes)?)?)
}

fn it_draws_zooms_and_shows_payloads(browser: &str) -> Result<(), Failed> {
    let name = "</script><!--<img src=x>é";
    let warp = vec![
        (1000, STEP, -7i32 as u64),
        (2000, WAIT, 0),
        (3000, WAIT | END, 0),
        (4000, TICK, u64::MAX),
        (9000, POP, 0),
    ];
    let actions = r##"
        seen.rows = lines.map((line) => `${line.row.group} ${line.row.label}`);
        seen.tips = [point(1, 5000), point(2, 2500), point(3, 4000), point(2, 7000)];
        seen.colours = [painted(1, 5100), painted(1, 500)];
        point(2, 2500);
        canvas.dispatchEvent(new MouseEvent("dblclick"));
        seen.views = [[from, to]];
        canvas.dispatchEvent(new WheelEvent("wheel", { ctrlKey: true, deltaY: -100 }));
        seen.zoomed = to - from < 1000;
        find("#all").click();
        seen.views.push([from, to]);
        Object.assign(find("#group"), { value: "SM 1" }).dispatchEvent(new Event("change"));
        seen.filtered = lines.length;
        seen.elements = [document.images.length, document.querySelectorAll("tr").length]"##;
    let seen = open(browser, &capture(name, 0, 8, &[warp.clone(), warp]), actions)?;
    let owner = "kernel: SM 0, block [0, 0, 0], warp 0";
    let expected = serde_json::json!({
        "rows": ["GPU 0 launches", "SM 0 warp 0", "SM 0 warp 0", "SM 0 warp 0", "SM 1 warp 0", "SM 1 warp 0", "SM 1 warp 0"],
        "tips": [
            format!("step\n8.000 µs at 1.000 µs\npayload -7 (i32)\n{owner}"),
            format!("wait\n1.000 µs at 2.000 µs\n{owner}"),
            format!("{name}\nat 4.000 µs\npayload 18446744073709551615 (u64)\n{owner}"),
            null,
        ],
        "colours": ["245,169,95,255", "0,0,0,0"],
        "views": [[1934, 3066], [0, 10_000]],
        "zoomed": true,
        "filtered": 4,
        "elements": [0, 5],
    });
    assert_eq!(seen, expected);
    Ok(())
}

fn a_million_ranges_open(browser: &str) -> Result<(), Failed> {
    let warp: Vec<_> =
        (0..1000).flat_map(|at| [(at * 640, STEP, at), (at * 640 + 608, POP, 0)]).collect();
    let actions =
        "main.scrollTop = 1e9; show(639000, 641000); seen.last = point(lines.length - 1, 639600)";
    let seen = open(browser, &capture("tick", 0, 2000, &vec![warp; 1000]), actions)?;
    assert_eq!(
        seen["last"],
        "step\n608 ns at 639.360 µs\npayload 999 (i32)\nkernel: SM 131, block [923, 0, 0], warp 0"
    );
    Ok(())
}

fn main() -> ExitCode {
    let runs = |name: &&str| {
        Command::new(name).arg("--version").output().is_ok_and(|it| it.status.success())
    };
    let browser = ["chromium", "chromium-browser", "google-chrome"].into_iter().find(runs);
    let trial = |name, test: fn(&str) -> Result<(), Failed>| {
        Trial::test(name, move || test(browser.ok_or("there is no browser")?))
            .with_ignored_flag(browser.is_none())
    };
    let trials = vec![
        trial("it_draws_zooms_and_shows_payloads", it_draws_zooms_and_shows_payloads),
        trial("a_million_ranges_open", a_million_ranges_open),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

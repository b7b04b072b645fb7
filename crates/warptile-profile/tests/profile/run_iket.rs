//! `native.trace.json` is what run-iket wrote on an H200.

use warptile_iket::{Kind, Payload};
use warptile_profile::Trace;

pub const JSON: &str = include_str!("../data/native.trace.json");

#[test]
fn its_json_gives_launches_warps_and_events() {
    let trace = Trace::parse("native", JSON.as_bytes()).unwrap();
    let [launch] = &trace.launches[..] else { panic!("{trace:?}") };
    assert_eq!(
        (&*launch.kernel, launch.grid, launch.block, launch.end - launch.start),
        ("probe", [2, 1, 1], [64, 1, 1], 3328)
    );
    let places: Vec<_> =
        launch.warps.iter().map(|warp| (warp.sm, warp.block[0], warp.index)).collect();
    assert_eq!(places, [(124, 0, 0), (124, 0, 1), (126, 1, 0), (126, 1, 1)]);
    let events: Vec<_> =
        launch.warps[1].events.iter().map(|it| (&*it.name, it.kind, it.payload)).collect();
    let iteration = |number: i32| ("iter", Kind::Stack, Some(Payload::from(number)));
    let expected = [
        ("begin", Kind::Mark, None),
        ("stack", Kind::Stack, None),
        ("token", Kind::Token, None),
        ("p32", Kind::Mark, Some(1032u32.into())),
        ("p64", Kind::Mark, Some(0x1122_3344_0000_0020_u64.into())),
        iteration(0),
        iteration(1),
        iteration(2),
    ];
    assert_eq!(events, expected);
}

#[test]
fn line_ends_and_graphs_change_nothing() {
    let mut json: serde_json::Value = serde_json::from_str(JSON).unwrap();
    json["graphLaunches"]["7"] = json["launches"].take();
    let windows = format!("\u{feff}{json:#}").replace('\n', "\r\n");
    assert_eq!(
        Trace::parse("a", windows.as_bytes()).unwrap(),
        Trace::parse("b", JSON.as_bytes()).unwrap()
    );
}

#[test]
fn damage_is_named() {
    let changed = |pointer: &str, value: serde_json::Value| {
        let mut json: serde_json::Value = serde_json::from_str(JSON).unwrap();
        *json.pointer_mut(pointer).unwrap() = value;
        json.to_string()
    };
    for (json, part) in [
        (JSON[..JSON.len() / 2].to_owned(), "EOF while parsing"),
        ("{}".to_owned(), "no `launches`"),
        (format!("{{\"other\": {}", "[".repeat(1 << 20)), "EOF while parsing"),
        (
            changed("/launches/0/markers/0/markerNameIdx", 99.into()),
            "in launch 0, `stringTable` has no entry 99",
        ),
        (changed("/launches/0/ranges/0/warpLocIdxs/0", 4.into()), "`locationTable` has no entry 4"),
        (changed("/launches/0/ranges/0/endTs", 1.into()), "ends at 1, before it starts"),
        (changed("/launches/0/markers/1/payloadType", 8.into()), "payload type 8 is not known"),
        (changed("/launches/0/markers/1/timestamp", "soon".into()), "expected u64 at line 1"),
    ] {
        let message = Trace::parse("t.json", json.as_bytes()).unwrap_err().to_string();
        assert!(message.starts_with("t.json is damaged: ") && message.contains(part), "{message}");
    }
}

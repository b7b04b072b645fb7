//! A module with each kind of event and each payload type, and what the ABI says of it.

use serde_json::{Value, json};

/// Each type and its code.
const PAYLOADS: [(&str, u32); 12] = [
    ("", 0),
    ("bool", 2),
    ("i8", 1),
    ("u8", 2),
    ("i16", 3),
    ("u16", 4),
    ("i32", 5),
    ("u32", 6),
    ("i64", 7),
    ("u64", 16),
    ("f32", 13),
    ("f64", 14),
];
const ODD_NAMES: [&str; 6] = [
    "éééééééééééééééé",
    "a \"b\" \\ %0 $1 {}",
    "__iket_meta_info",
    "*/ ??/",
    "7",
    "_iket_range_decl_attrs_1",
];
const POP: u64 = 31;

pub struct Kernel {
    pub text: String,
    /// Each one's ID, name, method, payload, position, and its range's name and type.
    pub events: Vec<Value>,
    /// The IDs of the sites in the kernel `first`, sorted.
    pub sites: Vec<u64>,
}

impl Kernel {
    /// NativeDump has too few IDs for every kind with every type, so there each type has two kinds.
    pub fn new(is_extended: bool) -> Kernel {
        let (first_id, method) = if is_extended { (64, 5) } else { (1, 3) };
        let mut text =
            "simt 1\nkernel first(%out: global<u32>) {\nlet %x: u32 = thread.x\n".to_owned();
        let (mut events, mut sites) = (Vec::new(), Vec::new());
        let mut add = |kind: usize, name: &str, (ty, code): (&str, u32), text: &mut String| {
            let id = first_id + events.len() as u64;
            let [payload, second] = ["%", ", %"]
                .map(|sign| if ty.is_empty() { String::new() } else { format!("{sign}{ty}") });
            let (code_of_kind, position, range, end) = match kind {
                0 => (format!("iket.mark {payload} {name:?}\n"), 0, Value::Null, None),
                1 => (
                    format!("iket.push {payload} {name:?}\niket.pop\n"),
                    1,
                    json!([name, 2]),
                    Some(POP),
                ),
                _ => (
                    format!("let %t: u32 = iket.start {payload} {name:?}\niket.end %t{second}\n"),
                    4,
                    json!([name, 1]),
                    Some(id),
                ),
            };
            *text += &code_of_kind;
            events.push(json!([id, name, method, code, position, range]));
            sites.extend([id].into_iter().chain(end));
        };
        for (number, payload @ (ty, _)) in PAYLOADS.into_iter().enumerate() {
            text.extend((!ty.is_empty()).then(|| format!("let %{ty}: {ty} = convert %x\n")));
            for kind in (0..3).filter(|kind| is_extended || *kind != number % 3) {
                add(kind, &format!("{ty} {kind}"), payload, &mut text);
            }
        }
        text += "let %few: bool = lt %x, 5_u32\nif %few {\nstore %out, %x\n";
        ODD_NAMES
            .iter()
            .enumerate()
            .for_each(|(number, name)| add(number % 3, name, PAYLOADS[7], &mut text));
        text += "}\n}\nkernel second() {\niket.mark 1_u32 \"éééééééééééééééé\"\n}\n";
        sites.sort_unstable();
        Kernel { text, events, sites }
    }
}

//! The ABI, against what NVIDIA's own tools write.

use warptile_iket::{
    Cubin, Error, Kind, MAX_EVENTS, Mode, Payload, PayloadType, Schema, SchemaBuilder, Site,
};
use warptile_target::Arch;

fn marks(count: usize, payload: Option<PayloadType>) -> Schema {
    let mut events = SchemaBuilder::default();
    (0..count)
        .for_each(|number| _ = events.declare(&format!("m{number}"), Kind::Mark, payload).unwrap());
    events.finish()
}

/// `tests/nvidia/record_dsl.py` refreshes the record.
#[test]
fn metadata_is_that_of_cute_dsl_4_6_0_byte_for_byte() {
    let cases: Vec<&str> = include_str!("data/dsl-4.6.0.txt").split("case ").skip(1).collect();
    assert_eq!(cases.len(), 2);
    for (case, mode) in cases.into_iter().zip([Mode::Native, Mode::Extended]) {
        let mut events = SchemaBuilder::default();
        for event in case.lines().filter_map(|line| line.strip_prefix("event ")) {
            let [kind, ty, name] = event.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!("{event}")
            };
            let kinds = [("mark", Kind::Mark), ("push", Kind::Stack), ("range", Kind::Token)];
            let kind = kinds.iter().find(|(word, _)| *word == kind).unwrap().1;
            events
                .declare(name, kind, PayloadType::ALL.iter().copied().find(|it| it.name() == ty))
                .unwrap();
        }
        let schema = events.finish();
        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        let mut ours: Vec<_> =
            schema.globals().iter().map(|it| format!("{} {}", it.symbol, hex(&it.bytes))).collect();
        ours.sort();
        let theirs: Vec<_> = case.lines().filter_map(|line| line.strip_prefix("array ")).collect();
        assert_eq!(
            (schema.mode(), ours),
            (mode, theirs.iter().map(|line| line.to_string()).collect())
        );
    }
}

#[test]
fn the_count_of_names_sets_the_mode_and_the_ids() {
    for (count, mode, ids) in [
        (30, Mode::Native, (1, 30)),
        (31, Mode::Extended, (64, 94)),
        (MAX_EVENTS, Mode::Extended, (64, 4095)),
    ] {
        let schema = marks(count, None);
        assert_eq!(
            (schema.mode(), (schema.events()[0].id, schema.events()[count - 1].id)),
            (mode, ids)
        );
    }
}

#[test]
fn what_cannot_be_encoded_is_refused() {
    let mut events = SchemaBuilder::default();
    let mut refusal = |name: &str, kind, payload| {
        events.declare(name, kind, payload).err().map(|error| error.to_string())
    };
    assert_eq!(refusal(&"é".repeat(16), Kind::Mark, None), None);
    assert!(refusal(&"é".repeat(17), Kind::Mark, None).unwrap().ends_with("it has 34 bytes"));
    assert!(refusal("", Kind::Mark, None).unwrap().ends_with("it is empty"));
    assert!(refusal("a\0", Kind::Mark, None).unwrap().ends_with("it has a NUL"));
    assert_eq!(
        refusal("half", Kind::Mark, Some(PayloadType::F16)).unwrap(),
        "a payload cannot be f16"
    );
    assert_eq!(refusal("costarring", Kind::Token, None), None);
    assert_eq!(
        refusal("liquid", Kind::Stack, None).unwrap(),
        r#"the range "liquid" has the same ID as the range "costarring""#
    );
    assert_eq!(refusal("liquid", Kind::Mark, None), None);
    assert_eq!(
        refusal("liquid", Kind::Mark, Some(PayloadType::U8)).unwrap(),
        r#""liquid" is a mark with a payload of u8 here, and was a mark with no payload before"#
    );
    (3..MAX_EVENTS)
        .for_each(|number| assert_eq!(refusal(&number.to_string(), Kind::Mark, None), None));
    assert!(refusal("last", Kind::Mark, None).unwrap().contains("one more than the 4032"));
}

#[test]
fn the_dummy_offset_differs_on_hopper() {
    let pop = |arch| marks(1, None).placeholder(arch, Site::POP);
    assert!(pop(Arch::SM_90).unwrap().contains("0x1000000, 0x3f0;"));
    for arch in [Arch::SM_100, Arch::SM_103, Arch::SM_110, Arch::SM_120] {
        assert!(pop(arch).unwrap().contains("0x1000000, 0x20;"));
    }
    assert_eq!(pop(Arch::SM_89), Err(Error::Architecture { selected: Arch::SM_89 }));
}

#[test]
fn payloads_lie_where_the_abi_puts_them() {
    for (count, ty, store) in [
        (1, PayloadType::I8, "b32 [iket_at+4]"),
        (1, PayloadType::F64, "b64 [iket_at+8]"),
        (31, PayloadType::F32, "b32 [iket_at+8]"),
        (31, PayloadType::U64, "b64 [iket_at+8]"),
    ] {
        let schema = marks(count, Some(ty));
        assert!(
            schema.placeholder(Arch::SM_90, schema.events()[0].site("%r")).unwrap().contains(store)
        );
    }
}

#[test]
fn payloads_show_as_numbers_of_their_types() {
    let shown = [
        Payload::from(-3i8),
        u64::MAX.into(),
        i64::MIN.into(),
        0.1f32.into(),
        true.into(),
        Payload::new(PayloadType::I16, 0x1_FFFE),
    ];
    assert_eq!(
        shown.map(|it| it.to_string()),
        ["-3", "18446744073709551615", "-9223372036854775808", "0.1", "1", "-2"]
    );
    assert_eq!(Payload::from(-32).bits(), 0xFFFF_FFE0);
}

#[test]
fn records_decode_across_a_wrap_of_the_timer() {
    let start = 0x7_FFFF_FFC0;
    let decode = |schema: &Schema, words: &[u32]| {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let records = schema.decode(&bytes, start).map_err(|error| error.to_string())?;
        Ok(records.iter().map(|it| (it.time - start, it.id, it.payload)).collect::<Vec<_>>())
    };
    let (native, extended) = (marks(2, Some(PayloadType::I64)), marks(31, Some(PayloadType::I16)));
    let expected =
        |id, payload| Ok::<_, String>(vec![(32, Some(id), Some(payload)), (128, None, None)]);
    assert_eq!(
        decode(&native, &[0xFFFF_FFE2, 0, 5, 1, 0x5F]),
        expected(2, Payload::from((1i64 << 32) + 5))
    );
    assert_eq!(
        decode(&extended, &[0xFFFF_FFE0, 65, 0xFFFF, 0, 0x40, 31]),
        expected(65, Payload::from(-1i16))
    );
    assert_eq!(decode(&native, &[31, 1, 0]).unwrap_err(), "the record at byte 4 is cut short");
    assert_eq!(decode(&native, &[9]).unwrap_err(), "the record at byte 0 has the unknown ID 9");
}

#[test]
fn other_files_are_not_cubins() {
    let host = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    for file in [&b""[..], b".version 8.0", b"\x7fELF", &host] {
        assert!(matches!(Cubin::read(file), Err(Error::NotACubin { .. })));
    }
}

//! The disassembler reads what we meant to write.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use warptile_bytecode::{BytecodeVersion, encode};
use warptile_samples::K;
use warptile_samples::candidates::choosing;
use warptile_tile_ir::{Field, Inst, Literal, Module, Op, Predicate, ScalarType};
use warptile_toolchain::Assembler;

use crate::acceptance::AWKWARD_FILE;

type Test = fn(&Reader);

pub const TESTS: [(&str, Test); 5] = [
    ("ops_and_their_options", ops_and_their_options),
    ("types_and_attributes", types_and_attributes),
    ("constants_and_identities", constants_and_identities),
    ("operands", operands),
    ("source_locations", source_locations),
];

pub struct Reader {
    tool: PathBuf,
    version: BytecodeVersion,
}

impl Reader {
    pub fn new(assembler: &Assembler, version: BytecodeVersion) -> Reader {
        Reader { tool: assembler.tool("tileirdisasm").expect("this release has one"), version }
    }

    fn can_say(&self, module: &Module) -> bool {
        encode(module, self.version).is_ok()
    }

    fn read(&self, module: &Module, flags: &[&str]) -> String {
        self.try_read(module, flags).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Each of `batch` that the tool refuses, found by halving.
    fn refused(&self, batch: &[warptile_samples::Sample]) -> Vec<String> {
        match (self.try_read(&warptile_samples::together(batch), &[]), batch) {
            (Ok(_), _) => Vec::new(),
            (Err(error), [only]) => {
                vec![format!("{}: {}", only.name(), error.lines().next().unwrap_or(""))]
            }
            _ => {
                batch.chunks(batch.len().div_ceil(2)).flat_map(|half| self.refused(half)).collect()
            }
        }
    }

    fn try_read(&self, module: &Module, flags: &[&str]) -> Result<String, String> {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("module.tilebc");
        std::fs::write(&file, encode(module, self.version).unwrap()).unwrap();
        let output = Command::new(&self.tool).args(flags).arg(&file).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }
}

#[track_caller]
fn assert_has(text: &str, expected: &str) {
    assert!(text.contains(expected), "`{expected}` is not in:\n{text}");
}

/// The words that the disassembler shows for the options of `inst`. It leaves out each op's default.
fn option_words(inst: &Inst) -> BTreeSet<&'static str> {
    let default = match inst.op {
        Op::Exp { .. } | Op::Tanh { .. } => "full",
        Op::DivI { .. } => "zero",
        Op::FToI { .. } => "nearest_int_to_zero",
        Op::MultimemLoadReduceViewTko { .. } | Op::MultimemReduceViewTko { .. } => "add",
        _ => "nearest_even",
    };
    inst.op.with_fields(|fields| {
        let words = fields.iter().filter_map(|(info, field)| match field {
            Field::Flag(true) => Some(info.name),
            Field::Enum { name, .. } if info.name != "direction" => Some(*name),
            _ => None,
        });
        words.filter(|word| !["none", default].contains(word)).collect()
    })
}

fn ops_and_their_options(reader: &Reader) {
    let mut valid = warptile_samples::valid();
    valid.retain(|sample| reader.can_say(&sample.module().unwrap()));
    let module = warptile_samples::together(&valid);
    // Terminators with no operands may go unprinted.
    let is_shown = |name: &str| !["yield", "continue", "return"].contains(&name);
    let mut ours = Vec::new();
    for kernel in module.kernels() {
        kernel.body().walk(&mut |inst| ours.push((inst.op.info().name, option_words(inst))));
    }
    ours.retain(|(name, _)| is_shown(name));
    let names: BTreeSet<&str> = ours.iter().map(|(name, _)| *name).collect();
    let vocabulary: BTreeSet<&str> = ours.iter().flat_map(|(_, words)| words).copied().collect();

    let text = reader.try_read(&module, &[]);
    let text = text.unwrap_or_else(|_| panic!("{}", reader.refused(&valid).join("\n")));
    let theirs = text.lines().map(str::trim).filter_map(|line| {
        let op = line
            .strip_prefix('%')
            .and_then(|line| line.split_once(" = "))
            .map_or(line, |(_, op)| op);
        let before_types = op.split(" : ").next()?;
        let mut words = before_types.split(|c: char| !c.is_alphanumeric() && !"_%".contains(c));
        let name = words.next().filter(|name| names.contains(name))?;
        Some((line, name, words.filter(|word| vocabulary.contains(word)).collect::<BTreeSet<_>>()))
    });
    let theirs: Vec<_> = theirs.collect();
    let pairs = theirs.iter().zip(&ours);
    let wrong = pairs.filter(|((_, name, words), ours)| (name, words) != (&ours.0, &ours.1));
    let wrong: Vec<String> = wrong.map(|((line, ..), ours)| format!("{ours:?}: {line}")).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(theirs.len(), ours.len());
}

fn types_and_attributes(reader: &Reader) {
    let valid = warptile_samples::valid();
    for (name, expected) in [
        (
            "padding zero [i8]",
            "partition_view<tile=(8), padding_value = zero, tensor_view<23xi8, strides=[1]>>",
        ),
        ("padding neg_zero [f16]", "padding_value = neg_zero"),
        ("padding nan [f8E4M3FN]", "padding_value = nan"),
        ("padding pos_inf [bf16]", "padding_value = pos_inf"),
        ("padding neg_inf [f64]", "padding_value = neg_inf"),
        (
            "view extents [i64]",
            "shape = [%arg1, 5], strides = [%arg2, 1] : tile<i64> -> tensor_view<?x5xf32, strides=[?,1]>",
        ),
        (
            "a partition with its axes swapped []",
            "tile=(4x8), tensor_view<11x23xf32, strides=[23,1]>, dim_map=[1, 0]>",
        ),
        ("permute [*f32]", "[2, 0, 1] : tile<2x4x8xptr<f32>> -> tile<8x2x4xptr<f32>>"),
        ("cat [i32]", "dim = 1"),
        ("reduce [i32]", "dim=1 identities=[1 : i32]"),
        ("scan forward [i32]", "dim=1 reverse=false"),
        ("scan reverse [i32]", "dim=0 reverse=true"),
        ("mmai into i32 [i8]", " signed unsigned "),
        ("assume div_by [*f32]", "div_by<16>"),
        ("assume bounded [i64]", "bounded<0, ?>"),
        ("assume i8 from 0 to [127]", "bounded<0, 127>"),
        ("assume i1 at most [-1]", "bounded<?, -1>"),
        (
            "hints for one architecture []",
            "optimization_hints=<sm_100 = {num_cta_in_cga = 2, occupancy = 3}>",
        ),
        (
            "hints for any architecture []",
            "optimization_hints=<default = {num_worker_warps_per_cta = 8}>",
        ),
        (
            "accesses with hints and a token []",
            "token = %0 optimization_hints = <sm_100 = {allow_tma = true, latency = 7}>",
        ),
        (
            "accesses with hints and a token []",
            "token = %2 optimization_hints = <sm_100 = {allow_tma = false, latency = 7}>",
        ),
        ("accesses promised to be in bounds []", "inbounds = [true, false] : partition_view"),
        ("accesses promised to be in bounds []", "inbounds = [false, true] : tile"),
        ("a message with quotes and accents []", r#""\22\C3\A9\22 %d {}\0A\\""#),
    ] {
        let module =
            valid.iter().find(|sample| sample.name() == name).expect(name).module().unwrap();
        if reader.can_say(&module) {
            assert_has(&reader.read(&module, &[]), expected);
        }
    }
}

fn constants_and_identities(reader: &Reader) {
    for &ty in &warptile_samples::candidates::TYPES[..11] {
        let ([a, b], [shown_a, shown_b]) = match ty.float_format() {
            Some(format) => {
                ([-1.5, 0.25].map(|value| format.encode(value)), ["-1.500000e+00", "2.500000e-01"])
            }
            None if ty == ScalarType::I1 => ([1, 0], ["true", "false"]),
            None => ([ty.mask() - 2, 100], ["-3", "100"]),
        };
        let can_be_folded = !(ty.is_float() && ty.bits() == 8);
        let pattern = |at: usize| at.is_multiple_of(3);
        let module = K::module(|k| {
            for size in [1, 2, 8, 16] {
                let elements: Vec<u64> =
                    (0..size).map(|at| if pattern(at) { a } else { b }).collect();
                for elements in [&[a][..], &[b], &elements] {
                    k.constant(&format!("{size}x{ty}"), elements);
                }
            }
            for bits in [a, b].into_iter().filter(|_| can_be_folded) {
                let (sources, body) =
                    ([k.input(&format!("8x{ty}"))].into(), choosing(k, ty.name()));
                k.value(
                    Op::Reduce {
                        axis: 0,
                        identities: [Literal { ty, bits }].into(),
                        sources,
                        body,
                    },
                    ty.name(),
                );
            }
        });
        let text = reader.read(&module.unwrap(), &[]);
        for size in [1, 2, 8, 16] {
            let list: Vec<&str> =
                (0..size).map(|at| if pattern(at) { shown_a } else { shown_b }).collect();
            let list =
                if size == 1 { shown_a.to_owned() } else { format!("[{}]", list.join(", ")) };
            for shown in [shown_a, shown_b, &list] {
                assert_has(&text, &format!("<{ty}: {shown}> : tile<{size}x{ty}>"));
            }
        }
        let is_implied = matches!(ty, ScalarType::I1 | ScalarType::I64 | ScalarType::F64);
        let suffix = if is_implied { String::new() } else { format!(" : {ty}") };
        for shown in [shown_a, shown_b].into_iter().filter(|_| can_be_folded) {
            assert_has(&text, &format!("identities=[{shown}{suffix}]"));
        }
    }
}

/// Values are numbered on the wire, and the numbers rewind after each region.
fn operands(reader: &Reader) {
    let module = K::module(|k| {
        let [lower, upper, step, first] = [(); 4].map(|()| k.param("i32"));
        let body = k.region(&["i32"; 2], |args| {
            let value = k.value(Op::XorI { lhs: args[1], rhs: args[0] }, "i32");
            Op::Continue { values: [value].into() }
        });
        let last = k.value(
            Op::For { unsigned: false, lower, upper, step, initial: [first].into(), body },
            "i32",
        );
        let (condition, predicate) =
            (k.param("i1"), Predicate::Bounded { lower: Some(i32::MIN.into()), upper: None });
        let if_true = k.value(Op::Assume { predicate, source: last }, "i32");
        k.value(Op::Select { condition, if_true, if_false: step }, "i32");
    });
    let text = reader.read(&module.unwrap(), &[]);
    assert_has(
        &text,
        "%for = for %loopIdx in (%arg0 to %arg1, step %arg2) : tile<i32> iter_values(%iterArg0 = %arg3)",
    );
    assert_has(&text, "xori %iterArg0, %loopIdx");
    assert_has(&text, "assume bounded<-2147483648, ?>, %for ");
    assert_has(&text, "select %arg4, %assume_for, %arg2");
}

fn source_locations(reader: &Reader) {
    let module = K::module(|k| {
        let place = k.at(AWKWARD_FILE, 10, 1);
        k.builder().describe_kernel([].into(), place);
        let (condition, source) = (k.param("i1"), k.param("f32"));
        k.at(AWKWARD_FILE, 11, 5);
        k.when(condition, || {
            k.at("helper.rs", 300, 17);
            k.value(Op::Sin { source }, "f32");
            k.at(AWKWARD_FILE, 11, 5);
            Op::Yield { values: [].into() }
        });
        k.at(AWKWARD_FILE, 12, 9);
        k.value(Op::Cos { source }, "f32");
        k.next_kernel("second");
        k.at("helper.rs", 300, 17);
        k.value(Op::Tan { source: k.param("f32") }, "f32");
    });
    let text = reader.read(&module.unwrap(), &["-g"]);
    let after = |start: &str| text.split_once(start).expect(start).1.lines().next().unwrap();
    let definition = |name: &str| after(&format!("\n{name} = "));
    let awkward = r#""src/l'\C3\A9t\C3\A9 _chaud_/my kernel.rs""#;
    for (line, file, place, kernel) in [
        ("\n}", awkward, "10:1", "k"),
        ("{\n  }", awkward, "11:5", "k"),
        (" sin ", r#""helper.rs""#, "300:17", "k"),
        (" cos ", awkward, "12:9", "k"),
        (" tan ", r#""helper.rs""#, "300:17", "second"),
    ] {
        let name = after(line).split_once("loc(").unwrap().1.trim_end_matches(')');
        let scoped = definition(name).split_once('<').unwrap().1.trim_end_matches('>');
        let (location, scope) = scoped.split_once(" in ").unwrap();
        assert_eq!(definition(location), format!("loc({file}:{place})"));
        let field =
            |of, name| definition(of).split_once(name).and_then(|(_, rest)| rest.split(',').next());
        assert_has(definition(field(scope, "file = ").unwrap()), file);
        let subprogram = field(scope, "scope = ").unwrap_or(scope);
        assert_has(definition(subprogram), &format!("name = \"{kernel}\""));
    }
}

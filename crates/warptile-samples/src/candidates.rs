//! Every operation with every type and option, whether or not Tile IR allows the mix.

use warptile_tile_ir::Rounding::{Full, NearestEven, NearestIntToZero, Zero};
use warptile_tile_ir::Signedness::{Signed, Unsigned};
use warptile_tile_ir::*;

use super::{K, Sample, cut};

/// Five integers, and then the floats. i4 has rows of its own.
pub const TYPES: &[ScalarType] = {
    use ScalarType::*;
    &[
        I1, I8, I16, I32, I64, F16, BF16, F32, F64, F8E4M3FN, F8E5M2, TF32, F8E8M0FNU, F8E5M3FNU,
        F4E2M1FN,
    ]
};
const OVERFLOWS: [Overflow; 4] =
    [Overflow::None, Overflow::NoSignedWrap, Overflow::NoUnsignedWrap, Overflow::NoWrap];

#[derive(Default)]
pub struct Table(Vec<Sample>);

impl Table {
    /// A family with one sample for each of `variants`.
    pub fn row<T: ToString + Copy + Send + Sync + 'static>(
        &mut self,
        family: impl ToString,
        variants: &[T],
        build: impl Fn(&K, T) + Copy + Send + Sync + 'static,
    ) {
        let sample =
            |&variant: &T| Sample::new(family.to_string(), variant, move |k| build(k, variant));
        self.0.extend(variants.iter().map(sample));
    }
}

/// Runs the operation that `make` gives from `from` to `to`, on scalars and on tiles.
pub fn map(k: &K, from: impl ToString, to: impl ToString, make: impl Fn(Value, Value) -> Op) {
    // A 4-bit element cannot be alone.
    let is_nibble =
        [from.to_string(), to.to_string()].iter().any(|ty| ["f4E2M1FN", "i4"].contains(&&**ty));
    for shape in ["", "32x"].into_iter().skip(is_nibble.into()) {
        let [from, to] = [from.to_string(), to.to_string()].map(|ty| format!("{shape}{ty}"));
        k.kept(make(k.input(&from), k.input(&from)), &[&to]);
    }
}

/// An operation's options, of which it takes those that it has.
#[derive(Clone, Copy)]
struct Options {
    flush_to_zero: bool,
    propagate_nan: bool,
    rounding: Rounding,
    overflow: Overflow,
    signedness: Signedness,
}

/// An operation whose operands and result have one type, with the options to sweep.
struct Arithmetic {
    name: &'static str,
    options: &'static [&'static str],
    make: fn(Options, Value, Value) -> Op,
}

macro_rules! arithmetic {
    ($($op:ident { $($option:ident),* ; $first:ident $(, $other:ident)* })*) => {
        [$(Arithmetic {
            name: stringify!($op),
            options: &[$(stringify!($option)),*],
            make: |_options, first, _second| {
                Op::$op { $($option: _options.$option,)* $first: first, $($other: _second),* }
            },
        }),*]
    };
}

fn arithmetic(table: &mut Table) {
    let ops = arithmetic! {
        AbsF { ; source } NegF { ; source } Ceil { ; source } Floor { ; source }
        Log { ; source } Log2 { ; source } Sin { ; source } Cos { ; source } Tan { ; source }
        Sinh { ; source } Cosh { ; source }
        Exp { rounding; source } Tanh { rounding; source }
        Rsqrt { flush_to_zero; source } Exp2 { flush_to_zero; source }
        Sqrt { flush_to_zero, rounding; source }
        RemF { ; lhs, rhs } FPowF { ; lhs, rhs } Atan2 { ; lhs, rhs }
        AddF { flush_to_zero, rounding; lhs, rhs } SubF { flush_to_zero, rounding; lhs, rhs }
        MulF { flush_to_zero, rounding; lhs, rhs } DivF { flush_to_zero, rounding; lhs, rhs }
        Fma { flush_to_zero, rounding; lhs, rhs, acc }
        MaxF { propagate_nan, flush_to_zero; lhs, rhs } MinF { propagate_nan, flush_to_zero; lhs, rhs }
        AbsI { ; source } NegI { overflow; source }
        AddI { overflow; lhs, rhs } SubI { overflow; lhs, rhs } MulI { overflow; lhs, rhs }
        ShlI { overflow; lhs, rhs } ShrI { signedness; lhs, rhs }
        DivI { signedness, rounding; lhs, rhs } RemI { signedness; lhs, rhs }
        MaxI { signedness; lhs, rhs } MinI { signedness; lhs, rhs }
        MulHiI { ; lhs, rhs } AndI { ; lhs, rhs } OrI { ; lhs, rhs } XorI { ; lhs, rhs }
    };
    for Arithmetic { name, options, make } in ops {
        let name = name.to_lowercase();
        let rounding = match name.as_str() {
            "exp" | "tanh" => Full,
            "divi" => Zero,
            _ => NearestEven,
        };
        let (overflow, signedness) = (Overflow::None, Signed);
        let plain =
            Options { flush_to_zero: false, propagate_nan: false, rounding, overflow, signedness };
        let run = move |k: &K, ty: ScalarType, options| map(k, ty, ty, |a, b| make(options, a, b));
        table.row(&name, TYPES, move |k, ty| run(k, ty, plain));
        let floats = [ScalarType::F32, ScalarType::F16, ScalarType::BF16, ScalarType::F64];
        for option in options {
            let family = format!("{name} {option}");
            match *option {
                "flush_to_zero" => table.row(family, &floats, move |k, ty| {
                    run(k, ty, Options { flush_to_zero: true, ..plain })
                }),
                "propagate_nan" => table.row(family, &floats, move |k, ty| {
                    run(k, ty, Options { propagate_nan: true, ..plain })
                }),
                "overflow" => table.row(family, &OVERFLOWS, move |k, overflow| {
                    run(k, ScalarType::I32, Options { overflow, ..plain })
                }),
                "signedness" => table.row(format!("{name} unsigned"), &TYPES[..5], move |k, ty| {
                    run(k, ty, Options { signedness: Unsigned, ..plain })
                }),
                _ if name == "divi" => {
                    for signedness in [Signed, Unsigned] {
                        table.row(
                            format!("{family} {signedness}"),
                            Rounding::ALL,
                            move |k, rounding| {
                                run(k, ScalarType::I32, Options { rounding, signedness, ..plain })
                            },
                        );
                    }
                }
                _ => {
                    for ty in floats {
                        table.row(format!("{family} {ty}"), Rounding::ALL, move |k, rounding| {
                            run(k, ty, Options { rounding, ..plain })
                        });
                    }
                }
            }
        }
    }
}

fn comparisons(table: &mut Table) {
    use Comparison::*;
    let all = [Equal, NotEqual, LessThan, LessThanOrEqual, GreaterThan, GreaterThanOrEqual];
    let cmpf = |k: &K, ty, comparison, ordering| {
        map(k, ty, "i1", |lhs, rhs| Op::CmpF { comparison, ordering, lhs, rhs })
    };
    let cmpi = |k: &K, ty, comparison, signedness| {
        map(k, ty, "i1", |lhs, rhs| Op::CmpI { comparison, signedness, lhs, rhs })
    };
    table.row("cmpf", TYPES, move |k, ty| cmpf(k, ty, LessThan, NanOrdering::Ordered));
    table.row("cmpi", TYPES, move |k, ty| cmpi(k, ty, LessThan, Signed));
    table.row("cmpf unordered", &all, move |k, how| {
        cmpf(k, ScalarType::F32, how, NanOrdering::Unordered)
    });
    table.row("cmpi unsigned", &all, move |k, how| cmpi(k, ScalarType::I1, how, Unsigned));
}

fn conversions(table: &mut Table) {
    let (ints, floats) = TYPES.split_at(5);
    let ftoi = |saturating, signedness, rounding| {
        move |source, _| Op::FToI { saturating, signedness, rounding, source }
    };
    let itof = |signedness, rounding| move |source, _| Op::IToF { signedness, rounding, source };
    let ftof = |rounding| move |source, _| Op::FToF { rounding, source };
    let trunci = |overflow| move |source, _| Op::TruncI { overflow, source };
    for &from in TYPES {
        table.row(format!("bitcast {from}"), TYPES, move |k, to| {
            map(k, from, to, |source, _| Op::Bitcast { source })
        });
    }
    for &from in ints {
        table.row(format!("trunci {from}"), ints, move |k, to| {
            map(k, from, to, trunci(Overflow::None))
        });
        for signedness in [Signed, Unsigned] {
            table.row(format!("exti {signedness} {from}"), ints, move |k, to| {
                map(k, from, to, |source, _| Op::ExtI { signedness, source })
            });
            table.row(format!("itof {signedness} {from}"), floats, move |k, to| {
                map(k, from, to, itof(signedness, NearestEven))
            });
        }
    }
    for &from in floats {
        table.row(format!("ftof {from}"), floats, move |k, to| map(k, from, to, ftof(NearestEven)));
        for (name, saturating) in [("ftoi", false), ("ftoi saturating", true)] {
            for signedness in [Signed, Unsigned] {
                table.row(format!("{name} {signedness} {from}"), ints, move |k, to| {
                    map(k, from, to, ftoi(saturating, signedness, NearestIntToZero))
                });
            }
        }
    }
    table.row("trunci overflow", &OVERFLOWS, move |k, overflow| {
        map(k, "i32", "i8", trunci(overflow))
    });
    for (&from, rounding) in
        floats.iter().flat_map(|from| Rounding::ALL[1..].iter().map(move |how| (from, *how)))
    {
        if ![Rounding::Approx, Full, NearestIntToZero].contains(&rounding)
            || from == ScalarType::F32
        {
            table.row(format!("ftof {rounding} {from}"), floats, move |k, to| {
                map(k, from, to, ftof(rounding))
            });
        }
    }
    table.row("ftoi rounding", Rounding::ALL, move |k, rounding| {
        map(k, "f32", "i32", ftoi(false, Unsigned, rounding))
    });
    table.row("itof rounding", Rounding::ALL, move |k, rounding| {
        map(k, "i32", "f32", itof(Signed, rounding))
    });
}

/// The types of element, and a pointer.
const ELEMENTS: &[&str] =
    &["i32", "i1", "i8", "i16", "i64", "f16", "bf16", "f32", "f64", "f8E4M3FN", "f8E5M2", "*f32"];

fn shapes(table: &mut Table) {
    let mut moves = |family, from: &'static str, to: &'static str, make: fn(&K, Value) -> Op| {
        table.row(family, ELEMENTS, move |k, ty| {
            k.kept(make(k, k.input(&format!("{from}{ty}"))), &[&format!("{to}{ty}")])
        });
    };
    moves("reshape", "4x8x", "2x16x", |_, source| Op::Reshape { source });
    moves("broadcast", "4x1x", "4x8x", |_, source| Op::Broadcast { source });
    moves("permute", "2x4x8x", "8x2x4x", |_, source| Op::Permute {
        permutation: [2, 0, 1].into(),
        source,
    });
    moves("cat", "4x8x", "4x16x", |_, source| Op::Cat { axis: 1, lhs: source, rhs: source });
    moves("extract", "8x8x", "4x2x", |k, source| Op::Extract {
        source,
        indices: [k.param("i32"), k.param("i32")].into(),
    });
    table.row("select", ELEMENTS, |k, ty| {
        let ty = format!("32x{ty}");
        k.kept(
            Op::Select {
                condition: k.input("32xi1"),
                if_true: k.input(&ty),
                if_false: k.input(&ty),
            },
            &[&ty],
        );
    });
    table.row("select scalar", &[ELEMENTS, &["token"]].concat(), |k, ty| {
        k.kept(
            Op::Select { condition: k.input("i1"), if_true: k.input(ty), if_false: k.input(ty) },
            &[ty],
        );
    });
    table.row("constant", ELEMENTS, |k, ty| {
        k.kept(Op::Constant { elements: [0, 1].into() }, &[&format!("2x{ty}")])
    });
    let counters = [
        "16xi32", "1xi32", "i32", "4x4xi32", "1xi1", "2xi1", "4xi1", "128xi8", "256xi8", "512xi8",
        "4xi16", "4xi64", "4xf32",
    ];
    table.row("iota", &counters, |k, ty| k.kept(Op::Iota {}, &[ty]));
    table.row("scalar", &["broadcast", "reshape", "extract", "permute"], |k, op| {
        let source = k.input("f32");
        let op = match op {
            "broadcast" => Op::Broadcast { source },
            "reshape" => Op::Reshape { source },
            "extract" => Op::Extract { source, indices: [].into() },
            _ => Op::Permute { permutation: [].into(), source },
        };
        k.kept(op, &["f32"]);
    });
}

fn products(table: &mut Table) {
    let operands = |k: &K, ty, sum| {
        [format!("16x32x{ty}"), format!("32x8x{ty}"), format!("16x8x{sum}")].map(|ty| k.input(&ty))
    };
    for sum in ["f32", "f16", "bf16", "f64"] {
        table.row(format!("mmaf into {sum}"), TYPES, move |k, ty| {
            let [lhs, rhs, acc] = operands(k, ty, sum);
            k.kept(Op::MmaF { fast_acc: false, lhs, rhs, acc }, &[&format!("16x8x{sum}")]);
        });
    }
    table.row("mmaf fast_acc", &TYPES[5..], move |k, ty| {
        let [lhs, rhs, acc] = operands(k, ty, "f32");
        k.kept(Op::MmaF { fast_acc: true, lhs, rhs, acc }, &["16x8xf32"]);
    });
    table.row("mmaf of squares", &["1x1", "2x2", "2x16x16", "2x2x4x4", "4"], |k, shape| {
        let ty = format!("{shape}xf16");
        k.kept(
            Op::MmaF { fast_acc: false, lhs: k.input(&ty), rhs: k.input(&ty), acc: k.input(&ty) },
            &[&ty],
        );
    });
    for sum in ["i32", "i64"] {
        table.row(format!("mmai into {sum}"), TYPES, move |k, ty| {
            let [lhs, rhs, acc] = operands(k, ty, sum);
            k.kept(
                Op::MmaI { lhs_signedness: Signed, rhs_signedness: Unsigned, lhs, rhs, acc },
                &[&format!("16x8x{sum}")],
            );
        });
    }
}

/// A body that every type can have: it keeps one of its two arguments.
pub fn choosing(k: &K, ty: &str) -> Box<Block> {
    let condition = k.input("i1");
    k.region(&[ty, ty], |args| {
        let chosen = k.value(Op::Select { condition, if_true: args[0], if_false: args[1] }, ty);
        Op::Yield { values: [chosen].into() }
    })
}

fn folds(table: &mut Table) {
    let parts = |k: &K, ty: ScalarType| {
        (
            [Literal { ty, bits: 1 }].into(),
            [k.input(&format!("4x8x{ty}"))].into(),
            choosing(k, ty.name()),
        )
    };
    table.row("reduce", TYPES, move |k, ty| {
        let (identities, sources, body) = parts(k, ty);
        k.kept(Op::Reduce { axis: 1, identities, sources, body }, &[&format!("4x{ty}")]);
    });
    for (axis, direction) in [(1, Direction::Forward), (0, Direction::Reverse)] {
        table.row(format!("scan {direction}"), TYPES, move |k, ty| {
            let (identities, sources, body) = parts(k, ty);
            k.kept(
                Op::Scan { axis, direction, identities, sources, body },
                &[&format!("4x8x{ty}")],
            );
        });
    }
}

fn control(table: &mut Table) {
    for (family, unsigned) in [("for", false), ("for unsigned", true)] {
        table.row(family, &ELEMENTS[..6], move |k, ty| {
            let [lower, upper, step, first] = [(); 4].map(|()| k.input(ty));
            let body = k.region(&[ty, ty], |args| Op::Continue { values: [args[0]].into() });
            k.kept(Op::For { unsigned, lower, upper, step, initial: [first].into(), body }, &[ty]);
        });
    }
    table.row("if giving", &["8xf32", "i1", "*f32", "8x*f32", "token"], |k, ty| {
        let [then_block, else_block] = [(); 2]
            .map(|()| k.input(ty))
            .map(|value| k.region(&[], |_| Op::Yield { values: [value].into() }));
        k.kept(Op::If { condition: k.input("i1"), then_block, else_block }, &[ty]);
    });
    table.row("assert", &["i1", "4x8xi1", "i32"], |k, ty| {
        k.kept(Op::Assert { message: "no".into(), condition: k.input(ty) }, &[])
    });
    let assume =
        |k: &K, ty, predicate| k.kept(Op::Assume { predicate, source: k.input(ty) }, &[ty]);
    let types = ["i32", "i1", "i8", "i64", "8xi16", "f32", "*f32", "8x*f32", "token"];
    table.row("assume div_by", &types, move |k, ty| assume(k, ty, Predicate::DivBy(16)));
    table.row("assume bounded", &types, move |k, ty| {
        assume(k, ty, Predicate::Bounded { lower: Some(0), upper: None })
    });
    table.row("assume i8 div_by", &[1, 0, 3, 256, 1 << 62, 1 << 63], move |k, by| {
        assume(k, "i8", Predicate::DivBy(by))
    });
    table.row("assume i8 from 0 to", &[127, 128, 255, 0, -1], move |k, upper| {
        assume(k, "i8", Predicate::Bounded { lower: Some(0), upper: Some(upper) })
    });
    table.row("assume i8 at least", &[-128, -129], move |k, lower| {
        assume(k, "i8", Predicate::Bounded { lower: Some(lower), upper: None })
    });
    table.row("assume i1 at most", &[0, -1, 1], move |k, upper| {
        assume(k, "i1", Predicate::Bounded { lower: None, upper: Some(upper) })
    });
}

fn memory(table: &mut Table) {
    use MemoryOrder::*;
    for (name, is_load) in [("load", true), ("store", false)] {
        for scope in [
            None,
            Some(MemoryScope::TileBlock),
            Some(MemoryScope::Device),
            Some(MemoryScope::System),
        ] {
            let family = format!("{name} scope {}", scope.map_or("none", MemoryScope::name));
            table.row(family, &[Weak, Relaxed, Acquire, Release, AcqRel], move |k, order| {
                k.access(is_load, |access| (*access.order, *access.scope) = (order, scope));
            });
        }
        table.row(
            format!("{name} index"),
            &["i32", "i1", "i8", "i16", "i64", "f32", "1xi32"],
            move |k, ty| {
                k.access(is_load, |access| *access.indices = [k.input(ty), k.input(ty)].into());
            },
        );
    }
    for padding in [Padding::Zero, Padding::NegZero, Padding::Nan, Padding::PosInf, Padding::NegInf]
    {
        table.row(format!("padding {padding}"), TYPES, move |k, ty| {
            let mut padded = cut(ty, &[8]);
            padded.padding = Some(padding);
            let mut load = k.load(k.partition(&padded), 1);
            if let Op::LoadViewTko { indices, .. } = &mut load {
                *indices = [k.param("i32")].into();
            }
            k.kept(load, &[&format!("8x{ty}"), "token"]);
        });
    }
    table.row("view extents", &ELEMENTS[..6], |k, ty| {
        let view = TensorViewType::new(ScalarType::F32, vec![None, Some(5)], vec![None, Some(1)]);
        let make = Op::MakeTensorView {
            base: k.param("*f32"),
            shape: [k.input(ty)].into(),
            strides: [k.input(ty)].into(),
        };
        let source = k.typed(make, [Type::TensorView(view.clone())]).at(0);
        let partition = Type::PartitionView(PartitionViewType::new(view, vec![4, 8], None));
        let view = k.typed(Op::MakePartitionView { source }, [partition]).at(0);
        k.kept(k.load(view, 2), &["4x8xf32", "token"]);
    });
}

pub fn all() -> Vec<Sample> {
    let mut table = Table::default();
    for family in [arithmetic, comparisons, conversions, shapes, products, folds, control, memory]
        .into_iter()
        .chain(super::raw::FAMILIES)
    {
        family(&mut table);
    }
    table.0
}

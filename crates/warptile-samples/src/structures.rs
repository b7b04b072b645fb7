//! Valid kernels whose interest is in how their operations fit together.

use warptile_target::Arch;
use warptile_tile_ir::*;

use super::{K, Sample, cut};

fn add(k: &K, lhs: Value, rhs: Value) -> Value {
    k.value(Op::AddI { overflow: Overflow::None, lhs, rhs }, "i32")
}

fn less(k: &K, lhs: Value, rhs: Value) -> Value {
    k.value(
        Op::CmpI { comparison: Comparison::LessThan, signedness: Signedness::Signed, lhs, rhs },
        "i1",
    )
}

pub fn hints(arch: Option<Arch>, hints: &[Hint]) -> Hints {
    [HintGroup::new(arch, hints.iter().copied())].into()
}

pub fn return_in_loop(k: &K) {
    let (limit, one) = (k.input("i32"), k.constant("i32", &[1]));
    let body = k.region(&["i32"], |args| {
        k.when(less(k, limit, args[0]), || Op::Return { values: [].into() });
        k.when(less(k, args[0], one), || Op::Break { values: args.into() });
        Op::Continue { values: [add(k, args[0], limit)].into() }
    });
    k.kept(Op::Loop { initial: [k.input("i32")].into(), body }, &["i32"]);
}

/// Two sources folded as a pair, by a body that holds a branch.
fn best_with_place(k: &K) -> (Box<[Literal]>, Box<[Value]>, Box<Block>) {
    let identities = [ScalarType::I32, ScalarType::I64].map(|ty| Literal { ty, bits: 0 }).into();
    let body = k.region(&["i32", "i32", "i64", "i64"], |args| {
        let side =
            |at: usize| k.region(&[], |_| Op::Yield { values: [args[at], args[at + 2]].into() });
        let choice = Op::If {
            condition: less(k, args[1], args[0]),
            then_block: side(0),
            else_block: side(1),
        };
        Op::Yield { values: k.push(choice, &["i32", "i64"]).iter().collect() }
    });
    (identities, [k.input("32xi32"), k.input("32xi64")].into(), body)
}

pub fn all() -> Vec<Sample> {
    let sample = |name, build: fn(&K)| Sample::new(name, "", build);
    vec![
        sample("nothing", |_| {}),
        sample("the grid", |k| {
            k.kept(Op::GetTileBlockId {}, &["i32"; 3]);
            k.kept(Op::GetNumTileBlocks {}, &["i32"; 3]);
        }),
        sample("a loop whose result is not what it carries", |k| {
            let (limit, tile) = (k.input("i32"), k.input("8xf32"));
            let body = k.region(&["i32"], |args| {
                k.when(less(k, limit, args[0]), || Op::Break { values: [tile, args[0]].into() });
                Op::Continue { values: [add(k, args[0], args[0])].into() }
            });
            k.kept(Op::Loop { initial: [k.input("i32")].into(), body }, &["8xf32", "i32"]);
        }),
        sample("a loop that carries a token and stores", |k| {
            let (view, tile) = (k.partition(&cut(ScalarType::F32, &[8])), k.input("8xf32"));
            let [lower, upper, step] = [(); 3].map(|()| k.input("i32"));
            let body = k.region(&["i32", "token"], |args| {
                k.when(less(k, args[0], step), || Op::Continue { values: [args[1]].into() });
                let mut store = k.store(tile, view, 1);
                if let Op::StoreViewTko { token, .. } = &mut store {
                    *token = Some(args[1]);
                }
                Op::Continue { values: [k.value(store, "token")].into() }
            });
            let initial = [k.input("token")].into();
            k.kept(Op::For { unsigned: false, lower, upper, step, initial, body }, &["token"]);
        }),
        sample("an if with results, one side of which leaves", |k| {
            let then_block = k.region(&[], |_| Op::Return { values: [].into() });
            let value = k.input("i32");
            let else_block = k.region(&[], |_| Op::Yield { values: [value].into() });
            k.kept(Op::If { condition: k.input("i1"), then_block, else_block }, &["i32"]);
        }),
        sample("an if with results, both sides of which leave", |k| {
            let (condition, value) = (k.input("i1"), k.input("i32"));
            let body = k.region(&[], |_| {
                let side = || k.region(&[], |_| Op::Break { values: [value].into() });
                let never =
                    k.value(Op::If { condition, then_block: side(), else_block: side() }, "i32");
                Op::Break { values: [never].into() }
            });
            k.kept(Op::Loop { initial: [].into(), body }, &["i32"]);
        }),
        sample("return inside a loop", return_in_loop),
        sample("return as the end of a loop", |k| {
            k.push(
                Op::Loop {
                    initial: [].into(),
                    body: k.region(&[], |_| Op::Return { values: [].into() }),
                },
                &[],
            );
        }),
        sample("a reduction of two sources", |k| {
            let (identities, sources, body) = best_with_place(k);
            k.kept(Op::Reduce { axis: 0, identities, sources, body }, &["i32", "i64"]);
        }),
        sample("a scan of two sources", |k| {
            let (identities, sources, body) = best_with_place(k);
            k.kept(
                Op::Scan { axis: 0, direction: Direction::Forward, identities, sources, body },
                &["32xi32", "32xi64"],
            );
        }),
        sample("a reduction whose body divides by an outer value", |k| {
            let rhs = k.input("i32");
            let body = k.region(&["i32", "i32"], |args| {
                let (signedness, rounding, lhs) =
                    (Signedness::Signed, Rounding::Zero, add(k, args[0], args[1]));
                Op::Yield {
                    values: [k.value(Op::DivI { signedness, rounding, lhs, rhs }, "i32")].into(),
                }
            });
            let (identities, sources) =
                ([Literal { ty: ScalarType::I32, bits: 0 }].into(), [k.input("32xi32")].into());
            k.kept(Op::Reduce { axis: 0, identities, sources, body }, &["i32"]);
        }),
        sample("a partition with its axes swapped", |k| {
            let mut swapped = cut(ScalarType::F32, &[4, 8]);
            swapped.dim_map = vec![1, 0];
            k.kept(k.load(k.partition(&swapped), 2), &["4x8xf32", "token"]);
        }),
        sample("a view of rank 0", |k| {
            _ = k.view(k.param("*f32"), &cut(ScalarType::F32, &[]).view)
        }),
        sample("accesses with hints and a token", |k| {
            for is_load in [true, false] {
                k.access(is_load, |access| {
                    *access.hints = Some(hints(
                        Some(Arch::SM_100),
                        &[Hint::Latency(7), Hint::AllowTma(is_load)],
                    ));
                    *access.token = Some(k.input("token"));
                });
            }
        }),
        sample("accesses promised to be in bounds", |k| {
            k.access(true, |access| access.in_bounds[0] = true);
            k.access(false, |access| access.in_bounds[1] = true);
        }),
        sample("hints for one architecture", |k| {
            k.builder().describe_kernel(
                hints(Some(Arch::SM_100), &[Hint::ClusterSize(2), Hint::Occupancy(3)]),
                None,
            );
        }),
        sample("hints for any architecture", |k| {
            k.builder().describe_kernel(hints(None, &[Hint::WorkerWarps(8)]), None)
        }),
        sample("a message with quotes and accents", |k| {
            k.kept(Op::Assert { message: "\"é\" %d {}\n\\".into(), condition: k.input("i1") }, &[]);
        }),
    ]
}

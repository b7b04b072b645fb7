//! A kernel for each rule that [`candidates`](super::candidates) does not break.

use warptile_target::Arch;
use warptile_tile_ir::ScalarType::{F32, I32};
use warptile_tile_ir::*;

use super::candidates::choosing;
use super::structures::hints;
use super::{K, Sample, cut};

fn none() -> Box<[Value]> {
    [].into()
}

fn counted(
    k: &K,
    initial: &[Value],
    args: &[&str],
    results: &[&str],
    body: impl FnOnce(&[Value]) -> Op,
) {
    let [lower, upper, step] = [(); 3].map(|()| k.input("i32"));
    let body = k.region(args, body);
    k.push(Op::For { unsigned: false, lower, upper, step, initial: initial.into(), body }, results);
}

fn reduce(k: &K, axis: usize, identities: &[ScalarType], body: Box<Block>, result: &str) {
    let identities = identities.iter().map(|ty| Literal { ty: *ty, bits: 0 }).collect();
    k.push(Op::Reduce { axis, identities, sources: [k.input("4x8xf32")].into(), body }, &[result]);
}

fn reduce_after(k: &K, first: impl FnOnce()) {
    let body = k.region(&["f32"; 2], |args| {
        first();
        Op::Yield { values: [args[0]].into() }
    });
    reduce(k, 0, &[F32], body, "8xf32");
}

fn mmaf(k: &K, types: [&str; 3], result: &str) {
    let [lhs, rhs, acc] = types.map(|ty| k.input(ty));
    k.push(Op::MmaF { fast_acc: false, lhs, rhs, acc }, &[result]);
}

fn partition(k: &K, change: impl FnOnce(&mut PartitionViewType)) {
    let mut changed = cut(F32, &[4, 8]);
    change(&mut changed);
    k.partition(&changed);
}

fn kernel_hints(k: &K, groups: &[&[Hint]]) {
    let groups = groups.iter().flat_map(|group| hints(Some(Arch::SM_100), group)).collect();
    k.builder().describe_kernel(groups, None);
}

/// Each sample's family is the operation at fault, and its variant is part of the message.
pub fn all() -> Vec<Sample> {
    macro_rules! faults {
        ($k:ident; $($op:literal $message:literal => $build:expr;)*) => {
            vec![$(Sample::new($op, $message, |$k| $build)),*]
        };
    }
    faults! { k;
        // Kernels, types and hints
        "entry" "scalar parameters" => k.param("4xf32");
        "entry" "scalar parameters" => k.param("token");
        "entry" "`k` cannot name a kernel" => k.next_kernel("k");
        "entry" "`a.b` cannot name a kernel" => k.next_kernel("a.b");
        "entry" "`1a` cannot name a kernel" => k.next_kernel("1a");
        "entry" "`é` cannot name a kernel" => k.next_kernel("é");
        "entry" "`_` cannot name a kernel" => k.next_kernel("_");
        "entry" "`WARP_SZ` cannot name a kernel" => k.next_kernel("WARP_SZ");
        "entry" "`` cannot name a kernel" => k.next_kernel("");
        "entry" "given once" => kernel_hints(k, &[&[Hint::Occupancy(1), Hint::Occupancy(2)]]);
        "entry" "given once" => kernel_hints(k, &[&[Hint::Occupancy(1)], &[Hint::ClusterSize(2)]]);
        "constant" "tile size 100 in shape [100] is not a power of two" => k.constant("100xf32", &[0]);
        "constant" "tile size 0" => k.constant("0xf32", &[0]);
        "constant" "more than 16777216 elements" => k.constant("8192x4096xi8", &[0]);
        "make_tensor_view" "one stride for each size" => partition(k, |cut| cut.view.strides.truncate(1));
        "make_tensor_view" "sizes and strides from 1" => partition(k, |cut| cut.view.shape[0] = Some(0));
        "make_tensor_view" "sizes and strides from 1" => partition(k, |cut| cut.view.strides[0] = Some(0));
        "make_partition_view" "tiles of the view's rank" => partition(k, |cut| cut.tile.truncate(1));
        "make_partition_view" "at least 1" => k.partition(&cut(F32, &[]));
        "make_partition_view" "tile size 6" => partition(k, |cut| cut.tile[0] = 6);
        "make_partition_view" "names each axis once" => partition(k, |cut| cut.dim_map[0] = 1);

        // Scopes and terminators
        "absi" "not in scope" => {
            let mut inner = None;
            k.when(k.input("i1"), || {
                inner = Some(k.constant("i32", &[0]));
                Op::Yield { values: none() }
            });
            k.value(Op::AbsI { source: inner.unwrap() }, "i32")
        };
        "return" "last operation of its block" => k.push(Op::Return { values: none() }, &[]);
        "if" "no terminator" => k.when(k.input("i1"), || Op::Assert { message: "".into(), condition: k.constant("i1", &[1]) });
        "absi" "another number of results" => k.push(Op::AbsI { source: k.input("i32") }, &["i32"; 2]);
        "return" "kernels return nothing" => k.when(k.input("i1"), || Op::Return { values: k.zeros(1) });
        "return" "cannot be inside `for`" => counted(k, &[], &["i32"], &[], |_| {
            k.when(k.constant("i1", &[1]), || Op::Return { values: none() });
            Op::Continue { values: none() }
        });
        "break" "must be inside `loop`" => counted(k, &[], &["i32"], &[], |_| Op::Break { values: none() });
        "continue" "must be inside a loop" => k.when(k.input("i1"), || Op::Continue { values: none() });
        "yield" "directly inside `if`" => counted(k, &[], &["i32"], &[], |_| Op::Yield { values: none() });
        "yield" "types that its target takes" => k.when(k.input("i1"), || Op::Yield { values: k.zeros(1) });
        "continue" "types that its target takes" => counted(k, &[], &["i32"], &[], |args| Op::Continue { values: args.into() });
        "break" "types that its target takes" => k.push(Op::Loop { initial: none(), body: k.region(&[], |_| Op::Break { values: none() }) }, &["i32"]);

        // Control flow
        "if" "a scalar i1 condition" => k.when(k.input("1xi1"), || Op::Yield { values: none() });
        "if" "blocks with no arguments" => {
            let side = || k.region(&["i32"], |_| Op::Yield { values: none() });
            k.push(Op::If { condition: k.input("i1"), then_block: side(), else_block: side() }, &[])
        };
        "if" "views cannot be carried" => {
            let view = k.partition(&cut(F32, &[8]));
            let side = || k.region(&[], |_| Op::Yield { values: [view].into() });
            let choice = Op::If { condition: k.input("i1"), then_block: side(), else_block: side() };
            k.typed(choice, [Type::PartitionView(cut(F32, &[8]))])
        };
        "for" "scalars of one integer type" => {
            let body = k.region(&["i32"], |_| Op::Continue { values: none() });
            let [lower, upper, step] = ["i32", "i64", "i32"].map(|ty| k.input(ty));
            k.push(Op::For { unsigned: false, lower, upper, step, initial: none(), body }, &[])
        };
        "for" "takes the counter" => counted(k, &[], &["i64"], &[], |_| Op::Continue { values: none() });
        "for" "a result for each carried value" => counted(k, &[], &["i32"], &["i32"], |_| Op::Continue { values: none() });
        "loop" "takes the carried values" => k.push(Op::Loop { initial: k.zeros(1), body: k.region(&[], |_| Op::Break { values: none() }) }, &[]);
        "assume" "a result of the operand's type" => k.value(Op::Assume { predicate: Predicate::DivBy(2), source: k.input("i32") }, "i64");
        "get_tile_block_id" "three i32 scalars" => k.push(Op::GetTileBlockId {}, &["i64"; 3]);

        // Elementwise
        "andi" "one type of integer tile" => k.value(Op::AndI { lhs: k.input("4xi32"), rhs: k.input("8xi32") }, "4xi32");
        "andi" "numbers, not pointers" => k.value(Op::AndI { lhs: k.input("*i32"), rhs: k.input("*i32") }, "*i32");
        "absi" "needs tiles" => k.value(Op::AbsI { source: k.input("token") }, "token");
        "cmpi" "operands of one type" => k.value(Op::CmpI { comparison: Comparison::Equal, signedness: Signedness::Signed, lhs: k.input("i32"), rhs: k.input("i64") }, "i1");
        "cmpi" "an i1 result" => k.value(Op::CmpI { comparison: Comparison::Equal, signedness: Signedness::Signed, lhs: k.input("i32"), rhs: k.input("i32") }, "i8");
        "select" "all of one shape" => k.value(Op::Select { condition: k.input("i1"), if_true: k.input("4xf32"), if_false: k.input("4xf32") }, "4xf32");
        "bitcast" "a result of the operand's shape" => k.value(Op::Bitcast { source: k.input("4xf32") }, "2x2xi32");
        "bitcast" "numbers, not pointers" => k.value(Op::Bitcast { source: k.input("*f32") }, "i64");

        // Shapes
        "constant" "one value or one for each element" => k.constant("4xi32", &[1, 2]);
        "constant" "within the type's width" => k.constant("i8", &[256]);
        "broadcast" "one rank" => k.value(Op::Broadcast { source: k.input("f32") }, "4xf32");
        "broadcast" "only axes of size 1 growing" => k.value(Op::Broadcast { source: k.input("2xf32") }, "4xf32");
        "reshape" "as many elements in as out" => k.value(Op::Reshape { source: k.input("2xf32") }, "4xf32");
        "reshape" "one element type" => k.value(Op::Reshape { source: k.input("4xf32") }, "4xi32");
        "permute" "of at least two" => k.value(Op::Permute { permutation: [0].into(), source: k.input("4xf32") }, "4xf32");
        "permute" "each axis once" => k.value(Op::Permute { permutation: [1, 1].into(), source: k.input("4x4xf32") }, "4x4xf32");
        "permute" "the permuted shape" => k.value(Op::Permute { permutation: [1, 0].into(), source: k.input("2x4xf32") }, "2x4xf32");
        "cat" "less than the rank" => k.value(Op::Cat { axis: 1, lhs: k.input("4xf32"), rhs: k.input("4xf32") }, "8xf32");
        "cat" "add up along the axis" => k.value(Op::Cat { axis: 0, lhs: k.input("4xf32"), rhs: k.input("2xf32") }, "8xf32");
        "extract" "divides the source" => k.value(Op::Extract { source: k.input("4xf32"), indices: k.zeros(1) }, "8xf32");
        "extract" "an i32 index" => k.value(Op::Extract { source: k.input("4xf32"), indices: [k.input("i64")].into() }, "2xf32");
        "extract" "one result" => k.push(Op::Extract { source: k.input("4xf32"), indices: k.zeros(1) }, &[]);
        "mmaf" "shapes MxK, KxN and MxN" => mmaf(k, ["4x8xf32", "4x4xf32", "4x4xf32"], "4x4xf32");
        "mmaf" "one batch axis" => mmaf(k, ["2x4x4xf32", "1x4x4xf32", "2x4x4xf32"], "2x4x4xf32");
        "mmaf" "types that it multiplies" => mmaf(k, ["4x4xf8E5M2", "4x4xf8E4M3FN", "4x4xf32"], "4x4xf32");
        "mmaf" "the accumulator's type" => mmaf(k, ["4x4xf16"; 3], "4x4xf32");

        // Folds
        "reduce" "less than the rank" => reduce(k, 2, &[F32], choosing(k, "f32"), "4xf32");
        "reduce" "an identity, a result and two body arguments" => reduce(k, 1, &[], choosing(k, "f32"), "4xf32");
        "reduce" "of the sources' types" => reduce(k, 1, &[I32], choosing(k, "f32"), "4xf32");
        "reduce" "results to match" => reduce(k, 1, &[F32], choosing(k, "f32"), "4x1xf32");
        "reduce" "scalars of each source's type" => reduce(k, 1, &[F32], choosing(k, "i32"), "4xf32");
        "assert" "must have no effects" => reduce_after(k, || _ = k.push(Op::Assert { message: "".into(), condition: k.constant("i1", &[1]) }, &[]));
        "assume" "must have no effects" => reduce_after(k, || _ = k.value(Op::Assume { predicate: Predicate::DivBy(2), source: k.zeros(1)[0] }, "i32"));
        "loop" "no effects or loops" => reduce_after(k, || _ = k.push(Op::Loop { initial: none(), body: k.region(&[], |_| Op::Break { values: none() }) }, &[]));
        "for" "no effects or loops" => {
            let [lower, upper, step] = [(); 3].map(|()| k.input("i32"));
            let body = || k.region(&["i32"], |_| Op::Continue { values: none() });
            reduce_after(k, || _ = k.push(Op::For { unsigned: false, lower, upper, step, initial: none(), body: body() }, &[]))
        };
        "reduce" "no effects or loops" => {
            let (sources, body) = ([k.input("8xf32")].into(), choosing(k, "f32"));
            let identities = [Literal { ty: F32, bits: 0 }].into();
            reduce_after(k, || _ = k.value(Op::Reduce { axis: 0, identities, sources, body }, "f32"))
        };
        "load_view_tko" "must have no effects" => {
            let view = k.partition(&cut(F32, &[8]));
            reduce_after(k, || _ = k.push(k.load(view, 1), &["8xf32", "token"]))
        };

        // Memory
        "make_token" "a token result" => k.value(Op::MakeToken {}, "i32");
        "make_tensor_view" "a tensor view as its result" => k.value(Op::MakeTensorView { base: k.input("*f32"), shape: none(), strides: none() }, "f32");
        "make_tensor_view" "a pointer to the view's element type" => k.view(k.input("*i32"), &cut(F32, &[8]).view);
        "make_tensor_view" "an operand for each dynamic" => partition(k, |cut| cut.view.shape[0] = None);
        "make_tensor_view" "scalars of one integer type" => {
            let make = Op::MakeTensorView { base: k.input("*f32"), shape: [k.input("i32")].into(), strides: [k.input("i64")].into() };
            k.typed(make, [Type::TensorView(TensorViewType::new(F32, vec![None], vec![None]))])
        };
        "make_partition_view" "a partition of it" => {
            let source = k.view(k.input("*f32"), &cut(F32, &[8]).view);
            k.typed(Op::MakePartitionView { source }, [Type::PartitionView(cut(F32, &[4]))])
        };
        "load_view_tko" "a tile and a token" => k.push(k.load(k.partition(&cut(F32, &[8])), 1), &["8xf32"]);
        "load_view_tko" "a partition view" => k.access(true, |access| *access.view = k.view(k.input("*f32"), &cut(F32, &[8, 8]).view));
        "store_view_tko" "the view's shape and element type" => k.access(false, |access| *access.view = k.partition(&cut(F32, &[8, 4])));
        "load_view_tko" "an index for each axis" => k.access(true, |access| *access.indices = k.zeros(1));
        "load_view_tko" "one promise for each index" => k.access(true, |access| *access.in_bounds = [false].into());
        "load_view_tko" "scalars of one integer type" => k.access(true, |access| access.indices[0] = k.input("i64"));
        "store_view_tko" "tokens to order it" => k.access(false, |access| *access.token = Some(k.input("i32")));
    }
}

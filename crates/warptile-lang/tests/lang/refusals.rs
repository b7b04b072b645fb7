//! Mistakes are refused at the user's line, with no panic.

use std::sync::Mutex;

use miette::{GraphicalReportHandler, GraphicalTheme};
use warptile_lang::*;

use crate::{line_at, matrix, vector};

/// `launch` has one error for each pair, with that message, on a line that holds that code.
#[track_caller]
fn assert_refused(launch: Launch, expected: &[(&str, &str)]) {
    let errors = launch.trace().unwrap_err();
    let found: Vec<_> = errors
        .all()
        .iter()
        .map(|error| (error.to_string(), line_at(error.span().unwrap())))
        .collect();
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for ((message, line), (expected, code)) in found.iter().zip(expected) {
        assert_eq!(message, expected);
        assert!(line.contains(code), "`{message}` is at `{line}`, not `{code}`");
    }
}

/// A test of a kernel with a 16 x 16 output tile `out`, an input `x`, and a device integer `n`.
macro_rules! refused {
    ($($name:ident($out:ident, $x:ident, $n:ident) $body:block $($message:literal at $code:literal),+;)*) => {$(
        #[test]
        fn $name() {
            #[kernel]
            #[allow(unused, clippy::undocumented_unsafe_blocks)]
            fn faulty($out: &mut OutTile<f32>, $x: &View<f32>, $n: Scalar<i32>) $body
            assert_refused(faulty(matrix().partition([16, 16]), &matrix(), 1), &[$(($message, $code)),+]);
        }
    )*};
}

refused! {
    shapes_that_do_not_broadcast(out, x, n) {
        let sum = x.load_like(out) + Tile::zeros([8, 16]);
        out.store(sum.exp() * 2.0);
    } "shape mismatch: [16, 16] and [8, 16]" at "let sum";

    a_top_k_of_three(out, x, n) {
        out.store(x.load_like(out).top_k(1, 3).0);
    } "`top_k` cannot take 3 of 16 elements" at "top_k";

    a_sort_along_a_missing_axis(out, x, n) {
        out.store(x.load_like(out).sort(2).flip(0));
    } "there is no axis 2: the rank is 2" at "sort(2)";

    a_shift_by_a_whole_tile(out, x, n) {
        out.store(x.load_like(out).shift(1, Tile::iota(16), 0.0));
    } "the distance to move by must be one value, but has shape [16]" at "shift(1";

    a_fold_that_changes_shape(out, x, n) {
        out.store((0..n).fold(scalar(0.0), |sum, _| sum + x.load_like(out)));
    } "`accumulator` has shape [] on one path and [16, 16] on another" at "fold(";

    a_store_of_another_shape(out, x, n) {
        out.store(Tile::zeros([16, 32]));
    } "shape mismatch: `store` cannot make [16, 16] from [16, 32]" at "out.store";

    a_product_of_the_wrong_shapes(out, x, n) {
        let (a, b) = (Tile::<f32>::zeros([16, 8]), Tile::zeros([16, 16]));
        out.store(mma(a, b, b));
    } "shape mismatch: `mma` cannot add [16, 8] times [16, 16] to [16, 16]" at "mma(a";

    a_tile_size_of_100(out, x, n) {
        let tiles = x.tiles([100, 16]);
        for k in 0..tiles.count(0) {
            out.store(out.load() + tiles.load([k, 0]));
        }
    } "tile size 100 in shape [100, 16] is not a power of two" at "x.tiles";

    independent_mistakes_come_in_one_run(out, x, n) {
        let sums = x.load_like(out).sum(2);
        let rows = x.size(5);
        let [width] = out.shape();
        let huge = Tile::<f32>::zeros([1 << 40, 1 << 40]);
        let moved = out.load().permute([0, 0]);
        let fewer = out.load().reshape([16]);
        let tile = x.tiles([16, 16]).load([n]);
        let slow = x.tiles([16, 16]).latency(11);
        let bytes = Tile::<i8>::iota(256);
        let wide = n.bitcast::<f64>();
        let zero = Tile::<f32>::zeros([0]);
    } "there is no axis 2: the rank is 2" at "let sums",
    "there is no axis 5: the rank is 2" at "let rows",
    "the tile has rank 2, but this takes it for rank 1" at "let [width]",
    "a tile of shape [1099511627776, 1099511627776] has more than 16777216 elements" at "let huge",
    "[0, 0] is not an order of 2 axes" at "let moved",
    "shape mismatch: `reshape` cannot make [16] from [16, 16]" at "let fewer",
    "the rank is 2, but the number of indices is 1" at "let tile",
    "the hint `latency` cannot be 11" at "let slow",
    "i8 cannot count to 256" at "let bytes",
    "`bitcast` cannot turn i32 into f64, whose width differs" at "let wide",
    "tile size 0 in shape [0] is not a power of two" at "let zero";

    mistakes_in_indices_and_ranks(out, x, n) {
        let row = x.tiles([16]).load([n]);
        let short = x.gather([n]);
        let crossed = x.gather([Tile::<i32>::iota(4), Tile::iota(8)]);
        let many = x.tiles([16, 16]).load([Tile::iota(4), n]);
        let place = out.load().argmax(2);
        let joined = out.load().cat(out.load().sum(1), 1);
    } "`x` has shape [64, 64], so tiles of shape [16] cannot cut it" at "let row",
    "the rank is 2, but the number of indices is 1" at "let short",
    "shape mismatch: [4] and [8]" at "let crossed",
    "a tile index must be one value, but has shape [4]" at "let many",
    "there is no axis 2: the rank is 2" at "let place",
    "shape mismatch: `cat` cannot join [16, 16] and [16, 1]" at "let joined";

    a_condition_that_is_a_whole_tile(out, x, n) {
        if out.load() > 0.0 {
            out.store(1.0);
        }
    } "the condition of an `if` must be one value, but has shape [16, 16]" at "if out.load()";

    a_host_variable_changed_in_a_device_loop(out, x, n) {
        let mut count = 0;
        for _ in 0..n {
            count += 1;
        }
    } "`count` is a host value, and changes under device control flow" at "for _ in";

    a_host_variable_changed_through_a_helper(out, x, n) {
        fn push(tiles: &mut Vec<Scalar<i32>>, tile: Scalar<i32>) {
            tiles.push(tile);
        }
        let mut tiles = vec![n];
        while n > 0 {
            push(&mut tiles, n);
        }
    } "`tiles` is a host value, and changes under device control flow" at "while n";

    a_host_variable_changed_and_changed_back_around_a_break(out, x, n) {
        let mut flag = false;
        loop {
            flag = true;
            if n > 0 { break }
            flag = false;
        }
    } "`flag` is a host value, and changes under device control flow" at "loop {";

    a_host_variable_changed_under_a_device_if(out, x, n) {
        let mut axis = 0;
        if n > 0 { axis = 1 }
        out.store(out.load().sum(axis));
    } "`axis` is a host value, and changes under device control flow" at "if n > 0";

    a_host_variable_changed_after_a_device_break(out, x, n) {
        let mut passes = 0;
        for i in unroll(0..3) {
            if n == i { break }
            passes += 1;
        }
    } "`passes` is a host value, and changes under device control flow" at "for i in";

    a_host_result_chosen_by_the_device(out, x, n) {
        let name = if n > 0 { "one" } else { "other" };
    } "the result is a host value, and changes under device control flow" at "let name";

    a_shape_changed_in_a_loop(out, x, n) {
        let mut sum = scalar(0.0);
        for _ in 0..n {
            sum += x.load_like(out);
        }
    } "`sum` has shape [] on one path and [16, 16] on another" at "for _ in";

    a_value_that_escapes_its_region(out, x, n) {
        let stash = Mutex::new(None);
        if n > 0 {
            *stash.lock().unwrap() = Some(x.load_like(out));
        }
        out.store(stash.into_inner().unwrap().unwrap());
    } "a value is used outside the device `if` or loop that made it" at "out.store";

    mistakes_in_raw_operations(out, x, n) {
        let pointer = x.raw().ptr();
        let _ = unsafe { pointer.load(0.0, raw::Access::unordered().tma(true)) };
        let _ = unsafe { pointer.store(out.load(), raw::Access::unordered()) };
        let _ = raw::print("{} and {}", &[&n], None);
        let _ = raw::insert(Tile::zeros([32, 1]), out.load(), [0, 0]);
    } "this access has no option `tma`" at "pointer.load",
    "shape mismatch: an access through pointers cannot make [] from [16, 16]" at "pointer.store",
    "the text has 2 placeholders for 1 tiles" at "raw::print",
    "shape mismatch: `insert` cannot make [32, 1] from [16, 16]" at "raw::insert";

    printing_under_device_control(out, x, n) {
        if n > 0 {
            println!("reached");
        }
    } "`println!` would run once, while the kernel is specialised, and not when this path is taken" at "println!(\"reached";

    printing_after_a_device_return(out, x, n) {
        if n > 0 { return }
        eprintln!("reached");
    } "`eprintln!` would run once, while the kernel is specialised, and not when this path is taken" at "eprintln!(\"reached";

    an_assertion_about_host_values(out, x, n) {
        let [rows, _] = out.shape();
        assert!(rows >= 64, "{rows} rows are too few");
    } "the kernel panicked while it was being specialised: 16 rows are too few" at "assert!(rows";

    a_checked_division_in_a_reduction(out, x, n) {
        let folded = Tile::<i32>::iota(4).reduce(0, 1, |a, b| a / b);
    } "cuda_tile.assert: cannot be in the body of a reduction or a scan, which must have no effects or loops" at "let folded";

    recursion_that_only_the_device_ends(out, x, n) {
        #[device]
        fn descend(n: Scalar<i32>) -> Scalar<i32> {
            if n == 0 { n } else { descend(n - 1) }
        }
        let _ = descend(n);
    } "device control flow nests more than 256 deep" at "if n == 0";

    an_unrolled_loop_with_no_end(out, x, n) {
        let mut sum = n;
        for term in std::iter::repeat(n) {
            sum += term;
        }
    } "the kernel has more than 2097152 values" at "sum += term";
}

#[kernel]
fn copy<T: Element>(to: &mut OutTile<T>, from: &View<T>, padding: Padding) {
    to.store(from.tiles(to.dims()).padding(padding).load(&to.indices()[..]));
}

#[test]
fn bad_launches() {
    let launch = |tile: &[usize]| copy(vector().partition(tile), &vector(), Padding::Zero);
    assert_refused(
        launch(&[100]),
        &[("tile size 100 in shape [100] is not a power of two", "partition(tile)")],
    );
    assert_refused(
        launch(&[4, 4]),
        &[("`to` has shape [64], so tiles of shape [4, 4] cannot cut it", "partition(tile)")],
    );
    assert_refused(
        launch(&[4]).worker_warps(5),
        &[("the hint `num_worker_warps_per_cta` cannot be 5", "copy(")],
    );

    let ints = TensorSpec::<i32>::new([1 << 40]);
    let message = "`to` has a grid of [34359738368] tiles, which is more than 2147483647";
    assert_refused(
        copy(ints.partition([32]), &ints, Padding::Zero),
        &[(message, "partition([32])")],
    );
    assert_refused(
        copy(ints.partition([1024]), &ints, Padding::Nan),
        &[("i32 has no value for the padding `nan`", "to.store")],
    );

    #[kernel]
    fn lengths(first: &mut OutTile<i32>, _second: &mut OutTile<f32>) {
        first.store(first.size(0));
    }
    let message = "`_second` has a grid of [2] tiles, but `first` has [1048576]";
    assert_refused(
        lengths(ints.partition([1 << 20]), vector().partition([32])),
        &[(message, "partition([32])")],
    );
    let launch = lengths(ints.partition([1 << 20]), TensorSpec::new([1 << 20]).partition([1]));
    assert_refused(
        launch,
        &[("axis 0 of `first` is too long to count in an i32", "first.size(0)")],
    );

    assert_refused(
        copy(vector().partition([4]), &vector(), Padding::Zero).grid([1; 3]),
        &[("the launch states a grid, but the partition of `to` sets it", "copy(")],
    );
    let nibbles = TensorSpec::<i4>::new([8]);
    let message = "i4 cannot be passed to a kernel, since two of them share a byte";
    assert_refused(copy(nibbles.partition([8]), &nibbles, Padding::Zero), &[(message, "copy(")]);

    #[kernel]
    fn idle(_: &View<f32>) {}
    let message = "a grid of [1, 65536, 1] blocks is larger than [16777215, 65535, 65535]";
    assert_refused(idle(&vector()).grid([1, 1 << 16, 1]), &[(message, "idle(")]);
    assert_refused(
        idle(&vector()),
        &[("the kernel has no output, so it has no grid", "idle(&vector())")],
    );
}

#[kernel]
fn mapped(out: &mut OutTile<f32>, function: impl Fn(Tile<f32>) -> Tile<f32>) {
    out.store(function(out.load()));
}

#[test]
fn a_forgotten_store() {
    #[kernel]
    fn forgetful(out: &mut OutTile<f32>) {
        let _ = out.load() + 1.0;
    }
    let launch = forgetful(vector().partition([64]));
    assert_refused(launch, &[("the kernel never stores to `out`", "fn forgetful")]);
}

#[test]
fn a_closure_that_captures() {
    let by = std::hint::black_box(2.0);
    let launch = mapped(vector().partition([64]), move |x| x * by);
    assert_refused(launch, &[("the closure `function` captures variables", "mapped(")]);
}

#[test]
fn a_panic_in_plain_code_is_an_error() {
    let launch = mapped(vector().partition([64]), |x| x.reshape([x.dims()[3]]));
    let error = launch.trace().unwrap_err().to_string();
    assert!(
        error.contains("panicked while it was being specialised: index out of bounds"),
        "{error}"
    );
}

#[test]
fn a_value_that_escapes_its_kernel() {
    static STASH: Mutex<Option<Tile<f32>>> = Mutex::new(None);
    let launch =
        || mapped(vector().partition([64]), |x| *STASH.lock().unwrap().get_or_insert(x) + 1.0);
    launch().trace().unwrap();
    let errors = launch().trace().unwrap_err();
    assert_eq!(*errors.first().cause(), KernelError::EscapedKernel);
    let (made_at, _) = errors.first().notes().next().unwrap();
    assert!(line_at(made_at).contains("out.load()"));

    *STASH.lock().unwrap() = Some(scalar(1.0) + 1.0);
    assert_eq!(*launch().trace().unwrap_err().first().cause(), KernelError::EscapedKernel);
}

#[test]
fn a_report_shows_both_lines_and_the_remedy() {
    #[kernel]
    fn leak(out: &mut OutTile<f32>) {
        let stash = Mutex::new(None);
        for _ in 0..2 {
            *stash.lock().unwrap() = Some(scalar(1.0));
        }
        out.store(stash.into_inner().unwrap().unwrap());
    }
    let errors = leak(vector().partition([64])).trace().unwrap_err();
    let mut report = String::new();
    let handler = GraphicalReportHandler::new_themed(GraphicalTheme::none()).with_width(100);
    handler.render_report(&mut report, &errors).unwrap();
    // Line numbers move whenever this file does.
    insta::assert_snapshot!(report.replace(|c: char| c.is_ascii_digit(), "#"));
}

#[test]
fn mistakes_with_several_tiles_for_each_block() {
    #[kernel]
    fn rows(sums: &mut OutTile<f32>, rows: &mut OutTile<f32>) {
        sums.store(rows.load().sum(1).reshape([1]));
    }
    let launch = |cut: Partition<f32>| rows(vector().partition([1]), cut);
    let message = "each block owns several tiles of `rows`, and this takes one";
    assert_refused(launch(matrix().partition([1, 16]).whole(1)), &[(message, "rows.load()")]);
    let message = "`rows` has a grid of [64, 4] tiles, but `sums` has [64]";
    assert_refused(launch(matrix().partition([1, 16])), &[(message, "partition([1, 16])")]);
    let message = "there is no axis 2: the rank is 2";
    assert_refused(launch(matrix().partition([1, 16]).whole(2)), &[(message, "whole(2)")]);
    let message = "the partition gives each block no tiles of `rows`";
    assert_refused(launch(matrix().partition([1, 16]).per_block(1, 0)), &[(message, "per_block")]);
}

#[test]
fn an_atomic_that_no_gpu_has() {
    #[kernel]
    fn peak(top: &mut Accumulator<f16>) {
        top.max([0], f16::ONE);
    }
    let launch = peak(&mut TensorSpec::new([1])).grid([1; 3]);
    assert_refused(launch, &[("GPUs have no such atomic update of f16", "top.max")]);
}

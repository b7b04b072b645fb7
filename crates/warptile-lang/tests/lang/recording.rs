//! The IR that kernels record.

use warptile_lang::*;
use warptile_target::Arch;
use warptile_tile_ir::{Hint, HintGroup, Inst, Module, Op, Predicate};

use crate::{line_at, matrix, vector};

fn ops(module: &Module) -> Vec<&Inst> {
    let mut ops = Vec::new();
    module.kernels()[0].body().walk(&mut |inst| ops.push(inst));
    ops
}

/// The module as the tracer gives it, before it is legalised.
fn recorded(launch: Launch, arch: Option<Arch>) -> Module {
    match launch.plan().unwrap().trace(arch).unwrap().0 {
        executor::Code::Tiles(module) => Module::clone(&module),
        executor::Code::Threads { .. } => panic!("it is a tile kernel"),
    }
}

fn count(module: &Module, name: &str) -> usize {
    ops(module).iter().filter(|inst| inst.op.info().name == name).count()
}

#[kernel(occupancy = 2, cluster_size = 2)]
fn product(c: &mut OutTile<f32>, a: &View<f32>, b: &View<f32>) {
    let [i, j] = c.index();
    let (a, b) = (a.tiles([16, 16]), b.tiles([16, 16]).tma(false).latency(4));
    let (mut acc, mut unchanged) = (Tile::zeros([16, 16]), scalar(1.0));
    for k in 0..a.count(1) {
        acc = mma(a.load([i, k]), b.load([k, j]), acc);
        unchanged = std::convert::identity(unchanged);
    }
    c.store(acc * unchanged);
}

fn product_of(a: [usize; 2], b: [usize; 2]) -> Launch {
    product(matrix().partition([16, 16]), &TensorSpec::new(a), &TensorSpec::new(b))
}

#[test]
fn guards_are_proved_away_unless_the_sizes_need_them() {
    for (a, b, guards) in [
        ([64, 64], [64, 64], 0),
        ([50, 17], [30, 99], 0),
        ([64, 64], [48, 64], 1),
        ([48, 64], [64, 48], 2),
    ] {
        let module = product_of(a, b).trace().unwrap();
        assert_eq!(count(&module, "if"), guards, "{a:?} by {b:?}");
        assert_eq!(count(&module, "assert") + count(&module, "select"), 0);
    }
}

#[test]
fn a_loop_carries_only_what_changes() {
    let module = product_of([64, 64], [64, 64]).trace().unwrap();
    let loops: Vec<_> =
        ops(&module).into_iter().filter(|inst| matches!(inst.op, Op::For { .. })).collect();
    assert_eq!(loops.iter().map(|inst| inst.results.iter().len()).collect::<Vec<_>>(), [1]);
}

#[test]
fn alignment_is_assumed_only_where_it_holds() {
    let divisors = |a, b| -> Vec<u64> {
        let module = product_of(a, b).trace().unwrap();
        let divisor = |inst: &&Inst| match inst.op {
            Op::Assume { predicate: Predicate::DivBy(divisor), .. } => Some(divisor),
            _ => None,
        };
        ops(&module).iter().filter_map(divisor).collect()
    };
    // For each matrix: its address in bytes, then the length of a row and its stride in elements.
    assert_eq!(divisors([64, 64], [64, 64]), [16, 4, 4].repeat(3));
    assert_eq!(divisors([64, 63], [63, 64]), [16, 4, 4, 16, 16, 4, 4]);
}

#[test]
fn hints_reach_the_kernel_and_its_loads() {
    let module =
        recorded(product_of([64, 64], [64, 64]).occupancy(3).worker_warps(8), Some(Arch::SM_90));
    let group = |hints: &[Hint]| [HintGroup::new(Some(Arch::SM_90), hints.to_vec())];
    assert_eq!(
        module.kernels()[0].hints(),
        group(&[Hint::Occupancy(3), Hint::WorkerWarps(8), Hint::ClusterSize(2)])
    );
    let loads = ops(&module).into_iter().filter_map(|inst| match &inst.op {
        Op::LoadViewTko { hints, .. } => Some(hints.clone()),
        _ => None,
    });
    assert_eq!(
        loads.collect::<Vec<_>>(),
        [None, Some(group(&[Hint::AllowTma(false), Hint::Latency(4)]).into())]
    );
}

#[test]
fn each_access_to_an_output_follows_the_last() {
    #[kernel]
    fn twice(out: &mut OutTile<f32>) {
        out.store(1.0);
        out.store(out.load());
    }
    let module = recorded(twice(vector().partition([64])), None);
    let mut last = None;
    for inst in ops(&module) {
        match inst.op {
            Op::MakeToken {} => {}
            Op::LoadViewTko { token, .. } | Op::StoreViewTko { token, .. } => {
                assert_eq!(token, last)
            }
            _ => continue,
        }
        last = inst.results.iter().last();
    }
    assert_eq!(count(&module, "store_view_tko"), 2);
}

#[test]
fn every_op_has_its_own_line() {
    fn plain_helper(x: Tile<f32>) -> Tile<f32> {
        x.sqrt()
    }
    #[kernel]
    fn lines(out: &mut OutTile<f32>, n: Scalar<i32>) {
        let mut x = plain_helper(out.load());
        let small = n < 3;
        assert!(small);
        for _ in 1..n {
            x *= n as f32;
        }
        if small {
            x = -x;
        }
        while small {
            x = x.cumsum(0);
        }
        x -= if small { x } else { 1.0 };
        x /= match n {
            0 => 1.0,
            _ => x,
        };
        let _ = (n as u32 > 1) | small;
        let _ = n as u8 ^ 1;
        out.store(x);
    }
    let module = lines(vector().partition([64]), 2).trace().unwrap();
    let lines: Vec<_> = ops(&module)
        .iter()
        .map(|inst| (inst.op.info().name, line_at(module.span(inst.span.unwrap()))))
        .collect();
    assert!(lines.iter().all(|(_, line)| line != "#[kernel]"), "{lines:#?}");
    for (name, code) in [
        ("make_tensor_view", "fn lines("),
        ("load_view_tko", "let mut x"),
        ("sqrt", "x.sqrt()"),
        ("cmpi", "let small"),
        ("assert", "assert!(small)"),
        ("for", "for _ in"),
        ("itof", "x *= n"),
        ("mulf", "x *= n"),
        ("if", "if small"),
        ("negf", "x = -x"),
        ("loop", "while small"),
        ("break", "while small"),
        ("scan", "x = x.cumsum"),
        ("subf", "x -= if"),
        ("divf", "x /= match"),
        ("ori", "let _ = (n as u32"),
        ("xori", "let _ = n as u8"),
        ("store_view_tko", "out.store(x)"),
    ] {
        let (_, line) = lines.iter().find(|(op, _)| *op == name).unwrap();
        assert!(line.starts_with(code), "{name} is at `{line}`");
    }
}

#[test]
fn any_rust_name_gives_a_symbol() {
    #[kernel]
    fn größe(_: &mut OutTile<f32>) {}
    #[kernel]
    fn r#loop(_: &mut OutTile<f32>) {}
    let symbol = |launch: Launch| launch.trace().unwrap().kernels()[0].name().to_owned();
    assert_eq!(symbol(größe(vector().partition([1]))), "gr_uf6__udf_e_kernel");
    assert_eq!(symbol(r#loop(vector().partition([1]))), "loop_kernel");
}

#[test]
fn host_code_in_a_helper_is_plain_rust() {
    #[derive(PartialEq)]
    enum Mode {
        Sum,
        Skip(usize),
    }
    macro_rules! define {
        ($doubled:expr) => {
            #[device]
            fn on_host(words: &[&str], mode: Mode) -> Option<usize> {
                let [first, ..] = words else { return None };
                let (mut total, mut rest) = ($doubled * 2, words);
                while let Some(word) = rest.split_off_first() {
                    if *word == "stop" {
                        break;
                    }
                    if word < first || word.is_empty() {
                        continue;
                    }
                    total += word.len() as u8 as usize;
                }
                if let Mode::Skip(n) = mode
                    && n > 0
                {
                    return Some(match n {
                        1 => total,
                        2..10 => 0,
                        _ => n,
                    });
                }
                if mode != Mode::Sum {
                    return None;
                }
                Some(total + [total, 1][1])
            }
        };
    }
    define!(1 + 2);
    let words = ["bb", "a", "ccc", "stop", "dd"];
    assert_eq!(on_host(&words, Mode::Sum), Some(12));
    assert_eq!(on_host(&words, Mode::Skip(1)), Some(11));
    assert_eq!(on_host(&words, Mode::Skip(0)), None);
    assert_eq!(on_host(&[], Mode::Sum), None);
}

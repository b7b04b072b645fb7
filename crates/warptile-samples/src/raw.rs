//! Pointers, atomics, globals and the operations of 13.3 and later, allowed or not.

use warptile_tile_ir::MemoryOrder::{Relaxed, Weak};
use warptile_tile_ir::ScalarType::{F32, I32};
use warptile_tile_ir::*;

use super::candidates::{TYPES, Table, map};
use super::{K, cut};

pub const FAMILIES: [fn(&mut Table); 6] = [tiles, pointers, atomics, views, multimem, module];

pub fn scaled(k: &K, operand: &str, scale: &str, block: usize) {
    let blocks = 64 / block;
    let [lhs, rhs, acc, lhs_scale, rhs_scale] = [
        format!("16x64x{operand}"),
        format!("64x8x{operand}"),
        "16x8xf32".into(),
        format!("16x{blocks}x{scale}"),
        format!("{blocks}x8x{scale}"),
    ]
    .map(|ty| k.input(&ty));
    k.kept(Op::MmaFScaled { lhs, rhs, acc, lhs_scale, rhs_scale }, &["16x8xf32"]);
}

fn tiles(table: &mut Table) {
    for base in ["f32", "f16", "f64", "tf32"] {
        table.row(format!("fpowi {base}"), &TYPES[..6], move |k, power| {
            let ty = format!("32x{base}");
            k.kept(Op::FPowI { lhs: k.input(&ty), rhs: k.input(&format!("32x{power}")) }, &[&ty]);
        });
    }
    table.row("pack and unpack", ScalarType::ALL, |k, ty| {
        let (elements, bytes) = (format!("32x{ty}"), format!("{}xi8", 4 * ty.bits()));
        k.kept(Op::Pack { source: k.input(&elements) }, &[&bytes]);
        k.kept(Op::Unpack { source: k.input(&bytes) }, &[&elements]);
    });
    table.row("i4 to and from", &TYPES[..6], |k, ty| {
        map(k, "i4", ty, |source, _| Op::ExtI { signedness: Signedness::Signed, source });
        map(k, ty, "i4", |source, _| Op::TruncI { overflow: Overflow::None, source });
    });
    table.row("constant", &["tf32", "f8E8M0FNU", "f8E5M3FNU", "f4E2M1FN", "i4"], |k, ty| {
        let bits = 3 << ScalarType::from_name(ty).unwrap().spare_bits();
        k.kept(Op::Constant { elements: [0, bits].into() }, &[&format!("2x{ty}")]);
    });
    table.row("insert", &["4x2xf32", "8x8xf32", "16x2xf32", "4x2xi32", "4xf32"], |k, part| {
        let indices = [k.param("i32"), k.param("i32")].into();
        k.kept(
            Op::Insert { source: k.input(part), destination: k.input("8x8xf32"), indices },
            &["8x8xf32"],
        );
    });
    for operand in ["f8E4M3FN", "f8E5M2", "f4E2M1FN"] {
        for scale in ["f8E8M0FNU", "f8E4M3FN", "f8E5M3FNU"] {
            table.row(format!("mmaf_scaled {operand} by {scale}"), &[16, 32], move |k, block| {
                scaled(k, operand, scale, block)
            });
        }
    }
    table.row("print", &["%d, %5.2f%%", "%d", "%d %f %"], |k, format| {
        let values = [k.input("i32"), k.input("4xf32")].into();
        k.push(Op::PrintTko { format: format.into(), values, token: None }, &["token"]);
    });
    let assume = |k: &K, predicate| {
        k.kept(Op::Assume { predicate, source: k.input("4x8xi32") }, &["4x8xi32"])
    };
    table.row("assume runs along axis 1 of", &[4, 8, 9, -1], move |k, every| {
        assume(k, Predicate::DivByEvery { divisor: 4, every, along: 1 });
        assume(k, Predicate::SameElements([1, every].into()));
    });
    table.row("tokens joined", &[2, 3, 1], |k, count| {
        let tokens = (0..count).map(|_| k.input("token")).collect();
        let token = k.value(Op::JoinTokens { tokens }, "token");
        k.access(false, |access| *access.token = Some(token));
    });
    table.row("tokens", &["fence", "gdc"], |k, kind| {
        let token = if kind == "fence" {
            k.value(Op::MemoryFenceAliasTko { token: k.input("token") }, "token")
        } else {
            let token = Some(k.value(Op::GdcWaitTko { token: None }, "token"));
            k.value(Op::GdcLaunchDependentsTko { token }, "token")
        };
        k.access(false, |access| *access.token = Some(token));
    });
}

fn pointers(table: &mut Table) {
    table.row("offset", &TYPES[..6], |k, ty| {
        k.kept(
            Op::Offset { pointer: k.input("8x*f32"), offset: k.input(&format!("8x{ty}")) },
            &["8x*f32"],
        );
    });
    table.row("pointer casts through", &["i64", "i32"], |k, ty| {
        let source = k.value(Op::PtrToInt { source: k.input("*f32") }, ty);
        let source = k.value(Op::IntToPtr { source }, "*i8");
        k.kept(Op::PtrToPtr { source }, &["*f16"]);
    });
    table.row("pointer access", TYPES, |k, ty| {
        let (tiles, pointer) = (format!("8x{ty}"), k.input(&format!("8x*{ty}")));
        let (mask, padding) = (Some(k.input("8xi1")), Some(k.input(&tiles)));
        let (order, scope) = (Weak, None);
        let load =
            Op::LoadPtrTko { order, scope, hints: None, pointer, mask, padding, token: None };
        let loaded = k.push(load, &[&tiles, "token"]);
        let (tile, token) = (loaded.at(0), Some(loaded.at(1)));
        k.push(
            Op::StorePtrTko { order, scope, hints: None, pointer, tile, mask, token },
            &["token"],
        );
    });
    for (family, global) in [("alloca aligned to", false), ("global alloca aligned to", true)] {
        table.row(family, &[4, 16, 2, 12], move |k, alignment| {
            k.kept(Op::Alloca { global, count: 64, alignment }, &["*f32"])
        });
    }
    table.row("pointer class", PointerClass::ALL, |k, class| {
        let mut classed = cut(F32, &[8]);
        classed.view.class = Some(class);
        k.kept(k.load(k.partition(&classed), 1), &["8xf32", "token"]);
    });
    table.row("view store of class", PointerClass::ALL, |k, class| {
        let mut classed = cut(F32, &[8]);
        classed.view.class = Some(class);
        k.push(k.store(k.input("8xf32"), k.partition(&classed), 1), &["token"]);
    });
    table.row("pointer load of class", PointerClass::ALL, |k, class| {
        let ty = k.builder().intern(Type::scalar(PointerType::new(F32, Some(class))));
        let (pointer, [mask, padding, token]) = (k.builder().arg(ty), [None; 3]);
        let load =
            Op::LoadPtrTko { order: Weak, scope: None, hints: None, pointer, mask, padding, token };
        k.kept(load, &["f32", "token"]);
    });
}

pub fn rmw(k: &K, ty: ScalarType, mode: AtomicMode, order: MemoryOrder) {
    let (tiles, pointer) = (format!("8x{ty}"), k.input(&format!("8x*{ty}")));
    let (scope, tile, mask) = (MemoryScope::Device, k.input(&tiles), Some(k.input("8xi1")));
    k.kept(
        Op::AtomicRmwTko { order, scope, mode, pointer, tile, mask, token: None },
        &[&tiles, "token"],
    );
}

fn atomics(table: &mut Table) {
    let (order, scope, token) = (Relaxed, MemoryScope::Device, None);
    for &mode in AtomicMode::ALL {
        table.row(format!("atomic {mode}"), &TYPES[1..12], move |k, ty| rmw(k, ty, mode, order));
        table.row(format!("view reduction {mode}"), &TYPES[1..12], move |k, ty| {
            let (view, tile) = (k.partition(&cut(ty, &[8])), k.input(&format!("8x{ty}")));
            let (in_bounds, indices) = ([false].into(), k.zeros(1));
            k.push(
                Op::AtomicRedViewTko { order, scope, mode, in_bounds, view, indices, tile, token },
                &["token"],
            );
        });
    }
    table.row("atomic order", MemoryOrder::ALL, |k, order| rmw(k, I32, AtomicMode::Add, order));
    table.row("compare and swap", &TYPES[1..12], move |k, ty| {
        let (tiles, pointer) = (format!("8x{ty}"), k.input(&format!("8x*{ty}")));
        let (expected, new) = (k.input(&tiles), k.input(&tiles));
        k.kept(
            Op::AtomicCasTko { order, scope, pointer, expected, new, mask: None, token },
            &[&tiles, "token"],
        );
    });
}

fn views(table: &mut Table) {
    let tensor = |k: &K| {
        let cut = cut(F32, &[4, 8]);
        (k.view(k.base(&cut.view), &cut.view), cut)
    };
    table.row("strided by", &[2, 9, 0], move |k, step| {
        let (source, cut) = tensor(k);
        let ty = Type::StridedView(StridedViewType::new(cut, vec![step, 8]));
        let view = k.typed(Op::MakeStridedView { source }, [ty]).at(0);
        k.kept(k.load(view, 2), &["4x8xf32", "token"]);
    });
    table.row("gather by", &["4xi32", "4xi64", "8xi32", "i32", "4xf32"], move |k, rows| {
        let (source, cut) = tensor(k);
        let ty = GatherScatterViewType::new(cut.view, cut.tile, 0, Some(Padding::Zero));
        let view =
            k.typed(Op::MakeGatherScatterView { source }, [Type::GatherScatterView(ty)]).at(0);
        let mut load = k.load(view, 2);
        if let Op::LoadViewTko { indices, .. } = &mut load {
            *indices = [k.input(rows), k.input(rows.rsplit('x').next().unwrap())].into();
        }
        k.kept(load, &["4x8xf32", "token"]);
    });
    table.row("shapes as", &["i32", "i64", "f32"], move |k, ty| {
        let (source, cut) = tensor(k);
        k.kept(Op::GetTensorShape { source }, &[ty, ty]);
        k.kept(Op::GetIndexSpaceShape { source: k.partition(&cut) }, &[ty, ty]);
    });
}

/// A load or a reduction of multicast memory, or with no `reduction` a store.
pub fn multicast(
    k: &K,
    ty: ScalarType,
    reduction: Option<Reduction>,
    is_load: bool,
    order: MemoryOrder,
) {
    let mut classed = cut(ty, &[32]);
    classed.view.class = Some(PointerClass::Multicast);
    let (view, tiles) = (k.partition(&classed), format!("32x{ty}"));
    let (in_bounds, indices, tile, token) = ([true].into(), k.zeros(1), k.input(&tiles), None);
    let scope = (order != Weak).then_some(MemoryScope::System);
    let op = match reduction {
        None => Op::MultimemStoreViewTko { order, scope, in_bounds, view, tile, indices, token },
        Some(reduction) if is_load => {
            let load = Op::MultimemLoadReduceViewTko {
                order,
                scope,
                reduction,
                in_bounds,
                view,
                indices,
                token,
            };
            return k.kept(load, &[&tiles, "token"]);
        }
        Some(reduction) => {
            let scope = MemoryScope::System;
            Op::MultimemReduceViewTko {
                order,
                scope,
                reduction,
                in_bounds,
                view,
                tile,
                indices,
                token,
            }
        }
    };
    k.push(op, &["token"]);
}

fn multimem(table: &mut Table) {
    table.row("multimem store", TYPES, |k, ty| multicast(k, ty, None, false, Relaxed));
    table.row("multimem store order", MemoryOrder::ALL, |k, order| {
        multicast(k, F32, None, false, order)
    });
    for (name, is_load) in [("load", true), ("reduce", false)] {
        for &how in Reduction::ALL {
            table.row(format!("multimem {name} {how}"), &TYPES[1..11], move |k, ty| {
                multicast(k, ty, Some(how), is_load, Relaxed)
            });
        }
        table.row(format!("multimem {name} order"), MemoryOrder::ALL, move |k, order| {
            multicast(k, F32, Some(Reduction::Add), is_load, order)
        });
    }
}

/// Adds a global of two f32 with a name of its own, once `change` has had its way, and reads it.
pub fn global(k: &K, change: impl FnOnce(&mut Global)) {
    let name = format!("g{}", k.builder().globals().len());
    let mut global = Global::new(name.as_str(), k.ty("2xf32"), [0x3F80_0000, 0]);
    change(&mut global);
    k.builder().add_global(global);
    let base = k.value(Op::GetGlobal { name: name.into() }, "*f32");
    let pair = PartitionViewType::new(
        TensorViewType::new(F32, vec![Some(2)], vec![Some(1)]),
        vec![2],
        None,
    );
    k.kept(k.load(k.partition_at(base, &pair), 1), &["2xf32", "token"]);
}

fn module(table: &mut Table) {
    table.row("global aligned to", &[0, 64, 12], |k, bytes| global(k, |it| it.alignment = bytes));
    table
        .row("global of", &["1x2xf32", "2xi32", "4xf32"], |k, ty| global(k, |it| it.ty = k.ty(ty)));
    table.row("global that is", &["constant", "private", "misnamed"], |k, what| {
        global(k, |it| match what {
            "constant" => it.constant = true,
            "private" => it.visibility = Visibility::Private,
            _ => it.name = "other".into(),
        });
    });
    table.row("producer", &[""], |k, _| k.builder().set_producer("a tool 1.0"));
    table.row("parameter attributes", &[""], |k, _| {
        k.param("*f32");
        let aligned = ("cuda_tile.div_by".into(), Attribute::Predicate(Predicate::DivBy(16)));
        k.builder().describe_params(vec![[aligned].into()]);
    });
}

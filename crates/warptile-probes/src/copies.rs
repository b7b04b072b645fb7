//! Probes of TMA: boxes, swizzles, ragged edges, reductions, and maps that a kernel edits.

use fastrand::Rng;
use warptile_ptx::DataType;
use warptile_sim::MapElement;

use crate::values::{self, Pick};
use crate::{Map, Probe, digest};

/// The buffer has the staged bytes, then room for an edited map, and then the tensor.
const STAGED: usize = 8 << 10;
const TENSOR: usize = STAGED + 128;

const ELEMENTS: [(MapElement, DataType); 10] = [
    (MapElement::U8, DataType::U8),
    (MapElement::U16, DataType::U16),
    (MapElement::U32, DataType::U32),
    (MapElement::I32, DataType::S32),
    (MapElement::U64, DataType::U64),
    (MapElement::I64, DataType::S64),
    (MapElement::F16, DataType::F16),
    (MapElement::Bf16, DataType::Bf16),
    (MapElement::F32, DataType::F32),
    (MapElement::F64, DataType::F64),
];

/// What a probe does with its box.
#[derive(Clone, Copy)]
enum Action<'a> {
    Load,
    Store,
    Reduce(&'a str),
    /// A load through a copy of the map in which one field is replaced.
    Edit(&'a str, &'a str),
}

pub fn probes() -> Vec<Probe> {
    use DataType::*;
    let mut all = Vec::new();
    for (rank, swizzle) in (1..=5).flat_map(|rank| [0, 32, 64, 128].map(|width| (rank, width))) {
        for nth in 0..4 {
            let element = ELEMENTS[(rank * 4 + nth + swizzle / 32) % ELEMENTS.len()];
            for (verb, action) in [("load", Action::Load), ("store", Action::Store)] {
                let name = format!("tma.{verb}.{rank}d.swizzle{swizzle}#{nth}");
                all.push(tensor_copy(name, rank, swizzle as u32, element, action));
            }
        }
    }
    let reductions: [(&str, &[DataType]); 8] = [
        ("add", &[U32, S32, U64, F16, Bf16, F32, F64]),
        ("min", &[U32, S32, U64, S64, F16, Bf16]),
        ("max", &[U32, S32, U64, S64, F16, Bf16]),
        ("inc", &[U32]),
        ("dec", &[U32]),
        ("and", &[U32, U64]),
        ("or", &[U32, U64]),
        ("xor", &[U32, U64]),
    ];
    for (element, (operation, types)) in
        ELEMENTS.iter().flat_map(|it| reductions.map(|own| (*it, own)))
    {
        if types.contains(&element.1) {
            let name = format!("tma.reduce.{operation}.{:?}", element.0);
            all.push(tensor_copy(name, 2, 0, element, Action::Reduce(operation)));
        }
    }
    let edits = ELEMENTS[6..].iter().map(|element| (*element, "fill_mode", "1"));
    let others = [("elemtype", "8"), ("element_stride", "1, 2"), ("global_dim", "1, 3")];
    for (element, field, value) in
        edits.chain(others.map(|(field, value)| (ELEMENTS[8], field, value)))
    {
        let name = format!("tma.replace.{field}.{:?}#{}", element.0, value.replace(", ", "."));
        all.push(tensor_copy(name, 2, 0, element, Action::Edit(field, value)));
    }
    all
}

fn tensor_copy(
    name: String,
    rank: usize,
    swizzle: u32,
    (element, ty): (MapElement, DataType),
    action: Action<'_>,
) -> Probe {
    let (mut random, bytes) = (Rng::with_seed(digest(name.as_bytes())), ty.bits() / 8);
    let row = match swizzle {
        0 => 16 * random.u32(4..8),
        // A row may be shorter than its swizzle.
        _ if name.ends_with("#3") => swizzle / 2,
        _ => swizzle,
    };
    let outer: &[u32] = [&[][..], &[20], &[6, 3], &[4, 2, 3], &[3, 2, 2, 2]][rank - 1];
    let tile = [&[row / bytes], outer].concat();
    // Each box hangs over the end of its tensor, and a box that is loaded may start before it.
    let sizes = Vec::from_iter(tile.iter().map(|size| size + random.u32(..=size / 2)));
    let is_load = matches!(action, Action::Load | Action::Edit(..));
    let corner = sizes.iter().zip(&tile).enumerate().map(|(axis, (size, tile))| {
        let step = if axis == 0 { 16 / bytes as i32 } else { 1 };
        let at = if is_load && random.u8(..4) == 0 { -1 } else { (size - tile) as i32 / step + 1 };
        (at * step).to_string()
    });
    let corner = Vec::from_iter(corner).join(", ");
    let mut strides = vec![u64::from((sizes[0] * bytes).next_multiple_of(16) + 16)];
    (1..rank).for_each(|axis| strides.push(strides[axis - 1] * u64::from(sizes[axis])));
    let length = TENSOR + strides.pop().expect("it has one for each axis") as usize;
    let start = if name.ends_with("#2") { 384 } else { 0 };
    let rows = outer.iter().product::<u32>();
    let load = |rows: u32| {
        format!(
            "mbarrier.init.shared.b64 [full], 1; fence.proxy.async;
            mbarrier.arrive.expect_tx.shared.b64 _, [full], {};
            cp.async.bulk.tensor.{rank}d.shared::cluster.global.mbarrier::complete_tx::bytes [%shared+{start}], [%map, {{{corner}}}], [full];
            {{ .reg .b32 %tries; mov.b32 %tries, 0;
            wait: mbarrier.try_wait.parity.shared.b64 %p, [full], 0; add.u32 %tries, %tries, 1;
            setp.gt.or.u32 %p, %tries, 1000, %p; @!%p bra wait; }}",
            rows * row
        )
    };
    let store = |opcode: &str, operation: &str| {
        format!(
            "{opcode}.async.bulk.tensor.{rank}d.global.shared::cta{operation}.bulk_group [%map, {{{corner}}}], [%shared+{start}];
            cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
        )
    };
    let (edit, copy) = match action {
        Action::Load => (String::new(), load(rows)),
        Action::Store => (String::new(), store("cp", "")),
        Action::Reduce(operation) => (String::new(), store("cp.reduce", &format!(".{operation}"))),
        Action::Edit(field, value) => {
            let edit = format!(
                ".shared .align 128 .b8 draft[128]; .reg .b32 %word, %at; .reg .b64 %from;
                mad.wide.u32 %from, %t, 4, %map; ld.b32 %word, [%from];
                mov.u32 %at, draft; mad.lo.u32 %at, %t, 4, %at; st.shared.b32 [%at], %word; bar.sync 0;
                @%first tensormap.replace.tile.{field}.shared::cta.b1024.b32 [draft], {value}; bar.sync 0;
                add.u64 %map, %data, {STAGED};
                tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%map], [draft], 128;
                fence.proxy.tensormap::generic.acquire.gpu [%map], 128;"
            );
            (edit, load(if field == "element_stride" { rows / 2 } else { rows }))
        }
    };
    let body = format!(
        ".reg .pred %first, %p; .reg .b64 %map; .shared .align 8 .b64 full;
        cvta.param.u64 %map, map; setp.eq.u32 %first, %t, 0; {edit}
        @!%first bra done; {copy} done:"
    );
    let mut data = values::bytes(ty, length, Pick::Random, &mut random);
    if let Action::Reduce(_) = action {
        // Tiny values show whether subnormals are flushed.
        data.chunks_mut(32).for_each(|chunk| chunk[1..8].fill(0));
    }
    Probe {
        name,
        body,
        threads: 32,
        data,
        results: if is_load { 0..STAGED } else { TENSOR..length },
        staged: STAGED,
        map: Some(Map { offset: TENSOR, element, sizes, strides, tile, swizzle }),
        tolerance: None,
    }
}

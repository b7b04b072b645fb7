//! The driver crate alone, on PTX that the driver compiles.

use warptile::Result;
use warptile::driver::{
    Access, Arg, Buffer, Event, Graph, LaunchConfig, MapElement, MapLayout, Pinned, Stream,
    TensorMap,
};

use super::{ANY_GPU, HOPPER, block_on, ptx_kernel, stream, words};
use crate::{Case, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_block_gets_all_the_shared_memory_there_is).needs(ANY_GPU),
        case!(a_global_is_read_and_written).needs(ANY_GPU),
        case!(pinned_copies_are_ordered_across_streams).needs(ANY_GPU),
        case!(a_graph_holds_fills_and_copies).needs(ANY_GPU),
        case!(clusters_have_the_shape_asked_for).needs(HOPPER),
        case!(a_tensor_map_loads_a_tile).needs(HOPPER),
    ]
}

fn a_block_gets_all_the_shared_memory_there_is(rig: &Rig) -> Result<()> {
    let text = "
    .extern .shared .align 4 .b8 room[];
    .visible .entry last_word(.param .u64 out) {
        .reg .b64 %out; .reg .b32 %size, %at, %value;
        mov.u32 %size, %dynamic_smem_size;
        mov.u32 %at, room;
        add.u32 %at, %at, %size;
        st.volatile.shared.u32 [%at+-4], %size;
        ld.volatile.shared.u32 %value, [%at+-4];
        ld.param.u64 %out, [out];
        st.global.u32 [%out], %value;
    }";
    let (function, out) =
        (ptx_kernel(rig, "sm_80", text, "last_word", 1)?, Buffer::zeroed(stream(rig), 4)?);
    let attributes = function.attributes()?;
    assert!(attributes.registers > 0 && attributes.max_threads == 1024, "{attributes:?}");
    assert_eq!((attributes.target, attributes.local_bytes, attributes.shared_bytes), (80, 0, 0));
    let most = stream(rig).context().device().max_shared_bytes;
    for bytes in [1024, most, 4] {
        let config = LaunchConfig::new([1; 3], [1; 3]).shared_bytes(bytes).cooperative();
        // SAFETY: The kernel writes one word of `out`, and the last of its shared memory.
        unsafe { stream(rig).launch(&function, &config, &[Arg::write(&out)]) }?;
        assert_eq!((words(&out)?, function.occupancy(&config)? == 1), (vec![bytes], bytes == most));
    }
    Ok(())
}

fn a_global_is_read_and_written(rig: &Rig) -> Result<()> {
    let text = "
    .visible .global .u32 counter = 41;
    .visible .entry count(.param .align 4 .b8 pair[8]) {
        .reg .b32 %by;
        ld.param.u32 %by, [pair+4];
        red.global.add.u32 [counter], %by;
    }";
    let function = ptx_kernel(rig, "sm_80", text, "count", 1)?;
    let counter = function.module().global("counter", stream(rig))?;
    assert_eq!(words(&counter)?, [41]);
    counter.write(0, &[100])?;
    let pair = Arg::bytes(&[9, 9, 9, 9, 2, 0, 0, 0]);
    // SAFETY: The kernel adds to its own global, atomically.
    unsafe { stream(rig).launch(&function, &LaunchConfig::new([1; 3], [32, 1, 1]), &[pair]) }?;
    drop(function);
    assert_eq!(words(&counter)?, [164]);
    Ok(())
}

fn pinned_copies_are_ordered_across_streams(rig: &Rig) -> Result<()> {
    const BYTES: usize = 32 << 20;
    let context = stream(rig).context();
    let (up, down) = (Stream::new(context)?, Stream::new(context)?);
    let (buffer, done) = (Buffer::new(stream(rig), BYTES)?, Event::new(context)?);
    let (mut from, mut into) = (Pinned::zeroed(context, BYTES)?, Pinned::zeroed(context, BYTES)?);
    for byte in 1..4 {
        from.fill(byte);
        let (written, read) = (up.write_async(&buffer, 0, from), down.read_async(&buffer, 0, into));
        done.record(&down)?;
        (into, from) = (block_on(read)?, written.wait()?);
        assert!(*into == *from);
    }
    done.synchronize()?;
    assert!(done.is_done()?);
    // Neither copy is waited for, and all that they use is dropped under them.
    drop((up.write_async(&buffer, 0, from), down.read_async(&buffer, 0, into), buffer));
    Ok(down.completion().wait()?)
}

fn a_graph_holds_fills_and_copies(rig: &Rig) -> Result<()> {
    let (from, to) = (Buffer::new(stream(rig), 8)?, Buffer::zeroed(stream(rig), 12)?);
    let graph = Graph::capture(stream(rig).context(), |recorder| {
        recorder.fill(&from, 1).and_then(|()| recorder.copy(&from, 0..8, &to, 4))
    })?;
    drop(from);
    assert_eq!(words(&to)?, [0; 3]);
    graph.launch(&Stream::new(stream(rig).context())?)?;
    drop(graph);
    assert_eq!(words(&to)?, [0, 0x0101_0101, 0x0101_0101]);
    Ok(())
}

fn clusters_have_the_shape_asked_for(rig: &Rig) -> Result<()> {
    let text = "
    .visible .entry size(.param .u64 out) {
        .reg .b64 %out; .reg .b32 %x, %y;
        mov.u32 %x, %cluster_nctaid.x;
        mov.u32 %y, %cluster_nctaid.y;
        ld.param.u64 %out, [out];
        red.global.max.u32 [%out], %x;
        red.global.max.u32 [%out+4], %y;
    }";
    let function = ptx_kernel(rig, "sm_90", text, "size", 1)?;
    for [x, y] in [[2, 1], [2, 4]] {
        let out = Buffer::zeroed(stream(rig), 8)?;
        let config = LaunchConfig::new([16, 4, 1], [32, 1, 1]).cluster([x, y, 1]);
        // SAFETY: The kernel changes two words of `out`, atomically.
        unsafe { stream(rig).launch(&function, &config, &[Arg::write(&out)]) }?;
        assert_eq!(words(&out)?, [x, y]);
        assert!(function.cluster_occupancy(&config)? > 0);
    }
    Ok(())
}

fn a_tensor_map_loads_a_tile(rig: &Rig) -> Result<()> {
    let text = "
    .visible .entry fetch(.param .u64 out, .param .align 128 .b8 map[128], .param .s32 row) {
        .shared .align 128 .b8 tile[32];
        .shared .align 8 .b64 arrived;
        .reg .b64 %out, %map; .reg .b32 %row, %column, %w<4>; .reg .pred %done;
        mov.u64 %map, map;
        cvta.param.u64 %map, %map;
        ld.param.s32 %row, [row];
        mov.u32 %column, 4;
        mbarrier.init.shared.b64 [arrived], 1;
        fence.proxy.async;
        mbarrier.arrive.expect_tx.shared.b64 _, [arrived], 32;
        cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
            [tile], [%map, {%column, %row}], [arrived];
    again:
        mbarrier.try_wait.parity.shared.b64 %done, [arrived], 0;
        @!%done bra again;
        ld.param.u64 %out, [out];
        ld.shared.v4.u32 {%w0, %w1, %w2, %w3}, [tile];
        st.global.v4.u32 [%out], {%w0, %w1, %w2, %w3};
        ld.shared.v4.u32 {%w0, %w1, %w2, %w3}, [tile+16];
        st.global.v4.u32 [%out+16], {%w0, %w1, %w2, %w3};
    }";
    let (function, out) =
        (ptx_kernel(rig, "sm_90", text, "fetch", 3)?, Buffer::zeroed(stream(rig), 32)?);
    // Rows of 8 numbers, of which the map skips the first, and shows 7 of each.
    let tensor = rig.tensor(&[4, 8], |at| at as u32)?;
    let layout = MapLayout::new(MapElement::U32, &[7, 3], &[32], &[4, 2]);
    let map = TensorMap::new(tensor.buffer().expect("it is a GPU").0, 32, &layout)?;
    drop(tensor);
    let args = [Arg::write(&out), Arg::tensor_map(&map, Access::Read), 1i32.into()];
    // SAFETY: The kernel reads by way of the map, and writes 32 bytes of `out`.
    unsafe { stream(rig).launch(&function, &LaunchConfig::new([1; 3], [1; 3]), &args) }?;
    drop(map);
    assert_eq!(words(&out)?, [20, 21, 22, 0, 28, 29, 30, 0]);
    Ok(())
}

//! Memory grows no faster than the work.

use warptile_interp::Buffer;
use warptile_tile_ir::Module;

use crate::kernel::launch;
use crate::twins::Twins;
use crate::works;

/// The most bytes that the interpreter holds, with `input` in each input and room for as many sums.
fn peak(module: &Module, grid: [usize; 2], input: Vec<f32>) -> u64 {
    let mut buffers = [input.clone(), input.clone(), vec![0.0; input.len()]];
    let mut buffers = buffers.each_mut().map(|it| Buffer::Writable(bytemuck::cast_slice_mut(it)));
    let grid = [grid[0] as u32, grid[1] as u32, 1];
    allocation_counter::measure(|| launch(module, grid, &mut buffers).unwrap()).bytes_max
}

#[test]
fn memory_grows_in_proportion_to_the_work() {
    let gemm = |size: usize| {
        peak(&works::gemm(size, [32; 3], true), [size.div_ceil(32); 2], vec![1.0; size * size])
    };
    let histogram = |blocks: usize| {
        let values = (0..blocks << 10).map(|at| (at * at % 4093) as f32).collect();
        peak(&works::histogram(blocks << 10), [blocks, 1], values)
    };
    // One block releases a flag for each pass, and the other acquires and passes on each in turn.
    let pipeline = |passes: usize| {
        let twins = Twins::new(
            2,
            &format!(
                "global @many = tile<4096xi32> [0] ---
                 %many = get_global name=\"many\" : tile<ptr<i32>>
                 %passes = constant elements=[{passes}] : tile<i32>
                 %last = for %zero, %passes, %one, [%root] : token (%i: tile<i32>, %t: token) {{
                   %flag = offset %many, %i : tile<ptr<i32>>
                   %next = if %is_first : token {{
                     %set = store_ptr_tko %flag, %one, order=release, scope=device, token=%t : token
                     yield [%set]
                   }} else {{
                     %v, %seen = load_ptr_tko %flag, order=acquire, scope=device, token=%t : tile<i32>, token
                     %told = store_ptr_tko %data, %v, order=release, scope=device, token=%seen : token
                     yield [%told]
                   }}
                   continue [%next]
                 }}"
            ),
        );
        allocation_counter::measure(|| drop(twins.run(true, None).unwrap())).bytes_max
    };
    let pipelines = (pipeline(256), pipeline(2560));
    for (small, large) in [pipelines, (gemm(192), gemm(416)), (histogram(30), histogram(300))] {
        assert!(large < 16 * small && large < 4 << 20, "{small} bytes, then {large}");
    }
}

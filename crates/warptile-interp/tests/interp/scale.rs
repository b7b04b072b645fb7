//! Memory grows no faster than the work.

use warptile_interp::Buffer;
use warptile_tile_ir::Module;

use crate::kernel::launch;
use crate::works;

/// The most bytes that the interpreter holds, with `input` in each input and room for as many sums.
fn peak(module: &Module, grid: [usize; 2], input: Vec<f32>) -> u64 {
    let mut buffers = [input.clone(), input.clone(), vec![0.0; input.len()]];
    let mut buffers = buffers.each_mut().map(|it| Buffer::Writable(bytemuck::cast_slice_mut(it)));
    let grid = [grid[0] as u32, grid[1] as u32, 1];
    allocation_counter::measure(|| launch(module, grid, &mut buffers).unwrap()).bytes_max
}

#[test]
fn ten_times_the_work_takes_at_most_about_ten_times_the_memory() {
    let gemm = |size: usize| {
        peak(&works::gemm(size, [32; 3], true), [size.div_ceil(32); 2], vec![1.0; size * size])
    };
    let histogram = |blocks: usize| {
        let values = (0..blocks << 10).map(|at| (at * at % 4093) as f32).collect();
        peak(&works::histogram(blocks << 10), [blocks, 1], values)
    };
    for (small, large) in [(gemm(192), gemm(416)), (histogram(30), histogram(300))] {
        assert!(large < 12 * small && large < 4 << 20, "{small} bytes, then {large}");
    }
}

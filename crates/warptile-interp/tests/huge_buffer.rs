//! Apart from the other tests, whose counting allocator would write every byte of the buffer.
#![cfg(target_pointer_width = "64")]

use warptile_interp::{Arg, Buffer, Options, run};
use warptile_tile_ir::text;

#[test]
fn offsets_reach_past_four_gibibytes() {
    const FAR: usize = 1 << 32;
    let (index, view) = (FAR / 2, format!("tensor_view<{}xi8, strides=[1]>", FAR + 2));
    let source = format!(
        "tile_ir_text 1\nbytecode 13.4\nentry @k(%from: tile<ptr<i8>>, %to: tile<ptr<i8>>) {{
           %whole = make_tensor_view %from : {view}
           %pairs = make_partition_view %whole : partition_view<tile=[2], {view}>
           %last = constant elements=[{index}] : tile<i64>
           %pair, %read = load_view_tko %pairs, [%last], order=weak, in_bounds=[true] : tile<2xi8>, token
           %one = reshape %to : tile<1xptr<i8>>
           %two = broadcast %one : tile<2xptr<i8>>
           %lanes = iota : tile<2xi32>
           %places = offset %two, %lanes : tile<2xptr<i8>>
           %done = store_ptr_tko %places, %pair, order=weak : token
           return
         }}"
    );
    let module = text::parse("far.tile", &source).unwrap().0;

    // Only the touched page is ever backed by memory.
    let (mut memory, mut last) = (vec![0; FAR + 2], [0; 2]);
    memory[FAR..].copy_from_slice(&[5, 6]);
    let args = [0, 1].map(|buffer| Arg::Pointer { buffer, offset: 0 });
    let buffers = &mut [Buffer::ReadOnly(&memory), Buffer::Writable(&mut last)];
    run(&module, "k", [1; 3], &args, buffers, &Options::default()).unwrap();
    assert_eq!(last, [5, 6]);
}

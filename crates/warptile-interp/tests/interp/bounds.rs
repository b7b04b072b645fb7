//! Stray accesses and false promises.

use crate::twins::twins;

#[test]
fn a_pointer_stays_in_its_buffer() {
    for (start, byte, element) in [("13, 14, 15, 16", 64, 3), ("0, 1, 2, -1", -4, 3)] {
        let body = format!(
            "%at = constant elements=[{start}] : tile<4xi32>
             %to = offset %data4, %at : tile<4xptr<i32>>
             %t = store_ptr_tko %to, %zeros, order=weak«|, mask=%three_on» : token // here"
        );
        let message = format!(
            "out-of-bounds access to byte {byte} of data, which has 64 bytes \
             (block [0, 0, 0], element [{element}])"
        );
        twins(1, &body, &message, &[0]);
    }
}

#[test]
fn a_pointer_cannot_stray_into_the_next_buffer() {
    let body = "%far = constant elements=[«274877906944|0»] : tile<i64>
                %to = offset %data, %far : tile<ptr<i32>>
                %t = store_ptr_tko %to, %one, order=weak : token // here";
    let message = "out-of-bounds access to the address 0x20000000000, which is in no live memory \
                   (block [0, 0, 0])";
    twins(1, body, message, &[1]);
}

#[test]
fn a_view_may_start_before_its_buffer_but_no_access_may() {
    let body = "%back = constant elements=[-4] : tile<i32>
        %base = offset %data, %back : tile<ptr<i32>>
        %all = make_tensor_view %base : tensor_view<8xi32, strides=[1]>
        %tiles = make_partition_view %all : partition_view<tile=[4], tensor_view<8xi32, strides=[1]>>
        %t = store_view_tko %lanes, %tiles, [«%zero|%one»], order=weak : token // here";
    let message = "out-of-bounds access to byte -16 of data, which has 64 bytes \
                   (block [0, 0, 0], element [0])";
    twins(1, body, message, &[0, 1, 2, 3]);
}

#[test]
fn an_address_is_aligned_to_its_element() {
    let body = "%bytes = ptr_to_ptr %data : tile<ptr<i8>>
                %by = constant elements=[«2|4»] : tile<i32>
                %moved = offset %bytes, %by : tile<ptr<i8>>
                %to = ptr_to_ptr %moved : tile<ptr<i32>>
                %t = store_ptr_tko %to, %one, order=weak : token // here";
    twins(1, body, "misaligned access to byte 2 of data, as i32 (block [0, 0, 0])", &[0, 1]);
}

#[test]
fn an_alloca_ends_with_its_region() {
    let body = "%outer = alloca count=1, alignment=4 : tile<ptr<i32>>
                %room = if %is_first : tile<ptr<i32>> {
                  %inner = alloca count=1, alignment=4 : tile<ptr<i32>>
                  yield [«%inner|%outer»]
                } else { yield [%outer] }
                %t = store_ptr_tko %room, %one, order=weak : token // here";
    let message = "out-of-bounds access to the address 0x40000000000, which is in no live memory \
                   (block [0, 0, 0])";
    twins(1, body, message, &[0]);
}

#[test]
fn only_a_global_alloca_is_shared() {
    let body = "%slot = ptr_to_ptr %flags : tile<ptr<i64>>
        %none = constant elements=[0] : tile<i64>
        %room = alloca «|global, »count=1, alignment=4 : tile<ptr<i32>>
        if %is_first {
          %address = ptr_to_int %room : tile<i64>
          %sent = store_ptr_tko %slot, %address, order=release, scope=device : token
          %done = loop [] : token {
            %seen, %t = load_ptr_tko %data, order=acquire, scope=device : tile<i32>, token
            %is_set = trunci %seen : tile<i1>
            if %is_set { break [%t] } else { yield }
            continue
          }
          yield
        } else {
          %theirs = loop [] : tile<ptr<i32>> {
            %got, %u = load_ptr_tko %slot, order=acquire, scope=device : tile<i64>, token
            %has = cmpi %got, %none, comparison=not_equal, signedness=signed : tile<i1>
            %pointer = int_to_ptr %got : tile<ptr<i32>>
            if %has { break [%pointer] } else { yield }
            continue
          }
          %put = store_ptr_tko %theirs, %one, order=weak : token // here
          %told = store_ptr_tko %data, %one, order=release, scope=device, token=%put : token
          yield
        }";
    let message = "an alloca that is private to block [0, 0, 0] was accessed (block [1, 0, 0])";
    twins(2, body, message, &[1]);
}

#[test]
fn a_constant_global_takes_no_store() {
    let body = "global @g «constant|» = tile<1xi32> [7] ---
                %g = get_global name=\"g\" : tile<ptr<i32>>
                %old, %t = atomic_rmw_tko %g, %one, order=relaxed, scope=device, mode=add : tile<i32>, token // here
                %s = store_ptr_tko %data, %old, order=weak : token";
    twins(1, body, "the global `g` is read-only, but was written to (block [0, 0, 0])", &[7]);
}

#[test]
fn gathered_rows_may_lie_outside_unless_promised_not_to() {
    let body = "%all = make_tensor_view %data : tensor_view<3xi32, strides=[1]>
        %rows = make_gather_scatter_view %all : gather_scatter_view<tile=[4], tensor_view<3xi32, strides=[1]>, sparse_axis=0>
        %at = constant elements=[2, -1, 0, 3] : tile<4xi32>
        %t = store_view_tko %lanes, %rows, [%at], order=weak, in_bounds=[«true|false»] : token // here";
    let message = "a tile that was promised to be in bounds crosses the edge along axis 0 \
                   (block [0, 0, 0], element [1])";
    twins(1, body, message, &[2, 0, 0, 0]);
}

#[test]
fn each_kind_of_assumption_is_held_to() {
    for (value, ty, predicate, complaint) in [
        ("%lanes", "i32", "div_by(«4|2», every=2, along=0)", "2 was assumed to be a multiple of 4"),
        ("%odd", "i32", "div_by(1, every=«4|2», along=0)", "5 was assumed to be 2"),
        (
            "%pairs",
            "i32",
            "same_elements(«4|2»)",
            "9 was assumed to be the same as its neighbour, 8",
        ),
        ("%lanes", "i32", "bounded(0, «1|3»)", "2 was assumed to be at most 1"),
        (
            "%four",
            "ptr<i32>",
            "div_by(«16|8», every=2, along=0)",
            "8 was assumed to be the offset of an address aligned to 16 bytes",
        ),
    ] {
        let body = format!(
            "%odd = constant elements=[0, 1, 5, 6] : tile<4xi32>
             %pairs = constant elements=[8, 8, 9, 9] : tile<4xi32>
             %known = assume {value}, predicate={predicate} : tile<4x{ty}> // here"
        );
        twins(1, &body, &format!("{complaint} (block [0, 0, 0], element [2])"), &[0]);
    }
}

#[test]
fn a_promise_not_to_wrap_is_held_to() {
    let body = "%most = constant elements=[2147483645] : tile<4xi32>
        %sum = addi %most, %lanes, overflow=«no_signed_wrap|no_unsigned_wrap» : tile<4xi32> // here";
    let message = "cuda_tile.addi wrapped despite its promise of no_signed_wrap \
                   (block [0, 0, 0], element [3])";
    twins(1, body, message, &[0]);
}

#[test]
fn a_size_fits_the_type_that_is_asked_for() {
    let body = "%all = make_tensor_view %data : tensor_view<300xi32, strides=[1]>
                %size = get_tensor_shape %all : tile<«i8|i16»> // here";
    twins(1, body, "the size 300 does not fit in i8 (block [0, 0, 0])", &[0]);
}

#[test]
fn four_bit_elements_take_half_a_byte_each() {
    let body = "%nibbles = ptr_to_ptr %data : tile<ptr<f4E2M1FN>>
        %by = constant elements=[«126|2»] : tile<i32>
        %base = offset %nibbles, %by : tile<ptr<f4E2M1FN>>
        %all = make_tensor_view %base : tensor_view<4xf4E2M1FN, strides=[1]>
        %tiles = make_partition_view %all : partition_view<tile=[2], tensor_view<4xf4E2M1FN, strides=[1]>>
        %x = constant elements=[0.5, -1.5] : tile<2xf4E2M1FN>
        %put = store_view_tko %x, %tiles, [%zero], order=weak : token
        %back, %got = load_view_tko %tiles, [%zero], order=weak, token=%put : tile<2xf4E2M1FN>, token
        %t = store_view_tko %back, %tiles, [%one], order=weak : token // here";
    let message = "out-of-bounds access to byte 64 of data, which has 64 bytes \
                   (block [0, 0, 0], element [0])";
    twins(1, body, message, &[0x00B1_B100]);
}

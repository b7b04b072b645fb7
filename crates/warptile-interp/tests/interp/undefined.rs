//! Uninitialised memory and undefined padding.

use warptile_interp::{Arg, Buffer, Options, run};

use crate::twins::{Twins, twins};

/// `%x` is three zeros, then an undefined element.
const RAGGED: &str = "%all = make_tensor_view %flags : tensor_view<3xi32, strides=[1]>
    %tiles = make_partition_view %all : partition_view<tile=[4], tensor_view<3xi32, strides=[1]>>
    %x, %loaded = load_view_tko %tiles, [%zero], order=weak : tile<4xi32>, token // there
    %clean = select %three_on, %x, %lanes : tile<4xi32>
";

#[track_caller]
fn uses_padding(body: &str, usage: &str, element: &str, data: &[i32]) {
    let message = format!(
        "undefined padding from beyond a view's edge is {usage} (block [0, 0, 0]{element})"
    );
    twins(1, &format!("{RAGGED}{body}"), &message, data);
}

#[test]
fn padding_can_be_computed_with_but_not_stored() {
    let body = "%sum = addi %x, %lanes : tile<4xi32>
                %ratio = divi %sum, %sum2, signedness=signed, rounding=zero : tile<4xi32>
                %t = store_ptr_tko %four, %ratio, order=weak«|, mask=%three_on» : token // here";
    let ones =
        "%ones = constant elements=[1] : tile<4xi32>\n%sum2 = addi %x, %ones : tile<4xi32>\n";
    uses_padding(&format!("{ones}{body}"), "stored", ", element [3]", &[0, 1, 2, 0]);
}

#[test]
fn padding_spoils_a_reduction_and_the_rest_of_a_scan() {
    let fold = "identities=[i32(0)] : TYPE (%a: tile<i32>, %b: tile<i32>) {
                  %c = addi %a, %b : tile<i32>
                  yield [%c]
                }";
    let sum =
        format!("%sum = reduce [«%x|%clean»], axis=0, {}\n", fold.replace("TYPE", "tile<i32>"));
    let store = "%t = store_ptr_tko %data, %sum, order=weak : token // here";
    uses_padding(&format!("{sum}{store}"), "stored", "", &[3]);
    let branch = "%is_odd = trunci %sum : tile<i1>\nif %is_odd { yield } else { yield } // here";
    uses_padding(&format!("{sum}{branch}"), "used as a condition", "", &[0]);

    let scan = format!(
        "%sums = scan [%x], axis=0, direction=«reverse|forward», {}
         %t = store_ptr_tko %four, %sums, order=weak, mask=%three_on : token // here",
        fold.replace("TYPE", "tile<4xi32>")
    );
    uses_padding(&scan, "stored", ", element [0]", &[0]);
}

#[test]
fn padding_follows_its_element_and_spoils_one_row_of_a_product() {
    let body = "%ints = reshape %x : tile<2x2xi32>
        %square = itof %ints, signedness=signed, rounding=nearest_even : tile<2x2xf32>
        %ones = constant elements=[1.0] : tile<2x2xf32>
        %product = mmaf «%ones, %square|%square, %ones», %ones : tile<2x2xf32>
        %back = ftoi %product, signedness=signed, rounding=nearest_int_to_zero : tile<2x2xi32>
        %row = extract %back, [%zero, %zero] : tile<1x2xi32>
        %twice = cat %row, %row, axis=1 : tile<1x4xi32>
        %flat = reshape %twice : tile<4xi32>
        %t = store_ptr_tko %four, %flat, order=weak : token // here";
    uses_padding(body, "stored", ", element [1]", &[1; 4]);
}

#[test]
fn a_zero_absorbs_an_undefined_integer() {
    let body = "%keep = exti %three_on, signedness=signed : tile<4xi32>
                %kept = «ori|andi» %x, %keep : tile<4xi32>
                %t = store_ptr_tko %four, %kept, order=weak : token // here";
    uses_padding(body, "stored", ", element [3]", &[0; 4]);
}

#[test]
fn an_undefined_index_may_be_loaded_from_under_a_bounds_check() {
    let check = "%size = constant elements=[16] : tile<4xi32>
                 %inside = cmpi %x, %size, comparison=less_than, signedness=unsigned : tile<4xi1>
                 %at = offset %data4, %x : tile<4xptr<i32>>\n";
    let load =
        "%v, %t = load_ptr_tko %at, order=weak«|, mask=%inside» : tile<4xi32>, token // here";
    uses_padding(&format!("{check}{load}"), "used as an address", ", element [3]", &[0]);

    let count = "%ones = constant elements=[1] : tile<4xi32>
        %valid = andi %inside, %three_on : tile<4xi1>
        %v, %t = atomic_rmw_tko %at, %ones, order=relaxed, scope=device, mode=add, mask=«%inside|%valid» : tile<4xi32>, token // here";
    uses_padding(&format!("{check}{count}"), "used as an address", ", element [3]", &[3]);
}

#[test]
fn a_masked_load_needs_padding() {
    let body = "%v, %t = load_ptr_tko %four, order=weak, mask=%three_on«|, padding=%lanes» : tile<4xi32>, token // there
                %s = store_ptr_tko %four, %v, order=weak, token=%t : token // here";
    let message =
        "undefined padding from a masked-off element is stored (block [0, 0, 0], element [3])";
    twins(1, body, message, &[0, 0, 0, 3]);
}

#[test]
fn an_alloca_starts_uninitialised_and_keeps_what_is_undefined() {
    let room = "%room = alloca count=4, alignment=4 : tile<ptr<i32>>
                %room1 = reshape %room : tile<1xptr<i32>>
                %room4 = broadcast %room1 : tile<4xptr<i32>>
                %slots = offset %room4, %lanes : tile<4xptr<i32>>\n";
    let copy = |mark| {
        format!(
            "%v, %t = load_ptr_tko %slots, order=weak, token=%put : tile<4xi32>, token {mark}
             %s = store_ptr_tko %four, %v, order=weak : token // here"
        )
    };
    let partly = "%put = store_ptr_tko %slots, %lanes, order=weak«, mask=%three_on|» : token\n";
    let message = "a value from uninitialised memory is stored (block [0, 0, 0], element [3])";
    twins(1, &format!("{room}{partly}{}", copy("// there")), message, &[0, 1, 2, 3]);
    let whole = "%put = store_ptr_tko %slots, «%x|%clean», order=weak : token\n";
    uses_padding(&format!("{room}{whole}{}", copy("")), "stored", ", element [3]", &[0, 0, 0, 3]);
}

#[test]
fn a_buffer_can_start_uninitialised() {
    let twins = Twins::new(
        1,
        "«%t = make_token|%t = store_ptr_tko %data, %zero, order=weak» : token
         %v, %u = atomic_rmw_tko %data, %one, order=relaxed, scope=device, mode=add, token=%t : tile<i32>, token",
    );
    let outcome = |is_mended| {
        let (args, mut data) = ([Arg::Pointer { buffer: 0, offset: 0 }; 2], [9; 4]);
        let buffers = &mut [Buffer::Uninitialised(&mut data)];
        let outcome =
            run(&twins.module(is_mended), "k", [1; 3], &args, buffers, &Options::default());
        outcome.map(|()| data).map_err(|report| report.to_string())
    };
    let message = "a value from uninitialised memory is stored (block [0, 0, 0])";
    assert_eq!([false, true].map(outcome), [Err(message.to_owned()), Ok([1, 0, 0, 0])]);
}

#[test]
fn a_block_scale_is_not_negative() {
    let body = "%x = constant elements=[1.5] : tile<1x16xf4E2M1FN>
        %w = constant elements=[-2.0] : tile<16x1xf4E2M1FN>
        %scale = constant elements=[«-0.5|0.5»] : tile<1x1xf8E4M3FN>
        %acc = constant elements=[1.0] : tile<1x1xf32>
        %product = mmaf_scaled %x, %w, %acc, %scale, %scale : tile<1x1xf32> // there
        %sum = reshape %product : tile<f32>
        %whole = ftoi %sum, signedness=signed, rounding=nearest_int_to_zero : tile<i32>
        %t = store_ptr_tko %data, %whole, order=weak : token // here";
    let message =
        "the undefined result of a product with a negative scale is stored (block [0, 0, 0])";
    twins(1, body, message, &[-11]);
}

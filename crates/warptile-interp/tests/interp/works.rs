//! Whole kernels, for the benchmark and for the test of how memory grows.

use warptile_tile_ir::{Module, text};

fn module(body: &str) -> Module {
    let params = "%a: tile<ptr<f32>>, %b: tile<ptr<f32>>, %c: tile<ptr<f32>>";
    let source = format!(
        "tile_ir_text 1\nbytecode 13.4\nentry @k({params}) {{
           %i, %j, %z = get_tile_block_id : tile<i32>, tile<i32>, tile<i32>
           {body}
           return
         }}"
    );
    text::parse("work.tile", &source).unwrap().0
}

/// `%c = %a * %b` on square matrices. With `checks_inputs`, the interpreter cannot tell that `%a`
/// and `%b` are never written, and so records every load of them too.
pub fn gemm(size: usize, [m, n, k]: [usize; 3], checks_inputs: bool) -> Module {
    let matrix = format!("tensor_view<{size}x{size}xf32, strides=[{size},1]>");
    let views = [("a", m, k), ("b", k, n), ("c", m, n)].map(|(name, rows, columns)| {
        format!(
            "%{name}v = make_tensor_view %{name} : {matrix}
             %{name}p = make_partition_view %{name}v : partition_view<tile=[{rows}, {columns}], {matrix}, padding=zero>\n"
        )
    });
    let (views, steps, sums) = (views.concat(), size.div_ceil(k), format!("tile<{m}x{n}xf32>"));
    let escape = if checks_inputs { "%address = ptr_to_int %a : tile<i64>" } else { "" };
    module(&format!(
        "{views}{escape}
         %zero = constant elements=[0] : tile<i32>
         %one = constant elements=[1] : tile<i32>
         %steps = constant elements=[{steps}] : tile<i32>
         %none = constant elements=[0.0] : {sums}
         %root = make_token : token
         %sums, %read = for %zero, %steps, %one, [%none, %root] : {sums}, token (%k: tile<i32>, %acc: {sums}, %t: token) {{
           %x, %tx = load_view_tko %ap, [%i, %k], order=weak : tile<{m}x{k}xf32>, token
           %y, %ty = load_view_tko %bp, [%k, %j], order=weak : tile<{k}x{n}xf32>, token
           %next = mmaf %x, %y, %acc : {sums}
           %all = join_tokens [%t, %tx, %ty] : token
           continue [%next, %all]
         }}
         %stored = store_view_tko %sums, %cp, [%i, %j], order=weak, token=%read : token"
    ))
}

/// Adds 1 to the element of `%c` that each of `%a` names, 1,024 a block, with acquiring atomics.
pub fn histogram(count: usize) -> Module {
    let vector = format!("tensor_view<{count}xf32, strides=[1]>");
    module(&format!(
        "%av = make_tensor_view %a : {vector}
         %ap = make_partition_view %av : partition_view<tile=[1024], {vector}>
         %x, %t = load_view_tko %ap, [%i], order=weak : tile<1024xf32>, token
         %bins = ftoi %x, signedness=signed, rounding=nearest_int_to_zero : tile<1024xi32>
         %c1 = reshape %c : tile<1xptr<f32>>
         %cs = broadcast %c1 : tile<1024xptr<f32>>
         %to = offset %cs, %bins : tile<1024xptr<f32>>
         %ones = constant elements=[1.0] : tile<1024xf32>
         %old, %u = atomic_rmw_tko %to, %ones, order=acq_rel, scope=device, mode=addf, token=%t : tile<1024xf32>, token"
    ))
}

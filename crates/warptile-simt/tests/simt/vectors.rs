//! Vectors give the same bits once they are split, with packed instructions and without.

use warptile_simt::{Lines, Module, Pass, Scalar, Type};

use crate::evaluate::{Thread, encode};

/// Every vector type of `element`.
fn vectors_of(element: Scalar) -> impl Iterator<Item = Type> {
    let lanes = [32, 64, 128].into_iter().map(move |bits| (bits / element.bits()) as u8);
    lanes.filter(|lanes| *lanes > 1).map(move |lanes| Type::Vector(element, lanes))
}

/// `body` makes `%r` from the vectors `%a` and `%b`. It is stored through a pointer to `stored`.
fn agrees(vector: Type, body: &str, stored: Scalar) {
    let element = vector.element().unwrap();
    let text = format!(
        "simt 2\nkernel k(%out: global<{stored}>, %p: global<{element}>, %q: global<{element}>, %c: bool) {{
           let %a: {vector} = load %p\nlet %b: {vector} = load %q\n{}\nstore %out, %r\n}}",
        body.replace(" / ", "\n")
    );
    let module = Module::parse("k.simt", &text).unwrap();
    let (mut rng, size) = (fastrand::Rng::with_seed(1), element.bits() as usize / 8);
    let mut number = || match element.is_integer() {
        true => rng.u128(..) | 1,
        false => encode(element, rng.f64() * 20.0 - 10.0),
    };
    let memory: Vec<u8> =
        (0..48 / size).flat_map(|_| number().to_le_bytes()[..size].to_vec()).collect();
    let result = |module: &Module| {
        let mut thread = Thread::new(&module.kernels()[0]);
        thread.memory = memory.clone();
        thread.run(&[0, 16, 32, 0]);
        thread.memory
    };
    for target in ["sm_80", "sm_90"].map(|name| name.parse().unwrap()) {
        let passes = [Pass::LOWERING, Pass::OPTIMIZATION].concat();
        assert_eq!(result(&module.after(&passes, target).unwrap()), result(&module), "{text}");
        assert_ne!(result(&module), memory, "{text}");
        warptile_ptx::check("k.ptx", module.ptx(target).unwrap().text()).unwrap();
        module.cuda(target, Lines::Comments).unwrap();
    }
}

#[test]
fn arithmetic_is_done_lane_by_lane() {
    use Scalar::{BF16, F16, F32, F64, I8, I64, U16, U32};
    let on_floats = ["sub %a, %b", "div %a, %b", "mul_add %a, %b, %a", "max %a, %b", "neg %a"];
    let on_integers = ["sub %a, %b", "div %a, %b", "xor %a, %b", "max %a, %b", "not %a"];
    for element in [F16, BF16, F32, F64, I8, U16, U32, I64] {
        let operations = if element.is_integer() { on_integers } else { on_floats };
        for vector in vectors_of(element) {
            for operation in operations.into_iter().chain(["select %c, %a, %b"]) {
                agrees(vector, &format!("let %r: {vector} = {operation}"), element);
            }
        }
    }
}

#[test]
fn lanes_keep_their_order_through_conversions_bitcasts_and_arrays() {
    use Scalar::{BF16, F16, F32, F64, U8, U16, U64};
    let vector = Type::Vector;
    agrees(vector(F32, 4), "let %r: bf16x4 = convert %a", BF16);
    agrees(vector(F16, 2), "let %r: f32x2 = convert %a", F32);
    agrees(vector(U8, 8), "let %r: u16x8 = convert %a", U16);
    agrees(vector(U8, 8), "let %r: u64 = bitcast %a", U64);
    agrees(vector(F64, 2), "let %r: u8x16 = bitcast %a", U8);
    agrees(vector(U16, 8), "let %w: b128 = bitcast %a / let %r: f64x2 = bitcast %w", F64);
    agrees(vector(U8, 16), "let %r: u8 = extract %a, 13_u32", U8);
    agrees(
        vector(F16, 4),
        "let %x: f16 = extract %a, 2_u32 / let %r: f16x2 = pack 0x3c00_f16, %x",
        F16,
    );
    agrees(vector(F16, 8), "let %r: f16x8 / set %r = %b", F16);
    agrees(vector(F16, 2), "let %r: f16x2 / ptx add.f16x2 %r, %a, %b;", F16);
    let array =
        "let %m: local<f16> = registers 8_u32, 16_u32 / store %m, %a / let %r: f16x4 = load %m";
    agrees(vector(F16, 8), array, F16);
}

#[test]
fn a_misused_vector_is_refused_at_its_line() {
    for (body, message) in [
        ("let %v: f32x3", "32, 64 or 128 bits"),
        ("let %v: f32x8", "32, 64 or 128 bits"),
        ("let %v: boolx32", "32, 64 or 128 bits"),
        ("let %v: f16x2 = load %p", "a pointer and its elements"),
        ("let %v: i32x2 = pack %n", "a number for each lane"),
        ("let %v: i32x2 / let %x: i32 = extract %v, 2_u32", "the constant number of a lane"),
        ("let %v: i32x2 / let %w: i32x4 = convert %v", "a vector for one of its length"),
        ("let %v: i32x2 / let %less: bool = lt %v, %v", "two numbers"),
        ("let %v: u32x2 = bitcast %p", "the result's width and memory space"),
        ("let %v: u32x2 / ptx not.b64 %v, %v;", "a vector of 32 bits"),
    ] {
        let faults = crate::kernel(body).expect_err(body);
        assert!(faults.to_string().contains(message), "{body}: {faults}");
        assert_eq!(faults.first().span().unwrap().line() as usize, 2 + body.split(" / ").count());
    }
}

//! What the check pass of ptxas accepts and our checker refuses.

use warptile_ptx::Form;

/// Why a line that ptxas lets through is refused all the same, given our message about it.
pub fn excuse(line: &str, ours: &str) -> Option<&'static str> {
    let opcode = line.split([' ', ';']).next().unwrap_or(line);
    if ours.contains("is not an instruction") {
        return of_spelling(opcode, ours);
    }
    if line == "membar.proxy.async;" {
        return Some("fails on 13.2 and 13.3: `membar.proxy.async` before ISA 9.4");
    }
    let name = ours.strip_prefix("operand `").and_then(|rest| rest.split('`').next());
    let (wanted, found) = ours.rsplit_once(", not ")?;
    let is_listed = |list: &str, item: &str| list.split(' ').any(|listed| listed == item);
    let applies = |(_, starts, names, expected, written): &&OperandLeniency| {
        starts_with_any(opcode, starts)
            && (names.is_empty() || name.is_some_and(|name| is_listed(names, name)))
            && wanted.contains(expected)
            && written.split('|').any(|written| found.contains(written))
    };
    OPERANDS.iter().find(applies).map(|(what, ..)| *what)
}

/// What it is; how the opcode starts; the operand's names; a part of what we ask for; and parts of
/// what was written. An empty text matches anything.
type OperandLeniency = (&'static str, &'static str, &'static str, &'static str, &'static str);

const ADDRESS: &str = "fails later: an address that code generation cannot take";
const PREDICATE: &str = "forbidden: a predicate as 32 bits, or 32 bits as a predicate";
const RESULT: &str = "forbidden: a destination that cannot take the result";
const COUNT: &str = "forbidden: a wrong number of operands or lanes, or no brackets";
const TYPE: &str = "forbidden: an operand of another type or out of range";

#[rustfmt::skip]
const OPERANDS: &[OperandLeniency] = &[
    (ADDRESS, "", "", "must be a 64-bit g", "32 register"),
    (ADDRESS, "", "", "address", ".s16 register"),
    (ADDRESS, "tcgen05.cp tcgen05.shift tcgen05.ld tcgen05.st", "", "tensor memory", ""),
    (ADDRESS, "st.", "a", "variable of a call", "register"),
    (ADDRESS, "st.bulk", "a", "", ".shared variable"),
    (PREDICATE, "", "", "must be a vector", "%pred_"),
    (PREDICATE, "mma wgmma movmatrix spcompress multimem cvt tcgen05.ld.red", "", ".b32", "%pred_"),
    (PREDICATE, "tcgen05.mma", "accumulate", ".pred", "32 register|floating"),
    (RESULT, "v tensormap.query tcgen05.ld.red", "d p extreme", "", "integer|floating"),
    (RESULT, "mbarrier.", "report", "", "integer"),
    (RESULT, "mbarrier.", "none", "`_`", "64 register"),
    (RESULT, "spcompress tcgen05.ld", "kept", "", "vector of"),
    (TYPE, "mov.", "a", "", "_}"),
    (RESULT, "setp", "p", "", "`_|_`"),
    (COUNT, "st.async suld sust tex tld4", "b c d at offset dx dy", "vector of", ""),
    (COUNT, "st.async suld sust", "b c d", "", "vector of"),
    (COUNT, "tex tld4", "texture", "", "["),
    (COUNT, "tex tld4", "depth", "", "32 register|integer"),
    (COUNT, "atom st.async red.async cvt tcgen05.mma fabric.wait", "", " operands", ""),
    (COUNT, "mbarrier.test_wait mbarrier.try_wait", "done", "the pair", ".pred register"),
    (COUNT, "cp.async.bulk cp.reduce fabric.", "dst src barrier", "in brackets", ".b32 register"),
    ("forbidden: an `.f16x2` register as another type", "", "", "", "%f16x2_"),
    (TYPE, "mma wmma.load", "a b r", ".u32", "%f32_"),
    (TYPE, "mma wgmma spcompress", "metadata a_scale b_scale descriptor", "", "floating"),
    (TYPE, "movmatrix", "a", "", "floating"),
    (TYPE, "mma.sp::ordered_metadata", "selector", "", "`2`|`3`"),
    (TYPE, "cp. applypriority fabric. fence.proxy tensormap.query", "map", "", "register"),
    (TYPE, "cp. applypriority", "base", "", "8 register|16 register"),
    (TYPE, "cp.async.bulk", "barrier", "", "8 register|16 register"),
    (TYPE, "fabric.", "sizes", "", "%u8_|%s8_|%s16_"),
    (TYPE, "fabric.try_pullred", "members", "", "32 register|`-1`"),
    (TYPE, "cvt.r", "a d", "a .b", "16 register|32 register|floating"),
    (TYPE, "multimem.st", "b", "", "register|integer|floating"),
    (TYPE, "tensormap.replace", "value", "", ".f32 register|floating"),
    (TYPE, "mbarrier.", "parity", "", "integer"),
];

/// How an opcode starts, and the modifiers that ptxas ignores on it. `a::` is any that starts so.
const IGNORED: &[(&str, &str)] = &[
    ("", "global_address rank box_dim global_dim global_stride element_stride elemtype fill_mode"),
    ("", "interleave_layout swizzle_mode swizzle_atomicity texref samplerref surfref pred b2"),
    ("", "finite infinite number notanumber normal subnormal"),
    ("", "b8x16 b6x16_p32 b4x16_p64 acc::f16 acc::f32"),
    ("applypriority.async.bulk.tensor", "tile::gather4"),
    ("cp.async.bulk cp.reduce multimem.cp", "cta cluster gpu sys"),
    ("cp.async.bulk.tensor", "bulk_group mbarrier::report::"),
    ("cp.async.bulk multimem.cp.async.bulk", "b128"),
    ("ld", "proxy::readonly"),
    ("ld cp.async.c", "L1::32B"),
    ("prefetch", "valid_addr L1::32B"),
    ("fence", "tensormap::generic async::generic async alias sync_restrict:: global shared::"),
    ("wmma", "v2 v4"),
    ("wgmma tcgen05", "row col"),
    ("tcgen05.mma", "scale_vec::1X"),
    ("tex tld4", "uni"),
    ("sust.p", "wb cg cs wt"),
    ("createpolicy.range.fabric", "global"),
    ("fma", "oob"),
    ("cvt", "ftz"),
    ("mma", "xor and tf32 bf16 bf16x2 b1 s2 u2 s4 u4 ue8m0 ue4m3"),
    ("mbarrier.check_layout", "cta cluster"),
    ("st.async", "global shared shared::cta gpu sys"),
];

/// How an opcode starts, modifiers that ptxas takes on it, and what the ISA has in their place.
/// An empty text is no modifier.
const MISTAKEN: &[(&str, &str, &str)] = &[
    ("testp", "", "finite"),
    ("wgmma", "", "aligned"),
    ("fabric.", "", "relaxed"),
    ("st.async", "", "mbarrier::complete_tx::bytes"),
    ("st.async", "", "release"),
    ("red.async", "relaxed", "release"),
    ("applypriority.async.bulk.tensor", "", "2d"),
    ("mma", "ue8m0 ue4m3 s4 u4 b1 tf32 bf16", "e4m3"),
    ("add sub mul", "", "rz"),
    ("mapa getctarank setmaxnreg", "s32", "u32"),
    ("mapa getctarank clmad", "s64", "u64"),
    ("multimem.red. red.async", "min max", "add"),
    ("fma", "rz rm rp", "rn"),
    ("wmma", "m16n16k8", "m16n16k16"),
    ("tex su", "4d 5d", "3d"),
    ("mma", "kind::mxf4 kind::mxf4nvf4 kind::mxf8f6f4", "kind::f8f6f4"),
];

/// A spelling is excused only if listed changes make it valid.
fn of_spelling(opcode: &str, ours: &str) -> Option<&'static str> {
    if ours.ends_with("32-bit generic addresses") {
        return Some(ADDRESS);
    }
    if ours.ends_with("takes only 32-bit types") {
        return Some("fails later: `.v8` of 8-bit or 16-bit values");
    }
    let is_valid = |opcode: &String| Form::find(opcode).is_ok();
    let without = |opcode: &str| -> Vec<String> {
        IGNORED.iter().flat_map(|(starts, written)| mended(opcode, starts, written, "")).collect()
    };
    let is_mistaken = |opcode: &str| {
        let mut changed = MISTAKEN.iter().flat_map(|(at, old, new)| mended(opcode, at, old, new));
        changed.any(|opcode| is_valid(&opcode))
    };
    let shorter = without(opcode);
    if shorter.iter().any(|opcode| is_valid(opcode) || without(opcode).iter().any(is_valid)) {
        return Some("forbidden: a modifier that means nothing to the instruction");
    }
    (is_mistaken(opcode) || shorter.iter().any(|opcode| is_mistaken(opcode)))
        .then_some("forbidden: a required modifier left out or mistaken")
}

/// The opcode with `meant` in the place of each of the `written` modifiers, or at its end.
fn mended(opcode: &str, starts: &str, written: &str, meant: &str) -> Vec<String> {
    let parts: Vec<&str> = opcode.split('.').chain([""]).collect();
    let is_written = |at: &usize| {
        let is =
            |word: &str| word == parts[*at] || word.ends_with("::") && parts[*at].starts_with(word);
        starts_with_any(opcode, starts) && written.split(' ').any(is)
    };
    let changed = (1..parts.len()).filter(is_written).map(|at| {
        let mut words = [&parts[..at], &[meant], &parts[at + 1..]].concat();
        words.retain(|word| !word.is_empty());
        words.join(".")
    });
    changed.collect()
}

/// Whether ptxas failed inside the code that it expands an instruction to, on a line that the ISA
/// allows: one with a narrow register as an address, a 64-bit constant as an `.f32`, or a
/// constant, an integer register or `_` as a lane.
pub fn is_fault_of_ptxas(line: &str, theirs: &str) -> bool {
    let is_odd = ["8_298", "16_298", "32_298, %u32", "0d3FF", "00}", "_}", "64_0}"]
        .iter()
        .any(|part| line.contains(part));
    is_odd
        && ["'mov'", "'_mma'", "required for instruction 'cvt'"]
            .iter()
            .any(|end| theirs.ends_with(end))
        && !starts_with_any(line, "mov. cvt.f")
}

fn starts_with_any(opcode: &str, starts: &str) -> bool {
    starts.split(' ').any(|start| opcode.starts_with(start))
}

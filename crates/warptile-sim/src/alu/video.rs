//! The video instructions, whose operands select parts of their registers.

use warptile_ptx::{Comparison, DataType, Form, Opcode, Operation};

use super::compare::holds;
use super::{Function, Int, function, mask};

/// A selector such as `b3210` or `h1`: the width of a part, and the parts from the last to the first.
fn parts(selector: &str) -> (u32, Vec<u32>) {
    let bits = if selector.starts_with('b') { 8 } else { 16 };
    (bits, selector.chars().rev().filter_map(|digit| digit.to_digit(10)).collect())
}

/// The function of a video instruction, given the selectors of its result and its two sources.
pub(crate) fn video(form: Form, selectors: [Option<&str>; 3]) -> Option<Function> {
    use Opcode::*;
    let types: Vec<Int> = form.each::<DataType>().map(Int::new).collect::<Option<_>>()?;
    let (test, clamps) = (form.get::<Comparison>(), form.has(".clamp"));
    let (opcode, count) = match form.opcode() {
        own @ (Vadd2 | Vsub2 | Vavrg2 | Vabsdiff2 | Vmin2 | Vmax2 | Vset2) => (own, 2),
        own @ (Vadd4 | Vsub4 | Vavrg4 | Vabsdiff4 | Vmin4 | Vmax4 | Vset4) => (own, 4),
        own @ (Vadd | Vsub | Vabsdiff | Vmin | Vmax | Vset | Vshl | Vshr) => (own, 1),
        _ => return None,
    };
    let shift = move |b: i128| if clamps { b.min(32) } else { b & 31 };
    let apply = move |a: i128, b: i128| match opcode {
        Vadd | Vadd2 | Vadd4 => a + b,
        Vsub | Vsub2 | Vsub4 => a - b,
        Vavrg2 | Vavrg4 => (a + b + i128::from(a + b >= 0)) >> 1,
        Vabsdiff | Vabsdiff2 | Vabsdiff4 => (a - b).abs(),
        Vmin | Vmin2 | Vmin4 => a.min(b),
        Vmax | Vmax2 | Vmax4 => a.max(b),
        Vshl => a << shift(b),
        Vshr => a >> shift(b),
        _ => test.is_some_and(|test| holds(test, Some(a.cmp(&b)))).into(),
    };
    // `vset` names no type for its result.
    let types = match types[..] {
        [left, right] => [Int { is_signed: false, ..left }, left, right],
        _ => [types[0], types[1], types[2]],
    };
    let selected = |nth: usize, first: u32| match selectors[nth].map(parts) {
        Some((bits, parts)) => (Int { bits, ..types[nth] }, parts),
        None => (Int { bits: 32 / count, ..types[nth] }, (first..first + count).collect()),
    };
    // The sources of a packed form pick from both registers, and `b` comes second.
    let second = if count > 1 { count } else { 0 };
    let ((result, written), left, right) = (selected(0, 0), selected(1, 0), selected(2, second));
    let (saturates, operation) = (form.has(".sat"), form.get::<Operation>());
    // A GPU does not give the ISA's results for these.
    let is_extreme = matches!(operation, Some(Operation::Min | Operation::Max));
    let is_misplaced = selectors[0].is_some_and(|part| opcode == Vset || part == "h1");
    if is_extreme || count == 1 && (saturates || is_misplaced) {
        return None;
    }
    Some(function(move |[a, b, c, ..]| {
        let both = b << 32 | a & mask(32);
        let (a, b) = if count > 1 { (both, both) } else { (a, b) };
        written.iter().fold(c, |c, part| {
            let lane = if count > 1 { *part as usize } else { 0 };
            let pick = |(int, parts): &(Int, Vec<u32>), from: u64| {
                int.value(from >> (parts[lane] * int.bits))
            };
            let value = apply(pick(&left, a), pick(&right, b));
            let value = if saturates { result.value(result.clamp(value)) } else { value };
            let field = mask(result.bits) << (part * result.bits);
            match operation {
                Some(_) => c.wrapping_add(value as u64),
                None => c & !field | (value as u64) << (part * result.bits) & field,
            }
        })
    }))
}

/// `vmad`, given the selectors of its result and two factors, and which of its sources are negated.
pub(crate) fn multiply_add(
    form: Form,
    selectors: [Option<&str>; 3],
    negated: [bool; 3],
) -> Option<Function> {
    let types: Vec<Int> = form.each::<DataType>().map(Int::new).collect::<Option<_>>()?;
    let [left, right] = [1, 2].map(|nth| {
        let (bits, parts) = selectors[nth].map_or((32, vec![0]), parts);
        (Int { bits, ..types[nth] }, parts[0] * bits)
    });
    let signs = [negated[0] != negated[1], negated[2]].map(|it| if it { -1 } else { 1 });
    let one = i128::from(form.has(".po"));
    // A GPU neither saturates nor shifts as the ISA says.
    if [".sat", ".shr7", ".shr15"].into_iter().any(|modifier| form.has(modifier)) {
        return None;
    }
    Some(function(move |[a, b, c, ..]| {
        let product = left.0.value(a >> left.1) * right.0.value(b >> right.1);
        (signs[0] * product + signs[1] * c as i128 + one) as u64
    }))
}

//! The PTX with which a kernel records its events.

use super::{ENDS, HEAD_ROWS};
use crate::Site;
use crate::abi::placeholder::block;

/// One kernel's recording code. Each field names a PTX register of the kernel's.
///
/// The code has no branch and no call, so `wgmma` stays asynchronous around it. It is right under
/// any divergence: the lanes that reach a site together record it once, with the first one's payload.
#[derive(Clone, Copy, Debug)]
pub struct Recorder<'a> {
    /// A `.b64`. Before [`entry`](Self::entry) it is the buffer's global address, and then the warp's.
    pub column: &'a str,
    /// Two `.b32`s that hold [`Shape::arguments`](super::Shape::arguments).
    pub shape: [&'a str; 2],
    /// A `.b32`. Before `entry` it is the shared address of a `u32` for each warp of the block, and
    /// then the warp's. With `None`, each event waits for an atomic operation in global memory.
    pub counter: Option<&'a str>,
}

const FIRST_LANE: &str = "
    .reg .b32 iket_lanes, iket_below; .reg .pred iket_first;
    activemask.b32 iket_lanes; mov.u32 iket_below, %lanemask_lt;
    and.b32 iket_below, iket_below, iket_lanes; setp.eq.u32 iket_first, iket_below, 0;
    .reg .b64 iket_time; mov.u64 iket_time, %globaltimer;";

fn statements(parts: &[&str]) -> String {
    let all = parts.iter().flat_map(|part| part.split(';')).map(str::trim);
    block(&all.filter(|statement| !statement.is_empty()).map(str::to_owned).collect::<Vec<_>>())
}

impl Recorder<'_> {
    /// What every thread runs first.
    pub fn entry(&self) -> String {
        let column = self.column;
        let flat = |into: &str, index: &str| {
            format!(
                "mov.u32 {into}, %{index}.z;
                 mov.u32 iket_n, %n{index}.y; mov.u32 iket_i, %{index}.y; mad.lo.u32 {into}, {into}, iket_n, iket_i;
                 mov.u32 iket_n, %n{index}.x; mov.u32 iket_i, %{index}.x; mad.lo.u32 {into}, {into}, iket_n, iket_i;"
            )
        };
        let count = |counter| {
            format!(
                "mad.lo.u32 {counter}, iket_warp, 4, {counter}; @iket_first st.shared.u32 [{counter}], 0"
            )
        };
        let place = format!(
            "mov.u32 iket_i, %ntid.y; mov.u32 iket_n, %ntid.z; mul.lo.u32 iket_n, iket_n, iket_i;
             mov.u32 iket_i, %ntid.x; mad.lo.u32 iket_n, iket_n, iket_i, 31; shr.u32 iket_n, iket_n, 5;
             mad.lo.u32 iket_i, iket_block, iket_n, iket_warp; mad.wide.u32 {column}, iket_i, 16, {column};
             .reg .b64 iket_at, iket_word; mov.b64 iket_word, 0;
             @iket_first st.global.v2.b64 [{column}], {{iket_word, iket_time}};
             mad.wide.u32 iket_at, {row_bytes}, 1, {column};
             mov.u32 iket_i, %smid; cvt.u64.u32 iket_word, iket_i;
             @iket_first st.global.v2.b64 [iket_at], {{iket_time, iket_word}}",
            row_bytes = self.shape[0],
        );
        statements(&[
            FIRST_LANE,
            ".reg .b32 iket_warp, iket_block, iket_n, iket_i",
            &flat("iket_warp", "tid"),
            "shr.u32 iket_warp, iket_warp, 5",
            &flat("iket_block", "ctaid"),
            &place,
            &self.counter.map(count).unwrap_or_default(),
            "bar.warp.sync iket_lanes",
        ])
    }

    /// What records one event.
    pub fn site(&self, site: Site<'_>) -> String {
        let Recorder { column, shape: [row_bytes, rows], counter } = self;
        // The count in global memory is exact. The one in shared memory is quick, and stops at the end.
        let (take_row, hold_count) = match counter {
            Some(counter) => (
                format!(
                    "@iket_first atom.shared.add.u32 iket_row, [{counter}], 1;
                     @iket_first red.global.add.u64 [{column}], 1"
                ),
                format!(
                    "setp.ge.and.u32 iket_fits, iket_row, {rows}, iket_first; @iket_fits st.shared.u32 [{counter}], {rows}"
                ),
            ),
            None => (
                format!(
                    "mov.b64 iket_at, 0; @iket_first atom.global.add.u64 iket_at, [{column}], 1;
                     min.u64 iket_at, iket_at, 0xf0000000; cvt.u32.u64 iket_row, iket_at"
                ),
                String::new(),
            ),
        };
        let value = match site.payload {
            Some((ty, operand)) if ty.register_bits() == 64 => {
                format!("mov.b64 {{iket_a, iket_b}}, {operand}")
            }
            Some((_, operand)) => format!("mov.b32 iket_a, {operand}; mov.b32 iket_b, 0"),
            None => "mov.b32 iket_a, 0; mov.b32 iket_b, 0".to_owned(),
        };
        let tag = site.id | if site.ends { ENDS } else { 0 };
        let store = format!(
            "mov.b64 {{iket_low, iket_high}}, iket_time; prmt.b32 iket_high, iket_high, {tag}, 0x5410;
             add.u32 iket_row, iket_row, {HEAD_ROWS}; setp.lt.and.u32 iket_fits, iket_row, {rows}, iket_first;
             mad.wide.u32 iket_at, iket_row, {row_bytes}, {column};
             @iket_fits st.global.v4.b32 [iket_at], {{iket_low, iket_high, iket_a, iket_b}}"
        );
        let registers = ".reg .b32 iket_row, iket_low, iket_high, iket_a, iket_b;
                         .reg .b64 iket_at; .reg .pred iket_fits; mov.b32 iket_row, 0";
        statements(&[FIRST_LANE, registers, &take_row, &value, &store, &hold_count])
    }

    /// What every thread runs last.
    pub fn exit(&self) -> String {
        let column = self.column;
        statements(&[
            FIRST_LANE,
            &format!("@iket_first red.global.max.u64 [{column}+8], iket_time"),
        ])
    }
}

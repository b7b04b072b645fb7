//! The PTX with which a kernel records its events.

use super::{ENDS, HEAD_ROWS};
use crate::Site;
use crate::abi::placeholder::block;

/// One kernel's recording code. Each field names PTX registers that are the recorder's alone.
///
/// The lanes that reach a site together record it once, with the first one's payload. If that is
/// lane 0, the event costs one store and waits for nothing. Otherwise it waits for an atomic
/// operation. The code makes no call and uses no shared memory, so `wgmma` and occupancy are spared.
#[derive(Clone, Copy, Debug)]
pub struct Recorder<'a> {
    /// A `.b64`. Before [`entry`](Self::entry) it is the buffer's global address, and then the warp's.
    pub column: &'a str,
    /// Two `.b32`s that hold [`Shape::arguments`](super::Shape::arguments).
    pub shape: [&'a str; 2],
    /// Two `.b32`s that `entry` sets: how many events lane 0 has kept, and the lanes below this one.
    pub state: [&'a str; 2],
}

const START: &str = "
    .reg .b32 iket_lanes, iket_i; .reg .b64 iket_time, iket_at, iket_word; .reg .pred iket_p;
    mov.u64 iket_time, %globaltimer; activemask.b32 iket_lanes;";

fn statements(code: &str) -> String {
    let all =
        START.split(';').chain(code.split(';')).map(str::trim).filter(|line| !line.is_empty());
    block(&all.map(str::to_owned).collect::<Vec<_>>())
}

/// Puts the number of a thread in its block, or of a block in the grid, in `into`.
fn flat(into: &str, index: &str) -> String {
    let fold = |axis| {
        format!(
            "mov.u32 iket_n, %n{index}.{axis}; mov.u32 iket_i, %{index}.{axis};
             mad.lo.u32 {into}, {into}, iket_n, iket_i;"
        )
    };
    format!("mov.u32 {into}, %{index}.z; {} {}", fold('y'), fold('x'))
}

impl Recorder<'_> {
    /// What every thread runs first.
    pub fn entry(&self) -> String {
        let Recorder { column, shape: [row_bytes, _], state: [kept, below] } = self;
        let (thread, block) = (flat("iket_warp", "tid"), flat("iket_block", "ctaid"));
        // The shuffle keeps the assembler from reading the slow special register again at each site.
        statements(&format!(
            ".reg .b32 iket_warp, iket_block, iket_n; {thread} {block}
             shr.u32 iket_warp, iket_warp, 5;
             mov.u32 iket_i, %ntid.y; mov.u32 iket_n, %ntid.z; mul.lo.u32 iket_n, iket_n, iket_i;
             mov.u32 iket_i, %ntid.x; mad.lo.u32 iket_n, iket_n, iket_i, 31; shr.u32 iket_n, iket_n, 5;
             mad.lo.u32 iket_i, iket_block, iket_n, iket_warp; mad.wide.u32 {column}, iket_i, 16, {column};

             mov.u32 {below}, %lanemask_lt; shfl.sync.bfly.b32 {below}, {below}, 0, 31, iket_lanes;
             setp.eq.u32 iket_p, {below}, 0; selp.b32 {kept}, 0, -1, iket_p;

             mov.u32 iket_i, %smid; mov.b32 iket_n, 0; mov.b64 iket_word, 0;
             @iket_p st.global.v4.b32 [{column}], {{iket_n, iket_n, iket_n, iket_i}};
             mad.wide.u32 iket_at, {row_bytes}, 1, {column};
             @iket_p st.global.v2.b64 [iket_at], {{iket_word, iket_time}};
             mad.wide.u32 iket_at, {row_bytes}, 2, {column};
             @iket_p st.global.v2.b64 [iket_at], {{iket_time, iket_word}};
             bar.warp.sync iket_lanes"
        ))
    }

    /// What records one event.
    pub fn site(&self, site: Site<'_>) -> String {
        let Recorder { column, shape: [row_bytes, capacity], state: [kept, below] } = self;
        let value = match site.payload {
            Some((ty, operand)) if ty.register_bits() == 64 => {
                format!("mov.b64 {{iket_a, iket_b}}, {operand}")
            }
            Some((_, operand)) => format!("mov.b32 iket_a, {operand}; mov.b32 iket_b, 0"),
            None => "mov.b32 iket_a, 0; mov.b32 iket_b, 0".to_owned(),
        };
        let tag = site.id | if site.ends { ENDS } else { 0 };
        let store = format!(
            "mad.wide.u32 iket_at, iket_i, {row_bytes}, {column};
             @iket_p st.global.v4.b32 [iket_at], {{iket_low, iket_high, iket_a, iket_b}}"
        );
        // Only a first lane that has stored nothing gets past the branch.
        statements(&format!(
            ".reg .b32 iket_low, iket_high, iket_a, iket_b; {value};
             mov.b64 {{iket_low, iket_high}}, iket_time; prmt.b32 iket_high, iket_high, {tag}, 0x5410;
             setp.lt.u32 iket_p, {kept}, {capacity}; add.u32 iket_i, {kept}, {HEAD_ROWS}; {store};
             @iket_p add.u32 {kept}, {kept}, 1;
             and.b32 iket_lanes, iket_lanes, {below}; setp.ne.or.u32 iket_p, iket_lanes, 0, iket_p;
             @iket_p bra iket_done;

             setp.eq.u32 iket_p, {below}, 0; mad.wide.u32 iket_at, {row_bytes}, 1, {column};
             @iket_p red.global.add.u64 [iket_at], 1; @iket_p bra iket_done;

             atom.global.add.u64 iket_word, [{column}], 1;
             cvt.u64.u32 iket_at, {capacity}; setp.lt.u64 iket_p, iket_word, iket_at;
             cvt.u32.u64 iket_i, iket_word; add.u32 iket_i, iket_i, {capacity};
             add.u32 iket_i, iket_i, {HEAD_ROWS}; {store};
             iket_done: mov.b32 iket_i, 0"
        ))
    }

    /// What every thread runs last.
    pub fn exit(&self) -> String {
        let Recorder { column, shape: [row_bytes, _], state: [kept, below] } = self;
        statements(&format!(
            "setp.eq.u32 iket_p, {below}, 0; @iket_p st.global.u32 [{column}+8], {kept};
             and.b32 iket_lanes, iket_lanes, {below}; setp.eq.u32 iket_p, iket_lanes, 0;
             mad.wide.u32 iket_at, {row_bytes}, 1, {column};
             @iket_p red.global.max.u64 [iket_at+8], iket_time"
        ))
    }
}

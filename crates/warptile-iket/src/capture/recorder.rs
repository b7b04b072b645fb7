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
    /// A `.b64` and a `.b32` that `entry` sets: lane 0's count of events, and the lanes below this one.
    pub state: [&'a str; 2],
}

/// The count of a lane other than 0, which is always past the capacity.
const NO_ROOM: u64 = 1 << 62;

const START: &str = "
    .reg .b32 iket_lanes, iket_i; .reg .b64 iket_time, iket_at, iket_word; .reg .pred iket_p;
    mov.u64 iket_time, %globaltimer;";

fn statements(code: &str) -> String {
    block(&format!("{START}{code}"))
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
        let Recorder { column, shape: [row_bytes, _], state: [count, below] } = self;
        let (thread, block) = (flat("iket_warp", "tid"), flat("iket_block", "ctaid"));
        // The shuffle keeps the assembler from reading the slow special register again at each site.
        statements(&format!(
            ".reg .b32 iket_warp, iket_block, iket_n; {thread} {block}
             shr.u32 iket_warp, iket_warp, 5; activemask.b32 iket_lanes;
             mov.u32 iket_i, %ntid.y; mov.u32 iket_n, %ntid.z; mul.lo.u32 iket_n, iket_n, iket_i;
             mov.u32 iket_i, %ntid.x; mad.lo.u32 iket_n, iket_n, iket_i, 31; shr.u32 iket_n, iket_n, 5;
             mad.lo.u32 iket_i, iket_block, iket_n, iket_warp; mad.wide.u32 {column}, iket_i, 16, {column};

             mov.u32 {below}, %lanemask_lt; shfl.sync.bfly.b32 {below}, {below}, 0, 31, iket_lanes;
             setp.eq.u32 iket_p, {below}, 0; selp.b64 {count}, 0, {NO_ROOM}, iket_p;

             mov.b64 iket_word, 0; @iket_p st.global.v2.b64 [{column}], {{iket_word, iket_word}};
             mad.wide.u32 iket_at, {row_bytes}, 1, {column};
             @iket_p st.global.v2.b64 [iket_at], {{iket_time, iket_time}};
             mad.wide.u32 iket_at, {row_bytes}, 2, {column};
             mov.u32 iket_i, %smid; @iket_p st.global.u32 [iket_at], iket_i;
             bar.warp.sync iket_lanes"
        ))
    }

    /// What records one event, however the warp has diverged.
    pub fn site(&self, site: Site<'_>) -> String {
        let Recorder { column, shape: [_, capacity], state: [_, below] } = self;
        let (lane_0, store) = (self.in_lane_0(site), self.store());
        statements(&format!(
            "{lane_0};
             activemask.b32 iket_lanes; and.b32 iket_lanes, iket_lanes, {below};
             setp.eq.u32 iket_p, {below}, 0; setp.ne.or.u32 iket_p, iket_lanes, 0, iket_p;
             @iket_p bra iket_done;
             atom.global.add.u64 iket_word, [{column}], 1; setp.lt.u64 iket_p, iket_word, iket_room;
             cvt.u32.u64 iket_i, iket_word; add.u32 iket_i, iket_i, {capacity}; {store};
             iket_done: mov.b32 iket_i, 0"
        ))
    }

    /// The same with no branch, for a site that lane 0 reaches whenever any lane does.
    pub fn uniform_site(&self, site: Site<'_>) -> String {
        statements(&self.in_lane_0(site))
    }

    fn in_lane_0(&self, site: Site<'_>) -> String {
        let Recorder { shape: [_, capacity], state: [count, _], .. } = self;
        let value = match site.payload {
            Some((ty, operand)) if ty.register_bits() == 64 => {
                format!("mov.b64 {{iket_a, iket_b}}, {operand}")
            }
            Some((_, operand)) => format!("mov.b32 iket_a, {operand}; mov.b32 iket_b, 0"),
            None => "mov.b32 iket_a, 0; mov.b32 iket_b, 0".to_owned(),
        };
        let (tag, store) = (site.id | if site.ends { ENDS } else { 0 }, self.store());
        format!(
            ".reg .b32 iket_low, iket_high, iket_a, iket_b; .reg .b64 iket_room; {value};
             mov.b64 {{iket_low, iket_high}}, iket_time; prmt.b32 iket_high, iket_high, {tag}, 0x5410;
             cvt.u64.u32 iket_room, {capacity}; setp.lt.u64 iket_p, {count}, iket_room;
             cvt.u32.u64 iket_i, {count}; {store}; add.u64 {count}, {count}, 1"
        )
    }

    /// Stores the record as the column's number `iket_i`, if `iket_p` holds.
    fn store(&self) -> String {
        let Recorder { column, shape: [row_bytes, _], .. } = self;
        // A wide multiplication holds up the tensor cores: here it would cost a GEMM a tenth.
        format!(
            "add.u32 iket_i, iket_i, {HEAD_ROWS}; mul.lo.u32 iket_i, iket_i, {row_bytes};
             cvt.u64.u32 iket_at, iket_i; add.u64 iket_at, iket_at, {column};
             @iket_p st.global.v4.b32 [iket_at], {{iket_low, iket_high, iket_a, iket_b}}"
        )
    }

    /// What every thread runs last.
    pub fn exit(&self) -> String {
        let Recorder { column, shape: [row_bytes, _], state: [count, below] } = self;
        statements(&format!(
            "setp.eq.u32 iket_p, {below}, 0; @iket_p st.global.u64 [{column}+8], {count};
             activemask.b32 iket_lanes; and.b32 iket_lanes, iket_lanes, {below};
             setp.eq.u32 iket_p, iket_lanes, 0; mad.wide.u32 iket_at, {row_bytes}, 1, {column};
             @iket_p red.global.max.u64 [iket_at+8], iket_time"
        ))
    }
}

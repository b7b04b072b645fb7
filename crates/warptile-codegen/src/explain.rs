//! What was chosen for a kernel, and why a faster way was refused.

use std::fmt;

use warptile_target::Span;

/// What keeps an access from a faster way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what the variant is")]
pub enum Obstacle {
    #[error("its rows are not known to be dense and to start at multiples of 16 bytes")]
    Misaligned,
    #[error("TMA needs sm_90 or later, and warptile's own launch")]
    NoTensorMaps,
    #[error("TMA needs a box of a view, of up to five axes")]
    NotABox,
    #[error("asynchronous copies pad only with zeros")]
    Padding,
    #[error("TMA needs a view whose address, sizes and strides are arguments or constants")]
    ComputedView,
    #[error("TMA needs sizes and strides that are known to fit in 31 bits")]
    WideView,
    #[error("it is ordered with a write, so it cannot run ahead")]
    Ordered,
    #[error("its address depends on a product or a reduction, so it cannot run ahead")]
    DependsOnResults,
    #[error("its value decides what the next trip loads, so it cannot run ahead")]
    DependsOnItself,
    #[error("a jump lies between it and its last use, so it cannot run ahead")]
    EarlyExit,
}

/// How something is done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the text of each says what the variant and its fields are")]
pub enum Choice {
    Block { warps: u32, producers: u32, shared_bytes: u32 },
    Residency { blocks: u32, is_persistent: bool },
    LongestFirst,
    Turns,
    Rotated,
    Ring { stages: u32, bytes: u32 },
    Tma,
    Async { bytes: u32 },
    Direct { bytes: u32, runs_ahead: bool },
    Wgmma { columns: u32, is_left_shared: bool },
    Mma,
    Fma,
    Exchange { bytes: u32 },
    Strips { count: u32 },
}

/// One choice, at its place in the source.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Remark {
    /// The operation, loop or kernel that it is about.
    pub span: Option<Span>,
    /// What was chosen.
    pub choice: Choice,
    /// Why a faster way was refused.
    pub obstacle: Option<Obstacle>,
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count: u32| if count == 1 { "" } else { "s" };
        match *self {
            Choice::Block { warps, producers: 0, shared_bytes } => {
                write!(f, "a block has {warps} warps and {shared_bytes} bytes of shared memory")
            }
            Choice::Block { warps, producers, shared_bytes } => write!(
                f,
                "a block has {warps} warps that compute, {producers} that load, and {shared_bytes} bytes of shared memory"
            ),
            Choice::Residency { blocks, is_persistent } => {
                let stay = if is_persistent { " at a time, for tile after tile" } else { "" };
                write!(f, "a multiprocessor holds {blocks} block{}{stay}", plural(blocks))
            }
            Choice::LongestFirst => write!(f, "the tiles with the longest loops start first"),
            Choice::Turns => write!(f, "two warpgroups take turns on the tensor cores"),
            Choice::Rotated => write!(f, "it runs during the next trip's arithmetic"),
            Choice::Ring { stages, bytes } => {
                write!(f, "loads run ahead into {stages} buffer{} of {bytes} bytes", plural(stages))
            }
            Choice::Tma => write!(f, "copied by TMA"),
            Choice::Async { bytes } => write!(f, "copied by cp.async, {bytes} bytes at a time"),
            Choice::Direct { bytes, runs_ahead } => {
                let whose = if runs_ahead { "the loading warps' " } else { "" };
                write!(f, "accessed through {whose}registers, {bytes} bytes at a time")
            }
            Choice::Wgmma { columns, is_left_shared } => {
                let place = if is_left_shared { "shared memory" } else { "registers" };
                write!(
                    f,
                    "multiplied by wgmma of {columns} columns, with its left factor in {place}"
                )
            }
            Choice::Mma => write!(f, "multiplied by mma.sync"),
            Choice::Fma => {
                write!(f, "multiplied without tensor cores, which lack this type or depth")
            }
            Choice::Strips { count } => {
                write!(f, "its tile is too large to hold, so it loops over {count} strips")
            }
            Choice::Exchange { bytes } => {
                write!(f, "{bytes} bytes change threads through shared memory")
            }
        }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(span) = &self.span {
            write!(f, "{}:{}:{}: ", span.file(), span.line(), span.column())?;
        }
        write!(f, "{}", self.choice)?;
        self.obstacle.map_or(Ok(()), |obstacle| write!(f, " ({obstacle})"))
    }
}

/// Its name, and then a line for each remark.
impl fmt::Display for crate::Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel `{}`", self.name)?;
        self.remarks.iter().try_for_each(|remark| write!(f, "\n  {remark}"))
    }
}

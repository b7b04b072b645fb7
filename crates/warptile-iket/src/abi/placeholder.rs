//! The instructions that `run-iket` finds in machine code and patches.

use warptile_target::Arch;

use super::schema::POP;
use crate::{Declaration, Error, Mode, PayloadType, Schema};

/// One place in a kernel where an event happens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site<'a> {
    pub(crate) id: u32,
    pub(crate) ends: bool,
    pub(crate) payload: Option<(PayloadType, &'a str)>,
}

impl Site<'_> {
    /// The end of the warp's latest pushed range.
    pub const POP: Site<'static> = Site { id: POP, ends: true, payload: None };

    /// The ID that it records.
    pub fn id(self) -> u32 {
        self.id
    }

    /// The end of the token range that this site would start.
    pub fn ending(self) -> Self {
        Site { ends: true, ..self }
    }
}

impl Declaration {
    /// A mark of this event, or the start of its range.
    ///
    /// If it has a payload, `operand` is the PTX register or constant that holds it, of
    /// [`register_bits`](PayloadType::register_bits) bits. Otherwise `operand` is not used.
    pub fn site<'a>(&self, operand: &'a str) -> Site<'a> {
        Site { id: self.id, ends: false, payload: self.payload.map(|ty| (ty, operand)) }
    }
}

impl Mode {
    /// Where in a block's shared window a placeholder writes, or why `arch` has none.
    pub fn dummy_offset(arch: Arch) -> Result<u32, Error> {
        match arch.number() {
            ..90 => Err(Error::Architecture { selected: arch }),
            90..100 => Ok(0x3F0),
            _ => Ok(0x20),
        }
    }
}

impl Schema {
    /// PTX to put before each placeholder that is under a condition, if this mode needs any.
    ///
    /// ptxas turns a short branch into predicated instructions. In ExtendedNativeDump, run-iket 4.6.0
    /// then loses the event after each one that was passed over. A loop keeps the branch a branch.
    pub fn predication_guard(&self) -> Option<String> {
        let code =
            ".reg .b32 iket_clock; .reg .pred iket_p; iket_again: mov.u32 iket_clock, %clock;
                    setp.eq.u32 iket_p, iket_clock, 0; @iket_p bra iket_again";
        (self.mode == Mode::Extended).then(|| block(code))
    }

    /// The official placeholder for `site`, as one block of PTX. It needs PTX ISA 8.0.
    ///
    /// Unless `run-iket` patches it, it records nothing and touches no memory of the kernel's.
    pub fn placeholder(&self, arch: Arch, site: Site<'_>) -> Result<String, Error> {
        let (Site { id, payload, .. }, offset) = (site, Mode::dummy_offset(arch)?);
        let mut code = ".reg .b32 iket_at, iket_time".to_owned();
        let mut add = |lines: &str| code = format!("{code}; {lines}");
        if payload.is_some() {
            add(".reg .b32 iket_lanes; .reg .pred iket_first");
            add("activemask.b32 iket_lanes; elect.sync _|iket_first, iket_lanes");
        }
        add("mov.b32 iket_at, %cluster_ctarank; mov.u32 iket_time, %globaltimer_lo");
        if self.mode == Mode::Native {
            add(&format!("or.b32 iket_time, iket_time, {id}"));
        }
        add(&format!("mad.lo.u32 iket_at, iket_at, 0x1000000, {offset:#x}"));
        let guard = if payload.is_some() { "@iket_first " } else { "" };
        if let Some((ty, operand)) = payload {
            let bits = ty.register_bits();
            add(&format!(".reg .b{bits} iket_value; mov.b{bits} iket_value, {operand}"));
        }
        if self.mode == Mode::Native {
            add(&format!("{guard}st.weak.shared.u32 [iket_at], iket_time"));
        } else {
            add(".reg .b32 iket_id; .reg .b64 iket_head");
            add(&format!("mov.b32 iket_id, {id}; mov.b64 iket_head, {{iket_time, iket_id}}"));
            add(&format!("{guard}st.weak.shared.u64 [iket_at], iket_head"));
        }
        if let Some((ty, _)) = payload {
            let (bits, at) = (ty.register_bits(), self.mode.payload_offset(ty));
            add(&format!("{guard}st.weak.shared.b{bits} [iket_at+{at}], iket_value"));
        }
        add(&format!("pmevent.mask {id}"));
        Ok(block(&code))
    }
}

/// The statements of `code`, a line each, in a scope of their own.
pub(crate) fn block(code: &str) -> String {
    let mut out = "{\n".to_owned();
    for statement in code.split(';').map(str::trim).filter(|statement| !statement.is_empty()) {
        out += &format!("    {statement};\n");
    }
    out + "}"
}

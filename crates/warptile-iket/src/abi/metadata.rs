//! The arrays that describe a module's events, both ways. Their fields are little-endian words.

use super::number;
use crate::{Declaration, Error, Kind, MAX_NAME_BYTES, Mode, PayloadType, Schema};

const INFO: &str = "__iket_meta_info";
const EVENT: &str = "__iket_evt_decl_";
const RANGE: &str = "__iket_range_decl_";

const INFO_BYTES: u32 = 48;
const EVENT_BYTES: u32 = 60;
const RANGE_BYTES: u32 = 72;

const VERSION: [u32; 2] = [0, 5];
const MAGIC: u32 = 0xBABE_F19D;
const BASIC_AND_PAYLOADS: u32 = 3;
const WITHIN_A_WARP: u32 = 0;
const AUTOMATIC_COLOUR: u32 = u32::MAX;

/// Each mode's method, and its highest ID.
const MODES: [(Mode, u32, u32); 2] = [(Mode::Native, 3, 31), (Mode::Extended, 5, 4095)];

/// Each kind's position in its range, and that range's type and pairing.
const KINDS: [(Kind, u32, [u32; 2]); 3] =
    [(Kind::Mark, 0, [0, 0]), (Kind::Token, 4, [1, 1]), (Kind::Stack, 1, [2, 0])];

/// A variable of the module, in global memory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Global {
    /// Its name, which has only ASCII letters, digits and `_`.
    pub symbol: String,
    /// Its contents.
    pub bytes: Vec<u8>,
}

impl Global {
    /// `size`, `words`, the name with its length if there is one, and then zeros.
    fn new(symbol: String, size: u32, words: &[u32], name: &str) -> Global {
        let mut bytes = Vec::new();
        for word in [&[size], words, &[name.len() as u32]].concat() {
            bytes.extend_from_slice(&word.to_le_bytes());
        }
        bytes.extend_from_slice(name.as_bytes());
        bytes.resize(size as usize, 0);
        Global { symbol, bytes }
    }

    fn definition(&self) -> String {
        let values: Vec<String> = self.bytes.iter().map(u8::to_string).collect();
        format!("{}[{}] = {{{}}};\n", self.symbol, values.len(), values.join(","))
    }
}

impl Schema {
    /// The metadata. A module that has sites needs all of it, once.
    pub fn globals(&self) -> Vec<Global> {
        let (_, method, highest) = MODES[self.mode as usize];
        let ([major, minor], capacity) = (VERSION, MAX_NAME_BYTES as u32);
        let info = [major, minor, highest, capacity, EVENT_BYTES, MAGIC, 0, BASIC_AND_PAYLOADS];
        let mut all = vec![Global::new(INFO.to_owned(), INFO_BYTES, &info, "")];
        for Declaration { id, name, kind, payload, range_id } in &self.events {
            let plain = |byte: u8| if byte.is_ascii_alphanumeric() { byte.into() } else { '_' };
            let stem: String = name.bytes().map(plain).collect();
            // NVIDIA's parser looks for its own names anywhere in a symbol.
            let stem = stem.replace("iket_", "IKET_");
            let (_, position, [ty, pairing]) = KINDS[*kind as usize];
            let words = [*id, method, payload.map_or(0, PayloadType::code), position, *range_id];
            all.push(Global::new(format!("{EVENT}{stem}_{id}_attrs"), EVENT_BYTES, &words, name));
            if *kind != Kind::Mark {
                let symbol = format!("{RANGE}{stem}_{range_id}_attrs");
                let words = [WITHIN_A_WARP, *range_id, AUTOMATIC_COLOUR, ty, pairing, 0, 0];
                all.push(Global::new(symbol, RANGE_BYTES, &words, name));
            }
        }
        all
    }

    /// The metadata as PTX, for the top level of a module.
    pub fn ptx(&self) -> String {
        self.defined(".visible .global .align 1 .b8 ")
    }

    /// The metadata as CUDA C++, for the top level of a file.
    pub fn cuda(&self) -> String {
        format!(
            "extern \"C\" {{\n{}}}\n",
            self.defined("__device__ __attribute__((used)) unsigned char ")
        )
    }

    fn defined(&self, prefix: &str) -> String {
        self.globals().iter().map(|global| format!("{prefix}{}", global.definition())).collect()
    }

    /// The schema that a module's variables describe, if they describe one.
    pub(crate) fn read(globals: &[(&str, &[u8])]) -> Result<Option<Schema>, Error> {
        let fault = |symbol: &str, reason| Error::Metadata { symbol: symbol.to_owned(), reason };
        let declared: Vec<_> = globals.iter().filter(|(name, _)| name.starts_with(EVENT)).collect();
        let Some((_, info)) = globals.iter().find(|(symbol, _)| *symbol == INFO) else {
            let orphan = |(symbol, _): &&(&str, _)| fault(symbol, format!("there is no `{INFO}`"));
            return declared.first().map(orphan).map_or(Ok(None), Err);
        };
        let mode = read_mode(info).map_err(|reason| fault(INFO, reason))?;
        let mut by_id = vec![None; *mode.ids().end() as usize + 1];
        for (symbol, bytes) in declared {
            let event = read_event(bytes, mode).map_err(|reason| fault(symbol, reason))?;
            if let Some(other) = by_id[event.id as usize].replace(event) {
                return Err(fault(symbol, format!("{:?} has ID {} too", other.name, other.id)));
            }
        }
        Ok(Some(Schema { mode, events: by_id.into_iter().flatten().collect() }))
    }
}

fn words<const N: usize>(bytes: &[u8], size: u32) -> Result<[u32; N], String> {
    match bytes.len() >= size as usize {
        true => Ok(std::array::from_fn(|at| number(bytes, at * 4, 4).unwrap_or(0) as u32)),
        false => Err(format!("it has {} bytes, not {size}", bytes.len())),
    }
}

fn read_mode(bytes: &[u8]) -> Result<Mode, String> {
    let [_, major, minor, highest, _, _, magic] = words(bytes, INFO_BYTES)?;
    if magic != MAGIC {
        return Err(format!("its magic number is {magic:#x}, not {MAGIC:#x}"));
    }
    if major != VERSION[0] {
        return Err(format!("its version is {major}.{minor}, and only 0.x is known"));
    }
    Ok(if highest <= MODES[0].2 { Mode::Native } else { Mode::Extended })
}

fn read_event(bytes: &[u8], mode: Mode) -> Result<Declaration, String> {
    let [_, id, method, payload, position, range_id, length] = words(bytes, EVENT_BYTES)?;
    if method != MODES[mode as usize].1 || !mode.ids().contains(&id) {
        return Err(format!("ID {id} with method {method} is not an event of {mode}"));
    }
    let kind = KINDS.iter().find(|(_, known, _)| *known == position);
    let kind = kind.ok_or_else(|| format!("position {position} is not known"))?.0;
    let unknown = || format!("payload type {payload} is not known");
    let payload = (payload != 0).then(|| PayloadType::from_code(payload).ok_or_else(unknown));
    // Some producers keep the rest of a longer name elsewhere.
    let name =
        &bytes[EVENT_BYTES as usize - MAX_NAME_BYTES..][..MAX_NAME_BYTES.min(length as usize)];
    let name = String::from_utf8_lossy(name).into_owned();
    Ok(Declaration { id, name, kind, payload: payload.transpose()?, range_id })
}

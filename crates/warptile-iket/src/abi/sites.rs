//! Finding placeholders in machine code, as NVIDIA's parser was seen to: a read of the timer, a
//! store to shared memory, and a `PMTRIG`. Tests hold the two against each other.

/// The low 12 bits of an instruction.
const PMTRIG: u128 = 0x801;
const CS2R: u128 = 0x805;
const LOP3_WITH_CONSTANT: u128 = 0x812;
const TO_UNIFORM_REGISTER: [u128; 2] = [0x9c3, 0x8cb];
const STS: [u128; 2] = [0x388, 0x988];

/// The number of the special register `%globaltimer_lo`.
const TIMER: u8 = 0x52;

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Idle,
    /// Any store will do.
    TimeIsUniform,
    /// The store must be of this register. The parser follows no move.
    TimeIn(u8),
    Stored,
}

/// The ID of each `PMTRIG` in a function, and whether the rest of a placeholder comes before it.
pub(super) fn triggers(code: &[u8]) -> Vec<(u32, bool)> {
    let (mut found, mut progress) = (Vec::new(), Progress::Idle);
    for bytes in code.as_chunks::<16>().0 {
        let word = u128::from_le_bytes(*bytes);
        let (opcode, [_, _, result, first, second, ..]) = (word & 0xfff, *bytes);
        let reads_timer = bytes[9] == TIMER;
        progress = match progress {
            _ if opcode == CS2R && reads_timer => Progress::TimeIn(result),
            _ if TO_UNIFORM_REGISTER.contains(&opcode) && reads_timer => Progress::TimeIsUniform,
            _ if opcode == PMTRIG => {
                found.push(((word >> 32) as u16 as u32, progress == Progress::Stored));
                Progress::Idle
            }
            Progress::TimeIn(time) if opcode == LOP3_WITH_CONSTANT && first == time => {
                Progress::TimeIn(result)
            }
            Progress::TimeIn(time) if STS.contains(&opcode) && second == time => Progress::Stored,
            Progress::TimeIsUniform if STS.contains(&opcode) => Progress::Stored,
            _ => progress,
        };
    }
    found
}

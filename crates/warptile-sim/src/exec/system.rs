//! The functions that the driver provides: `vprintf`, `__assertfail`, `malloc` and `free`.

use fish_printf::{Arg, printf_c_locale};
use warptile_ptx::Space;

use super::control::Argument;
use super::{Core, Outcome};
use crate::FailureKind;
use crate::memory::{Contents, Region, variable_address, word};
use crate::program::{Body, Slot};
use crate::warp::lanes;

/// The most digits in a width or a precision.
const MAX_DIGITS: usize = 4;
/// The size of a GPU's heap, unless the host raises it.
const HEAP_BYTES: u64 = 8 << 20;

impl Core<'_, '_> {
    pub(super) fn call_system(
        &mut self,
        body: &Body,
        callers: u32,
        args: &[Argument],
        results: &[Slot],
    ) -> Outcome {
        let mut returned = Argument::default();
        for lane in lanes(callers) {
            let arg = |nth: usize| args.get(nth).map_or(0, |arg| word(&arg[lane]));
            let kind = match body {
                Body::Missing(name) => FailureKind::Unsupported {
                    what: format!("a call of `{name}`, which the module does not define"),
                },
                Body::AssertFail => FailureKind::Assertion { message: self.text(lane, arg(0))? },
                Body::Malloc => {
                    returned[lane] = self.allocate(arg(0)).to_le_bytes().to_vec();
                    continue;
                }
                Body::Free => {
                    self.free(lane, arg(0))?;
                    continue;
                }
                _ => {
                    returned[lane] = self.print(lane, arg(0), arg(1))?.to_le_bytes().to_vec();
                    continue;
                }
            };
            return Err(self.fail_in(lane, kind));
        }
        results.iter().for_each(|slot| self.write_slot(self.split.frame, slot, callers, &returned));
        Ok(())
    }

    /// The address of `bytes` in a region of their own, or null if the heap is full.
    fn allocate(&mut self, bytes: u64) -> u64 {
        let global = &mut self.machine.global;
        if bytes > HEAP_BYTES - global.heap_bytes {
            return 0;
        }
        global.heap_bytes += bytes;
        self.machine.taken += size_of::<Region<'_>>() as u64;
        let name = "memory from `malloc`".to_owned();
        global.regions.push(Region::new(name, Contents::Heap(vec![0; bytes as usize])));
        variable_address(global.regions.len() - 1 - global.buffers)
    }

    fn free(&mut self, lane: usize, address: u64) -> Outcome {
        let global = &mut self.machine.global;
        if let Some((number, 0)) = global.find(address)
            && let Region { contents: Contents::Heap(bytes), shadow, .. } = &global.regions[number]
        {
            global.heap_bytes -= bytes.len() as u64;
            self.machine.taken -= shadow.taken;
            global.regions[number] =
                Region::new("freed memory".to_owned(), Contents::ReadOnly(&[]));
            return Ok(());
        }
        self.require(
            lane,
            address == 0,
            "`free` is given what `malloc` did not give, or is given it twice",
        )
    }

    fn number(&self, lane: usize, address: u64, bytes: usize) -> Outcome<u64> {
        Ok(word(self.bytes(self.locate(lane, Space::Generic, address, bytes, 1)?, bytes)))
    }

    /// The C string at a generic address.
    fn text(&self, lane: usize, address: u64) -> Outcome<String> {
        let bytes = (address..).map(|address| self.number(lane, address, 1).map(|byte| byte as u8));
        let bytes: Vec<u8> =
            bytes.take_while(|byte| !matches!(byte, Ok(0))).collect::<Outcome<_>>()?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Prints `format` with the values at `next`, and gives how many it took.
    fn print(&mut self, lane: usize, format: u64, mut next: u64) -> Outcome<u32> {
        let (format, mut text, mut count) = (self.text(lane, format)?, String::new(), 0);
        let mut rest = format.as_str();
        while let Some((start, length)) = rest
            .find('%')
            .and_then(|at| Some((at, rest[at + 1..].find(|c| "diuoxXeEfFgGaAcsp%".contains(c))?)))
        {
            let conversion = &rest[start..start + length + 2];
            text += &rest[..start];
            rest = &rest[start + conversion.len()..];
            let letter = conversion.as_bytes()[length + 1];
            if letter == b'%' {
                text.push('%');
                continue;
            }
            let bytes =
                if b"diuoxXc".contains(&letter) && !conversion.contains(['l', 'z', 'j', 't']) {
                    4
                } else {
                    8
                };
            next = next.next_multiple_of(bytes);
            let bits = self.number(lane, next, bytes as usize)?;
            (next, count) = (next + bytes, count + 1);
            let arg = match letter {
                b'd' | b'i' => {
                    Arg::SInt(if bytes == 4 { (bits as i32).into() } else { bits as i64 }, 64)
                }
                b'u' | b'o' | b'x' | b'X' | b'c' | b'p' => Arg::UInt(bits),
                b's' => Arg::String(self.text(lane, bits)?),
                _ => Arg::Float(f64::from_bits(bits)),
            };
            let is_short =
                conversion.split(|c: char| !c.is_ascii_digit()).all(|run| run.len() <= MAX_DIGITS);
            let is_printed = is_short && printf_c_locale(&mut text, conversion, &mut [arg]).is_ok();
            self.require(lane, is_printed, &format!("printf cannot print {conversion:?}"))?;
        }
        (self.machine.output)(&(text + rest));
        Ok(count)
    }
}

//! Reporting from the device.

use warptile_tile_ir::Op;

use super::Token;
use super::access::writing;
use crate::element::Num;
use crate::stage::attempt;
use crate::tile::AnyIndex;
use crate::{Element, KernelError, Tile};

/// A tile of any element type, for [`print()`].
pub trait Print {
    #[doc(hidden)]
    fn erased(&self) -> AnyIndex;
}

impl<T: Element> Print for Tile<T> {
    fn erased(&self) -> AnyIndex {
        AnyIndex(self.handle, Num::of::<T>())
    }
}

/// Prints `text` on the host's standard output, with each `{}` replaced by the next of `tiles`.
///
/// It prints once for each block that reaches it. Prints are ordered only by their tokens.
#[track_caller]
pub fn print(text: &str, tiles: &[&dyn Print], after: impl Into<Option<Token>>) -> Token {
    let after = after.into();
    writing(|tracer| {
        tracer.memory.may_write = true;
        let text = crate::emit::printf_text(text);
        let mut pieces = text.split("{}");
        let (mut format, mut values) = (pieces.next().unwrap_or_default().to_owned(), Vec::new());
        if pieces.clone().count() != tiles.len() {
            return Err(KernelError::Placeholders {
                placeholders: pieces.count(),
                tiles: tiles.len(),
            }
            .into());
        }
        for (AnyIndex(handle, num), piece) in tiles.iter().map(|tile| tile.erased()).zip(pieces) {
            let (wide, conversion) = match (num.ty.is_float(), num.signed) {
                (true, _) if num.ty.bits() == 64 => (num, "%.17g"),
                (true, _) => (Num::F32, "%.9g"),
                (false, true) => (Num::I64, "%lld"),
                (false, false) => (Num::U64, "%llu"),
            };
            let value = tracer.value(handle)?;
            values.push(tracer.convert(value, num, wide));
            format.extend([conversion, piece]);
        }
        let token = after.map(|token| tracer.value(token.handle)).transpose()?;
        Ok(Op::PrintTko { format: format.into(), values: values.into(), token })
    })
}

/// Fails the launch with `message` if any element of `condition` is false: `assert!` as a function.
#[track_caller]
pub fn assert(condition: Tile<bool>, message: &str) {
    attempt(|tracer| tracer.value(condition.handle).map(|holds| tracer.assert(holds, message)));
}

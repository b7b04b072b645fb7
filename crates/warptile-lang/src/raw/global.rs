//! What belongs to the module and not to the kernel.

use warptile_tile_ir::{Op, Type, Visibility};

use super::Ptr;
use crate::Element;
use crate::stage::attempt;

/// An array in device memory that is loaded with the kernel, and keeps its contents between launches.
///
/// Each specialisation of each kernel has its own copy.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Global<'a, T> {
    name: &'a str,
    elements: &'a [T],
    alignment: u64,
    constant: bool,
    visibility: Visibility,
}

impl<'a, T: Element> Global<'a, T> {
    /// A public, writable array that starts as `elements`, whose number is a power of two.
    pub const fn new(name: &'a str, elements: &'a [T]) -> Self {
        Global { name, elements, alignment: 0, constant: false, visibility: Visibility::Public }
    }

    /// Says that it is never written. It needs Tile IR 13.3.
    pub const fn constant(self) -> Self {
        Global { constant: true, ..self }
    }

    /// Keeps its symbol from the host. It needs Tile IR 13.3.
    pub const fn private(self) -> Self {
        Global { visibility: Visibility::Private, ..self }
    }

    /// Aligns it to `bytes`, a power of two.
    pub const fn aligned(self, bytes: u64) -> Self {
        Global { alignment: bytes, ..self }
    }

    /// A pointer to its first element. The first call puts it in the module.
    #[track_caller]
    pub fn ptr(&self) -> Ptr<T> {
        Ptr::emit(|tracer| {
            let ty = tracer.tile_ir().intern(Type::tile(T::TYPE, [self.elements.len()]));
            let elements: Vec<u64> = self.elements.iter().map(|element| element.to_raw()).collect();
            let mut global = warptile_tile_ir::Global::new(self.name, ty, elements);
            (global.alignment, global.constant, global.visibility) =
                (self.alignment, self.constant, self.visibility);
            // Another global of the same name is added too, for the verifier to refuse.
            let namesake =
                tracer.tile_ir().globals().iter().find(|known| known.name == global.name);
            global.span = namesake.and_then(|known| known.span);
            if namesake != Some(&global) {
                global.span = tracer.with_tiles(|tiles| tiles.span);
                tracer.tile_ir().add_global(global);
            }
            Ok(Op::GetGlobal { name: self.name.into() })
        })
    }
}

/// Names the tool that made the module, in its bytecode. It needs Tile IR 13.3.
#[track_caller]
pub fn producer(name: &str) {
    attempt(|tracer| {
        tracer.tile_ir().set_producer(name);
        Ok(())
    });
}

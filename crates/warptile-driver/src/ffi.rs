//! The entry points of one loaded library.

use std::fmt;
use std::mem::{ManuallyDrop, transmute};

use libloading::Library;

use crate::abi::*;
use crate::{Error, Status};

/// Where `library` has the symbol `name`, or null.
fn address(library: &Library, name: &str) -> *const () {
    // SAFETY: any symbol's address is a valid raw pointer, and nothing is read through it here.
    unsafe { library.get(name) }.map_or(std::ptr::null(), |found| *found)
}

macro_rules! api {
    ($($name:ident($($arg:ident: $type:ty),* $(,)?);)*) => {
        /// The entry points of one library. One that it lacks fails only when it is called.
        #[expect(non_snake_case, reason = "the driver's own names")]
        pub(crate) struct Api {
            $(pub(crate) $name: Option<unsafe extern "system" fn($($type),*) -> Status>,)*
        }

        #[expect(non_snake_case, clippy::too_many_arguments, reason = "the driver's own calls")]
        impl Api {
            /// Looks up every symbol. The library stays loaded for the rest of the process, since
            /// the driver starts threads and registers exit handlers that run its code.
            ///
            /// # Safety
            ///
            /// Each symbol of the table that `library` exports has the signature given there.
            pub(crate) unsafe fn new(library: Library) -> Api {
                let library = ManuallyDrop::new(library);
                Api {$(
                    // SAFETY: the caller vouches for the type, and the library is never unloaded.
                    $name: unsafe {
                        transmute::<*const (), Option<unsafe extern "system" fn($($type),*) -> Status>>(
                            address(&library, stringify!($name)),
                        )
                    },
                )*}
            }

            $(
                /// # Safety
                ///
                /// Each handle came from this library and is not destroyed during the call. Each
                /// pointer is valid for all that the driver reads or writes through it, until the
                /// work that the call queues is done.
                #[inline]
                pub(crate) unsafe fn $name(&self, $($arg: $type),*) -> Result<(), Error> {
                    let call = stringify!($name);
                    let Some(function) = self.$name else {
                        return Err(Error::MissingSymbol { call });
                    };
                    // SAFETY: `new` fixed the signature, and the caller vouches for the arguments.
                    match unsafe { function($($arg),*) } {
                        Status::SUCCESS => Ok(()),
                        status => Err(Error::Call { call, status }),
                    }
                }
            )*
        }
    };
}

symbols!(api);

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Api").finish_non_exhaustive()
    }
}

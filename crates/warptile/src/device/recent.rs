//! Each thread's recent launches on GPUs. A launch with the sizes of one of them, as most in a loop
//! have, skips the checks and the search for its kernel.

use std::cell::RefCell;

use warptile_lang::executor::{Conditions, Match, Plan, Signature};

use super::cache::Ticket;
use crate::Launch;

/// A launch has one slot, by its hash, and takes it from whichever was there.
const SLOTS: usize = 1024;

type Remembered = Option<Box<(Signature, Ticket)>>;

thread_local!(static RECENT: RefCell<Vec<Remembered>> = const { RefCell::new(Vec::new()) });

/// Where one kind of launch is remembered.
#[derive(Clone, Copy)]
pub(super) struct Slot(usize);

impl Slot {
    /// Each cache has slots of its own, so that two GPUs do not take turns in one.
    #[inline]
    pub fn of(launch: &Launch, cache: u64) -> Slot {
        Slot(launch.signature_hash().wrapping_add(cache) as usize % SLOTS)
    }

    /// What was found for a launch like this one, if that was in this cache.
    #[inline]
    pub fn recall(self, launch: &Launch, cache: u64) -> Option<(Match, Ticket)> {
        let recall = |recent: &RefCell<Vec<Remembered>>| {
            let recent = recent.borrow();
            let (signature, ticket) = &**recent.get(self.0)?.as_ref()?;
            Some((launch.matches(signature).filter(|_| ticket.cache == cache)?, *ticket))
        };
        RECENT.try_with(recall).ok()?
    }

    pub fn remember(self, plan: &Plan, conditions: &Conditions, ticket: Ticket) {
        _ = RECENT.try_with(|recent| {
            let mut recent = recent.borrow_mut();
            recent.resize_with(SLOTS, || None);
            let slot =
                recent[self.0].get_or_insert_with(|| Box::new((Signature::default(), ticket)));
            plan.write_signature(conditions, &mut slot.0);
            slot.1 = ticket;
        });
    }
}

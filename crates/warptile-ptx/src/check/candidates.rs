//! The forms that an opcode may stand for, remembered so that each is worked out once.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Header;
use crate::table::{TABLE, Words};
use crate::{Error, Form, Parameter, RowId, Target};

/// Real modules have a few hundred opcodes. Remembering many more costs more than it saves.
const MOST_REMEMBERED: usize = 3000;

/// A form of an opcode, with its parameters.
pub(super) struct Candidate {
    pub form: Form,
    pub parameters: Arc<[Parameter]>,
    /// The last header that was found to allow the form.
    admitted_by: Cell<Header>,
}

impl Candidate {
    pub fn admit(&self, opcode: &str, header: Header) -> Result<(), Error> {
        if self.admitted_by.get() != header {
            if self.form.may_be_barred(header.target, header.version) {
                header.admit(opcode, self.form.gate(header.target.unwrap_or(Target::OLDEST)))?;
            }
            self.admitted_by.set(header);
        }
        Ok(())
    }
}

#[derive(Default)]
struct Cache {
    candidates: FxHashMap<Box<str>, Rc<[Candidate]>>,
    /// Forms of one row share their parameters, unless a modifier that shapes them differs.
    parameters: FxHashMap<(RowId, Words), Arc<[Parameter]>>,
}

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

/// The forms that `opcode` spells.
pub(super) fn candidates(opcode: &str) -> Result<Rc<[Candidate]>, Error> {
    CACHE.with_borrow_mut(|cache| {
        if let Some(known) = cache.candidates.get(opcode) {
            return Ok(known.clone());
        }
        if cache.candidates.len() == MOST_REMEMBERED {
            *cache = Cache::default();
        }
        let prepare = |form: Form| {
            let shared = cache.parameters.entry((form.row(), TABLE.shaping(&form.words)));
            let parameters = shared.or_insert_with(|| form.parameters().into()).clone();
            Candidate { form, parameters, admitted_by: Cell::default() }
        };
        let found: Rc<[Candidate]> = Form::find(opcode)?.into_iter().map(prepare).collect();
        cache.candidates.insert(opcode.into(), found.clone());
        Ok(found)
    })
}

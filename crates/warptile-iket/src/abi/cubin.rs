//! What a cubin holds of IKET.

use std::collections::BTreeMap;
use std::fmt;

use super::elf::Elf;
use super::schema::POP;
use super::sites::triggers;
use crate::{Error, Schema};

/// The events and the sites of a cubin from any producer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cubin {
    /// Its events.
    pub schema: Schema,
    /// Its functions, by name.
    pub kernels: BTreeMap<String, KernelSites>,
}

/// The sites in one function's machine code, each as its event's ID. A pop's is 31.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelSites {
    /// Those that `run-iket` will find, in order of address.
    pub found: Vec<u32>,
    /// Those that the assembler has changed so that it will not.
    pub garbled: Vec<u32>,
}

/// An event that a trace will lack, wholly or in part. It displays as a warning.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Vanished {
    /// The kernel that has lost it.
    pub kernel: String,
    /// Its name, or `None` for a pop.
    pub event: Option<String>,
    /// How many of its sites are left.
    pub found: usize,
    /// How many `run-iket` will not recognise. If there are none, all were removed.
    pub garbled: usize,
}

impl Cubin {
    /// Reads a cubin. It is `None` if there is no metadata, as in an ordinary build.
    pub fn read(file: &[u8]) -> Result<Option<Cubin>, Error> {
        let elf = Elf::parse(file)?;
        let Some(schema) = Schema::read(&elf.globals)? else { return Ok(None) };
        let sites = |(name, code): &(&str, &[u8])| {
            let mut sites = KernelSites::default();
            for (id, is_whole) in triggers(code) {
                if is_whole {
                    sites.found.push(id);
                } else if id == POP || schema.event(id).is_some() {
                    sites.garbled.push(id);
                }
            }
            ((*name).to_owned(), sites)
        };
        let mut kernels = BTreeMap::new();
        kernels.extend(elf.code.iter().map(sites));
        Ok(Some(Cubin { kernels, schema }))
    }

    /// What `kernel` lost in assembly. `written` has the IDs of the sites that its source had.
    ///
    /// An assembler may copy or join sites, so it is no loss that an event has more or fewer.
    pub fn vanished(&self, kernel: &str, written: &[u32]) -> Vec<Vanished> {
        let none = KernelSites::default();
        let sites = self.kernels.get(kernel).unwrap_or(&none);
        let mut counts = BTreeMap::<u32, [usize; 2]>::new();
        written.iter().for_each(|id| _ = counts.insert(*id, [0; 2]));
        sites.garbled.iter().for_each(|id| counts.entry(*id).or_default()[1] += 1);
        for id in &sites.found {
            counts.get_mut(id).into_iter().for_each(|[found, _]| *found += 1);
        }
        let loss = |(&id, &[found, garbled]): (&u32, &[usize; 2])| {
            let event = self.schema.event(id).map(|event| event.name.clone());
            Vanished { kernel: kernel.to_owned(), event, found, garbled }
        };
        counts.iter().map(loss).filter(|loss| loss.found == 0 || loss.garbled > 0).collect()
    }
}

impl fmt::Display for Vanished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Vanished { kernel, event, found, garbled } = self;
        let (kernel, all) = (kernel.escape_debug(), found + garbled);
        let event = event.as_ref().map_or("pop".to_owned(), |name| format!("{name:?}"));
        match garbled {
            0 => write!(
                f,
                "every site of {event} in `{kernel}` vanished in assembly: no thread can reach it"
            ),
            _ => write!(
                f,
                "{garbled} of {all} sites of {event} in `{kernel}` vanished in assembly: run-iket will \
                 not recognise them. Assemble with optimisation and without -g, or use warptile's own capture"
            ),
        }
    }
}

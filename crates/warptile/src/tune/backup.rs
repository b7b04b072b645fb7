//! Keeping copies of the memory that a launch writes, and putting them back.

use std::ops::Range;
use std::sync::Arc;

use warptile_driver::{Buffer, Stream};
use warptile_lang::executor::TensorArg;

use crate::tensor::{Place, Storage, extent, host_bytes};
use crate::{Device, Launch, Result};

/// The bytes from a tensor's first element to the end of its last.
pub(super) struct Region {
    storage: Arc<Storage>,
    bytes: Range<usize>,
}

impl Region {
    /// `tensor` must be one of this crate's.
    pub fn of(tensor: &TensorArg) -> Region {
        let Place { storage, offset } = Place::of(tensor);
        let length =
            extent(tensor.shape(), tensor.strides()).unwrap_or(0) * tensor.element().bytes();
        Region { storage: storage.clone(), bytes: *offset..offset + length }
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = host_bytes(self.bytes.len())?;
        self.storage.read(self.bytes.start, &mut bytes)?;
        Ok(bytes)
    }
}

impl PartialEq for Region {
    fn eq(&self, other: &Region) -> bool {
        Arc::ptr_eq(&self.storage, &other.storage) && self.bytes == other.bytes
    }
}

enum Contents {
    Host(Vec<u8>),
    Gpu(Buffer),
}

/// Runs launches and undoes them. Each copy equals its region, except during [`Backup::around`].
pub(super) struct Backup<'a> {
    stream: Option<&'a Stream>,
    copies: Vec<(Region, Contents)>,
}

impl<'a> Backup<'a> {
    pub fn new(device: &'a Device) -> Backup<'a> {
        Backup { stream: device.stream(), copies: Vec::new() }
    }

    /// Gives `launch`, whose tensors are the device's, to `run`. Then it restores what the launch
    /// may write, whatever `run` gave.
    pub fn around<T>(&mut self, launch: Launch, run: impl FnOnce(Launch) -> T) -> Result<T> {
        let written = launch.tensors().filter(|(.., is_written)| *is_written);
        let regions = Vec::from_iter(written.map(|(_, tensor, _)| Region::of(tensor)));
        self.copies.retain(|(region, _)| regions.contains(region));
        for region in regions {
            if self.copies.iter().all(|(saved, _)| *saved != region) {
                let contents = self.save(&region)?;
                self.copies.push((region, contents));
            }
        }
        let result = run(launch);
        let restored = self.copies.iter().map(|(region, contents)| self.restore(region, contents));
        // One that fails does not stop the others.
        restored.fold(Ok(()), Result::and).map(|()| result)
    }

    fn save(&self, region: &Region) -> Result<Contents> {
        let Some((stream, buffer)) = self.stream.zip(region.storage.buffer()) else {
            return region.read().map(Contents::Host);
        };
        let copy = Buffer::new(stream, region.bytes.len())?;
        stream.copy(buffer, region.bytes.clone(), &copy, 0)?;
        Ok(Contents::Gpu(copy))
    }

    fn restore(&self, Region { storage, bytes }: &Region, contents: &Contents) -> Result<()> {
        match contents {
            Contents::Host(copy) => storage.write(bytes.start, copy),
            Contents::Gpu(copy) => {
                let buffer = storage.buffer().expect("it was saved from a GPU");
                Ok(copy.stream().copy(copy, 0..copy.len(), buffer, bytes.start)?)
            }
        }
    }
}

//! A bundle as bytes: [`MAGIC`], the format's version, a digest of the rest, and a list of kernels
//! in order of key.
//!
//! A number is 4 little-endian bytes. A list or a text is its length and then its items, and an
//! option is a list of none or one. Since version 2, a kernel ends with a list of optional fields,
//! each of which is a tag and then its contents. A later format must go on reading the earlier ones.

use byteorder::{LE, ReadBytesExt};
use warptile_codegen::{Extent, TensorMap};
use warptile_target::{EarlyAccess, Overlap, Source, Span};
use warptile_tile_ir::Assumption;
use warptile_toolchain::Digest;

use super::{BundleError, Entry, Kernels, Outline};
use crate::compile::{Compiled, Image};

const MAGIC: &[u8] = b"warptile bundle\0";
pub(super) const VERSION: u32 = 2;

const CUBIN: u32 = 0;
const PTX: u32 = 1;

/// The tag of each optional field.
const OUTLINE: u32 = 0;
const NATIVE: u32 = 1;

/// The kinds of a tensor map's extents.
const CONSTANT: u32 = 0;
const PARAMETER: u32 = 1;

/// The kinds of an outline's assumptions.
const DIVISIBLE: u32 = 0;
const IN_RANGE: u32 = 1;

pub(super) fn write(kernels: &Kernels) -> Vec<u8> {
    let mut body = Writer(Vec::new());
    body.list(kernels.iter(), |out, ((code, arch), entry)| {
        out.0.extend(code.0);
        out.numbers(&[*arch]);
        out.kernel(&entry.compiled);
        let Entry { compiled, outline } = entry;
        out.numbers(&[u32::from(outline.is_some()) + u32::from(compiled.is_native)]);
        outline.iter().for_each(|outline| out.outline(outline));
        if compiled.is_native {
            out.native(compiled);
        }
    });
    [MAGIC, &VERSION.to_le_bytes(), &Digest::of(&[&body.0]).0, &body.0].concat()
}

pub(super) fn read(bytes: &[u8]) -> Result<Kernels, BundleError> {
    let mut file = Reader(bytes.strip_prefix(MAGIC).ok_or(BundleError::NotABundle)?);
    let version = match file.number() {
        Some(version @ 1..=VERSION) => version,
        Some(found) if found > VERSION => return Err(BundleError::TooNew { found }),
        _ => return Err(BundleError::Damaged),
    };
    let mut kernels = || {
        file.digest().filter(|checksum| *checksum == Digest::of(&[file.0]))?;
        let kernels =
            file.list(|file| Some(((file.digest()?, file.number()?), file.entry(version)?)))?;
        (file.0.is_empty() && kernels.is_sorted_by(|a, b| a.0 < b.0))
            .then(|| kernels.into_iter().collect())
    };
    kernels().ok_or(BundleError::Damaged)
}

struct Writer(Vec<u8>);

impl Writer {
    fn kernel(&mut self, kernel: &Compiled) {
        let Compiled { symbol, arity, block, shared_bytes, cluster, overlap, image, .. } = kernel;
        self.bytes(symbol.as_bytes());
        self.numbers(&[*arity as u32, block[0], block[1], block[2], *shared_bytes]);
        self.list(cluster.iter(), |out, cluster| out.numbers(cluster));
        self.numbers(&[overlap.waits.into()]);
        self.list(overlap.early.iter(), |out, access| {
            out.bytes(access.op.as_bytes());
            out.list(access.param.iter(), |out, param| out.numbers(&[*param as u32]));
            out.span(&access.span);
        });
        self.span(&overlap.span);
        let (kind, image) = match image {
            Image::Cubin(cubin) => (CUBIN, &cubin[..]),
            Image::Ptx(text) => (PTX, text.as_bytes()),
        };
        self.numbers(&[kind]);
        self.bytes(image);
    }

    fn native(&mut self, Compiled { persistent, maps, .. }: &Compiled) {
        self.numbers(&[NATIVE]);
        self.list(persistent.iter(), |out, blocks| out.numbers(&[*blocks]));
        self.list(
            maps.iter(),
            |out, TensorMap { base, element_bytes, sizes, strides, sides, swizzle }| {
                out.numbers(&[*base as u32, *element_bytes, *swizzle]);
                out.list(sizes.iter().zip(strides).zip(sides), |out, ((size, stride), side)| {
                    out.extent(*size);
                    out.extent(*stride);
                    out.numbers(&[*side]);
                });
            },
        );
    }

    /// A map's constants are below 2^31.
    fn extent(&mut self, extent: Extent) {
        self.numbers(&match extent {
            Extent::Constant(known) => [CONSTANT, known as u32],
            Extent::Parameter(place) => [PARAMETER, place as u32],
        });
    }

    fn outline(&mut self, outline: &Outline) {
        self.numbers(&[OUTLINE]);
        self.0.extend(outline.digest.0);
        self.list(outline.assumptions.iter(), |out, assumption| match *assumption {
            Assumption::Divisible { param, log2 } => out.numbers(&[DIVISIBLE, param, log2]),
            Assumption::InRange(load) => out.numbers(&[IN_RANGE, load]),
        });
    }

    fn span(&mut self, span: &Option<Span>) {
        self.list(span.iter(), |out, span| {
            out.bytes(span.file().as_bytes());
            out.numbers(&[span.line(), span.column()]);
        });
    }

    fn numbers(&mut self, numbers: &[u32]) {
        self.0.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.numbers(&[bytes.len() as u32]);
        self.0.extend(bytes);
    }

    fn list<T>(&mut self, items: impl ExactSizeIterator<Item = T>, item: fn(&mut Writer, T)) {
        self.numbers(&[items.len() as u32]);
        items.for_each(|each| item(self, each));
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn entry(&mut self, version: u32) -> Option<Entry> {
        let mut entry = Entry { compiled: self.kernel()?, outline: None };
        for _ in 0..if version > 1 { self.number()? } else { 0 } {
            match self.number()? {
                NATIVE => entry.compiled = self.native(entry.compiled)?,
                OUTLINE => entry.outline = Some(self.outline()?),
                _ => return None,
            }
        }
        Some(entry)
    }

    fn native(&mut self, kernel: Compiled) -> Option<Compiled> {
        let map = |file: &mut Self| {
            let [base, element_bytes, swizzle] = file.shape()?;
            let axes = file.list(|file| Some((file.extent()?, file.extent()?, file.number()?)))?;
            let (sizes, strides, sides) = axes.into_iter().collect();
            Some(TensorMap { base: base as usize, element_bytes, sizes, strides, sides, swizzle })
        };
        Some(Compiled {
            is_native: true,
            persistent: self.list(Self::number)?.pop(),
            maps: self.list(map)?,
            ..kernel
        })
    }

    fn extent(&mut self) -> Option<Extent> {
        match [self.number()?, self.number()?] {
            [CONSTANT, known] => Some(Extent::Constant(known.into())),
            [PARAMETER, place] => Some(Extent::Parameter(place as usize)),
            _ => None,
        }
    }

    fn outline(&mut self) -> Option<Outline> {
        let assumption = |file: &mut Self| match file.number()? {
            DIVISIBLE => {
                Some(Assumption::Divisible { param: file.number()?, log2: file.number()? })
            }
            IN_RANGE => Some(Assumption::InRange(file.number()?)),
            _ => None,
        };
        Some(Outline { digest: self.digest()?, assumptions: self.list(assumption)? })
    }

    fn kernel(&mut self) -> Option<Compiled> {
        let access = |file: &mut Self| {
            let (op, param) = (file.text()?, file.list(Self::number)?.pop());
            Some(EarlyAccess::new(op, param.map(|param| param as usize), file.span()?))
        };
        Some(Compiled {
            symbol: self.text()?,
            arity: self.number()? as usize,
            block: self.shape()?,
            shared_bytes: self.number()?,
            cluster: self.list(Self::shape)?.pop(),
            overlap: Overlap::new(self.number()? != 0, self.list(access)?, self.span()?),
            is_native: false,
            persistent: None,
            maps: Vec::new(),
            image: match self.number()? {
                CUBIN => Image::Cubin(self.bytes()?.to_vec()),
                PTX => Image::Ptx(self.text()?),
                _ => return None,
            },
        })
    }

    fn span(&mut self) -> Option<Option<Span>> {
        let span = |file: &mut Self| {
            Some(Span::new(Source::named(file.text()?), file.number()?, file.number()?))
        };
        Some(self.list(span)?.pop())
    }

    fn digest(&mut self) -> Option<Digest> {
        Some(Digest(self.0.split_off(..32)?.try_into().ok()?))
    }

    fn number(&mut self) -> Option<u32> {
        self.0.read_u32::<LE>().ok()
    }

    fn shape(&mut self) -> Option<[u32; 3]> {
        let mut shape = [0; 3];
        self.0.read_u32_into::<LE>(&mut shape).ok().map(|()| shape)
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.number()? as usize;
        self.0.split_off(..length)
    }

    fn text(&mut self) -> Option<String> {
        String::from_utf8(self.bytes()?.to_vec()).ok()
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number()?).map(|_| item(self)).collect()
    }
}

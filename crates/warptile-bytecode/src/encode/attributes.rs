//! Writing constants and tagged attributes.

use warptile_tile_ir::{Hint, HintGroup, Literal, Predicate, ScalarType};

use super::{Bytes, Encoder};
use crate::wire::AttributeTag;

impl Encoder<'_> {
    pub(super) fn elements(&mut self, out: &mut Bytes, ty: ScalarType, elements: &[u64]) {
        let mut item = Bytes::default();
        if ty != ScalarType::I1 {
            item.index(elements.len() * ty.bytes());
            elements.iter().for_each(|bits| item.fixed(*bits, ty.bytes()));
        } else if let [splat] = elements {
            // A lone 01 would set only the first of eight packed elements.
            item.list(1, [splat * 0xFF].into_iter());
        } else {
            let pack = |bits: &[u64]| bits.iter().rfold(0, |byte, bit| byte << 1 | bit);
            item.list(1, elements.chunks(8).map(pack));
        }
        out.index(self.constants.intern(&item.0));
    }

    pub(super) fn literal(&mut self, out: &mut Bytes, Literal { ty, bits }: Literal) {
        out.byte(if ty.is_float() { AttributeTag::Float } else { AttributeTag::Integer } as u8);
        out.index(self.scalar_type(ty));
        match ty.bits() {
            _ if !ty.is_float() => out.uint(bits),
            ..=8 => out.byte(bits as u8),
            _ => out.signed(bits.cast_signed()),
        }
    }

    pub(super) fn predicate(&mut self, out: &mut Bytes, predicate: Predicate) {
        let optional_pair = |out: &mut Bytes, pair: [Option<i64>; 2]| {
            out.byte(u8::from(pair[0].is_some()) | u8::from(pair[1].is_some()) << 1);
            pair.into_iter().flatten().for_each(|value| out.signed(value));
        };
        match predicate {
            Predicate::DivBy(divisor) => {
                out.byte(AttributeTag::DivBy as u8);
                out.uint(divisor);
                optional_pair(out, [None, None]);
            }
            Predicate::Bounded { lower, upper } => {
                out.byte(AttributeTag::Bounded as u8);
                optional_pair(out, [lower, upper]);
            }
            other => self.unknown(other),
        }
    }

    /// The body of the hints attribute, without its tag.
    pub(super) fn hints(&mut self, out: &mut Bytes, groups: &[HintGroup]) {
        out.index(groups.len());
        for group in groups {
            self.string(out, &group.arch.map_or("default".into(), |arch| arch.to_string()));
            out.byte(AttributeTag::Dictionary as u8);
            out.index(group.hints.len());
            for hint in &group.hints {
                self.string(out, hint.name());
                match *hint {
                    Hint::ClusterSize(n)
                    | Hint::Occupancy(n)
                    | Hint::WorkerWarps(n)
                    | Hint::Latency(n) => {
                        self.literal(out, Literal { ty: ScalarType::I32, bits: n.into() });
                    }
                    Hint::AllowTma(allowed) => {
                        out.0.extend([AttributeTag::Bool as u8, allowed.into()])
                    }
                    other => self.unknown(other),
                }
            }
        }
    }
}

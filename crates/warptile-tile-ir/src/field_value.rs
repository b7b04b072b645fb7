//! Making any operation from the values of its fields, as a reader of text or bytecode does.

use std::sync::Arc;

use crate::{Block, Hints, Literal, Op, OpInfo, Predicate, Value};

/// An owned [`Field`](crate::Field), for [`OpInfo::build`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "`Field` describes each")]
pub enum FieldValue {
    /// The default, of any field that [has one](crate::FieldInfo::has_default).
    Absent,
    Flag(bool),
    /// The value's code.
    Enum(u8),
    Int(usize),
    Ints(Box<[usize]>),
    Bools(Box<[bool]>),
    Text(Arc<str>),
    Elements(Arc<[u64]>),
    Literals(Box<[Literal]>),
    Predicate(Predicate),
    Hints(Hints),
    Value(Value),
    Values(Box<[Value]>),
    Region(Box<Block>),
}

impl OpInfo {
    /// Makes the operation from a value for each of its [`fields`](Self::fields), in order.
    ///
    /// Gives `None` if one is missing, is of another kind, or is an enum's code out of range.
    pub fn build(&self, values: impl IntoIterator<Item = FieldValue>) -> Option<Op> {
        let mut op = (self.construct)(&mut values.into_iter())?;
        if let Op::LoadViewTko { in_bounds, indices, .. }
        | Op::StoreViewTko { in_bounds, indices, .. }
        | Op::AtomicRedViewTko { in_bounds, indices, .. }
        | Op::MultimemLoadReduceViewTko { in_bounds, indices, .. }
        | Op::MultimemReduceViewTko { in_bounds, indices, .. }
        | Op::MultimemStoreViewTko { in_bounds, indices, .. } = &mut op
            && in_bounds.is_empty()
        {
            *in_bounds = vec![false; indices.len()].into();
        }
        Some(op)
    }
}

/// A field's Rust type, as it is made from a [`FieldValue`].
pub(crate) trait FromValue: Sized {
    fn from_value(value: FieldValue) -> Option<Self>;
}

/// The next of `values`, as a field. It is compiled once a type, and not once a row.
#[inline(never)]
pub(crate) fn take<T: FromValue>(values: &mut dyn Iterator<Item = FieldValue>) -> Option<T> {
    T::from_value(values.next()?)
}

macro_rules! from_values {
    ($($rust:ty: $kind:ident $(=> $default:expr)?;)*) => {$(
        impl FromValue for $rust {
            fn from_value(value: FieldValue) -> Option<Self> {
                match value {
                    FieldValue::$kind(held) => Some(held),
                    $(FieldValue::Absent => Some($default),)?
                    _ => None,
                }
            }
        }
    )*};
}

from_values! {
    bool: Flag => false;
    usize: Int;
    Box<[usize]>: Ints;
    Box<[bool]>: Bools => [].into();
    Arc<str>: Text;
    Arc<[u64]>: Elements;
    Box<[Literal]>: Literals;
    Predicate: Predicate;
    Hints: Hints;
    Value: Value;
    Box<[Value]>: Values;
    Box<Block>: Region;
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: FieldValue) -> Option<Self> {
        match value {
            FieldValue::Absent => Some(None),
            given => T::from_value(given).map(Some),
        }
    }
}

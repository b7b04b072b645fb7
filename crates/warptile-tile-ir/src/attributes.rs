//! Constants, predicates and the free-form values of hints and parameter attributes.

use std::sync::Arc;

use crate::{ElementType, Hints, ScalarType, TypeId};

/// A typed constant, such as the identity of a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Literal {
    /// Its type.
    pub ty: ScalarType,
    /// Its bits, zero-extended.
    pub bits: u64,
}

/// What `assume` promises about each element. A false promise is undefined behaviour.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Predicate {
    /// An integer, an address in bytes or a tensor view's base is a multiple of this power of two.
    DivBy(u64),
    /// Along an axis, elements come in runs that count up by one from a multiple of `divisor`.
    DivByEvery {
        /// A power of two.
        divisor: u64,
        /// The length of each run.
        every: i64,
        /// The axis.
        along: i64,
    },
    /// Along each axis, elements come in equal runs of this length.
    SameElements(Box<[i64]>),
    /// A signed integer lies between two inclusive bounds.
    Bounded {
        /// The least it can be.
        lower: Option<i64>,
        /// The most it can be.
        upper: Option<i64>,
    },
}

/// Named values, in the order given.
pub type Dictionary = Box<[(Arc<str>, Attribute)]>;

/// The value of a hint or of a parameter's attribute.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Attribute {
    /// An integer or a float.
    Literal(Literal),
    /// True or false.
    Bool(bool),
    /// The type of a value.
    Type(TypeId),
    /// The type of an element.
    ElementType(ElementType),
    /// A string.
    Text(Arc<str>),
    /// A list.
    Array(Box<[Attribute]>),
    /// A tile of this type: the bits of each element, or of one that fills it.
    Elements(TypeId, Arc<[u64]>),
    /// An assumption.
    Predicate(Predicate),
    /// Named values.
    Dictionary(Dictionary),
    /// Hints for each architecture.
    Hints(Hints),
}

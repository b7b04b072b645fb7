//! The types of variables.

use std::fmt;

use warptile_dtype::ScalarType;
use warptile_ptx::RegisterType as Reg;

use crate::named;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Class {
    Bool,
    Signed,
    Unsigned,
    Float,
    /// It can be held, stored and converted, but has no arithmetic.
    Stored,
}
use Class::{Float, Signed, Stored, Unsigned};

named! {
    /// A number. In PTX instructions, unsigned integers also stand for packed values such as `.f16x2`.
    Scalar (class: Class, layout: Option<ScalarType>, register: Reg, cuda: &'static str) {
        Bool "bool" (Class::Bool, Some(ScalarType::I1), Reg::Pred, "bool"),
        I8 "i8" (Signed, Some(ScalarType::I8), Reg::S8, "signed char"),
        U8 "u8" (Unsigned, Some(ScalarType::I8), Reg::B8, "unsigned char"),
        I16 "i16" (Signed, Some(ScalarType::I16), Reg::S16, "short"),
        U16 "u16" (Unsigned, Some(ScalarType::I16), Reg::B16, "unsigned short"),
        I32 "i32" (Signed, Some(ScalarType::I32), Reg::S32, "int"),
        U32 "u32" (Unsigned, Some(ScalarType::I32), Reg::B32, "unsigned"),
        I64 "i64" (Signed, Some(ScalarType::I64), Reg::S64, "long long"),
        U64 "u64" (Unsigned, Some(ScalarType::I64), Reg::B64, "unsigned long long"),
        F16 "f16" (Float, Some(ScalarType::F16), Reg::F16, "unsigned short"),
        BF16 "bf16" (Float, Some(ScalarType::BF16), Reg::B16, "unsigned short"),
        F32 "f32" (Float, Some(ScalarType::F32), Reg::F32, "float"),
        F64 "f64" (Float, Some(ScalarType::F64), Reg::F64, "double"),
        TF32 "tf32" (Stored, Some(ScalarType::TF32), Reg::B32, "unsigned"),
        E4M3 "e4m3" (Stored, Some(ScalarType::F8E4M3FN), Reg::B8, "unsigned char"),
        E5M2 "e5m2" (Stored, Some(ScalarType::F8E5M2), Reg::B8, "unsigned char"),
        /// 128 bits, which only PTX instructions can make or read.
        B128 "b128" (Stored, None, Reg::B128, "unsigned __int128"),
    }
}

impl Scalar {
    /// The type for an element type, if there is one. `signed` matters only to integers.
    pub fn of(element: ScalarType, signed: bool) -> Option<Scalar> {
        let other = if signed { Unsigned } else { Signed };
        Self::ALL.iter().copied().find(|ty| ty.layout() == Some(element) && ty.class() != other)
    }

    /// Its width. A `bool` has one bit.
    pub fn bits(self) -> u32 {
        self.register().bits()
    }

    /// Whether it is an integer, which a `bool` is not.
    pub fn is_integer(self) -> bool {
        matches!(self.class(), Signed | Unsigned)
    }

    /// Whether it is a signed integer.
    pub fn is_signed(self) -> bool {
        self.class() == Signed
    }

    /// The integer that `bits` stand for.
    pub fn integer(self, bits: u64) -> i128 {
        match self.layout() {
            Some(layout) if self.is_signed() => layout.sign_extend(bits).into(),
            _ => bits.into(),
        }
    }

    /// The bits of `value`, wrapped to this width.
    pub fn wrap(self, value: i128) -> u64 {
        value as u64 & self.layout().map_or(u64::MAX, ScalarType::mask)
    }

    /// The type name of PTX's arithmetic on it.
    pub(crate) fn typed(self) -> &'static str {
        if self.is_signed() { self.register().name() } else { self.name() }
    }

    pub(crate) fn holds(self, value: i128) -> bool {
        self.integer(self.wrap(value)) == value
    }

    pub(crate) fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    pub(crate) fn unsigned(self) -> Scalar {
        let same_width = |ty: &&Scalar| ty.class() == Unsigned && ty.bits() == self.bits();
        *Self::ALL.iter().find(same_width).unwrap_or(&self)
    }

    /// The type that its arithmetic is done in.
    pub(crate) fn widened(self) -> Scalar {
        match (self.class(), self.bits()) {
            (Signed, ..32) => Scalar::I32,
            (Unsigned | Class::Bool, ..32) => Scalar::U32,
            (Float | Stored, ..=32) => Scalar::F32,
            _ => self,
        }
    }

    /// The type that C gives to an operation on two integers.
    pub(crate) fn promoted(self, other: Scalar) -> Scalar {
        let [a, b] = [self, other].map(|ty| if ty.bits() < 32 { Scalar::I32 } else { ty });
        if (a.bits(), !a.is_signed()) > (b.bits(), !b.is_signed()) { a } else { b }
    }
}

named! {
    /// The memory that a pointer points into.
    Space {
        /// Any of the others, told apart by the address.
        Generic "generic",
        /// The GPU's memory.
        Global "global",
        /// The block's shared memory. Its addresses have 32 bits.
        Shared "shared",
        /// The thread's own arrays.
        Local "local",
    }
}

/// The type of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// A number.
    Scalar(Scalar),
    /// Lanes of one number type: a power of two of them, of 32, 64 or 128 bits in all.
    ///
    /// A vector of 32 bits, such as `f16x2`, is packed in one register, which an instruction can name.
    Vector(Scalar, u8),
    /// An address, aligned to what it points at.
    Pointer(Space, Scalar),
    /// The generic address of a tensor map. As a parameter, the host passes the map's 128 bytes.
    TensorMap,
}

impl Type {
    /// The number that it is, or that holds its address or all its lanes.
    pub fn carrier(self) -> Scalar {
        match self {
            Type::Scalar(scalar) => scalar,
            Type::Vector(element, lanes) => match element.bits() * u32::from(lanes) {
                32 => Scalar::U32,
                64 => Scalar::U64,
                _ => Scalar::B128,
            },
            Type::Pointer(Space::Shared, _) => Scalar::U32,
            Type::Pointer(..) | Type::TensorMap => Scalar::U64,
        }
    }

    /// The number that it is.
    pub fn scalar(self) -> Option<Scalar> {
        if let Type::Scalar(scalar) = self { Some(scalar) } else { None }
    }

    /// The number that it is, or that each of its lanes is.
    pub fn element(self) -> Option<Scalar> {
        if let Type::Scalar(one) | Type::Vector(one, _) = self { Some(one) } else { None }
    }

    /// How many lanes it has, if it is a vector.
    pub fn lanes(self) -> Option<usize> {
        if let Type::Vector(_, lanes) = self { Some(lanes.into()) } else { None }
    }

    /// Where it points, and at what.
    pub fn pointer(self) -> Option<(Space, Scalar)> {
        if let Type::Pointer(space, element) = self { Some((space, element)) } else { None }
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Type {
        Type::Scalar(scalar)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Scalar(scalar) => scalar.fmt(f),
            Type::Vector(element, lanes) => write!(f, "{element}x{lanes}"),
            Type::Pointer(space, element) => write!(f, "{space}<{element}>"),
            Type::TensorMap => f.write_str("tensor_map"),
        }
    }
}

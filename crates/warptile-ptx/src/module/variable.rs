//! Variables, parameters and register declarations, with their initial values.

use super::SymbolId;
use crate::{RegisterType, Space};

/// Which other modules can see a variable or a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// `.extern`: it is defined elsewhere, or is dynamic shared memory.
    Extern,
    /// `.visible`
    Visible,
    /// `.weak`
    Weak,
    /// `.common`
    Common,
}

impl Linkage {
    pub(crate) const ALL: [Linkage; 4] = [Self::Extern, Self::Visible, Self::Weak, Self::Common];

    /// Its keyword, with the dot.
    pub fn keyword(self) -> &'static str {
        [".extern", ".visible", ".weak", ".common"][self as usize]
    }
}

/// An item of `.attribute(..)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Attribute {
    /// `.managed`
    Managed,
    /// `.unified`, with the two halves of a UUID.
    Unified(u64, u64),
}

/// The type of a variable's elements, or of each of their lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum VariableType {
    /// A number or a predicate.
    Data(RegisterType),
    /// `.texref`
    Texture,
    /// `.samplerref`
    Sampler,
    /// `.surfref`
    Surface,
}

impl VariableType {
    /// Its name, without the dot.
    pub fn name(self) -> &'static str {
        match self {
            Self::Data(ty) => ty.name(),
            Self::Texture => "texref",
            Self::Sampler => "samplerref",
            Self::Surface => "surfref",
        }
    }

    pub(crate) fn named(name: &str) -> Option<VariableType> {
        let mut handles = [Self::Texture, Self::Sampler, Self::Surface].into_iter();
        RegisterType::named(name).map(Self::Data).or_else(|| handles.find(|ty| ty.name() == name))
    }
}

/// Where a variable is declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Among a function's parameters. In `.param` memory the function may not write it.
    Input,
    /// Among a function's results.
    Result,
    /// By a statement. In `.param` memory it is an argument or a result of a call.
    Declared,
}

/// What `.ptr` promises of the memory that a kernel's parameter points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pointee {
    /// Its state space.
    pub space: Space,
    /// Its alignment in bytes.
    pub alignment: Option<u64>,
}

/// The initial value of a variable, or of a part of it. `S` names symbols.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Initializer<S = SymbolId> {
    /// An integer.
    Integer(i64),
    /// A float that is written as `0f3F800000`.
    F32(f32),
    /// Any other float.
    F64(f64),
    /// The address of a variable or a function.
    Address {
        /// What it points to.
        symbol: S,
        /// The bytes that are added.
        offset: i64,
        /// Whether it is a generic address, and not one in the symbol's own state space.
        is_generic: bool,
    },
    /// The byte of a value that a mask selects: `0xFF00(table)`.
    Masked(u64, Box<Self>),
    /// Values in braces.
    List(Vec<Self>),
    /// A field of a texture or a sampler, and the text of its value.
    Field(Box<[String; 2]>),
}

/// A variable in memory, or a declaration of registers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Variable {
    /// Its state space, or `None` for `.reg`.
    pub space: Option<Space>,
    /// The type of its elements.
    pub ty: VariableType,
    /// 2 or 4 for `.v2` or `.v4`, and otherwise 1.
    pub lanes: u8,
    /// The length of each dimension of an array. The first may be left open.
    pub dimensions: Vec<Option<u64>>,
    /// The 8 of `.reg .b32 %r<8>`. Numbered variables in memory each have their own symbol instead.
    pub count: Option<u32>,
    /// What `.align` asks for.
    pub alignment: Option<u64>,
    /// Its initial value.
    pub initializer: Option<Initializer>,
    /// Which other modules can see it.
    pub linkage: Option<Linkage>,
    /// What `.attribute` says of it.
    pub attributes: Vec<Attribute>,
    /// What `.ptr` says of it.
    pub pointee: Option<Pointee>,
    /// Whether it is a `.hidden` parameter, which the driver fills in.
    pub is_hidden: bool,
    /// Where it is declared. The builder sets this.
    pub role: Role,
}

impl Variable {
    /// One value of type `ty` in `space`.
    pub fn new(space: Space, ty: RegisterType) -> Variable {
        Variable { space: Some(space), ..Variable::register(ty) }
    }

    /// An array of bytes in `space`. With no `length` it is open.
    pub fn bytes_in(space: Space, length: Option<u64>, alignment: u64) -> Variable {
        let byte = Variable::new(space, RegisterType::B8);
        Variable { dimensions: vec![length], alignment: Some(alignment), ..byte }
    }

    /// One register of type `ty`.
    pub fn register(ty: RegisterType) -> Variable {
        Variable {
            space: None,
            ty: VariableType::Data(ty),
            lanes: 1,
            dimensions: Vec::new(),
            count: None,
            alignment: None,
            initializer: None,
            linkage: None,
            attributes: Vec::new(),
            pointee: None,
            is_hidden: false,
            role: Role::Declared,
        }
    }

    /// Whether it is a texture, a sampler or a surface.
    pub fn is_handle(&self) -> bool {
        !matches!(self.ty, VariableType::Data(_))
    }

    /// The size of one element, with all its lanes. It is 0 for a predicate and for a handle.
    pub fn element_bytes(&self) -> u64 {
        let VariableType::Data(ty) = self.ty else { return 0 };
        u64::from(ty.bits() / 8 * u32::from(self.lanes))
    }

    /// Its size, unless its length is open and it has no initial value to take one from.
    pub fn bytes(&self) -> Option<u64> {
        let listed = match &self.initializer {
            Some(Initializer::List(values)) if !values.is_empty() => Some(values.len() as u64),
            _ => None,
        };
        let mut lengths = self.dimensions.iter().map(|length| length.or(listed));
        lengths.try_fold(self.element_bytes(), |bytes, length| Some(bytes.saturating_mul(length?)))
    }

    /// The alignment that it has: what `.align` asks for, and no less than an element's size.
    pub fn effective_alignment(&self) -> u64 {
        self.alignment.unwrap_or(1).max(self.element_bytes())
    }

    /// Each number or address of its initial value, after its offset in bytes. The rest is zero.
    pub fn initial_values(&self) -> Vec<(u64, &Initializer)> {
        let mut strides = vec![self.element_bytes() / u64::from(self.lanes)];
        strides.extend((self.lanes > 1).then(|| self.element_bytes()));
        for length in self.dimensions.iter().skip(1).rev() {
            strides.push(strides[strides.len() - 1].saturating_mul(length.unwrap_or(1)));
        }
        strides.truncate(self.dimensions.len() + usize::from(self.lanes > 1));
        let mut values = Vec::new();
        self.initializer.iter().for_each(|whole| whole.flatten(0, &strides, &mut values));
        values
    }
}

impl Initializer {
    /// `strides` has the distance in bytes between the items of a list, innermost first.
    fn flatten<'a>(&'a self, offset: u64, strides: &[u64], values: &mut Vec<(u64, &'a Self)>) {
        let (Initializer::List(items), Some((stride, inner))) = (self, strides.split_last()) else {
            return values.push((offset, self));
        };
        for (index, item) in (0u64..).zip(items) {
            item.flatten(offset.saturating_add(index.saturating_mul(*stride)), inner, values);
        }
    }
}

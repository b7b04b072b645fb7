//! Modules, kernels and blocks.

use warptile_target::Span;

use crate::{HintGroup, Hints, Interner, Op, Type};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl $name {
            pub(crate) fn new(index: usize) -> Self {
                Self(u32::try_from(index).expect("memory runs out before 2^32 items"))
            }

            /// A small number for indexing side tables, in order of creation.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// An SSA value of one kernel: a block's argument or an operation's result.
    Value
    /// A type of one module. Equal types have equal ids.
    TypeId
    /// A source location of one module.
    SpanId
}

/// The results of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Results {
    first: u32,
    count: u32,
}

impl Results {
    pub(crate) fn new(first: Value, count: usize) -> Results {
        Results { first: first.0, count: count as u32 }
    }

    /// The results, in order.
    pub fn iter(self) -> impl ExactSizeIterator<Item = Value> + Clone {
        (self.first..self.first + self.count).map(Value)
    }

    /// Result number `index`.
    ///
    /// # Panics
    /// If there are not that many.
    pub fn at(self, index: usize) -> Value {
        self.iter().nth(index).expect("the operation has fewer results")
    }
}

/// An operation in its place.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Inst {
    /// What it does.
    pub op: Op,
    /// The values that it defines.
    pub results: Results,
    /// The source that it came from.
    pub span: Option<SpanId>,
}

/// Operations that run in order. The last, and only the last, is a terminator.
///
/// An operation may use the values defined before it in its own block and in the blocks around it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    /// The values that it is given.
    pub args: Vec<Value>,
    /// Its operations.
    pub ops: Vec<Inst>,
}

impl Block {
    /// Calls `visit` on every operation at any depth, each before those in its regions.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Inst)) {
        for inst in &self.ops {
            visit(inst);
            // Recursing from inside `for_each_region` would keep its large frame on the stack.
            let mut regions = Vec::new();
            inst.op.for_each_region(|region| regions.push(region));
            regions.into_iter().for_each(|region| region.walk(visit));
        }
    }
}

/// A function that the host launches.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub(crate) name: String,
    pub(crate) hints: Hints,
    pub(crate) span: Option<SpanId>,
    pub(crate) body: Block,
    pub(crate) value_types: Vec<TypeId>,
}

impl Kernel {
    /// The symbol that the driver finds it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Advice to the assembler.
    pub fn hints(&self) -> &[HintGroup] {
        &self.hints
    }

    /// Where it was defined.
    pub fn span(&self) -> Option<SpanId> {
        self.span
    }

    /// Its code. The block's arguments are the kernel's parameters, and are all scalars.
    pub fn body(&self) -> &Block {
        &self.body
    }

    /// One more than the largest [`Value::index`].
    pub fn value_count(&self) -> usize {
        self.value_types.len()
    }

    /// The type of one of its values.
    pub fn type_of(&self, value: Value) -> TypeId {
        self.value_types[value.index()]
    }
}

/// Kernels that passed the verifier.
#[derive(Clone, Debug, Default)]
pub struct Module {
    pub(crate) types: Interner<Type>,
    pub(crate) spans: Interner<Span>,
    pub(crate) kernels: Vec<Kernel>,
}

impl Module {
    /// The kernels, in order of definition.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The type behind one of this module's ids.
    pub fn ty(&self, id: TypeId) -> &Type {
        &self.types[id.index()]
    }

    /// One more than the largest [`TypeId::index`].
    pub fn type_count(&self) -> usize {
        self.types.len()
    }

    /// The location behind one of this module's ids.
    pub fn span(&self, id: SpanId) -> &Span {
        &self.spans[id.index()]
    }

    /// A copy of the location behind `id`, for a diagnostic.
    pub fn locate(&self, id: Option<SpanId>) -> Option<Span> {
        self.spans.get_index(id?.index()).cloned()
    }
}

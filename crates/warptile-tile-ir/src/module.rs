//! Modules, kernels and blocks.

use std::sync::{Arc, LazyLock};

use warptile_target::{Source, Span};

use crate::{Dictionary, HintGroup, Hints, Interner, Location, Op, Scope, Type, Visibility};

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
            #[inline]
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
    /// A [`Location`] of one module.
    SpanId
    /// A [`Scope`] of one module.
    ScopeId
}

impl Value {
    /// The value with this [`index`](Self::index), for a front end that numbers values in its own tables.
    pub fn from_index(index: usize) -> Value {
        Value::new(index)
    }
}

/// The results of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Results {
    first: u32,
    count: u32,
}

impl From<Value> for Results {
    fn from(only: Value) -> Results {
        Results::new(only, 1)
    }
}

impl Results {
    pub(crate) fn new(first: Value, count: usize) -> Results {
        Results { first: first.0, count: count as u32 }
    }

    /// The results, in order.
    #[inline]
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
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Inst {
    /// What it does.
    pub op: Op,
    /// The values that it defines.
    pub results: Results,
    /// The source that it came from.
    pub span: Option<SpanId>,
}

impl Clone for Inst {
    // It has an arm for every operation, so it is compiled once.
    #[inline(never)]
    fn clone(&self) -> Inst {
        Inst { op: self.op.clone(), ..*self }
    }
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
            inst.op.regions().into_iter().for_each(|region| region.walk(visit));
        }
    }
}

/// A function that the host launches.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub(crate) name: String,
    pub(crate) hints: Hints,
    pub(crate) param_attributes: Vec<Dictionary>,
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

    /// The attributes of each parameter, or an empty list. Bytecode holds them from 13.5 on.
    pub fn param_attributes(&self) -> &[Dictionary] {
        &self.param_attributes
    }

    /// Where it was defined.
    pub fn span(&self) -> Option<SpanId> {
        self.span
    }

    /// Its code. The block's arguments are the kernel's parameters, and are all scalars.
    pub fn body(&self) -> &Block {
        &self.body
    }

    /// Whether `test` holds of any of its operations, at any depth.
    pub fn has(&self, test: impl Fn(&Op) -> bool) -> bool {
        let mut found = false;
        self.body().walk(&mut |inst| found |= test(&inst.op));
        found
    }

    /// One more than the largest [`Value::index`].
    pub fn value_count(&self) -> usize {
        self.value_types.len()
    }

    /// The type of one of its values.
    #[inline]
    pub fn type_of(&self, value: Value) -> TypeId {
        self.value_types[value.index()]
    }
}

/// A variable in global memory, which lives as long as its module is loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Global {
    /// Its symbol.
    pub name: Arc<str>,
    /// Its type: a tile of numbers, of rank 1.
    pub ty: TypeId,
    /// Its first value: the bits of each element, or of one that fills it.
    pub elements: Arc<[u64]>,
    /// Its alignment in bytes, or 0 for that of its elements.
    pub alignment: u64,
    /// Whether the host can look it up.
    pub visibility: Visibility,
    /// Whether writing to it is undefined.
    pub constant: bool,
    /// Where it was defined, for diagnostics. Bytecode does not hold this.
    pub span: Option<SpanId>,
}

impl Global {
    /// A public, writable global with its natural alignment.
    pub fn new(name: impl Into<Arc<str>>, ty: TypeId, elements: impl Into<Arc<[u64]>>) -> Global {
        let (name, elements, visibility) = (name.into(), elements.into(), Visibility::Public);
        Global { name, ty, elements, alignment: 0, visibility, constant: false, span: None }
    }
}

/// Kernels and globals that passed the verifier.
#[derive(Clone, Debug, Default)]
pub struct Module {
    pub(crate) types: Interner<Type>,
    pub(crate) locations: Interner<Location>,
    /// For each location, the innermost one inside it whose place is known.
    pub(crate) innermost: Vec<SpanId>,
    pub(crate) scopes: Interner<Scope>,
    pub(crate) globals: Vec<Global>,
    pub(crate) producer: Option<String>,
    pub(crate) kernels: Vec<Kernel>,
    /// Whether [`legalised`](Self::legalised) made it.
    pub(crate) is_legalised: bool,
}

impl Module {
    /// The kernels, in order of definition.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The globals, in order of definition.
    pub fn globals(&self) -> &[Global] {
        &self.globals
    }

    /// The name of the tool that made the module, if it gave one.
    pub fn producer(&self) -> Option<&str> {
        self.producer.as_deref()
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
    pub fn location(&self, id: SpanId) -> &Location {
        &self.locations[id.index()]
    }

    /// Every location, in order of id. Each comes after those that it refers to.
    pub fn locations(&self) -> impl ExactSizeIterator<Item = (SpanId, &Location)> {
        self.locations.iter().enumerate().map(|(index, location)| (SpanId::new(index), location))
    }

    /// The scope behind one of this module's ids.
    pub fn scope(&self, id: ScopeId) -> &Scope {
        &self.scopes[id.index()]
    }

    /// Every scope, in order of id. Each comes after its parent.
    pub fn scopes(&self) -> impl ExactSizeIterator<Item = (ScopeId, &Scope)> {
        self.scopes.iter().enumerate().map(|(index, scope)| (ScopeId::new(index), scope))
    }

    /// The line and column behind one of this module's ids. For a call site, that is the callee's.
    pub fn span(&self, id: SpanId) -> &Span {
        static UNKNOWN: LazyLock<Span> =
            LazyLock::new(|| Span::new(Source::named("<unknown>"), 0, 0));
        self.known_span(id).unwrap_or_else(|| &UNKNOWN)
    }

    /// A copy of the line and column behind `id`, for a diagnostic.
    pub fn locate(&self, id: Option<SpanId>) -> Option<Span> {
        self.known_span(id?).cloned()
    }

    /// The same code with no debug information, so that it is the same wherever its source lies.
    #[must_use]
    pub fn without_locations(&self) -> Module {
        fn strip(block: &mut Block) {
            for inst in &mut block.ops {
                inst.span = None;
                inst.op.for_each_region_mut(&mut strip);
            }
        }
        let Module { types, mut globals, producer, mut kernels, is_legalised, .. } = self.clone();
        globals.iter_mut().for_each(|global| global.span = None);
        for kernel in kernels.iter_mut() {
            kernel.span = None;
            strip(&mut kernel.body);
        }
        Module { types, globals, producer, kernels, is_legalised, ..Module::default() }
    }

    fn known_span(&self, id: SpanId) -> Option<&Span> {
        match self.location(*self.innermost.get(id.index())?) {
            Location::Plain(span) | Location::Scoped(span, _) => Some(span),
            Location::CallSite { .. } => None,
        }
    }

    pub(crate) fn intern_location(&mut self, location: Location) -> SpanId {
        let inner = match location {
            Location::CallSite { callee, caller } => {
                [callee, caller].into_iter().flatten().find(|id| self.known_span(*id).is_some())
            }
            _ => None,
        };
        let (index, is_new) = self.locations.intern(location);
        let id = SpanId::new(index);
        if is_new {
            self.innermost.push(inner.map_or(id, |inner| self.innermost[inner.index()]));
        }
        id
    }
}

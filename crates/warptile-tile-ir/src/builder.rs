//! Building a module.

use std::mem;

use warptile_target::{Diagnostics, Span};

use crate::{
    Block, Dictionary, Global, Hints, Inst, Kernel, Location, Module, Op, Results, Scope, ScopeId,
    SpanId, Type, TypeId, Value, VerifyError, verify,
};

/// Builds a [`Module`], one kernel after another.
///
/// Operations go to the end of the current block. Nothing is checked until [`finish`](Self::finish).
/// Ids belong to the builder that made them, and values to their kernel: looking up a foreign one
/// may panic.
#[derive(Debug)]
pub struct Builder {
    module: Module,
    /// Its `body` is the current block.
    kernel: Kernel,
    /// False until `kernel` has a name.
    is_started: bool,
    /// The blocks around the current one, outermost first.
    outer: Vec<Block>,
    span: Option<SpanId>,
}

fn empty_kernel(name: String) -> Kernel {
    Kernel {
        name,
        hints: Default::default(),
        param_attributes: Default::default(),
        span: None,
        body: Default::default(),
        value_types: Vec::new(),
    }
}

impl Builder {
    /// Starts a module whose first kernel is called `name`.
    pub fn new(name: impl Into<String>) -> Builder {
        let mut builder = Builder::empty();
        builder.next_kernel(name);
        builder
    }

    /// Starts a module with no kernel. [`next_kernel`](Self::next_kernel) starts the first.
    pub fn empty() -> Builder {
        let (module, kernel) = (Module::default(), empty_kernel(String::new()));
        Builder { module, kernel, is_started: false, outer: Default::default(), span: None }
    }

    /// Ends the current kernel and starts one called `name`.
    pub fn next_kernel(&mut self, name: impl Into<String>) {
        let mut done = mem::replace(&mut self.kernel, empty_kernel(name.into()));
        // If a block was left open, the body around it lacks its terminator and is refused.
        if let Some(body) = self.outer.drain(..).next() {
            done.body = body;
        }
        done.body.ops.shrink_to_fit();
        // Code that came before any kernel's name is kept, and refused for having none.
        let has_code = !done.body.args.is_empty() || !done.body.ops.is_empty();
        if mem::replace(&mut self.is_started, true) || has_code {
            self.module.kernels.push(done);
        }
    }

    /// Sets the current kernel's hints, and the place of its definition.
    pub fn describe_kernel(&mut self, hints: Hints, span: Option<SpanId>) {
        (self.kernel.hints, self.kernel.span) = (hints, span);
    }

    /// Sets the attributes of the current kernel's parameters: one dictionary for each, or none.
    pub fn describe_params(&mut self, attributes: Vec<Dictionary>) {
        self.kernel.param_attributes = attributes;
    }

    /// Adds a global, which any kernel can reach with `get_global`.
    pub fn add_global(&mut self, global: Global) {
        self.module.globals.push(global);
    }

    /// The globals so far.
    pub fn globals(&self) -> &[Global] {
        &self.module.globals
    }

    /// Names the tool that made the module.
    pub fn set_producer(&mut self, producer: impl Into<String>) {
        self.module.producer = Some(producer.into());
    }

    /// The id of `ty`.
    pub fn intern(&mut self, ty: Type) -> TypeId {
        TypeId::new(self.module.types.intern(ty).0)
    }

    /// The id of `span`.
    pub fn intern_span(&mut self, span: Span) -> SpanId {
        self.intern_location(Location::Plain(span))
    }

    /// The id of `location`.
    pub fn intern_location(&mut self, location: Location) -> SpanId {
        self.module.intern_location(location)
    }

    /// The id of `scope`.
    pub fn intern_scope(&mut self, scope: Scope) -> ScopeId {
        ScopeId::new(self.module.scopes.intern(scope).0)
    }

    /// Sets the source location of the operations that follow.
    pub fn set_span(&mut self, span: Option<SpanId>) {
        self.span = span;
    }

    /// The type behind `id`.
    pub fn ty(&self, id: TypeId) -> &Type {
        self.module.ty(id)
    }

    /// The type of `value`.
    pub fn type_of(&self, value: Value) -> TypeId {
        self.kernel.type_of(value)
    }

    /// How many values the current kernel has.
    pub fn value_count(&self) -> usize {
        self.kernel.value_count()
    }

    /// A new value that nothing defines yet, for the arguments of a [`Block`].
    pub fn value(&mut self, ty: TypeId) -> Value {
        self.kernel.value_types.push(ty);
        Value::new(self.kernel.value_types.len() - 1)
    }

    /// Adds an argument to the current block. In a kernel's body, that is a parameter.
    pub fn arg(&mut self, ty: TypeId) -> Value {
        let value = self.value(ty);
        self.kernel.body.args.push(value);
        value
    }

    /// Appends `op`, with results of the given types.
    pub fn push(&mut self, op: Op, result_types: &[TypeId]) -> Results {
        let results = Results::new(Value::new(self.kernel.value_count()), result_types.len());
        self.kernel.value_types.extend(result_types);
        self.kernel.body.ops.push(Inst { op, results, span: self.span });
        results
    }

    /// The block that operations go to.
    pub fn current(&self) -> &Block {
        &self.kernel.body
    }

    /// Moves operations from a closed block to the end of the current one.
    pub fn splice(&mut self, ops: impl IntoIterator<Item = Inst>) {
        self.kernel.body.ops.extend(ops);
    }

    /// Makes `block` current, until [`close`](Self::close).
    pub fn open(&mut self, block: Block) {
        self.outer.push(mem::replace(&mut self.kernel.body, block));
    }

    /// Hands back the current block, for an operation's region, and returns to the one around it.
    pub fn close(&mut self) -> Block {
        self.kernel.body.ops.shrink_to_fit();
        mem::replace(&mut self.kernel.body, self.outer.pop().unwrap_or_default())
    }

    /// Verifies the module, and reports every fault in it.
    pub fn finish(mut self) -> Result<Module, Diagnostics<VerifyError>> {
        self.next_kernel("");
        // The decoder pairs each fault with its own byte offset.
        Diagnostics::check_with_repeats(verify::module(&self.module))?;
        Ok(self.module)
    }
}

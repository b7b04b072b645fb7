//! The state of a run: its memory, and the values of the block whose turn it is.

use std::rc::Rc;

use warptile_tile_ir::{Inst, Kernel, Module, ScalarType, TileType, Type, Value};

use crate::code::Code;
use crate::memory::Memory;
use crate::ops::{Frame, View};
use crate::order::{Actor, Order, Token};
use crate::tile::Tile;
use crate::{Failure, FailureKind, Options, Report, layout};

pub(crate) type Outcome<T = ()> = Result<T, Report>;

/// What an SSA value holds.
#[derive(Clone)]
pub(crate) enum Datum {
    /// It is not defined yet, or no longer needed.
    Nothing,
    Tile(Tile),
    View(Rc<View>),
    Token(Token),
}

/// A block that has started.
#[derive(Default)]
pub(crate) struct Running<'a> {
    pub id: [u32; 3],
    pub actor: Actor,
    pub data: Vec<Datum>,
    /// The regions that it is in, outermost first.
    pub frames: Vec<Frame<'a>>,
    pub steps: u64,
    /// How many accesses have read memory.
    pub reads: u64,
    /// How many of those were atomic, and so may be waiting for another block.
    pub polls: u64,
    pub has_waited: bool,
    /// Whether it let dependent kernels start before it waited for its producer.
    pub signalled_first: bool,
}

pub(crate) struct Machine<'a> {
    pub module: &'a Module,
    pub kernel: &'a Kernel,
    pub grid: [u32; 3],
    pub options: &'a Options,
    pub memory: Memory<'a>,
    pub order: Order,
    pub block: Running<'a>,
    pub output: &'a mut dyn FnMut(&str),
    pub waited_first: bool,
    /// Whether blocks start in the opposite order, and take turns at every atomic access.
    pub is_contrary: bool,
    /// Values on their way between regions, kept to save an allocation on each pass of a loop.
    in_transit: Vec<Datum>,
}

impl<'a> Machine<'a> {
    pub fn new(
        module: &'a Module,
        kernel: &'a Kernel,
        code: &Code,
        grid: [u32; 3],
        memory: Memory<'a>,
        options: &'a Options,
        output: &'a mut dyn FnMut(&str),
    ) -> Self {
        let (order, (block, waited_first, is_contrary, in_transit)) =
            (Order::new(code.acquires), Default::default());
        Machine {
            module,
            kernel,
            grid,
            options,
            memory,
            order,
            block,
            output,
            waited_first,
            is_contrary,
            in_transit,
        }
    }

    pub fn ty(&self, value: Value) -> &'a Type {
        self.module.ty(self.kernel.type_of(value))
    }

    pub fn tile_type(&self, value: Value) -> &'a TileType {
        self.ty(value).as_tile().expect("the verifier required a tile")
    }

    /// The type of a tile's elements, where a pointer counts as an i64.
    pub fn scalar_type(&self, value: Value) -> ScalarType {
        self.tile_type(value).scalar().unwrap_or(ScalarType::I64)
    }

    pub fn shape(&self, value: Value) -> &'a [usize] {
        &self.tile_type(value).shape
    }

    pub fn datum(&self, value: Value) -> &Datum {
        &self.block.data[value.index()]
    }

    pub fn tile(&self, value: Value) -> &Tile {
        match self.datum(value) {
            Datum::Tile(tile) => tile,
            _ => unreachable!("the verifier required a tile in scope"),
        }
    }

    pub fn token(&self, value: Option<Value>) -> Token {
        match value.map(|value| self.datum(value)) {
            None => Token::default(),
            Some(Datum::Token(token)) => token.clone(),
            Some(_) => unreachable!("the verifier required a token in scope"),
        }
    }

    pub fn set_datum(&mut self, value: Value, datum: Datum) {
        self.block.data[value.index()] = datum;
    }

    pub fn set(&mut self, value: Value, tile: Tile) {
        self.set_datum(value, Datum::Tile(tile));
    }

    /// Copies `from` to `to` all at once, since a loop may swap the values that it carries.
    pub fn pass(&mut self, from: &[Value], to: &[Value]) {
        self.in_transit.extend(from.iter().map(|value| self.block.data[value.index()].clone()));
        for (value, datum) in to.iter().zip(self.in_transit.drain(..)) {
            self.block.data[value.index()] = datum;
        }
    }

    #[cold]
    pub fn fail(&self, inst: &Inst, kind: FailureKind) -> Report {
        self.fail_at(inst, kind, &[], 0)
    }

    /// Reports element `at` of a tile of `shape`.
    #[cold]
    pub fn fail_at(&self, inst: &Inst, kind: FailureKind, shape: &[usize], at: usize) -> Report {
        let element = (!shape.is_empty()).then(|| layout::coordinates(shape, at));
        let failure = Failure { kind, block: Some(self.block.id), element };
        Report::new(failure, self.module.locate(inst.span))
    }
}

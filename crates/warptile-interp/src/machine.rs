//! The state of a running block: its values, its memory and its budget.

use std::rc::Rc;

use warptile_tile_ir::{Inst, Kernel, Module, ScalarType, TileType, Type, Value};

use crate::ops::View;
use crate::tile::Tile;
use crate::{Buffer, Failure, FailureKind, Options, Report, layout};

pub(crate) type Outcome<T = ()> = Result<T, Report>;

/// What an SSA value holds.
#[derive(Clone)]
pub(crate) enum Datum {
    /// A token, or a value that is not defined yet.
    Nothing,
    Tile(Tile),
    View(Rc<View>),
}

pub(crate) struct Machine<'a, 'memory> {
    module: &'a Module,
    kernel: &'a Kernel,
    pub buffers: &'a mut [Buffer<'memory>],
    pub grid: [u32; 3],
    pub block: [u32; 3],
    step_budget: u64,
    steps: u64,
    data: Vec<Datum>,
    /// Values on their way between blocks, kept to save an allocation on each pass of a loop.
    in_transit: Vec<Datum>,
}

impl<'a, 'memory> Machine<'a, 'memory> {
    pub fn new(
        module: &'a Module,
        kernel: &'a Kernel,
        grid: [u32; 3],
        params: Vec<Tile>,
        buffers: &'a mut [Buffer<'memory>],
        options: &Options,
    ) -> Self {
        let mut machine = Machine {
            module,
            kernel,
            buffers,
            grid,
            block: [0; 3],
            step_budget: options.step_budget,
            steps: 0,
            data: vec![Datum::Nothing; kernel.value_count()],
            in_transit: Vec::new(),
        };
        kernel.body().args.iter().zip(params).for_each(|(param, tile)| machine.set(*param, tile));
        machine
    }

    pub fn run_block(&mut self, block: [u32; 3]) -> Outcome {
        (self.block, self.steps) = (block, 0);
        self.region(self.kernel.body()).map(drop)
    }

    /// Counts one pass of the loop `inst`.
    pub fn step(&mut self, inst: &Inst) -> Outcome {
        self.steps += 1;
        if self.steps > self.step_budget {
            return Err(self.fail(inst, FailureKind::StepBudget { budget: self.step_budget }));
        }
        Ok(())
    }

    pub fn ty(&self, value: Value) -> &'a Type {
        self.module.ty(self.kernel.type_of(value))
    }

    pub fn tile_type(&self, value: Value) -> &'a TileType {
        self.ty(value).as_tile().expect("the verifier required a tile")
    }

    pub fn scalar_type(&self, value: Value) -> ScalarType {
        self.tile_type(value).scalar().expect("the verifier required numbers")
    }

    pub fn shape(&self, value: Value) -> &'a [usize] {
        &self.tile_type(value).shape
    }

    pub fn datum(&self, value: Value) -> &Datum {
        &self.data[value.index()]
    }

    pub fn tile(&self, value: Value) -> &Tile {
        match self.datum(value) {
            Datum::Tile(tile) => tile,
            _ => unreachable!("the verifier required a tile in scope"),
        }
    }

    pub fn scalar(&self, value: Value) -> u64 {
        self.tile(value).bits(0)
    }

    pub fn set_datum(&mut self, value: Value, datum: Datum) {
        self.data[value.index()] = datum;
    }

    pub fn set(&mut self, value: Value, tile: Tile) {
        self.set_datum(value, Datum::Tile(tile));
    }

    /// Copies `from` to `to` all at once, since a loop may swap the values that it carries.
    pub fn pass(&mut self, from: &[Value], to: impl IntoIterator<Item = Value>) {
        self.in_transit.extend(from.iter().map(|value| self.data[value.index()].clone()));
        for (value, datum) in to.into_iter().zip(self.in_transit.drain(..)) {
            self.data[value.index()] = datum;
        }
    }

    #[cold]
    pub fn fail(&self, inst: &Inst, kind: FailureKind) -> Report {
        self.fail_at(inst, kind, Vec::new())
    }

    #[cold]
    pub fn fail_at(&self, inst: &Inst, kind: FailureKind, element: Vec<usize>) -> Report {
        let element = Some(element).filter(|element| !element.is_empty());
        Report::new(
            Failure { kind, block: Some(self.block), element },
            self.module.locate(inst.span),
        )
    }

    #[cold]
    pub fn unsupported(&self, inst: &Inst, detail: &str) -> Report {
        let what = format!("cuda_tile.{}{detail}", inst.op.info().name);
        self.fail(inst, FailureKind::Unsupported { what })
    }

    /// Fails at the first place in `value` for which `fault` gives a reason.
    pub fn check_each(
        &self,
        inst: &Inst,
        value: Value,
        fault: impl Fn(usize) -> Option<FailureKind>,
    ) -> Outcome {
        for at in 0..self.tile(value).len() {
            if let Some(kind) = fault(at) {
                return Err(self.fail_at(inst, kind, layout::coordinates(self.shape(value), at)));
            }
        }
        Ok(())
    }
}

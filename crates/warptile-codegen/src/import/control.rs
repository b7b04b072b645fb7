//! Branches, loops and folds.

use warptile_dtype::ScalarType;
use warptile_tile_ir::{self as tile, Comparison, Direction, Inst, Op, Type};

use super::{Importer, Meaning, Outcome, axes};
use crate::ir::{Fold, FoldKind, Integer, Jump, Kind, Sign, Value};

/// A construct that is being imported, with the values that its terminators set.
pub enum Frame {
    If { results: Vec<tile::Value> },
    Loop { arguments: Vec<tile::Value>, results: Vec<tile::Value> },
    Fold(Value),
}

impl<'a> Importer<'a> {
    pub(super) fn control(&mut self, inst: &'a Inst) -> Outcome<bool> {
        let results: Vec<tile::Value> = inst.results.iter().collect();
        match &inst.op {
            Op::If { condition, then_block, else_block } => {
                self.branch(*condition, [then_block, else_block], results)?;
            }
            Op::For { unsigned, lower, upper, step, initial, body } => {
                let sign = if *unsigned { Sign::Unsigned } else { Sign::Signed };
                self.counted_loop([*lower, *upper, *step], sign, initial, body, results)?;
            }
            Op::Loop { initial, body } => {
                let variables = self.declare(&[&body.args[..], &results].concat());
                self.assign(&body.args, initial);
                let owner = self.ir.own(Kind::Loop, Vec::new(), &variables);
                let mark = self.ir.open(owner);
                self.region(body, Frame::Loop { arguments: body.args.clone(), results })?;
                self.ir.close(owner, mark);
            }
            Op::Reduce { axis, sources, body, .. } => {
                self.fold(FoldKind::Reduce, *axis, sources, body, &results)?;
            }
            Op::Scan { axis, direction, sources, body, .. } => {
                let kind = FoldKind::Scan { is_reversed: *direction == Direction::Reverse };
                self.fold(kind, *axis, sources, body, &results)?;
            }
            Op::Yield { values } => match self.frames.last() {
                Some(Frame::If { results }) => self.assign(&results.clone(), values),
                Some(Frame::Fold(node)) => {
                    let (node, yields) = (*node, self.all(values));
                    self.fold_mut(node).yields = yields;
                }
                _ => unreachable!("the verifier allows a yield only in a branch or a fold"),
            },
            Op::Break { values } => self.leave(Jump::Break, values),
            Op::Continue { values } => self.leave(Jump::Continue, values),
            Op::Return { .. } if self.frames.is_empty() => {}
            Op::Return { .. } => _ = self.ir.statement(Kind::Jump(Jump::Return), Vec::new()),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn region(&mut self, block: &'a tile::Block, frame: Frame) -> Outcome {
        self.frames.push(frame);
        self.block(block)?;
        self.frames.pop();
        Ok(())
    }

    /// Gives each of `values` variables of its own, and lists them.
    fn declare(&mut self, values: &[tile::Value]) -> Vec<Value> {
        let first = self.ir.graph.end();
        for value in values {
            let mut variable = |importer: &mut Self, ty, bits| {
                importer.ir.push(Kind::Carried { owner: first }, ty, bits, Vec::new())
            };
            self.meanings[value.index()] = match self.ty(*value) {
                Type::Token => Meaning::Nothing,
                Type::Tile(_) => {
                    Meaning::Tile(variable(self, self.element(*value), self.bits(*value)))
                }
                view => Meaning::View(self.variable_view(view, &mut variable)),
            };
        }
        (first.0..self.ir.graph.end().0).map(Value).collect()
    }

    /// The nodes that stand for a value.
    fn parts(&self, value: tile::Value) -> Vec<Value> {
        match &self.meanings[value.index()] {
            Meaning::Nothing => Vec::new(),
            Meaning::Tile(tile) => vec![*tile],
            Meaning::View(view) => [&[view.base][..], &view.sizes, &view.strides].concat(),
        }
    }

    fn assign(&mut self, targets: &[tile::Value], values: &[tile::Value]) {
        let mut pairs = Vec::new();
        for (target, value) in targets.iter().zip(values) {
            if *self.ty(*target) == Type::Token {
                self.tokens.flow(*value, *target);
            }
            pairs.extend(self.parts(*target).into_iter().zip(self.parts(*value)));
        }
        let (variables, values): (Vec<Value>, Vec<Value>) = pairs.into_iter().unzip();
        self.ir.assign(&variables, &values);
    }

    fn leave(&mut self, jump: Jump, values: &[tile::Value]) {
        let targets = self.frames.iter().rev().find_map(|frame| match (frame, jump) {
            (Frame::Loop { results, .. }, Jump::Break) => Some(results.clone()),
            (Frame::Loop { arguments, .. }, _) => Some(arguments.clone()),
            _ => None,
        });
        self.assign(&targets.expect("the verifier keeps jumps inside loops"), values);
        if jump == Jump::Break || matches!(self.frames.last(), Some(Frame::If { .. })) {
            self.ir.statement(Kind::Jump(jump), Vec::new());
        }
    }

    fn branch(
        &mut self,
        condition: tile::Value,
        blocks: [&'a tile::Block; 2],
        results: Vec<tile::Value>,
    ) -> Outcome {
        let variables = self.declare(&results);
        let owner =
            self.ir.own(Kind::If { middle: Value(0) }, vec![self.get(condition)], &variables);
        for block in blocks {
            self.ir.graph.nodes[owner].kind = Kind::If { middle: self.ir.graph.end() };
            let mark = self.ir.open(owner);
            self.region(block, Frame::If { results: results.clone() })?;
            self.ir.close(owner, mark);
        }
        Ok(())
    }

    /// Every counted loop counts its trips from zero, so no counter can overflow.
    fn counted_loop(
        &mut self,
        bounds: [tile::Value; 3],
        sign: Sign,
        initial: &[tile::Value],
        body: &'a tile::Block,
        results: Vec<tile::Value>,
    ) -> Outcome {
        let ty = self.element(bounds[0]);
        let wide = if ty == ScalarType::I64 { ty } else { ScalarType::I32 };
        let [lower, upper, step] = bounds.map(|bound| self.ir.resize(self.get(bound), sign, wide));
        let end = self.ir.integer(Integer::Max(sign), upper, lower);
        let distance = self.ir.integer(Integer::Sub, end, lower);
        let trips = if self.ir.graph.constant(step) == Some(1) {
            distance
        } else {
            let short = self.ir.with_constant(Integer::Sub, distance, 1);
            let whole = self.ir.integer(Integer::Div(Sign::Unsigned), short, step);
            let some = self.ir.with_constant(Integer::Add, whole, 1);
            let runs = self.ir.compare(Comparison::LessThan, sign, lower, upper);
            self.ir.select(runs, some, distance)
        };

        let arguments = body.args[1..].to_vec();
        let variables = self.declare(&arguments);
        self.assign(&arguments, initial);
        let owner = self.ir.own(Kind::For, vec![trips], &variables);
        let mark = self.ir.open(owner);
        let trip = self.ir.push(Kind::Argument, wide, 0, Vec::new());
        let gone = self.ir.integer(Integer::Mul, trip, step);
        let counter = self.ir.integer(Integer::Add, lower, gone);
        let counter = self.ir.resize(counter, sign, ty);
        self.define(body.args[0], counter);
        self.region(body, Frame::Loop { arguments: arguments.clone(), results: Vec::new() })?;
        self.ir.close(owner, mark);
        for (result, argument) in results.into_iter().zip(arguments) {
            self.meanings[result.index()] = self.meanings[argument.index()].clone();
            self.tokens.flow(argument, result);
        }
        Ok(())
    }

    fn fold_mut(&mut self, node: Value) -> &mut Fold {
        match &mut self.ir.graph.nodes[node].kind {
            Kind::Fold(fold) => fold,
            _ => unreachable!("the frame was made for a fold"),
        }
    }

    fn fold(
        &mut self,
        kind: FoldKind,
        axis: usize,
        sources: &[tile::Value],
        body: &'a tile::Block,
        results: &[tile::Value],
    ) -> Outcome {
        let axis = axes(self.shape(sources[0]))[axis];
        let fold = Fold { kind, axis, arguments: Vec::new(), yields: Vec::new() };
        let (ty, bits) = (self.element(sources[0]), self.bits(sources[0]));
        let node = self.ir.push(Kind::Fold(fold.into()), ty, bits, self.all(sources));
        let mark = self.ir.open(node);
        for pair in body.args.chunks(2) {
            let pair = [pair[0], pair[1]].map(|argument| {
                let value = self.ir.push(Kind::Argument, self.element(argument), 0, Vec::new());
                self.define(argument, value);
                value
            });
            self.fold_mut(node).arguments.push(pair);
        }
        self.region(body, Frame::Fold(node))?;
        self.ir.close(node, mark);
        for (number, result) in results.iter().enumerate() {
            let (ty, bits) = (self.element(*result), self.bits(*result));
            let output = self.ir.push(Kind::Output(number), ty, bits, vec![node]);
            self.define(*result, output);
        }
        Ok(())
    }
}

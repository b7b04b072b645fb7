//! Regions, branches and loops.

use warptile_tile_ir::{Block, Inst, Op, Signedness, Value};

use crate::FailureKind;
use crate::machine::{Machine, Outcome};
use crate::number::Int;
use crate::tile::Tile;

/// The terminator that ended a region, with the values that it hands on.
pub(crate) enum Exit<'a> {
    Yield(&'a [Value]),
    Continue(&'a [Value]),
    Break(&'a [Value]),
    Return,
}

impl<'a> Machine<'a, '_> {
    pub(crate) fn region(&mut self, block: &'a Block) -> Outcome<Exit<'a>> {
        for inst in &block.ops {
            match &inst.op {
                Op::Yield { values } => return Ok(Exit::Yield(values)),
                Op::Continue { values } => return Ok(Exit::Continue(values)),
                Op::Break { values } => return Ok(Exit::Break(values)),
                Op::Return { .. } => return Ok(Exit::Return),
                Op::If { condition, then_block, else_block } => {
                    let taken = if self.scalar(*condition) != 0 { then_block } else { else_block };
                    match self.region(taken)? {
                        Exit::Yield(values) => self.pass(values, inst.results.iter()),
                        jump => return Ok(jump),
                    }
                }
                Op::Loop { initial, body } => match self.repeat(inst, initial, body)? {
                    Exit::Break(values) => self.pass(values, inst.results.iter()),
                    exit => return Ok(exit),
                },
                Op::For { unsigned, lower, upper, step, initial, body } => {
                    self.count(inst, *unsigned, [*lower, *upper, *step], initial, body)?;
                }
                Op::Reduce { axis, identities, sources, body } => {
                    self.fold(inst, *axis, None, identities, sources, body)?;
                }
                Op::Scan { axis, direction, identities, sources, body } => {
                    self.fold(inst, *axis, Some(*direction), identities, sources, body)?;
                }
                _ => self.execute(inst)?,
            }
        }
        unreachable!("the verifier required a terminator")
    }

    fn repeat(&mut self, inst: &Inst, initial: &'a [Value], body: &'a Block) -> Outcome<Exit<'a>> {
        let mut carried = initial;
        loop {
            self.step(inst)?;
            self.pass(carried, body.args.iter().copied());
            match self.region(body)? {
                Exit::Continue(values) => carried = values,
                exit => return Ok(exit),
            }
        }
    }

    fn count(
        &mut self,
        inst: &Inst,
        unsigned: bool,
        bounds: [Value; 3],
        initial: &'a [Value],
        body: &'a Block,
    ) -> Outcome {
        let ty = self.scalar_type(bounds[0]);
        let int = Int::new(ty, if unsigned { Signedness::Unsigned } else { Signedness::Signed });
        let [mut counter, upper, step] = bounds.map(|bound| int.value(self.scalar(bound)));
        if step <= 0 {
            return Err(self.fail(inst, FailureKind::LoopStep { step: step as i64 }));
        }
        let mut carried = initial;
        while counter < upper {
            self.step(inst)?;
            // The last counter may be among the carried values, so it is replaced after them.
            self.pass(carried, body.args[1..].iter().copied());
            self.set(body.args[0], Tile::splat(ty, 1, int.wrap(counter)));
            let Exit::Continue(values) = self.region(body)? else {
                unreachable!("the verifier lets only `continue` end a `for`")
            };
            carried = values;
            counter += step;
        }
        self.pass(carried, inst.results.iter());
        Ok(())
    }
}

//! Turns a Tile IR kernel into a [`Graph`].

mod builder;
mod control;
mod elementwise;
mod memory;
mod nibbles;
mod shapes;
mod tokens;

use warptile_dtype::ScalarType;
use warptile_simt::Intrinsic;
use warptile_target::Located;
use warptile_tile_ir::{self as tile, Inst, Module, Op, Signedness, Type};

pub use self::builder::Builder;
use self::memory::View;
use self::tokens::Tokens;
use crate::ir::{Function, Graph, Input, Instruction, Kind, MAX_OPERANDS, Piece, Sign, Value};
use crate::layout::low_bits;
use crate::{Convention, Error, Options};

type Outcome<T = ()> = Result<T, Located<Error>>;

/// What a Tile IR value stands for.
#[derive(Clone)]
enum Meaning {
    /// A token, or a value that is not defined yet.
    Nothing,
    Tile(Value),
    View(View),
}

struct Importer<'a> {
    module: &'a Module,
    kernel: &'a tile::Kernel,
    ir: Builder,
    meanings: Vec<Meaning>,
    tokens: Tokens,
    frames: Vec<control::Frame>,
    keeps_annotations: bool,
    convention: Convention,
}

pub fn import(module: &Module, kernel: &tile::Kernel, options: Options) -> Outcome<Graph> {
    let mut importer = Importer {
        module,
        kernel,
        ir: Builder::new(),
        meanings: vec![Meaning::Nothing; kernel.value_count()],
        tokens: Tokens::new(kernel.value_count()),
        frames: Vec::new(),
        keeps_annotations: options.keeps_annotations,
        convention: options.convention,
    };
    importer.ir.span = module.locate(kernel.span());
    for (number, argument) in kernel.body().args.iter().enumerate() {
        let ty = importer.element(*argument);
        let value = importer.ir.push(Kind::Parameter(number), ty, 0, Vec::new());
        importer.ir.graph.parameters.push(ty);
        importer.define(*argument, value);
    }
    importer.block(kernel.body())?;
    let mut graph = importer.ir.graph;
    importer.tokens.order(&mut graph);
    Ok(graph)
}

/// The index bits of each axis of a tile.
fn axes(shape: &[usize]) -> Vec<u32> {
    let below = |axis: usize| low_bits(shape[axis..].iter().map(|size| size.ilog2()).sum());
    (0..shape.len()).map(|axis| below(axis) & !below(axis + 1)).collect()
}

fn sign(signedness: Signedness) -> Sign {
    if signedness == Signedness::Signed { Sign::Signed } else { Sign::Unsigned }
}

impl<'a> Importer<'a> {
    fn ty(&self, value: tile::Value) -> &'a Type {
        self.module.ty(self.kernel.type_of(value))
    }

    fn shape(&self, value: tile::Value) -> &'a [usize] {
        self.ty(value).as_tile().map_or(&[], |tile| &tile.shape)
    }

    fn bits(&self, value: tile::Value) -> u32 {
        self.shape(value).iter().map(|size| size.ilog2()).sum()
    }

    /// The type of a tile's elements. A pointer is an `i64`.
    fn element(&self, value: tile::Value) -> ScalarType {
        self.ty(value).as_tile().and_then(tile::TileType::scalar).unwrap_or(ScalarType::I64)
    }

    fn pointee(&self, value: tile::Value) -> Option<ScalarType> {
        match &self.ty(value).as_tile()?.element {
            tile::ElementType::Pointer(pointer) => Some(pointer.pointee),
            _ => None,
        }
    }

    fn get(&self, value: tile::Value) -> Value {
        match self.meanings[value.index()] {
            Meaning::Tile(tile) => tile,
            _ => unreachable!("the verifier required a tile in scope"),
        }
    }

    fn all(&self, values: &[tile::Value]) -> Vec<Value> {
        values.iter().map(|value| self.get(*value)).collect()
    }

    fn define(&mut self, value: tile::Value, tile: Value) {
        self.meanings[value.index()] = Meaning::Tile(tile);
    }

    fn refuse<T>(&self, what: impl Into<String>) -> Outcome<T> {
        Err(Located::new(Error::Unsupported { what: what.into() }, self.ir.span.clone()))
    }

    fn block(&mut self, block: &'a tile::Block) -> Outcome {
        block.ops.iter().try_for_each(|inst| {
            if inst.span.is_some() {
                self.ir.span = self.module.locate(inst.span);
            }
            self.instruction(inst)
        })
    }

    fn instruction(&mut self, inst: &'a Inst) -> Outcome {
        if self.control(inst)? || self.memory(inst) || self.other(inst)? {
            return Ok(());
        }
        let Some(tile) = self.elementwise(inst).or_else(|| self.shaping(inst)) else {
            return self.refuse(format!("`{}`", inst.op.info().name));
        };
        self.define(inst.results.at(0), tile);
        Ok(())
    }

    /// Imports the operations that ask about the launch or talk to the host.
    fn other(&mut self, inst: &'a Inst) -> Outcome<bool> {
        let (kind, operands, token) = match &inst.op {
            Op::GetTileBlockId {} | Op::GetNumTileBlocks {} => {
                let is_id = matches!(inst.op, Op::GetTileBlockId {});
                for (axis, result) in inst.results.iter().enumerate() {
                    let kind = if is_id { Kind::BlockId(axis) } else { Kind::BlockCount(axis) };
                    let value = self.ir.pure(kind, ScalarType::I32, 0, Vec::new());
                    self.define(result, value);
                }
                return Ok(true);
            }
            Op::Annotate { intrinsic, name, is_signed, operands } => {
                let Some(intrinsic) = Intrinsic::named(intrinsic) else {
                    return self.refuse(format!("`{intrinsic}`"));
                };
                let sign = if *is_signed { Sign::Signed } else { Sign::Unsigned };
                let token = match self.keeps_annotations {
                    true => self.ir.push(
                        Kind::Annotate(intrinsic, name.clone(), sign),
                        ScalarType::I32,
                        0,
                        self.all(operands),
                    ),
                    false => self.ir.constant(ScalarType::I32, 0, 0),
                };
                inst.results.iter().for_each(|result| self.define(result, token));
                return Ok(true);
            }
            Op::Ptx { opcode, is_tile, constants, tiles } if tiles.len() <= MAX_OPERANDS => {
                let mut own = tiles.iter().map(|tile| Input::Tile(self.element(*tile)));
                let mut constants = constants.iter().map(|it| Input::Constant(it.ty, it.bits));
                let next = |is_tile: &bool| if *is_tile { own.next() } else { constants.next() };
                let inputs = is_tile.iter().filter_map(next).collect();
                let results = inst.results.iter().map(|result| self.element(result)).collect();
                let place = self.ir.graph.instructions.len() as u32;
                self.ir.graph.instructions.push(Instruction {
                    opcode: opcode.clone(),
                    inputs,
                    results,
                });
                for (number, result) in (0..=u8::MAX).zip(inst.results.iter()) {
                    let tile = self.ir.map(
                        Function::Instruction { place, number },
                        self.element(result),
                        &self.all(tiles),
                    );
                    self.define(result, tile);
                }
                return Ok(true);
            }
            Op::MakeToken {} => return Ok(true),
            Op::JoinTokens { tokens } => {
                tokens.iter().for_each(|token| self.tokens.flow(*token, inst.results.at(0)));
                return Ok(true);
            }
            Op::Assert { message, condition } => {
                let message = message.replace("%%", "%");
                (Kind::Assert(message.into()), vec![self.get(*condition)], None)
            }
            Op::PrintTko { format, values, token } => {
                (Kind::Print(self.pieces(format, values)), self.all(values), *token)
            }
            Op::MemoryFenceAliasTko { token } => (Kind::AliasFence, Vec::new(), Some(*token)),
            Op::GdcLaunchDependentsTko { token } => (Kind::LaunchDependents, Vec::new(), *token),
            Op::GdcWaitTko { token } => (Kind::WaitForPrevious, Vec::new(), *token),
            _ => return Ok(false),
        };
        let node = self.ir.statement(kind, operands);
        self.tokens.thread(node, token, inst.results.iter().last());
        Ok(true)
    }

    fn pieces(&self, mut format: &str, values: &[tile::Value]) -> Vec<Piece> {
        let (mut pieces, mut values) = (Vec::new(), values.iter());
        while let Some(start) = format.find('%') {
            let length = format[start + 1..].find(|c| "diuoxXeEfFgGaAcspn%".contains(c));
            let end = start + 2 + length.expect("the verifier required each conversion to end");
            pieces.push(Piece::Text(format[..start].to_owned()));
            pieces.push(match &format[start..end] {
                escape if escape.ends_with('%') => Piece::Text("%%".to_owned()),
                conversion => {
                    let value = values.next().expect("the verifier counted the values");
                    Piece::Tile(conversion.to_owned(), axes(self.shape(*value)))
                }
            });
            format = &format[end..];
        }
        pieces.push(Piece::Text(format.to_owned()));
        pieces
    }
}

//! Short ways to build a kernel and read back one of its tiles.

use warptile_dtype::Element;
use warptile_interp::{Arg, Buffer, FailureKind, Options, Report, run};
use warptile_tile_ir::*;

pub struct K(pub Builder);

impl K {
    pub fn new() -> K {
        K(Builder::new("k"))
    }

    pub fn tile<T: Element>(&mut self, shape: &[usize]) -> TypeId {
        self.0.intern(Type::tile(T::TYPE, shape))
    }

    pub fn shape(&self, value: Value) -> Vec<usize> {
        self.0.ty(self.0.type_of(value)).as_tile().unwrap().shape.clone()
    }

    pub fn op<T: Element>(&mut self, op: Op, shape: &[usize]) -> Value {
        let ty = self.tile::<T>(shape);
        self.0.push(op, &[ty]).at(0)
    }

    pub fn constant<T: Element>(&mut self, shape: &[usize], values: &[T]) -> Value {
        self.op::<T>(Op::Constant { elements: values.iter().map(|v| v.to_raw()).collect() }, shape)
    }

    pub fn vector<T: Element>(&mut self, values: &[T]) -> Value {
        self.constant(&[values.len()], values)
    }

    pub fn scalar<T: Element>(&mut self, value: T) -> Value {
        self.constant(&[], &[value])
    }

    /// The i32s from 0, in `shape`.
    pub fn numbered(&mut self, shape: &[usize]) -> Value {
        let source = self.op::<i32>(Op::Iota {}, &[shape.iter().product()]);
        self.op::<i32>(Op::Reshape { source }, shape)
    }

    pub fn add(&mut self, lhs: Value, rhs: Value) -> Value {
        let ty = self.0.type_of(lhs);
        self.0.push(Op::AddI { overflow: Overflow::None, lhs, rhs }, &[ty]).at(0)
    }

    pub fn less(&mut self, lhs: Value, rhs: Value) -> Value {
        let (comparison, signedness) = (Comparison::LessThan, Signedness::Signed);
        self.op::<bool>(Op::CmpI { comparison, signedness, lhs, rhs }, &[])
    }

    /// A region with `args`, which ends in the terminator that `body` gives.
    pub fn region(
        &mut self,
        args: &[TypeId],
        body: impl FnOnce(&mut K, &[Value]) -> Op,
    ) -> Box<Block> {
        self.0.open(Block::default());
        let args: Vec<Value> = args.iter().map(|ty| self.0.arg(*ty)).collect();
        let terminator = body(self, &args);
        self.0.push(terminator, &[]);
        Box::new(self.0.close())
    }

    pub fn pointer(&mut self, pointee: ScalarType) -> Value {
        let ty = self.0.intern(Type::scalar(ElementType::pointer(pointee)));
        self.0.arg(ty)
    }

    /// A partition of a new pointer parameter, with static sizes and strides.
    pub fn partition(&mut self, cut: &PartitionViewType) -> Value {
        let base = self.pointer(cut.view.element);
        let types = [Type::TensorView(cut.view.clone()), Type::PartitionView(cut.clone())];
        let [view, partition] = types.map(|ty| self.0.intern(ty));
        let make = Op::MakeTensorView { base, shape: [].into(), strides: [].into() };
        let source = self.0.push(make, &[view]).at(0);
        self.0.push(Op::MakePartitionView { source }, &[partition]).at(0)
    }

    pub fn load(&mut self, view: Value, indices: &[Value], in_bounds: bool) -> Value {
        let Type::PartitionView(cut) = self.0.ty(self.0.type_of(view)) else { panic!("no view") };
        let types = [Type::tile(cut.view.element, cut.tile.clone()), Type::Token];
        let types = types.map(|ty| self.0.intern(ty));
        let (in_bounds, indices) = (vec![in_bounds; indices.len()].into(), indices.into());
        let (order, scope, hints, token) = (MemoryOrder::Weak, None, None, None);
        let load = Op::LoadViewTko { order, scope, hints, in_bounds, view, indices, token };
        self.0.push(load, &types).at(0)
    }

    pub fn store(&mut self, tile: Value, view: Value, indices: &[Value]) {
        let ty = self.0.intern(Type::Token);
        let token = Some(self.0.push(Op::MakeToken {}, &[ty]).at(0));
        let (in_bounds, indices) = (vec![false; indices.len()].into(), indices.into());
        let (order, scope, hints) = (MemoryOrder::Weak, None, None);
        let store = Op::StoreViewTko { order, scope, hints, in_bounds, tile, view, indices, token };
        self.0.push(store, &[ty]);
    }

    pub fn finish(mut self) -> Module {
        self.0.push(Op::Return { values: [].into() }, &[]);
        self.0.finish().unwrap()
    }

    /// Runs one block with a pointer to each of `inputs`, and gives the elements of `value`.
    pub fn read<T: Element>(mut self, value: Value, inputs: &[&[u8]]) -> Result<Vec<T>, Report> {
        let count = self.shape(value).iter().product();
        let flat = self.op::<T>(Op::Reshape { source: value }, &[count]);
        let view = self.partition(&cut(T::TYPE, &[count as u64], &[1], &[count]));
        let zero = self.scalar(0i32);
        self.store(flat, view, &[zero]);

        let mut output = vec![0; count * size_of::<T>()];
        let mut buffers: Vec<Buffer> = inputs.iter().map(|bytes| Buffer::ReadOnly(bytes)).collect();
        buffers.push(Buffer::Writable(&mut output));
        launch(&self.finish(), [1; 3], &mut buffers)?;
        let raw = |bytes: &[u8]| bytes.iter().rfold(0, |raw, byte| raw << 8 | u64::from(*byte));
        Ok(output.chunks(size_of::<T>()).map(|bytes| T::from_raw(raw(bytes))).collect())
    }
}

pub fn cut(
    element: ScalarType,
    shape: &[u64],
    strides: &[u64],
    tile: &[usize],
) -> PartitionViewType {
    let known = |extents: &[u64]| extents.iter().copied().map(Some).collect();
    PartitionViewType::new(
        TensorViewType::new(element, known(shape), known(strides)),
        tile.into(),
        None,
    )
}

/// Runs `module` with a pointer to the start of each buffer.
pub fn launch(module: &Module, grid: [u32; 3], buffers: &mut [Buffer]) -> Result<(), Report> {
    let args: Vec<Arg> =
        (0..buffers.len()).map(|buffer| Arg::Pointer { buffer, offset: 0 }).collect();
    run(module, "k", grid, &args, buffers, &Options::default())
}

pub fn eval<T: Element>(build: impl FnOnce(&mut K) -> Value) -> Result<Vec<T>, Report> {
    let mut k = K::new();
    let value = build(&mut k);
    k.read(value, &[])
}

pub fn unary<A: Element, R: Element>(
    values: &[A],
    op: impl FnOnce(Value) -> Op,
) -> Result<Vec<R>, Report> {
    eval(|k| {
        let source = k.vector(values);
        k.op::<R>(op(source), &[values.len()])
    })
}

pub fn binary<A: Element, R: Element>(
    lhs: &[A],
    rhs: &[A],
    op: impl FnOnce(Value, Value) -> Op,
) -> Result<Vec<R>, Report> {
    eval(|k| {
        let op = op(k.vector(lhs), k.vector(rhs));
        k.op::<R>(op, &[lhs.len()])
    })
}

/// The kind of a failure, and its element's coordinates.
pub fn failure<T: std::fmt::Debug>(outcome: Result<T, Report>) -> (FailureKind, Vec<usize>) {
    let failure = outcome.unwrap_err().cause().clone();
    (failure.kind, failure.element.unwrap_or_default())
}

//! Short ways to build kernels. Types are spelled `token`, `f32`, `4x8xf32` or `*f32`.

use std::cell::{RefCell, RefMut};

use warptile_target::{Diagnostics, Source, Span};
use warptile_tile_ir::*;

pub struct K(RefCell<Builder>);

fn parse(text: &str) -> Type {
    if text == "token" {
        return Type::Token;
    }
    let mut parts: Vec<&str> = text.split('x').collect();
    let element = parts.pop().unwrap();
    let scalar =
        *ScalarType::ALL.iter().find(|ty| ty.name() == element.trim_start_matches('*')).unwrap();
    let shape: Vec<usize> = parts.iter().map(|size| size.parse().unwrap()).collect();
    if element.starts_with('*') {
        Type::tile(ElementType::pointer(scalar), shape)
    } else {
        Type::tile(scalar, shape)
    }
}

/// A row-major view of three tiles less an element along each axis, cut into tiles of `shape`.
pub fn cut(element: ScalarType, shape: &[usize]) -> PartitionViewType {
    // Two 4-bit elements share a byte, so their sizes stay even.
    let less = u64::from(element.bits() != 4);
    let sizes: Vec<u64> = shape.iter().map(|size| 3 * *size as u64 - less).collect();
    let strides = (1..=sizes.len()).map(|next| Some(sizes[next..].iter().product())).collect();
    let view = TensorViewType::new(element, sizes.into_iter().map(Some).collect(), strides);
    PartitionViewType::new(view, shape.into(), None)
}

impl K {
    /// The kernel `k`, whose body is what `build` adds and then a `return`.
    pub fn module<R>(build: impl FnOnce(&K) -> R) -> Result<Module, Diagnostics<VerifyError>> {
        let k = K(RefCell::new(Builder::new("k")));
        build(&k);
        k.end();
        k.0.into_inner().finish()
    }

    pub fn builder(&self) -> RefMut<'_, Builder> {
        self.0.borrow_mut()
    }

    fn end(&self) {
        self.push(Op::Return { values: [].into() }, &[]);
    }

    pub fn next_kernel(&self, name: &str) {
        self.end();
        self.builder().next_kernel(name);
    }

    /// Puts the operations that follow at a place in `file`.
    pub fn at(&self, file: &str, line: u32, column: u32) -> Option<SpanId> {
        let span = Some(self.builder().intern_span(Span::new(Source::named(file), line, column)));
        self.builder().set_span(span);
        span
    }

    pub fn ty(&self, text: &str) -> TypeId {
        self.builder().intern(parse(text))
    }

    pub fn push(&self, op: Op, results: &[&str]) -> Results {
        self.typed(op, results.iter().map(|text| parse(text)))
    }

    pub fn typed(&self, op: Op, results: impl IntoIterator<Item = Type>) -> Results {
        let types: Vec<TypeId> = results.into_iter().map(|ty| self.builder().intern(ty)).collect();
        self.builder().push(op, &types)
    }

    pub fn value(&self, op: Op, ty: &str) -> Value {
        self.push(op, &[ty]).at(0)
    }

    /// Adds `op` and stores its results, so that the assembler has to compile it.
    pub fn kept(&self, op: Op, results: &[&str]) {
        self.push(op, results).iter().for_each(|result| self.keep(result));
    }

    pub fn constant(&self, ty: &str, elements: &[u64]) -> Value {
        self.value(Op::Constant { elements: elements.into() }, ty)
    }

    pub fn zeros(&self, count: usize) -> Box<[Value]> {
        vec![self.constant("i32", &[0]); count].into()
    }

    pub fn param(&self, ty: &str) -> Value {
        let ty = self.ty(ty);
        self.builder().arg(ty)
    }

    /// A value that the assembler knows nothing about.
    pub fn input(&self, ty: &str) -> Value {
        match parse(ty) {
            Type::Tile(tile) if tile.shape.is_empty() => self.param(ty),
            Type::Tile(tile) if tile.scalar() == Some(ScalarType::I4) => {
                let source = self.input(&format!("{}xi8", tile.elements() / 2));
                let source = self.value(Op::Unpack { source }, &format!("{}xi4", tile.elements()));
                self.value(Op::Reshape { source }, ty)
            }
            Type::Tile(TileType { element: ElementType::Scalar(scalar), shape, .. }) => {
                let load = self.load(self.partition(&cut(scalar, &shape)), shape.len());
                self.push(load, &[ty, "token"]).at(0)
            }
            Type::Tile(TileType { element, shape, .. }) => {
                let source = self.param(ty.rsplit('x').next().unwrap());
                let ones = Type::tile(element, vec![1; shape.len()]);
                let source = self.typed(Op::Reshape { source }, [ones]).at(0);
                self.value(Op::Broadcast { source }, ty)
            }
            _ => self.value(Op::MakeToken {}, ty),
        }
    }

    fn type_of(&self, value: Value) -> Type {
        let builder = self.builder();
        builder.ty(builder.type_of(value)).clone()
    }

    pub fn keep(&self, mut tile: Value) {
        let Type::Tile(TileType { element, mut shape, .. }) = self.type_of(tile) else { return };
        let view = match element {
            ElementType::Scalar(ScalarType::I4) => {
                let count: usize = shape.iter().product();
                let source = self.value(Op::Reshape { source: tile }, &format!("{count}xi4"));
                return self.kept(Op::Pack { source }, &[&format!("{}xi8", count / 2)]);
            }
            ElementType::Scalar(scalar) => {
                if shape.is_empty() {
                    shape = vec![1];
                    tile =
                        self.typed(Op::Reshape { source: tile }, [Type::tile(scalar, [1])]).at(0);
                }
                self.partition(&cut(scalar, &shape))
            }
            ElementType::Pointer(PointerType { pointee, .. }) => {
                let first = Op::Extract { source: tile, indices: self.zeros(shape.len()) };
                let source = self.typed(first, [Type::tile(element, vec![1; shape.len()])]).at(0);
                let base = self.typed(Op::Reshape { source }, [Type::scalar(element)]).at(0);
                (tile, shape) = (self.constant(&format!("1x{pointee}"), &[1]), vec![1]);
                self.partition_at(base, &cut(pointee, &shape))
            }
            other => panic!("no way to store {other}"),
        };
        self.push(self.store(tile, view, shape.len()), &["token"]);
    }

    pub fn view(&self, base: Value, view: &TensorViewType) -> Value {
        let make = Op::MakeTensorView { base, shape: [].into(), strides: [].into() };
        self.typed(make, [Type::TensorView(view.clone())]).at(0)
    }

    pub fn partition_at(&self, base: Value, cut: &PartitionViewType) -> Value {
        let source = self.view(base, &cut.view);
        self.typed(Op::MakePartitionView { source }, [Type::PartitionView(cut.clone())]).at(0)
    }

    pub fn partition(&self, cut: &PartitionViewType) -> Value {
        self.partition_at(self.base(&cut.view), cut)
    }

    /// A parameter that can be the base of `view`.
    pub fn base(&self, view: &TensorViewType) -> Value {
        let ty = self.builder().intern(Type::scalar(PointerType::new(view.element, view.class)));
        self.builder().arg(ty)
    }

    /// A plain load of the first tile.
    pub fn load(&self, view: Value, rank: usize) -> Op {
        let (in_bounds, indices) = (vec![false; rank].into(), self.zeros(rank));
        Op::LoadViewTko {
            order: MemoryOrder::Weak,
            scope: None,
            hints: None,
            in_bounds,
            view,
            indices,
            token: None,
        }
    }

    /// A plain store to the first tile.
    pub fn store(&self, tile: Value, view: Value, rank: usize) -> Op {
        let (in_bounds, indices) = (vec![false; rank].into(), self.zeros(rank));
        Op::StoreViewTko {
            order: MemoryOrder::Weak,
            scope: None,
            hints: None,
            in_bounds,
            tile,
            view,
            indices,
            token: None,
        }
    }

    /// Loads or stores an 8x8 tile of f32, once `change` has had its way with the options.
    pub fn access(&self, is_load: bool, change: impl FnOnce(Access<'_>)) {
        let view = self.partition(&cut(ScalarType::F32, &[8, 8]));
        let mut op =
            if is_load { self.load(view, 2) } else { self.store(self.input("8x8xf32"), view, 2) };
        let (Op::LoadViewTko { order, scope, hints, in_bounds, view, indices, token }
        | Op::StoreViewTko { order, scope, hints, in_bounds, view, indices, token, .. }) = &mut op
        else {
            unreachable!()
        };
        change(Access { order, scope, hints, in_bounds, view, indices, token });
        self.kept(op, if is_load { &["8x8xf32", "token"] } else { &["token"] });
    }

    /// A region with `args`, which ends in the operation that `body` gives.
    pub fn region(&self, args: &[&str], body: impl FnOnce(&[Value]) -> Op) -> Box<Block> {
        self.builder().open(Block::default());
        let args: Vec<Value> = args.iter().map(|ty| self.param(ty)).collect();
        self.push(body(&args), &[]);
        Box::new(self.builder().close())
    }

    /// An `if` with no results and no `else`.
    pub fn when(&self, condition: Value, then: impl FnOnce() -> Op) {
        let then_block = self.region(&[], |_| then());
        let else_block = self.region(&[], |_| Op::Yield { values: [].into() });
        self.push(Op::If { condition, then_block, else_block }, &[]);
    }
}

/// The fields that loads and stores share.
pub struct Access<'a> {
    pub order: &'a mut MemoryOrder,
    pub scope: &'a mut Option<MemoryScope>,
    pub hints: &'a mut Option<Hints>,
    pub in_bounds: &'a mut Box<[bool]>,
    pub view: &'a mut Value,
    pub indices: &'a mut Box<[Value]>,
    pub token: &'a mut Option<Value>,
}

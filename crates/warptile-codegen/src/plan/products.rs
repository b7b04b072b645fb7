//! How each matrix product is done, and the layouts that this forces.

use rustc_hash::{FxHashMap, FxHashSet};
use warptile_dtype::ScalarType::{self, BF16, F8E4M3FN, F8E5M2, F16, F64, I8, TF32};
use warptile_ptx::Target;

use super::buffers::{DEPTH_BYTES, Swizzled};
use super::pipeline::Pipeline;
use super::{Analysis, WARPGROUP_BITS};
use crate::ir::{Kind, PerNode, Product, Value};
use crate::layout::{LANE_BITS, Layout, union};

/// The places of the left factor, the right factor and the accumulator in arrays of three.
pub const A: usize = 0;
pub const B: usize = 1;
pub const C: usize = 2;

/// The index bits of the rows of one `wgmma`, and of its most columns.
pub const WGMMA_ROW_BITS: usize = 6;
const WGMMA_COLUMN_BITS: usize = 8;

/// One bit of one side of a product, as an index bit of each matrix. It is zero where it is absent.
pub type Bit = [u32; 3];

/// A product's sides, each from its lowest bit.
#[derive(Clone, Debug)]
pub struct Sides {
    pub batch: Vec<Bit>,
    pub m: Vec<Bit>,
    pub n: Vec<Bit>,
    pub k: Vec<Bit>,
}

/// The bits of one matrix.
pub fn of(matrix: usize, bits: &[Bit]) -> Vec<u32> {
    bits.iter().map(|bit| bit[matrix]).collect()
}

/// Bit number `nth` of a side. One that the side lacks is zero, so a short side is repeated.
pub fn nth(side: &[Bit], nth: usize) -> Bit {
    side.get(nth).copied().unwrap_or_default()
}

/// Every combination of `bits`, as an index of each matrix.
pub fn combinations(bits: &[Bit]) -> impl Iterator<Item = Bit> + Clone + use<'_> {
    (0..1usize << bits.len()).map(|chosen| {
        let set = || (0..bits.len()).filter(move |place| chosen >> place & 1 == 1);
        [A, B, C].map(|matrix| union(set().map(|place| bits[place][matrix])))
    })
}

impl Sides {
    fn new(Product { batch, m, n, k, .. }: Product) -> Sides {
        let side = |count: u32, first: [Option<u32>; 3]| {
            (0..count)
                .map(|nth| first.map(|first| first.map_or(0, |first| 1 << (first + nth))))
                .collect()
        };
        Sides {
            batch: side(batch, [Some(m + k), Some(k + n), Some(m + n)]),
            m: side(m, [Some(k), None, Some(n)]),
            n: side(n, [None, Some(0), Some(0)]),
            k: side(k, [Some(0), Some(n), None]),
        }
    }

    /// The sides of the transposed product, whose left factor is this one's right.
    fn swapped(self) -> Sides {
        let swap = |side: Vec<Bit>| side.into_iter().map(|[a, b, c]| [b, a, c]).collect();
        Sides { batch: swap(self.batch), m: swap(self.n), n: swap(self.m), k: swap(self.k) }
    }

    /// Takes the top bit of the batch, or else of M or N while more than `least` of each remain.
    fn split(&mut self, least: [usize; 2], prefers_rows: bool) -> Bit {
        let (has_rows, has_columns) = (self.m.len() > least[0], self.n.len() > least[1]);
        let side = match () {
            () if !self.batch.is_empty() => &mut self.batch,
            () if has_rows && (prefers_rows || !has_columns || self.m.len() >= self.n.len()) => {
                &mut self.m
            }
            () if has_columns => &mut self.n,
            () => return Bit::default(),
        };
        side.pop().unwrap_or_default()
    }
}

/// A form of `mma.sync`.
#[derive(Clone, Copy, Debug)]
pub struct Mma {
    /// The factors' type as the instruction takes it.
    pub ty: ScalarType,
    pub row_bits: usize,
    pub depth_bits: usize,
    since: u32,
}

/// For each type, the largest form comes first.
const FORMS: &[Mma] = &{
    const fn form(ty: ScalarType, rows: usize, depth: usize, since: u32) -> Mma {
        Mma { ty, row_bits: rows.ilog2() as usize, depth_bits: depth.ilog2() as usize, since }
    }
    [
        form(F16, 16, 16, 80),
        form(F16, 16, 8, 75),
        form(BF16, 16, 16, 80),
        form(BF16, 16, 8, 80),
        form(TF32, 16, 8, 80),
        form(TF32, 16, 4, 80),
        form(F64, 8, 4, 80),
        form(I8, 16, 32, 80),
        form(I8, 8, 16, 75),
        form(F8E4M3FN, 16, 32, 89),
        form(F8E5M2, 16, 32, 89),
    ]
};

/// Where a factor is read from.
#[derive(Clone, Debug)]
pub enum Source {
    Registers(Layout),
    /// The ring's buffer that the factor was loaded into, as the factor sees it.
    Ring(Swizzled),
    /// A buffer that the consumers write first.
    Staged(Swizzled),
}

impl Source {
    pub fn buffer(&self) -> Option<&Swizzled> {
        if let Source::Ring(buffer) | Source::Staged(buffer) = self { Some(buffer) } else { None }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Unit {
    /// Fused multiply-adds.
    Scalar,
    Warp(Mma),
    /// `wgmma`, with this many index bits of columns in each instruction.
    Warpgroup {
        column_bits: usize,
        promotes: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Method {
    pub unit: Unit,
    /// The left and the right factor. They may be the transposed product's.
    pub factors: [Value; 2],
    pub is_swapped: bool,
    pub sources: [Source; 2],
    pub acc: Layout,
    /// What is left of the sides once the warps or warpgroups have taken their bits.
    pub sides: Sides,
    /// The bit that each bit of a warp's or a warpgroup's number stands for.
    pub teams: Vec<Bit>,
}

/// The index bits along K that share a register.
pub fn packed_bits(ty: ScalarType) -> usize {
    (4 / ty.bytes()).max(1).ilog2() as usize
}

/// The layouts of all three matrices on tensor cores, given what the warps' bits stand for.
fn fragments(
    kernel: &Analysis,
    value: Value,
    factors: [Value; 2],
    sides: &Sides,
    ty: ScalarType,
    warps: &[Bit],
) -> [Layout; 3] {
    let Sides { m, n, k, .. } = sides;
    let along = [0, 1].map(|place| nth(k, packed_bits(ty) + place));
    let group = |side: &[Bit]| [0, 1, 2].map(|place| nth(side, place));
    let lanes = [(along, group(m)), (along, group(n)), ([nth(n, 1), nth(n, 2)], group(m))];
    [A, B, C].map(|matrix| {
        let (tile, (in_group, group)) = ([factors[A], factors[B], value][matrix], &lanes[matrix]);
        Layout::new(
            kernel.graph[tile].bits,
            in_group.iter().chain(group).chain(warps).map(|bit| bit[matrix]),
        )
    })
}

impl Analysis<'_> {
    fn factor_type(&self, value: Value) -> ScalarType {
        self.graph[self.graph[value].operands[A]].ty
    }

    /// Whether `wgmma` must add FP8's short accumulator to a full one after each product.
    pub fn promotes(&self, value: Value) -> bool {
        let is_fast = self.graph[value].product().is_some_and(|product| product.is_fast);
        matches!(self.factor_type(value), F8E4M3FN | F8E5M2) && !is_fast
    }

    /// Whether a product's left factor may be made from another's result. With whole rows in each
    /// warp, it then stays in its threads.
    pub fn is_chained(&self, live: &PerNode<bool>) -> bool {
        let graph = self.graph;
        let products =
            graph.values().filter(|value| live[*value] && graph[*value].product().is_some());
        products
            .skip(1)
            .any(|value| graph[graph.unspread(graph[value].operands[A]).0].access().is_none())
    }

    /// Whether `wgmma` can do a product, and if so whether it should do the transposed one.
    pub fn suits_wgmma(&self, pipeline: &Pipeline, value: Value) -> Option<bool> {
        let (graph, ty) = (self.graph, self.factor_type(value));
        let (product, operands) = (graph[value].product()?, &graph[value].operands);
        let has_wgmma =
            self.arch() == 90 && Target::specific(self.target.arch()) == Some(self.target);
        let has_type =
            matches!(ty, F16 | BF16 | TF32 | I8 | F8E4M3FN | F8E5M2) && graph[operands[B]].ty == ty;
        let is_deep = (ty.bytes() as u32) << product.k >= DEPTH_BYTES;
        if !has_wgmma || !has_type || !is_deep || graph.is_private(value) || self.uses.has_calls {
            return None;
        }
        let fits = |rows: u32, columns: u32| rows as usize >= WGMMA_ROW_BITS && columns >= 3;
        // Only the left factor can come from registers, so that is the place for a computed one.
        let sides = Sides::new(product);
        let is_ready = |matrix: usize, across: &[Bit]| {
            let across = &across[..across.len().min(WGMMA_COLUMN_BITS)];
            self.ring_source(pipeline, operands[matrix], matrix, across, &sides.k).is_some()
        };
        if fits(product.n, product.m) && is_ready(A, &sides.m) && !is_ready(B, &sides.n) {
            return Some(true);
        }
        fits(product.m, product.n).then_some(false)
    }

    fn ring_source(
        &self,
        pipeline: &Pipeline,
        factor: Value,
        matrix: usize,
        across: &[Bit],
        k: &[Bit],
    ) -> Option<Source> {
        let (load, map) = self.graph.unspread(factor);
        let buffer = pipeline.load(load)?.buffer.seen_through(&map);
        let depth = (DEPTH_BYTES / buffer.element_bytes).ilog2() as usize;
        buffer.descriptor(&of(matrix, across), &of(matrix, &k[..depth]))?;
        Some(Source::Ring(buffer))
    }

    fn staged_source(&self, factor: Value, matrix: usize, across: &[Bit], k: &[Bit]) -> Source {
        let (node, (_, map)) = (&self.graph[factor], self.graph.unspread(factor));
        let buffer = |side: &[Bit]| {
            Swizzled::new(node.bits, node.ty.bytes() as u32, union(of(matrix, side)))
        };
        // The rows follow the tile's own, which spares a transposition.
        let is_across =
            node.ty.bits() == 16 && across.len() >= 4 && map.apply(across[0][matrix]) == 1;
        Source::Staged(buffer(if is_across && !self.uses.is_lazy[self.graph.unspread(factor).0] {
            across
        } else {
            k
        }))
    }

    /// Whether a factor is made anew each time that `product` runs: on each trip of the loop around
    /// it, or else for each tile block.
    fn varies(&self, pipeline: &Pipeline, factor: Value, product: Value) -> bool {
        let (graph, around) = (self.graph, self.graph.innermost_loop(product));
        let (mut work, mut seen) = (vec![factor], FxHashSet::default());
        while let Some(value) = work.pop() {
            let made = if let Kind::Carried { owner } = graph[value].kind { owner } else { value };
            match graph[value].kind {
                _ if around.is_some_and(|around| made < around) || !seen.insert(value) => {}
                Kind::Carried { .. } | Kind::Argument | Kind::Product(_) => return true,
                Kind::BlockId(_) if around.is_none() => return true,
                _ if pipeline.load(value).is_some() => return true,
                _ => work.extend(&graph[value].operands),
            }
        }
        false
    }

    fn warpgroup_method(
        &self,
        pipeline: &Pipeline,
        value: Value,
        thread_bits: usize,
        registers: &mut u32,
    ) -> Option<Method> {
        let groups = thread_bits.checked_sub(WARPGROUP_BITS)?;
        let is_swapped = self.suits_wgmma(pipeline, value)?;
        let (graph, node, ty) = (self.graph, &self.graph[value], self.factor_type(value));
        let (mut factors, mut whole) =
            ([node.operands[A], node.operands[B]], Sides::new(node.product()?));
        if is_swapped {
            (factors, whole) = ([factors[B], factors[A]], whole.swapped());
        }
        let mut sides = whole.clone();
        // A transposed factor cannot be cut within a row of its buffer.
        let teams: Vec<Bit> = (0..groups).map(|_| sides.split([WGMMA_ROW_BITS, 6], true)).collect();
        let warps = [&whole.m[4..WGMMA_ROW_BITS], &teams].concat();
        let [left, _, acc] = fragments(self, value, factors, &whole, ty, &warps);

        let promotes = self.promotes(value);
        let column_bits = sides.n.len().min(WGMMA_COLUMN_BITS - usize::from(promotes));
        let source = |matrix: usize, instruction: &[Bit], across: &[Bit]| {
            let ring = self.ring_source(pipeline, factors[matrix], matrix, instruction, &whole.k);
            ring.unwrap_or_else(|| self.staged_source(factors[matrix], matrix, across, &whole.k))
        };
        // Before CUDA 13.3, ptxas may reuse the registers of a factor that is the same on each trip.
        let left = match source(A, &whole.m[..WGMMA_ROW_BITS], &whole.m) {
            Source::Staged(_) if self.varies(pipeline, factors[A], value) => {
                Source::Registers(left)
            }
            shared => shared,
        };
        let made = graph.unspread(factors[A]).0;
        if let Source::Registers(layout) = left
            && (self.uses.is_lazy[made] || pipeline.load(made).is_some())
        {
            *registers += (layout.len() * ty.bytes() / 4) as u32;
        }
        *registers += u32::from(promotes) << (column_bits - 1);
        let sources = [left, source(B, &sides.n[..column_bits], &whole.n)];
        let unit = Unit::Warpgroup { column_bits, promotes };
        Some(Method { unit, factors, is_swapped, sources, acc, sides, teams })
    }

    pub fn mma_form(&self, value: Value) -> Option<Mma> {
        let (product, own) = (self.graph[value].product()?, self.factor_type(value));
        let is_alike = self.graph[self.graph[value].operands[B]].ty == own;
        let find = |ty: ScalarType| {
            let fits = |form: &&Mma| {
                form.ty == ty && form.since <= self.arch() && form.depth_bits <= product.k as usize
            };
            FORMS.iter().find(fits).copied().filter(|_| !self.graph.is_private(value))
        };
        match own {
            // Every FP8 value is an `f16`, whose products are summed in full.
            F8E4M3FN | F8E5M2 => {
                find(own).filter(|_| product.is_fast && is_alike).or_else(|| find(F16))
            }
            _ => find(own),
        }
    }

    fn warp_method(&self, value: Value, thread_bits: usize, is_chained: bool) -> Option<Method> {
        let (form, node) = (self.mma_form(value)?, &self.graph[value]);
        let (factors, whole) = ([node.operands[A], node.operands[B]], Sides::new(node.product()?));
        let mut sides = whole.clone();
        let teams: Vec<Bit> =
            (LANE_BITS..thread_bits).map(|_| sides.split([form.row_bits, 3], is_chained)).collect();
        let [left, right, acc] = fragments(self, value, factors, &whole, form.ty, &teams);
        let sources = [left, right].map(Source::Registers);
        Some(Method {
            unit: Unit::Warp(form),
            factors,
            is_swapped: false,
            sources,
            acc,
            sides,
            teams,
        })
    }

    fn scalar_method(&self, pipeline: &Pipeline, value: Value, thread_bits: usize) -> Method {
        let (graph, node) = (self.graph, &self.graph[value]);
        let whole = Sides::new(node.product().expect("only products have a method"));
        let (factors, mut sides) = ([node.operands[A], node.operands[B]], whole.clone());
        // Each thread has a block of rows and columns that is as square as can be.
        let count = if graph.is_private(value) { 0 } else { thread_bits };
        let mut teams: Vec<Bit> = (0..count).map(|_| sides.split([0, 0], false)).collect();
        teams.sort_by_key(|bit| bit[C].wrapping_sub(1));
        let layout = |matrix: usize, tile: Value| Layout::new(graph[tile].bits, of(matrix, &teams));
        let sources = [A, B].map(|matrix| {
            let (factor, (load, map)) = (&graph[factors[matrix]], graph.unspread(factors[matrix]));
            let own = layout(matrix, factors[matrix]);
            let across = union(of(matrix, if matrix == A { &whole.m } else { &whole.n }));
            match pipeline.load(load) {
                _ if count == 0 || own.len() <= 32 => Source::Registers(own),
                Some(load) => Source::Ring(load.buffer.seen_through(&map)),
                None => {
                    Source::Staged(Swizzled::new(factor.bits, factor.ty.bytes() as u32, across))
                }
            }
        });
        Method {
            unit: Unit::Scalar,
            factors,
            is_swapped: false,
            sources,
            acc: layout(C, value),
            sides,
            teams,
        }
    }
}

/// Whether no thread reads the buffer of `load` itself.
pub fn only_wgmma_reads(
    kernel: &Analysis,
    products: &FxHashMap<Value, Method>,
    load: Value,
) -> bool {
    let graph = kernel.graph;
    kernel.uses.readers(load).into_iter().all(|reader| {
        let Some(Method { unit: Unit::Warpgroup { .. }, factors, sources, .. }) =
            products.get(&reader)
        else {
            return false;
        };
        let is_direct = |(factor, source): (&Value, &Source)| {
            graph.unspread(*factor).0 == load && matches!(source, Source::Ring(_))
        };
        let is_apart = |operand: Value| {
            let source = graph.unspread(operand).0;
            source != load && (!kernel.uses.is_lazy[source] || graph.constant(source).is_some())
        };
        is_apart(graph[reader].operands[C])
            && factors.iter().zip(sources).all(|own| is_direct(own) || is_apart(*own.0))
    })
}

/// `registers` are those of a thread's tiles. It adds what the products need besides.
pub fn choose(
    kernel: &Analysis,
    pipeline: &Pipeline,
    live: &PerNode<bool>,
    thread_bits: usize,
    registers: &mut u32,
) -> FxHashMap<Value, Method> {
    let graph = kernel.graph;
    let products = graph.values().filter(|value| live[*value] && graph[*value].product().is_some());
    let is_chained = kernel.is_chained(live);
    let mut method = |value| {
        (kernel.warpgroup_method(pipeline, value, thread_bits, registers))
            .or_else(|| kernel.warp_method(value, thread_bits, is_chained))
            .unwrap_or_else(|| kernel.scalar_method(pipeline, value, thread_bits))
    };
    products.clone().map(|value| (value, method(value))).collect()
}

//! Valid kernels on which some releases of tileiras abort. Each rule covers the shapes that were
//! seen to fail with the real assembler.

use warptile_target::{ArchSet, CudaVersion, Refusal};

use super::Gate;
use crate::{Block, Inst, Kernel, Op, ScalarType, Value};

/// The architectures whose large products accumulate in tensor memory.
const WITH_TENSOR_MEMORY: ArchSet =
    ArchSet::SM_100.union(ArchSet::SM_103).union(ArchSet::SM_107).union(ArchSet::SM_110);

impl Gate<'_> {
    pub(super) fn aborts(&mut self, kernel: &Kernel) {
        let has_tensor_memory = WITH_TENSOR_MEMORY.has(self.target.arch());
        match self.target.assembler() {
            CudaVersion::V13_3 | CudaVersion::V13_4 if has_tensor_memory => {
                kernel.body().walk(&mut |inst| self.narrow_scaled_product(kernel, inst));
            }
            CudaVersion::V13_5 => {
                let mut is_product = vec![false; kernel.value_count()];
                self.mark_products(kernel, kernel.body(), &mut is_product);
                kernel.body().walk(&mut |inst| self.scan_of_product(kernel, inst, &is_product));
            }
            _ => {}
        }
    }

    fn shape(&self, kernel: &Kernel, value: Value) -> &[usize] {
        self.module.ty(kernel.type_of(value)).as_tile().map_or(&[], |tile| &tile.shape)
    }

    fn refuse(&mut self, inst: &Inst, what: &str, remedy: &'static str, working: CudaVersion) {
        let (what, assembler, arch) =
            (what.to_owned(), self.target.assembler(), self.target.arch());
        self.refusals
            .push((Refusal::AssemblerFault { what, remedy, assembler, arch, working }, inst.span));
    }

    fn narrow_scaled_product(&mut self, kernel: &Kernel, inst: &Inst) {
        if let Op::MmaFScaled { acc, rhs_scale, .. } = inst.op
            && let ([.., (128..), 32], [.., 8, 32]) =
                (self.shape(kernel, acc), self.shape(kernel, rhs_scale))
        {
            let what = "cuda_tile.mmaf_scaled with 32 columns and 8 scales along K";
            self.refuse(inst, what, "use 64 columns or half the depth", CudaVersion::V13_5);
        }
    }

    fn scan_of_product(&mut self, kernel: &Kernel, inst: &Inst, is_product: &[bool]) {
        let Op::Scan { axis: 0, sources, .. } = &inst.op else { return };
        let &[rows @ (32..), columns @ (16..)] = self.shape(kernel, sources[0]) else { return };
        let is_in_tensor_memory = rows > 32 && WITH_TENSOR_MEMORY.has(self.target.arch());
        if columns <= rows
            && !is_in_tensor_memory
            && sources.iter().any(|it| is_product[it.index()])
        {
            let what = "cuda_tile.scan along axis 0 of the result of cuda_tile.mmaf";
            self.refuse(
                inst,
                what,
                "scan along axis 1 of the transposed product",
                CudaVersion::V13_4,
            );
        }
    }

    /// Marks the values that keep the layout of a tensor core's accumulator: its result, what is
    /// computed from that element by element, and what a loop or a branch gives of it.
    fn mark_products(&self, kernel: &Kernel, block: &Block, is_product: &mut [bool]) {
        for inst in &block.ops {
            let mut inputs = Vec::new();
            inst.op.for_each_operand(|operand| inputs.push(operand));
            for region in inst.op.regions() {
                self.mark_products(kernel, region, is_product);
                region.ops.last().inspect(|end| end.op.for_each_operand(|it| inputs.push(it)));
            }
            inputs.retain(|input| {
                is_product[input.index()] && !matches!(inst.op, Op::Permute { .. })
            });
            for result in inst.results.iter() {
                let is_alike =
                    |input: &Value| self.shape(kernel, *input) == self.shape(kernel, result);
                is_product[result.index()] = match inst.op {
                    Op::MmaF { lhs, .. } => self.takes_tensor_cores(kernel, lhs),
                    _ => inputs.iter().any(is_alike),
                };
            }
        }
    }

    fn takes_tensor_cores(&self, kernel: &Kernel, lhs: Value) -> bool {
        self.module.ty(kernel.type_of(lhs)).as_tile().is_some_and(|tile| {
            !matches!(tile.scalar(), Some(ScalarType::F32 | ScalarType::F64))
                && tile.shape.last() >= Some(&8)
        })
    }
}

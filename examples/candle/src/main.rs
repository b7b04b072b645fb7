//! SwiGLU as a candle custom op. On a GPU it runs on candle's own storage and stream, with no copy.

use candle_core::cuda_backend::cudarc::driver::CudaView;
use candle_core::{CpuStorage, CudaStorage, CustomOp2, Error, Layout, Shape, bail};
use warptile::driver::Stream;
use warptile::prelude::*;

#[kernel]
fn swiglu(y: &mut OutTile<f32>, gate: &View<f32>, up: &View<f32>) {
    let gate = gate.load_like(y);
    y.store(gate / (1.0 + (-gate).exp()) * up.load_like(y));
}

/// `silu(gate) * up`, for two `f32` matrices of one shape.
struct SwiGlu {
    /// It holds the compiled kernel, so keep it from call to call.
    device: Device,
}

impl SwiGlu {
    fn new(device: &candle_core::Device) -> warptile::Result<SwiGlu> {
        let device = match device {
            candle_core::Device::Cuda(gpu) => {
                Device::from_stream(Stream::from_cudarc(&gpu.cuda_stream())?)
            }
            _ => Device::interpreter(),
        };
        Ok(SwiGlu { device })
    }

    /// Each input is all of a storage from a layout's first element on, with that layout.
    fn launch(
        &self,
        y: &mut Tensor<f32>,
        inputs: [(&Tensor<f32>, &Layout); 2],
    ) -> warptile::Result<()> {
        let [gate, up] = inputs.map(|(all, layout)| all.as_strided(layout.dims(), layout.stride()));
        swiglu(y.partition([4, 256]), &gate?, &up?).launch(&self.device)
    }
}

fn common_shape(gate: &Layout, up: &Layout) -> candle_core::Result<Shape> {
    if gate.dims().len() != 2 || gate.dims() != up.dims() {
        bail!("swiglu takes two matrices of one shape, not {:?} and {:?}", gate.dims(), up.dims());
    }
    Ok(gate.shape().clone())
}

fn from_start<'a>(all: &'a CudaStorage, at: &Layout) -> candle_core::Result<CudaView<'a, f32>> {
    Ok(all.as_cuda_slice::<f32>()?.slice(at.start_offset()..))
}

impl CustomOp2 for SwiGlu {
    fn name(&self) -> &'static str {
        "swiglu"
    }

    fn cuda_fwd(
        &self,
        gate: &CudaStorage,
        gate_layout: &Layout,
        up: &CudaStorage,
        up_layout: &Layout,
    ) -> candle_core::Result<(CudaStorage, Shape)> {
        let (shape, gpu) = (common_shape(gate_layout, up_layout)?, gate.device.clone());
        let (gate, up) = (from_start(gate, gate_layout)?, from_start(up, up_layout)?);
        let mut y = gpu.alloc_zeros::<f32>(shape.elem_count())?;
        Tensor::borrow_cudarc(&gate, [gate.len()], |gate| {
            Tensor::borrow_cudarc(&up, [up.len()], |up| {
                Tensor::borrow_cudarc_mut(&mut y.as_view_mut(), shape.dims(), |y| {
                    self.launch(y, [(gate, gate_layout), (up, up_layout)])
                })
            })
        })
        .map_err(Error::wrap)?;
        Ok((CudaStorage::wrap_cuda_slice(y, gpu), shape))
    }

    /// The same kernel on warptile's interpreter, which checks it.
    fn cpu_fwd(
        &self,
        gate: &CpuStorage,
        gate_layout: &Layout,
        up: &CpuStorage,
        up_layout: &Layout,
    ) -> candle_core::Result<(CpuStorage, Shape)> {
        let shape = common_shape(gate_layout, up_layout)?;
        let gate = &gate.as_slice::<f32>()?[gate_layout.start_offset()..];
        let up = &up.as_slice::<f32>()?[up_layout.start_offset()..];
        let run = || {
            let [gate, up] = [gate, up].map(|all| self.device.tensor([all.len()], all));
            let mut y = self.device.zeros(shape.dims())?;
            self.launch(&mut y, [(&gate?, gate_layout), (&up?, up_layout)])?;
            y.to_vec()
        };
        Ok((CpuStorage::F32(run().map_err(Error::wrap)?), shape))
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // `new_cuda` uses the per-thread default stream, which is another queue on each thread.
    for device in [candle_core::Device::Cpu, candle_core::Device::new_cuda_with_stream(0)?] {
        let op = SwiGlu::new(&device)?;
        let values = Vec::from_iter((0..300 * 70).map(|at| (at as f32).sin() * 4.0));
        let x = candle_core::Tensor::from_vec(values, (300, 70), &device)?;
        // One input is transposed, and the other is a broadcast that starts inside its storage.
        let (gate, up) = (x.t()?, x.narrow(1, 5, 1)?.t()?.broadcast_as((70, 300))?);
        let ours = gate.apply_op2_no_bwd(&up, &op)?.flatten_all()?.to_vec1::<f32>()?;
        let theirs = (gate.silu()? * &up)?.flatten_all()?.to_vec1::<f32>()?;
        assert!(ours.iter().zip(&theirs).all(|(ours, theirs)| (ours - theirs).abs() < 1e-4));
        println!("{} agrees with candle", op.device);
    }
    Ok(())
}

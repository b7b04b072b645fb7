//! The simulator, on small kernels that are written as PTX.

mod arithmetic;
mod control;
mod matrices;
mod table;
mod twins;

use warptile_ptx::Module;
use warptile_sim::{
    Buffer, Launch, MapElement, Options, Program, Report, Summary, TensorMap, Use, address,
};

/// What each kernel starts with. `%own` is the thread's word of `out`, and `%cell` its word of `cells`.
const PROLOGUE: &str = "\
    .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<16>, %t, %b, %cell, %cells, %bar; .reg .b64 %d<8>, %out, %own, %map; \
    .shared .align 1024 .b8 cells[8192]; .shared .align 8 .b64 bars[2]; \
    mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; ld.param.u64 %out, [out]; mad.wide.u32 %own, %t, 4, %out; \
    mov.u32 %cells, cells; mad.lo.u32 %cell, %t, 4, %cells; mov.u32 %bar, bars; cvta.param.u64 %map, map; \
    setp.eq.u32 %p0, %t, 0;";

/// A kernel's body, and how it is launched. `out` starts as the numbers from 0, and the tensor map
/// describes it as 16 rows of 64 words, in swizzled boxes of 8 by 32.
#[derive(Clone)]
struct Kernel {
    body: String,
    functions: &'static str,
    threads: u32,
    blocks: u32,
    cluster: u32,
    options: Options,
}

fn kernel(threads: u32, body: &str) -> Kernel {
    let mut options = Options::default();
    options.step_budget = 1 << 20;
    Kernel { body: body.to_owned(), functions: "", threads, blocks: 1, cluster: 1, options }
}

impl Kernel {
    /// The body's first line is line 1 of the file, and the functions must take no line.
    fn program(&self) -> Program {
        let head = ".version 8.7 .target sm_90a .address_size 64";
        let entry = ".entry k(.param .u64 out, .param .align 64 .b8 map[128])";
        let text = format!("{head} {} {entry} {{ {PROLOGUE} {}\n}}", self.functions, self.body);
        let module = Module::parse("k.ptx", &text).unwrap();
        module.check().unwrap();
        Program::new(&module, "k").unwrap()
    }

    fn examine(
        &self,
        producer: &[Use],
        output: &mut dyn FnMut(&str),
    ) -> Result<(Vec<u32>, Summary), Report> {
        let (program, mut out) = (self.program(), Vec::from_iter(0..1024u32));
        let (sizes, strides, tile) = (&[64, 16], &[256], &[32, 8]);
        let map = TensorMap {
            address: address(0, 0),
            element: MapElement::U32,
            sizes,
            strides,
            tile,
            swizzle: 128,
        };
        let args = [address(0, 0).to_le_bytes().to_vec(), map.encode().to_vec()];
        let launch = Launch::new(&program, [self.blocks, 1, 1], [self.threads, 1, 1], &args);
        let launch =
            launch.cluster([self.cluster, 1, 1]).options(self.options.clone()).output(output);
        let buffers = &mut [Buffer::Writable(bytemuck::cast_slice_mut(&mut out))];
        launch.overlapping(producer).examine(buffers).map(|summary| (out, summary))
    }

    fn run(&self) -> Result<Vec<u32>, Report> {
        let (out, summary) = self.examine(&[], &mut |text| panic!("it printed {text:?}"))?;
        assert_eq!(Vec::from_iter(summary.warnings.iter().map(|it| it.to_string())), [""; 0]);
        Ok(out)
    }

    /// Checks that each thread stores what `expected` gives, if it ends by storing `%r0`.
    #[track_caller]
    fn gives(mut self, expected: impl Fn(u32) -> u32) {
        self.body += "\nst.global.u32 [%own], %r0;";
        assert_eq!(
            self.run().unwrap()[..self.threads as usize],
            Vec::from_iter((0..self.threads).map(expected))
        );
    }

    #[track_caller]
    fn fails(&self, words: &str) -> Report {
        let report = self.run().map(drop).expect_err(&self.body);
        assert!(report.to_string().contains(words), "{report}\n{}", self.body);
        report
    }
}

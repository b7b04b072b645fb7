//! Faulty kernels, each beside its mended twin.
//!
//! In a kernel's text, `«a|b»` is `a` in the faulty one and `b` in the mended one. The report must
//! point at the line that ends in `// here`, and its note at the one that ends in `// there`.

use warptile_interp::{Arg, Buffer, Launch, Options, Report, Summary, Use};
use warptile_tile_ir::{Module, text};

/// The values that every kernel can use. `%data` and `%flags` point at 16 elements each.
const PRELUDE: &str = "\
entry @k(%data: tile<ptr<i32>>, %flags: tile<ptr<i32>>) {
  %zero = constant elements=[0] : tile<i32>
  %one = constant elements=[1] : tile<i32>
  %two = constant elements=[2] : tile<i32>
  %id, %y, %z = get_tile_block_id : tile<i32>, tile<i32>, tile<i32>
  %blocks, %ny, %nz = get_num_tile_blocks : tile<i32>, tile<i32>, tile<i32>
  %is_first = cmpi %id, %zero, comparison=equal, signedness=signed : tile<i1>
  %lanes = iota : tile<4xi32>
  %zeros = constant elements=[0] : tile<4xi32>
  %three_on = constant elements=[1, 1, 1, 0] : tile<4xi1>
  %data1 = reshape %data : tile<1xptr<i32>>
  %data4 = broadcast %data1 : tile<4xptr<i32>>
  %four = offset %data4, %lanes : tile<4xptr<i32>>
  %root = make_token : token
";

pub struct Twins {
    text: String,
    pub blocks: u32,
    pub options: Options,
    pub producer: Vec<Use>,
}

impl Twins {
    /// `body` may start with globals, which a line of `---` ends.
    pub fn new(blocks: u32, body: &str) -> Twins {
        let (globals, body) = body.split_once("---").unwrap_or(("", body));
        let text = format!("tile_ir_text 1\nbytecode 13.5\n{globals}\n{PRELUDE}{body}\nreturn\n}}");
        Twins { text, blocks, options: Options::default(), producer: Vec::new() }
    }

    pub fn module(&self, is_mended: bool) -> Module {
        let parts = self.text.split(['«', '»']).enumerate().map(|(nth, part)| match nth % 2 {
            0 => part,
            _ => part.split('|').nth(is_mended.into()).unwrap(),
        });
        let parsed = text::parse_in_place("twin.tile", &parts.collect::<String>());
        parsed.unwrap_or_else(|error| panic!("{error} at {:?}", error.first().span())).0
    }

    /// Gives the elements of `%data`, which start as zeros.
    pub fn run(&self, is_mended: bool, seed: Option<u64>) -> Result<(Vec<i32>, Summary), Report> {
        let (module, mut data, mut flags) = (self.module(is_mended), [0; 64], [0; 64]);
        let args = [0, 1].map(|buffer| Arg::Pointer { buffer, offset: 0 });
        let (names, mut options) = (["data", "flags"].map(String::from), self.options.clone());
        options.seed = seed;
        let launch = Launch::new(&module, "k", [self.blocks, 1, 1], &args).options(options);
        let buffers = &mut [Buffer::Writable(&mut data), Buffer::Writable(&mut flags)];
        let summary = launch.names(&names).overlapping(&self.producer).run(buffers)?;
        Ok((data.as_chunks().0.iter().map(|bytes| i32::from_le_bytes(*bytes)).collect(), summary))
    }

    /// The faulty twin gets `message`. The mended one leaves `data`, whatever the order of blocks.
    #[track_caller]
    pub fn check(&self, message: &str, data: &[i32]) -> Report {
        let report = self.run(false, None).expect_err("the faulty twin passed");
        assert_eq!(report.to_string(), message);
        let line =
            |mark| self.text.lines().position(|it| it.ends_with(mark)).map(|at| at as u32 + 1);
        assert_eq!(report.span().map(|span| span.line()), line("// here"));
        if self.producer.is_empty() {
            let other = report.notes().next().map(|(span, _)| span.line());
            assert_eq!(other, line("// there").or(other.and(line("// here"))));
        }
        self.passes(data);
        report
    }

    #[track_caller]
    pub fn passes(&self, data: &[i32]) {
        for seed in [None, Some(1), Some(2), Some(3)] {
            assert_eq!(&self.run(true, seed).unwrap().0[..data.len()], data, "seed {seed:?}");
        }
    }
}

#[track_caller]
pub fn twins(blocks: u32, body: &str, message: &str, data: &[i32]) {
    Twins::new(blocks, body).check(message, data);
}

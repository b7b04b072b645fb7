//! Tests that need no NVIDIA software. `INSTA_UPDATE=always cargo test -p warptile-ptx` refreshes
//! the snapshots and the generated page in `docs/`.

mod builder;
mod coverage;
mod damage;
mod data;
mod modules;
mod resolved;
mod sections;
mod table;

/// Each error as `LINE:COLUMN message`.
fn errors(text: &str) -> Vec<String> {
    let found = warptile_ptx::check("test.ptx", text).err();
    let describe = |error: &warptile_target::Located<_>| {
        let span = error.span().unwrap();
        format!("{}:{} {error}", span.line(), span.column())
    };
    found.iter().flat_map(|errors| errors.all()).map(describe).collect()
}

//! `warptile cache`.

use warptile_toolchain::{Digest, DiskCache};

use crate::machine::Machine;

#[test]
fn entries_are_listed_and_cleared_and_nothing_else_is() {
    let machine = Machine::new();
    machine
        .warptile("cache list")
        .expect(0, &["0 kernels (0 KiB) in ~/cache/kernels, whose limit is 1024 MiB"]);
    machine.warptile("cache clear").expect(0, &["removed 0 kernels"]);

    let cache = DiskCache::new(machine.path("cache/kernels"), 1 << 20);
    cache.put(&Digest([0xab; 32]), "gémm\nfor sm_90", &[0; 2000]).unwrap();
    std::fs::write(cache.folder().join("cd".repeat(32)), "cut").unwrap();
    let others = [
        machine.script("cache/toolchains/13.4/tool", ""),
        machine.script("cache/kernels/notes", ""),
    ];
    let rows = [
        "abababababab       3 KiB  gémm\\nfor sm_90\n",
        "cdcdcdcdcdcd       1 KiB  (damaged)\n",
        "2 kernels (3 KiB)",
    ];
    machine.warptile("cache list").expect(0, &rows);
    machine.warptile("cache clear").expect(0, &["removed 2 kernels (3 KiB) from ~/cache/kernels"]);
    machine.warptile("cache list").expect(0, &["0 kernels"]);
    assert!(others.iter().all(|file| file.exists()));
}

#[test]
fn a_limit_that_is_no_number_is_named() {
    let machine = Machine::new();
    let run = machine.run(machine.command("cache list").env("WARPTILE_CACHE_MIB", "1G"));
    assert!(run.code == 1 && run.stderr.contains("WARPTILE_CACHE_MIB is \"1G\""), "{run:?}");
}

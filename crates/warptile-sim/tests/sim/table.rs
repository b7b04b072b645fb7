//! Every row of the PTX table is either run or refused by name.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use warptile_ptx::{Form, IsaVersion, Module, RowId, Target};
use warptile_sim::{FailureKind, Launch, Options, Program};

/// The most forms of one row that are tried, unless `WARPTILE_TEST_FULL=1` asks for all.
const SAMPLED: usize = 40;

/// Whether the simulator runs `form`. Its operands are all 0, so the run may well be reported.
fn is_run(form: Form, target: Target) -> bool {
    let example = form.example();
    let registers = BTreeSet::from_iter(
        example.registers().iter().map(|(it, _)| format!(".reg {} {it};", it.ty)),
    );
    let text = format!(
        ".version {}\n.target {target}\n.address_size 64\n.func callee() {{ ret; }}\n.entry k(.param .align 16 .b8 input[32]) {{
            {} .param .align 16 .b8 argument[32]; cases: .branchtargets done; {example} done: ret; }}",
        IsaVersion::NEWEST,
        String::from_iter(registers),
    );
    let module = Module::parse("k.ptx", &text).unwrap();
    module.check().unwrap_or_else(|error| panic!("{example}: {error}"));
    let (program, args, mut options) =
        (Program::new(&module, "k").unwrap(), [vec![0; 32]], Options::default());
    options.step_budget = 10_000;
    let outcome = Launch::new(&program, [1; 3], [128, 1, 1], &args).options(options).run(&mut []);
    let Some(what) = program.unsupported().next() else { return true };
    assert_eq!(what, format!("`{}`", form.spelling()));
    assert_eq!(
        outcome.unwrap_err().cause().kind,
        FailureKind::Unsupported { what: what.to_owned() }
    );
    false
}

#[test]
fn each_row_is_run_or_refused_by_name() {
    let (hopper, is_full) = (
        "sm_90a".parse().unwrap(),
        std::env::var_os("WARPTILE_TEST_FULL").is_some_and(|it| it == "1"),
    );
    let mut refused = BTreeMap::<&str, BTreeSet<bool>>::new();
    for row in RowId::all() {
        let (own, later): (Vec<Form>, _) = row.forms().partition(|form| form.targets().has(hopper));
        let sample = |forms: &[Form]| {
            Vec::from_iter(forms.iter().copied().step_by(forms.len().div_ceil(SAMPLED).max(1)))
        };
        for form in sample(&own) {
            refused.entry(form.name()).or_default().insert(!is_run(form, hopper));
        }
        let rest = if is_full { [own, later].concat() } else { sample(&later) };
        rest.into_iter().for_each(|form| _ = is_run(form, form.targets().iter().last().unwrap()));
    }
    let mut list = String::new();
    for (name, outcomes) in refused.into_iter().filter(|(_, outcomes)| outcomes.contains(&true)) {
        writeln!(list, "{name}{}", if outcomes.len() > 1 { ", some forms" } else { "" }).unwrap();
    }
    insta::assert_snapshot!("refused_on_hopper", list);
}

//! The resolved module: what the parser puts in it, and building one from data.

use warptile_ptx::{
    Builder, Directive, FunctionDirective, Guard, Initializer, Loc, Module, Opcode, Operand,
    RegisterType, ResolvedInstruction, Signature, Space, Special, StatementKind, Symbol, Variable,
};

use crate::data::{files, kernel};

fn parsed(text: &str) -> Module {
    let module = Module::parse("test.ptx", text).unwrap();
    module.check().unwrap();
    module
}

fn named<'a>(module: &'a Module, name: &str) -> &'a Symbol {
    module.symbols().map(|(_, symbol)| symbol).find(|symbol| &*symbol.name == name).unwrap()
}

/// The instructions of the last function.
fn code(module: &Module) -> Vec<&ResolvedInstruction> {
    let (_, function) = module.functions().last().unwrap();
    function.statements().filter_map(|statement| statement.instruction()).collect()
}

#[test]
fn printing_from_the_data_alone_is_stable_and_valid() {
    for (name, text) in files("modules") {
        let once = format!("{:#}", parsed(&text));
        assert!(format!("{:#}", parsed(&once)) == once, "{name}");
    }
    let module = parsed(include_str!("../data/modules/directives.ptx"));
    insta::assert_snapshot!(format!("{module:#}"));
}

#[test]
fn registers_are_numbered_by_first_use_and_an_inner_name_is_another_register() {
    let module = parsed(&kernel(
        "add.s32 %r7, %r2, %r7; { .reg .b32 %r7; .reg .v2 .b32 v; mov.b32 %r7, v.y; } not.b32 %r7, 0;",
    ));
    let indices =
        |one: &&ResolvedInstruction| one.registers().iter().map(|r| r.0.index()).collect();
    let used: Vec<Vec<usize>> = code(&module).iter().map(indices).collect();
    assert_eq!(used, [vec![0, 1, 0], vec![2, 4], vec![0]]);
    let registers = &module.functions().next().unwrap().1.registers;
    let names: Vec<String> = registers.iter().map(|one| module.register_name(*one)).collect();
    assert_eq!(names, ["%r7", "%r2", "%r7", "v.x", "v.y"]);
}

#[test]
fn a_branch_goes_to_the_innermost_label_of_its_name() {
    let module = parsed(&kernel("done: { bra done; done: } bra done;"));
    let statements = module.functions().next().unwrap().1.statements();
    let labels: Vec<_> = (statements.filter_map(|statement| match statement.kind {
        StatementKind::Label(label) => Some(Operand::Symbol(label)),
        _ => None,
    }))
    .collect();
    let targets: Vec<_> = code(&module).iter().map(|bra| bra.operands()[0].clone()).collect();
    assert_eq!(targets, [labels[1].clone(), labels[0].clone()]);
}

#[test]
fn constants_have_the_values_that_the_isa_gives_them() {
    for (text, value) in [
        ("2 + 3 * WARP_SZ", 98),
        ("-8 >> 1", -4),
        ("(.u64)-8 >> 61", 7),
        ("-1 < 1", 1),
        ("-1 < 1U", 0),
        ("0xFFFFFFFFFFFFFFFF / 2", i64::MAX),
        ("1.5 > 1.0 ? 010 : 0b11", 8),
    ] {
        let module = parsed(&kernel(&format!("mov.b64 %rd0, {text};")));
        assert_eq!(code(&module)[0].operands()[1], Operand::Integer(value), "{text}");
    }
    let module = parsed(&kernel("fma.rn.f32 %f0, %f1, -1.5 * 2.0, 0f3F800000;"));
    assert_eq!(code(&module)[0].operands()[2..], [Operand::F64(-3.0), Operand::F32(1.0)]);
}

#[test]
fn initial_values_have_their_offsets() {
    let module = parsed(
        ".version 8.0\n.target sm_80\n.global .u16 a[][3] = {{1}, {2, 3}};
         .global .v2 .u64 b[2] = {{4, generic(a) + 6}};",
    );
    let [a, b] = ["a", "b"].map(|name| named(&module, name).variable().unwrap());
    let [one, two, three, four] = [1, 2, 3, 4].map(Initializer::Integer);
    assert_eq!(
        (a.bytes(), a.initial_values()),
        (Some(12), vec![(0, &one), (6, &two), (8, &three)])
    );
    let symbol = module.symbols().next().unwrap().0;
    let address = Initializer::Address { symbol, offset: 6, is_generic: true };
    assert_eq!((b.bytes(), b.initial_values()), (Some(32), vec![(0, &four), (8, &address)]));
}

#[test]
fn a_call_leads_through_declarations_and_aliases_to_the_body() {
    let module = parsed(
        ".version 8.0\n.target sm_80\n.func f();\n.func g();\n.alias g, f;\n.func f() { ret; }
         .entry k() .reqntid 32, 2 { call g; }",
    );
    let callee = module.definition(*code(&module)[0].operands()[0].symbol().unwrap());
    assert_eq!(callee, module.functions().next().unwrap().0);
    let kernel = named(&module, "k").function().unwrap();
    assert_eq!(kernel.directive(FunctionDirective::RequiredThreads), Some(&[32, 2][..]));
}

#[test]
fn statements_know_their_source_lines_and_their_own() {
    let module = parsed(&(kernel(".loc 3 10 4\n  ret;") + ".file 3 \"caf\\303\\251\\\\k.rs\""));
    let statements: Vec<_> = module.functions().next().unwrap().1.statements().collect();
    let [.., loc, ret] = statements[..] else { panic!("the body has two statements") };
    let expected = Directive::Loc(Loc { file: 3, line: 10, column: 4 }, None);
    assert!(matches!(&loc.kind, StatementKind::Directive(found) if *found == expected));
    assert_eq!(module.file(3), Some("café\\k.rs"));
    assert_eq!(module.span(ret).unwrap().to_string(), "test.ptx:7:3");
    assert_eq!(ret.instruction().unwrap().form().opcode(), Opcode::Ret);
}

fn builder() -> Builder {
    Builder::new("sm_80".parse().unwrap(), "7.0".parse().unwrap())
}

#[test]
fn a_built_module_prints_as_text_that_passes() {
    let mut ptx = builder();
    ptx.declarations(".global .u32 total;");
    let count = ("count".to_owned(), Variable::new(Space::Param, RegisterType::U32));
    let kernel = ptx.begin_function("k", Signature::kernel(vec![count]));
    let count = Operand::Symbol(ptx.symbol(kernel).function().unwrap().parameters[0]);
    let [n, lane] = ["%n", "%lane"].map(|name| ptx.register(name, RegisterType::B32));
    let (predicate, done) = (ptx.register("%p", RegisterType::Pred), ptx.label("done"));
    ptx.instruction(None, "ld.param.u32", vec![n.into(), Operand::address(count, 0)]);
    ptx.instruction(None, "mov.u32", vec![lane.into(), Special::named("%tid.x").unwrap().into()]);
    ptx.instruction(None, "setp.u32.lt", vec![predicate.into(), lane.into(), n.into()]);
    ptx.instruction(Some(Guard { predicate, when: false }), "bra", vec![Operand::Symbol(done)]);
    ptx.place(done);
    let text = ptx.finish().unwrap().to_string();
    assert_eq!(parsed(&text).to_string(), text);
    insta::assert_snapshot!(text);
}

#[test]
fn the_builder_refuses_what_check_does() {
    let mut ptx = builder();
    ptx.variable("a; trap", Variable::new(Space::Global, RegisterType::B8));
    ptx.begin_function("k", Signature::kernel(Vec::new()));
    let [x, _] = ["%x", "%x"].map(|name| ptx.register(name, RegisterType::F32));
    ptx.instruction(None, "neg.s32", vec![x.into(), 1.into()]);
    ptx.instruction(None, "griddepcontrol.wait", Vec::new());
    ptx.label("nowhere");
    let errors = ptx.finish().unwrap_err();
    let expected = [
        "expected a name, found \"a; trap\"",
        "`%x` is already declared",
        "operand `d` of `neg.s32` must be a .b32, .u32 or .s32 register, not the .f32 register `%x`",
        "`griddepcontrol.wait` requires sm_90 or later; selected sm_80",
        "`nowhere` is not declared",
    ];
    assert_eq!(Vec::from_iter(errors.all().iter().map(ToString::to_string)), expected);
}

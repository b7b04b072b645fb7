//! Building instructions, and rendering them as inline assembly.

use warptile_ptx::RegisterType::{B8, B32, B64, F32, Pred, S32};
use warptile_ptx::{Error, Instruction, IsaVersion, Operand, Register, RegisterType};

fn register(name: &str, ty: RegisterType) -> Operand {
    Register::new(name, ty).into()
}

fn asm(instruction: &Instruction) -> String {
    instruction.inline_asm(|register| register.name.clone())
}

#[test]
fn operand_types_follow_the_modifiers() {
    let wide =
        |ty| Instruction::new("mul.wide.s32", [register("d", ty), register("a", S32), 4.into()]);
    assert_eq!(wide(B64).unwrap().to_string(), "mul.wide.s32 d, a, 4;");
    assert!(matches!(wide(B32), Err(Error::Operand { operand: "d", .. })));
}

#[test]
fn operands_choose_among_forms_and_so_decide_the_target() {
    let min = |count| Instruction::new("min.f32", vec![register("x", F32); count]).unwrap();
    let sm_90 = "sm_90".parse().unwrap();
    assert_eq!(min(3).require(sm_90, IsaVersion::NEWEST), Ok(()));
    let refusal = min(4).require(sm_90, IsaVersion::NEWEST).unwrap_err();
    assert_eq!(refusal.to_string(), "`min.f32` requires sm_100 or later; selected sm_90");
}

#[test]
fn names_cannot_carry_code() {
    for name in ["a; trap", "a\"", "", "_", "1", "a.x", "é", "a /**/"] {
        assert!(Instruction::new("stacksave.u32", [register(name, B32)]).is_err(), "{name}");
    }
    assert!(Instruction::new("bra", [Operand::Symbol("l; trap".into())]).is_err());
    assert!(Instruction::new("not.b32", [register("a", B32), register("a", F32)]).is_err());
}

#[test]
fn a_guard_keeps_the_old_value_of_a_destination() {
    let address = Operand::address(Register::new("a", B64), -4);
    let load = Instruction::new("ld.global.f32", [register("d", F32), address]).unwrap();
    assert!(load.clone().guarded(&Register::new("p", B32), true).is_err());
    assert_eq!(
        asm(&load.guarded(&Register::new("p", Pred), false).unwrap()),
        "asm volatile(\"{ .reg .pred bridge$1; setp.ne.b32 bridge$1, %1, 0; \
         @!bridge$1 ld.global.f32 %0, [%2+-4]; }\" : \"+f\"(d) : \"r\"(p), \"l\"(a) : \"memory\");"
    );
}

#[test]
fn pairs_bytes_and_special_registers_cross_into_cuda() {
    let pair = Operand::pair(register("lane", B32), register("p", Pred));
    assert_eq!(
        asm(&Instruction::new("elect.sync", [pair, (-1).into()]).unwrap()),
        "asm volatile(\"{ .reg .pred bridge$1; elect.sync %0|bridge$1, -1; \
         selp.b32 %1, 1, 0, bridge$1; }\" : \"=r\"(lane), \"=r\"(p) : : \"memory\");"
    );
    let operands = [register("d", B8), register("x", F32), register("x", F32)];
    assert_eq!(
        asm(&Instruction::new("cvt.rn.satfinite.e2m1x2.f32", operands).unwrap()),
        "asm volatile(\"{ .reg .b8 bridge$0; cvt.rn.satfinite.e2m1x2.f32 bridge$0, %1, %1; \
         cvt.u16.u8 %0, bridge$0; }\" : \"=h\"(d) : \"f\"(x));"
    );
    let read = Instruction::new("mov.u32", [register("d", B32), Operand::Symbol("%tid.x".into())]);
    assert_eq!(asm(&read.unwrap()), "asm volatile(\"mov.u32 %0, %%tid.x;\" : \"=r\"(d) :);");
}

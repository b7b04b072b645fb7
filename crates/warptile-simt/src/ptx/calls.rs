//! Asserting and printing, and the module's data that they need.

use warptile_ptx::RegisterType;
use warptile_target::Span;

use super::{Writer, emit, raw};
use crate::{Numbering, Operand};

const ASSERT: &str = "__assertfail(.param .b64 message, .param .b64 file, .param .b32 line, \
                      .param .b64 function, .param .b64 size)";
const PRINT: &str = "(.param .b32 count) vprintf(.param .b64 format, .param .b64 values)";

/// What the kernels of a module share.
#[derive(Default)]
pub(super) struct Data {
    pub files: Numbering,
    pub strings: Numbering,
    pub functions: Numbering,
}

impl Data {
    pub fn file(&mut self, name: &str) -> usize {
        self.files.number(name) + 1
    }
}

impl Writer<'_> {
    /// The generic address of `text`.
    fn string(&mut self, text: &str) -> String {
        let (address, number) = (self.temporary(RegisterType::B64), self.data.strings.number(text));
        emit!(self, "cvta.global.u64 {address}, $text{number}");
        address
    }

    fn call(&mut self, head: &str, arguments: &[(u32, &str)]) {
        for (number, (bits, value)) in arguments.iter().enumerate() {
            emit!(self, ".param .b{bits} $argument{number}");
            emit!(self, "st.param.b{bits} [$argument{number}], {value}");
        }
        let names = crate::joined((0..arguments.len()).map(|number| format!("$argument{number}")));
        emit!(self, "call {head}, ({names})");
    }

    pub(super) fn assert(&mut self, condition: Operand, message: &str, span: Option<&Span>) {
        let (holds, condition) = (self.label(), self.held(condition));
        self.jump(&format!("@{condition} "), holds);
        let message = message.replace('\0', "\\0");
        let texts = [&*message, span.map_or("", Span::file), &self.kernel.name];
        let [message, file, function] = texts.map(|text| self.string(text));
        let line = span.map_or(0, Span::line).to_string();
        self.data.functions.number(ASSERT);
        self.code.push_str("    {\n");
        self.call(
            "__assertfail",
            &[(64, &message), (64, &file), (32, &line), (64, &function), (64, "1")],
        );
        self.code.push_str("    }\n");
        self.place(holds);
    }

    pub(super) fn print(&mut self, format: &str, values: &[Operand]) {
        let (format, buffer) = (self.string(format), self.temporary(RegisterType::B64));
        self.data.functions.number(PRINT);
        self.code.push_str("    {\n");
        emit!(self, ".local .align 8 .b8 $values[{}]", values.len().max(1) * 8);
        for (number, value) in values.iter().enumerate() {
            let (ty, value) = (raw(self.kernel.type_of(*value).carrier()), self.value(*value));
            emit!(self, "st.local.{ty} [$values+{}], {value}", number * 8);
        }
        emit!(self, "cvta.local.u64 {buffer}, $values");
        emit!(self, ".param .b32 $count");
        self.call("($count), vprintf", &[(64, &format), (64, &buffer)]);
        self.code.push_str("    }\n");
    }
}

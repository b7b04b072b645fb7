//! Tokens, and the operations that only order others.

use warptile_tile_ir::{Op, Type, Value};

use super::handle;
use crate::stage::Traced;

handle! {
    /// A point in a block's memory order. It carries no data.
    Token
}

impl Token {
    /// A token that follows nothing.
    #[track_caller]
    #[expect(clippy::new_without_default, reason = "it records an operation")]
    pub fn new() -> Token {
        Token::record(|tracer| Ok(tracer.emit(Op::MakeToken {}, Type::Token)))
    }

    /// A token that follows all of `tokens`.
    #[track_caller]
    pub fn join(tokens: &[Token]) -> Token {
        Token::record(|tracer| {
            let tokens: Box<[Value]> =
                tokens.iter().map(|token| tracer.value(token.handle)).collect::<Traced<_>>()?;
            Ok(match *tokens {
                [] => tracer.emit(Op::MakeToken {}, Type::Token),
                [only] => only,
                _ => tracer.emit(Op::JoinTokens { tokens }, Type::Token),
            })
        })
    }
}

#[track_caller]
fn ordering(after: Option<Token>, op: fn(Option<Value>) -> Op) -> Token {
    Token::record(|tracer| {
        let token = after.map(|token| tracer.value(token.handle)).transpose()?;
        Ok(tracer.emit(op(token), Type::Token))
    })
}

/// Lets a kernel that was launched to depend on this one start. It makes no write visible.
///
/// It needs Tile IR 13.4, and does nothing below sm_90.
#[track_caller]
pub fn gdc_launch_dependents_tko(after: impl Into<Option<Token>>) -> Token {
    ordering(after.into(), |token| Op::GdcLaunchDependentsTko { token })
}

/// Waits until the kernel that this one depends on has finished, and its writes are visible. Only
/// accesses that follow the returned token wait.
///
/// It needs Tile IR 13.4, and does nothing below sm_90.
#[track_caller]
pub fn gdc_wait_tko(after: impl Into<Option<Token>>) -> Token {
    ordering(after.into(), |token| Op::GdcWaitTko { token })
}

/// Orders accesses that reach the same memory through different addresses. It needs Tile IR 13.4.
#[track_caller]
pub fn memory_fence_alias_tko(after: Token) -> Token {
    Token::record(|tracer| {
        let token = tracer.value(after.handle)?;
        Ok(tracer.emit(Op::MemoryFenceAliasTko { token }, Type::Token))
    })
}

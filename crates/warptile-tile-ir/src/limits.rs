//! Limits on what is read from files. No real kernel comes near them.

/// The most axes that a type, or a list with an item for each axis, may have in a file.
pub const MAX_RANK: usize = 64;

/// How deeply the values of hints and parameter attributes may nest in a file.
pub const MAX_ATTRIBUTE_NESTING: usize = 16;

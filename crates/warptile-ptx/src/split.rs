//! Splitting text out of line. `str`'s own searches are compiled at each use, which is slow to build.

/// `text` on each side of its first `separator`.
#[inline(never)]
pub(crate) fn cut<'a>(text: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    text.split_once(separator)
}

/// The parts of `text` between each `separator`.
#[inline(never)]
pub(crate) fn parts<'a>(text: &'a str, separator: &str) -> std::vec::IntoIter<&'a str> {
    Vec::from_iter(text.split(separator)).into_iter()
}

//! The names that a kernel gives to its parameters and their parts.

/// A parameter's pattern, as far as it names tensors.
pub enum Pattern {
    /// A name for the whole.
    Name(&'static str),
    /// A tuple or an array: the parts before its `..`, the name of that, and the parts after it.
    Parts(&'static [Pattern], &'static Pattern, &'static [Pattern]),
}

impl Pattern {
    /// What messages call a tensor that is bound to it.
    #[inline]
    pub(super) fn name(&self) -> &'static str {
        match self {
            Pattern::Name(name) => name,
            Pattern::Parts(_, rest, _) => rest.name(),
        }
    }

    /// The pattern of part number `index` of `count`.
    #[inline]
    pub(super) fn part(&'static self, index: usize, count: usize) -> &'static Pattern {
        let Pattern::Parts(first, rest, last) = self else { return self };
        let from_last = (index + last.len()).checked_sub(count);
        first.get(index).or_else(|| last.get(from_last?)).unwrap_or(rest)
    }
}

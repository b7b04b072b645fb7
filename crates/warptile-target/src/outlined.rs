//! Keeping the code that drops a large type out of its users' builds.

use std::fmt;
use std::mem::{self, ManuallyDrop};
use std::ops::{Deref, DerefMut};

/// A `T` whose drop is compiled once. Otherwise rustc compiles it again for each part of each crate
/// that may drop one. The default `T` must own nothing, since that is never dropped.
#[doc(hidden)]
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Outlined<T: Default>(ManuallyDrop<T>);

impl<T: Default> Outlined<T> {
    pub fn into_inner(mut self) -> T {
        mem::take::<T>(&mut self)
    }
}

impl<T: Default> Drop for Outlined<T> {
    #[inline(never)]
    fn drop(&mut self) {
        mem::take::<T>(self);
    }
}

impl<T: Default> From<T> for Outlined<T> {
    fn from(value: T) -> Self {
        Outlined(ManuallyDrop::new(value))
    }
}

impl<T: Default> Deref for Outlined<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Default> DerefMut for Outlined<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T> FromIterator<T> for Outlined<Vec<T>> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<'a, T> IntoIterator for &'a Outlined<Vec<T>> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: Default + fmt::Debug> fmt::Debug for Outlined<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::Outlined;

    #[test]
    fn what_it_holds_is_dropped_once() {
        let counted = Rc::new(());
        let held = Outlined::from(vec![counted.clone()]);
        let taken = held.clone().into_inner();
        assert_eq!(Rc::strong_count(&counted), 3);
        drop((held, taken));
        assert_eq!(Rc::strong_count(&counted), 1);
    }
}

//! Walking row-major shapes.

/// The strides of a tile of `shape`.
pub(crate) fn strides(shape: &[usize]) -> Vec<usize> {
    let mut strides = vec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis];
    }
    strides
}

/// The coordinates of element number `at`.
pub(crate) fn coordinates(shape: &[usize], at: usize) -> Vec<usize> {
    strides(shape).iter().zip(shape).map(|(stride, size)| at / stride % size).collect()
}

/// For each run along the last axis of `shape`, in order, its distance from the first under `strides`.
pub(crate) fn row_starts(shape: &[usize], strides: &[usize]) -> Vec<usize> {
    let outer = shape.len().saturating_sub(1);
    let mut starts = Vec::with_capacity(shape[..outer].iter().product());
    starts.push(0);
    for (size, stride) in shape[..outer].iter().zip(strides).rev() {
        let inner = starts.len();
        for step in 1..*size {
            starts.extend_from_within(..inner);
            starts[step * inner..].iter_mut().for_each(|start| *start += step * stride);
        }
    }
    starts
}

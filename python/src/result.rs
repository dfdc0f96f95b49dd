//! A drain's result in pinned memory, which NumPy's arrays point into.

use cuheap::{Blocks, Column, Heap, Result};
use pyo3::prelude::*;

/// An array's address, and its size in bytes.
type Range = (usize, usize);

#[pyclass(frozen)]
pub struct HostResult {
    /// It owns the result. Some arrays are worked out only when they are asked for.
    array: Box<dyn Fn(usize) -> Range + Send + Sync>,
    /// What the offsets count in.
    #[pyo3(get)]
    unit_bytes: usize,
}

fn range<T>(array: &[T]) -> Range {
    (array.as_ptr() as usize, size_of_val(array))
}

#[pymethods]
impl HostResult {
    fn array(&self, py: Python, index: usize) -> Range {
        py.detach(|| (self.array)(index))
    }
}

impl HostResult {
    /// Its arrays are the values, the offsets and the validity.
    pub fn of_rows(heap: &Heap, column: Column, element_bytes: u64, keep: bool) -> Result<Self> {
        let pack = match element_bytes.trailing_zeros() {
            0 => Self::in_units::<1>,
            1 => Self::in_units::<2>,
            2 => Self::in_units::<4>,
            3 => Self::in_units::<8>,
            _ => Self::in_units::<16>,
        };
        pack(heap, column.multiple_of(element_bytes), keep)
    }

    fn in_units<const BYTES: usize>(heap: &Heap, column: Column, keep: bool) -> Result<Self> {
        let pack = heap.pack(column);
        let rows = if keep { pack.keep() } else { pack }.to_host::<[u8; BYTES]>()?;
        let array = move |index| match index {
            0 => range(rows.values()),
            1 => range(rows.offsets()),
            _ => range(rows.validity()),
        };
        Ok(Self { array: Box::new(array), unit_bytes: BYTES })
    }

    /// Its arrays are the bytes, the starts, the ends and the addresses.
    pub fn of_blocks(blocks: Blocks) -> Self {
        let array = move |index| match index {
            0 => range(blocks.bytes()),
            1 => range(blocks.starts()),
            2 => range(&blocks.offsets()[1..]),
            _ => range(blocks.addresses()),
        };
        Self { array: Box::new(array), unit_bytes: 1 }
    }
}

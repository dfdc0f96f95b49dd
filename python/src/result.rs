//! A drain's result in pinned memory, which NumPy's arrays point into.

use cuheap::{Blocks, Column, Heap, Result};
use pyo3::prelude::*;

#[pyclass(frozen)]
pub struct HostResult {
    _owner: Box<dyn Send + Sync>,
    /// The address and the size in bytes of each array.
    #[pyo3(get)]
    arrays: Vec<(usize, usize)>,
    /// What the offsets count in.
    #[pyo3(get)]
    unit_bytes: usize,
}

fn range<T>(array: &[T]) -> (usize, usize) {
    (array.as_ptr() as usize, size_of_val(array))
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
        let arrays = vec![range(rows.values()), range(rows.offsets()), range(rows.validity())];
        Ok(Self { _owner: Box::new(rows), arrays, unit_bytes: BYTES })
    }

    /// Its arrays are the bytes, the starts, the ends and the addresses.
    pub fn of_blocks(blocks: Blocks) -> Self {
        let ends = &blocks.offsets()[1..];
        let arrays = vec![
            range(blocks.bytes()),
            range(blocks.starts()),
            range(ends),
            range(blocks.addresses()),
        ];
        Self { _owner: Box::new(blocks), arrays, unit_bytes: 1 }
    }
}

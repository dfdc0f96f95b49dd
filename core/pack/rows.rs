//! A column's rows, on the host.

use super::blocks::Block;
use super::index::Packed;
use crate::types::blocks::Faults;
use crate::types::plain::{as_bytes, cast, DevicePtr, Plain};
use once_cell::sync::OnceCell;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// A copy of a column's rows, in its order and in the layout of an Arrow large list. It lives in pinned
/// host memory.
pub struct Rows<T> {
    /// Arrow arrays share it.
    pub(super) packed: Arc<Packed>,
    /// The rows that are not null, by address. Sorted when it is first needed.
    by_address: OnceCell<Vec<usize>>,
    element: PhantomData<T>,
}

impl<T: Plain> Rows<T> {
    pub(super) fn new(packed: Packed) -> Self {
        Self { packed: Arc::new(packed), by_address: OnceCell::new(), element: PhantomData }
    }

    /// The number of rows, null ones included.
    pub fn len(&self) -> usize {
        self.packed.index.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A row's values, or `None` if its pointer was null or there is no such row.
    pub fn get(&self, row: usize) -> Option<&[T]> {
        self.validity()
            .get(row / 8)
            .filter(|&bits| row < self.len() && bits >> (row % 8) & 1 != 0)?;
        self.values().get(self.offsets()[row] as usize..self.offsets()[row + 1] as usize)
    }

    /// Each row's values, or `None` where its pointer was null.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&[T]>> + DoubleEndedIterator + '_ {
        (0..self.len()).map(|row| self.get(row))
    }

    /// The values of all rows, with no gaps.
    pub fn values(&self) -> &[T] {
        cast(self.packed.values.bytes()).unwrap_or_default()
    }

    /// Row `i` is `values()[offsets[i]..offsets[i + 1]]`. There is one more offset than rows.
    pub fn offsets(&self) -> &[u64] {
        self.packed.index.offsets()
    }

    /// Bit `i % 8` of byte `i / 8` is set unless row `i` is null.
    pub fn validity(&self) -> &[u8] {
        self.packed.index.validity()
    }

    /// The pointers that the column held.
    pub fn addresses(&self) -> &[DevicePtr] {
        self.packed.index.sources()
    }

    /// Follows a device pointer: the copies of the whole values from there to its row's end.
    ///
    /// `None` if it pointed into no row, null included, or is misaligned for `U`.
    pub fn resolve<U: Plain>(&self, address: DevicePtr) -> Option<&[U]> {
        let row = self.last_row_up_to(address)?;
        Block { address: self.addresses()[row], bytes: as_bytes(self.get(row)?) }.rest_from(address)
    }

    /// The row with the highest pointer that is neither null nor above `address`.
    fn last_row_up_to(&self, address: DevicePtr) -> Option<usize> {
        let addresses = self.addresses();
        let rows = || (0..self.len()).filter(|&row| !addresses[row].is_null());
        let sorted = self.by_address.get_or_try_init(|| {
            let mut sorted = Vec::new();
            sorted.try_reserve_exact(self.len()).map(|()| {
                sorted.extend(rows());
                sorted.sort_unstable_by_key(|&row| addresses[row]);
                sorted
            })
        });
        match sorted {
            Ok(sorted) => {
                sorted[..sorted.partition_point(|&row| addresses[row] <= address)].last().copied()
            }
            // The host has no room for the table, and a search needs none.
            Err(_) => {
                rows().filter(|&row| addresses[row] <= address).max_by_key(|&row| addresses[row])
            }
        }
    }

    /// What kernels had got wrong by then.
    pub fn faults(&self) -> Faults {
        self.packed.faults
    }
}

impl<T: Plain> fmt::Debug for Rows<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows")
            .field("len", &self.len())
            .field("values", &self.values().len())
            .finish()
    }
}

#[cfg(all(test, feature = "sim"))]
mod tests {
    use super::*;
    use crate::driver::pinned::Pinned;
    use crate::pack::blocks::Blocks;
    use crate::pack::index::{Index, Shape};
    use crate::sim::Simulator;

    /// Two rows that are not null, in 32 bytes.
    fn packed(offsets: [u64; 3]) -> Packed {
        let (context, shape) = (Simulator::new(0).context().unwrap(), Shape::new(2, false));
        let [mut memory, mut values] = [shape.bytes, 32].map(|n| Pinned::new(&context, n).unwrap());
        // SAFETY: nothing has been queued.
        unsafe {
            values.bytes_mut().fill(7);
            memory.bytes_mut().fill(0xff);
            memory.bytes_mut()[..24].copy_from_slice(as_bytes(&offsets));
        }
        Packed { index: Index::new(memory, shape, false), values, faults: Faults::default() }
    }

    #[test]
    fn offsets_that_are_overwritten_on_the_host_give_no_slice_outside_the_values() {
        for (offsets, lengths) in [
            ([0, 16, 32], [16, 16]),
            ([0, 16, 33], [16, 0]),
            ([0, 16, 3], [16, 0]),
            ([0, u64::MAX, 32], [0, 0]),
            ([16, 16, 32], [0, 16]),
        ] {
            let (blocks, rows) = (Blocks::new(packed(offsets)), Rows::<u8>::new(packed(offsets)));
            assert!(blocks.iter().map(|block| block.bytes.len()).eq(lengths));
            assert!(rows.iter().map(|row| row.map_or(0, <[u8]>::len)).eq(lengths));
        }
    }
}

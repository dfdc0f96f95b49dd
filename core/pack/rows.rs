//! A column's rows, on the host.

use super::host::Packed;
use super::Block;
use crate::plain::{as_bytes, cast};
use crate::{DevicePtr, Faults, Plain};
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
        self.addresses().len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A row's values, or `None` if its pointer was null or there is no such row.
    pub fn get(&self, row: usize) -> Option<&[T]> {
        self.addresses().get(row).filter(|address| !address.is_null())?;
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
        let addresses = self.addresses();
        let sorted = self.by_address.get_or_init(|| {
            let mut rows: Vec<_> =
                (0..self.len()).filter(|&row| !addresses[row].is_null()).collect();
            rows.sort_unstable_by_key(|&row| addresses[row]);
            rows
        });
        let row =
            sorted[sorted.partition_point(|&row| addresses[row] <= address).checked_sub(1)?];
        Block { address: addresses[row], bytes: as_bytes(self.get(row)?) }.rest_from(address)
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

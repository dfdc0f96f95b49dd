//! All of a heap's blocks, on the host.

use super::index::Packed;
use crate::heap::messages::GRANULE_BYTES;
use crate::types::blocks::Faults;
use crate::types::plain::{cast, DevicePtr, Plain};
use std::fmt;

/// A copy of every block that was live, in address order. It lives in pinned host memory.
pub struct Blocks(Packed);

/// One block of a [`Blocks`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block<'a> {
    /// Where it was on the device.
    pub address: DevicePtr,
    /// As many bytes as were asked for, aligned to 16.
    pub bytes: &'a [u8],
}

impl<'a> Block<'a> {
    /// The block as an array of `T`, unless its size or alignment rules that out.
    pub fn as_slice<T: Plain>(&self) -> Option<&'a [T]> {
        cast(self.bytes).filter(|values| size_of_val(*values) == self.bytes.len())
    }

    /// The whole values from `address` to the block's end.
    pub(crate) fn rest_from<T: Plain>(&self, address: DevicePtr) -> Option<&'a [T]> {
        cast(self.bytes.get(address.0.checked_sub(self.address.0)? as usize..)?)
    }
}

impl Blocks {
    pub(super) fn new(packed: Packed) -> Self {
        Self(packed)
    }

    /// The number of blocks.
    pub fn len(&self) -> usize {
        self.0.index.len()
    }

    /// Whether there are no blocks.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The block with the `index`-th lowest address.
    pub fn get(&self, index: usize) -> Option<Block<'_>> {
        (index < self.len()).then(|| self.block(index))
    }

    /// The blocks, in address order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Block<'_>> + DoubleEndedIterator + '_ {
        (0..self.len()).map(|index| self.block(index))
    }

    /// Follows a device pointer: the copies of the whole values from there to its block's end.
    ///
    /// `None` if it pointed into no block, null included, or is misaligned for `T`.
    pub fn resolve<T: Plain>(&self, address: DevicePtr) -> Option<&[T]> {
        self.block(self.last_up_to(address)?).rest_from(address)
    }

    /// The index of the last block that starts at or before `address`.
    pub(crate) fn last_up_to(&self, address: DevicePtr) -> Option<usize> {
        self.addresses().partition_point(|&start| start <= address).checked_sub(1)
    }

    /// All the blocks, each padded with zeros to a multiple of 16 bytes.
    pub fn bytes(&self) -> &[u8] {
        self.0.values.bytes()
    }

    /// Zero, and then the byte of [`bytes`](Self::bytes) at which each block ends. Block `i` starts at the
    /// first multiple of 16 from `offsets[i]` on.
    pub fn offsets(&self) -> &[u64] {
        self.0.index.offsets()
    }

    /// The byte of [`bytes`](Self::bytes) at which each block starts.
    pub fn starts(&self) -> &[u64] {
        self.0.index.starts()
    }

    /// Where each block was on the device.
    pub fn addresses(&self) -> &[DevicePtr] {
        self.0.index.sources()
    }

    /// What kernels had got wrong by then.
    pub fn faults(&self) -> Faults {
        self.0.faults
    }

    fn block(&self, index: usize) -> Block<'_> {
        let offsets = self.0.index.offsets();
        let start = offsets[index].checked_next_multiple_of(GRANULE_BYTES);
        let bytes = start.and_then(|at| self.bytes().get(at as usize..offsets[index + 1] as usize));
        Block { address: self.0.index.source(index), bytes: bytes.unwrap_or(&self.bytes()[..0]) }
    }
}

impl fmt::Debug for Blocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Blocks")
            .field("len", &self.len())
            .field("bytes", &self.bytes().len())
            .finish()
    }
}

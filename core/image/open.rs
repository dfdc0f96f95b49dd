//! An image in host memory, which needs no GPU.

use super::reader::Reader;
use crate::error::{reserve, Result};
use crate::heap::messages::GRANULE_BYTES;
use crate::pack::blocks::Block;
use crate::types::plain::{as_bytes, cast, DevicePtr, Plain};
use std::fmt;
use std::io::Read;
use std::path::Path;

/// A saved heap, read into host memory to look at. It needs no GPU. To put one back on a device, see
/// [`Heap::restore`](crate::Heap::restore).
pub struct Image {
    /// Each with its size.
    roots: Vec<(Granules, usize)>,
    addresses: Vec<DevicePtr>,
    ends: Vec<u64>,
    values: Granules,
}

/// Bytes that are aligned as a block is.
#[derive(Default)]
struct Granules(Vec<u128>);

impl Granules {
    /// Only the last words may be an odd number.
    fn append(&mut self, words: &[u64]) -> Result<()> {
        reserve(&mut self.0, words.len().div_ceil(2))?;
        let joined =
            |pair: &[u64]| pair.iter().rev().fold(0, |high, &low| high << 64 | u128::from(low));
        self.0.extend(words.chunks(2).map(joined));
        Ok(())
    }
}

impl Image {
    /// Reads a file, and checks all of it.
    ///
    /// # Errors
    /// [`Error::BadImage`](crate::Error::BadImage), [`Error::Io`](crate::Error::Io), or
    /// [`Error::AllocationFailed`](crate::Error::AllocationFailed) if the host has no room for it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::load(Reader::open(path.as_ref())?)
    }

    /// The same from any source, such as a `&[u8]`. It reads nothing beyond the image's end.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn read(source: impl Read) -> Result<Self> {
        Self::load(Reader::new(source)?)
    }

    fn load(mut reader: Reader<impl Read>) -> Result<Self> {
        let (mut placement, sizes) = (reader.holders()?, reader.root_sizes()?);
        let mut roots =
            Vec::from_iter(sizes.iter().map(|&size| (Granules::default(), size as usize)));
        reader.roots(&sizes, |root, _, words| roots[root].0.append(words))?;
        let (mut addresses, mut ends, mut values) = (Vec::new(), Vec::new(), Granules::default());
        reader.blocks(&mut placement, |more, their_ends| {
            reserve(&mut addresses, more.len())?;
            reserve(&mut ends, more.len())?;
            addresses.extend(more.iter().copied().map(DevicePtr));
            ends.extend(their_ends);
            Ok(())
        })?;
        reader.part("values", reader.header.value_bytes / 8, |words| values.append(words))?;
        Ok(Self { roots, addresses, ends, values })
    }

    /// The blocks, in address order.
    pub fn blocks(&self) -> impl ExactSizeIterator<Item = Block<'_>> + DoubleEndedIterator + '_ {
        (0..self.addresses.len()).map(|index| self.block(index))
    }

    /// The block with the `index`-th lowest address.
    pub fn get(&self, index: usize) -> Option<Block<'_>> {
        (index < self.addresses.len()).then(|| self.block(index))
    }

    /// Follows a device pointer, as [`Blocks::resolve`](crate::Blocks::resolve) does.
    pub fn resolve<T: Plain>(&self, address: DevicePtr) -> Option<&[T]> {
        let after = self.addresses.partition_point(|&start| start <= address);
        self.block(after.checked_sub(1)?).rest_from(address)
    }

    /// How many roots were saved with the heap.
    pub fn root_count(&self) -> usize {
        self.roots.len()
    }

    /// A root's values, unless there is no such root or it is no array of `T`.
    pub fn root<T: Plain>(&self, index: usize) -> Option<&[T]> {
        let (granules, size) = self.roots.get(index)?;
        cast(&as_bytes(&granules.0)[..*size]).filter(|values| size_of_val(*values) == *size)
    }

    fn block(&self, index: usize) -> Block<'_> {
        let start =
            index.checked_sub(1).map_or(0, |last| self.ends[last].next_multiple_of(GRANULE_BYTES));
        let bytes = &as_bytes(&self.values.0)[start as usize..self.ends[index] as usize];
        Block { address: self.addresses[index], bytes }
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (blocks, roots) = (self.addresses.len(), self.roots.len());
        f.debug_struct("Image").field("blocks", &blocks).field("roots", &roots).finish()
    }
}

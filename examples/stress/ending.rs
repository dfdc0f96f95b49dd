//! How the blocks that a round has left get off its heap.

use crate::plan::Random;
use cuheap::support::pattern::is_painted;
use cuheap::support::Fallible;
use cuheap::{Column, DevicePtr, Error, Heap, Rows};

/// A round that leaves more is not saved or uploaded, which would take longer than the round.
const MOST_MOVED_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Free,
    FreeAndShrink,
    DrainAll,
    DrainRows,
    /// The rows are drained, uploaded again, and drained once more.
    Upload,
    /// The heap is saved and restored elsewhere, and drained there.
    Restore,
}

impl Ending {
    pub fn choose(random: &mut Random) -> Self {
        match random.below(16) {
            0..2 => Self::DrainAll,
            2..4 => Self::DrainRows,
            4..6 => Self::FreeAndShrink,
            6 => Self::Upload,
            7 => Self::Restore,
            _ => Self::Free,
        }
    }

    /// Otherwise a kernel frees them.
    pub fn leaves_blocks(self) -> bool {
        !matches!(self, Self::Free | Self::FreeAndShrink)
    }

    /// Empties the heap, and says of each block that it had whether it was damaged.
    pub fn run(self, heap: &Heap, column: Column, seed: u64) -> Fallible<Option<Vec<bool>>> {
        let is_damaged = |address: DevicePtr, bytes: &[u8]| {
            !is_painted(
                bytes,
                seed.wrapping_add(address.0.wrapping_mul(31)).wrapping_add(bytes.len() as u64),
            )
        };
        let check = |rows: &Rows<u8>, addresses: &[DevicePtr]| {
            Some(
                rows.iter()
                    .zip(addresses)
                    .filter_map(|(row, &at)| Some(is_damaged(at, row?)))
                    .collect(),
            )
        };
        if !self.leaves_blocks() {
            return Ok(None);
        }
        if self == Self::DrainAll {
            return Ok(Some(
                heap.drain()?.iter().map(|it| is_damaged(it.address, it.bytes)).collect(),
            ));
        }
        let is_small = heap.stats()?.live_bytes <= MOST_MOVED_BYTES;
        if self == Self::Restore && is_small {
            let mut image = Vec::new();
            heap.save().to_writer(&mut image)?;
            let restored = Heap::restore(heap.stream()).anywhere().read(&image[..])?;
            heap.pack(column).discard()?;
            restored.heap().validate()?;
            let (blocks, back) =
                (restored.heap().drain()?, restored.offset().wrapping_neg() as u64);
            return Ok(Some(
                blocks.iter().map(|it| is_damaged(it.address.offset(back), it.bytes)).collect(),
            ));
        }
        let rows = heap.drain_rows::<u8>(column)?;
        match (self == Self::Upload && is_small).then(|| heap.upload(&rows, column)) {
            Some(Ok(())) => Ok(check(&heap.drain_rows(column)?, rows.addresses())),
            // Rows that filled the heap may not fit it in another order.
            None | Some(Err(Error::NoRoom { .. })) => Ok(check(&rows, rows.addresses())),
            Some(Err(error)) => Err(error.into()),
        }
    }
}

//! A ring of pinned memory, through which a restore feeds the device without waiting for it.

use crate::driver::pinned::Pinned;
use crate::driver::stream::{Event, Stream};
use crate::error::Result;
use crate::heap::messages::GRANULE_BYTES;
use crate::types::plain::DevicePtr;

/// The most that can be taken at once.
pub const PIECE_BYTES: u64 = 4 << 20;
/// A device can take milliseconds to clear a new heap's memory, and the host reads on meanwhile.
const PIECES: usize = 6;

pub struct Staging<'a> {
    stream: &'a Stream,
    piece_bytes: u64,
    /// The last is being filled. Each of the others has an event that follows the work on it.
    pieces: Vec<(Pinned, Option<Event>)>,
    used: u64,
}

impl<'a> Staging<'a> {
    /// It pins no more than `bytes` in all would need.
    pub fn new(stream: &'a Stream, bytes: u64) -> Self {
        let piece_bytes = bytes.min(PIECE_BYTES);
        Self { stream, piece_bytes, pieces: Vec::new(), used: piece_bytes }
    }

    /// Room for some bytes, and its address for kernels. Their work must be queued before the next call.
    ///
    /// # Safety
    /// `bytes` must be above zero, and at most a piece and the amount given to `new`.
    pub unsafe fn take(&mut self, bytes: u64) -> Result<(&mut [u8], DevicePtr)> {
        if self.used + bytes > self.piece_bytes {
            self.move_on()?;
        }
        let (piece, start) = (&self.pieces[self.pieces.len() - 1].0, self.used);
        self.used += bytes.next_multiple_of(GRANULE_BYTES);
        // SAFETY: the range lies in the piece, and no queued work has it.
        let room = unsafe {
            std::slice::from_raw_parts_mut(piece.host().add(start as usize), bytes as usize)
        };
        Ok((room, piece.address().offset(start)))
    }

    /// Queues a copy to the device.
    ///
    /// # Safety
    /// As for `take`. The range at `to` must be device memory that may hold these bytes, and that waits
    /// before it goes.
    pub unsafe fn send(&mut self, to: DevicePtr, bytes: &[u8]) -> Result<()> {
        let stream = self.stream;
        // SAFETY: as the caller promises. The room stays as it is until the copy is done.
        unsafe {
            let room = self.take(bytes.len() as u64)?.0;
            room.copy_from_slice(bytes);
            stream.enqueue_write(to, room)
        }
    }

    fn move_on(&mut self) -> Result<()> {
        if let Some((_, done)) = self.pieces.last_mut() {
            *done = Some(self.stream.record()?);
        }
        if self.pieces.len() < PIECES {
            let mut piece = Pinned::new(self.stream.context(), self.piece_bytes)?;
            piece.lend();
            self.pieces.push((piece, None));
        } else {
            self.pieces[0].1.iter().try_for_each(Event::synchronize)?;
            self.pieces.rotate_left(1);
        }
        self.used = 0;
        Ok(())
    }
}

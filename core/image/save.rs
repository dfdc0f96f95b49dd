//! Writes an image, a piece at a time.

use super::checksum::Checksum;
use super::file;
use super::header::{Header, HOLDER_WORDS};
use super::placement::Placement;
use crate::driver::pinned::Pinned;
use crate::driver::region::Region;
use crate::error::{reserve, Error, Result};
use crate::heap::kernels::Step;
use crate::heap::messages::{Job, GRANULE_BYTES};
use crate::heap::shared::Heap;
use crate::heap::turn::Turn;
use crate::pack::job::Request;
use crate::types::plain::{as_bytes, cast};
use std::fmt;
use std::io::Write;
use std::path::Path;

const PIECE_BYTES: u64 = 8 << 20;

/// A save that has not run yet. Made by [`Heap::save`].
#[must_use = "a save does nothing until it is sent somewhere"]
pub struct Save<'a> {
    heap: &'a Heap,
    roots: Vec<Region<'a>>,
    progress: Box<dyn FnMut(u64, u64) + 'a>,
}

impl Heap {
    /// Starts to describe an image of every live block, which [`Heap::restore`] can bring back at the same
    /// addresses. Saving leaves the heap as it is.
    ///
    /// ```no_run
    /// # fn run(heap: &cuheap::Heap, heads: &cuheap::Buffer<cuheap::DevicePtr>) -> cuheap::Result<()> {
    /// heap.save().root(heads).to_file("graph.heap")
    /// # }
    /// ```
    pub fn save(&self) -> Save<'_> {
        Save { heap: self, roots: Vec::new(), progress: Box::new(|_, _| ()) }
    }
}

impl<'a> Save<'a> {
    /// Adds a buffer outside the heap, such as one whose pointers lead into it. Roots keep their order.
    pub fn root(mut self, root: impl Into<Region<'a>>) -> Self {
        self.roots.push(root.into());
        self
    }

    /// Has `report(done, all)` called with the image's bytes, every few MiB. It must not use the heap.
    pub fn progress(self, report: impl FnMut(u64, u64) + 'a) -> Self {
        Self { progress: Box::new(report), ..self }
    }

    /// Blocks until the image is on the disk. An earlier file of that name stays whole until then, and for
    /// good if this fails.
    ///
    /// # Errors
    /// As for [`to_writer`](Self::to_writer).
    pub fn to_file(self, path: impl AsRef<Path>) -> Result<()> {
        file::replace(path.as_ref(), |file| self.to_writer(file))
    }

    /// Blocks until earlier launches are done and the image is written, such as to a `&mut Vec<u8>`.
    ///
    /// # Errors
    /// [`Error::Io`], and as for [`Heap::snapshot`].
    pub fn to_writer(mut self, mut writer: impl Write) -> Result<()> {
        let mut turn = self.heap.take_checked_turn()?;
        turn.follow_all(&self.roots)?;
        let holders = list_holders(&turn)?;
        let job = turn.jobs(&Request::snapshot(None))?[0];
        let indexed = turn.index(job)?;
        let layout = self.heap.layout();
        let header = Header {
            sizing: self.heap.sizing(),
            checking: self.heap.checking(),
            arena: layout.arena,
            max_capacity: layout.arena_bytes,
            page_bytes: layout.page_bytes.into(),
            capacity: self.heap.capacity(),
            roots: self.roots.len() as u64,
            root_bytes: self.roots.iter().fold(0_u64, |sum, root| {
                sum.saturating_add(root.bytes.div_ceil(8).saturating_mul(8))
            }),
            holders: (holders.len() / HOLDER_WORDS) as u64,
            blocks: indexed.summary.rows,
            value_bytes: indexed.summary.bytes,
        };
        header.check()?;
        let mut done = 0;
        let mut write = |words: &[u64]| {
            turn.call_user(|| {
                writer
                    .write_all(as_bytes(words))
                    .map_err(|error| Error::io("cannot write the image", &error))?;
                done += size_of_val(words) as u64;
                (self.progress)(done, header.image_bytes());
                Ok(())
            })
        };
        write(&header.to_words())?;
        let mut parts = Parts { write: &mut write, checksum: Checksum::default() };
        parts.add(&holders)?;
        parts.end()?;
        write_roots(&turn, &self.roots, &mut parts)?;
        write_blocks(
            &turn,
            &indexed.job,
            Placement::new(header, &holders).map_err(corrupt)?,
            &mut parts,
        )?;
        write_values(&turn, indexed.job, &mut parts)?;
        turn.call_user(|| writer.flush())
            .map_err(|error| Error::io("cannot write the image", &error))
    }
}

impl fmt::Debug for Save<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Save").field("heap", self.heap).field("roots", &self.roots).finish()
    }
}

/// Writes parts, each with its checksum.
struct Parts<'a> {
    write: &'a mut dyn FnMut(&[u64]) -> Result<()>,
    checksum: Checksum,
}

impl Parts<'_> {
    fn add(&mut self, words: &[u64]) -> Result<()> {
        self.checksum.add(words);
        (self.write)(words)
    }

    fn end(&mut self) -> Result<()> {
        (self.write)(&[std::mem::take(&mut self.checksum).sum])
    }
}

/// An image that no restore would take must not replace a good one.
fn corrupt(_: Error) -> Error {
    Error::Corrupt { reason: "a block is out of place, so the image is not whole".into() }
}

/// Each piece of `total` items: its start and its length.
fn pieces(total: u64, most: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..total).step_by(most as usize).map(move |start| (start, most.min(total - start)))
}

fn list_holders(turn: &Turn) -> Result<Vec<u64>> {
    let (layout, mut words) = (turn.heap.layout(), Vec::new());
    let bytes = |pages: u32| u64::from(pages) << layout.page_shift;
    for (page, holder) in (0..).zip(turn.describe(0)?.holders()).filter(|it| it.1.pages != 0) {
        reserve(&mut words, HOLDER_WORDS)?;
        words.extend([layout.arena.0 + bytes(page), bytes(holder.pages), holder.slot_bytes.into()]);
    }
    Ok(words)
}

fn write_roots(turn: &Turn, roots: &[Region], parts: &mut Parts) -> Result<()> {
    parts.add(&Vec::from_iter(roots.iter().map(|root| root.bytes)))?;
    parts.end()?;
    for root in roots {
        for (start, bytes) in pieces(root.bytes, PIECE_BYTES) {
            // SAFETY: the range is the root's own.
            let mut bytes =
                unsafe { turn.stream().read::<u8>(root.address.offset(start), bytes as usize) }?;
            bytes.resize(bytes.len().next_multiple_of(8), 0);
            let word =
                |bytes: &[u8]| bytes.iter().rev().fold(0, |high, &low| high << 8 | u64::from(low));
            parts.add(&Vec::from_iter(bytes.chunks(8).map(word)))?;
        }
    }
    parts.end()
}

fn write_blocks(turn: &Turn, job: &Job, mut placement: Placement, parts: &mut Parts) -> Result<()> {
    let mut start = 0;
    for (first, count) in pieces(job.row_capacity, PIECE_BYTES / 16) {
        // SAFETY: the index has that many rows, and one more offset.
        let [addresses, ends] = [job.sources, job.offsets.offset(8)].map(|array| unsafe {
            turn.stream().read::<u64>(array.offset(first * 8), count as usize)
        });
        let mut words = Vec::new();
        reserve(&mut words, 2 * count as usize)?;
        for (address, end) in addresses?.into_iter().zip(ends?) {
            let size = end.wrapping_sub(start);
            start =
                placement.admit(address, size).map_err(corrupt)?.next_multiple_of(GRANULE_BYTES);
            words.extend([address, size]);
        }
        parts.add(&words)?;
    }
    placement.finish().map_err(corrupt)?;
    parts.end()
}

fn write_values(turn: &Turn, job: Job, parts: &mut Parts) -> Result<()> {
    let mut piece = Pinned::new(turn.stream().context(), job.byte_capacity.min(PIECE_BYTES))?;
    for (first_byte, bytes) in pieces(job.byte_capacity, PIECE_BYTES) {
        let values = piece.address().offset(first_byte.wrapping_neg());
        let job = Job { values, first_byte, byte_capacity: first_byte + bytes, ..job };
        piece.lend();
        // SAFETY: the piece has room for those bytes, and is reclaimed after the wait for them.
        unsafe {
            turn.enqueue(Step::CopyRowsWarily, bytes / GRANULE_BYTES, &job)?;
            turn.stream().synchronize()?;
            piece.reclaim();
        }
        parts.add(cast(&piece.bytes()[..bytes as usize]).unwrap_or_default())?;
    }
    parts.end()
}

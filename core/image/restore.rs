//! Makes a new heap from an image, a piece at a time.

use super::header::Header;
use super::placement::Placement;
use super::reader::Reader;
use super::restored::Restored;
use super::staging::{Staging, PIECE_BYTES};
use crate::driver::buffer::Buffer;
use crate::driver::memory::DeviceMemory;
use crate::driver::reservation::Reservation;
use crate::driver::stream::Stream;
use crate::error::{Error, Result};
use crate::heap::kernels::Step;
use crate::heap::messages::{Adopted, Adoption, Strided, Summed, Upload, GRANULE_BYTES};
use crate::heap::records::geometry::{Geometry, MAX_PAGE_BYTES};
use crate::heap::shared::{Heap, Sizing};
use crate::heap::turn::Turn;
use crate::types::plain::{as_bytes, zeroed, DevicePtr};
use std::fmt;
use std::io::Read;
use std::path::Path;

/// A restore that has not run yet. Made by [`Heap::restore`].
#[must_use = "a restore does nothing until it is given an image"]
pub struct Restore<'a> {
    stream: &'a Stream,
    may_move: bool,
    progress: Box<dyn FnMut(u64, u64) + 'a>,
}

impl Heap {
    /// Starts to describe a new heap on `stream` that has the blocks of an image, at the addresses that they
    /// had. The image may come from another process, and from another GPU.
    ///
    /// ```no_run
    /// # fn run(stream: &cuheap::Stream) -> cuheap::Result<()> {
    /// let mut restored = cuheap::Heap::restore(stream).open("graph.heap")?;
    /// let heads = restored.take_root::<cuheap::DevicePtr>(0)?;
    /// # Ok(()) }
    /// ```
    pub fn restore(stream: &Stream) -> Restore<'_> {
        Restore { stream, may_move: false, progress: Box::new(|_, _| ()) }
    }
}

impl<'a> Restore<'a> {
    /// If the addresses are taken, it moves all blocks by one [`offset`](Restored::offset). Stored pointers
    /// then need a [`rebase`](Restored::rebase).
    pub fn anywhere(self) -> Self {
        Self { may_move: true, ..self }
    }

    /// Has `report(done, all)` called with the image's bytes, every few MiB of its values.
    pub fn progress(self, report: impl FnMut(u64, u64) + 'a) -> Self {
        Self { progress: Box::new(report), ..self }
    }

    /// Restores a file, and blocks until the heap is ready.
    ///
    /// # Errors
    /// [`Error::BadImage`], [`Error::Io`], [`Error::AddressesTaken`], or [`Error::AllocationFailed`] if the
    /// device has no room. Nothing is then left behind.
    pub fn open(self, path: impl AsRef<Path>) -> Result<Restored> {
        self.load(Reader::open(path.as_ref())?)
    }

    /// The same from any source, such as a `&[u8]`. It reads nothing beyond the image's end.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn read(self, source: impl Read) -> Result<Restored> {
        self.load(Reader::new(source)?)
    }

    fn load(mut self, mut reader: Reader<impl Read>) -> Result<Restored> {
        let (mut placement, header) = (reader.holders()?, reader.header);
        let heap = self.new_heap(&header, &placement.holders)?;
        let offset = heap.layout().arena.0.wrapping_sub(header.arena.0);
        let mut staging = Staging::new(self.stream, header.image_bytes());
        let roots = read_roots(self.stream, &mut reader, &mut staging)?;
        let turn = heap.take_turn()?;
        let (adoption, _index) =
            adopt_blocks(&turn, &mut reader, &mut placement, offset, &mut staging)?;
        self.read_values(&turn, &mut reader, &adoption, &mut staging)?;
        drop(turn);
        Ok(Restored { heap, offset: offset as i64, roots: roots.into_iter().map(Some).collect() })
    }

    /// An empty one, in which the holders' pages have memory.
    fn new_heap(&self, header: &Header, holders: &[Adopted]) -> Result<Heap> {
        let (context, page_shift) = (self.stream.context(), header.page_bytes.ilog2());
        let at = |base| Geometry::place(base, header.pages(), page_shift);
        let layout = at(DevicePtr::NULL).layout;
        let wanted =
            header.arena.0.saturating_sub(layout.arena.0)..header.arena.0 + header.max_capacity;
        let chunks = header.sizing.most_chunks();
        let reserved = Reservation::near(context, wanted.clone(), MAX_PAGE_BYTES, chunks);
        let memory = match reserved {
            Ok(memory) if memory.start().0 + layout.arena.0 == header.arena.0 => memory,
            Ok(_) | Err(Error::Driver { .. }) if self.may_move => {
                let bytes = layout.arena.0 + header.max_capacity;
                Reservation::new(
                    context,
                    wanted.start..wanted.start + bytes,
                    MAX_PAGE_BYTES,
                    chunks,
                )?
            }
            Ok(_) => {
                return Err(Error::AddressesTaken {
                    address: DevicePtr(wanted.start),
                    bytes: wanted.end - wanted.start,
                })
            }
            Err(error) => return Err(error),
        };
        let geometry = at(memory.start());
        let heap = Heap::reserved(self.stream, memory, geometry, header.sizing, header.checking)?;
        let mut capacity = header.capacity;
        match header.sizing {
            Sizing::Fixed => return Ok(heap),
            Sizing::Growable => heap.grow_where(|pages| {
                let next = holders.partition_point(|it| it.first + it.pages <= pages.start);
                holders.get(next).is_some_and(|it| it.first < pages.end)
            })?,
            Sizing::Elastic => {
                let end = holders.last().map_or(0, |last| last.first + last.pages);
                capacity = capacity.max(u64::from(end) << page_shift);
            }
        }
        heap.grow_at_start(capacity).map(|()| heap)
    }

    fn read_values(
        &mut self,
        turn: &Turn,
        reader: &mut Reader<impl Read>,
        blocks: &Adoption,
        staging: &mut Staging,
    ) -> Result<()> {
        let (stream, total, sum) = (self.stream, reader.header.value_bytes, turn.heap.report());
        let column = Strided { first: blocks.sources, stride: 8 };
        let rows = Upload {
            column,
            rows: blocks.rows,
            offsets: blocks.offsets,
            unit_bytes: 1,
            padding: GRANULE_BYTES - 1,
            ..zeroed()
        };
        // SAFETY: the report has room for the sum, and is ours for the turn.
        unsafe { stream.enqueue_fill(sum, 0, 8) }?;
        for from in (0..total).step_by(PIECE_BYTES as usize) {
            let bytes = PIECE_BYTES.min(total - from);
            // SAFETY: the bytes are a piece of the image. The blocks have been checked against the
            // values' size.
            unsafe {
                let (room, words) = staging.take(bytes)?;
                reader.bytes(room)?;
                turn.enqueue(
                    Step::AddChecksum,
                    bytes / 8,
                    &Summed { words, count: bytes / 8, first_index: from / 8, sum },
                )?;
                let values = words.offset(from.wrapping_neg());
                turn.enqueue(
                    Step::FillRows,
                    bytes / GRANULE_BYTES,
                    &Upload { values, from, before: from + bytes, ..rows },
                )?;
            }
            (self.progress)(reader.position(), reader.header.image_bytes());
        }
        // SAFETY: the report has the sum.
        reader.end_part("values", unsafe { stream.read_one(sum) }?)?;
        (self.progress)(reader.position(), reader.header.image_bytes());
        Ok(())
    }
}

impl fmt::Debug for Restore<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Restore").field("anywhere", &self.may_move).finish_non_exhaustive()
    }
}

fn read_roots(
    stream: &Stream,
    reader: &mut Reader<impl Read>,
    staging: &mut Staging,
) -> Result<Vec<Buffer<u8>>> {
    let sizes = reader.root_sizes()?;
    let roots = sizes
        .iter()
        .map(|&size| Buffer::<u8>::uninitialised(stream, size as usize))
        .collect::<Result<Vec<_>>>()?;
    reader.roots(&sizes, |root, offset, words| {
        let bytes = as_bytes(words);
        let bytes = &bytes[..bytes.len().min((sizes[root] - offset) as usize)];
        // SAFETY: the bytes are a small piece of the image, and their range lies in the new buffer.
        unsafe { staging.send(roots[root].address().offset(offset), bytes) }
    })?;
    Ok(roots)
}

/// Makes the image's blocks live, each `offset` further on. Their index lasts as long as the memory.
fn adopt_blocks(
    turn: &Turn,
    reader: &mut Reader<impl Read>,
    placement: &mut Placement,
    offset: u64,
    staging: &mut Staging,
) -> Result<(Adoption, DeviceMemory)> {
    let (stream, Header { blocks: rows, holders: holder_count, .. }) =
        (turn.stream(), reader.header);
    let index = DeviceMemory::new(
        stream.context(),
        rows * 16 + 8 + size_of_val(&placement.holders[..]) as u64,
    )?;
    let (sources, mut done) = (index.address(), 0);
    let offsets = sources.offset(rows * 8);
    let job =
        Adoption { holders: offsets.offset(rows * 8 + 8), holder_count, sources, offsets, rows };
    reader.blocks(placement, |addresses, ends| {
        addresses.iter_mut().for_each(|address| *address = address.wrapping_add(offset));
        // SAFETY: the index has room for the header's count of blocks, which is what the part has.
        // These are a small piece of that.
        unsafe {
            staging.send(sources.offset(done), as_bytes(addresses))?;
            staging.send(offsets.offset(done + 8), as_bytes(ends))?;
        }
        done += size_of_val(ends) as u64;
        Ok(())
    })?;
    for it in placement.holders.iter().filter(|it| it.slot_bytes != 0) {
        turn.heap.layout().slab_slots(it.slot_bytes.into(), it.pages.into()).ok_or_else(|| {
            Error::bad_image(format!(
                "it has a slab of {} pages with slots of {} bytes, which no heap makes",
                it.pages, it.slot_bytes
            ))
        })?;
    }
    turn.enqueue_note_host()?;
    // SAFETY: the index has room for these too, and waits before it goes. The blocks have been checked.
    unsafe {
        stream.write(offsets, &[0_u64])?;
        stream.write(job.holders, &placement.holders)?;
        turn.enqueue(Step::AdoptHolders, holder_count * 32, &job)?;
        turn.enqueue(Step::AdoptBlocks, rows, &job)?;
    }
    Ok((job, index))
}

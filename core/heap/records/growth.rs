//! Adds pages to a heap and takes them away. The layout is that of the largest size from the start,
//! so no pointer or handle changes. The device keeps the set of the pages that are present.

use super::extent::Extent;
use super::geometry::{Geometry, MAX_PAGE_BYTES};
use super::layout::{Layout, POOL_SET, PRESENT_SET};
use crate::driver::device;
use crate::driver::mailbox::Mailbox;
use crate::driver::reservation::Reservation;
use crate::driver::stream::Stream;
use crate::driver::tools;
use crate::error::{Error, Result};
use crate::heap::checks::Checking;
use crate::heap::kernels::Step;
use crate::heap::shared::{Heap, Memory, Sizing};
use crate::heap::supplier::Supplier;
use crate::heap::turn::Turn;
use crate::types::lock::lock;
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

impl Sizing {
    /// For its reservation. A growable heap maps each chunk by itself, so a larger one has larger chunks.
    pub fn most_chunks(self) -> u64 {
        match self {
            Self::Fixed => 1,
            Self::Growable => 1024,
            Self::Elastic => u64::MAX,
        }
    }
}

impl Heap {
    pub(crate) fn starting_with(
        stream: &Stream,
        bytes: u64,
        max_bytes: u64,
        sizing: Sizing,
        checking: Checking,
    ) -> Result<Self> {
        if bytes > max_bytes {
            return Err(Error::invalid(format!(
                "a heap cannot start with {bytes} bytes, above its maximum of {max_bytes}"
            )));
        }
        let chunks = sizing.most_chunks();
        let memory = Reservation::new(stream.context(), 0..max_bytes, MAX_PAGE_BYTES, chunks)?;
        let geometry = Geometry::fit(memory.start(), max_bytes);
        let heap = Self::reserved(stream, memory, geometry, sizing, checking)?;
        heap.grow_at_start(bytes.min(heap.max_capacity())).map(|()| heap)
    }

    /// A heap in a reservation. Unless it is fixed, its capacity is zero.
    pub(crate) fn reserved(
        stream: &Stream,
        mut memory: Reservation,
        geometry: Geometry,
        sizing: Sizing,
        checking: Checking,
    ) -> Result<Self> {
        let heap = match sizing {
            Sizing::Fixed => {
                fill_each(memory.chunks(), &mut memory)?;
                return Self::whole(stream, Memory::Placed(memory.into()), geometry, checking);
            }
            Sizing::Growable => {
                fill_each(lasting_chunks(&memory, &geometry.layout), &mut memory)?;
                Self::empty(stream, |_| Ok(Memory::Growable(memory.into())), geometry, checking)
            }
            Sizing::Elastic => {
                let extent = Extent::new(memory, &geometry)?;
                let start = |mailbox: &Arc<Mailbox>| {
                    Supplier::start(stream.context(), extent, mailbox.clone()).map(Memory::Elastic)
                };
                Self::empty(stream, start, geometry, checking)
            }
        }?;
        heap.reset().map(|()| heap)
    }

    /// Gives a new heap a capacity of at least `bytes`. An elastic one that a tool will keep from growing
    /// also takes what it can get of half of the device.
    pub(crate) fn grow_at_start(&self, bytes: u64) -> Result<()> {
        self.grow(bytes.saturating_sub(self.capacity()))?;
        if self.sizing() != Sizing::Elastic || !tools::hinder_growth() {
            return Ok(());
        }
        let most = self.max_capacity().min(self.stream().context().device_bytes() / 2);
        let mut more = most.saturating_sub(self.capacity());
        loop {
            match self.grow(more) {
                Err(Error::AllocationFailed { .. }) if more != 0 => more /= 2,
                other => return other,
            }
        }
    }

    /// Adds each step of pages that `is_needed` to a growable heap.
    pub(crate) fn grow_where(&self, is_needed: impl Fn(&Range<u32>) -> bool) -> Result<()> {
        self.add_steps(|absent| Ok(absent.into_iter().filter(is_needed).collect()))
    }

    /// Adds those of the absent steps that `choose` gives. A fixed heap has none.
    fn add_steps(
        &self,
        choose: impl FnOnce(Vec<Range<u32>>) -> Result<Vec<Range<u32>>>,
    ) -> Result<()> {
        let Memory::Growable(memory) = &self.0.memory else { return choose(Vec::new()).map(drop) };
        self.resize(memory, |turn, memory| {
            let present = turn.read_set(PRESENT_SET)?;
            let absent = steps(memory, self.layout()).filter(|step| !present.has(step.start));
            let added = choose(absent.collect())?;
            for step in &added {
                fill_each(chunks_under(memory, self.layout(), step), memory)?;
            }
            // SAFETY: the step takes a run, and these pages have memory.
            joined(added).try_for_each(|run| unsafe { turn.enqueue_for_run(Step::AddPages, run) })
        })
    }

    /// Blocks until earlier launches are done, and adds at least `bytes` to the capacity. Live blocks
    /// stay where they are, and loaded modules and captured graphs use the new room.
    ///
    /// # Errors
    /// [`Error::CannotGrow`] if that would pass [`max_capacity`](Self::max_capacity), and
    /// [`Error::AllocationFailed`] if the device has no room. The heap is then unchanged.
    pub fn grow(&self, bytes: u64) -> Result<()> {
        let too_much = || Error::CannotGrow { bytes, room: self.max_capacity() - self.capacity() };
        let pages = bytes.div_ceil(1 << self.layout().page_shift);
        let Memory::Elastic(supplier) = &self.0.memory else {
            return self.add_steps(|absent| choose(&absent, pages).ok_or_else(too_much));
        };
        let turn = self.take_turn()?;
        turn.stream().synchronize()?;
        match pages <= (self.layout().pages - supplier.pages()).into() {
            true => turn.stretch(supplier, pages as u32),
            false => Err(too_much()),
        }
    }

    /// Blocks until earlier launches are done, and gives the driver back the steps that hold no live
    /// block, as long as `capacity` bytes remain. It does nothing to a heap from [`Heap::new`]. An
    /// [elastic](Self::elastic) heap gives back only those above its highest live block.
    ///
    /// # Errors
    /// [`Error::ContextLost`] if a kernel has crashed.
    pub fn shrink_to(&self, capacity: u64) -> Result<()> {
        let least = capacity.min(self.max_capacity()).div_ceil(1 << self.layout().page_shift);
        let memory = match &self.0.memory {
            Memory::Growable(memory) => memory,
            Memory::Elastic(supplier) => return self.take_turn()?.contract(supplier, least as u32),
            _ => return Ok(()),
        };
        self.resize(memory, |turn, memory| {
            turn.enqueue_flush()?;
            let free = turn.read_set(POOL_SET)?;
            let mut spare = turn.read_set(PRESENT_SET)?.count().saturating_sub(least);
            let mut removed = Vec::new();
            for step in steps(memory, self.layout()).rev() {
                if step.len() as u64 <= spare && step.clone().all(|page| free.has(page)) {
                    spare -= step.len() as u64;
                    removed.push(step);
                }
            }
            removed.reverse();
            // SAFETY: the step takes a run.
            joined(removed)
                .try_for_each(|run| unsafe { turn.enqueue_for_run(Step::RemovePages, run) })
        })
    }

    /// Lets the kernels of GPU number `ordinal` use the heap's blocks, once peer access is enabled. That
    /// alone is enough for a heap from [`Heap::new`], but not for one that can grow or was restored.
    ///
    /// # Errors
    /// [`Error::NoDevice`], or [`Error::Driver`] if that GPU cannot reach this one.
    pub fn allow_peer(&self, ordinal: u32) -> Result<()> {
        let peer = device::find(self.stream().context().api(), ordinal)?.handle;
        match &self.0.memory {
            Memory::Fixed { .. } => Ok(()),
            Memory::Placed(memory) | Memory::Growable(memory) => lock(memory).share_with(peer),
            Memory::Elastic(supplier) => supplier.with_extent(|it| it.memory.share_with(peer)),
        }
    }

    /// Runs `change`. Then, even if it failed half way, the memory and the capacity follow the device.
    fn resize(
        &self,
        memory: &Mutex<Reservation>,
        change: impl FnOnce(&Turn, &mut Reservation) -> Result<()>,
    ) -> Result<()> {
        let (turn, layout) = (self.take_turn()?, self.layout());
        let memory = &mut *lock(memory);
        let changed = change(&turn, memory);
        let followed = turn.read_set(PRESENT_SET).and_then(|present| {
            let pages = present.count().min(layout.pages.into());
            self.0.capacity.store(pages << layout.page_shift, Ordering::Relaxed);
            let mut needed = vec![false; memory.chunks().len()];
            let used = steps(memory, layout).filter(|step| present.has(step.start));
            let chunks = used.flat_map(|step| chunks_under(memory, layout, &step));
            chunks.chain(lasting_chunks(memory, layout)).for_each(|chunk| needed[chunk] = true);
            // SAFETY: reading the set waited for all work on the heap, and none uses an absent page.
            unsafe { memory.retain(|chunks| needed[chunks.start]) }
        });
        changed.and(followed)
    }
}

/// Gives each chunk a mapping of its own.
fn fill_each(mut chunks: impl Iterator<Item = usize>, memory: &mut Reservation) -> Result<()> {
    chunks.try_for_each(|chunk| memory.fill(std::slice::from_ref(&(chunk..chunk + 1))))
}

/// The chunks with the records that cover absent pages too.
fn lasting_chunks(memory: &Reservation, layout: &Layout) -> Range<usize> {
    memory.chunks_of(memory.start().0..layout.slot_tables(layout.pages))
}

/// The pages that come and go together: those of each chunk that has some.
fn steps(memory: &Reservation, layout: &Layout) -> std::vec::IntoIter<Range<u32>> {
    let page_at = |address: u64| {
        (address.saturating_sub(layout.arena.0) >> layout.page_shift).min(layout.pages.into())
            as u32
    };
    let chunks = memory.chunks().map(|chunk| memory.addresses_of(chunk));
    let steps = chunks.map(|addresses| page_at(addresses.start)..page_at(addresses.end));
    Vec::from_iter(steps.filter(|step| !step.is_empty())).into_iter()
}

/// The chunks with these pages, and with their slot tables.
fn chunks_under(
    memory: &Reservation,
    layout: &Layout,
    pages: &Range<u32>,
) -> std::iter::Chain<Range<usize>, Range<usize>> {
    let start = |page: u32| layout.arena.0 + (u64::from(page) << layout.page_shift);
    let tables = layout.slot_tables(pages.end)..layout.slot_tables(pages.start);
    memory.chunks_of(start(pages.start)..start(pages.end)).chain(memory.chunks_of(tables))
}

/// Enough of the `absent` steps for `pages`: in one stretch if possible, which a large block needs.
fn choose(absent: &[Range<u32>], pages: u64) -> Option<Vec<Range<u32>>> {
    let first_enough = |steps: &[Range<u32>]| {
        let (mut chosen, mut sum) = (Vec::new(), 0);
        while sum < pages {
            let step = steps.get(chosen.len())?;
            sum += step.len() as u64;
            chosen.push(step.clone());
        }
        Some(chosen)
    };
    absent.chunk_by(|a, b| a.end == b.start).chain([absent]).find_map(first_enough)
}

fn joined(steps: Vec<Range<u32>>) -> impl Iterator<Item = Range<u32>> {
    let stretches = steps.chunk_by(|a, b| a.end == b.start);
    Vec::from_iter(stretches.map(|steps| steps[0].start..steps[steps.len() - 1].end)).into_iter()
}

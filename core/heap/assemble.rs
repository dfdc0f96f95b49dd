//! Puts a heap together from its memory.

use super::checks::{Checker, Checking};
use super::kernels::{Kernels, Step};
use super::messages::PARTIAL_BYTES;
use super::order::Order;
use super::records::geometry::Geometry;
use super::records::layout::{Run, ELASTIC_MODE, HANDLE_BYTES};
use super::shared::{Handle, Heap, Memory, Shared, State, REPORT_BYTES};
use super::turn::Turn;
use crate::driver::mailbox::Mailbox;
use crate::driver::memory::DeviceMemory;
use crate::driver::stream::Stream;
use crate::error::Result;
use crate::types::plain::{as_bytes, DevicePtr};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

impl Heap {
    /// A heap all of whose pages have memory.
    pub(crate) fn whole(
        stream: &Stream,
        memory: Memory,
        geometry: Geometry,
        checking: Checking,
    ) -> Result<Self> {
        let heap = Self::empty(stream, |_| Ok(memory), geometry, checking)?;
        // SAFETY: the step takes a run, and all the pages have memory.
        unsafe { heap.take_turn()?.enqueue_for_run(Step::AddPages, 0..heap.layout().pages) }?;
        heap.0.capacity.store(heap.max_capacity(), Ordering::Relaxed);
        heap.reset().map(|()| heap)
    }

    /// A heap with no page yet, which must be reset before it is used. `memory` gives what holds its records.
    pub(super) fn empty(
        stream: &Stream,
        memory: impl FnOnce(&Arc<Mailbox>) -> Result<Memory>,
        mut geometry: Geometry,
        checking: Checking,
    ) -> Result<Self> {
        let context = stream.context();
        let mailbox = Arc::new(Mailbox::new(context)?);
        let (memory, Range { mut start, end }) = (memory(&mailbox)?, geometry.zeroed.clone());
        if let Memory::Elastic(_) = memory {
            geometry.layout.modes |= ELASTIC_MODE;
            start = geometry.layout.page_heads(0);
        }
        // SAFETY: the records lie in the memory, whose `Drop` waits.
        unsafe {
            stream.enqueue_fill(DevicePtr(start), 0, end - start)?;
            stream.write(geometry.layout.control, &[mailbox.address()])?;
        }
        // SAFETY: the same.
        let checker = unsafe { Checker::install(stream, &geometry.layout, checking) }?;
        if checker.is_some() {
            geometry.layout.make_checked();
        }
        let mut handle = [0; HANDLE_BYTES];
        handle.copy_from_slice(as_bytes(&[geometry.layout]));
        let kernels = Kernels::of(context);
        let scratch_bytes = REPORT_BYTES + u64::from(kernels.max_grid) * PARTIAL_BYTES;
        let shared = Shared {
            stream: stream.clone(),
            geometry,
            handle: Handle(handle),
            scratch: DeviceMemory::new(context, scratch_bytes)?,
            kernels,
            state: Mutex::new(State { order: Order::new(stream)?, index: None }),
            calling_user: AtomicUsize::new(0),
            allow_partial: AtomicBool::new(false),
            capacity: AtomicU64::new(0),
            memory,
            mailbox,
            checker,
        };
        Ok(Self(Arc::new(shared), None))
    }
}

impl Turn<'_> {
    /// # Safety
    /// The step must take a run. Pages that it adds must have memory, and so must their slot tables.
    pub(super) unsafe fn enqueue_for_run(&self, step: Step, pages: Range<u32>) -> Result<()> {
        let run = Run { first: pages.start, pages: pages.len() as u32 };
        // SAFETY: as the caller promises.
        unsafe { self.enqueue(step, run.pages.into(), &run) }
    }
}

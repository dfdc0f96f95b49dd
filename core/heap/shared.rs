//! What the clones of a heap share, and what can be asked of it with no driver call.

use super::checks::{Checker, Checking};
use super::kernels::Kernels;
use super::order::Order;
use super::records::geometry::Geometry;
use super::records::layout::{Layout, AUDIT_BYTES, HANDLE_BYTES};
use super::supplier::Supplier;
use crate::driver::mailbox::Mailbox;
use crate::driver::memory::DeviceMemory;
use crate::driver::reservation::Reservation;
use crate::driver::stream::Stream;
use crate::error::Result;
use crate::types::plain::DevicePtr;
use crate::types::version::LAYOUT_VERSION;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

/// Room for whatever a kernel reports to the host. An audit is the largest.
pub(super) const REPORT_BYTES: u64 = AUDIT_BYTES.next_multiple_of(128);

/// Device memory from which kernels allocate, with a registry of every live block.
///
/// Clones are the same heap. The host's operations run on the heap's stream, one at a time, after
/// every launch through [`Kernel::launch`](crate::Kernel::launch) that uses the heap. The memory is
/// given back when the last clone and the last module loaded on the heap are gone.
#[derive(Clone)]
pub struct Heap(pub(super) Arc<Shared>, pub(super) Option<Stream>);

pub(super) struct Shared {
    pub stream: Stream,
    pub geometry: Geometry,
    pub handle: Handle,
    pub kernels: Kernels,
    /// A report, and then one partial sum for each thread block.
    pub scratch: DeviceMemory,
    pub state: Mutex<State>,
    /// The thread that holds `state` while it runs the user's code, or zero.
    pub calling_user: AtomicUsize,
    pub allow_partial: AtomicBool,
    /// Unless the heap is elastic.
    pub capacity: AtomicU64,
    pub memory: Memory,
    pub mailbox: Arc<Mailbox>,
    pub checker: Option<Checker>,
}

/// Aligned as a `cuheap::Heap` is.
#[repr(align(8))]
pub(super) struct Handle(pub [u8; HANDLE_BYTES]);

/// What only the holder of the heap's lock may touch.
pub struct State {
    pub(super) order: Order,
    /// Kept between packs to the host and uploads from it, for their index.
    pub index: Option<DeviceMemory>,
}

pub enum Memory {
    Fixed {
        _all: DeviceMemory,
    },
    /// Fixed, at addresses that were chosen.
    Placed(Mutex<Reservation>),
    Growable(Mutex<Reservation>),
    Elastic(Supplier),
}

/// How a heap's capacity changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizing {
    Fixed,
    Growable,
    Elastic,
}

impl Heap {
    /// The version of the records that a [`handle`](Self::handle) describes. Kernels that take one must be
    /// built against headers of this version.
    pub const LAYOUT_VERSION: u32 = LAYOUT_VERSION;

    /// Whether snapshots and drains go ahead after `malloc` has returned null. At first they do not.
    /// If they do, each result's [`Faults`](crate::Faults) says what is missing, and a drain clears the faults of every
    /// job on the heap. [`Pack::allow_partial`](crate::Pack::allow_partial) does not.
    pub fn allow_partial_results(&self, allow: bool) {
        self.0.allow_partial.store(allow, Ordering::Relaxed);
    }

    /// The bytes that blocks can occupy now. No block is larger. That of an [elastic](Self::elastic) heap
    /// rises while kernels run.
    pub fn capacity(&self) -> u64 {
        match &self.0.memory {
            Memory::Elastic(supplier) => u64::from(supplier.pages()) << self.layout().page_shift,
            _ => self.0.capacity.load(Ordering::Relaxed),
        }
    }

    /// The capacity to which the heap can [`grow`](Self::grow).
    pub fn max_capacity(&self) -> u64 {
        self.layout().arena_bytes
    }

    /// The stream on which the heap's own work runs.
    pub fn stream(&self) -> &Stream {
        self.1.as_ref().unwrap_or(&self.0.stream)
    }

    /// The same heap, for work that you order yourself. The operations of the result run on `stream`, and
    /// wait for nothing else. Launches of a module that it loads are ordered only by their own streams.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) for a stream of another context.
    ///
    /// # Safety
    /// On the device, none of its operations may overlap a kernel that uses the heap, or another
    /// operation on the heap. That holds for the replays of a graph too.
    pub unsafe fn unordered(&self, stream: &Stream) -> Result<Self> {
        stream.check_context(self.0.stream.context(), "heap")?;
        Ok(Self(self.0.clone(), Some(stream.clone())))
    }

    /// Whether it was made [`checked`](crate::HeapBuilder::checked).
    pub fn is_checked(&self) -> bool {
        self.0.checker.is_some()
    }

    pub(crate) fn checking(&self) -> Checking {
        self.0.checker.as_ref().map_or(Checking::Off, |checker| checker.checking)
    }

    pub(crate) fn sizing(&self) -> Sizing {
        match self.0.memory {
            Memory::Fixed { .. } | Memory::Placed(_) => Sizing::Fixed,
            Memory::Growable(_) => Sizing::Growable,
            Memory::Elastic(_) => Sizing::Elastic,
        }
    }

    /// Whether `address` lies among the heap's blocks, in a live one or not. It makes no driver call.
    pub fn contains(&self, address: DevicePtr) -> bool {
        address.0.wrapping_sub(self.layout().arena.0) < self.max_capacity()
    }

    /// The value for a kernel's `cuheap::Heap` parameter, for a launch that another library makes. It is
    /// valid while the heap lives. Ordering such a launch with the heap's stream is up to you.
    pub fn handle(&self) -> &[u8] {
        &self.0.handle.0
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.0.geometry.layout
    }

    pub(crate) fn allows_partial_results(&self) -> bool {
        self.0.allow_partial.load(Ordering::Relaxed)
    }

    pub(crate) fn report(&self) -> DevicePtr {
        self.0.scratch.address()
    }

    pub(crate) fn partials_bytes(&self) -> u64 {
        self.0.scratch.bytes() - REPORT_BYTES
    }

    pub(crate) fn partials(&self) -> DevicePtr {
        self.report().offset(REPORT_BYTES)
    }

    pub(crate) fn page_ends(&self) -> DevicePtr {
        self.0.geometry.scratch
    }
}

impl fmt::Debug for Heap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Heap")
            .field("arena", &self.layout().arena)
            .field("capacity", &self.capacity())
            .finish()
    }
}

//! Makes a heap, and makes it as new again.

use super::checks::Checking;
use super::kernels::Step;
use super::records::geometry::{check_size, Geometry};
use super::shared::{Heap, Memory, Sizing};
use crate::driver::memory::DeviceMemory;
use crate::driver::stream::Stream;
use crate::error::Result;

const ELASTIC_START_BYTES: u64 = 2 << 20;

/// A heap that has not been made yet. Made by [`Heap::builder`].
#[derive(Clone, Copy, Debug)]
#[must_use = "it makes no heap until it is built"]
pub struct HeapBuilder {
    bytes: u64,
    max_bytes: u64,
    sizing: Sizing,
    checking: Checking,
}

impl HeapBuilder {
    /// Lets it grow, as [`Heap::growable`] does.
    pub fn growable(self, max_bytes: u64) -> Self {
        Self { max_bytes, sizing: Sizing::Growable, ..self }
    }

    /// Lets it grow by itself, as [`Heap::elastic`] does, from a capacity of about the builder's `bytes`.
    pub fn elastic(self, max_bytes: u64) -> Self {
        Self { max_bytes, sizing: Sizing::Elastic, ..self }
    }

    /// Makes it find its kernels' overruns, uses after free and bad frees. See [`Heap::check`]. Kernels
    /// need no rebuild. Each block takes 64 bytes more, or 32 and its alignment.
    pub fn checked(self) -> Self {
        Self { checking: self.checking.max(Checking::Reports), ..self }
    }

    /// As [`checked`](Self::checked), and a bad free stops its kernel at once, so that a debugger shows
    /// the line. That loses the context.
    pub fn stop_at_bad_free(self) -> Self {
        Self { checking: Checking::Stops, ..self }
    }

    /// Makes the heap, and blocks until it is ready.
    ///
    /// # Errors
    /// As for [`Heap::new`], [`Heap::growable`] and [`Heap::elastic`].
    pub fn build(self, stream: &Stream) -> Result<Heap> {
        let Self { bytes, max_bytes, sizing, checking } = self;
        check_size(max_bytes)?;
        if sizing != Sizing::Fixed {
            return Heap::starting_with(stream, bytes, max_bytes, sizing, checking);
        }
        let memory = DeviceMemory::new(stream.context(), bytes)?;
        let geometry = Geometry::fit(memory.address(), bytes);
        Heap::whole(stream, Memory::Fixed { _all: memory }, geometry, checking)
    }
}

impl Heap {
    /// A heap that takes `bytes` of device memory, of which about 7.5% hold its records. Blocks until it
    /// is ready. For other kinds, see [`Heap::elastic`], [`Heap::growable`] and [`Heap::builder`].
    ///
    /// # Errors
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) unless `bytes` is from 64 KiB to 512 GiB,
    /// and [`Error::AllocationFailed`](crate::Error::AllocationFailed) if the device has no room.
    pub fn new(stream: &Stream, bytes: u64) -> Result<Self> {
        Self::builder(bytes).build(stream)
    }

    /// A heap that starts with a [`capacity`](Self::capacity) of about `bytes`, and can
    /// [`grow`](Self::grow) into what [`Heap::new`] makes of `max_bytes`. Blocks until it is ready.
    ///
    /// It takes 0.25% of `max_bytes` for records at once, or up to 1.5% below 32 MiB. Its capacity changes
    /// in steps of a thousandth of `max_bytes`, or of the driver's unit of 2 MiB if that is more.
    ///
    /// # Errors
    /// As for [`Heap::new`] with `max_bytes`, and [`Error::InvalidArgument`](crate::Error::InvalidArgument)
    /// if `bytes` is above that.
    pub fn growable(stream: &Stream, bytes: u64, max_bytes: u64) -> Result<Self> {
        Self::builder(bytes).growable(max_bytes).build(stream)
    }

    /// A heap that starts with 2 MiB, and grows while kernels run, into what [`Heap::new`] makes of
    /// `max_bytes`. Blocks until it is ready.
    ///
    /// A host thread of its own maps the memory, and kernels wait for that. They get null at the maximum, on
    /// a full device, or after 4 s with no answer. It takes 0.02% of `max_bytes` for records at once.
    ///
    /// Under `compute-sanitizer` or `cuda-gdb` a running kernel cannot get more memory, so the heap starts
    /// with its maximum, or with what it can get of half of the device.
    ///
    /// # Errors
    /// As for [`Heap::new`] with `max_bytes`, and [`Error::Driver`](crate::Error::Driver) if the device has
    /// no virtual memory management.
    pub fn elastic(stream: &Stream, max_bytes: u64) -> Result<Self> {
        Self::builder(ELASTIC_START_BYTES.min(max_bytes)).elastic(max_bytes).build(stream)
    }

    /// Starts to describe a heap of `bytes`. With no option, it is that of [`Heap::new`].
    pub fn builder(bytes: u64) -> HeapBuilder {
        HeapBuilder { bytes, max_bytes: bytes, sizing: Sizing::Fixed, checking: Checking::Off }
    }

    /// Frees every block without copying it, and forgets all faults. Blocks until that is done.
    ///
    /// # Errors
    /// [`Error::ContextLost`](crate::Error::ContextLost) if a kernel has crashed.
    pub fn reset(&self) -> Result<()> {
        let turn = self.take_turn()?;
        turn.enqueue_check()?;
        // SAFETY: this step takes nothing but the layout.
        unsafe { turn.enqueue(Step::Reset, self.layout().page_walkers(), &0_u8) }?;
        self.stream().synchronize()
    }
}

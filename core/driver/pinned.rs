//! Pinned host memory that kernels can write. It stays readable whatever becomes of its context.

use super::context::Context;
use super::host_memory::HostMemory;
use crate::error::Result;
use crate::types::plain::DevicePtr;

pub struct Pinned {
    context: Context,
    allocation: HostMemory,
    bytes: usize,
    /// Whether queued work may still touch it.
    lent: bool,
}

impl Pinned {
    pub fn new(context: &Context, bytes: u64) -> Result<Self> {
        let allocation = context.pool().obtain(context.caller(), bytes)?;
        Ok(Self { context: context.clone(), allocation, bytes: bytes as usize, lent: false })
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    pub fn host(&self) -> *mut u8 {
        self.allocation.host as *mut u8
    }

    pub fn address(&self) -> DevicePtr {
        self.allocation.device
    }

    /// Call it before queueing work that touches the memory, so that `Drop` waits for that work.
    pub fn lend(&mut self) {
        self.lent = true;
    }

    /// # Safety
    /// All the work that it was lent to has finished.
    pub unsafe fn reclaim(&mut self) {
        self.lent = false;
    }

    /// Empty while the memory is lent.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the allocation has that many bytes, and no queued work writes those of a non-empty slice.
        unsafe { std::slice::from_raw_parts(self.host(), if self.lent { 0 } else { self.bytes }) }
    }

    /// Some of the bytes, for a value whose other parts may be written meanwhile. Empty while the memory
    /// is lent, or if it has no such range.
    pub fn part(&self, start: u64, bytes: u64) -> &[u8] {
        let fits = !self.lent && start.saturating_add(bytes) <= self.bytes as u64;
        let (start, bytes) = if fits { (start as usize, bytes as usize) } else { (0, 0) };
        // SAFETY: the range lies in the allocation, and no queued work writes it.
        unsafe { std::slice::from_raw_parts(self.host().add(start), bytes) }
    }

    /// # Safety
    /// No queued work may touch the memory.
    pub unsafe fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the allocation has that many bytes, and the caller rules out other writers.
        unsafe { std::slice::from_raw_parts_mut(self.host(), self.bytes) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if !self.lent || self.context.is_idle() {
            self.context.pool().give_back(self.context.caller(), self.allocation);
        }
    }
}

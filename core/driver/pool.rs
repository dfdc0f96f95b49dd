//! Keeps pinned host memory for reuse, since pinning takes half a second for each GiB.

use super::caller::Caller;
use super::host_memory::{page_bytes, HostMemory};
use crate::error::{Error, Result};
use crate::types::lock::lock;
use std::sync::Mutex;

/// The pool keeps this much, which has room for a result of each size up to `MOST_DOUBLED_BYTES`.
const KEPT_BYTES: u64 = 640 << 20;
const KEPT_ALLOCATIONS: usize = 64;
/// Those that were given back last stay whatever their size, so that a repeated job need not pin again.
const RECENT_RETURNS: u64 = 8;
/// Sizes up to this one are rounded up to a power of two, so that few allocations serve them all.
const MOST_DOUBLED_BYTES: u64 = 256 << 20;

/// The allocations that were given back last, oldest first.
#[derive(Default)]
pub struct Pool(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// Each with the count of `returns` when it came back.
    allocations: Vec<(HostMemory, u64)>,
    returns: u64,
}

impl Pool {
    /// At least `bytes`, from the pool if it has a fitting allocation.
    pub fn obtain(&self, caller: &Caller, bytes: u64) -> Result<HostMemory> {
        let least = bytes.max(1).checked_next_multiple_of(page_bytes()).unwrap_or(bytes);
        if let Some(allocation) = self.take(least) {
            return Ok(allocation);
        }
        // Above that it is up to an eighth more, so that a slightly larger result can use it next time.
        let capacity = match least {
            ..=MOST_DOUBLED_BYTES => least.next_power_of_two(),
            _ => least.checked_next_multiple_of(1 << (least.ilog2() - 3)).unwrap_or(least),
        };
        match HostMemory::new(caller, capacity) {
            Err(Error::AllocationFailed { .. }) => {
                self.empty(caller);
                HostMemory::new(caller, least)
            }
            other => other,
        }
    }

    /// No work may be using the allocation.
    pub fn give_back(&self, caller: &Caller, allocation: HostMemory) {
        self.put(allocation).into_iter().for_each(|evicted| evicted.free(caller));
    }

    fn take(&self, bytes: u64) -> Option<HostMemory> {
        let kept = &mut lock(&self.0).allocations;
        let fits = |&i: &usize| (bytes..=bytes.saturating_mul(4)).contains(&kept[i].0.capacity);
        let best = (0..kept.len()).filter(fits).min_by_key(|&i| kept[i].0.capacity);
        best.map(|index| kept.remove(index).0)
    }

    /// Gives the allocations that have to go.
    fn put(&self, allocation: HostMemory) -> Vec<HostMemory> {
        let Kept { allocations, returns } = &mut *lock(&self.0);
        *returns += 1;
        allocations.push((allocation, *returns));
        let (mut bytes, mut evicted) = (0, Vec::new());
        for (count, index) in (0..allocations.len()).rev().enumerate() {
            let (it, since) = allocations[index];
            if bytes + it.capacity <= KEPT_BYTES && count < KEPT_ALLOCATIONS {
                bytes += it.capacity;
            } else if *returns - since >= RECENT_RETURNS {
                evicted.push(allocations.remove(index).0);
            }
        }
        evicted
    }

    pub fn empty(&self, caller: &Caller) {
        let all = std::mem::take(&mut lock(&self.0).allocations);
        all.into_iter().for_each(|(allocation, _)| allocation.free(caller));
    }
}

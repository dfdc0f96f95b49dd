//! Handles are numbers that are never used again, so a stale or wrong one is only an error.

use crate::status::{invalid, Outcome};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Nothing here is left half changed by a panic, so poisoning means nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The live handles of one kind.
pub struct Handles<T> {
    kind: &'static str,
    live: Mutex<BTreeMap<usize, Arc<T>>>,
}

impl<T> Handles<T> {
    pub const fn new(kind: &'static str) -> Self {
        Self { kind, live: Mutex::new(BTreeMap::new()) }
    }

    pub fn add(&self, value: T) -> *mut T {
        static NEXT: AtomicUsize = AtomicUsize::new(1 << 12);
        let number = NEXT.fetch_add(16, Ordering::Relaxed);
        lock(&self.live).insert(number, Arc::new(value));
        number as *mut T
    }

    pub fn get(&self, handle: *const T) -> Outcome<Arc<T>> {
        let found = lock(&self.live).get(&(handle as usize)).cloned();
        found.ok_or_else(|| match handle.is_null() {
            true => invalid(format!("the {} is null", self.kind)),
            false => invalid(format!("{handle:?} is no {}, or has been destroyed", self.kind)),
        })
    }

    /// Ignores null, as `free` does.
    pub fn remove(&self, handle: *const T) -> Outcome {
        if !handle.is_null() {
            // This keeps the value until the lock is gone, since dropping it may wait for the device.
            let _value = self.get(handle)?;
            lock(&self.live).remove(&(handle as usize));
        }
        Ok(())
    }
}

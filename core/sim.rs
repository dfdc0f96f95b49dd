//! Runs kernels on the CPU, for machines that have no GPU. Needs the feature `sim`.
//!
//! The simulator runs the allocator's own C++ source, with each thread a fiber in a seeded order. It
//! cannot run PTX, says nothing about speed, and does not notice a missing fence.

use crate::driver::context::Context;
use crate::error::{Error, Result};
use crate::simulated::{self, lock, Device};
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex};

/// One simulated device. It shares nothing with any other.
pub struct Simulator {
    ordinal: i32,
    device: Arc<Mutex<Device>>,
}

impl Simulator {
    /// The same seed and the same calls give the same order of threads.
    pub fn new(seed: u64) -> Self {
        let (ordinal, device) = Device::create(seed);
        Self { ordinal, device }
    }

    /// The device's context. It keeps the device alive.
    ///
    /// # Errors
    /// Only if a call was [told to fail](Self::fail_call).
    pub fn context(&self) -> Result<Context> {
        Context::open(&simulated::API, self.ordinal as u32)
    }

    /// Starts the order of threads anew, so that one simulator can serve all of a fuzzer's inputs.
    #[cfg(fuzzing)]
    pub fn reseed(&self, seed: u64) {
        lock(&self.device).random.0 = seed;
    }

    /// The number of driver calls that the device has had.
    pub fn calls(&self) -> u64 {
        lock(&self.device).calls
    }

    /// Makes one driver call fail and do nothing: the one that brings [`calls`](Self::calls) to `number`.
    pub fn fail_call(&self, number: u64) {
        lock(&self.device).failing_call = Some(number);
    }

    /// The allocations, streams, events, modules and context references that have not been given back.
    pub fn open_handles(&self) -> usize {
        lock(&self.device).open_handles()
    }

    /// The size of all device and pinned memory that has not been given back.
    pub fn allocated_bytes(&self) -> usize {
        lock(&self.device).memory.bytes()
    }
}

impl fmt::Debug for Simulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Simulator").field(&self.ordinal).finish()
    }
}

/// Compiles a `.cu` file of device code for the CPU. Give the result to [`Heap::load`](crate::Heap::load)
/// in place of PTX. It is valid on any simulator of this process.
///
/// # Errors
/// [`Error::BadModule`], with the compiler's log. It names a part of CUDA that the simulator lacks.
/// A fuzzing build also refuses a kernel that has no coverage counters or no sanitizer.
///
/// # Safety
/// The file's static initialisers and destructors run in this process, and must be sound.
pub unsafe fn compile(source: impl AsRef<Path>) -> Result<String> {
    // SAFETY: as the caller promises.
    unsafe { compile_with_headers(source, env!("CARGO_MANIFEST_DIR")) }
}

/// As [`compile`], for a program that is installed without this package's source. `headers` is a folder
/// with copies of its `kernels/include` and `sim/include`.
///
/// # Errors
/// As there.
///
/// # Safety
/// As there, and the copies must be unchanged.
pub unsafe fn compile_with_headers(
    source: impl AsRef<Path>,
    headers: impl AsRef<Path>,
) -> Result<String> {
    // An absolute path cannot be taken for an option.
    let source = source.as_ref();
    let source = source.canonicalize().map_err(|error| {
        Error::bad_module(format!("cannot read {}: {error}.", source.display()))
    })?;
    // SAFETY: as the caller promises.
    unsafe { simulated::compile(&source, headers.as_ref()) }
        .map_err(|reason| Error::bad_module(format!("{} {reason}", source.display())))
}

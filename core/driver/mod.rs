//! Owning handles over the driver: contexts, streams, events and memory.

/// Makes one driver call with the context current, and turns its code into an error.
macro_rules! call {
    ($context:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $context.call(stringify!($function), |api| (api.$function)($($argument),*))
    };
}
pub(crate) use call;

mod buffer;
mod context;
mod device;
mod memory;
mod pinned;
mod reservation;
mod stream;

pub use buffer::Buffer;
pub use context::Context;
pub(crate) use context::HostFlag;
pub(crate) use memory::DeviceMemory;
pub(crate) use pinned::Pinned;
pub(crate) use reservation::Reservation;
pub use stream::{Event, Stream};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Nothing that this crate guards is left half changed by a panic, so poisoning means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

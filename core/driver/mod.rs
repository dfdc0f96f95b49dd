//! Owning handles over the driver: contexts, streams, events, memory and modules.

pub mod buffer;
pub mod caller;
pub mod code;
pub mod context;
pub mod device;
mod host_memory;
pub mod mailbox;
pub mod memory;
pub mod pinned;
mod pool;
pub mod region;
pub mod reservation;
pub mod stream;
pub mod tools;

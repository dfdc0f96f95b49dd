//! Packing: a heap's blocks, or the rows of a column, brought together in one place.

#[cfg(feature = "arrow")]
mod arrow;
mod blocks;
mod column;
mod destination;
mod device;
mod host;
mod index;
mod job;
mod rows;

pub use blocks::{Block, Blocks};
pub use column::Column;
pub use destination::Destination;
pub use device::{DeviceResult, Summary};
pub use host::{pack_rows, Then};
pub use rows::Rows;

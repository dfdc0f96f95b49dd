//! Packing: a heap's blocks, or the rows of a column, brought together in one place. And the way back.

#[cfg(feature = "arrow")]
mod arrow;
#[cfg(feature = "arrow")]
mod arrow_upload;
pub mod blocks;
pub mod builder;
pub mod column;
mod delivery;
pub mod destination;
pub mod device;
pub mod host;
mod index;
pub mod job;
pub mod outcome;
pub mod rows;
pub mod selection;
mod shorthand;
pub mod sources;
mod upload;

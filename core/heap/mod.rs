//! The heap: its memory, the order of the work on it, and what the host can do to it and its blocks.

mod assemble;
mod block;
mod check;
pub mod checks;
pub mod create;
mod findings;
pub mod kernels;
pub mod listing;
pub mod messages;
mod mirror;
mod order;
pub mod records;
mod room;
pub mod shared;
pub mod stats;
pub mod supplier;
pub mod turn;

//! What is on a heap: its use by size class, a list of its blocks, and a picture of its pages.

mod inspection;
mod leaks;
mod picture;
mod reach;
mod text;

pub use inspection::{Inspection, Usage};
pub use leaks::Leaks;

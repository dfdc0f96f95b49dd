//! All that the host knows of the allocator's records. Nothing outside this folder reads one.

pub mod elastic;
pub mod extent;
pub mod geometry;
pub mod growth;
pub mod layout;
mod page_set;
pub mod validate;

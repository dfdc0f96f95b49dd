//! Images: a heap's blocks and some root buffers, saved so that they can come back at the same addresses.
//! `docs/images.md` has the format.

mod checksum;
mod file;
mod header;
pub mod open;
mod placement;
mod reader;
pub mod restore;
pub mod restored;
pub mod save;
mod staging;

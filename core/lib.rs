#![doc = include_str!("manual/links.md")]
#![doc = include_str!("../README.md")]

#[doc(hidden)]
#[path = "../sys/mod.rs"]
pub mod sys;

#[cfg(feature = "sim")]
#[path = "../sim/mod.rs"]
mod simulated;

mod driver;
mod error;
mod heap;
mod image;
pub mod inspect;
#[doc(hidden)]
pub mod internals;
#[cfg(any(doc, doctest))]
pub mod manual;
mod module;
mod pack;
mod ptx;
#[cfg(feature = "sim")]
pub mod sim;
#[cfg(feature = "sim")]
#[doc(hidden)]
#[path = "../support/mod.rs"]
pub mod support;
mod types;

/// The parsers, for the fuzz target `ptx`.
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod parsers {
    pub use crate::ptx::admit::{admit, Admitted};
    pub use crate::ptx::names::resolve;
}

pub use driver::buffer::Buffer;
pub use driver::context::Context;
pub use driver::region::Region;
pub use driver::stream::{Event, Stream};
pub use error::{Error, Result};
pub use heap::create::HeapBuilder;
pub use heap::shared::Heap;
pub use heap::stats::Stats;
pub use image::open::Image;
pub use image::restore::Restore;
pub use image::restored::Restored;
pub use image::save::Save;
pub use module::argument::{Argument, RawArgument};
pub use module::foreign::LaunchGuard;
pub use module::global::Global;
pub use module::kernel::{Dim, Kernel};
pub use module::load::Module;
pub use pack::blocks::{Block, Blocks};
pub use pack::builder::Pack;
pub use pack::column::{Column, Lengths};
pub use pack::destination::Destination;
pub use pack::device::DeviceResult;
pub use pack::outcome::{Outcome, Summary};
pub use pack::rows::Rows;
pub use pack::selection::{AllBlocks, Selection};
pub use pack::sources::{DeviceRows, HostRows};
pub use types::blocks::{BlockInfo, Faults};
pub use types::plain::{DevicePtr, Plain};

/// The folder that holds `cuheap/heap.cuh`, for a build script to pass to the CUDA compiler.
pub const INCLUDE_DIR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/include");

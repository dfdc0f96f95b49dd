//! A second implementation of the function table, which runs device code on the CPU.

mod abi;
mod beside;
mod calls;
mod capture;
mod device;
mod fiber;
mod image;
mod instrumented;
mod lacking;
mod memory;
mod object;
mod pin;
mod queue;
mod random;
mod reserved;
mod rewrite;
mod scheduler;
mod scratch;
mod toolchain;
mod warp;

pub use calls::API;
pub use device::{lock, Device};
pub use image::compile;

//! The C interface. `include/cuheap.h` is generated from these files, and names things as they do.
//! `drop_in` has a header of its own, under `include/cuheap/detail`.
#![allow(non_camel_case_types)]

mod arrays;
mod block;
mod check;
/// cbindgen:ignore
mod drop_in;
mod handle;
mod heap;
mod image;
mod lock;
mod module;
mod pack;
mod pack_options;
mod pointer;
mod queued;
mod reserve;
mod result;
mod save;
mod status;
#[cfg(all(test, feature = "sim"))]
mod tests;
mod upload;

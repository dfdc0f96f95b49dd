//! The CUDA Driver API, as far as cuheap uses it: types, one function table, and two ways to fill it.
//!
//! It is public only so that tests can compare it with reference bindings. It may change at any time.
#![allow(missing_docs)]

mod library;
#[cfg(feature = "sim")]
pub(crate) mod sim;
mod table;
mod types;

pub use library::{driver, open, LoadError};
pub use table::Api;
pub use types::*;

//! PTX as text: what it declares, whether it can go on a heap, and linking it with the allocator.

#[cfg_attr(fuzzing, allow(missing_docs))]
pub mod admit;
pub mod calls;
pub mod inline;
pub mod link;
pub mod names;
pub mod program;
pub mod scan;
pub mod symbols;

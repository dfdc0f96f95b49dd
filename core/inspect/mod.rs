//! What is on a heap.

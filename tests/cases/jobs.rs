//! To be written.

cases! {}

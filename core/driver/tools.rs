//! Tells whether the process runs under a tool that keeps a running kernel from new memory.
//!
//! `compute-sanitizer` knows only the memory that a kernel had at its launch, and ends it for touching any
//! other. Under `cuda-gdb`, a kernel that waits for memory gets none.

use std::{env, fs};

pub fn hinder_growth() -> bool {
    env::var_os("NV_SANITIZER_INJECTION_PORT_BASE").is_some()
        || tracer().is_some_and(|name| name.starts_with("cuda-gdb"))
}

/// The name of the program that traces this one.
fn tracer() -> Option<String> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let id = status.lines().find_map(|line| line.strip_prefix("TracerPid:"))?;
    fs::read_to_string(format!("/proc/{}/comm", id.trim())).ok()
}

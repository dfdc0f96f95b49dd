//! What a simulated module and the scheduler tell each other: the mirror of `include/runtime.hpp`.

use std::ffi::{c_char, c_void};

#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(dead_code)] // Only C++ makes most of them.
pub enum Op {
    Read,
    Write,
    Pause,
    Clock,
    ActiveMask,
    Shuffle,
    Ballot,
    Match,
    Barrier,
    Trap,
    Nap,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Request {
    pub op: Op,
    pub lanes: u32,
    pub source: u32,
    pub value: u64,
}

#[repr(C)]
pub struct Lane {
    pub thread: [u32; 3],
    pub block: [u32; 3],
    pub block_size: [u32; 3],
    pub grid_size: [u32; 3],
    pub index: u32,
    pub place: u32,
    pub suspend: unsafe extern "C" fn(*const Lane, *const Request) -> u64,
    /// Past the end of what C++ knows.
    pub yielder: *const c_void,
}

pub type Run = unsafe extern "C" fn(*const Lane, *const *const c_void);

#[repr(C)]
pub struct Kernel {
    pub next: *const Kernel,
    pub name: *const c_char,
    pub address: *const c_void,
    pub run: Run,
    pub parameter_sizes: *const u32,
    pub parameters: u32,
}

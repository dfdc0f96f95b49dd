//! A kernel in Rust that grows a `Vec` and a `String`. `scripts/rust-ptx` builds it.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

extern crate alloc;

mod heap;

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::arch::nvptx::{_block_dim_x, _block_idx_x, _thread_idx_x};

/// Thread t stores the prime factors of t + 1, as numbers and as text such as `12 = 2 * 2 * 3`.
///
/// # Safety
/// Both columns must have room for `count` pointers.
#[no_mangle]
pub unsafe extern "ptx-kernel" fn factors(lists: *mut *mut u32, texts: *mut *mut u8, count: u32) {
    // SAFETY: these only read registers.
    let thread = unsafe { _block_idx_x() * _block_dim_x() + _thread_idx_x() } as u32;
    if thread >= count {
        return;
    }
    let list = prime_factors(thread + 1);
    let mut text: String = (thread + 1).to_string();
    for (index, factor) in list.iter().enumerate() {
        text += if index == 0 { " = " } else { " * " };
        text += &factor.to_string();
    }
    // SAFETY: the thread is below `count`, and no other has its index.
    unsafe {
        *lists.add(thread as usize) = heap::into_row(list.into_boxed_slice());
        *texts.add(thread as usize) = heap::into_row(text.into_bytes().into_boxed_slice());
    }
}

fn prime_factors(mut rest: u32) -> Vec<u32> {
    let mut list = Vec::new();
    let mut divisor = 2;
    while divisor <= rest / divisor {
        if rest.is_multiple_of(divisor) {
            list.push(divisor);
            rest /= divisor;
        } else {
            divisor += 1;
        }
    }
    if rest > 1 {
        list.push(rest);
    }
    list
}

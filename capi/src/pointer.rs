//! Makes references of the caller's host pointers. Each must be null or valid, for the whole call.

use crate::status::{invalid, Outcome};
use std::ffi::{c_char, CStr};
use std::mem::MaybeUninit;

fn check<T>(at: *const T, count: usize, name: &str) -> Outcome {
    if at.is_null() {
        Err(invalid(format!("`{name}` is null")))
    } else if !at.is_aligned() {
        Err(invalid(format!("`{name}` is not aligned to {}", align_of::<T>())))
    } else if count > isize::MAX as usize / size_of::<T>() {
        Err(invalid(format!("`{name}` cannot have a length of {count}")))
    } else {
        Ok(())
    }
}

/// A place for a result. Take it before the work, so that null loses nothing.
pub unsafe fn place<'a, T>(at: *mut T, name: &str) -> Outcome<&'a mut MaybeUninit<T>> {
    // SAFETY: it is aligned and not null, and the caller vouches for the rest.
    check(at, 1, name).map(|()| unsafe { &mut *at.cast() })
}

/// An empty array may be null.
pub unsafe fn array<'a, T>(at: *const T, count: usize, name: &str) -> Outcome<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    // SAFETY: it is aligned, not null and not too long, and the caller vouches for the rest.
    check(at, count, name).map(|()| unsafe { std::slice::from_raw_parts(at, count) })
}

/// Copies `bytes` to the caller.
pub unsafe fn give(bytes: &[u8], to: *mut u8, name: &str) -> Outcome {
    if !bytes.is_empty() {
        check(to, bytes.len(), name)?;
        // SAFETY: the caller vouches for the room, which cannot overlap memory of ours.
        unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }
    Ok(())
}

pub unsafe fn text<'a>(at: *const c_char, name: &str) -> Outcome<&'a str> {
    check(at, 1, name)?;
    // SAFETY: it is not null, and the caller vouches that it ends in a NUL.
    unsafe { CStr::from_ptr(at) }.to_str().map_err(|_| invalid(format!("`{name}` is not UTF-8")))
}

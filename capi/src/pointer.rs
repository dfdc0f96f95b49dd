//! Makes references of the caller's host pointers. Each must be null or valid, for the whole call.

use crate::status::{invalid, Outcome};
use std::ffi::{c_char, c_void, CStr, OsStr};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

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

/// A struct of options, whose first member is its size.
pub unsafe fn options<'a, T>(at: *const T) -> Outcome<&'a T> {
    // SAFETY: the options of every release start with their size.
    let (size, known) = (unsafe { array(at.cast::<usize>(), 1, "options") }?[0], size_of::<T>());
    match size == known {
        // SAFETY: it is aligned and not null, and has the size of this struct.
        true => Ok(unsafe { &*at }),
        false => {
            Err(invalid(format!("the options' `size` is {size}, and this library's is {known}")))
        }
    }
}

pub fn check_flags(flags: u64, known: u64) -> Outcome {
    match flags & !known {
        0 => Ok(()),
        unknown => Err(invalid(format!("this library does not know the flags {unknown:#x}"))),
    }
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

/// Tells the caller where `slice` is.
pub unsafe fn give_slice(slice: &[u8], copy: *mut *const c_void, bytes: *mut u64) -> Outcome {
    // SAFETY: the caller passes places for the results.
    let (copy, bytes) = unsafe { (place(copy, "copy")?, place(bytes, "bytes")?) };
    copy.write(slice.as_ptr().cast());
    bytes.write(slice.len() as u64);
    Ok(())
}

/// A file's name may be any bytes.
pub unsafe fn path<'a>(at: *const c_char) -> Outcome<&'a Path> {
    check(at, 1, "path")?;
    // SAFETY: it is not null, and the caller vouches that it ends in a NUL.
    Ok(Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(at) }.to_bytes())))
}

pub unsafe fn text<'a>(at: *const c_char, name: &str) -> Outcome<&'a str> {
    check(at, 1, name)?;
    // SAFETY: it is not null, and the caller vouches that it ends in a NUL.
    unsafe { CStr::from_ptr(at) }.to_str().map_err(|_| invalid(format!("`{name}` is not UTF-8")))
}

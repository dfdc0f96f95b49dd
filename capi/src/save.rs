//! Saves a heap as an image, and restores one.

use crate::arrays::{self, cuheap_column, cuheap_region};
use crate::heap::{alone, cuheap_heap, default_stream, on_heap, Origin, HEAPS};
use crate::pointer::{self, array, check_flags, path, place};
use crate::status::{collect, cuheap_status, guard, invalid, need_room, Outcome};
use cuheap::Heap;
use std::ffi::{c_char, c_int, c_void};
use std::io;

/// If the image's addresses are taken, a restore moves all blocks by one offset.
pub const CUHEAP_RESTORE_ANYWHERE: u64 = 1;

/// Where an image goes to or comes from. Start from zeros, and set `size` and either `path` or `transfer`.
#[repr(C)]
pub struct cuheap_image_options {
    /// `sizeof(cuheap_image_options)`.
    pub size: usize,
    /// CUHEAP_RESTORE_ANYWHERE or zero.
    pub flags: u64,
    /// A file. Saving leaves an earlier one whole until the new one is on the disk.
    pub path: *const c_char,
    /// Takes the next `count` bytes of a save, or fills them for a restore, such as in memory. It gives the
    /// number that it has moved, and zero at the end or on an error. It must neither throw nor use the heap.
    pub transfer: Option<
        unsafe extern "C" fn(bytes: *mut c_void, count: usize, context: *mut c_void) -> usize,
    >,
    /// Unless null, it is told every few MiB how many of the image's bytes are done.
    pub progress: Option<unsafe extern "C" fn(done: u64, all: u64, context: *mut c_void)>,
    /// Passed to both.
    pub context: *mut c_void,
}

impl cuheap_image_options {
    /// # Safety
    /// `at` must be null or point to such options, whose functions can be called.
    pub unsafe fn read<'a>(at: *const Self) -> Outcome<&'a Self> {
        // SAFETY: as the caller promises.
        let it = unsafe { pointer::options(at) }?;
        check_flags(it.flags, CUHEAP_RESTORE_ANYWHERE)?;
        match it.path.is_null() == it.transfer.is_some() {
            true => Ok(it),
            false => Err(invalid("the options must have one of `path` and `transfer`")),
        }
    }

    fn report(&self, done: u64, all: u64) {
        // SAFETY: `read`'s caller has vouched for the function.
        self.progress.into_iter().for_each(|progress| unsafe { progress(done, all, self.context) });
    }

    fn pass(&self, bytes: *mut u8, count: usize) -> io::Result<usize> {
        // SAFETY: the same, and there are that many bytes.
        let moved = self.transfer.map_or(0, |it| unsafe { it(bytes.cast(), count, self.context) });
        (moved <= count).then_some(moved).ok_or_else(|| io::Error::other("`transfer` has failed"))
    }
}

impl io::Read for &cuheap_image_options {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.pass(bytes.as_mut_ptr(), bytes.len())
    }
}

impl io::Write for &cuheap_image_options {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pass(bytes.as_ptr().cast_mut(), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes an image of every live block, and of some roots: arrays outside the heap, such as those whose
/// pointers lead into it. It leaves the heap as it is.
#[no_mangle]
pub unsafe extern "C" fn cuheap_save(
    heap: *mut cuheap_heap,
    roots: *const cuheap_region,
    root_count: usize,
    options: *const cuheap_image_options,
) -> cuheap_status {
    // SAFETY: the caller passes that many roots, and the options.
    on_heap(heap, |heap| unsafe {
        let options = cuheap_image_options::read(options)?;
        let roots = arrays::roots(heap.stream(), roots, root_count)?;
        let save = roots.into_iter().fold(heap.save(), |save, root| save.root(root));
        let save = save.progress(|done, all| options.report(done, all));
        Ok(if options.path.is_null() {
            save.to_writer(options)
        } else {
            save.to_file(path(options.path)?)
        }?)
    })
}

/// Makes a heap with an image's blocks, at the addresses that they had. With CUHEAP_RESTORE_ANYWHERE they
/// may all move by `offset`, which may be null without it.
#[no_mangle]
pub unsafe extern "C" fn cuheap_restore(
    device: c_int,
    options: *const cuheap_image_options,
    heap: *mut *mut cuheap_heap,
    offset: *mut i64,
) -> cuheap_status {
    // SAFETY: the caller passes the options, and places for the results.
    guard(|| unsafe {
        need_room()?;
        let (options, out) = (cuheap_image_options::read(options)?, place(heap, "heap")?);
        let may_move = options.flags & CUHEAP_RESTORE_ANYWHERE != 0;
        let offset =
            (may_move || !offset.is_null()).then(|| place(offset, "offset")).transpose()?;
        let stream = default_stream(device)?;
        let restore = Heap::restore(&stream).progress(|done, all| options.report(done, all));
        let restore = if may_move { restore.anywhere() } else { restore };
        let mut restored = if options.path.is_null() {
            restore.read(options)
        } else {
            restore.open(path(options.path)?)
        }?;
        let roots =
            collect((0..restored.root_count()).map(|index| Ok(restored.take_root(index)?)))?;
        offset.into_iter().for_each(|out| _ = out.write(restored.offset()));
        out.write(
            HEAPS.add(cuheap_heap(restored.heap().clone(), Some(Origin { restored, roots }))),
        );
        Ok(())
    })
}

fn origin(heap: &cuheap_heap) -> Outcome<&Origin> {
    heap.1.as_ref().ok_or_else(|| invalid("the heap was not restored from an image"))
}

/// Gives one of a restored heap's roots. It is device memory that you may write, and goes with the heap.
#[no_mangle]
pub unsafe extern "C" fn cuheap_get_root(
    heap: *mut cuheap_heap,
    index: usize,
    root: *mut cuheap_region,
) -> cuheap_status {
    guard(|| {
        let heap = HEAPS.get(heap)?;
        let roots = &origin(&heap)?.roots;
        let found = roots.get(index).ok_or_else(|| {
            invalid(format!("the image has {} roots, and none with index {index}", roots.len()))
        })?;
        // SAFETY: the caller passes a place for the result.
        unsafe { place(root, "root") }?
            .write(cuheap_region { address: found.address().0 as _, bytes: found.len() as u64 });
        Ok(())
    })
}

/// Adds a restored heap's offset to each pointer of a column that pointed into the saved heap. Do it once
/// for each column.
#[no_mangle]
pub unsafe extern "C" fn cuheap_rebase(
    heap: *mut cuheap_heap,
    column: *const cuheap_column,
) -> cuheap_status {
    guard(|| {
        let it = HEAPS.get(heap)?;
        let restored = &origin(&it)?.restored;
        // SAFETY: the caller passes a column, and vouches for it between its two ends.
        alone(&it.0, |heap| unsafe {
            Ok(restored.rebase(array(column, 1, "column")?[0].borrow(Some(heap.stream()))?)?)
        })
    })
}

//! What one call of `cuheap_pack` or `cuheap_enqueue_pack` is to do.

use crate::arrays::cuheap_column;
use crate::pointer::{array, check_flags, options};
use crate::result::cuheap_view;
use crate::status::{invalid, Outcome};
use cuheap::{Heap, Pack, Selection};
use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};

/// Packs the rows of `columns`. Without it, a pack takes every live block.
pub const CUHEAP_PACK_ROWS: u64 = 1;
/// Frees nothing: a snapshot.
pub const CUHEAP_PACK_KEEP: u64 = 2;
/// Goes ahead after `malloc` has returned null, and leaves the heap's faults standing.
pub const CUHEAP_PACK_ALLOW_PARTIAL: u64 = 4;
/// Frees without copying, and so gives no result. It is only for `cuheap_pack`.
pub const CUHEAP_PACK_DISCARD: u64 = 8;

/// What a pack is to do. Start from zeros, and set `size`: later releases may add fields.
#[repr(C)]
pub struct cuheap_pack_options {
    /// `sizeof(cuheap_pack_options)`.
    pub size: usize,
    /// Any of the `CUHEAP_PACK_` flags.
    pub flags: u64,
    /// With CUHEAP_PACK_ROWS, from one to eight columns. They are drained all or not at all.
    pub columns: *const cuheap_column,
    /// How many there are.
    pub column_count: usize,
    /// Unless null, it sees a view of each copy before anything is freed. If it returns anything but zero,
    /// the call fails with CUHEAP_OTHER_ERROR and frees nothing. It must neither throw nor use the heap.
    pub accept:
        Option<unsafe extern "C" fn(views: *const cuheap_view, context: *mut c_void) -> c_int>,
    /// Passed to `accept`.
    pub context: *mut c_void,
}

impl cuheap_pack_options {
    pub fn of(flags: u64, column: Option<&cuheap_column>) -> Self {
        Self {
            size: size_of::<Self>(),
            flags: flags | column.map_or(0, |_| CUHEAP_PACK_ROWS),
            columns: column.map_or(null(), |it| it),
            column_count: column.iter().len(),
            accept: None,
            context: null_mut(),
        }
    }

    /// Gives the options, and their columns unless they take every block.
    ///
    /// # Safety
    /// `at` must be null, or point to as many bytes as its `size` says, with that many columns.
    pub unsafe fn read<'a>(at: *const Self) -> Outcome<(&'a Self, Option<&'a [cuheap_column]>)> {
        // SAFETY: as the caller promises.
        let it = unsafe { options(at) }?;
        check_flags(
            it.flags,
            CUHEAP_PACK_ROWS | CUHEAP_PACK_KEEP | CUHEAP_PACK_ALLOW_PARTIAL | CUHEAP_PACK_DISCARD,
        )?;
        match it.has(CUHEAP_PACK_ROWS) {
            // SAFETY: as the caller promises.
            true => Ok((it, Some(unsafe { array(it.columns, it.column_count, "columns") }?))),
            false if it.columns.is_null() && it.column_count == 0 => Ok((it, None)),
            // Going ahead would free every block, where only some rows were meant.
            false => Err(invalid("the options have columns, but not the flag CUHEAP_PACK_ROWS")),
        }
    }

    pub fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }

    /// A view needs the whole index.
    pub fn start<'a, S: Selection<'a>>(&self, heap: &'a Heap, what: S) -> Pack<'a, S> {
        let mut pack = heap.pack(what).whole_index();
        if self.has(CUHEAP_PACK_KEEP) {
            pack = pack.keep();
        }
        if self.has(CUHEAP_PACK_ALLOW_PARTIAL) {
            pack = pack.allow_partial();
        }
        pack
    }
}

//! Turns errors and panics into a status and a message.

use crate::reserve::host_has_room;
use cuheap::Error;
use std::cell::{Cell, RefCell};
use std::ffi::{c_char, CStr, CString};
use std::panic::{catch_unwind, AssertUnwindSafe};

/// What a call came to. Later releases may add more.
#[repr(C)]
#[allow(clippy::enum_variant_names)] // C has no scopes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum cuheap_status {
    /// Success.
    CuheapOk = 0,
    /// Null, a wrong handle, or a value that makes no sense.
    CuheapInvalidArgument = 1,
    /// There is no usable driver or GPU.
    CuheapNoDevice = 2,
    /// A driver call failed.
    CuheapDriverError = 3,
    /// A kernel has crashed, or the device has been reset.
    CuheapContextLost = 4,
    /// The device or the host has no room for what the host asked for.
    CuheapAllocationFailed = 5,
    /// Kernels got null from `malloc`, so a result would be incomplete. Or the host's blocks do not fit.
    CuheapOutOfMemory = 6,
    /// The heap would pass its maximum.
    CuheapCannotGrow = 7,
    /// A row's pointer is in no live block, its length passes that, or it has no whole number of elements.
    CuheapBadRow = 8,
    /// The address is in no live block.
    CuheapNotLive = 9,
    /// The range passes the end of its block.
    CuheapOutOfBounds = 10,
    /// The code cannot be loaded.
    CuheapBadModule = 11,
    /// The module has no kernel or variable of that name.
    CuheapUnknownName = 12,
    /// Anything else, such as damaged records.
    CuheapOtherError = 13,
    /// A checked heap has found an overrun, a use after free or a bad free. The message has the report.
    CuheapMisuse = 14,
    /// A destination has too little room.
    CuheapTooSmall = 15,
    /// An image is cut short, altered, too new, or no image at all.
    CuheapBadImage = 16,
    /// Something else in the process has the addresses at which an image was saved.
    CuheapAddressesTaken = 17,
    /// An image could not be read or written.
    CuheapIoError = 18,
}

pub struct Failure(pub cuheap_status, pub String);

pub type Outcome<T = ()> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use cuheap_status::*;
        let status = match error {
            Error::InvalidArgument { .. } => CuheapInvalidArgument,
            Error::NoDriver { .. }
            | Error::StubDriver
            | Error::MissingSymbol { .. }
            | Error::NoDevice { .. }
            | Error::UnsupportedDevice { .. }
            | Error::Forked => CuheapNoDevice,
            Error::Driver { .. } => CuheapDriverError,
            Error::ContextLost { .. } => CuheapContextLost,
            Error::AllocationFailed { .. } => CuheapAllocationFailed,
            Error::OutOfMemory { .. } | Error::NoRoom { .. } => CuheapOutOfMemory,
            Error::CannotGrow { .. } => CuheapCannotGrow,
            Error::BadRow { .. } | Error::UnevenRow { .. } | Error::LongRow { .. } => CuheapBadRow,
            Error::Misuse { .. } => CuheapMisuse,
            Error::TooSmall { .. } => CuheapTooSmall,
            Error::BadImage { .. } => CuheapBadImage,
            Error::AddressesTaken { .. } => CuheapAddressesTaken,
            Error::Io { .. } => CuheapIoError,
            Error::NotLive { .. } => CuheapNotLive,
            Error::OutOfBounds { .. } => CuheapOutOfBounds,
            Error::BadModule { .. } => CuheapBadModule,
            Error::UnknownName { .. } => CuheapUnknownName,
            _ => CuheapOtherError,
        };
        Self(status, error.to_string())
    }
}

pub fn invalid(reason: impl Into<String>) -> Failure {
    Failure(cuheap_status::CuheapInvalidArgument, reason.into())
}

/// For a call that makes a handle to begin with, so that handles do not use up the reserve.
pub fn need_room() -> Outcome {
    let reason = "the host has run out of memory, and nothing was changed. Free some";
    host_has_room()
        .then_some(())
        .ok_or_else(|| Failure(cuheap_status::CuheapAllocationFailed, reason.into()))
}

/// As `Iterator::collect`, but an error if the host has no room. Use it wherever the data sets the length.
pub fn collect<T>(items: impl ExactSizeIterator<Item = Outcome<T>>) -> Outcome<Vec<T>> {
    let (mut all, count) = (Vec::new(), items.len());
    all.try_reserve_exact(count).map_err(|_| {
        let bytes = count.saturating_mul(size_of::<T>());
        let reason = format!(
            "cannot allocate {bytes} bytes of host memory, and nothing was changed. Free some"
        );
        Failure(cuheap_status::CuheapAllocationFailed, reason)
    })?;
    for item in items {
        all.push(item?);
    }
    Ok(all)
}

thread_local! {
    /// What to say in place of `MESSAGE`. A thread's first use of that makes the C library allocate, to
    /// note its destructor, and abort if it cannot. This has no destructor.
    static FIXED_MESSAGE: Cell<Option<&'static CStr>> = const { Cell::new(Some(c"")) };
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// Runs the body of an exported function.
pub fn guard(body: impl FnOnce() -> Outcome) -> cuheap_status {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
        Err(Failure(cuheap_status::CuheapOtherError, "cuheap has a bug: it panicked".into()))
    });
    let Err(Failure(status, message)) = outcome else { return cuheap_status::CuheapOk };
    if host_has_room() {
        let message = CString::new(message.replace('\0', " ")).unwrap_or_default();
        // While a thread ends, there is nowhere to keep it.
        let _ = MESSAGE.try_with(|kept| kept.replace(message));
        FIXED_MESSAGE.set(None);
    } else {
        FIXED_MESSAGE
            .set(Some(c"the host has run out of memory, so the status alone says what failed"));
    }
    status
}

/// What went wrong in this thread's latest failed call, and what to do. It is never null, and lasts
/// until the thread's next failure.
#[no_mangle]
pub extern "C" fn cuheap_last_error() -> *const c_char {
    let kept = || MESSAGE.try_with(|kept| kept.borrow().as_ptr()).unwrap_or(c"".as_ptr());
    FIXED_MESSAGE.get().map_or_else(kept, CStr::as_ptr)
}

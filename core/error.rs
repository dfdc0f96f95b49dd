//! The one error type, and what each case tells the user.

use crate::sys::CUresult;
use crate::types::blocks::{BlockInfo, Faults};
use crate::types::plain::DevicePtr;
use std::fmt;

/// The result of any operation that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Its message says what to do about it.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// `libcuda.so.1` could not be loaded, or is older than version 525.
    #[non_exhaustive]
    NoDriver {
        /// What the dynamic loader said, or the version that was found.
        reason: String,
    },
    /// The library that was loaded is the toolkit's stub.
    StubDriver,
    /// The driver is too old to have a function.
    #[non_exhaustive]
    MissingSymbol {
        /// The function.
        name: &'static str,
    },
    /// There is no GPU with that number.
    #[non_exhaustive]
    NoDevice {
        /// The number that was asked for.
        ordinal: u32,
        /// How many GPUs the driver sees.
        count: u32,
    },
    /// The GPU is older than compute capability 7.0.
    #[non_exhaustive]
    UnsupportedDevice {
        /// The GPU's name.
        name: String,
    },
    /// The process was forked from one that had used CUDA. A driver that fails to start can give the
    /// same code.
    Forked,
    /// A driver call failed, and the context is still usable.
    #[non_exhaustive]
    Driver {
        /// The function.
        call: &'static str,
        /// Its `CUresult`.
        code: u32,
        /// The driver's words for the code.
        description: String,
    },
    /// A kernel crashed or the device was reset, which took the context and its memory.
    #[non_exhaustive]
    ContextLost {
        /// The `CUresult`.
        code: u32,
        /// The driver's words for the code.
        description: String,
        /// Whether `malloc` had returned null, which is then the likely cause.
        heap_ran_out: bool,
    },
    /// The device or the host has no room for an allocation that the host asked for.
    #[non_exhaustive]
    AllocationFailed {
        /// The size asked for.
        bytes: u64,
        /// Which memory: `device`, `pinned host` or `host`.
        memory: &'static str,
    },
    /// Kernels got null from `malloc`, so a result would be incomplete.
    #[non_exhaustive]
    OutOfMemory {
        /// The requests that failed.
        faults: Faults,
        /// The bytes that the heap has for blocks.
        capacity: u64,
    },
    /// A heap was asked to grow beyond its maximum.
    #[non_exhaustive]
    CannotGrow {
        /// What was to be added.
        bytes: u64,
        /// The most that can be.
        room: u64,
    },
    /// A row's pointer is neither null nor in a live block of the heap.
    #[non_exhaustive]
    BadRow {
        /// The first such row.
        row: u64,
        /// Its pointer.
        address: DevicePtr,
    },
    /// A row's length passes the end of its block, or is not zero though its pointer is null.
    #[non_exhaustive]
    LongRow {
        /// The first such row.
        row: u64,
        /// Its pointer.
        address: DevicePtr,
    },
    /// The heap has no room for the blocks that the host asked for.
    #[non_exhaustive]
    NoRoom {
        /// Their number.
        rows: u64,
        /// Their sizes added up.
        bytes: u64,
        /// The bytes that the heap has for blocks.
        capacity: u64,
    },
    /// A checked heap has found overruns, uses after free or bad frees. Each is reported once.
    #[non_exhaustive]
    Misuse {
        /// How many.
        count: u64,
        /// A line for each of the first 16.
        report: String,
    },
    /// An image is cut short, altered, too new, or no image at all.
    #[non_exhaustive]
    BadImage {
        /// Which.
        reason: String,
    },
    /// Something else in the process has the addresses at which an image was saved.
    #[non_exhaustive]
    AddressesTaken {
        /// The first of them.
        address: DevicePtr,
        /// How many there are.
        bytes: u64,
    },
    /// An image could not be read or written.
    #[non_exhaustive]
    Io {
        /// The system's error.
        kind: std::io::ErrorKind,
        /// What failed, in the system's words.
        reason: String,
    },
    /// A row's size is no multiple of the element's.
    #[non_exhaustive]
    UnevenRow {
        /// The first such row.
        row: u64,
        /// Its size.
        bytes: u64,
        /// The element's size.
        element_bytes: u64,
    },
    /// The result does not fit its destination.
    #[non_exhaustive]
    TooSmall {
        /// The rows or blocks that it has to hold.
        rows: u64,
        /// The bytes that it has to hold.
        bytes: u64,
    },
    /// An address is in no live block of the heap.
    #[non_exhaustive]
    NotLive {
        /// The address.
        address: DevicePtr,
    },
    /// An access would pass a block's end.
    #[non_exhaustive]
    OutOfBounds {
        /// Where the access starts.
        address: DevicePtr,
        /// Its size.
        bytes: u64,
        /// The block.
        block: BlockInfo,
    },
    /// Code could not be compiled, or cannot be put on a heap.
    #[non_exhaustive]
    BadModule {
        /// Why, with the compiler's log if there is one.
        reason: String,
    },
    /// A module has no kernel or variable of that name, or has several.
    #[non_exhaustive]
    UnknownName {
        /// The name that was asked for.
        name: String,
        /// The names that can be used.
        candidates: Vec<String>,
    },
    /// The call cannot work with these arguments.
    #[non_exhaustive]
    InvalidArgument {
        /// Why not.
        reason: String,
    },
    /// The heap's records make no sense: a kernel has written outside its blocks.
    #[non_exhaustive]
    Corrupt {
        /// What is wrong with them.
        reason: String,
    },
}

impl Error {
    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        Self::InvalidArgument { reason: reason.into() }
    }

    pub(crate) fn bad_module(reason: impl Into<String>) -> Self {
        Self::BadModule { reason: reason.into() }
    }

    pub(crate) fn bad_image(reason: impl Into<String>) -> Self {
        Self::BadImage { reason: reason.into() }
    }

    pub(crate) fn io(what: impl fmt::Display, error: &std::io::Error) -> Self {
        Self::Io { kind: error.kind(), reason: format!("{what}: {error}") }
    }

    /// The host has no room for `count` values of `T`.
    pub(crate) fn no_room_for<T>(count: usize) -> Self {
        Self::AllocationFailed {
            bytes: count.saturating_mul(size_of::<T>()) as u64,
            memory: "host",
        }
    }
}

/// Makes room for `more` values. Whatever grows with the input goes through this, since a `Vec` that
/// finds no memory by itself ends the process.
pub(crate) fn reserve<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    values.try_reserve(more).map_err(|_| Error::no_room_for::<T>(values.len().saturating_add(more)))
}

/// `Vec::push`, with an error where that would end the process.
pub(crate) fn push<T>(values: &mut Vec<T>, value: T) -> Result<()> {
    reserve(values, 1).map(|()| values.push(value))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoDriver { reason } => write!(
                f,
                "no CUDA driver was found ({reason}). Install NVIDIA's driver, version 525 or later; \
                 in a container, pass the GPU through."
            ),
            Self::StubDriver => f.write_str(
                "libcuda.so.1 is the CUDA toolkit's stub, which cannot run anything. Take the \
                 toolkit's `stubs` folder off the library path, and install NVIDIA's driver.",
            ),
            Self::MissingSymbol { name } => {
                write!(f, "the CUDA driver has no function {name}. Update it to version 525 or later.")
            }
            Self::NoDevice { ordinal, count } => write!(
                f,
                "there is no GPU number {ordinal}: the driver sees {count}. Check `nvidia-smi` and \
                 CUDA_VISIBLE_DEVICES."
            ),
            Self::UnsupportedDevice { name } => {
                write!(f, "the {name} is too old. Use a GPU of compute capability 7.0 or later.")
            }
            Self::Forked => f.write_str(
                "CUDA is unusable in a process forked from one that had used it. Fork before the \
                 first CUDA call, or start the child with exec. If this process is no such child, \
                 the driver failed to start: check `nvidia-smi`.",
            ),
            Self::Driver { call, code, description } => {
                write!(f, "{call} failed with CUDA error {code}: {description}.")?;
                f.write_str(match CUresult(*code) {
                    CUresult::STREAM_CAPTURE_UNSUPPORTED | CUresult::STREAM_CAPTURE_INVALIDATED => {
                        " During a capture, call only `launch` and the `enqueue_` methods, and drop \
                         no heap, module, buffer or result. In global capture mode, that holds for \
                         every thread and context of the process."
                    }
                    _ => "",
                })
            }
            Self::ContextLost { code, description, heap_ran_out } => {
                write!(f, "the context is lost to CUDA error {code}: {description}. ")?;
                f.write_str(match heap_ran_out {
                    true => "The heap ran out of memory first, so a kernel probably used a null from \
                             `malloc` or `new`. Restart the process with a larger heap.",
                    false if CUresult(*code) == CUresult::CONTEXT_IS_DESTROYED => {
                        "Make a new context, and new heaps in it."
                    }
                    false => "Fix the kernel that crashed, and restart the process. compute-sanitizer can \
                              show where it crashed, and a checked heap an overrun or a use after free.",
                })
            }
            Self::AllocationFailed { bytes, memory } => {
                write!(f, "cannot allocate {bytes} bytes of {memory} memory. Free some, or ask for less.")
            }
            Self::OutOfMemory { faults, capacity } => write!(
                f,
                "heap ran out of memory: {} requests for {} bytes failed, the first for {} (capacity \
                 {capacity} bytes); nothing was freed. Run the kernel again on a heap that is larger \
                 by at least the failed bytes, or allow partial results.",
                faults.failed_requests, faults.failed_bytes, faults.first_failed_size
            ),
            Self::CannotGrow { bytes, room } => write!(
                f,
                "the heap cannot grow by {bytes} bytes, but only by {room}; nothing was changed. Make \
                 it with `Heap::growable` and a larger maximum."
            ),
            Self::BadRow { row, address } => write!(
                f,
                "row {row} points to {address}, which is in no live block of this heap; nothing was \
                 freed. It may be freed already, uninitialised, or from another heap."
            ),
            Self::LongRow { row, address } => write!(
                f,
                "the length of row {row} passes the end of its block at {address}; nothing was freed. \
                 Check the length's offset and type, and the element's size."
            ),
            Self::NoRoom { rows, bytes, capacity } => write!(
                f,
                "the heap has no room for {rows} more blocks of {bytes} bytes in all (capacity \
                 {capacity} bytes); none was placed. Free some blocks, or use a larger heap."
            ),
            Self::Misuse { count, report } => write!(
                f,
                "the checked heap has found {count} {}. The call did nothing else, and can be made \
                 again.\n{report}",
                if *count == 1 { "fault" } else { "faults" }
            ),
            Self::BadImage { reason } => write!(f, "cannot use the image: {reason}."),
            Self::AddressesTaken { address, bytes } => write!(
                f,
                "the image's addresses, {bytes} bytes from {address}, are taken in this process. Drop \
                 the heap that has them, restore before other allocations, or restore elsewhere."
            ),
            Self::Io { reason, .. } => write!(f, "{reason}."),
            Self::UnevenRow { row, bytes, element_bytes } => write!(
                f,
                "row {row} has {bytes} bytes, which is no whole number of {element_bytes}-byte \
                 elements; nothing was freed. Ask for another element type, such as u8."
            ),
            Self::TooSmall { rows, bytes } => write!(
                f,
                "the destination is too small: it needs room for {rows} rows and {bytes} bytes; \
                 nothing was freed. Try again with a larger one."
            ),
            Self::NotLive { address } => write!(
                f,
                "{address} is in no live block of this heap. It may be freed already, or from another heap."
            ),
            Self::OutOfBounds { address, bytes, block } => write!(
                f,
                "{bytes} bytes at {address} would pass the end of the block of {} bytes at {}; nothing \
                 was read or written.",
                block.size, block.address
            ),
            Self::BadModule { reason } => write!(f, "cannot load the module: {reason}"),
            Self::UnknownName { name, candidates } if candidates.is_empty() => {
                write!(f, "the module has nothing named `{name}`.")
            }
            Self::UnknownName { name, candidates } => {
                write!(f, "`{name}` names no one thing in the module. Use one of: {}.", candidates.join(", "))
            }
            Self::InvalidArgument { reason } => write!(f, "{reason}."),
            Self::Corrupt { reason } => write!(
                f,
                "the heap's records are damaged: {reason}. Look for a kernel that writes outside its \
                 blocks, with compute-sanitizer and with a checked heap."
            ),
        }
    }
}

/// The variant and then the message, since this is what `?` in `main` and `unwrap` show.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        macro_rules! name_of {
            ($($variant:ident)*) => {
                match self {
                    $(Self::$variant { .. } => stringify!($variant),)*
                }
            };
        }
        let variant = name_of!(
            NoDriver StubDriver MissingSymbol NoDevice UnsupportedDevice Forked Driver ContextLost
            AllocationFailed OutOfMemory CannotGrow BadRow UnevenRow TooSmall NotLive OutOfBounds
            BadModule UnknownName InvalidArgument Corrupt LongRow NoRoom Misuse BadImage
            AddressesTaken Io
        );
        write!(f, "{variant}: {self}")
    }
}

impl std::error::Error for Error {}

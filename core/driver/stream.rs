//! Streams, the copies that run on them, and events.

use super::caller::call;
use super::context::Context;
use super::pinned::Pinned;
use crate::error::{reserve, Error, Result};
use crate::sys::{self, CUcontext, CUevent, CUstream};
use crate::types::plain::{as_bytes, zeroed, DevicePtr, Plain};
use std::ffi::c_void;
use std::fmt;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

/// A queue of work that the device does in order. Clones are the same stream.
#[derive(Clone)]
pub struct Stream(Arc<Shared>);

struct Shared {
    context: Context,
    raw: CUstream,
    borrowed: bool,
}

impl Context {
    /// A new stream, which does not wait for CUDA's default stream.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn stream(&self) -> Result<Stream> {
        let mut raw = CUstream::NULL;
        // SAFETY: `raw` is a live handle for the driver to fill.
        unsafe { call!(self, cuStreamCreate(&mut raw, sys::CU_STREAM_NON_BLOCKING)) }?;
        Ok(Stream(Arc::new(Shared { context: self.clone(), raw, borrowed: false })))
    }
}

impl Stream {
    /// Borrows a `CUstream` or `cudaStream_t` from another library. It is never destroyed. Null is the
    /// context's legacy default stream.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a stream of another context, and for `CU_STREAM_PER_THREAD`.
    ///
    /// # Safety
    /// `raw` must be a stream of the context's driver. It must not be destroyed until this value, its
    /// clones and everything made from them are dropped, and every heap that a launch on it has used.
    pub unsafe fn from_raw(context: &Context, raw: *mut c_void) -> Result<Self> {
        let (raw, mut owner) = (CUstream(raw), CUcontext::NULL);
        if raw == sys::CU_STREAM_PER_THREAD {
            return Err(Error::invalid(
                "CU_STREAM_PER_THREAD is another stream on each thread, so it cannot order a heap's \
                 work. Borrow a stream that was created, or the legacy default stream",
            ));
        }
        // Every context has the legacy stream. To ask about that one would spoil a blocking stream's capture.
        if raw != CUstream::NULL && raw != sys::CU_STREAM_LEGACY {
            // SAFETY: the caller vouches for the stream, and the result goes to a live handle.
            unsafe { call!(context, cuStreamGetCtx(raw, &mut owner)) }?;
            if owner.0 != context.as_raw() {
                return Err(Error::invalid("the stream to borrow belongs to another context"));
            }
        }
        // SAFETY: as the caller promises.
        Ok(unsafe { Self::borrow(context, raw) })
    }

    /// # Safety
    /// `raw` must be a stream of the context for as long as the result is used.
    pub(crate) unsafe fn borrow(context: &Context, raw: CUstream) -> Self {
        Self(Arc::new(Shared { context: context.clone(), raw, borrowed: true }))
    }

    /// The `CUstream`, for another library to use but not to destroy. It is valid while this value
    /// lives. A simulator's means nothing to a real driver.
    pub fn as_raw(&self) -> *mut c_void {
        self.raw().0
    }

    /// The context that the stream belongs to.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// Blocks until the queued work is done.
    ///
    /// # Errors
    /// [`Error::ContextLost`] if a kernel has crashed.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { call!(self.context(), cuStreamSynchronize(self.raw())) }
    }

    /// An event that happens when the work queued so far is done.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn record(&self) -> Result<Event> {
        let event = Event::new(self.context(), sys::CU_EVENT_DEFAULT)?;
        event.record(self)?;
        Ok(event)
    }

    /// Makes work that is queued from now on wait for `event`. It does not block.
    ///
    /// # Errors
    /// If the event belongs to another context.
    pub fn enqueue_wait(&self, event: &Event) -> Result<()> {
        self.check_context(&event.context, "event")?;
        // SAFETY: both handles are alive, and are this context's.
        unsafe { call!(self.context(), cuStreamWaitEvent(self.raw(), event.raw, 0)) }
    }

    pub(crate) fn raw(&self) -> CUstream {
        self.0.raw
    }

    /// The number of the capture into whose graph queued work now goes, if there is one.
    pub(crate) fn capture(&self) -> Result<Option<u64>> {
        let (mut status, mut id) = (sys::CU_STREAM_CAPTURE_STATUS_NONE, 0);
        // SAFETY: the stream is alive, two results go to live integers, and the others are optional.
        unsafe {
            call!(
                self.context(),
                cuStreamGetCaptureInfo_v2(
                    self.raw(),
                    &mut status,
                    &mut id,
                    null_mut(),
                    null_mut(),
                    null_mut()
                )
            )
        }?;
        Ok((status != sys::CU_STREAM_CAPTURE_STATUS_NONE).then_some(id))
    }

    pub(crate) fn check_context(&self, context: &Context, of: &str) -> Result<()> {
        match self.context().same_as(context) {
            true => Ok(()),
            false => {
                Err(Error::invalid(format!("the {of} and the stream belong to different contexts")))
            }
        }
    }

    /// Blocks until `count` values have arrived.
    ///
    /// # Safety
    /// The range must be device memory that nothing else is writing.
    pub(crate) unsafe fn read<T: Plain>(&self, from: DevicePtr, count: usize) -> Result<Vec<T>> {
        let mut values = Vec::<T>::new();
        let bytes = count.saturating_mul(size_of::<T>());
        reserve(&mut values, count)?;
        values.resize(count, zeroed());
        if bytes != 0 {
            let to = values.as_mut_ptr().cast();
            // SAFETY: the vector has that many bytes, and may hold any bits.
            unsafe { call!(self.context(), cuMemcpyDtoHAsync_v2(to, from.0, bytes, self.raw())) }?;
        }
        match self.synchronize() {
            Ok(()) => Ok(values),
            Err(error) => {
                if !self.context().is_idle() {
                    std::mem::forget(values); // The copy may still be writing it.
                }
                Err(error)
            }
        }
    }

    /// # Safety
    /// As for `read`.
    pub(crate) unsafe fn read_one<T: Plain>(&self, from: DevicePtr) -> Result<T> {
        // SAFETY: as the caller promises.
        Ok(unsafe { self.read(from, 1) }?.pop().unwrap_or_else(zeroed))
    }

    /// # Safety
    /// As for `write`. The bytes must stay as they are until the copy has finished.
    pub(crate) unsafe fn enqueue_write(&self, to: DevicePtr, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        // SAFETY: as the caller promises.
        unsafe {
            call!(
                self.context(),
                cuMemcpyHtoDAsync_v2(to.0, bytes.as_ptr().cast(), bytes.len(), self.raw())
            )
        }
    }

    /// Blocks until the values are on the device.
    ///
    /// # Safety
    /// The range must be device memory that may hold these bytes.
    pub(crate) unsafe fn write<T: Plain>(&self, to: DevicePtr, values: &[T]) -> Result<()> {
        // SAFETY: the values are borrowed until the copy has finished.
        unsafe { self.enqueue_write(to, as_bytes(values)) }?;
        self.synchronize().inspect_err(|_| {
            self.context().is_idle();
        })
    }

    /// # Safety
    /// The range must be device memory that may hold these bytes, until the work is done.
    pub(crate) unsafe fn enqueue_fill(&self, to: DevicePtr, value: u8, bytes: u64) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: as the caller promises.
        unsafe { call!(self.context(), cuMemsetD8Async(to.0, value, bytes as usize, self.raw())) }
    }

    /// # Safety
    /// Both ranges must be device memory until the work is done, and must not overlap.
    pub(crate) unsafe fn enqueue_copy(
        &self,
        to: DevicePtr,
        from: DevicePtr,
        bytes: u64,
    ) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: as the caller promises.
        unsafe {
            call!(self.context(), cuMemcpyDtoDAsync_v2(to.0, from.0, bytes as usize, self.raw()))
        }
    }

    /// The result is lent to the copy.
    ///
    /// # Safety
    /// The range must be device memory until the work is done.
    pub(crate) unsafe fn enqueue_download(&self, from: DevicePtr, bytes: u64) -> Result<Pinned> {
        let mut to = Pinned::new(self.context(), bytes)?;
        to.lend();
        if bytes != 0 {
            // SAFETY: `to` has that many bytes, and waits for the copy before it goes.
            unsafe {
                call!(
                    self.context(),
                    cuMemcpyDtoHAsync_v2(to.host().cast(), from.0, bytes as usize, self.raw())
                )
            }?;
        }
        Ok(to)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.borrowed {
            return;
        }
        // SAFETY: this is the last use of the handle. The driver lets queued work finish.
        self.context.clean_up(|api| unsafe { (api.cuStreamDestroy_v2)(self.raw) });
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stream").field(self.context()).finish()
    }
}

/// A point in a stream's work, made by [`Stream::record`].
#[derive(Debug)]
pub struct Event {
    context: Context,
    raw: CUevent,
}

impl Event {
    pub(crate) fn new(context: &Context, flags: u32) -> Result<Self> {
        let mut raw = CUevent::NULL;
        // SAFETY: `raw` is a live handle for the driver to fill.
        unsafe { call!(context, cuEventCreate(&mut raw, flags)) }?;
        Ok(Self { context: context.clone(), raw })
    }

    /// Moves the event to the end of a stream of the same context.
    pub(crate) fn record(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both handles are alive.
        unsafe { call!(self.context, cuEventRecord(self.raw, stream.raw())) }
    }

    /// Blocks until the event has happened.
    ///
    /// # Errors
    /// [`Error::ContextLost`] if a kernel has crashed.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { call!(self.context, cuEventSynchronize(self.raw)) }
    }

    /// Blocks until both events have happened, and gives the device's time between them. It is zero
    /// if `start` came later, and on the simulator.
    ///
    /// # Errors
    /// If the events belong to different contexts, or a kernel has crashed.
    pub fn since(&self, start: &Self) -> Result<Duration> {
        if !self.context.same_as(&start.context) {
            return Err(Error::invalid("the two events belong to different contexts"));
        }
        start.synchronize()?;
        self.synchronize()?;
        let mut milliseconds = 0.0;
        // SAFETY: both events are alive, and the result goes to a live float.
        unsafe { call!(self.context, cuEventElapsedTime(&mut milliseconds, start.raw, self.raw)) }?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is the last use of the handle. Waits that are queued already still work.
        self.context.clean_up(|api| unsafe { (api.cuEventDestroy_v2)(self.raw) });
    }
}

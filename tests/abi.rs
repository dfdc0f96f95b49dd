//! Holds the hand-written driver declarations to `cuda-driver-sys`, which is generated from `cuda.h`.
//! Nothing here calls a driver.

use cuda_driver_sys as cuda;
use cuheap::sys::{self, Api};
use std::ffi::c_void;

/// How a type is passed, in words that are the same for both sets of bindings.
trait Shape {
    fn shape() -> String;
}

macro_rules! shapes {
    ($($words:expr => $($type:ty),*;)*) => {$($(
        impl Shape for $type {
            fn shape() -> String {
                format!("{}{}", $words, size_of::<$type>())
            }
        }
    )*)*};
}

shapes! {
    "signed" => i8, i32;
    "unsigned" => u8, u32, u64, usize, cuda::CUpointer_attribute, cuda::CUdevice_attribute, cuda::CUfunction_attribute, cuda::CUlimit,
        cuda::CUjit_option, cuda::CUjitInputType, cuda::CUstreamCaptureMode, cuda::CUstreamCaptureStatus,
        cuda::CUmemAllocationGranularity_flags;
    "properties" => sys::CUmemAllocationProp, cuda::CUmemAllocationProp;
    "access" => sys::CUmemAccessDesc, cuda::CUmemAccessDesc;
    "launch" => sys::CUlaunchConfig, LaunchConfig;
    "float" => f32;
    "void" => c_void;
    "result" => sys::CUresult, cuda::CUresult;
}

macro_rules! handles {
    ($($ours:ident is $theirs:ident),*) => {$(
        impl Shape for sys::$ours {
            fn shape() -> String {
                assert_eq!(size_of::<Self>(), size_of::<cuda::$ours>());
                <cuda::$ours>::shape()
            }
        }

        impl Shape for cuda::$theirs {
            fn shape() -> String {
                stringify!($ours).into()
            }
        }
    )*};
}

handles!(CUcontext is CUctx_st, CUstream is CUstream_st, CUevent is CUevent_st, CUmodule is CUmod_st,
    CUfunction is CUfunc_st, CUlinkState is CUlinkState_st, CUgraph is CUgraph_st, CUgraphNode is CUgraphNode_st,
    CUgraphExec is CUgraphExec_st);

impl<T: Shape> Shape for *mut T {
    fn shape() -> String {
        format!("*mut {}", T::shape())
    }
}

impl<T: Shape> Shape for *const T {
    fn shape() -> String {
        format!("*const {}", T::shape())
    }
}

macro_rules! functions_of_each_arity {
    ($($first:ident $($rest:ident)*)?) => {
        impl<R: Shape, $($first: Shape, $($rest: Shape),*)?> Shape for unsafe extern "C" fn($($first, $($rest),*)?) -> R {
            fn shape() -> String {
                let parameters: &[String] = &[$($first::shape(), $($rest::shape()),*)?];
                format!("({}) -> {}", parameters.join(", "), R::shape())
            }
        }
        $(functions_of_each_arity!($($rest)*);)?
    };
}

functions_of_each_arity!(A B C D E F G H I J K);

/// The closure is never called, so no driver function is linked.
fn shape_of<T: Shape>(_: impl FnOnce(&Api) -> T) -> String {
    T::shape()
}

macro_rules! compare {
    ($($ours:ident $(as $theirs:ident)? ($($blank:tt)*))*) => {[$({
        #[allow(unused_imports)]
        use cuda::*;
        let theirs = shape_of(|_| compare!(@pick $($theirs)? $ours) as unsafe extern "C" fn($($blank),*) -> _);
        assert_eq!(shape_of(|api| api.$ours), theirs, stringify!($ours));
        stringify!($ours)
    }),*]};
    (@pick $name:ident $($other:ident)?) => { $name };
}

// Newer than the reference. These are their declarations in `cuda.h` of CUDA 12.0.
#[repr(C)]
struct LaunchConfig {
    grid_block_and_shared_bytes: [u32; 7],
    stream: cuda::CUstream,
    attributes: *mut c_void,
    count: u32,
}

extern "C" {
    fn cuLaunchKernelEx(
        config: *const LaunchConfig,
        function: cuda::CUfunction,
        arguments: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> cuda::CUresult;
    fn cuFuncGetModule(module: *mut cuda::CUmodule, function: cuda::CUfunction) -> cuda::CUresult;
    fn cuCtxGetId(context: cuda::CUcontext, id: *mut std::ffi::c_ulonglong) -> cuda::CUresult;
    fn cuStreamGetCaptureInfo_v2(
        stream: cuda::CUstream,
        status: *mut cuda::CUstreamCaptureStatus,
        id: *mut cuda::cuuint64_t,
        graph: *mut cuda::CUgraph,
        dependencies: *mut *const cuda::CUgraphNode,
        count: *mut usize,
    ) -> cuda::CUresult;
    fn cuGraphInstantiateWithFlags(
        executable: *mut cuda::CUgraphExec,
        graph: cuda::CUgraph,
        flags: std::ffi::c_ulonglong,
    ) -> cuda::CUresult;
}

#[test]
fn every_function_has_the_reference_signature() {
    let compared = compare! {
        cuInit(_) cuDriverGetVersion(_) cuGetErrorString(_ _) cuDeviceGetCount(_) cuDeviceGet(_ _)
        cuDeviceGetName(_ _ _) cuDeviceTotalMem_v2(_ _) cuDeviceGetAttribute(_ _ _)
        cuDevicePrimaryCtxRetain(_ _)
        // CUDA 11 gave it a new symbol, and kept its signature.
        cuDevicePrimaryCtxRelease_v2 as cuDevicePrimaryCtxRelease(_)
        cuCtxPushCurrent_v2(_) cuCtxPopCurrent_v2(_) cuCtxSynchronize() cuCtxSetLimit(_ _)
        cuStreamCreate(_ _) cuStreamDestroy_v2(_) cuStreamSynchronize(_) cuStreamWaitEvent(_ _ _)
        cuEventCreate(_ _) cuEventDestroy_v2(_) cuEventRecord(_ _) cuEventSynchronize(_) cuEventElapsedTime(_ _ _)
        cuMemAlloc_v2(_ _) cuMemFree_v2(_) cuMemHostRegister_v2(_ _ _) cuMemHostGetDevicePointer_v2(_ _ _)
        cuMemHostUnregister(_) cuPointerGetAttributes(_ _ _ _)
        cuMemcpyHtoDAsync_v2(_ _ _ _) cuMemcpyDtoHAsync_v2(_ _ _ _) cuMemcpyDtoDAsync_v2(_ _ _ _) cuMemsetD8Async(_ _ _ _)
        cuMemGetAllocationGranularity(_ _ _) cuMemAddressReserve(_ _ _ _ _) cuMemAddressFree(_ _)
        cuMemCreate(_ _ _ _) cuMemRelease(_) cuMemMap(_ _ _ _ _) cuMemUnmap(_ _) cuMemSetAccess(_ _ _ _)
        cuLinkCreate_v2(_ _ _ _) cuLinkAddData_v2(_ _ _ _ _ _ _ _) cuLinkComplete(_ _ _) cuLinkDestroy(_)
        cuModuleLoadData(_ _) cuModuleUnload(_) cuModuleGetFunction(_ _ _) cuModuleGetGlobal_v2(_ _ _ _)
        cuFuncGetModule(_ _) cuFuncGetAttribute(_ _ _) cuFuncSetAttribute(_ _ _) cuLaunchKernelEx(_ _ _ _)
        cuCtxGetDevice(_) cuStreamGetCtx(_ _) cuStreamGetCaptureInfo_v2(_ _ _ _ _ _) cuCtxGetId(_ _)
        cuCtxGetCurrent(_) cuThreadExchangeStreamCaptureMode(_)
        cuStreamBeginCapture_v2(_ _) cuStreamEndCapture(_ _) cuGraphInstantiateWithFlags(_ _ _)
        cuGraphLaunch(_ _) cuGraphExecDestroy(_) cuGraphDestroy(_)
        cuDevicePrimaryCtxReset_v2 as cuDevicePrimaryCtxReset(_)
    };
    assert_eq!(compared, Api::NAMES);
}

#[test]
fn every_field_has_the_reference_offset() {
    macro_rules! fields {
        ($($type:ident: $($ours:ident is $theirs:ident),*;)*) => {$($(
            assert_eq!(std::mem::offset_of!(sys::$type, $ours), std::mem::offset_of!(cuda::$type, $theirs));
        )*)*};
    }
    fields! {
        CUmemLocation: kind is type_, id is id;
        CUmemAllocationProp: kind is type_, handle_types is requestedHandleTypes, location is location,
            metadata is win32HandleMetaData, flags is reserved;
        CUmemAccessDesc: location is location, flags is flags;
    }
}

macro_rules! constants {
    ($($scope:path: $($name:ident),*;)*) => {$($({
        use $scope as scope;
        assert_eq!(sys::$name, scope::$name as u32, stringify!($name));
    })*)*};
}

#[test]
fn every_constant_has_the_reference_value() {
    constants! {
        cuda::CUdevice_attribute_enum: CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
        cuda::CUlimit_enum: CU_LIMIT_MALLOC_HEAP_SIZE;
        cuda::CUstream_flags_enum: CU_STREAM_NON_BLOCKING;
        cuda::CUstreamCaptureMode_enum: CU_STREAM_CAPTURE_MODE_GLOBAL;
        cuda::CUstreamCaptureStatus_enum: CU_STREAM_CAPTURE_STATUS_NONE, CU_STREAM_CAPTURE_STATUS_ACTIVE,
            CU_STREAM_CAPTURE_STATUS_INVALIDATED;
        cuda::CUevent_flags_enum: CU_EVENT_DEFAULT, CU_EVENT_DISABLE_TIMING;
        cuda::CUpointer_attribute_enum: CU_POINTER_ATTRIBUTE_CONTEXT;
        cuda::CUmemAllocationType_enum: CU_MEM_ALLOCATION_TYPE_PINNED;
        cuda::CUmemLocationType_enum: CU_MEM_LOCATION_TYPE_DEVICE;
        cuda::CUmemAccess_flags_enum: CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        cuda::CUmemAllocationGranularity_flags_enum: CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        cuda::CUjit_option_enum: CU_JIT_MAX_REGISTERS, CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES;
        cuda::CUjitInputType_enum: CU_JIT_INPUT_CUBIN, CU_JIT_INPUT_PTX, CU_JIT_INPUT_FATBINARY, CU_JIT_INPUT_OBJECT,
            CU_JIT_INPUT_LIBRARY;
        cuda::CUfunction_attribute_enum: CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, CU_FUNC_ATTRIBUTE_NUM_REGS, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    }
    assert_eq!(sys::CU_MEMHOSTREGISTER_DEVICEMAP, cuda::CU_MEMHOSTREGISTER_DEVICEMAP);
}

/// `STUB_LIBRARY` and `UNSUPPORTED_PTX_VERSION` are newer than the reference.
#[test]
fn result_codes_have_the_reference_values() {
    use cuda::cudaError_enum::*;
    for (ours, theirs, sticky) in [
        (sys::CUresult::SUCCESS, CUDA_SUCCESS, false),
        (sys::CUresult::INVALID_VALUE, CUDA_ERROR_INVALID_VALUE, false),
        (sys::CUresult::OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, false),
        (sys::CUresult::NOT_INITIALIZED, CUDA_ERROR_NOT_INITIALIZED, false),
        (sys::CUresult::NO_DEVICE, CUDA_ERROR_NO_DEVICE, false),
        (sys::CUresult::INVALID_DEVICE, CUDA_ERROR_INVALID_DEVICE, false),
        (sys::CUresult::INVALID_CONTEXT, CUDA_ERROR_INVALID_CONTEXT, false),
        (
            sys::CUresult::HOST_MEMORY_ALREADY_REGISTERED,
            CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
            false,
        ),
        (sys::CUresult::INVALID_PTX, CUDA_ERROR_INVALID_PTX, false),
        (sys::CUresult::SHARED_OBJECT_INIT_FAILED, CUDA_ERROR_SHARED_OBJECT_INIT_FAILED, false),
        (sys::CUresult::INVALID_HANDLE, CUDA_ERROR_INVALID_HANDLE, false),
        (sys::CUresult::NO_BINARY_FOR_GPU, CUDA_ERROR_NO_BINARY_FOR_GPU, false),
        (sys::CUresult::NOT_FOUND, CUDA_ERROR_NOT_FOUND, false),
        (sys::CUresult::NOT_READY, CUDA_ERROR_NOT_READY, false),
        (sys::CUresult::ILLEGAL_ADDRESS, CUDA_ERROR_ILLEGAL_ADDRESS, true),
        (sys::CUresult::LAUNCH_TIMEOUT, CUDA_ERROR_LAUNCH_TIMEOUT, true),
        (sys::CUresult::CONTEXT_IS_DESTROYED, CUDA_ERROR_CONTEXT_IS_DESTROYED, false),
        (sys::CUresult::ASSERT, CUDA_ERROR_ASSERT, true),
        (sys::CUresult::LAUNCH_FAILED, CUDA_ERROR_LAUNCH_FAILED, true),
        (sys::CUresult::ILLEGAL_STATE, CUDA_ERROR_ILLEGAL_STATE, false),
        (sys::CUresult::STREAM_CAPTURE_UNSUPPORTED, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, false),
        (sys::CUresult::STREAM_CAPTURE_INVALIDATED, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, false),
        (sys::CUresult::STREAM_CAPTURE_MERGE, CUDA_ERROR_STREAM_CAPTURE_MERGE, false),
        (sys::CUresult::STREAM_CAPTURE_UNMATCHED, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, false),
        (sys::CUresult::STREAM_CAPTURE_UNJOINED, CUDA_ERROR_STREAM_CAPTURE_UNJOINED, false),
        (sys::CUresult::STREAM_CAPTURE_ISOLATION, CUDA_ERROR_STREAM_CAPTURE_ISOLATION, false),
        (sys::CUresult::CAPTURED_EVENT, CUDA_ERROR_CAPTURED_EVENT, false),
        (sys::CUresult::UNKNOWN, CUDA_ERROR_UNKNOWN, false),
    ] {
        assert_eq!((ours.0, ours.is_sticky()), (theirs as u32, sticky), "{theirs:?}");
    }
}

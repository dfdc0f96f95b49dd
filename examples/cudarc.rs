//! cuheap as a guest. `cudarc` owns the context, the stream, the module, the destination and a graph, and
//! launches the kernel. It needs a GPU, since `cudarc` cannot use the simulator.

use clap::Parser;
use cudarc::driver::{
    result, sys, CudaContext, CudaSlice, CudaStream, DevicePtrMut, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::Ptx;
use cuheap::support::{self, source, Fallible, Source};
use cuheap::{Column, Context, Destination, DevicePtr, Heap, Stream};
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

static KERNELS: Source = source!("examples/kernels", "ragged");

const SYMBOL: &str = "_Z6raggedPPij";

/// A row has 130 bytes on average. This leaves room for slots' padding and for the records.
const HEAP_BYTES_PER_ROW: u64 = 192;

/// Thread t allocates t % 64 + 1 ints, with a[i] = t + 900 + 10 i.
#[derive(Parser)]
struct Options {
    /// How many threads allocate a row
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=100_000_000))]
    rows: u32,
    /// How often the graph runs
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    replays: u32,
    /// Create a context, instead of using the device's primary one
    #[arg(long)]
    new_context: bool,
}

fn main() -> ExitCode {
    support::exit(run(&Options::parse()))
}

fn run(options: &Options) -> Fallible {
    // SAFETY: it only loads NVIDIA's driver. Without one, any other call of `cudarc` would panic.
    if !unsafe { sys::is_culib_present() } {
        return Err("this example needs a GPU, and no CUDA driver was found".into());
    }
    let context = match options.new_context {
        true => CudaContext::new_non_primary(0, 0)?,
        false => CudaContext::new(0)?,
    };
    // SAFETY: one stream does all the work, so no buffer needs events.
    unsafe { context.disable_event_tracking() };
    let stream = context.new_stream()?;

    let row = |t: i32| (0..=t % 64).map(move |i| t + 900 + 10 * i);
    let expected: Vec<_> = (0..options.rows as i32).flat_map(row).collect();
    let mut values = stream.alloc_zeros::<i32>(expected.len())?;
    fill(&stream, &mut values, options)?;

    // Everything of cuheap's is gone by now, and what it borrowed is as it was.
    if result::ctx::get_current()? != Some(context.cu_ctx()) {
        return Err("another context is current".into());
    }
    let values = stream.clone_dtoh(&values)?;
    stream.synchronize()?;
    if values != expected {
        return Err("the values differ from the CPU's".into());
    }
    Ok(writeln!(std::io::stdout(), "values: {}, as on the CPU", values.len())?)
}

fn fill(owner: &Arc<CudaStream>, values: &mut CudaSlice<i32>, options: &Options) -> Fallible {
    // SAFETY: `owner` keeps both handles alive, and nothing of cuheap's leaves this function.
    let stream = unsafe {
        let context = Context::from_raw(owner.context().cu_ctx().cast())?;
        Stream::from_raw(&context, owner.cu_stream().cast())?
    };
    let (count, rows) = (options.rows, options.rows as usize);
    let heap = Heap::new(&stream, (16 << 20) + u64::from(count) * HEAP_BYTES_PER_ROW)?;
    // SAFETY: the only input is PTX.
    let cubin = unsafe { heap.link(&[KERNELS.ptx.as_bytes()]) }?;
    let ragged = owner.context().load_module(Ptx::from_binary(cubin))?.load_function(SYMBOL)?;

    let mut column = owner.alloc_zeros::<u64>(rows)?;
    let mut offsets = owner.alloc_zeros::<u64>(rows + 1)?;
    let mut addresses = owner.alloc_zeros::<u64>(rows)?;
    let mut validity = owner.alloc_zeros::<u32>(rows.div_ceil(32))?;
    let mut outcome = owner.alloc_zeros::<u64>(Destination::OUTCOME_WORDS)?;
    let pointers = address(&mut column, owner);
    let to = Destination {
        rows: count.into(),
        bytes: values.num_bytes() as u64,
        values: address(values, owner),
        offsets: address(&mut offsets, owner),
        addresses: address(&mut addresses, owner),
        validity: address(&mut validity, owner),
        outcome: address(&mut outcome, owner),
    };

    owner.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    let queue = || -> Fallible {
        let guard = heap.order_launch(&stream, "ragged")?;
        let shape = LaunchConfig::for_num_elems(count);
        // SAFETY: the kernel takes `(int **, unsigned)`, and stores `count` pointers.
        unsafe { owner.launch_builder(&ragged).arg(&pointers.0).arg(&count).launch(shape) }?;
        drop(guard);
        // SAFETY: the arrays have the sizes that `Destination` states, and they and the heap outlive the graph.
        Ok(unsafe {
            heap.enqueue_drain_into(Some(Column::from_raw(pointers, 8, count.into())), &to)
        }?)
    };
    let queued = queue();
    let graph = owner.end_capture(sys::CUgraphInstantiate_flags(0));
    queued?;
    let graph = graph?.ok_or("the capture gave no graph")?;
    (0..options.replays).try_for_each(|_| graph.launch())?;

    let words = owner.clone_dtoh(&outcome)?;
    owner.synchronize()?;
    let summary = heap.summarize(words.as_slice().try_into()?)?;
    let mut out = std::io::stdout();
    writeln!(
        out,
        "replays: {}, rows: {}, bytes: {}",
        options.replays, summary.rows, summary.bytes
    )?;
    Ok(writeln!(out, "live blocks: {}", heap.stats()?.live_blocks)?)
}

fn address<T>(slice: &mut CudaSlice<T>, stream: &CudaStream) -> DevicePtr {
    DevicePtr(slice.device_ptr_mut(stream).0)
}

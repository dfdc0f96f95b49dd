//! Checks the feature `arrow` on either backend, and writes an IPC file for `read.py` to check.

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, ListArray, RecordBatch, StringArray};
use arrow_ipc::writer::FileWriter;
use cuheap::support::{source, Backend, Fallible, Source};
use cuheap::{DevicePtr, Heap, Module, Plain, Rows};
use std::sync::Arc;

static KERNELS: Source = source!("../kernels", "columns");

const ROWS: u32 = 1003;

fn drain<T: Plain>(heap: &Heap, module: &Module, kernel: &str, count: u32) -> Fallible<Rows<T>> {
    let (stream, kernel) = (heap.stream(), module.kernel(kernel)?);
    let column = stream.zeroed::<DevicePtr>(count as usize)?;
    // SAFETY: each kernel takes a column and its length.
    unsafe { kernel.launch(stream, count / 64 + 1, 64, &[&column, &count]) }?;
    Ok(heap.drain_rows(column.column(0))?)
}

fn columns(heap: &Heap, module: &Module, count: u32) -> Fallible<RecordBatch> {
    let numbers = drain::<i32>(heap, module, "numbers", count)?;
    let bytes = drain::<u8>(heap, module, "bytes", count)?;
    let text = drain::<u8>(heap, module, "text", count)?;
    let list = numbers.to_arrow_list::<Int32Type>()?;
    let (binary, strings) = (bytes.to_arrow_binary()?, text.to_arrow_string()?);

    // Nothing was copied.
    let values = list.values().as_primitive::<Int32Type>().values();
    assert_eq!(values.as_ptr(), numbers.values().as_ptr());
    assert_eq!(list.offsets().as_ptr().cast(), numbers.offsets().as_ptr());
    assert_eq!(binary.values().as_ptr(), bytes.values().as_ptr());
    assert_eq!(strings.values().as_ptr(), text.values().as_ptr());
    assert_eq!(strings.null_count(), count as usize / 5);

    let arrays: [ArrayRef; 3] = [Arc::new(list), Arc::new(binary), Arc::new(strings)];
    for array in &arrays {
        array.to_data().validate_full()?;
    }
    let named = ["numbers", "bytes", "text"].into_iter().zip(arrays);
    Ok(RecordBatch::try_from_iter_with_nullable(named.map(|(name, array)| (name, array, true)))?)
}

/// Each kind of array, with offsets of both widths and as a slice, comes back as it went up.
fn upload(heap: &Heap, batch: &RecordBatch) -> Fallible {
    let round_trip = |array: &dyn Array| -> Fallible<Rows<u8>> {
        let column = heap.stream().zeroed::<DevicePtr>(array.len())?;
        heap.upload_arrow(array, column.column(0))?;
        Ok(heap.drain_rows(column.column(0))?)
    };
    let part = batch.slice(3, 500);
    let (numbers, bytes, text) =
        (part.column(0).as_list::<i64>(), part.column(1), part.column(2).as_string::<i64>());
    assert_eq!(&round_trip(bytes)?.to_arrow_binary()?, bytes.as_binary::<i64>());
    assert_eq!(&round_trip(text)?.to_arrow_string()?, text);
    assert_eq!(&round_trip(&StringArray::from_iter(text))?.to_arrow_string()?, text);
    let as_bytes = |row: ArrayRef| row.as_primitive::<Int32Type>().values().inner().to_vec();
    let rows = round_trip(numbers)?;
    assert!(rows
        .iter()
        .map(|row| row.map(Vec::from))
        .eq(numbers.iter().map(|row| row.map(as_bytes))));

    let holed = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None])]);
    for (array, words) in
        [(&holed as &dyn Array, "nulls inside"), (numbers.values(), "has no rows")]
    {
        assert!(round_trip(array).is_err_and(|error| error.to_string().contains(words)));
    }
    Ok(())
}

fn main() -> Fallible {
    let path = std::env::args_os().nth(1).ok_or("give the path of the file to write")?;
    let backend = Backend::choose(0)?;
    println!("backend: {backend}");
    let heap = Heap::new(&backend.context.stream()?, 8 << 20)?;
    let module = backend.load(&heap, &KERNELS)?;

    // Each batch's rows are dropped before the next is made, which would reuse their pinned memory if
    // the arrays did not keep it. The second batch has no nulls, and the third no rows.
    let mut batches = Vec::new();
    for count in [ROWS, 3, 0] {
        batches.push(columns(&heap, &module, count)?);
    }
    upload(&heap, &batches[0])?;
    let invalid = drain::<u8>(&heap, &module, "bytes", ROWS)?.to_arrow_string();
    let message = invalid.err().ok_or("bytes passed for text")?.to_string();
    assert!(message.starts_with("row 1 is not UTF-8 from its byte 0"), "{message}");
    drop((module, heap, backend));

    let mut writer = FileWriter::try_new(std::fs::File::create(path)?, &batches[0].schema())?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    Ok(writer.finish()?)
}

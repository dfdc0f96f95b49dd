//! Uploads arrow-rs arrays.

use super::column::Column;
use super::sources::HostRows;
use crate::error::{reserve, Error, Result};
use crate::heap::shared::Heap;
use arrow_array::cast::AsArray;
use arrow_array::Array;
use arrow_buffer::{ArrowNativeType, Buffer};
use arrow_schema::DataType;

/// With the feature `arrow`.
impl Heap {
    /// As [`upload`](Self::upload), for an array of strings, of binaries, or of lists of a primitive type.
    /// Its offsets may have 32 or 64 bits, and it may be a slice.
    ///
    /// # Errors
    /// As there, and [`Error::InvalidArgument`] for another type, or for nulls inside the lists.
    pub fn upload_arrow(&self, array: &dyn Array, column: Column<'_>) -> Result<()> {
        let bytes = |values: &Buffer| (values.clone(), 1);
        let (offsets, (values, element_bytes)) = match array.data_type() {
            DataType::Utf8 => {
                let it = array.as_string::<i32>();
                (widened(it.offsets())?, bytes(it.values()))
            }
            DataType::LargeUtf8 => {
                let it = array.as_string::<i64>();
                (widened(it.offsets())?, bytes(it.values()))
            }
            DataType::Binary => {
                let it = array.as_binary::<i32>();
                (widened(it.offsets())?, bytes(it.values()))
            }
            DataType::LargeBinary => {
                let it = array.as_binary::<i64>();
                (widened(it.offsets())?, bytes(it.values()))
            }
            DataType::List(_) => {
                let it = array.as_list::<i32>();
                (widened(it.offsets())?, elements(it.values())?)
            }
            DataType::LargeList(_) => {
                let it = array.as_list::<i64>();
                (widened(it.offsets())?, elements(it.values())?)
            }
            other => {
                return Err(Error::invalid(format!(
                    "an array of {other} has no rows. Pass strings, binaries or lists"
                )))
            }
        };
        let rows = HostRows::from_bytes(&values, &offsets, element_bytes);
        let validity = array.nulls().map(|nulls| nulls.inner().sliced());
        self.upload(validity.as_ref().map_or(rows, |bits| rows.with_validity(bits)), column)
    }
}

fn widened<T: ArrowNativeType>(offsets: &[T]) -> Result<Vec<u64>> {
    let mut wide = Vec::new();
    reserve(&mut wide, offsets.len())?;
    wide.extend(offsets.iter().map(|offset| offset.as_usize() as u64));
    Ok(wide)
}

/// The bytes of a list's values, and the size of one.
fn elements(values: &dyn Array) -> Result<(Buffer, usize)> {
    let (data, kind) = (values.to_data(), values.data_type());
    match (kind.primitive_width(), data.buffers()) {
        _ if values.null_count() != 0 => {
            Err(Error::invalid("a block cannot hold the nulls inside these lists"))
        }
        (Some(width), [bytes]) => {
            Ok((bytes.slice_with_length(data.offset() * width, data.len() * width), width))
        }
        _ => Err(Error::invalid(format!(
            "a block cannot hold a list of {kind}, which is no primitive type"
        ))),
    }
}

//! Looking at an image with no GPU.

use crate::block::on_device;
use crate::handle::{Handles, Kind};
use crate::pointer::{give_slice, path, place};
use crate::result::points_nowhere;
use crate::save::cuheap_image_options;
use crate::status::{cuheap_status, guard, invalid, need_room};
use cuheap::Image;
use std::ffi::c_void;

/// A saved heap in host memory. It needs no GPU. What it gives lasts until it is closed.
pub struct cuheap_image(Image);

impl Kind for cuheap_image {
    const NAME: &'static str = "image";
}

static IMAGES: Handles<cuheap_image> = Handles::new();

/// Reads an image, and checks all of it. It also gives the number of its blocks.
#[no_mangle]
pub unsafe extern "C" fn cuheap_image_open(
    options: *const cuheap_image_options,
    image: *mut *mut cuheap_image,
    blocks: *mut u64,
) -> cuheap_status {
    // SAFETY: the caller passes the options, and places for the results.
    guard(|| unsafe {
        need_room()?;
        let (options, out, blocks) = (
            cuheap_image_options::read(options)?,
            place(image, "image")?,
            place(blocks, "blocks")?,
        );
        let image = if options.path.is_null() {
            Image::read(options)
        } else {
            Image::open(path(options.path)?)
        }?;
        blocks.write(image.blocks().len() as u64);
        out.write(IMAGES.add(cuheap_image(image)));
        Ok(())
    })
}

/// Gives a root's bytes.
#[no_mangle]
pub unsafe extern "C" fn cuheap_image_root(
    image: *const cuheap_image,
    index: usize,
    copy: *mut *const c_void,
    bytes: *mut u64,
) -> cuheap_status {
    guard(|| {
        let image = &IMAGES.get(image)?.0;
        let root = image.root(index).ok_or_else(|| {
            invalid(format!(
                "the image has {} roots, and none with index {index}",
                image.root_count()
            ))
        })?;
        // SAFETY: the caller passes places for the results.
        unsafe { give_slice(root, copy, bytes) }
    })
}

/// Gives the device address of a block. They are numbered in address order.
#[no_mangle]
pub unsafe extern "C" fn cuheap_image_block(
    image: *const cuheap_image,
    index: u64,
    address: *mut *const c_void,
) -> cuheap_status {
    guard(|| {
        let image = &IMAGES.get(image)?.0;
        let block = image
            .get(index as usize)
            .ok_or_else(|| invalid(format!("the image has no block with index {index}")))?;
        // SAFETY: the caller passes a place for the result.
        unsafe { place(address, "address") }?.write(block.address.0 as _);
        Ok(())
    })
}

/// Follows a device pointer, as `cuheap_result_resolve` does.
#[no_mangle]
pub unsafe extern "C" fn cuheap_image_resolve(
    image: *const cuheap_image,
    address: *const c_void,
    copy: *mut *const c_void,
    bytes: *mut u64,
) -> cuheap_status {
    guard(|| {
        let (image, address) = (&IMAGES.get(image)?.0, on_device(address));
        let found = image.resolve(address).ok_or_else(|| points_nowhere(address, "image"))?;
        // SAFETY: the caller passes places for the results.
        unsafe { give_slice(found, copy, bytes) }
    })
}

/// Ignores null.
#[no_mangle]
pub extern "C" fn cuheap_image_close(image: *mut cuheap_image) -> cuheap_status {
    guard(|| IMAGES.remove(image))
}

//! Kernels that take their context down. A sanitizer rightly reports these.

use crate::common::Backend;
use crate::harness::{assert_error, Loaded, MIB};
use crate::LANGUAGE;
use cuheap::{DevicePtr, Error};

cases! {
    OwnProcess: [unchecked_new_on_a_full_heap_says_that_it_ran_out, a_lost_context_fails_every_call_and_drops_cleanly],
}

fn unchecked_new_on_a_full_heap_says_that_it_ran_out(backend: &Backend) {
    let it = Loaded::new(backend, &LANGUAGE, MIB);
    let column = it.stream.zeroed::<DevicePtr>(4096).unwrap();
    it.launch("unchecked_new", 16, 256, &[&column]);
    let error = assert_error(it.heap.drain(), &["context is lost", "ran out of memory"]);
    assert!(matches!(error, Error::ContextLost { code: 700, heap_ran_out: true, .. }));
}

fn a_lost_context_fails_every_call_and_drops_cleanly(backend: &Backend) {
    let it = Loaded::new(backend, &LANGUAGE, MIB);
    let column = it.stream.zeroed::<DevicePtr>(1).unwrap();
    it.launch("unchecked_new", 1, 1, &[&column]);
    let earlier = it.heap.snapshot().unwrap();
    it.launch("failing_assertion", 1, 1, &[&1_i32]);
    for result in [
        it.stream.synchronize(),
        it.heap.reset(),
        it.heap.drain().map(drop),
        column.to_vec().map(drop),
    ] {
        assert!(
            matches!(result, Err(Error::ContextLost { code: 710, heap_ran_out: false, .. })),
            "{result:?}"
        );
    }
    std::thread::spawn(move || drop((it, column))).join().unwrap();
    assert_eq!(earlier.get(0).unwrap().as_slice::<i32>().unwrap()[0], 7);
}

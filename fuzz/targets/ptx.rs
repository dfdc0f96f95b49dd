//! The PTX scanner, the rules of admission and the look-up of mangled names, on any bytes.
#![no_main]

use cuheap::parsers::{admit, resolve, Admitted};
use cuheap::Error;

/// At this length, anything quadratic runs into the fuzzer's time limit.
const STRETCHED_BYTES: usize = 2 << 20;
/// Stretching is slow, so one input in this many gets it.
const STRETCH_ONE_IN: usize = 4096;

libfuzzer_sys::fuzz_target!(|image: &[u8]| {
    // A symbol has no colon, and anything else is allowed here.
    let text = String::from_utf8_lossy(image);
    check_names(&text.split([' ', ':']).take(8).collect::<Vec<_>>());
    match admit(image) {
        Ok(admitted) => check_admitted(&admitted),
        Err(error) => assert!(matches!(error, Error::BadModule { .. }), "{error}"),
    }
    let hash = image.iter().fold(1_usize, |hash, &byte| hash.wrapping_mul(31) ^ usize::from(byte));
    if hash % STRETCH_ONE_IN == 0 {
        stretch(image, hash / STRETCH_ONE_IN);
    }
});

fn check_admitted(admitted: &Admitted) {
    let (end, text) = admitted.text.split_last().unwrap();
    assert!(*end == 0 && !text.contains(&0), "the driver would see other text than was checked");

    // What does not matter to the driver must not matter to the scanner.
    let crlf = text.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
    let dressed =
        ["\u{feff}/* .entry a { */ // .func malloc\n".as_bytes(), &crlf, b"\0\0"].concat();
    let same = admit(&dressed).unwrap();
    assert_eq!(same.declarations, admitted.declarations);
    assert_eq!(same.needs_binding, admitted.needs_binding);

    // Nothing that follows may hide a use of the heap.
    let after = |start: &[u8]| admit(&[start, text].concat());
    assert!(
        after(b".extern .func (.param .b64 r) malloc(.param .b64 n);\n").unwrap().needs_binding
    );
    assert!(after(b".entry k() { .extern .func free(.param .b64 p); }\n").unwrap().needs_binding);
    assert!(after(b".visible .func free(.param .b64 p) { ret; }\n").is_err());

    let kernels = admitted.declarations.kernels.iter().take(8);
    let symbols: Vec<_> = kernels.map(|kernel| kernel.name.as_str()).collect();
    check_names(&symbols);
}

/// Each symbol finds itself, and the names that an error suggests are ones that the module has.
fn check_names(symbols: &[&str]) {
    for &symbol in symbols {
        assert_eq!(symbols[resolve(symbol, symbols).unwrap()], symbol);
    }
    let Err(Error::UnknownName { candidates, .. }) = resolve("?", symbols) else { return };
    for name in candidates {
        match resolve(&name, symbols) {
            Ok(_) => {}
            Err(Error::UnknownName { candidates, .. }) => assert!(
                candidates.iter().any(|c| *c != candidates[0])
                    && candidates.iter().all(|c| symbols.contains(&c.as_str())),
                "`{name}` was suggested, and is neither found nor overloaded"
            ),
            Err(other) => panic!("{other}"),
        }
    }
}

/// Repeats the end of the input until it is long. Only the time matters.
fn stretch(image: &[u8], cut: usize) {
    let (start, end) = image.split_at(cut % image.len());
    let long = [start, &end.repeat(STRETCHED_BYTES / end.len())].concat();
    let symbol = String::from_utf8_lossy(&long);
    std::hint::black_box((admit(&long).is_ok(), resolve("a::b", &[&symbol]).is_ok()));
}

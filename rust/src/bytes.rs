//! BLAKE3 and base64.

use std::ffi::c_void;
use std::sync::LazyLock;

use blake3::Hasher;
use data_encoding::{Encoding, BASE64, BASE64_NOPAD};

use crate::{slice, Sink};

static EITHER_ALPHABET: LazyLock<Encoding> = LazyLock::new(|| {
    let mut rules = BASE64_NOPAD.specification();
    rules.check_trailing_bits = false;
    rules.ignore.push_str(" \t\n\x0c\r");
    rules.translate.from.push_str("-_");
    rules.translate.to.push_str("+/");
    rules.encoding().expect("the rules are valid")
});

/// # Safety
/// `bytes` points to `size` bytes, and `sink` accepts `target`.
#[no_mangle]
pub unsafe extern "C" fn reprise_base64_encode(bytes: *const u8, size: usize, sink: Sink, target: *mut c_void) {
    let text = BASE64.encode(slice(bytes, size));
    sink(target, text.as_ptr(), text.len());
}

/// # Safety
/// `text` points to `size` bytes, and `sink` accepts `target`.
#[no_mangle]
pub unsafe extern "C" fn reprise_base64_decode(text: *const u8, size: usize, sink: Sink, target: *mut c_void) -> bool {
    EITHER_ALPHABET.decode(slice(text, size)).map(|bytes| sink(target, bytes.as_ptr(), bytes.len())).is_ok()
}

#[no_mangle]
pub extern "C" fn reprise_blake3_new(original: Option<&Hasher>) -> Box<Hasher> {
    Box::new(original.cloned().unwrap_or_default())
}

/// # Safety
/// `bytes` points to `size` bytes.
#[no_mangle]
pub unsafe extern "C" fn reprise_blake3_add(hasher: &mut Hasher, bytes: *const u8, size: usize) {
    hasher.update(slice(bytes, size));
}

#[no_mangle]
pub extern "C" fn reprise_blake3_digest(hasher: &Hasher, digest: &mut [u8; blake3::OUT_LEN]) {
    *digest = hasher.finalize().into();
}

#[no_mangle]
pub extern "C" fn reprise_blake3_free(_hasher: Box<Hasher>) {}

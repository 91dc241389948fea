//! The C interface declared in `include/reprise_rust.h`, and llguidance's.

mod bytes;
mod jinja;
mod json;
mod python;
mod shortcuts;

use std::ffi::c_void;
use std::panic::{catch_unwind, AssertUnwindSafe};

use jinja::Jinja;
// Its own C interface goes into the same library.
pub use llguidance::ffi;

type Sink = unsafe extern "C" fn(target: *mut c_void, text: *const u8, size: usize);

/// An empty text from C++ may have a null pointer, which a slice must not.
unsafe fn slice<'a>(bytes: *const u8, size: usize) -> &'a [u8] {
    if size == 0 {
        &[]
    } else {
        std::slice::from_raw_parts(bytes, size)
    }
}

/// Runs `work` on the caller's bytes. A panic must not cross into C++, so it becomes an error.
unsafe fn with_bytes<T>(
    bytes: *const u8,
    size: usize,
    work: impl FnOnce(&[u8]) -> Result<T, String>,
) -> Result<T, String> {
    let bytes = slice(bytes, size);
    catch_unwind(AssertUnwindSafe(|| work(bytes))).unwrap_or_else(|_| Err("a library failed".into()))
}

/// # Safety
/// `source` points to `size` bytes, and `sink` accepts `target`.
#[no_mangle]
pub unsafe extern "C" fn reprise_jinja_compile(
    source: *const u8,
    size: usize,
    sink: Sink,
    target: *mut c_void,
) -> *mut Jinja {
    match with_bytes(source, size, |source| Jinja::compile(std::str::from_utf8(source).map_err(|e| e.to_string())?)) {
        Ok(jinja) => Box::into_raw(Box::new(jinja)),
        Err(reason) => {
            sink(target, reason.as_ptr(), reason.len());
            std::ptr::null_mut()
        }
    }
}

/// # Safety
/// `jinja` is a compiled template, `variables` points to `size` bytes, and `sink` accepts `target`.
#[no_mangle]
pub unsafe extern "C" fn reprise_jinja_render(
    jinja: *const Jinja,
    variables: *const u8,
    size: usize,
    sink: Sink,
    target: *mut c_void,
) -> bool {
    let result = with_bytes(variables, size, |variables| (*jinja).render(variables));
    let (Ok(text) | Err(text)) = &result;
    sink(target, text.as_ptr(), text.len());
    result.is_ok()
}

/// # Safety
/// `jinja` is a compiled template that is not used again.
#[no_mangle]
pub unsafe extern "C" fn reprise_jinja_free(jinja: *mut Jinja) {
    drop(Box::from_raw(jinja));
}

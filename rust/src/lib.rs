//! The C interface declared in `include/reprise_rust.h`, and llguidance's.

mod jinja;
mod python;

use std::ffi::c_void;
use std::panic::{catch_unwind, AssertUnwindSafe};

use jinja::Jinja;
// Its own C interface goes into the same library.
pub use llguidance::ffi;

type Sink = unsafe extern "C" fn(target: *mut c_void, text: *const u8, size: usize);

/// Runs `work` on the caller's text. A panic must not cross into C++, so it becomes an error.
unsafe fn with_text<T>(
    text: *const u8,
    size: usize,
    work: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, String> {
    let text = std::str::from_utf8(std::slice::from_raw_parts(text, size)).map_err(|e| e.to_string())?;
    catch_unwind(AssertUnwindSafe(|| work(text))).unwrap_or_else(|_| Err("the template engine failed".into()))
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
    match with_text(source, size, Jinja::compile) {
        Ok(jinja) => Box::into_raw(Box::new(jinja)),
        Err(reason) => {
            sink(target, reason.as_ptr(), reason.len());
            std::ptr::null_mut()
        }
    }
}

/// # Safety
/// `jinja` is a compiled template, `json` points to `size` bytes, and `sink` accepts `target`.
#[no_mangle]
pub unsafe extern "C" fn reprise_jinja_render(
    jinja: *const Jinja,
    json: *const u8,
    size: usize,
    sink: Sink,
    target: *mut c_void,
) -> bool {
    let result = with_text(json, size, |json| (*jinja).render(json));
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

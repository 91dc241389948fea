//! serde_json's reader, which hands each value to C++ as it comes.

use std::ffi::c_void;
use std::{fmt, ptr};

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::with_bytes;

/// The order is that of `RepriseJsonKind`.
#[repr(u8)]
pub enum Kind {
    Null,
    Boolean,
    Natural,
    Integer,
    Real,
    String,
    Array,
    Object,
}

type ValueSink = unsafe extern "C" fn(target: *mut c_void, kind: Kind, value: *const c_void, size: usize);

#[derive(Clone, Copy)]
struct Forward {
    sink: ValueSink,
    target: *mut c_void,
}

impl Forward {
    fn send<T, E>(self, kind: Kind, value: *const T, size: usize) -> Result<(), E> {
        // SAFETY: The caller of `reprise_json_read` has promised that the sink accepts the target.
        unsafe { (self.sink)(self.target, kind, value.cast(), size) };
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Forward {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Forward {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.send(Kind::Null, ptr::null::<u8>(), 0)
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.send(Kind::Boolean, &value, 0)
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.send(Kind::Natural, &value, 0)
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.send(Kind::Integer, &value, 0)
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.send(Kind::Real, &value, 0)
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.send(Kind::String, text.as_ptr(), text.len())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut size = 0;
        while items.next_element_seed(self)?.is_some() {
            size += 1;
        }
        self.send(Kind::Array, ptr::null::<u8>(), size)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let mut size = 0;
        while members.next_entry_seed(self, self)?.is_some() {
            size += 1;
        }
        self.send(Kind::Object, ptr::null::<u8>(), size)
    }
}

/// # Safety
/// `text` points to `size` bytes, and `sink` accepts `target`.
#[no_mangle]
pub unsafe extern "C" fn reprise_json_read(text: *const u8, size: usize, sink: ValueSink, target: *mut c_void) -> bool {
    let result = with_bytes(text, size, |text| {
        let mut reader = serde_json::Deserializer::from_slice(text);
        Forward { sink, target }.deserialize(&mut reader).and_then(|()| reader.end()).map_err(|e| e.to_string())
    });
    result.map_err(|reason| sink(target, Kind::String, reason.as_ptr().cast(), reason.len())).is_ok()
}

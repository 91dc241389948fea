//! minijinja with the settings and globals that transformers gives a chat template.

use std::fmt::Write;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, Value};
use rmpv::ValueRef;

use crate::{python, shortcuts};

const NAME: &str = "template";
/// Stops an endless loop within seconds, and suffices for thousands of messages.
const FUEL: u64 = 200_000_000;

pub struct Jinja(Environment<'static>);

impl Jinja {
    pub fn compile(source: &str) -> Result<Self, String> {
        let mut env = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
        env.set_syntax(syntax.map_err(|e| e.to_string())?);
        env.set_fuel(Some(FUEL));
        env.set_debug(false);
        env.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        env.set_formatter(|out, _, value| Ok(out.write_str(&python::str(value))?));
        env.add_filter("string", |value: &Value| python::str(value).into_owned());
        env.add_filter("indent", python::indent);
        env.add_filter("tojson", python::tojson);
        env.add_test("iterable", |v: &Value| v.kind() != ValueKind::None && v.try_iter().is_ok());
        env.add_function("raise_exception", |message: String| -> Result<Value, Error> {
            Err(Error::new(ErrorKind::InvalidOperation, message))
        });
        env.add_function("strftime_now", |format: &str| -> Result<String, Error> {
            let mut text = String::new();
            write!(text, "{}", chrono::Local::now().format(format))?;
            Ok(text)
        });
        // jinja2 reads every kind of line end as "\n".
        let source = without_generation_tags(&source.replace("\r\n", "\n").replace('\r', "\n"));
        env.add_template_owned(NAME, shortcuts::apply(source)).map_err(|e| e.to_string())?;
        Ok(Self(env))
    }

    pub fn render(&self, mut variables: &[u8]) -> Result<String, String> {
        let variables = rmpv::decode::read_value_ref(&mut variables).map_err(|e| e.to_string())?;
        let template = self.0.get_template(NAME).map_err(|e| e.to_string())?;
        template.render(convert(&variables)).map_err(|e| e.to_string())
    }
}

/// Text that is not UTF-8, such as a reply cut off inside a character, gets U+FFFD.
fn convert(value: &ValueRef) -> Value {
    match value {
        ValueRef::Boolean(flag) => (*flag).into(),
        ValueRef::Integer(number) => number.as_i64().map_or_else(|| number.as_u64().into(), Value::from),
        ValueRef::F32(number) => f64::from(*number).into(),
        ValueRef::F64(number) => (*number).into(),
        ValueRef::String(text) => {
            text.into_str().map_or_else(|| String::from_utf8_lossy(text.as_bytes()).into(), Value::from)
        }
        ValueRef::Array(items) => items.iter().map(convert).collect(),
        ValueRef::Map(pairs) => Value::from_pairs(pairs.iter().map(|(key, item)| (convert(key), convert(item)))),
        ValueRef::Nil | ValueRef::Binary(_) | ValueRef::Ext(..) => ().into(),
    }
}

/// `{% generation %}` only marks text for training. As `if true` it keeps its effect on white space.
fn without_generation_tags(source: &str) -> String {
    let rewrite = |part: &str| {
        let tag = part.split_once("%}").map_or("", |(tag, _)| tag);
        match tag.trim_matches(|c: char| c == '-' || c == '+' || c.is_whitespace()) {
            "generation" => part.replacen("generation", "if true", 1),
            "endgeneration" => part.replacen("endgeneration", "endif", 1),
            _ => part.to_owned(),
        }
    };
    source.split("{%").map(rewrite).collect::<Vec<_>>().join("{%")
}

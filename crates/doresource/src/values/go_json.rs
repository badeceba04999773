//! JSON as Go writes it, so that hashes and rendered text equal doplane's.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Serializer, Value, ser::Formatter};

/// Compact JSON with sorted keys, HTML-safe strings and Go's number format.
pub fn to_string(value: &Value) -> String {
    let mut bytes = Vec::new();
    // Writing a `Value` to memory cannot fail.
    let _ = value.serialize(&mut Serializer::with_formatter(&mut bytes, Go));
    String::from_utf8_lossy(&bytes).into_owned()
}

struct Go;

impl Formatter for Go {
    fn write_f64<W: Write + ?Sized>(&mut self, out: &mut W, number: f64) -> io::Result<()> {
        match number.abs() {
            1e21.. => out.write_all(format!("{number:e}").replace('e', "e+").as_bytes()),
            0.0 | 1e-6.. => write!(out, "{number}"),
            _ => write!(out, "{number:e}"),
        }
    }

    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        text.chars().try_for_each(|character| match character {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                write!(out, "\\u{:04x}", u32::from(character))
            }
            _ => write!(out, "{character}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn strings_and_numbers_are_spelled_as_go_spells_them() {
        let value = json!({"b": "<a&b>\u{2028}é\n", "a": [1, 2.0, 0.5, 1e21, 1e-7, null]});
        let go = r#"{"a":[1,2,0.5,1e+21,1e-7,null],"b":"\u003ca\u0026b\u003e\u2028é\n"}"#;
        assert_eq!(super::to_string(&value), go);
    }
}

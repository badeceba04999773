//! `"…".format([…])`.

use super::Pattern::{Dyn, List, Str};
use super::conversions::go_exponent;
use super::{Answer, Function, method};
use crate::limits::with_stack;
use crate::meter::{Fault, Meter, Outcome};
use crate::value::{Value, time};

const DEFAULT_PRECISION: usize = 6;

/// cel-go's bound.
const LARGEST_PRECISION: usize = 100;

pub(super) const FUNCTIONS: &[Function] = &[method("format", &[(&[Str, List(&Dyn)], Str)], format)];

fn format<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let [Value::String(template), Value::List(values)] = arguments else {
        return Err(Fault::NoOverload);
    };
    let mut values = values.iter(meter);
    let mut out = Output { meter, text: String::new() };
    let mut rest = &**template;
    while let Some((literal, clause)) = rest.split_once('%') {
        out.push(literal)?;
        if let Some(tail) = clause.strip_prefix('%') {
            out.push("%")?;
            rest = tail;
            continue;
        }
        let (precision, tail) = precision(clause)?;
        let mut characters = tail.chars();
        let verb = characters.next().ok_or(Fault::Invalid("the format ends inside a clause"))?;
        let value = values
            .next()
            .ok_or(Fault::Invalid("the format has more clauses than there are values"))??;
        if verb == 's' {
            out.display(&value)?;
        } else {
            out.push(&convert(verb, precision, &value)?)?;
        }
        rest = characters.as_str();
    }
    out.push(rest)?;
    Ok(Value::prepaid(&out.text))
}

fn precision(clause: &str) -> Outcome<(usize, &str)> {
    let Some(rest) = clause.strip_prefix('.') else { return Ok((DEFAULT_PRECISION, clause)) };
    let (digits, tail) =
        rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    let precision = digits.parse().ok().filter(|precision| *precision <= LARGEST_PRECISION);
    Ok((precision.ok_or(Fault::Invalid("a precision must be a number up to 100"))?, tail))
}

fn convert(verb: char, precision: usize, value: &Value<'_>) -> Outcome<String> {
    let number =
        || value.as_double().ok_or_else(|| value.is_not("a number for `%d`, `%f` or `%e`"));
    let whole = value.as_whole().filter(|_| !matches!(value, Value::Double(_)));
    let signed = |digits: fn(u128) -> String| {
        let whole = whole.ok_or_else(|| value.is_not("an integer for `%b`, `%o` or `%x`"))?;
        Ok(format!("{}{}", if whole < 0 { "-" } else { "" }, digits(whole.unsigned_abs())))
    };
    match (verb, value) {
        ('d' | 'f' | 'e', Value::Double(number)) if verb == 'd' || !number.is_finite() => {
            Ok(decimal(*number))
        }
        ('d', _) => number().map(|_| whole.unwrap_or_default().to_string()),
        ('f', _) => Ok(format!("{:.precision$}", number()?)),
        ('e', _) => Ok(go_exponent(&format!("{:.precision$e}", number()?))),
        ('b', Value::Bool(bit)) => Ok(u8::from(*bit).to_string()),
        ('b', _) => signed(|n| format!("{n:b}")),
        ('o', _) => signed(|n| format!("{n:o}")),
        ('x', Value::String(text)) => Ok(hex::encode(&**text)),
        ('x', Value::Bytes(bytes)) => Ok(hex::encode(bytes)),
        ('x', _) => signed(|n| format!("{n:x}")),
        ('X', _) => convert('x', precision, value).map(|digits| digits.to_ascii_uppercase()),
        _ => Err(Fault::Invalid("a clause must be one of `%s %d %f %e %b %o %x %X`")),
    }
}

fn decimal(number: f64) -> String {
    number.to_string().replace("inf", "Infinity")
}

struct Output<'m> {
    meter: &'m Meter,
    text: String,
}

impl Output<'_> {
    fn push(&mut self, text: &str) -> Outcome<()> {
        self.meter.charge(1)?;
        self.meter.allocate(text.len())?;
        self.text.push_str(text);
        Ok(())
    }

    /// The `%s` clause.
    fn display(&mut self, value: &Value<'_>) -> Outcome<()> {
        let meter = self.meter;
        match value {
            Value::Null => self.push("null"),
            Value::Bool(value) => self.push(&value.to_string()),
            Value::Int(_) | Value::Uint(_) | Value::Double(_) => {
                self.push(&convert('d', 0, value)?)
            }
            Value::String(text) => self.push(text),
            Value::Bytes(bytes) => self.push(&String::from_utf8_lossy(bytes)),
            Value::Timestamp(time) => self.push(&time.in_utc().to_string()),
            Value::Duration(nanoseconds) => self.push(&time::duration_in_seconds(*nanoseconds)),
            Value::Type(name) => self.push(name),
            Value::List(list) => with_stack(|| {
                self.push("[")?;
                for (index, item) in list.iter(meter).enumerate() {
                    self.push(if index == 0 { "" } else { ", " })?;
                    self.display(&item?)?;
                }
                self.push("]")
            }),
            Value::Map(map) => with_stack(|| {
                let mut entries = Vec::new();
                for (key, item) in map.entries(meter)? {
                    let mut label = Output { meter, text: String::new() };
                    label.display(key.value())?;
                    entries.push((label.text, item));
                }
                entries.sort_by(|a, b| a.0.cmp(&b.0));
                self.push("{")?;
                for (index, (label, item)) in entries.iter().enumerate() {
                    self.push(&format!("{}{label}: ", if index == 0 { "" } else { ", " }))?;
                    self.display(item)?;
                }
                self.push("}")
            }),
            other => Err(other.is_not("a value that `%s` can show")),
        }
    }
}

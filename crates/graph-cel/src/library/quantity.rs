//! The Kubernetes quantity library.

use std::cmp::Ordering;

use super::Pattern::{Bool, Double, Int, Named, Str};
use super::{Answer, Function, Pattern, Signature, global, method, only, text};
use crate::meter::{Fault, Meter, Outcome};
use crate::value::{Opaque, Value};

const QUANTITY: Pattern = Named("Quantity");
const SUM: &[Signature] = &[(&[QUANTITY, QUANTITY], QUANTITY), (&[QUANTITY, Int], QUANTITY)];
const TEST: &[Signature] = &[(&[QUANTITY, QUANTITY], Bool)];

/// Quantities are rounded up to this power of ten.
const NANO: i32 = -9;

pub(super) const FUNCTIONS: &[Function] = &[
    global("isQuantity", &[(&[Str], Bool)], |_, arguments| {
        Ok(Value::Bool(Quantity::parse(text(arguments)?).is_some()))
    }),
    global("quantity", &[(&[Str], QUANTITY)], |_, arguments| {
        let parsed = Quantity::parse(text(arguments)?)
            .ok_or(Fault::Invalid("the string is not a quantity such as `500Mi`"))?;
        Ok(Value::opaque(Opaque::Quantity(parsed)))
    }),
    // Kubernetes documents a method but registers a function.
    global("sign", &[(&[QUANTITY], Int)], sign),
    method("sign", &[(&[QUANTITY], Int)], sign),
    method("isInteger", &[(&[QUANTITY], Bool)], |_, arguments| {
        let quantity = quantity(only(arguments)?)?;
        Ok(Value::Bool(
            quantity.is_compact && quantity.exponent >= 0 && quantity.to_int().is_some(),
        ))
    }),
    method("asInteger", &[(&[QUANTITY], Int)], |_, arguments| {
        quantity(only(arguments)?)?
            .to_int()
            .map(Value::Int)
            .ok_or(Fault::Invalid("the quantity is not an int"))
    }),
    method("asApproximateFloat", &[(&[QUANTITY], Double)], |_, arguments| {
        Ok(Value::Double(quantity(only(arguments)?)?.to_double()))
    }),
    method("add", SUM, |_, arguments| add(arguments, 1)),
    method("sub", SUM, |_, arguments| add(arguments, -1)),
    method("compareTo", &[(&[QUANTITY, QUANTITY], Int)], |_, arguments| {
        Ok(Value::Int(compare(arguments)? as i64))
    }),
    method("isLessThan", TEST, |_, arguments| Ok(Value::Bool(compare(arguments)?.is_lt()))),
    method("isGreaterThan", TEST, |_, arguments| Ok(Value::Bool(compare(arguments)?.is_gt()))),
];

/// `digits` times ten to the `exponent`.
#[derive(Clone, Copy)]
pub(crate) struct Quantity {
    digits: i128,
    exponent: i32,
    /// Whether Kubernetes would hold it in 64 bits, without which its `isInteger` says no.
    is_compact: bool,
}

impl Quantity {
    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) = unsigned.split_at(
            unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()),
        );
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let written: i128 = format!("0{whole}{fraction}").parse().ok()?;
        let length = whole.trim_start_matches('0').len().max(1) + fraction.len();
        let places = i32::try_from(fraction.len()).ok()?;
        let unsigned =
            match ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|known| *known == suffix) {
                Some(index) => {
                    let digits = written.saturating_mul(1 << (10 * (index + 1)));
                    let scaled = Self {
                        digits,
                        exponent: -places,
                        is_compact: places == 0 && length + 3 * (index + 1) <= 14,
                    };
                    let largest = Self { digits: i64::MAX.into(), exponent: 0, is_compact: false };
                    if scaled.compare(&largest).is_gt() { largest } else { scaled }
                }
                None => Self {
                    digits: written,
                    exponent: decimal_exponent(suffix)?.checked_sub(places)?,
                    is_compact: length <= 18,
                },
            };
        let rounded = unsigned.rounded();
        // Kubernetes reads a missing number, as in `Mi`, as zero, but only in its compact form.
        if text.is_empty() || (whole.is_empty() && fraction.is_empty() && !rounded.is_compact) {
            return None;
        }
        Some(Self {
            digits: if text.starts_with('-') { -rounded.digits } else { rounded.digits },
            ..rounded
        })
    }

    /// Rounds a quantity that is not negative up to whole billionths.
    fn rounded(self) -> Self {
        if self.exponent >= NANO {
            return self;
        }
        let divisor = 10_i128.checked_pow(NANO.abs_diff(self.exponent)).unwrap_or(i128::MAX);
        Self {
            digits: self.digits / divisor + i128::from(self.digits % divisor != 0),
            exponent: NANO,
            is_compact: false,
        }
    }

    /// The digits for an exponent no larger than the quantity's own.
    fn digits_at(self, exponent: i32) -> Option<i128> {
        if self.digits == 0 {
            Some(0)
        } else {
            self.digits.checked_mul(10_i128.checked_pow(self.exponent.abs_diff(exponent))?)
        }
    }

    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        let exponent = self.exponent.min(other.exponent);
        match (self.digits_at(exponent), other.digits_at(exponent)) {
            (Some(a), Some(b)) => a.cmp(&b),
            // The one that overflows is further from zero.
            (None, _) => self.digits.cmp(&0),
            (_, None) => 0.cmp(&other.digits),
        }
    }

    fn to_int(self) -> Option<i64> {
        if self.exponent >= 0 {
            return self.digits_at(0)?.try_into().ok();
        }
        let one = 10_i128.checked_pow(self.exponent.unsigned_abs())?;
        (self.digits % one == 0).then(|| (self.digits / one).try_into().ok())?
    }

    /// Multiplies as Kubernetes does, so that the last digit agrees.
    #[expect(clippy::cast_precision_loss, reason = "the result is approximate by name")]
    fn to_double(self) -> f64 {
        let in_billionths =
            self.digits_at(NANO).filter(|_| !self.is_compact).map(|digits| (digits, NANO));
        let (digits, exponent) = in_billionths.unwrap_or((self.digits, self.exponent));
        let power: f64 = format!("1e{}", exponent.unsigned_abs()).parse().unwrap_or(f64::INFINITY);
        digits as f64 * if exponent < 0 { 1.0 / power } else { power }
    }
}

fn decimal_exponent(suffix: &str) -> Option<i32> {
    match ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]
        .iter()
        .position(|known| *known == suffix)
    {
        Some(index) => Some(NANO + 3 * i32::try_from(index).ok()?),
        None => suffix.strip_prefix(['e', 'E'])?.parse().ok(),
    }
}

fn quantity(value: &Value<'_>) -> Outcome<Quantity> {
    if let Some(Opaque::Quantity(quantity)) = value.as_opaque() {
        Ok(*quantity)
    } else {
        Err(Fault::NoOverload)
    }
}

fn sign<'a>(_: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    Ok(Value::Int(quantity(only(arguments)?)?.digits.cmp(&0) as i64))
}

fn compare(arguments: &[Value<'_>]) -> Outcome<Ordering> {
    let [a, b] = arguments else { return Err(Fault::NoOverload) };
    Ok(quantity(a)?.compare(&quantity(b)?))
}

fn add<'a>(arguments: &[Value<'a>], sign: i128) -> Answer<'a> {
    let (a, b) = match arguments {
        [a, Value::Int(b)] => {
            (quantity(a)?, Quantity { digits: (*b).into(), exponent: 0, is_compact: true })
        }
        [a, b] => (quantity(a)?, quantity(b)?),
        _ => return Err(Fault::NoOverload),
    };
    let exponent = [a, b]
        .iter()
        .filter(|term| term.digits != 0)
        .map(|term| term.exponent)
        .min()
        .unwrap_or(a.exponent);
    let terms = a.digits_at(exponent).zip(b.digits_at(exponent));
    let digits = terms.and_then(|(a, b)| a.checked_add(b.checked_mul(sign)?));
    let digits = digits.ok_or(Fault::Invalid("the sum has more than 38 digits"))?;
    let is_compact = a.is_compact && b.is_compact && i64::try_from(digits).is_ok();
    Ok(Value::opaque(Opaque::Quantity(Quantity { digits, exponent, is_compact })))
}

//! Run-time values. They borrow from the expression and its variables wherever they can.

mod compare;
pub(crate) mod export;
mod list;
mod map;
mod store;
pub(crate) mod time;
mod view;

use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

pub(crate) use compare::{contains, equal, order, position, same_keys};
pub(crate) use list::{List, StoredList};
pub(crate) use map::{Entries, Key, Map};
pub(crate) use store::Store;
pub(crate) use time::Time;

use crate::Condition;
use crate::library::{Cidr, Quantity, Url};
use crate::meter::{Fault, Meter, Outcome};

#[derive(Clone)]
pub(crate) enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Text<'a>),
    Bytes(Arc<[u8]>),
    Timestamp(Time),
    /// Nanoseconds.
    Duration(i64),
    List(List<'a>),
    Map(Map<'a>),
    Optional(Option<Rc<Value<'a>>>),
    Opaque(Arc<Opaque>),
    Type(&'static str),
    Omit,
}

/// The values of library types.
pub(crate) enum Opaque {
    Url(Url),
    Quantity(Quantity),
    Ip(std::net::IpAddr),
    Cidr(Cidr),
    Semver(semver::Version),
    Condition(Condition),
}

#[derive(Clone)]
pub(crate) enum Text<'a> {
    Borrowed(&'a str),
    Shared(Rc<str>),
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Shared(text) => text,
        }
    }
}

impl<'a> Value<'a> {
    pub(crate) fn borrowed(text: &'a str) -> Self {
        Self::String(Text::Borrowed(text))
    }

    pub(crate) fn string(meter: &Meter, text: &str) -> Outcome<Self> {
        meter.allocate(text.len())?;
        Ok(Self::prepaid(text))
    }

    /// A string whose memory the caller has paid for.
    pub(crate) fn prepaid(text: &str) -> Self {
        Self::String(Text::Shared(text.into()))
    }

    pub(crate) fn bytes(meter: &Meter, bytes: &[u8]) -> Outcome<Self> {
        meter.allocate(bytes.len())?;
        Ok(Self::Bytes(bytes.into()))
    }

    pub(crate) fn optional(content: Option<Self>) -> Self {
        Self::Optional(content.map(Rc::new))
    }

    pub(crate) fn opaque(value: Opaque) -> Self {
        Self::Opaque(Arc::new(value))
    }

    /// A size or an index.
    pub(crate) fn count(count: usize) -> Self {
        Self::Int(i64::try_from(count).unwrap_or(i64::MAX))
    }

    /// The value inside any optionals; `None` if one is empty.
    pub(crate) fn present(&self) -> Option<&Self> {
        match self {
            Self::Optional(content) => content.as_ref()?.present(),
            other => Some(other),
        }
    }

    pub(crate) fn as_opaque(&self) -> Option<&Opaque> {
        if let Self::Opaque(opaque) = self { Some(opaque) } else { None }
    }

    pub(crate) fn as_bool(&self) -> Outcome<bool> {
        if let Self::Bool(value) = self { Ok(*value) } else { Err(self.is_not("bool")) }
    }

    pub(crate) fn as_optional(&self) -> Outcome<Option<Self>> {
        if let Self::Optional(content) = self {
            Ok(content.as_deref().cloned())
        } else {
            Err(self.is_not("an optional"))
        }
    }

    /// The value of a number that is whole.
    pub(crate) fn as_whole(&self) -> Option<i128> {
        match *self {
            Self::Int(value) => Some(value.into()),
            Self::Uint(value) => Some(value.into()),
            #[expect(
                clippy::cast_possible_truncation,
                reason = "it is whole, and saturates far outside any int"
            )]
            Self::Double(value) if value.fract() == 0.0 => Some(value as i128),
            _ => None,
        }
    }

    #[expect(clippy::cast_precision_loss, reason = "CEL converts to the nearest double")]
    pub(crate) fn as_double(&self) -> Option<f64> {
        match *self {
            Self::Int(value) => Some(value as f64),
            Self::Uint(value) => Some(value as f64),
            Self::Double(value) => Some(value),
            _ => None,
        }
    }

    pub(crate) fn is_not(&self, expected: &'static str) -> Fault {
        Fault::Type { expected, found: self.type_name() }
    }

    /// The bytes that a function may have to read in a scalar argument.
    pub(crate) fn text_length(&self) -> usize {
        match self {
            Self::String(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Opaque(opaque) => match &**opaque {
                Opaque::Url(url) => url.length(),
                Opaque::Semver(version) => version.pre.len(),
                Opaque::Condition(condition) => {
                    condition.fields().iter().map(|field| field.len()).sum()
                }
                _ => 0,
            },
            _ => 0,
        }
    }

    /// Levels of built containers. Views count as none, since dropping them does not recurse.
    pub(crate) fn depth(&self) -> usize {
        match self {
            Self::List(list) => list.depth(),
            Self::Map(map) => map.depth(),
            Self::Optional(Some(content)) => content.depth() + 1,
            _ => 0,
        }
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Optional(_) => "optional_type",
            Self::Type(_) => "type",
            Self::Omit => "kro.omit",
            Self::Opaque(opaque) => match **opaque {
                Opaque::Url(_) => "kubernetes.URL",
                Opaque::Quantity(_) => "kubernetes.Quantity",
                Opaque::Ip(_) => "net.IP",
                Opaque::Cidr(_) => "net.CIDR",
                Opaque::Semver(_) => "kubernetes.Semver",
                Opaque::Condition(_) => "kro.run.Condition",
            },
        }
    }
}

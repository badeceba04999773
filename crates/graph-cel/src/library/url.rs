//! The Kubernetes URL library.
//!
//! It splits a URL as Go does and normalises nothing, where the `url` crate would drop default
//! ports, change the case of hosts and resolve dot segments.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::Pattern::{Bool, List, Map, Named, Str};
use super::{Answer, Function, Pattern, Signature, global, method, only, text};
use crate::meter::{Fault, Meter, Outcome};
use crate::value::{Key, Opaque, Value};

const URL: Pattern = Named("URL");
const PART: &[Signature] = &[(&[URL], Str)];

pub(super) const FUNCTIONS: &[Function] = &[
    global("isURL", &[(&[Str], Bool)], |_, arguments| {
        Ok(Value::Bool(Url::parse(text(arguments)?).is_some()))
    }),
    global("url", &[(&[Str], URL)], |meter, arguments| {
        let url = Url::parse(text(arguments)?)
            .ok_or(Fault::Invalid("the string is not an absolute URL or path"))?;
        meter.allocate(size_of::<Url>() + url.length())?;
        Ok(Value::opaque(Opaque::Url(url)))
    }),
    method("getScheme", PART, |meter, arguments| Value::string(meter, &url(arguments)?.scheme)),
    method("getHost", PART, |meter, arguments| Value::string(meter, &url(arguments)?.host)),
    method("getHostname", PART, |meter, arguments| {
        Value::string(meter, split_port(&url(arguments)?.host).0)
    }),
    method("getPort", PART, |meter, arguments| {
        Value::string(meter, split_port(&url(arguments)?.host).1)
    }),
    method("getEscapedPath", PART, |meter, arguments| {
        Value::string(meter, &escape_path(&url(arguments)?.path))
    }),
    method("getQuery", &[(&[URL], Map(&Str, &List(&Str)))], query),
];

#[derive(Default, PartialEq, Eq)]
pub(crate) struct Url {
    scheme: String,
    host: String,
    path: String,
    query: String,
    /// The whole text after the scheme, which tells apart URLs that differ in other parts.
    rest: String,
}

impl Url {
    fn parse(text: &str) -> Option<Self> {
        let is_scheme = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
        };
        let (scheme, rest) =
            text.split_once(':').filter(|(name, _)| is_scheme(name)).unwrap_or(("", text));
        if text.contains(|c: char| c.is_ascii_control())
            || (scheme.is_empty() && !rest.starts_with('/'))
        {
            return None;
        }
        let located = rest.split_once('#').map_or(rest, |(located, _)| located);
        let (hierarchy, query) = located.split_once('?').unwrap_or((located, ""));
        let (authority, path) = match hierarchy.strip_prefix("//") {
            Some(tail) => tail.split_at(tail.find('/').unwrap_or(tail.len())),
            None => ("", if hierarchy.starts_with('/') { hierarchy } else { "" }),
        };
        let host = authority.rsplit_once('@').map_or(authority, |(_, host)| host);
        let valid = split_port(host).1.bytes().all(|byte| byte.is_ascii_digit())
            && host.starts_with('[') == host.contains(']')
            && !authority.contains([' ', '\\', '^', '`', '{', '|', '}'])
            && decode(path).is_some();
        valid.then(|| Self {
            scheme: scheme.to_ascii_lowercase(),
            host: host.to_owned(),
            path: path.to_owned(),
            query: query.to_owned(),
            rest: rest.to_owned(),
        })
    }

    pub(crate) fn length(&self) -> usize {
        self.scheme.len() + 2 * self.rest.len()
    }
}

fn url<'v>(arguments: &'v [Value<'_>]) -> Outcome<&'v Url> {
    if let Some(Opaque::Url(url)) = only(arguments)?.as_opaque() {
        Ok(url)
    } else {
        Err(Fault::NoOverload)
    }
}

fn split_port(host: &str) -> (&str, &str) {
    let (name, port) =
        host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((host, ""));
    (name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name), port)
}

fn decode(text: &str) -> Option<Vec<u8>> {
    let mut parts = text.split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        bytes.extend(hex::decode(digits).ok()?);
        bytes.extend(rest.bytes());
    }
    Some(bytes)
}

/// The path as written if that is a valid encoding, and otherwise encoded afresh.
fn escape_path(path: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.~$&+,/:;=@".contains(&byte);
    if path.bytes().all(|byte| is_plain(byte) || b"!'()*[]%".contains(&byte)) {
        return path.to_owned();
    }
    let mut escaped = String::new();
    for byte in decode(path).unwrap_or_default() {
        if is_plain(byte) {
            escaped.push(byte.into());
        } else {
            _ = write!(escaped, "%{byte:02X}");
        }
    }
    escaped
}

/// Like Go, this skips the pairs that it cannot read.
fn query<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let unescape =
        |part: &str| Some(String::from_utf8_lossy(&decode(&part.replace('+', " "))?).into_owned());
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for pair in
        url(arguments)?.query.split('&').filter(|pair| !pair.is_empty() && !pair.contains(';'))
    {
        meter.allocate_elements(2)?;
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        if let Some((name, value)) = unescape(name).zip(unescape(value)) {
            values
                .entry(Key::new(meter, Value::string(meter, &name)?)?)
                .or_default()
                .push(Value::string(meter, &value)?);
        }
    }
    let entries = values.into_iter().map(|(name, values)| Ok((name, Value::list(meter, values)?)));
    Value::map(meter, entries.collect::<Outcome<_>>()?)
}

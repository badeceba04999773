//! The Kubernetes URL library.
//!
//! It splits a URL as Go does and normalises nothing, where the `url` crate would drop default
//! ports, change the case of hosts and resolve dot segments.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::Ipv6Addr;

use super::Pattern::{Bool, List, Map, Named, Str};
use super::{Answer, Function, Pattern, Signature, global, method, only, text};
use crate::meter::{Fault, Meter, Outcome};
use crate::value::{Key, Opaque, Value};

const URL: Pattern = Named("URL");
const PART: &[Signature] = &[(&[URL], Str)];

pub(super) const FUNCTIONS: &[Function] = &[
    global("isURL", &[(&[Str], Bool)], |_, arguments| {
        Ok(Value::Bool(Url::split(text(arguments)?, false).is_some()))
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
    method("getEscapedPath", PART, |meter, arguments| Value::string(meter, &url(arguments)?.path)),
    method("getQuery", &[(&[URL], Map(&Str, &List(&Str)))], query),
];

#[derive(Default, PartialEq, Eq)]
pub(crate) struct Url {
    scheme: String,
    user: String,
    host: String,
    /// Escaped.
    path: String,
    /// What follows a scheme that has no slash after it, as in `mailto:`.
    opaque: String,
    query: String,
    fragment: Vec<u8>,
}

impl Url {
    /// Kubernetes first checks the text as the target of a request, and then reads it as a link.
    fn parse(text: &str) -> Option<Self> {
        Self::split(text, false)?;
        let (located, fragment) = text.split_once('#').unwrap_or((text, ""));
        Some(Self { fragment: decode(fragment)?, ..Self::split(located, true)? })
    }

    /// `#` is ordinary text here. Only a link can have a host without a scheme.
    fn split(text: &str, is_link: bool) -> Option<Self> {
        if text == "*" {
            return Some(Self { path: text.to_owned(), ..Self::default() });
        }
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
        let (hierarchy, query) = rest.split_once('?').unwrap_or((rest, ""));
        let may_have_host = !scheme.is_empty() || (is_link && !hierarchy.starts_with("///"));
        let (authority, path, opaque) = match hierarchy.strip_prefix("//") {
            Some(tail) if may_have_host => {
                let (authority, path) = tail.split_at(tail.find('/').unwrap_or(tail.len()));
                (authority, path, "")
            }
            _ if hierarchy.starts_with('/') => ("", hierarchy, ""),
            _ => ("", "", hierarchy),
        };
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let scheme = scheme.to_ascii_lowercase();
        let valid = user.chars().all(|c| is_authority_character(c) || c == '@')
            && is_host(host, matches!(&*scheme, "http" | "https"))
            && decode(user).is_some()
            && decode(path).is_some();
        valid.then_some(Self {
            scheme,
            user: user.to_owned(),
            host: String::from_utf8_lossy(&decode(host)?).into_owned(),
            path: escape_path(path),
            opaque: opaque.to_owned(),
            query: query.to_owned(),
            fragment: Vec::new(),
        })
    }

    pub(crate) fn length(&self) -> usize {
        let parts = [&self.scheme, &self.user, &self.host, &self.path, &self.opaque, &self.query];
        parts.into_iter().map(String::len).sum::<usize>() + self.fragment.len()
    }
}

fn is_authority_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-._~!$&'()*+,;=:%".contains(c)
}

/// Databases list several hosts, each with its port. The web's schemes cannot.
fn is_host(host: &str, is_web: bool) -> bool {
    let is_name = |name: &str| {
        name.chars().all(|c| !c.is_ascii() || is_authority_character(c) || "<>\"]".contains(c))
    };
    let is_port = |port: &str| port.bytes().all(|byte| byte.is_ascii_digit());
    if let Some((literal, rest)) = host.strip_prefix('[').and_then(|host| host.rsplit_once(']')) {
        let (address, zone) = literal.split_once("%25").unwrap_or((literal, "none"));
        return address.parse::<Ipv6Addr>().is_ok()
            && !zone.is_empty()
            && is_name(zone)
            && (rest.is_empty() || rest.strip_prefix(':').is_some_and(is_port));
    }
    let parts = if is_web { host.split_once(':') } else { host.rsplit_once(':') };
    let (name, port) = parts.unwrap_or((host, ""));
    // Of ASCII, only the percent sign itself may be escaped.
    let is_needed = |escape: &str| escape.starts_with("25") || escape >= "8";
    is_name(name) && is_port(port) && name.split('%').skip(1).all(is_needed)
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

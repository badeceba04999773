//! The Kubernetes IP and CIDR libraries.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use super::Pattern::{Bool, Int, Named, Str};
use super::{Answer, Function, Pattern, Signature, global, method, only, text};
use crate::meter::{Fault, Outcome};
use crate::value::{Opaque, Value};

pub(crate) type Cidr = IpNet;

const IP: Pattern = Named("IP");
const CIDR: Pattern = Named("CIDR");
const TEST: &[Signature] = &[(&[IP], Bool)];

pub(super) const FUNCTIONS: &[Function] = &[
    global("ip", &[(&[Str], IP)], |_, arguments| {
        Ok(Value::opaque(Opaque::Ip(parse_ip(text(arguments)?)?)))
    }),
    global("isIP", &[(&[Str], Bool)], |_, arguments| {
        Ok(Value::Bool(parse_ip(text(arguments)?).is_ok()))
    }),
    global("ip.isCanonical", &[(&[Str], Bool)], |_, arguments| {
        let written = text(arguments)?;
        Ok(Value::Bool(parse_ip(written)?.to_string() == written))
    }),
    method("family", &[(&[IP], Int)], |_, arguments| {
        Ok(Value::Int(if ip(only(arguments)?)?.is_ipv4() { 4 } else { 6 }))
    }),
    method("isUnspecified", TEST, |_, arguments| {
        test(arguments, |address| address.is_unspecified())
    }),
    method("isLoopback", TEST, |_, arguments| test(arguments, |address| address.is_loopback())),
    method("isLinkLocalUnicast", TEST, |_, arguments| test(arguments, is_link_local_unicast)),
    method("isLinkLocalMulticast", TEST, |_, arguments| {
        test(arguments, |address| match address {
            IpAddr::V4(address) => matches!(address.octets(), [224, 0, 0, _]),
            IpAddr::V6(address) => address.segments()[0] & 0xff0f == 0xff02,
        })
    }),
    method("isGlobalUnicast", TEST, |_, arguments| {
        test(arguments, |address| {
            let is_special =
                address.is_unspecified() || address.is_loopback() || address.is_multicast();
            !is_special && !is_link_local_unicast(address) && address != Ipv4Addr::BROADCAST
        })
    }),
    global("cidr", &[(&[Str], CIDR)], |_, arguments| {
        Ok(Value::opaque(Opaque::Cidr(parse_cidr(text(arguments)?)?)))
    }),
    global("isCIDR", &[(&[Str], Bool)], |_, arguments| {
        Ok(Value::Bool(parse_cidr(text(arguments)?).is_ok()))
    }),
    method("ip", &[(&[CIDR], IP)], |_, arguments| {
        Ok(Value::opaque(Opaque::Ip(cidr(only(arguments)?)?.addr())))
    }),
    method("masked", &[(&[CIDR], CIDR)], |_, arguments| {
        Ok(Value::opaque(Opaque::Cidr(cidr(only(arguments)?)?.trunc())))
    }),
    method("prefixLength", &[(&[CIDR], Int)], |_, arguments| {
        Ok(Value::Int(cidr(only(arguments)?)?.prefix_len().into()))
    }),
    method("containsIP", &[(&[CIDR, IP], Bool), (&[CIDR, Str], Bool)], |_, arguments| {
        match arguments {
            [range, Value::String(address)] => {
                Ok(Value::Bool(cidr(range)?.contains(&parse_ip(address)?)))
            }
            [range, address] => Ok(Value::Bool(cidr(range)?.contains(&ip(address)?))),
            _ => Err(Fault::NoOverload),
        }
    }),
    method("containsCIDR", &[(&[CIDR, CIDR], Bool), (&[CIDR, Str], Bool)], |_, arguments| {
        match arguments {
            [range, Value::String(inner)] => {
                Ok(Value::Bool(cidr(range)?.contains(&parse_cidr(inner)?)))
            }
            [range, inner] => Ok(Value::Bool(cidr(range)?.contains(&cidr(inner)?))),
            _ => Err(Fault::NoOverload),
        }
    }),
    global("string", &[(&[IP], Str), (&[CIDR], Str)], |meter, arguments| {
        match only(arguments)?.as_opaque() {
            Some(Opaque::Ip(address)) => Value::string(meter, &address.to_string()),
            Some(Opaque::Cidr(range)) => Value::string(meter, &range.to_string()),
            _ => Err(Fault::NoOverload),
        }
    }),
];

/// Kubernetes refuses leading zeros, zones, and IPv4 addresses mapped into IPv6.
fn parse_ip(text: &str) -> Outcome<IpAddr> {
    let address = text.parse().ok().filter(|address: &IpAddr| address.to_canonical() == *address);
    address.ok_or(Fault::Invalid("the string is not an IP address"))
}

fn parse_cidr(text: &str) -> Outcome<Cidr> {
    let parsed = text.split_once('/').and_then(|(address, written)| {
        let length = written.parse().ok().filter(|length: &u8| length.to_string() == written)?;
        IpNet::new(parse_ip(address).ok()?, length).ok()
    });
    parsed.ok_or(Fault::Invalid("the string is not a CIDR range"))
}

fn ip(value: &Value<'_>) -> Outcome<IpAddr> {
    if let Some(Opaque::Ip(address)) = value.as_opaque() {
        Ok(*address)
    } else {
        Err(Fault::NoOverload)
    }
}

fn cidr(value: &Value<'_>) -> Outcome<Cidr> {
    if let Some(Opaque::Cidr(range)) = value.as_opaque() {
        Ok(*range)
    } else {
        Err(Fault::NoOverload)
    }
}

fn test<'a>(arguments: &[Value<'a>], holds: fn(IpAddr) -> bool) -> Answer<'a> {
    Ok(Value::Bool(holds(ip(only(arguments)?)?)))
}

fn is_link_local_unicast(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

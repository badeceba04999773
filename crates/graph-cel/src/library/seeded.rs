//! Hashes, and kro's values derived from a seed. Children are named after these, so they must
//! never change.

use md5::Md5;
use sha2::{Digest, Sha256};

use super::Pattern::{Bytes, Int, Str};
use super::{Answer, Function, Signature, global, text};
use crate::meter::{Fault, Meter};
use crate::value::Value;

const HASH: &[Signature] = &[(&[Str], Bytes)];
const ALPHABET: &[u8; 36] = b"0123456789abcdefghijklmnopqrstuvwxyz";
const FNV_OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
const FNV_PRIME: u64 = 0x0100_0000_01b3;

pub(super) const FUNCTIONS: &[Function] = &[
    global("hash.sha256", HASH, |meter, arguments| {
        Value::bytes(meter, &Sha256::digest(text(arguments)?))
    }),
    global("hash.md5", HASH, |meter, arguments| {
        Value::bytes(meter, &Md5::digest(text(arguments)?))
    }),
    global("hash.fnv64a", HASH, |meter, arguments| {
        let hash = text(arguments)?
            .bytes()
            .fold(FNV_OFFSET_BASIS, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(FNV_PRIME));
        Value::bytes(meter, &hash.to_be_bytes())
    }),
    global("random.seededString", &[(&[Int, Str], Str)], seeded_string),
    global("random.seededInt", &[(&[Int, Int, Str], Int)], seeded_int),
];

/// One character for each four bytes of the digest, so the result repeats every eight.
fn seeded_string<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let [Value::Int(length), Value::String(seed)] = arguments else {
        return Err(Fault::NoOverload);
    };
    let length = usize::try_from(*length).ok().filter(|length| *length > 0);
    let length = length.ok_or(Fault::Invalid("the length must be positive"))?;
    meter.allocate(length)?;
    let digest = Sha256::digest(&**seed);
    let character =
        |word: &[u8; 4]| char::from(ALPHABET[u32::from_be_bytes(*word) as usize % ALPHABET.len()]);
    let period: String = digest.as_chunks().0.iter().map(character).collect();
    Ok(Value::prepaid(&period.repeat(length.div_ceil(period.len()))[..length]))
}

fn seeded_int<'a>(_: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let [Value::Int(min), Value::Int(max), Value::String(seed)] = arguments else {
        return Err(Fault::NoOverload);
    };
    if min >= max {
        return Err(Fault::Invalid("the minimum must be less than the maximum"));
    }
    let draw =
        Sha256::digest(&**seed)[..8].iter().fold(0, |draw, byte| draw << 8 | u64::from(*byte));
    Ok(Value::Int(min.wrapping_add_unsigned(draw % max.abs_diff(*min))))
}

#![doc = include_str!("../README.md")]

pub mod accept;
#[cfg(feature = "host")]
pub mod local;
#[cfg(feature = "host")]
pub mod pod;
#[cfg(feature = "review")]
pub mod review;
pub mod tls;
#[cfg(feature = "unpack")]
pub mod unpack;

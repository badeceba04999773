//! Loopback ports that no concurrent test run will also pick.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

/// Below the range from which the kernel serves outgoing connections and binds to port 0.
const RANGE: Range<u16> = 15_000..30_000;

/// A free TCP port on 127.0.0.1, reserved among all users of this crate until it is dropped.
///
/// It displays as its number.
#[derive(Debug)]
pub struct Port {
    number: u16,
    /// The UDP port of the same number is the lock: it leaves TCP free, and dies with the process.
    _lock: UdpSocket,
}

impl Port {
    /// Reserves a port.
    pub fn reserve() -> Self {
        let start = fastrand::u16(RANGE);
        (start..RANGE.end)
            .chain(RANGE.start..start)
            .find_map(Self::try_reserve)
            .unwrap_or_else(|| panic!("no loopback port in {RANGE:?} is free"))
    }

    fn try_reserve(number: u16) -> Option<Self> {
        let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        Some(Self { number, _lock: lock })
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }

    /// `127.0.0.1` with this port.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_port_is_not_handed_out_again() {
        let port = Port::reserve();
        assert!(Port::try_reserve(port.number()).is_none());
    }

    #[test]
    fn a_port_in_use_is_not_handed_out() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        assert!(Port::try_reserve(listener.local_addr().unwrap().port()).is_none());
    }
}

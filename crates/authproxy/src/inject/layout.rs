//! Shares out what the proxies of one pod have in common: ports, environment variables and socket directories.

use std::collections::BTreeMap;

use super::{
    conflict::{Conflict, Party},
    names,
};
use crate::{api::Instance, proxy::Proxy, syntax::parent_directory, view};

const FIRST_HEALTH_PORT: i32 = 9801;
const FIRST_ADMIN_PORT: i32 = 9091;
const FIRST_DATABASE_PORT: i32 = 5000;
pub(super) const QUIT_URLS: &str = "CSQL_PROXY_QUIT_URLS";

/// What every proxy of a pod was given. It depends on the set of proxies, not on the order in which they were found.
#[derive(Debug, Default)]
pub(crate) struct Layout<'a> {
    /// Sorted by name.
    pub slots: Vec<Slot<'a>>,
    /// Volume names and where they are mounted, in every container.
    pub(super) socket_directories: Vec<(String, String)>,
}

/// One proxy's share. A proxy that supplies its whole container gets nothing.
#[derive(Debug)]
pub(crate) struct Slot<'a> {
    pub proxy: &'a Proxy,
    pub health_port: i32,
    pub admin_port: i32,
    pub listeners: Vec<(&'a Instance, Address<'a>)>,
    /// Variables for every container.
    pub variables: Vec<(&'a str, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Address<'a> {
    Port(i32),
    Socket(&'a str),
}

impl<'a> Layout<'a> {
    /// Lays out `proxies` in a pod whose own containers declare `pod_ports`.
    pub fn new(proxies: &[&'a Proxy], pod_ports: &[i32]) -> Result<Self, Vec<Conflict>> {
        let mut proxies = proxies.to_vec();
        proxies.sort_by(|a, b| a.name.cmp(&b.name));
        let mut claims = Claims { pod_ports, ..Claims::default() };
        // Ports that were asked for come first, so that an automatic choice never takes one.
        for proxy in proxies.iter().filter(|proxy| !proxy.supplies_container()) {
            claims.reserve_named_ports(proxy);
        }
        for supplied in proxies.iter().flat_map(|proxy| &proxy.spec.settings().container) {
            claims.avoided_ports.extend(view::read::<view::Container<'_>>(supplied).ports());
        }
        let mut layout = Self::default();
        for proxy in proxies {
            let slot = claims.slot(proxy);
            layout.add_socket_directories(&slot);
            layout.slots.push(slot);
        }
        if claims.conflicts.is_empty() { Ok(layout) } else { Err(claims.conflicts) }
    }

    fn add_socket_directories(&mut self, slot: &Slot<'a>) {
        for (instance, address) in &slot.listeners {
            let Address::Socket(path) = address else { continue };
            let directory = parent_directory(path);
            if self.socket_directories.iter().any(|(_, mounted)| *mounted == directory) {
                continue;
            }
            let named = |text: &str| names::socket_volume(&slot.proxy.name, text);
            let mut volume = named(&instance.connection_string);
            if self.socket_directories.iter().any(|(taken, _)| *taken == volume) {
                volume = named(&format!("{}{directory}", instance.connection_string));
            }
            self.socket_directories.push((volume, directory));
        }
    }

    /// The variables for every container, the shutdown URLs last.
    pub(super) fn shared_variables(&self) -> Vec<(&'a str, String)> {
        let generated = self.slots.iter().filter(|slot| !slot.proxy.supplies_container());
        let urls: Vec<_> = generated
            .map(|slot| format!("http://localhost:{}/quitquitquit", slot.admin_port))
            .collect();
        let own = self.slots.iter().flat_map(|slot| slot.variables.clone());
        own.chain([(QUIT_URLS, urls.join(" "))]).collect()
    }
}

#[derive(Default)]
struct Claims<'a, 'p> {
    pod_ports: &'p [i32],
    avoided_ports: Vec<i32>,
    ports: BTreeMap<i32, (&'a Proxy, Option<&'a Instance>)>,
    sockets: BTreeMap<&'a str, &'a Proxy>,
    variables: BTreeMap<&'a str, (&'a Proxy, String)>,
    conflicts: Vec<Conflict>,
}

impl<'a> Claims<'a, '_> {
    fn reserve_named_ports(&mut self, proxy: &'a Proxy) {
        // A pod may declare the proxy's health port itself, to have it scraped, so only database ports clash with it.
        for port in [named_health_port(proxy), named_admin_port(proxy)].into_iter().flatten() {
            self.reserve(port, proxy, None);
        }
        for instance in proxy.spec.instances.iter().filter(|it| it.unix_socket_path.is_empty()) {
            let Some(port) = instance.port else { continue };
            if self.pod_ports.contains(&port) {
                let proxy = proxy.name.clone();
                self.conflicts.push(Conflict::Port { port, proxy, other: Party::Pod });
            }
            self.reserve(port, proxy, Some(instance));
        }
    }

    fn reserve(&mut self, port: i32, proxy: &'a Proxy, instance: Option<&'a Instance>) {
        let Some(&(holder, held_for)) = self.ports.get(&port) else {
            self.ports.insert(port, (proxy, instance));
            return;
        };
        let repeated = holder.name == proxy.name
            && held_for.zip(instance).is_some_and(|(a, b)| same_target(a, b));
        if !repeated {
            let other = Party::Proxy(holder.name.clone());
            self.conflicts.push(Conflict::Port { port, proxy: proxy.name.clone(), other });
        }
    }

    fn free_port(&mut self, first: i32, proxy: &'a Proxy) -> i32 {
        let mut port = first;
        while self.ports.contains_key(&port)
            || self.pod_ports.contains(&port)
            || self.avoided_ports.contains(&port)
        {
            port += 1;
        }
        self.ports.insert(port, (proxy, None));
        port
    }

    fn slot(&mut self, proxy: &'a Proxy) -> Slot<'a> {
        let (listeners, variables) = Default::default();
        let mut slot = Slot { proxy, health_port: 0, admin_port: 0, listeners, variables };
        if proxy.supplies_container() {
            return slot;
        }
        slot.health_port =
            named_health_port(proxy).unwrap_or_else(|| self.free_port(FIRST_HEALTH_PORT, proxy));
        slot.admin_port =
            named_admin_port(proxy).unwrap_or_else(|| self.free_port(FIRST_ADMIN_PORT, proxy));
        for instance in &proxy.spec.instances {
            match self.listen(&mut slot, instance) {
                Address::Port(port) => {
                    self.export(&mut slot, &instance.host_env_name, "127.0.0.1".into());
                    self.export(&mut slot, &instance.port_env_name, port.to_string());
                }
                Address::Socket(path) => {
                    self.export(&mut slot, &instance.unix_socket_path_env_name, path.into());
                }
            }
        }
        slot
    }

    /// An instance that is listed again shares its listener, because the proxy cannot bind one address twice.
    fn listen(&mut self, slot: &mut Slot<'a>, instance: &'a Instance) -> Address<'a> {
        let proxy = slot.proxy;
        let mut earlier = slot
            .listeners
            .iter()
            .filter(|(other, _)| same_target(other, instance))
            .map(|(_, at)| *at);
        let address = match (instance.unix_socket_path.as_str(), instance.port) {
            ("", Some(port)) => Address::Port(port),
            ("", None) => (earlier.clone().rfind(|address| matches!(address, Address::Port(_))))
                .unwrap_or_else(|| Address::Port(self.free_port(FIRST_DATABASE_PORT, proxy))),
            (path, _) => Address::Socket(path),
        };
        if earlier.any(|known| known == address) {
            return address;
        }
        if let Address::Socket(path) = address
            && let Some(holder) = self.sockets.insert(path, proxy)
        {
            let (proxy, other) = (proxy.name.clone(), Party::Proxy(holder.name.clone()));
            self.conflicts.push(Conflict::Socket { path: path.into(), proxy, other });
        }
        slot.listeners.push((instance, address));
        address
    }

    fn export(&mut self, slot: &mut Slot<'a>, name: &'a str, value: String) {
        let other = match self.variables.get(name) {
            _ if name.is_empty() => return,
            _ if name == QUIT_URLS => Party::Injector,
            Some((_, known)) if *known == value => return,
            Some((holder, _)) => Party::Proxy(holder.name.clone()),
            None => {
                self.variables.insert(name, (slot.proxy, value.clone()));
                slot.variables.push((name, value));
                return;
            }
        };
        let proxy = slot.proxy.name.clone();
        self.conflicts.push(Conflict::Variable { name: name.into(), proxy, other });
    }
}

fn named_health_port(proxy: &Proxy) -> Option<i32> {
    proxy.spec.settings().telemetry.as_ref()?.http_port
}

fn named_admin_port(proxy: &Proxy) -> Option<i32> {
    proxy.spec.settings().admin_server.as_ref()?.port
}

/// Whether connections to both would reach the same database in the same way.
fn same_target(a: &Instance, b: &Instance) -> bool {
    (&a.connection_string, a.auto_iam_authn, a.private_ip, a.psc)
        == (&b.connection_string, b.auto_iam_authn, b.private_ip, b.psc)
}

//! Issues and reads certificates, and decides when to replace them. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
    time::{Duration, SystemTime},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::RwLock;
use prometheus::{IntGauge, Registry};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use x509_parser::{certificate::X509Certificate, extensions::GeneralName, parse_x509_certificate};

use crate::{error::BoxError, metrics};

/// Keys of the Secret. The first three are those of any TLS Secret.
const CURRENT: [&str; 2] = ["tls.crt", "tls.key"];
const BUNDLE: &str = "ca.crt";
const NEXT: [&str; 2] = ["next.crt", "next.key"];
/// Starts the common name of every certificate that we issue.
const COMMON_NAME: &str = "fixpoint webhook";
/// Allows for an API server whose clock is behind ours.
const BACKDATING: Duration = Duration::from_hours(1);
/// The longest that API servers are given to load a new `caBundle`.
const PROPAGATION: Duration = Duration::from_mins(1);

/// A certificate with its private key.
pub(super) struct Identity {
    key: Arc<CertifiedKey>,
    hosts: BTreeSet<String>,
    valid_from: SystemTime,
    valid_until: SystemTime,
}

impl Identity {
    pub fn from_pem(certificates: &[u8], key: &[u8]) -> Result<Self, BoxError> {
        let chain = CertificateDer::pem_slice_iter(certificates).collect::<Result<Vec<_>, _>>()?;
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let key = Arc::new(CertifiedKey::from_der(
            chain,
            PrivateKeyDer::from_pem_slice(key)?,
            &provider,
        )?);
        let (_, leaf) = parse_x509_certificate(key.end_entity_cert()?)?;
        Ok(Self {
            hosts: hosts(&leaf),
            valid_from: leaf.validity().not_before.to_datetime().into(),
            valid_until: leaf.validity().not_after.to_datetime().into(),
            key: Arc::clone(&key),
        })
    }

    /// A quarter of its life before the end: later than cert-manager, which thus goes first if it still runs.
    fn renewal_time(&self, lifetime: Duration) -> SystemTime {
        self.valid_until
            - self.valid_until.duration_since(self.valid_from).unwrap_or_default().min(lifetime) / 4
    }
}

fn hosts(certificate: &X509Certificate<'_>) -> BTreeSet<String> {
    let names = certificate.subject_alternative_name().ok().flatten();
    names.iter().flat_map(|names| &names.value.general_names).filter_map(host).collect()
}

/// A name or an address, as [`hosts`] spells it.
fn canonical(host: &str) -> String {
    host.parse::<IpAddr>().map_or_else(|_| host.to_ascii_lowercase(), |address| address.to_string())
}

fn host(name: &GeneralName<'_>) -> Option<String> {
    match *name {
        GeneralName::DNSName(name) => Some(name.to_ascii_lowercase()),
        GeneralName::IPAddress(bytes) => (<[u8; 4]>::try_from(bytes).map(IpAddr::from))
            .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
            .map(|address| address.to_string())
            .ok(),
        _ => None,
    }
}

/// The certificate that new connections get.
#[derive(Debug)]
pub(super) struct Serving {
    key: RwLock<Option<Arc<CertifiedKey>>>,
    expiry: IntGauge,
}

impl Serving {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let (name, help) =
            ("fixpoint_webhook_certificate_expiry_seconds", "When the served certificate expires");
        Ok(Self {
            key: RwLock::default(),
            expiry: metrics::register(registry, IntGauge::new(name, help))?,
        })
    }

    pub fn set(&self, identity: &Identity) {
        *self.key.write() = Some(Arc::clone(&identity.key));
        self.expiry.set(
            jiff::Timestamp::try_from(identity.valid_until).map_or(0, jiff::Timestamp::as_second),
        );
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.key.read().clone()
    }
}

/// The data of the shared Secret.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Store(pub BTreeMap<String, Vec<u8>>);

/// What the store needs.
pub(super) enum Step {
    /// Nothing until this time, or until something changes.
    Wait(SystemTime),
    Write(Store),
}

impl Store {
    /// The authorities that the API server must trust, in PEM.
    pub fn bundle(&self) -> &[u8] {
        self.0.get(BUNDLE).map_or(&[], Vec::as_slice)
    }

    /// Whether it is ours to overwrite: its certificate is for `service`, or for no Service and either for `host` or
    /// of our making. The Secret's name proves nothing.
    pub fn belongs_to(&self, service: &str, host: &str) -> bool {
        let leaf = self.0.get(CURRENT[0]).and_then(|pem| CertificateDer::from_pem_slice(pem).ok());
        let leaf = leaf.as_ref().and_then(|der| parse_x509_certificate(der).ok());
        let hosts = leaf.map(|(_, leaf)| hosts(&leaf)).unwrap_or_default();
        if hosts.iter().any(|name| name.split('.').nth(2) == Some("svc")) {
            return hosts.contains(&canonical(service));
        }
        let ours = |authority: CertificateDer<'_>| {
            parse_x509_certificate(&authority)
                .is_ok_and(|(_, parsed)| parsed.subject().to_string().contains(COMMON_NAME))
        };
        hosts.contains(&canonical(host)) || self.authorities().any(ours)
    }

    /// The certificate to serve as `host`, if there is one that callers would accept.
    pub fn current(&self, host: &str, now: SystemTime) -> Option<Identity> {
        self.usable(CURRENT, host, now)
    }

    /// `published` is since when every webhook configuration has held the present [`bundle`](Self::bundle).
    pub fn step(
        &self,
        host: &str,
        lifetime: Duration,
        now: SystemTime,
        published: Option<SystemTime>,
    ) -> Result<Step, BoxError> {
        let stage = || {
            // Names are carried over, so that replicas that are called by different names agree on one certificate.
            let known = self.identity(CURRENT).into_iter().flat_map(|current| current.hosts);
            self.with_next(known.chain([host.to_owned()]).collect(), lifetime, now)
        };
        let Some(current) = self.current(host, now) else {
            return Ok(Step::Write(stage()?.promoted()));
        };
        if self.usable(NEXT, host, now).is_none() {
            let due = current.renewal_time(lifetime);
            return Ok(if now < due { Step::Wait(due) } else { Step::Write(stage()?) });
        }
        let due = published.unwrap_or(now) + PROPAGATION.min(lifetime / 8);
        Ok(if now < due { Step::Wait(due) } else { Step::Write(self.clone().promoted()) })
    }

    fn usable(&self, keys: [&str; 2], host: &str, now: SystemTime) -> Option<Identity> {
        let host = canonical(host);
        self.identity(keys).filter(|identity| {
            now < identity.valid_until && identity.hosts.contains(&host) && self.trusts(identity)
        })
    }

    fn identity(&self, [certificate, key]: [&str; 2]) -> Option<Identity> {
        Identity::from_pem(self.0.get(certificate)?, self.0.get(key)?).ok()
    }

    fn authorities(&self) -> impl Iterator<Item = CertificateDer<'static>> {
        CertificateDer::pem_slice_iter(self.bundle()).map_while(Result::ok)
    }

    fn trusts(&self, identity: &Identity) -> bool {
        let issuers = identity.key.cert.iter().filter_map(|link| {
            Some(parse_x509_certificate(link).ok()?.1.issuer().as_raw().to_vec())
        });
        let issuers: Vec<_> = issuers.collect();
        self.authorities().any(|authority| {
            parse_x509_certificate(&authority).is_ok_and(|(_, authority)| {
                issuers.iter().any(|issuer| issuer == authority.subject().as_raw())
            })
        })
    }

    /// Adds a certificate under an authority of its own, whose key is then thrown away. Expired authorities leave.
    fn with_next(
        &self,
        hosts: BTreeSet<String>,
        lifetime: Duration,
        now: SystemTime,
    ) -> Result<Self, BoxError> {
        let params = |hosts: Vec<String>, common_name: String| {
            let mut params = CertificateParams::new(hosts)?;
            params.distinguished_name.push(DnType::CommonName, common_name);
            (params.not_before, params.not_after) =
                ((now - BACKDATING).into(), (now + lifetime).into());
            Ok::<_, rcgen::Error>(params)
        };
        let mut authority =
            params(Vec::new(), format!("{COMMON_NAME} authority {:016x}", fastrand::u64(..)))?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let mut leaf = params(hosts.into_iter().collect(), COMMON_NAME.into())?;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;

        let unexpired = |der: &CertificateDer<'_>| {
            parse_x509_certificate(der).is_ok_and(|(_, parsed)| {
                now < SystemTime::from(parsed.validity().not_after.to_datetime())
            })
        };
        let bundle: String = self
            .authorities()
            .filter(unexpired)
            .map(|der| pem(&der))
            .chain([authority.pem()])
            .collect();
        let mut next = self.clone();
        next.0.insert(NEXT[0].into(), leaf.signed_by(&key, &authority)?.pem().into());
        next.0.insert(NEXT[1].into(), key.serialize_pem().into());
        next.0.insert(BUNDLE.into(), bundle.into());
        Ok(next)
    }

    fn promoted(mut self) -> Self {
        for (from, to) in NEXT.into_iter().zip(CURRENT) {
            let value = self.0.remove(from).unwrap_or_default();
            self.0.insert(to.into(), value);
        }
        self
    }
}

fn pem(der: &[u8]) -> String {
    let lines: Vec<_> = der.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_hours(24);
    const LIFETIME: Duration = Duration::from_hours(100 * 24);

    fn written(
        store: &Store,
        host: &str,
        now: SystemTime,
        published: Option<SystemTime>,
    ) -> Option<Store> {
        match store.step(host, LIFETIME, now, published).unwrap() {
            Step::Write(store) => Some(store),
            Step::Wait(until) => {
                assert!(until > now);
                None
            }
        }
    }

    #[test]
    fn a_new_certificate_is_used_only_after_its_authority_has_been_published_for_a_while() {
        let start = SystemTime::now();
        let first = written(&Store::default(), "a.svc", start, None).unwrap();
        assert!(written(&first, "a.svc", start + 74 * DAY, Some(start)).is_none());

        let due = start + 76 * DAY;
        let staged = written(&first, "a.svc", due, Some(start)).unwrap();
        assert_eq!(staged.0["tls.crt"], first.0["tls.crt"]);
        assert_eq!(staged.authorities().count(), 2);
        assert!(written(&staged, "a.svc", due + DAY, None).is_none());
        assert!(written(&staged, "a.svc", due + PROPAGATION / 2, Some(due)).is_none());

        let second = written(&staged, "a.svc", due + PROPAGATION, Some(due)).unwrap();
        assert_eq!(second.0["tls.crt"], staged.0["next.crt"]);
        assert_eq!(second.bundle(), staged.bundle(), "a replica that lags is still trusted");
        assert!(written(&second, "a.svc", due + DAY, Some(due)).is_none());

        let later = written(&second, "a.svc", due + 76 * DAY, Some(due)).unwrap();
        assert_eq!(later.authorities().count(), 2, "the first authority has expired");
    }

    #[test]
    fn an_unusable_certificate_is_replaced_at_once() {
        let now = SystemTime::now();
        let good = written(&Store::default(), "127.0.0.1", now, None).unwrap();
        let other = written(&Store::default(), "127.0.0.1", now, None).unwrap();
        for (key, value) in [
            ("tls.crt", &b"junk"[..]),
            ("tls.key", &other.0["tls.key"]),
            ("ca.crt", other.bundle()),
        ] {
            let mut broken = good.clone();
            broken.0.insert(key.into(), value.to_vec());
            let mended = written(&broken, "127.0.0.1", now, None)
                .unwrap_or_else(|| panic!("a bad {key} was kept"));
            assert!(written(&mended, "127.0.0.1", now, None).is_none());
        }
        assert_ne!(
            written(&good, "127.0.0.1", now + 101 * DAY, None).unwrap().0["tls.crt"],
            good.0["tls.crt"]
        );
    }

    #[test]
    fn a_certificate_just_issued_is_kept_however_its_name_is_spelled() {
        let now = SystemTime::now();
        for host in ["Webhook.system.svc", "0:0:0:0:0:0:0:1"] {
            let issued = written(&Store::default(), host, now, None).unwrap();
            assert!(written(&issued, host, now, None).is_none(), "{host}");
        }
    }

    #[test]
    fn a_store_is_ours_by_whom_it_was_issued_for() {
        let service = "a.ns.svc";
        let theirs = |names: &[&str]| {
            let names: Vec<_> = names.iter().map(|name| (*name).to_owned()).collect();
            let made = rcgen::generate_simple_self_signed(names).unwrap();
            Store([("tls.crt".into(), made.cert.pem().into())].into())
        };
        let issued = |host| written(&Store::default(), host, SystemTime::now(), None).unwrap();
        let mut damaged = issued(service);
        damaged.0.insert("tls.crt".into(), b"junk".to_vec());
        for (index, (store, ours)) in [
            (theirs(&[service, "a.ns.svc.cluster.local"]), true),
            (theirs(&["127.0.0.1"]), true),
            (issued("::1"), true),
            (damaged, true),
            (theirs(&["b.ns.svc", "127.0.0.1"]), false),
            (theirs(&["example.com"]), false),
            (issued("b.ns.svc"), false),
            (Store::default(), false),
        ]
        .into_iter()
        .enumerate()
        {
            assert_eq!(store.belongs_to(service, "127.0.0.1"), ours, "row {index}");
        }
    }

    #[test]
    fn replicas_with_different_names_agree() {
        let now = SystemTime::now();
        let both =
            written(&written(&Store::default(), "a.svc", now, None).unwrap(), "::1", now, None)
                .unwrap();
        assert!(
            written(&both, "a.svc", now, None).is_none()
                && written(&both, "::1", now, None).is_none()
        );
    }

    #[test]
    fn a_self_signed_certificate_from_cert_manager_is_kept() {
        let made = rcgen::generate_simple_self_signed(["a.svc".to_owned()]).unwrap();
        let data = [
            ("tls.crt", made.cert.pem()),
            ("ca.crt", made.cert.pem()),
            ("tls.key", made.signing_key.serialize_pem()),
        ];
        let store =
            Store(data.into_iter().map(|(key, value)| (key.into(), value.into())).collect());
        assert!(written(&store, "a.svc", SystemTime::now(), None).is_none());
    }
}

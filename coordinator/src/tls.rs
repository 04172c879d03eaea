//! A server's certificate: the operator's, or one made here.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::files::{read_text, write_line};
use crate::{Error, Result};

/// The names that Kubernetes gives them.
pub(crate) const CERTIFICATE_FILE: &str = "tls.crt";
const KEY_FILE: &str = "tls.key";

#[derive(Clone)]
pub struct Identity {
    pub(crate) acceptor: TlsAcceptor,
    /// What follows the secret in a token.
    pub(crate) pin: String,
}

impl Identity {
    /// The operator's own chain and key, in PEM. Clients also accept its renewal by an authority.
    pub fn own(certificate: &Path, key: &Path) -> Result<Self> {
        let mut identity = Self::load(certificate, key)?;
        identity.pin += proto::RENEWABLE;
        Ok(identity)
    }

    /// The pair in the folder, which is made first if there is none.
    pub fn kept_in(folder: &Path) -> Result<Self> {
        let certificate = folder.join(CERTIFICATE_FILE);
        if !certificate.exists() {
            let cannot = |cause: &dyn Display| {
                Error::Invalid(format!(
                    "cannot make a certificate in {}: {cause}",
                    folder.display()
                ))
            };
            let names = ["localhost".into(), host_name()];
            let made = rcgen::generate_simple_self_signed(names).map_err(|e| cannot(&e))?;
            std::fs::create_dir_all(folder)
                .and_then(|()| {
                    write_line(folder, KEY_FILE, made.signing_key.serialize_pem().trim())
                })
                .and_then(|()| write_line(folder, CERTIFICATE_FILE, made.cert.pem().trim()))
                .map_err(|e| cannot(&e))?;
        }
        Self::load(&certificate, &folder.join(KEY_FILE))
    }

    fn load(certificate: &Path, key: &Path) -> Result<Self> {
        let wrong = |path: &Path, what: &str, cause: &dyn Display| {
            Error::Invalid(format!("cannot use {} as {what}: {cause}", path.display()))
        };
        let bad_chain = |cause: &dyn Display| wrong(certificate, "a PEM certificate", cause);
        let bad_key = |cause: &dyn Display| wrong(key, "the certificate's PEM key", cause);
        let pem = read_text(certificate).map_err(|e| bad_chain(&e))?;
        let chain: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
            .collect::<Result<_, _>>()
            .map_err(|e| bad_chain(&e))?;
        let first = chain.first().ok_or_else(|| bad_chain(&"it holds none"))?;
        let pin = format!(".{}", proto::fingerprint(first));
        let pem = read_text(key).map_err(|e| bad_key(&e))?;
        let secret = PrivateKeyDer::from_pem_slice(pem.as_bytes())
            .map_err(|_| bad_key(&"it holds no key without a passphrase"))?;
        let mut config = ServerConfig::builder_with_provider(proto::crypto())
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                builder
                    .with_no_client_auth()
                    .with_single_cert(chain, secret)
            })
            .map_err(|e| bad_key(&e))?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self {
            acceptor: Arc::new(config).into(),
            pin,
        })
    }
}

pub fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

//! Which coordinator a client believes. A token reads `SECRET`, `SECRET.PIN` or `SECRET.PIN.ca`.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::InvalidAccess;

/// Ends a token whose coordinator may renew its certificate with an authority.
pub const RENEWABLE: &str = ".ca";

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but aws-lc takes minutes to build"
)]
pub fn crypto() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// SHA-256, in hexadecimal.
pub fn fingerprint(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest.as_ref().iter().map(|b| format!("{b:02x}")).collect()
}

/// The part of a token that the coordinator checks.
pub fn secret(token: &str) -> &str {
    token.split('.').next().unwrap_or_default()
}

pub(crate) fn pin(token: &str) -> Option<&str> {
    token.split('.').nth(1)
}

#[derive(Debug)]
pub(crate) struct Trust {
    pins: Vec<String>,
    authorities: Option<Arc<WebPkiServerVerifier>>,
    crypto: Arc<CryptoProvider>,
}

impl Trust {
    /// `authorities` is PEM text that takes the place of the system's.
    pub fn new(token: &str, authorities: Option<&str>) -> Result<Self, InvalidAccess> {
        let mut pins: Vec<_> = pin(token).map(String::from).into_iter().collect();
        let mut roots = RootCertStore::empty();
        if let Some(pem) = authorities {
            let certificates = CertificateDer::pem_slice_iter(pem.as_bytes())
                .collect::<Result<Vec<_>, _>>()
                .ok()
                .filter(|all| !all.is_empty())
                .ok_or(InvalidAccess::Authorities)?;
            // A certificate that signs itself has no chain to check.
            pins.extend(certificates.iter().map(|der| fingerprint(der)));
            roots.add_parsable_certificates(certificates);
        } else if pins.is_empty() || token.ends_with(RENEWABLE) {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let crypto = crypto();
        let authorities = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto.clone());
        Ok(Self {
            pins,
            authorities: authorities.build().ok(),
            crypto,
        })
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match &self.authorities {
            _ if self.pins.contains(&fingerprint(certificate)) => {
                Ok(ServerCertVerified::assertion())
            }
            Some(signed) => signed.verify_server_cert(certificate, chain, name, ocsp, now),
            None => Err(rustls::CertificateError::UnknownIssuer.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.crypto.signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.crypto.signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.crypto
            .signature_verification_algorithms
            .supported_schemes()
    }
}

//! Reads certificates, keys and tokens, and builds TLS configurations from them.

use std::{
    error::Error,
    fmt::Display,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{self, PemObject},
    },
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};
use secrecy::SecretString;

use crate::{limits, text};

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error("`{}` {problem}", path.display())]
    Content { path: PathBuf, problem: String },
    #[error("cannot use the key `{}` with the certificate `{}`: {}", key.display(), certificate.display(), explain(cause))]
    Identity {
        certificate: PathBuf,
        key: PathBuf,
        cause: rustls::Error,
    },
}

/// An error's message, with advice for the two mistakes that OpenSSL's defaults lead to.
///
/// rustls passes these on from its verifier as opaque errors, so only their names tell them apart.
pub fn explain(error: &(impl Display + ?Sized)) -> String {
    let message = error.to_string();
    let problem = if message.contains("CaUsedAsEndEntity") {
        "the certificate is an authority's"
    } else if message.contains("UnsupportedCertVersion") {
        "the certificate is not X.509 version 3"
    } else {
        return message;
    };
    format!("{problem}; issue one with a subjectAltName and basicConstraints=CA:FALSE")
}

/// A client's configuration, without ALPN. `identity` is a certificate chain and its key.
///
/// Without `ca` it trusts the system's authorities, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
pub fn client_config(
    ca: Option<&Path>,
    identity: Option<(&Path, &Path)>,
) -> Result<ClientConfig, TlsError> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .with_root_certificates(authorities(ca)?);
    match identity {
        None => Ok(builder.with_no_client_auth()),
        Some((certificate, key)) => builder
            .with_client_auth_cert(read_certificates(certificate)?, read_key(key)?)
            .map_err(|cause| unusable(certificate, key, cause)),
    }
}

/// A server's configuration, without ALPN.
pub fn server_config(
    certificate: &Path,
    key: &Path,
    clients: Option<Arc<dyn ClientCertVerifier>>,
) -> Result<ServerConfig, TlsError> {
    ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .with_client_cert_verifier(clients.unwrap_or_else(WebPkiClientVerifier::no_client_auth))
        .with_single_cert(read_certificates(certificate)?, read_key(key)?)
        .map_err(|cause| unusable(certificate, key, cause))
}

/// Demands a client certificate from one of the authorities in `ca`.
pub fn client_verifier(ca: &Path) -> Result<Arc<dyn ClientCertVerifier>, TlsError> {
    WebPkiClientVerifier::builder_with_provider(authorities(Some(ca))?.into(), provider())
        .build()
        .map_err(|cause| bad(ca, format!("cannot verify clients: {cause}")))
}

/// The authorities in a file, or else the system's.
pub fn authorities(ca: Option<&Path>) -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    let Some(ca) = ca else {
        // A machine without any can still use plain HTTP, so that is no error yet.
        let found = rustls_native_certs::load_native_certs();
        for error in found.errors {
            tracing::warn!(%error, "cannot read some of the system's certificate authorities");
        }
        roots.add_parsable_certificates(found.certs);
        return Ok(roots);
    };
    match roots.add_parsable_certificates(read_certificates(ca)?) {
        (0, _) => Err(bad(ca, "holds no valid certificate")),
        _ => Ok(roots),
    }
}

/// The token that a client sends: the first in the file.
pub fn read_token(path: &Path) -> Result<SecretString, TlsError> {
    Ok(read_tokens(path)?.swap_remove(0))
}

/// The tokens in a file, one a line, less the lines that start with `#`. There is at least one.
pub fn read_tokens(path: &Path) -> Result<Vec<SecretString>, TlsError> {
    let mut tokens = Vec::new();
    for (line, number) in read_lines(path)?.lines().zip(1..) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        if !line.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            let problem = format!("has a character other than printable ASCII in line {number}");
            return Err(bad(path, problem));
        }
        if line.len() > limits::TOKEN {
            let problem = format!(
                "has more than {} characters in line {number}",
                limits::TOKEN
            );
            return Err(bad(path, problem));
        }
        tokens.push(line.into());
    }
    if tokens.is_empty() {
        return Err(bad(path, "holds no token"));
    }
    Ok(tokens)
}

/// The certificates in a PEM file. There is at least one.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(read_lines(path)?.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|cause| bad(path, malformed(&cause)))?;
    if certificates.is_empty() {
        return Err(bad(path, "holds no PEM certificate"));
    }
    Ok(certificates)
}

/// The first private key in a PEM file.
pub fn read_key(path: &Path) -> Result<PrivateKeyDer<'static>, TlsError> {
    let text = read_lines(path)?;
    if text.contains("BEGIN ENCRYPTED") || text.contains("4,ENCRYPTED") {
        let problem = "holds an encrypted key; decrypt it with `openssl pkey`";
        return Err(bad(path, problem));
    }
    PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|cause| match cause {
        pem::Error::NoItemsFound => bad(path, "holds no PEM private key"),
        _ => bad(path, malformed(&cause)),
    })
}

/// The parser's own message lists bytes of the file, which may be a key's.
fn malformed(cause: &pem::Error) -> &'static str {
    match cause {
        pem::Error::MissingSectionEnd { .. } => "is cut short: a PEM section has no END line",
        pem::Error::Base64Decode(_) => "has a PEM section that is not base64",
        _ => "is not valid PEM",
    }
}

/// The file's lines without padding, or the byte-order marks that joining files leaves among them.
fn read_lines(path: &Path) -> Result<String, TlsError> {
    let text = read_text(path)?;
    let padding = |c: char| c.is_whitespace() || c == '\u{feff}';
    let lines = text.lines().map(|line| line.trim_matches(padding));
    Ok(lines.flat_map(|line| [line, "\n"]).collect())
}

/// A file of credentials, in any encoding.
pub fn read_text(path: &Path) -> Result<String, TlsError> {
    let mut content = Vec::new();
    let mut file = fs_err::File::open(path)?.take(limits::CREDENTIAL_FILE + 1);
    if file.read_to_end(&mut content)? as u64 > limits::CREDENTIAL_FILE {
        let problem = format!("is larger than {} MiB", limits::CREDENTIAL_FILE >> 20);
        return Err(bad(path, problem));
    }
    Ok(text::decode(&content).into())
}

/// The innermost error of a failed connection, which is the one that says what happened.
pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}

/// The cryptography that all TLS uses. The first call also makes it the process's default.
pub fn provider() -> Arc<CryptoProvider> {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but needs less to build than aws-lc"
    )]
    let ring = rustls::crypto::ring::default_provider();
    // Libraries that build their own configuration look for a process-wide provider.
    let _already_installed = ring.clone().install_default();
    Arc::new(ring)
}

pub fn bad(path: &Path, problem: impl Into<String>) -> TlsError {
    TlsError::Content {
        path: path.to_owned(),
        problem: problem.into(),
    }
}

fn unusable(certificate: &Path, key: &Path, cause: rustls::Error) -> TlsError {
    TlsError::Identity {
        certificate: certificate.to_owned(),
        key: key.to_owned(),
        cause,
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;
    use tempfile::NamedTempFile;

    use super::*;

    fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
        let file = NamedTempFile::new().unwrap();
        fs_err::write(file.path(), content).unwrap();
        file
    }

    fn from_notepad(text: &str) -> String {
        format!("\u{feff}{}", text.replace('\n', "\r\n"))
    }

    fn identity() -> (String, String) {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        (made.cert.pem(), made.signing_key.serialize_pem())
    }

    #[test]
    fn reads_tokens_however_they_were_saved() {
        for text in [
            "s3cret",
            "s3cret\n",
            "\u{feff}s3cret\r\n",
            "\n s3cret \nb",
            " # Zoë\ns3cret",
        ] {
            let token = read_token(file(text).path()).unwrap();
            assert_eq!(token.expose_secret(), "s3cret");
        }
    }

    #[test]
    fn names_what_is_wrong_with_a_token() {
        for (content, problem) in [
            (&b" \r\n"[..], "holds no token"),
            (b"# revoked\n", "holds no token"),
            (b"a\0b\0", "ASCII in line 1"),
            ("a\ns\u{e9}cret".as_bytes(), "ASCII in line 2"),
            (&[b'a'; limits::TOKEN + 1], "more than 8192"),
            (&vec![b'\n'; 9 << 20], "larger than 8 MiB"),
        ] {
            let error = read_token(file(content).path()).unwrap_err().to_string();
            assert!(error.contains(problem), "{error}");
        }
    }

    #[test]
    fn reads_pem_files_that_were_saved_on_windows_and_joined() {
        let (certificate, key) = identity();
        let both = file(from_notepad(&certificate) + &from_notepad(&key));
        client_config(Some(both.path()), Some((both.path(), both.path()))).unwrap();
        server_config(both.path(), both.path(), None).unwrap();
    }

    #[test]
    fn refuses_a_key_that_is_missing_or_belongs_to_another_certificate() {
        let (certificate, other_key) = (file(identity().0), file(identity().1));
        let problem = |key| server_config(certificate.path(), key, None).unwrap_err();
        let mismatch = problem(other_key.path());
        assert!(matches!(mismatch, TlsError::Identity { .. }), "{mismatch}");
        let missing = problem(certificate.path()).to_string();
        assert!(missing.ends_with("holds no PEM private key"), "{missing}");
    }
}

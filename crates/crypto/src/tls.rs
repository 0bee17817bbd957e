//! TLS 1.2 and later, for connections that speak PostgreSQL's protocol.

use std::io::{self, Read, Write};
use std::path::Path;

use openssl::{
    hash::MessageDigest,
    nid::Nid,
    ssl::{
        SslAcceptor, SslConnector, SslFiletype, SslMethod, SslStream, SslVerifyMode, SslVersion,
    },
    x509::{X509Ref, store::X509StoreBuilder},
};

/// What a client demands of the server's certificate. The names are those of libpq's `sslmode`.
#[derive(Clone, Copy, Debug)]
pub enum Verify<'a> {
    /// Nothing: the connection is private only from those who merely listen.
    Nothing,
    /// That one of the authorities in this PEM file issued it.
    Ca(&'a Path),
    /// That it also names the host. With no file, the system's authorities count.
    Full(Option<&'a Path>),
}

/// The client's side.
#[derive(Clone)]
pub struct Connector {
    inner: SslConnector,
    checks_host: bool,
}

/// The server's side.
pub struct Acceptor(SslAcceptor);

/// An established connection. Over a non-blocking socket it is non-blocking too.
pub struct Stream<S>(SslStream<S>);

impl Connector {
    /// `identity` is a client certificate and its key, as PEM files.
    pub fn new(verify: Verify, identity: Option<(&Path, &Path)>) -> io::Result<Self> {
        let mut builder = SslConnector::builder(SslMethod::tls_client())?;
        builder.set_min_proto_version(Some(SslVersion::TLS1_2))?;
        match verify {
            Verify::Nothing => builder.set_verify(SslVerifyMode::NONE),
            Verify::Ca(roots) | Verify::Full(Some(roots)) => {
                builder.set_cert_store(X509StoreBuilder::new()?.build());
                builder.set_ca_file(roots)?;
            }
            Verify::Full(None) => {}
        }
        if let Some((certificate, key)) = identity {
            builder.set_certificate_chain_file(certificate)?;
            builder.set_private_key_file(key, SslFiletype::PEM)?;
        }
        Ok(Self { inner: builder.build(), checks_host: matches!(verify, Verify::Full(_)) })
    }

    /// Shakes hands with `host` over a blocking socket.
    pub fn connect<S: Read + Write>(&self, host: &str, socket: S) -> io::Result<Stream<S>> {
        let configured = self.inner.configure()?.verify_hostname(self.checks_host);
        let stream = configured.into_ssl(host)?;
        let mut stream = SslStream::new(stream, socket)?;
        match stream.connect() {
            Ok(()) => Ok(Stream(stream)),
            Err(error) => Err(io::Error::other(match stream.ssl().verify_result().as_raw() {
                0 => format!("TLS handshake failed: {error}"),
                _ => format!("bad certificate: {}", stream.ssl().verify_result()),
            })),
        }
    }

    /// OpenSSL's own connector, and whether to check the host's name, for drivers that take one.
    pub fn into_parts(self) -> (SslConnector, bool) {
        (self.inner, self.checks_host)
    }
}

impl Acceptor {
    /// Reads a certificate chain and its key from PEM files.
    pub fn new(certificate: &Path, key: &Path) -> io::Result<Self> {
        let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
        builder.set_certificate_chain_file(certificate)?;
        builder.set_private_key_file(key, SslFiletype::PEM)?;
        builder.check_private_key()?;
        Ok(Self(builder.build()))
    }

    /// Shakes hands with a client over a blocking socket.
    pub fn accept<S: Read + Write>(&self, socket: S) -> io::Result<Stream<S>> {
        self.0.accept(socket).map(Stream).map_err(|_| io::Error::other("TLS handshake failed"))
    }
}

impl<S> Stream<S> {
    /// The socket beneath.
    pub fn socket(&self) -> &S {
        self.0.get_ref()
    }

    /// The `tls-server-end-point` channel binding (RFC 5929): a hash of the server's certificate.
    /// Certificates whose signature names no hash have none.
    pub fn channel_binding(&self) -> Option<Vec<u8>> {
        let ssl = self.0.ssl();
        if ssl.is_server() {
            end_point(ssl.certificate()?)
        } else {
            end_point(ssl.peer_certificate()?.as_ref())
        }
    }
}

impl<S: Read + Write> Read for Stream<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl<S: Read + Write> Write for Stream<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn end_point(certificate: &X509Ref) -> Option<Vec<u8>> {
    let signature = certificate.signature_algorithm().object().nid().signature_algorithms()?;
    let hash = match signature.digest {
        Nid::MD5 | Nid::SHA1 => MessageDigest::sha256(),
        other => MessageDigest::from_nid(other)?,
    };
    certificate.digest(hash).ok().map(|digest| digest.to_vec())
}

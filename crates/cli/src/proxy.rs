//! `bsse proxy`.

use std::net::{Ipv4Addr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Context, Result};
use bsse_crypto::tls::Acceptor;
use bsse_proxy::{Clients, Options, Proxy, Server};
use clap::Args;

use crate::common::{Common, read_text};

#[derive(Args)]
pub struct Arguments {
    /// HOST:PORT, or a port on loopback
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:5433")]
    listen: String,
    /// Check clients against this file of role:password lines, not on the server's word
    #[arg(long, value_name = "FILE")]
    clients: Option<PathBuf>,
    /// The certificate chain for TLS with clients, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The longest message or COPY row from a client
    #[arg(long, value_name = "MB", default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..=512))]
    max_message: u16,
    /// The most clients at once. Each takes a thread and three file descriptors
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..))]
    max_connections: u16,
}

impl Arguments {
    pub fn run(self, common: &Common) -> Result<()> {
        common.trust("")?.anchor()?;
        let tls = self.tls_cert.zip(self.tls_key).map(|(chain, key)| Acceptor::new(&chain, &key));
        let clients = self.clients.map(|file| read_text(&file)).transpose()?;
        let options = Options {
            server: Server::new(&common.target()?)?,
            trust: common.trust_path()?,
            clients: clients.map(|text| Clients::parse(&text)).transpose()?,
            tls: tls.transpose().context("cannot use --tls-cert and --tls-key")?,
            login: common.applicant()?,
            max_message: usize::from(self.max_message) << 20,
            max_connections: self.max_connections.into(),
        };
        let address = match self.listen.parse() {
            Ok(port) => Some((Ipv4Addr::LOCALHOST, port).into()),
            Err(_) => self.listen.to_socket_addrs().ok().and_then(|mut found| found.next()),
        };
        let address = address.context("--listen takes HOST:PORT or a port")?;
        let is_exposed = !address.ip().is_loopback() && options.tls.is_none();
        let is_unguarded = options.login.is_some() && options.clients.is_none();
        let proxy = Proxy::bind(address, options)?;
        if is_unguarded {
            eprintln!(
                "bsse proxy: warning: without --clients, a server on this host could read the data"
            );
        }
        if is_exposed {
            eprintln!("bsse proxy: warning: without --tls-cert, plaintext crosses the network");
        }
        eprintln!("bsse proxy: listening on {}", proxy.address);
        proxy.run()
    }
}

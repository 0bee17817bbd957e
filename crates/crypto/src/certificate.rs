//! X.509 certificates, as a proof of who someone is.

use openssl::{
    error::ErrorStack,
    hash::MessageDigest,
    nid::Nid,
    pkey::{Id, PKey, PKeyRef, Private},
    sign::{Signer, Verifier},
    stack::Stack,
    x509::{
        X509, X509PurposeId, X509Ref, X509StoreContext,
        store::X509StoreBuilder,
        verify::{X509VerifyFlags, X509VerifyParam},
    },
};

use crate::Forged;

/// OpenSSL's level for 112 bits of security: no SHA-1, and no RSA key under 2,048 bits.
const SECURITY_LEVEL: i32 = 2;

/// The certificate of an authority, root or intermediate.
pub struct Authority(X509);

/// A certificate, the intermediates above it, and its private key.
#[derive(Clone)]
pub struct Holder {
    chain: Vec<X509>,
    key: PKey<Private>,
}

impl Authority {
    /// `None` unless the text holds one certificate, and that is an authority's.
    pub fn from_pem(pem: &[u8]) -> Option<Self> {
        // OpenSSL would ask the process's terminal for the pass phrase of an encrypted block.
        if holds(pem, b"Proc-Type:") {
            return None;
        }
        let [certificate] = X509::stack_from_pem(pem).ok()?.try_into().ok()?;
        // The bindings have no other way to the basic constraints. `admit` checks them properly.
        holds(&certificate.to_text().ok()?, b"CA:TRUE").then_some(Self(certificate))
    }

    /// Undoes [`Authority::to_der`].
    pub fn from_der(der: &[u8]) -> Result<Self, Forged> {
        X509::from_der(der).map(Self).map_err(|_| Forged)
    }

    /// The certificate, as it was signed.
    pub fn to_der(&self) -> Vec<u8> {
        to_der(&self.0)
    }

    /// Its subject's common name, if it has exactly one.
    pub fn name(&self) -> Option<String> {
        common_name(&self.0)
    }

    /// The common name of whoever signed `message`, if `chain` leads from their certificate to this
    /// authority, and all of it is valid now and fit for a TLS client.
    pub fn admit(
        &self,
        chain: &[impl AsRef<[u8]>],
        message: &[u8],
        signature: &[u8],
    ) -> Result<String, Forged> {
        let (leaf, intermediates) = chain.split_first().ok_or(Forged)?;
        let check = || -> Result<_, ErrorStack> {
            let leaf = X509::from_der(leaf.as_ref())?;
            let mut untrusted = Stack::new()?;
            for der in intermediates {
                untrusted.push(X509::from_der(der.as_ref())?)?;
            }
            let is_valid = self.issued(&leaf, &untrusted)? && signed(&leaf, message, signature)?;
            Ok(common_name(&leaf).filter(|_| is_valid))
        };
        check().ok().flatten().ok_or(Forged)
    }

    fn issued(&self, leaf: &X509Ref, intermediates: &Stack<X509>) -> Result<bool, ErrorStack> {
        let mut rules = X509VerifyParam::new()?;
        rules.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
        rules.set_purpose(X509PurposeId::SSL_CLIENT)?;
        rules.set_auth_level(SECURITY_LEVEL);
        let mut store = X509StoreBuilder::new()?;
        store.add_cert(self.0.clone())?;
        store.set_param(&rules)?;
        X509StoreContext::new()?.init(&store.build(), leaf, intermediates, |it| it.verify_cert())
    }
}

impl Holder {
    /// `None` unless `key` is that of the first certificate in `chain`.
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Option<Self> {
        let (chain, key) =
            (X509::stack_from_pem(chain).ok()?, PKey::private_key_from_pem(key).ok()?);
        chain.first()?.public_key().ok()?.public_eq(&key).then_some(Self { chain, key })
    }

    /// The certificates in DER, the holder's own first.
    #[doc(hidden)]
    pub fn chain(&self) -> impl Iterator<Item = Vec<u8>> {
        self.chain.iter().map(|certificate| to_der(certificate))
    }

    /// `None` if the key is of a kind that cannot sign.
    #[doc(hidden)]
    pub fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        let signer = match digest_for(&self.key) {
            Some(digest) => Signer::new(digest, &self.key),
            None => Signer::new_without_digest(&self.key),
        };
        signer.ok()?.sign_oneshot_to_vec(message).ok()
    }
}

fn holds(text: &[u8], words: &[u8]) -> bool {
    text.windows(words.len()).any(|window| window == words)
}

fn signed(by: &X509Ref, message: &[u8], signature: &[u8]) -> Result<bool, ErrorStack> {
    let key = by.public_key()?;
    let mut verifier = match digest_for(&key) {
        Some(digest) => Verifier::new(digest, &key)?,
        None => Verifier::new_without_digest(&key)?,
    };
    verifier.verify_oneshot(signature, message)
}

/// EdDSA does its own hashing.
fn digest_for<T>(key: &PKeyRef<T>) -> Option<MessageDigest> {
    (![Id::ED25519, Id::ED448].contains(&key.id())).then(MessageDigest::sha256)
}

fn common_name(certificate: &X509Ref) -> Option<String> {
    let mut names = certificate.subject_name().entries_by_nid(Nid::COMMONNAME);
    let name = names.next().filter(|_| names.next().is_none())?.data().to_string().ok()?;
    (!name.is_empty() && !name.contains('\0')).then_some(name)
}

fn to_der(certificate: &X509Ref) -> Vec<u8> {
    certificate.to_der().expect("a parsed certificate has an encoding")
}

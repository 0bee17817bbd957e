//! Logins with a certificate, by the library, the proxy and the command.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use bsse_client::{Applicant, Code, Holder, Session, Trust};
use bsse_crypto::Authority;
use bsse_tests::proxy::Proxy;
use bsse_tests::{Database, database, literal, succeed};
use openssl::{
    asn1::Asn1Time,
    ec::{EcGroup, EcKey},
    hash::MessageDigest,
    nid::Nid,
    pkey::{PKey, Private},
    rsa::Rsa,
    x509::{
        X509, X509Name,
        extension::{BasicConstraints, ExtendedKeyUsage},
    },
};

use super::{READ, notes, on_both_channels};

/// A key, and its certificate followed by those above it.
struct Party {
    key: PKey<Private>,
    chain: Vec<X509>,
}

/// What a certificate is to say.
struct Form {
    name: &'static str,
    key: PKey<Private>,
    is_ca: bool,
    /// In days from now.
    valid: [i64; 2],
    for_servers_only: bool,
}

impl Form {
    fn of(name: &'static str) -> Self {
        let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
        let key = EcKey::generate(&curve).unwrap().try_into().unwrap();
        Self { name, key, is_ca: name.ends_with("CA"), valid: [-1, 1], for_servers_only: false }
    }

    /// With no issuer, it signs itself.
    fn issue(self, issuer: Option<&Party>) -> Party {
        let mut name = X509Name::builder().unwrap();
        name.append_entry_by_text("CN", self.name).unwrap();
        let (name, mut it) = (name.build(), X509::builder().unwrap());
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64;
        let [from, to] = self.valid.map(|days| Asn1Time::from_unix(now + days * 86_400).unwrap());
        it.set_version(2).unwrap();
        it.set_subject_name(&name).unwrap();
        it.set_issuer_name(issuer.map_or(&name, |issuer| issuer.chain[0].subject_name())).unwrap();
        it.set_not_before(&from).unwrap();
        it.set_not_after(&to).unwrap();
        it.set_pubkey(&self.key).unwrap();
        if self.is_ca {
            it.append_extension(BasicConstraints::new().critical().ca().build().unwrap()).unwrap();
        }
        if self.for_servers_only {
            it.append_extension(ExtendedKeyUsage::new().server_auth().build().unwrap()).unwrap();
        }
        it.sign(issuer.map_or(&self.key, |issuer| &issuer.key), MessageDigest::sha256()).unwrap();
        let above = issuer.into_iter().flat_map(|issuer| issuer.chain.clone());
        Party { key: self.key, chain: [it.build()].into_iter().chain(above).collect() }
    }
}

impl Party {
    fn certificate(&self) -> String {
        String::from_utf8(self.chain[0].to_pem().unwrap()).unwrap()
    }

    /// The chain without its root, and the key.
    fn pem(&self) -> Vec<u8> {
        let chain = self.chain.iter().take((self.chain.len() - 1).max(1));
        let chain = chain.flat_map(|certificate| certificate.to_pem().unwrap());
        chain.chain(self.key.private_key_to_pem_pkcs8().unwrap()).collect()
    }

    fn holder(&self) -> Holder {
        Holder::from_pem(&self.pem(), &self.pem()).unwrap()
    }

    fn log_in(&self, database: &Database) -> Result<(Session, bsse_tests::Session), Code> {
        let trust = Trust::open(database.cluster().dir().join("trust.toml"), database.name());
        let who = Applicant::Certificate { keyring: "acme".into(), holder: self.holder() };
        let mut sql = super::stored(database);
        let session = Session::login(&mut *sql, &trust, who).map_err(|error| error.code)?;
        session.join(&mut *sql, false).unwrap();
        Ok((session, sql))
    }
}

#[test]
fn only_a_valid_certificate_of_a_trusted_ca_is_admitted() {
    let root = Form::of("Root CA").issue(None);
    let (by_root, middle) =
        (|form: Form| form.issue(Some(&root)), Form::of("Middle CA").issue(Some(&root)));
    let admit = |ca: &Party, party: &Party, signed: &[u8]| {
        let (ca, holder) =
            (Authority::from_pem(ca.certificate().as_bytes()).unwrap(), party.holder());
        ca.admit(&Vec::from_iter(holder.chain()), b"this channel", &holder.sign(signed).unwrap())
            .ok()
    };
    let rsa = |bits| Rsa::generate(bits).unwrap().try_into().unwrap();
    for (ca, party) in [
        (&root, by_root(Form::of("kim"))),
        (&root, by_root(Form { key: rsa(2048), ..Form::of("kim") })),
        (&root, by_root(Form { key: PKey::generate_ed25519().unwrap(), ..Form::of("kim") })),
        (&root, Form::of("kim").issue(Some(&middle))),
        (&middle, Form::of("kim").issue(Some(&middle))),
    ] {
        assert_eq!(admit(ca, &party, b"this channel").as_deref(), Some("kim"));
        assert_eq!(admit(ca, &party, b"another channel"), None);
    }
    let lapsed = by_root(Form { valid: [-2, -1], ..Form::of("Lapsed CA") });
    for (why, party) in [
        ("expired", by_root(Form { valid: [-2, -1], ..Form::of("kim") })),
        ("not yet valid", by_root(Form { valid: [1, 2], ..Form::of("kim") })),
        ("a server's", by_root(Form { for_servers_only: true, ..Form::of("kim") })),
        ("weak", by_root(Form { key: rsa(1024), ..Form::of("kim") })),
        ("self-signed", Form::of("kim").issue(None)),
        ("a namesake's", Form::of("kim").issue(Some(&Form::of("Root CA").issue(None)))),
        ("issued by no CA", Form::of("kim").issue(Some(&by_root(Form::of("lee"))))),
        ("under an expired CA", Form::of("kim").issue(Some(&lapsed))),
    ] {
        assert_eq!(admit(&root, &party, b"this channel"), None, "{why}");
    }
    assert!(Authority::from_pem(by_root(Form::of("kim")).certificate().as_bytes()).is_none());
    assert!(Holder::from_pem(&root.pem(), &middle.pem()).is_none());
}

#[test]
fn holders_log_in_until_they_are_revoked_or_their_ca_is_distrusted() {
    on_both_channels(|database| {
        let (mut owner, ca) = (notes(database), Form::of("Staff CA").issue(None));
        let [kim, lee, ana] = ["kim", "lee", "ana"].map(|name| Form::of(name).issue(Some(&ca)));
        let (pem, refused) = (literal(&ca.certificate()), Some(Code::INVALID_PASSWORD));
        assert_eq!(kim.log_in(database).err(), refused);
        owner.run(&format!("SELECT bsse_trust_ca({pem})"));
        owner.fails(&format!("SELECT bsse_trust_ca({pem}, 'owner')"), "42710");
        let members = owner.rows("SELECT * FROM bsse_members()");
        assert_eq!(members, ["Staff CA|reader|certificate", "ana|owner|password"]);

        let [(session, mut kims), (_, mut lees)] =
            [&kim, &lee].map(|it| it.log_in(database).unwrap());
        assert_eq!(session.member(), "kim");
        assert_eq!(session.search(&mut *kims, "heron", None, None).unwrap().len(), 1);
        // A certificate in an owner's name has its CA's access, not the owner's.
        let (namesake, mut sql) = ana.log_in(database).unwrap();
        let rotation = namesake.amend(&mut *sql, bsse_client::Amendment::RotateKeys);
        assert_eq!(rotation.unwrap_err().code, Code::INSUFFICIENT_PRIVILEGE);

        assert_eq!(owner.value("SELECT bsse_revoke_member('kim')"), "NULL");
        kims.fails(READ, "28000");
        assert_eq!(Form::of("kim").issue(Some(&ca)).log_in(database).err(), refused);
        lees.run(READ);

        assert_eq!(owner.value(&format!("SELECT bsse_distrust_ca({pem})")), "NULL");
        lees.fails(READ, "28000");
        assert_eq!(lee.log_in(database).err(), refused);
        owner.fails(&format!("SELECT bsse_distrust_ca({pem})"), "42704");

        owner.run(&format!("SELECT bsse_trust_ca({pem}, 'owner')"));
        assert_eq!(kim.log_in(database).err(), refused);
        let key = owner.value(&format!("SELECT bsse_distrust_ca({pem})"));
        assert!(key.starts_with("bsse-recovery-"));
    });
}

#[test]
fn the_command_and_the_proxy_log_in_with_a_certificate() {
    let (database, folder) = (database(), tempfile::tempdir().unwrap());
    let ca = Form::of("Staff CA").issue(None);
    notes(&database.sealed()).run(&format!("SELECT bsse_trust_ca({})", literal(&ca.certificate())));
    let file = folder.path().join("kim.pem");
    fs::write(&file, Form::of("kim").issue(Some(&ca)).pem()).unwrap();
    let as_kim = ["--keyring", "acme", "--cert", file.to_str().unwrap()];

    assert_eq!(
        succeed(database.command("bsse").args(["search", "--all", "pike"]).args(as_kim)),
        "2\n"
    );
    let proxy = Proxy::start(Proxy::command(&database).args(as_kim));
    let mut sql = database.through(proxy.port).connect();
    assert_eq!(sql.value("SELECT member FROM bsse_status()"), "kim");
    assert_eq!(sql.value(READ), "a grey heron");
}

//! Managing a keyring: what `bsse_add_member` and its like do, with the secrets sealed.

use bsse_crypto::{Holder, Zeroizing};
use bsse_wire::{
    CertificateProof,
    channel::{Address, Call, KeyringVersion, Outcome},
};

use crate::{
    Access, Amendment, Code, Credentials, Error, MemberInfo, Relay, Secret, Session, Trust,
    channel::Channel,
};

/// Who logs in, and with what.
#[derive(Clone)]
#[non_exhaustive]
pub enum Applicant {
    /// A member with a password.
    Password(Credentials),
    /// Someone with a certificate from a CA that the keyring trusts. Its common name is theirs.
    Certificate {
        /// The keyring's name.
        keyring: String,
        /// The certificate and its key.
        holder: Holder,
    },
}

/// Creates a keyring that refuses direct logins for good, pins it, and returns its recovery key.
pub fn create_keyring(
    relay: &mut impl Relay,
    trust: &Trust,
    owner: &Credentials,
) -> Result<Zeroizing<String>, Error> {
    let channel = Channel::open(relay, &trust.anchor()?)?;
    let (call, seen) = (Call::CreateKeyring(owner.clone()), trust.before_change(&owner.keyring)?);
    let outcome = channel.call(relay, channel.address(&owner.keyring), &call)?;
    conclude(relay, trust, &owner.keyring, seen, outcome, None)?
        .ok_or_else(Error::unexpected_message)
}

/// Makes `owner` an owner of their keyring, with that password, on the word of its recovery key.
pub fn recover(
    relay: &mut impl Relay,
    trust: &Trust,
    recovery_key: &Secret,
    owner: &Credentials,
) -> Result<(), Error> {
    let channel = Channel::open(relay, &trust.anchor()?)?;
    let seen = trust.before_change(&owner.keyring)?;
    let (recovery_key, to) = (recovery_key.clone(), channel.recovery_address(&owner.keyring));
    let call = Call::Recover { recovery_key, owner: owner.clone(), seen: seen.clone() };
    let outcome = channel.call(relay, to, &call)?;
    conclude(relay, trust, &owner.keyring, seen, outcome, None).map(drop)
}

impl Session {
    /// Adds a member with a password.
    pub fn add_member(
        &self,
        relay: &mut impl Relay,
        member: &str,
        password: Secret,
        access: Access,
    ) -> Result<(), Error> {
        self.amend(relay, Amendment::AddMember { member: member.into(), password, access })
            .map(drop)
    }

    /// Puts a member out at once. For an owner, returns the new recovery key.
    pub fn revoke_member(
        &self,
        relay: &mut impl Relay,
        member: &str,
    ) -> Result<Option<Zeroizing<String>>, Error> {
        self.amend(relay, Amendment::RevokeMember { member: member.into() })
    }

    /// Lets the holders of a CA's certificates log in.
    pub fn trust_ca(&self, relay: &mut impl Relay, pem: &str, access: Access) -> Result<(), Error> {
        self.amend(relay, Amendment::TrustCa { pem: pem.into(), access }).map(drop)
    }

    /// Puts them out at once. If they were owners, returns the new recovery key.
    pub fn distrust_ca(
        &self,
        relay: &mut impl Relay,
        pem: &str,
    ) -> Result<Option<Zeroizing<String>>, Error> {
        self.amend(relay, Amendment::DistrustCa { pem: pem.into() })
    }

    /// Changes this member's password, and ends their other sessions.
    pub fn change_password(
        &self,
        relay: &mut impl Relay,
        old: Secret,
        new: Secret,
    ) -> Result<(), Error> {
        self.amend(relay, Amendment::ChangePassword { old, new }).map(drop)
    }

    /// Starts a new key epoch.
    pub fn rotate_keys(&self, relay: &mut impl Relay) -> Result<(), Error> {
        self.amend(relay, Amendment::RotateKeys).map(drop)
    }

    /// Any of those. Returns the new recovery key, if it makes one.
    #[doc(hidden)]
    pub fn amend(
        &self,
        relay: &mut impl Relay,
        amendment: Amendment,
    ) -> Result<Option<Zeroizing<String>>, Error> {
        self.change_keyring(relay, &Call::Amend(amendment))
    }

    /// The members and the trusted CAs, on the worker's word.
    pub fn members(&self, relay: &mut impl Relay) -> Result<Vec<MemberInfo>, Error> {
        match self.channel.call(relay, Address::Session(self.token), &Call::Members)? {
            Outcome::Members(members) => Ok(members),
            _ => Err(Error::unexpected_message()),
        }
    }

    /// Makes a call that may change the keyring's record, which must hold all that is pinned.
    pub(crate) fn change_keyring(
        &self,
        relay: &mut impl Relay,
        call: &Call,
    ) -> Result<Option<Zeroizing<String>>, Error> {
        let seen = self.trust().before_change(self.keyring())?;
        let to = Address::Amendment { token: self.token, seen: seen.clone() };
        let outcome = self.channel.call(relay, to, call)?;
        conclude(relay, self.trust(), self.keyring(), seen, outcome, Some(self))
    }
}

impl Applicant {
    /// The name of the keyring that they log in to.
    pub fn keyring(&self) -> &str {
        match self {
            Self::Password(Credentials { keyring, .. }) | Self::Certificate { keyring, .. } => {
                keyring
            }
        }
    }

    pub(crate) fn login_call(
        &self,
        channel: &Channel,
        seen: Vec<KeyringVersion>,
    ) -> Result<Call, Error> {
        let (keyring, holder) = match self {
            Self::Password(who) => return Ok(Call::Login { credentials: who.clone(), seen }),
            Self::Certificate { keyring, holder } => (keyring.clone(), holder),
        };
        let signature = holder.sign(&channel.challenge(&keyring)).ok_or_else(|| {
            Error::new(Code::INVALID_PARAMETER_VALUE, "the certificate's key cannot sign")
        })?;
        let chain = holder.chain().map(Into::into).collect();
        let proof = CertificateProof { chain, signature: signature.into() };
        Ok(Call::CertificateLogin { keyring, proof, seen })
    }
}

impl From<&Credentials> for Applicant {
    fn from(credentials: &Credentials) -> Self {
        Self::Password(credentials.clone())
    }
}

impl From<&Applicant> for Applicant {
    fn from(applicant: &Self) -> Self {
        applicant.clone()
    }
}

/// Pins the version that a change made, and returns the recovery key or device key that is new.
fn conclude(
    relay: &mut impl Relay,
    trust: &Trust,
    keyring: &str,
    seen: Vec<KeyringVersion>,
    outcome: Outcome,
    session: Option<&Session>,
) -> Result<Option<Zeroizing<String>>, Error> {
    let (version, key, grant) = match outcome {
        Outcome::Done => return Ok(None),
        Outcome::Amended { version, recovery_key, grant } => (version, recovery_key, grant),
        Outcome::DeviceKey { version, key } => (version, Some(key), None),
        _ => return Err(Error::unexpected_message()),
    };
    let mut pin = trust.pin(keyring, seen, version);
    if let (Some(session), Some(grant)) = (session, grant) {
        pin.mover = Some((session.epochs.clone(), session.channel.open_grant(&grant)?));
    }
    relay.pin(pin)?;
    Ok(key.map(|key| String::from_utf8_lossy(&key.0).into_owned().into()))
}

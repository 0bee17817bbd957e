//! Vaults. The proxy makes each request itself, so that it can tell whether the reply answers it.

use bsse_client::{Command, Profile, VAULT_SQL, VaultShape, Visit};
use bsse_value::Kind;
use bsse_wire::Failure;

use super::Connection;
use super::arguments::Arguments;

impl Connection<'_> {
    /// Carries out `bsse_vault`, and returns the reply as `jsonb` prints. The state that it leaves
    /// stays with the transaction until that commits.
    pub(super) fn ask_vault(&mut self, arguments: &Arguments) -> Result<String, Failure> {
        let (session, name) = (self.session()?, arguments.text("name")?);
        let key = (session.keyring().to_owned(), name.to_owned());
        let earlier = self.scope.now.vaults.get(&key).cloned();
        let mut visit = earlier.map_or_else(|| Visit::new(&session, name), Ok)?;
        let mut relay = |message: &[u8]| {
            let message = format!("\\x{}", hex::encode(message));
            let reply = self.pipe.ask_value(VAULT_SQL, &[name, &message, "false"])?;
            Ok(Kind::Bytea.parse(&reply, &self.pipe.codec.settings)?)
        };
        let outcome = visit.request(&session, &mut relay, arguments.text("request")?)?;
        let is_oblivious = visit.is_oblivious();
        self.scope.change().vaults.insert(key, visit);
        if is_oblivious {
            // The server is to see the same whether or not the vault has refused.
            let committed = self.pipe.commit();
            self.end_transaction(committed.is_ok())?;
            committed?;
            if let Err(refusal) = outcome {
                return Err(self.pipe.withhold(refusal));
            }
        }
        let settings = &self.pipe.codec.settings;
        Ok(Kind::Jsonb.print(&Kind::Jsonb.parse(&outcome?, settings)?, settings)?)
    }

    /// Keeps the checkpoints of a transaction that has committed.
    pub(super) fn keep_checkpoints(&mut self) -> Result<(), Failure> {
        let visits = std::mem::take(&mut self.scope.now.vaults);
        visits.into_values().try_for_each(Visit::keep).map_err(|failure| self.pipe.fatal(failure))
    }
}

/// The command for `bsse_create_vault`.
pub fn creation(arguments: &Arguments) -> Result<Command, Failure> {
    let limit = |name| {
        let given = arguments.optional(name)?;
        given.map(|text| text.trim().parse().map_err(|_| arguments.invalid(name))).transpose()
    };
    let limits = [limit("capacity")?, limit("document_size")?, limit("top")?];
    let shape = VaultShape {
        words: arguments.list("words")?,
        filters: arguments.list("filters")?,
        language: arguments.optional("language")?.unwrap_or("simple").to_owned(),
        unaccent: arguments.flag("unaccent", false)?,
        profile: Profile::new(arguments.optional("profile")?.unwrap_or("standard"), limits)?,
    };
    Ok(Command::CreateVault { name: arguments.text("name")?.to_owned(), shape })
}

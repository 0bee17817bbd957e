//! Vaults. The proxy makes each request itself, so that it can tell whether the reply answers it.

use bsse_client::{Command, Profile, Session, VAULT_SQL, VaultShape, Visit};
use bsse_value::Kind;
use bsse_wire::Failure;

use super::Connection;
use super::arguments::Arguments;

/// Takes a sealed call to the worker, and returns its reply.
type Carry<'a> = &'a mut dyn FnMut(&[u8]) -> Result<Vec<u8>, Failure>;

impl Connection<'_> {
    /// Carries out `bsse_vault`, and returns the reply as `jsonb` prints. The state that it leaves
    /// stays with the transaction until that commits.
    pub(super) fn ask_vault(&mut self, arguments: &Arguments) -> Result<String, Failure> {
        let request = arguments.text("request")?;
        let (outcome, is_oblivious) = self.visit(arguments, |visit, session, mut relay| {
            Ok((visit.request(session, &mut relay, request)?, visit.is_oblivious()))
        })?;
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

    /// Carries out `bsse_create_vault`, and has the worker confirm that the server has.
    pub(super) fn create_vault(
        &mut self,
        schema: &str,
        arguments: &Arguments,
    ) -> Result<(), Failure> {
        let (name, shape) = (arguments.text("name")?.to_owned(), shape(arguments)?);
        self.session()?
            .authorize(self.pipe, Command::CreateVault { name, shape: shape.clone() })?;
        self.forward(schema, arguments)?;
        self.visit(arguments, |visit, session, mut relay| {
            visit.require_new(session, &mut relay, &shape)
        })
    }

    /// Keeps the checkpoints of a transaction that has committed.
    pub(super) fn keep_checkpoints(&mut self) -> Result<(), Failure> {
        let visits = std::mem::take(&mut self.scope.now.vaults);
        visits.into_values().try_for_each(Visit::keep).map_err(|failure| self.pipe.fatal(failure))
    }

    /// Goes on with the transaction's visit to the vault that a call names.
    fn visit<T>(
        &mut self,
        arguments: &Arguments,
        ask: impl FnOnce(&mut Visit, &Session, Carry) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (session, name) = (self.session()?, arguments.text("name")?);
        let key = (session.keyring().to_owned(), name.to_owned());
        let earlier = self.scope.now.vaults.get(&key).cloned();
        let mut visit = earlier.map_or_else(|| Visit::new(&session, name), Ok)?;
        let answer = ask(&mut visit, &session, &mut |message| {
            let message = format!("\\x{}", hex::encode(message));
            let reply = self.pipe.ask_value(VAULT_SQL, &[name, &message, "false"])?;
            Ok(Kind::Bytea.parse(&reply, &self.pipe.codec.settings)?)
        })?;
        self.scope.change().vaults.insert(key, visit);
        Ok(answer)
    }
}

fn shape(arguments: &Arguments) -> Result<VaultShape, Failure> {
    let limit = |name| {
        let given = arguments.optional(name)?;
        given.map(|text| text.trim().parse().map_err(|_| arguments.invalid(name))).transpose()
    };
    let limits = [limit("capacity")?, limit("document_size")?, limit("top")?];
    let mut shape = VaultShape::new(&[], &[]);
    shape.words = arguments.list("words")?;
    shape.filters = arguments.list("filters")?;
    shape.language = arguments.optional("language")?.unwrap_or("simple").to_owned();
    shape.unaccent = arguments.flag("unaccent", false)?;
    shape.profile = Profile::new(arguments.optional("profile")?.unwrap_or("standard"), limits)?;
    Ok(shape)
}

//! The newest checkpoints that a client has seen of each table and vault.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Trust;
use crate::{Checkpoint, Code, Error};

/// What a checkpoint is kept for.
#[derive(Debug, Clone, Copy)]
pub enum Subject<'a> {
    /// A table, with its schema, as SQL quotes them.
    Table(&'a str),
    /// A vault.
    Vault(&'a str),
}

/// One keyring's checkpoints, as text, by name. Several for one name have spaces between them.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Kept {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    tables: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    vaults: BTreeMap<String, String>,
}

impl Trust {
    /// The checkpoint that is kept for `subject`; of several, the last to come.
    #[doc(hidden)]
    pub fn checkpoint(&self, keyring: &str, subject: Subject) -> Result<Option<Checkpoint>, Error> {
        Ok(self.checkpoints(keyring, subject)?.pop())
    }

    /// All that are kept for `subject`. See [`Trust::succeed`].
    #[doc(hidden)]
    pub fn checkpoints(&self, keyring: &str, subject: Subject) -> Result<Vec<Checkpoint>, Error> {
        let mut kept = self.kept(keyring)?;
        let (shelf, name) = kept.shelf(subject);
        self.parse_all(shelf.get(name))
    }

    /// Every checkpoint of a table, each with the table's name.
    #[doc(hidden)]
    pub fn table_checkpoints(&self, keyring: &str) -> Result<Vec<(String, Checkpoint)>, Error> {
        let mut all = Vec::new();
        for (table, texts) in self.kept(keyring)?.tables {
            all.extend(self.parse_all(Some(&texts))?.into_iter().map(|one| (table.clone(), one)));
        }
        Ok(all)
    }

    /// Keeps `next`, which has committed, in place of the `ancestors` that the worker found it to have.
    ///
    /// Any that other requests have left meanwhile stay beside it, whatever their numbers: the server
    /// may have answered each from a copy of its own. The next request has the worker check them all.
    #[doc(hidden)]
    pub fn succeed(
        &self,
        keyring: &str,
        subject: Subject,
        ancestors: &[Checkpoint],
        next: Checkpoint,
    ) -> Result<(), Error> {
        self.update(|pins| {
            let (shelf, name) = pins.checkpoints.entry(keyring.into()).or_default().shelf(subject);
            let mut kept = self.parse_all(shelf.get(name))?;
            kept.retain(|kept| *kept != next && !ancestors.contains(kept));
            let texts: Vec<_> = kept.iter().chain([&next]).map(Checkpoint::to_string).collect();
            shelf.insert(name.into(), texts.join(" "));
            Ok(())
        })?
    }

    /// Accepts, as it is next found, the table or vault that a user calls `name`, or all, in one
    /// keyring or in all. Returns their names.
    pub fn forget_checkpoints(
        &self,
        keyring: Option<&str>,
        name: Option<&str>,
    ) -> Result<Vec<String>, Error> {
        let forgotten = self.update(|pins| {
            let mut forgotten = Vec::new();
            let keyrings = pins.checkpoints.iter_mut();
            for (_, kept) in keyrings.filter(|(own, _)| keyring.is_none_or(|k| k == *own)) {
                let is_exact = name.is_some_and(|name| kept.tables.contains_key(name));
                let is_meant = |kept: &String, loosely: bool| {
                    name.is_none_or(|name| name == kept || loosely && may_mean(name, kept))
                };
                let tables = kept.tables.extract_if(.., |table, _| is_meant(table, !is_exact));
                let vaults = kept.vaults.extract_if(.., |vault, _| is_meant(vault, false));
                forgotten.extend(tables.chain(vaults).map(|(name, _)| name));
            }
            forgotten
        })?;
        match name {
            Some(name) if forgotten.is_empty() => {
                Err(Error::new(Code::UNDEFINED_OBJECT, format!("no checkpoint is kept for {name}"))
                    .hint("Name the same database and trust file as the client that was refused."))
            }
            _ => Ok(forgotten),
        }
    }

    fn kept(&self, keyring: &str) -> Result<Kept, Error> {
        Ok(self.pins()?.checkpoints.remove(keyring).unwrap_or_default())
    }

    fn parse_all(&self, texts: Option<&String>) -> Result<Vec<Checkpoint>, Error> {
        texts.into_iter().flat_map(|texts| texts.split(' ')).map(|text| self.parse(text)).collect()
    }

    fn parse(&self, text: &str) -> Result<Checkpoint, Error> {
        text.parse().map_err(|error| self.unusable(error))
    }
}

impl Kept {
    fn shelf<'a>(&mut self, subject: Subject<'a>) -> (&mut BTreeMap<String, String>, &'a str) {
        match subject {
            Subject::Table(name) => (&mut self.tables, name),
            Subject::Vault(name) => (&mut self.vaults, name),
        }
    }
}

/// Whether a user who writes `name` may mean the table whose full name is `table`.
pub(crate) fn may_mean(name: &str, table: &str) -> bool {
    let bare = |name: &str| format!(".{}", name.trim().replace('"', "").to_lowercase());
    bare(table).ends_with(&bare(name))
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::{Subject::*, *};
    use crate::Anchor;

    fn state(number: u8) -> Checkpoint {
        Checkpoint { subject: [1; 16], number: number.into(), leaf: [number; 32] }
    }

    #[test]
    fn each_is_kept_until_it_is_succeeded_or_forgotten() {
        let folder = tempfile::tempdir().unwrap();
        let trust = Trust::open(folder.path().join("trust.toml"), "db");
        trust.set_anchor(Anchor::Pinned("02".repeat(33).parse().unwrap())).unwrap();
        let mail = Table("public.mail");
        thread::scope(|scope| {
            for number in 1..=8 {
                let trust = &trust;
                scope.spawn(move || trust.succeed("acme", mail, &[], state(number)).unwrap());
            }
        });
        assert_eq!(trust.table_checkpoints("acme").unwrap().len(), 8);
        assert_eq!(trust.checkpoint("other", mail), Ok(None));
        assert_eq!(trust.checkpoint("acme", Vault("public.mail")), Ok(None));

        trust.succeed("acme", Table("public.email"), &[], state(1)).unwrap();
        let notes = Vault("notes");
        for (ancestors, next, kept) in [
            (&[][..], 1, &[1][..]),
            (&[1], 3, &[3]),
            (&[1], 2, &[3, 2]),
            (&[3], 4, &[2, 4]),
            (&[2, 4], 4, &[4]),
        ] {
            let states = |numbers: &[u8]| numbers.iter().copied().map(state).collect::<Vec<_>>();
            trust.succeed("acme", notes, &states(ancestors), state(next)).unwrap();
            assert_eq!(trust.checkpoints("acme", notes), Ok(states(kept)));
        }
        assert!(trust.forget_checkpoints(Some("other"), Some("mail")).is_err());
        assert_eq!(trust.forget_checkpoints(None, Some("Mail")).unwrap(), ["public.mail"]);
        assert_eq!(trust.forget_checkpoints(None, None).unwrap(), ["public.email", "notes"]);
    }
}

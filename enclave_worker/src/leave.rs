//! What the server may have the worker do in a sealed session.
//!
//! The server holds the token and can send anything, so each operation needs the client's leave: an
//! intent in a value's header, a command, or an entry in the keyring's record. Decisions are made
//! from headers, before anything is decrypted, so a refusal says nothing of a plaintext. A forged
//! header gets past them and then fails to open.

mod device;

use bsse_wire::{
    Aggregate, Code, ColumnChange, ColumnId, Failure, Fold, HeadlineRequest, IndexDefinition,
    Operation, Pair, Reveal, Term, Test, WriteGoal,
    audit::AuditRequest,
    command::{Command, HeadlineOptions, IndexShape},
    value::{ColumnLabel, Header, Intent, Scope},
};

use crate::session::{Context, Sealed};

/// What a value is to a sealed session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// Data, with the column that it was sealed for and the policy that it is under.
    Stored(Option<ColumnLabel>, Reveal),
    /// Data from a device. A server that has stolen one can make such values of any plaintext, so
    /// they are never tagged, indexed or set beside stored values, and meet probes only by leave.
    Reading,
    /// A probe or query of this session.
    Probe(Intent),
    /// One that this session's client did not seal.
    Expired,
    /// A result.
    Computed,
}

/// Refuses an operation that the session's client has given no leave for. The match has no default,
/// so a new operation does not compile until it has a rule.
pub fn check(context: &Context, operation: &Operation) -> Result<(), Failure> {
    let Some(sealed) = context.sealed() else { return Ok(()) };
    match operation {
        // The key is left out of a description, and what is printed opens for the client alone.
        Operation::Describe | Operation::Print(_) | Operation::PrintEach(_) => Ok(()),
        Operation::Members | Operation::RequireWriter => Ok(()),
        Operation::Amend(_) => Err(no_command("change the keyring's members or keys")),
        // It asks `drop_command`.
        Operation::DropKeyring => Ok(()),
        // Epochs' ids are in every header, and a renewed value is fit for no more than before.
        Operation::Epochs | Operation::Renew(_) => Ok(()),
        Operation::Open(_) => Err(refusal("a sealed session shows the server no plaintext")),
        Operation::Compare(test, pair) => compare(context, *test, pair),
        Operation::Order(pair) => compare(context, Test::Less, pair),
        Operation::Hash(value) => to_hash(context, &Header::parse(value)?.0),
        // It asks `to_compare` or `to_hash` for each value.
        Operation::AskEach(..) => Ok(()),
        Operation::Fold(fold) => aggregate(context, fold),
        // These ask `column_command`, `may_seal_for` and `may_tag`, which do more than refuse.
        Operation::ChangeColumn { .. } | Operation::Reseal(_) | Operation::Tag { .. } => Ok(()),
        Operation::Device(operation) => device::check(context, sealed, operation),
        Operation::CreateVault { name, shape } => {
            let create = Command::CreateVault { name: name.clone(), shape: shape.clone() };
            use_up(sealed, &create, "create a vault")
        }
        Operation::DropVault { name } => {
            use_up(sealed, &Command::DropVault { name: name.clone() }, "drop a vault")
        }
        Operation::AskVault { .. } => Err(no_command("ask a vault")),
        // The client has sealed it whole, and it is accepted once.
        Operation::CallVault { .. } => Ok(()),
        // Its rows come later, and each cell passes `indexable`.
        Operation::Write(request) => {
            index(context, &request.index)?;
            match request.goal {
                WriteGoal::Batch { .. } => Ok(()),
                WriteGoal::Manifest => build(sealed, &request.index),
            }
        }
        Operation::Search(request) => {
            search(context, &request.selection.index, &request.selection.query)
        }
        Operation::Count(selection) => search(context, &selection.index, &selection.query),
        Operation::Headline(request) => {
            search(context, &request.index, &request.query)?;
            headline(sealed, request)
        }
        Operation::Audit(request) => audit(context, request),
        Operation::Settle { index: definition, .. } => index(context, definition),
        // A merge changes no answer, and the server may start one in the background anyway.
        Operation::Merge { index: definition, .. } => index(context, definition),
    }
}

/// Searching an index compares its rows with a query, so only stored values go into one.
pub fn indexable(context: &Context, cell: &Header) -> Result<(), Failure> {
    if matches!(Standing::of(context, cell), Standing::Stored(..)) {
        return Ok(());
    }
    Err(refusal("a sealed session indexes no computed value, probe or device's reading")
        .hint("Read the value, and store it again from the client."))
}

/// Uses up the command for this change to a column. Returns the label that it names, if the
/// keyring binds its columns to labels.
pub fn column_command(
    context: &Context,
    id: ColumnId,
    change: ColumnChange,
) -> Result<Option<ColumnLabel>, Failure> {
    let Some(sealed) = context.sealed() else { return Ok(None) };
    let entry = context.keyring.column(id);
    let label = sealed.take(|command| match (command, change) {
        (&Command::CreateBlindIndex { column, bits, unique }, ColumnChange::Index) => {
            (unique == id.is_unique() && (unique || bits == id.bits())).then_some(column)
        }
        (&Command::DropBlindIndex { column }, ColumnChange::Unindex) => {
            (id.bits() == 0).then_some(column)
        }
        (&Command::Allow { column, reveal }, ColumnChange::Allow(asked)) => {
            (reveal == asked).then_some(column)
        }
        _ => None,
    });
    let label = label.ok_or_else(|| no_command("change a column's blind index or policy"))?;
    // The width of tags is part of the id, which is the server's word.
    if matches!(change, ColumnChange::Allow(_)) && id.bits() != entry.map_or(0, |e| e.id.bits()) {
        return Err(refusal("the column has a blind index that this keyring has not asked for")
            .hint("Call bsse_create_blind_index() for it first."));
    }
    if !context.keyring.is_sealed() {
        return Ok(None);
    }
    let narrows = matches!(change, ColumnChange::Unindex | ColumnChange::Allow(Reveal::Nothing));
    match entry.and_then(|entry| entry.label) {
        Some(bound) if narrows => Ok(Some(bound)),
        Some(bound) if bound != label => Err(refusal(
            "the column got its blind index or policy under another name",
        )
        .hint(
            "Rename it back, or drop its blind index and allow 'nothing' before you start anew.",
        )),
        _ => Ok(Some(label)),
    }
}

/// Uses up the command to drop the keyring.
pub fn drop_command(context: &Context) -> Result<(), Failure> {
    let Some(sealed) = context.sealed() else { return Ok(()) };
    use_up(sealed, &Command::DropKeyring, "drop the keyring")
}

/// Whether a value may get the key, tag and policy of a column.
pub fn may_seal_for(context: &Context, value: &Header, id: ColumnId) -> bool {
    if context.sealed().is_none() {
        return true;
    }
    let Standing::Stored(label, _) = Standing::of(context, value) else { return false };
    let entry = context.keyring.column(id).filter(|entry| entry.id == id);
    entry.is_some_and(|entry| entry.label.is_none() || entry.label == label)
}

/// Whether the server may learn the tag that `probe` would have in a column.
pub fn may_tag(context: &Context, probe: &Header, id: ColumnId) -> bool {
    if context.sealed().is_none() {
        return true;
    }
    let entry = context.keyring.column(id).filter(|entry| entry.id == id);
    entry.is_some_and(|entry| match Standing::of(context, probe) {
        Standing::Probe(Intent::Equality | Intent::Order) => true,
        Standing::Stored(_, reveal) => reveal.min(entry.reveal) >= Reveal::Equality,
        _ => false,
    })
}

impl Standing {
    pub fn of(context: &Context, value: &Header) -> Self {
        match value.scope {
            Scope::Session { .. } => Self::Stored(None, Reveal::Nothing),
            Scope::Device { .. } => Self::Reading,
            Scope::Column { id, label, .. } => {
                let entry = context.keyring.column(ColumnId(id)).filter(|e| e.label == label);
                Self::Stored(label, entry.map_or(Reveal::Nothing, |entry| entry.reveal))
            }
            Scope::Sealed { intent: Intent::Store(label), .. } => {
                Self::Stored(label, Reveal::Nothing)
            }
            Scope::Sealed { intent: Intent::Computed, .. } => Self::Computed,
            Scope::Sealed { salt, intent } if context.is_clients(salt, value.epoch) => {
                Self::Probe(intent)
            }
            Scope::Sealed { .. } => Self::Expired,
        }
    }

    /// In a comparison, a reading is a stored value that no policy covers.
    fn as_operand(self) -> Self {
        if self == Self::Reading { Self::Stored(None, Reveal::Nothing) } else { self }
    }

    fn read(context: &Context, value: &[u8]) -> Result<Self, Failure> {
        Ok(Self::of(context, &Header::parse(value)?.0))
    }
}

fn compare(context: &Context, test: Test, pair: &Pair) -> Result<(), Failure> {
    to_compare(context, test, &Header::parse(&pair.left)?.0, &Header::parse(&pair.right)?.0)
}

/// Refuses a value that the server may not have the hash of.
pub fn to_hash(context: &Context, value: &Header) -> Result<(), Failure> {
    match Standing::of(context, value) {
        _ if context.sealed().is_none() => Ok(()),
        Standing::Probe(Intent::Equality) => Ok(()),
        value => among_stored(value, Reveal::Equality),
    }
}

/// Refuses a comparison that the server may not learn the outcome of.
pub fn to_compare(
    context: &Context,
    test: Test,
    left: &Header,
    right: &Header,
) -> Result<(), Failure> {
    use Standing::{Probe, Stored};
    if context.sealed().is_none() {
        return Ok(());
    }
    let headers = [left, right];
    let [left, right] = headers.map(|header| Standing::of(context, header).as_operand());
    let serves = |intent| match test {
        Test::Equal => matches!(intent, Intent::Equality | Intent::Order),
        Test::Less => intent == Intent::Order,
        Test::Like => intent == Intent::Like,
        Test::ILike => intent == Intent::ILike,
    };
    let needed = match test {
        Test::Equal => Some(Reveal::Equality),
        Test::Less => Some(Reveal::Order),
        Test::Like | Test::ILike => None,
    };
    match (left, right, needed) {
        (Stored(..), Probe(intent), _) | (Probe(intent), Stored(..), Some(_)) if serves(intent) => {
            headers.into_iter().try_for_each(|header| device::comparable(context, header))
        }
        // PostgreSQL turns `x = a AND x = b` into `x = a AND a = b`.
        (Probe(a), Probe(b), Some(Reveal::Equality)) if serves(a) && serves(b) => Ok(()),
        (Stored(..), Stored(..), Some(needed)) => {
            among_stored(left, needed).and_then(|()| among_stored(right, needed))
        }
        (Stored(..), Stored(..), None) => Err(refusal("a sealed session takes no stored pattern")
            .hint("Give the pattern as a constant or parameter.")),
        (Standing::Computed | Standing::Expired, ..) | (_, Stored(..), _) => Err(unfit(left)),
        _ => Err(unfit(right)),
    }
}

/// A sum is sealed and tells the server nothing. An extreme is a comparison among stored values.
fn aggregate(context: &Context, fold: &Fold) -> Result<(), Failure> {
    if matches!(fold.aggregate, Aggregate::Sum | Aggregate::Avg) {
        return Ok(());
    }
    fold.terms.iter().try_for_each(|term| match term {
        Term::Value(value) => among_stored(Standing::read(context, value)?, Reveal::Order),
        Term::Partial(_) => Ok(()),
    })
}

fn among_stored(value: Standing, needed: Reveal) -> Result<(), Failure> {
    let Standing::Stored(_, reveal) = value.as_operand() else { return Err(unfit(value)) };
    if reveal >= needed {
        return Ok(());
    }
    let (what, policy) = match needed {
        Reveal::Order => ("the order of", "order"),
        _ => ("equality among", "equality"),
    };
    Err(refusal(&format!(
        "the column's owner has not allowed the server to learn {what} its values"
    ))
    .hint(format!(
        "Do this in the client, or call bsse_allow(table, column, '{policy}'). That covers the \
             values that a client wrote to the column, and no copies from another."
    )))
}

/// Why a value that is not a stored one cannot be compared so.
fn unfit(value: Standing) -> Failure {
    match value {
        Standing::Computed => refusal("a sealed session compares no computed value")
            .hint("Compare scores, sums, counts and snippets in the client. Order hits by rank."),
        Standing::Expired => expired(),
        _ => refusal("the client did not seal the value for this kind of comparison")
            .hint("Compare the column itself with a constant or parameter."),
    }
}

fn search(context: &Context, definition: &IndexDefinition, query: &[u8]) -> Result<(), Failure> {
    index(context, definition)?;
    match Standing::read(context, query)? {
        Standing::Probe(Intent::Query) => Ok(()),
        _ => Err(expired()),
    }
}

/// A verdict in the clear would reach the client as the server's word.
fn audit(context: &Context, request: &AuditRequest) -> Result<(), Failure> {
    let Some(challenge) = &request.challenge else {
        return Err(refusal("a sealed session gives checkpoints and verdicts to its client alone")
            .hint("Make the call through bsse proxy or the client library, or run bsse verify."));
    };
    request.index.iter().try_for_each(|(definition, _)| index(context, definition))?;
    match Standing::read(context, challenge)? {
        Standing::Probe(Intent::Query) => Ok(()),
        _ => Err(expired()),
    }
}

/// A definition of the server's own could match a query against plaintext of its choice, by calling
/// an encrypted filter column a plain one.
fn index(context: &Context, definition: &IndexDefinition) -> Result<(), Failure> {
    if context.keyring.accepts_index(&definition.into()) {
        return Ok(());
    }
    Err(refusal("no sealed client of this keyring has created a search index like this one").hint(
        "Call bsse_create_search_index() through bsse proxy or the client library. If one of its \
         columns was renamed, drop the index first.",
    ))
}

fn use_up(sealed: &Sealed, wanted: &Command, what: &str) -> Result<(), Failure> {
    sealed.take(|command| (command == wanted).then_some(())).ok_or_else(|| no_command(what))
}

fn build(sealed: &Sealed, definition: &IndexDefinition) -> Result<(), Failure> {
    let create = Command::CreateSearchIndex(IndexShape::from(definition));
    sealed
        .take(|command| (*command == create).then_some(()))
        .or_else(|| sealed.take(|command| (*command == Command::Reindex).then_some(())))
        .ok_or_else(|| no_command("build a search index"))
}

/// The marks become part of a value that the client trusts.
fn headline(sealed: &Sealed, request: &HeadlineRequest) -> Result<(), Failure> {
    let options = HeadlineOptions::from(request);
    if options == HeadlineOptions::default() || sealed.has(&Command::Headline(options)) {
        return Ok(());
    }
    Err(no_command("make headlines with other options than the defaults"))
}

fn expired() -> Failure {
    refusal("the probe or query was not sealed in this session").hint(
        "Prepare the statement again. A sealed session cannot use a constant that an earlier one \
         left in a view or policy.",
    )
}

fn no_command(what: &str) -> Failure {
    refusal(&format!("a sealed session needs its client's command to {what}")).hint(
        "Make the call through bsse proxy, with constant arguments, or authorize it with the \
         client library first.",
    )
}

fn refusal(message: &str) -> Failure {
    Failure::new(Code::INSUFFICIENT_PRIVILEGE, message)
}

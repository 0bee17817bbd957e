//! Routes one connection's requests.

use std::time::Duration;

use bsse_search::{MergeMode, analysis::Analyzer};
use bsse_wire::{Failure, Operation, Presentation, Reply, Request, Secret, value::Value};

use crate::{
    access, aggregate,
    channel::{self, Carrier},
    column, compare, device, epoch,
    keyring::Channel,
    leave,
    line::Line,
    members,
    peer::Peer,
    print, search,
    session::{Context, Presented, Session},
    vault,
    worker::Worker,
};

/// Serves requests until the peer goes.
pub fn serve(worker: &Worker, line: Line) {
    let mut connection = Connection { worker, peer: Peer::new(line), context: None };
    while let Some(request) = connection.peer.request() {
        let outcome = connection.handle(request);
        connection.peer.end(outcome);
    }
}

struct Connection<'a> {
    worker: &'a Worker,
    peer: Peer,
    /// What the peer last presented.
    context: Option<Presented>,
}

impl Connection<'_> {
    fn handle(&mut self, request: Request) -> Result<Reply, Failure> {
        let worker = self.worker;
        match request {
            Request::Describe => Ok(Reply::Worker {
                version: env!("CARGO_PKG_VERSION").to_owned(),
                attestation: worker.platform.attestation().to_owned(),
                analyzer_version: Analyzer::VERSION,
            }),
            Request::CreateKeyring(owner) => {
                let created = worker.gate()?.create(&owner, Channel::Direct)?;
                Ok(Reply::Created {
                    id: created.version.id,
                    record: created.record.into(),
                    recovery_key: created.recovery_key.expect("a new keyring has one"),
                })
            }
            Request::Recover { recovery_key, owner, record } => {
                let record = record.as_ref().map(|record| &record[..]);
                members::recover(worker, record, &recovery_key, &owner, Channel::Direct, &[])
                    .map(|next| Reply::Record(next.record.into()))
            }
            Request::Login { credentials, record, role, idle_seconds } => {
                let record = record.as_ref().map(|record| &record[..]);
                let member = worker.gate()?.log_in(record, &credentials, Channel::Direct)?;
                let idle = Duration::from_secs(idle_seconds.into());
                worker.sessions.open(Session::new(member, role, idle)).map(Reply::Token)
            }
            Request::Relay { message, record, role, idle_seconds } => {
                let record = record.as_ref().map(|record| &record[..]);
                let idle_limit = Duration::from_secs(idle_seconds.into());
                channel::relay(worker, &message, &Carrier { record, role: &role, idle_limit })
            }
            Request::Logout { token, role } => {
                worker.sessions.close(&token, &role);
                Ok(Reply::Done)
            }
            Request::InSession { presented, operation } => {
                if let Some(presented) = presented {
                    self.present(&presented)?;
                }
                let context = self.context.as_ref().and_then(Presented::resume);
                let context = context.ok_or_else(Failure::session_ended)?;
                operate(worker, &mut self.peer, &context, operation)
            }
            Request::BackgroundMerge { token, record, index, state } => {
                let session = worker.sessions.for_merge(&token)?;
                let keyring = session.keyring(worker.key.get()?, &record)?;
                let mode = MergeMode::Background;
                search::merge(worker, &mut self.peer, &keyring, &index, &state, mode)
            }
        }
    }

    fn present(&mut self, presented: &Presentation) -> Result<(), Failure> {
        self.context = None;
        let session = self.worker.sessions.find(&presented.token, &presented.role)?;
        let keyring = session.keyring(self.worker.key.get()?, &presented.record)?;
        self.context = Some(Presented::new(&session, &keyring));
        Ok(())
    }
}

fn operate(
    worker: &Worker,
    peer: &mut Peer,
    context: &Context,
    operation: Operation,
) -> Result<Reply, Failure> {
    context.keyring.require(access::for_operation(&operation))?;
    leave::check(context, &operation)?;
    match operation {
        Operation::Describe => Ok(Reply::Session(context.describe())),
        Operation::Members => context.keyring.members(worker.key.get()?).map(Reply::Members),
        Operation::RequireWriter => Ok(Reply::Done),
        Operation::Amend(amendment) => members::amend(worker, context, &amendment).map(|next| {
            Reply::Amended { record: next.record.into(), recovery_key: next.recovery_key }
        }),
        Operation::DropKeyring => members::drop_keyring(worker, context).map(|()| Reply::Done),
        Operation::Open(value) => {
            let value = Value::parse(&value)?;
            let key = context.keyring.key_of(&value.header)?;
            let plain = Secret(value.open(&key)?);
            Ok(Reply::Plaintext { plain, key: value.header.key_name().map(|_| (&key).into()) })
        }
        Operation::Print(value) => print::print(context, &value),
        Operation::PrintEach(values) => print::print_each(context, &values),
        Operation::ChangeColumn { column, change } => {
            column::change(worker, context, column, change)
        }
        Operation::Reseal(values) => column::reseal(context, &values),
        Operation::Renew(values) => epoch::renew(context, &values),
        Operation::Epochs => Ok(Reply::Epochs(context.keyring.epoch_ids())),
        Operation::Tag { column, probe } => column::tag(context, column, &probe),
        Operation::Device(operation) => device::operate(worker, context, operation),
        Operation::Compare(test, pair) => compare::test(context, test, &pair),
        Operation::Order(pair) => compare::order(context, &pair),
        Operation::Hash(value) => compare::hash(context, &value),
        Operation::AskEach(question, values) => compare::ask_each(context, &question, &values),
        Operation::Fold(fold) => aggregate::fold(context, &fold),
        Operation::CreateVault { name, shape } => {
            vault::create(worker, peer, context, name, &shape)
        }
        Operation::DropVault { name } => vault::drop(worker, peer, context, &name),
        Operation::AskVault { name, request } => vault::ask(worker, peer, context, &name, &request),
        Operation::CallVault { name, message } => {
            vault::call(worker, peer, context, &name, &message)
        }
        Operation::Write(request) => search::write(worker, peer, context, request),
        Operation::Search(request) => search::search(worker, peer, context, &request),
        Operation::Count(selection) => search::count(worker, peer, context, &selection),
        Operation::Audit(request) => search::audit(worker, peer, context, &request),
        Operation::Settle { index, state } => {
            search::merge(worker, peer, &context.keyring, &index, &state, MergeMode::Background)
        }
        Operation::Headline(request) => search::headline(context, &request),
        Operation::Merge { index, state } => {
            search::merge(worker, peer, &context.keyring, &index, &state, MergeMode::Full)
        }
    }
}

//! What each member may have the worker do, on direct and sealed connections alike.
//!
//! No match here has a default, so a new request does not compile until it has a rule. For a sealed
//! client's commands, the rules are [`Command::access`](bsse_wire::command::Command::access).

use bsse_wire::{
    Access::{self, Owner, Reader, Writer},
    Amendment, ColumnChange, Operation,
    device::DeviceOperation,
};

pub fn for_operation(operation: &Operation) -> Access {
    match operation {
        Operation::Describe | Operation::Members => Reader,
        Operation::Open(_) | Operation::Print(_) | Operation::Tag { .. } => Reader,
        Operation::Compare(..) | Operation::Order(_) | Operation::Hash(_) => Reader,
        Operation::PrintEach(_) | Operation::AskEach(..) | Operation::Fold(_) => Reader,
        Operation::Epochs | Operation::Renew(_) => Reader,
        Operation::Audit(_) => Reader,
        Operation::Settle { .. } => Writer,
        Operation::Search(_) | Operation::Count(_) | Operation::Headline(_) => Reader,
        Operation::RequireWriter => Writer,
        Operation::Reseal(_) | Operation::Write(_) | Operation::Merge { .. } => Writer,
        Operation::CreateVault { .. } | Operation::DropVault { .. } => Writer,
        // Whether it writes shows only once it is opened.
        Operation::AskVault { .. } | Operation::CallVault { .. } => Reader,
        Operation::ChangeColumn { change, .. } => match change {
            ColumnChange::Index | ColumnChange::Unindex => Writer,
            ColumnChange::Allow(_) => Owner,
        },
        Operation::Device(operation) => match operation {
            DeviceOperation::Create(_) | DeviceOperation::Change { .. } => Owner,
            DeviceOperation::List | DeviceOperation::Trapdoors { .. } => Reader,
            DeviceOperation::HasWord { .. } => Reader,
        },
        Operation::Amend(amendment) => for_amendment(amendment),
        Operation::DropKeyring => Owner,
    }
}

pub fn for_amendment(amendment: &Amendment) -> Access {
    match amendment {
        Amendment::ChangePassword { .. } => Reader,
        Amendment::AddMember { .. } | Amendment::RevokeMember { .. } => Owner,
        Amendment::TrustCa { .. } | Amendment::DistrustCa { .. } => Owner,
        Amendment::RotateKeys => Owner,
    }
}

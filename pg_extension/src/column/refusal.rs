//! The refusals that must come before a statement writes anything. The rest, and all the messages,
//! are in `sql/95-refusals.sql`.

use pgrx::{pg_extern, pg_sys::Oid};

use crate::pg::{
    call::{Call, Dynamic},
    ddl::{self, Use},
    spi,
    types::Type,
};

/// An index is in the catalog, and about to be built.
pub fn before_index_build(index: Oid) {
    spi::execute("SELECT bsse.check_index($1)", &[&index]);
}

/// Fires as each DDL statement starts. That also loads the library, and so its hook on indexes.
#[pg_extern]
fn before_ddl(call: Call) -> Dynamic {
    ddl::uses_of_encrypted_columns(call, |how, column| {
        let what = match how {
            Use::TypeChange => "type change",
            Use::IndexExpression => "index",
            Use::IndexPredicate => "predicate",
            Use::Generation => "generated column",
            Use::PartitionKey => "partition key",
        };
        spi::execute("SELECT bsse.refuse($1, format('column %I', $2))", &[&what, &column]);
    })
}

/// A dropped column has no type.
#[pg_extern]
fn holds_ciphertext(ty: Oid) -> bool {
    ty != Oid::INVALID && Type::of(ty).holds_ciphertext()
}

#[pg_extern]
fn needs_keys(expression: &str) -> bool {
    ddl::needs_keys(expression)
}

//! Decides which parts of a SQL statement must be sealed.
//!
//! The server cannot be asked which values are secret, since it could lie. So [`analyse`] parses
//! the text with PostgreSQL's own grammar and follows every literal and parameter to the place
//! where it is used, knowing only a pinned [`Catalog`]. The answer is a [`Plan`] or a [`Refusal`].
//! Values are replaced where they stand; the tree is never printed back.
//!
//! ```
//! use std::collections::HashMap;
//! use bsse_rewrite::{Catalog, Context, Refusal, analyse};
//!
//! let (catalog, prepared) = (Catalog::default(), HashMap::new());
//! let context = Context { catalog: &catalog, prepared: &prepared, standard_strings: true, parameters: None };
//! let plan = analyse("CREATE TABLE t (a text, b bsse_text); INSERT INTO t VALUES ('x', 'y')", &context)?;
//! let sent = plan.statements[1].render(|_| Ok::<_, Refusal>("...".to_owned()))?;
//! assert_eq!(sent, "INSERT INTO t VALUES ('x', '...'::bsse_text)");
//! # Ok::<(), Refusal>(())
//! ```

mod action;
mod analyser;
mod catalog;
mod flow;
mod message;
mod plan;
mod refusal;
mod scope;
mod source;
mod tree;

pub use action::{Action, Argument, Call, Copy, Format, Prepared, Transaction};
pub use catalog::{Catalog, Field, Layout, Table};
pub use message::{Context, analyse};
pub use plan::{
    ColumnName, Intent, Literal, Origin, Parameter, Plan, Slot, Statement, standard_pattern,
};
pub use refusal::Refusal;

#[cfg(test)]
mod tests;

//! What PostgreSQL values mean, outside PostgreSQL.
//!
//! The worker and the proxy handle plaintext where they cannot call the server, yet must order,
//! read and print it as the server would. The *plaintext* of a value is the binary send format
//! of its type, with text in UTF-8, and a [`Kind`] says which type that is.
//!
//! ```
//! use bsse_value::{Kind, Settings};
//!
//! let settings = Settings::default();
//! let short = Kind::Numeric.parse("1.5", &settings)?;
//! let long = Kind::Numeric.parse("15.00e-1", &settings)?;
//! assert_eq!(Kind::Numeric.print(&long, &settings)?, "1.500");
//! assert_eq!(Kind::Numeric.sort_key(&short)?, Kind::Numeric.sort_key(&long)?);
//! # Ok::<(), bsse_value::Error>(())
//! ```
//!
//! Every answer is PostgreSQL 15's or an [`Error`]. Where the server accepts more than this crate
//! does, such as `'tomorrow'` or a hexadecimal float, the answer is an error and never a guess.

mod accumulator;
mod bytes;
mod calendar;
mod compare;
mod convert;
mod datetime;
mod error;
mod filter;
mod float;
mod inet;
mod interval;
mod io;
mod jsonb;
mod kind;
mod like;
mod numeric;
mod settings;
mod sort_key;
mod text;
mod value;
mod zone;

pub use accumulator::Accumulator;
pub use error::Error;
pub use filter::Span;
pub use kind::Kind;
pub use like::like;
pub use settings::Settings;
pub use sort_key::{integer_key, integer_of_key};

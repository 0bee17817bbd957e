//! The glue to PostgreSQL's C interface, and the only `unsafe` code in bsse.
//!
//! All of it runs on the backend's one thread. A call into PostgreSQL that raises an error unwinds.
//! Guards release nothing while unwinding: aborting the transaction does, and a second error would
//! abort the process.

pub mod aggregate;
pub mod background;
pub mod call;
pub mod datum;
pub mod ddl;
pub mod error;
mod executor;
mod hashing;
pub mod invalidation;
pub mod lock;
pub mod log;
pub mod lookup;
pub mod nested;
pub mod opclass;
pub mod operator;
pub mod output;
mod passing;
pub mod planner;
pub mod relation;
pub mod rewrite;
pub mod rows;
pub mod scan;
pub mod scope;
pub mod set;
pub mod settings;
pub mod socket;
pub mod spi;
pub mod transaction;
pub mod types;
mod version;
mod writes;

use std::ffi::{CStr, CString, c_char};

use pgrx::pg_guard;

#[pg_guard]
extern "C-unwind" fn _PG_init() {
    // With RUST_BACKTRACE set, pgrx's hook would add a backtrace to every error's DETAIL.
    std::panic::set_hook(Box::new(|_| {}));
    ddl::install();
    executor::install();
    hashing::install();
    invalidation::install();
    log::install();
    settings::install();
    transaction::install();
    writes::install();
}

/// Text that came from PostgreSQL or from our own source, and so holds no NUL.
fn c_string(text: &str) -> CString {
    CString::new(text).expect("SQL text holds no NUL")
}

/// # Safety
/// `text` is null or points to a C string.
unsafe fn owned(text: *const c_char) -> Option<String> {
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

//! Raises a [`Failure`] as a PostgreSQL error.

use bsse_wire::{Code, Failure};
use pgrx::{PgLogLevel, PgSqlErrorCode, pg_sys::panic::ErrorReport};

/// Ends the statement with `failure`, and keeps the statement out of the server's log.
#[track_caller]
pub fn raise(failure: Failure) -> ! {
    super::log::conceal();
    let mut report = ErrorReport::new(sqlstate(failure.code), failure.message, "bsse");
    if let Some(hint) = failure.hint {
        report = report.set_hint(hint);
    }
    report.report(PgLogLevel::ERROR);
    unreachable!("an ERROR does not return")
}

/// Tells the client, whatever `client_min_messages` says.
pub fn inform(message: &'static str, detail: String) {
    let code = PgSqlErrorCode::ERRCODE_SUCCESSFUL_COMPLETION;
    ErrorReport::new(code, message, "bsse").set_detail(detail).report(PgLogLevel::INFO);
}

pub trait OrRaise<T> {
    fn or_raise(self) -> T;
}

impl<T, E: Into<Failure>> OrRaise<T> for Result<T, E> {
    #[track_caller]
    fn or_raise(self) -> T {
        match self {
            Ok(value) => value,
            Err(error) => raise(error.into()),
        }
    }
}

/// Unwraps an argument that must not be NULL.
#[track_caller]
pub fn required<T>(argument: Option<T>, name: &str) -> T {
    let failure = || Failure::new(Code::NULL_VALUE_NOT_ALLOWED, format!("{name} must not be null"));
    argument.ok_or_else(failure).or_raise()
}

/// PostgreSQL packs a SQLSTATE into six bits a character.
fn sqlstate(code: Code) -> PgSqlErrorCode {
    code.0.iter().rev().fold(0, |all, &c| all << 6 | i32::from(c.wrapping_sub(b'0') & 63)).into()
}

pub(super) fn code(sqlstate: PgSqlErrorCode) -> Code {
    Code(std::array::from_fn(|i| b'0' + (sqlstate as i32 >> (6 * i) & 63) as u8))
}

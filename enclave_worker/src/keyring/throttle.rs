//! Slows the guessing of passwords.
//!
//! Attempts on one name take turns, and past a few failures each waits. None is refused for what
//! went before, so the right password always gets in. Names share a fixed table by a salted hash,
//! whether they exist or not.

use std::{
    thread,
    time::{Duration, Instant},
};

use bsse_crypto::{random, sha256};
use bsse_wire::{Code, Failure, Id};
use parking_lot::Mutex;

/// Each failure is a debt of this much time.
const COST: Duration = Duration::from_secs(3);

/// A debt of up to this many failures delays nothing.
const FREE_FAILURES: u32 = 10;

/// How long an attempt waits for its turn, so that abandoned ones do not pile up.
const PATIENCE: Duration = Duration::from_secs(60);

const SLOTS: usize = 1 << 14;

pub struct Throttle {
    salt: [u8; 16],
    slots: Vec<Mutex<Debt>>,
    patience: Duration,
}

/// When the failures so far will have been paid for.
#[derive(Clone, Copy)]
struct Debt(Instant);

impl Default for Throttle {
    fn default() -> Self {
        let none = Debt(Instant::now());
        let slots = (0..SLOTS).map(|_| Mutex::new(none)).collect();
        Self { salt: random(), slots, patience: PATIENCE }
    }
}

impl Throttle {
    /// Runs `check` in its turn. A success forgives nothing, or a busy member would let a guesser
    /// start afresh with each login.
    pub fn attempt<T>(
        &self,
        keyring: Id,
        member: &str,
        check: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut debt = self.slot(keyring, member).try_lock_for(self.patience).ok_or_else(|| {
            Failure::new(Code::TOO_MANY_CONNECTIONS, "too many logins are waiting under this name")
                .hint("Try again. Someone may be guessing the password.")
        })?;
        thread::sleep(debt.delay(Instant::now()));
        let outcome = check();
        if outcome.as_ref().is_err_and(|failure| failure.code == Code::INVALID_PASSWORD) {
            debt.add(Instant::now());
        }
        outcome
    }

    fn slot(&self, keyring: Id, member: &str) -> &Mutex<Debt> {
        let [high, low, ..] = sha256(&[&self.salt, &keyring, member.as_bytes()]);
        &self.slots[usize::from(u16::from_be_bytes([high, low])) % SLOTS]
    }
}

impl Debt {
    fn delay(self, now: Instant) -> Duration {
        self.0.saturating_duration_since(now).saturating_sub(COST * FREE_FAILURES)
    }

    fn add(&mut self, now: Instant) {
        self.0 = self.0.max(now) + COST;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keyring::member::wrong_password;

    #[test]
    fn a_guesser_gets_a_few_tries_and_then_one_for_each_wait() {
        let start = Instant::now();
        let (mut now, mut debt) = (start, Debt(start));
        for failures in 0..1000u32 {
            assert!(debt.delay(now) <= COST);
            now += debt.delay(now);
            assert_eq!(now - start, COST * failures.saturating_sub(FREE_FAILURES));
            debt.add(now);
        }
        assert_eq!(debt.delay(now + COST), Duration::ZERO);
    }

    #[test]
    fn a_login_that_does_not_get_its_turn_gives_up() {
        let throttle = Throttle { patience: Duration::from_millis(1), ..Throttle::default() };
        let attempt = || throttle.attempt([1; 16], "ana", || Ok(()));
        let refusal = throttle.attempt([1; 16], "ana", attempt).unwrap_err();
        assert_eq!(refusal.code, Code::TOO_MANY_CONNECTIONS);
        assert_eq!(attempt(), Ok(()));
    }

    #[test]
    fn only_a_wrong_password_changes_the_debt() {
        let throttle = Throttle::default();
        let paid_at = || throttle.slot([1; 16], "ana").lock().0;
        let before = paid_at();
        throttle.attempt([1; 16], "ana", || Err::<(), _>(wrong_password())).unwrap_err();
        let after = paid_at();
        assert!(after >= before + COST);
        throttle.attempt([1; 16], "ana", || Ok(())).unwrap();
        throttle.attempt([1; 16], "ana", || Err::<(), _>(Failure::session_ended())).unwrap_err();
        assert_eq!(paid_at(), after);
    }
}

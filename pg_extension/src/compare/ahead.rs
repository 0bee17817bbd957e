//! Compares and hashes a sealed session's values in batches, ahead of the scan that yields them.
//!
//! An operator that is given a value straight from a scan takes a window of that column: the value
//! and those that the scan will come to next. The worker then answers each question for the whole
//! window at once. An answer is a fact about ciphertexts, so a wrong guess at what comes next costs
//! only time. Where there is none, the operator asks of its value alone, and raises any error then.

use std::{cell::Cell, collections::HashMap};

use bsse_wire::{
    Bytes, MAX_BATCH, Operation, Question, Reply, Test, Token,
    value::{Header, Intent, Scope},
};
use foldhash::fast::RandomState;

use super::cache::fingerprint;
use crate::{
    keyring,
    pg::{
        operator::{Argument, work_mem},
        scan::{Source, SourceId},
        transaction,
    },
    session::Session,
    worker::unexpected,
};

/// Enough for the candidates of a lookup, and little to waste on a scan that stops at once.
const FIRST_ROWS: usize = 64;
const FEWEST_ROWS: usize = 8;

/// About how many answers the worker gives in the time of one round trip.
const ANSWERS_A_TRIP: usize = 16;

/// How many bytes of values a window holds, and the longest probe that is tried on them.
const WINDOW_LEN: usize = 256 << 10;
const PROBE_LEN: usize = 4 << 10;

/// How many windows are kept. The one that was used longest ago gives way.
const WINDOWS: usize = 8;

thread_local! {
    /// Out of here while in use, since the worker is asked meanwhile.
    static KEPT: Cell<Option<Box<Windows>>> = const { Cell::new(None) };
}

struct Windows {
    /// The answers hold for this session and [generation](keyring::generation).
    under: (Token, u64),
    /// The last to be used comes first.
    list: Vec<Window>,
}

struct Window {
    source: SourceId,
    /// How many rows it was to span.
    rows: usize,
    values: Vec<Bytes>,
    /// Places in `values`, by fingerprint.
    places: HashMap<u64, usize, RandomState>,
    /// By place. A question is not asked of the values that the scan has left behind.
    answers: HashMap<Question, Vec<Option<u32>>, RandomState>,
    answers_size: usize,
    /// How many answers have spared a round trip.
    used: usize,
}

/// The outcome, if one operand is a probe and the other comes from a scan.
pub fn test(session: Session, test: Test, left: &Argument, right: &Argument) -> Option<bool> {
    if left.plain().is_some() || right.plain().is_some() {
        return None;
    }
    let (value, probe, probe_is_left) = [(left, right, false), (right, left, true)]
        .into_iter()
        .find(|(_, probe, _)| is_probe(session, probe.stored()))?;
    let probe = probe.stored().to_vec().into();
    answer(session, Question::Compare { test, probe, probe_is_left }, value).map(|bit| bit == 1)
}

/// The hash, if the value comes from a scan.
pub fn hash(session: Session, value: &Argument) -> Option<u32> {
    answer(session, Question::Hash, value)
}

fn answer(session: Session, question: Question, value: &Argument) -> Option<u32> {
    let under = (session.token(), keyring::generation());
    let kept = KEPT.take().filter(|windows| windows.under == under);
    let mut windows = kept.unwrap_or_else(|| {
        transaction::when_generation_ends(|| KEPT.set(None));
        Box::new(Windows { under, list: Vec::new() })
    });
    let answer = windows
        .recall(&question, value.stored())
        .unwrap_or_else(|| windows.around(session, value)?.ask(session, question, value.stored()));
    KEPT.set(Some(windows));
    answer
}

impl Windows {
    /// `None` if the question has not been asked of the value.
    fn recall(&mut self, question: &Question, stored: &[u8]) -> Option<Option<u32>> {
        let (at, answer) = self.list.iter().enumerate().find_map(|(at, window)| {
            let place = window.place_of(stored)?;
            Some((at, window.answers.get(question)?[place]))
        })?;
        self.list[..=at].rotate_right(1);
        self.list[0].used += usize::from(answer.is_some());
        Some(answer)
    }

    /// The window of the value's scan, moved on if it does not hold the value.
    fn around(&mut self, session: Session, value: &Argument) -> Option<&mut Window> {
        let stored = value.stored();
        let source = is_own(session, stored).then(|| Source::of(value))??;
        let at = self.list.iter().position(|window| window.source == source.id());
        let window = match at.map(|at| self.list.remove(at)) {
            Some(window) if window.place_of(stored).is_some() => window,
            last => {
                let rows = last.map_or(FIRST_ROWS, |last| last.next_rows());
                Window::read(session, &source, stored, rows)
            }
        };
        self.list.truncate(WINDOWS - 1);
        self.list.insert(0, window);
        self.list.first_mut()
    }
}

impl Window {
    fn read(session: Session, source: &Source, first: &[u8], rows: usize) -> Self {
        let (mut values, mut len) = (vec![Bytes::from(first.to_vec())], first.len());
        source.read_ahead(rows - 1, |stored| {
            if is_own(session, stored) {
                values.push(stored.to_vec().into());
                len += stored.len();
            }
            len < WINDOW_LEN
        });
        // Of several copies of a value, the last has every answer that the others have.
        let places = values.iter().enumerate().map(|(place, value)| (fingerprint(value), place));
        let (places, answers) = (places.collect(), HashMap::default());
        Self { source: source.id(), rows, values, places, answers, answers_size: 0, used: 0 }
    }

    fn place_of(&self, stored: &[u8]) -> Option<usize> {
        self.places.get(&fingerprint(stored)).copied().filter(|&place| self.values[place] == stored)
    }

    fn ask(&mut self, session: Session, question: Question, stored: &[u8]) -> Option<u32> {
        let first = self.values.iter().position(|value| value == stored)?;
        let asked = &self.values[first..];
        if asked.len() == 1 || self.answers_size > work_mem() {
            return None;
        }
        let mut answers = vec![None; first];
        match session.call(Operation::AskEach(question.clone(), asked.to_vec())) {
            Reply::Answers(more) if more.len() == asked.len() => answers.extend(more),
            _ => unexpected(),
        }
        if let Question::Compare { probe, .. } = &question {
            self.answers_size += probe.len();
        }
        self.answers_size += size_of_val(&answers[..]);
        self.answers.entry(question).insert_entry(answers).get()[first]
    }

    /// Windows grow while they pay, and shrink when other conditions leave out most of their rows
    /// or when a long `IN` list's answers would not fit in memory.
    fn next_rows(&self) -> usize {
        let questions = self.answers.len().max(1);
        let worthwhile = ANSWERS_A_TRIP * self.used / questions;
        let affordable = work_mem() / 2 / (questions * size_of::<Option<u32>>());
        worthwhile.min(affordable).min(4 * self.rows).clamp(FEWEST_ROWS, MAX_BATCH)
    }
}

fn is_own(session: Session, stored: &[u8]) -> bool {
    Header::parse(stored).is_ok_and(|(header, _)| header.keyring == session.keyring())
}

fn is_probe(session: Session, stored: &[u8]) -> bool {
    use Intent::{Equality, ILike, Like, Order};
    stored.len() <= PROBE_LEN
        && Header::parse(stored).is_ok_and(|(header, _)| {
            header.keyring == session.keyring()
                && matches!(
                    header.scope,
                    Scope::Sealed { intent: Equality | Order | Like | ILike, .. }
                )
        })
}

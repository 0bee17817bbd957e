//! Finds the column that a name in a query means, or the one it probably meant.

use icu_casemap::CaseMapper;
use unicode_normalization::UnicodeNormalization;

use super::Schema;
use super::cursor::Text;
use crate::analysis::unicode::{Class, class};

/// PostgreSQL's names are shorter; the rest of a longer one is not worth comparing.
const LONGEST_NAME: usize = 64;

/// An indexed column: a words column, a filter column or both.
#[derive(Clone, Copy)]
pub(super) struct Column<'a> {
    pub name: &'a str,
    pub words: Option<usize>,
    pub filter: Option<usize>,
}

impl<'a> Schema<'a> {
    /// The column of exactly that name; failing that, for an unquoted name, the only one that
    /// differs from it just in case.
    pub(super) fn column(&self, label: &Text) -> Option<Column<'a>> {
        let exact = self.names().find(|name| name.nfc().eq(label.value.nfc()));
        let name = exact.or_else(|| {
            let wanted = caseless(&label.value);
            let mut alike = self.names().filter(|name| !label.quoted && caseless(name) == wanted);
            alike.next().filter(|&first| alike.all(|other| other == first))
        })?;
        Some(Column {
            name,
            words: self.words.iter().position(|other| other == name),
            filter: self.filter_names().position(|other| other == name),
        })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.words.iter().map(String::as_str).chain(self.filter_names())
    }

    pub(super) fn filter_names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.filters.iter().map(|(name, _)| name.as_str())
    }
}

/// Whether unquoted text before a colon is meant as a name, unlike the `10` of `10:30`. Dots and
/// hyphens count so that `mail.subject:` and `sent-at:` are errors, not fruitless phrases.
pub(super) fn looks_like_name(text: &str) -> bool {
    text.starts_with(|c: char| c == '_' || c.is_alphabetic())
        && text.chars().all(|c| class(c) != Class::Separator || "_$.-".contains(c))
}

/// A column's name as a query must write it.
pub(super) fn spelling(name: &str) -> String {
    if looks_like_name(name) && name != "sort" {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""))
    }
}

/// Of `names`, the one that the fewest slips of the hand would turn into `typed`.
pub(super) fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let letters = |name| caseless(name).chars().take(LONGEST_NAME).collect::<Vec<_>>();
    let typed = letters(typed);
    names.min_by_key(|name| {
        let name = letters(name);
        // An abbreviation is a likelier slip than its distance suggests.
        (!name.starts_with(&typed), distance(&typed, &name))
    })
}

fn caseless(name: &str) -> String {
    CaseMapper::new().fold_string(name).nfc().collect()
}

/// Counts insertions, deletions, replacements and swaps of neighbours.
fn distance(a: &[char], b: &[char]) -> usize {
    let mut cost = vec![vec![0; b.len() + 1]; a.len() + 1];
    for i in 0..=a.len() {
        for j in 0..=b.len() {
            cost[i][j] = if i == 0 || j == 0 {
                i + j
            } else {
                let replace = cost[i - 1][j - 1] + usize::from(a[i - 1] != b[j - 1]);
                replace.min(cost[i - 1][j] + 1).min(cost[i][j - 1] + 1)
            };
            if i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1] {
                cost[i][j] = cost[i][j].min(cost[i - 2][j - 2] + 1);
            }
        }
    }
    cost[a.len()][b.len()]
}

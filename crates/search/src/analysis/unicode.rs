//! What analysis needs to know about characters, from pinned Unicode 18 tables.

use std::iter::once;

use icu_casemap::CaseMapper;
use icu_properties::props::{
    ChangesWhenNfkcCasefolded, GeneralCategory, GeneralCategoryGroup, Script, VariationSelector,
};
use icu_properties::{CodePointMapData, CodePointSetData};
use unicode_normalization::char::{canonical_combining_class, decompose_compatible};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use super::unaccent::unaccent;

/// The part that a normalised character plays.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    /// Ends a word.
    Separator,
    /// A letter, mark or digit: runs of them are words.
    Joining,
    /// The same in a script without spaces: a word by itself.
    Unspaced,
}

/// Which spellings count as the same.
#[derive(Clone, Copy, Debug)]
pub(super) struct Folding {
    /// `I` pairs with `ı`, and `İ` with `i`.
    pub turkic: bool,
    pub unaccent: bool,
}

impl Folding {
    /// Calls `each` with the normal form of `cluster`: one character and those after it for which
    /// [`starts_cluster`] is false.
    pub fn fold(self, cluster: &str, mut each: impl FnMut(char)) {
        let mut emit = |c| {
            if self.unaccent { unaccent(c, &mut each) } else { each(c) }
        };
        let mut chars = cluster.chars();
        match (chars.next(), chars.next()) {
            (Some('I'), None) if self.turkic => emit('ı'),
            (Some(c), None) if c.is_ascii() => emit(c.to_ascii_lowercase()),
            (Some(c), None) if is_folded(c) => emit(c),
            _ => self.fold_decomposed(cluster).nfc().for_each(emit),
        }
    }

    /// Unicode's compatibility caseless form (definition D146). It folds twice because
    /// decomposing can bring out capitals, as in `™`.
    fn fold_decomposed(self, cluster: &str) -> String {
        let case = CaseMapper::new();
        let mut text: String = cluster.chars().filter(|&c| !is_selector(c)).nfd().collect();
        for _ in 0..2 {
            if self.turkic {
                // The second spelling is what software that knows no Turkish lowers `İ` to.
                text = text.replace("I\u{307}", "i").replace("i\u{307}", "i").replace('I', "ı");
            }
            text = case.fold_string(&text).nfkd().collect();
        }
        text
    }
}

/// Whether text can be cut before `c` and the two parts normalised apart.
pub(super) fn starts_cluster(c: char) -> bool {
    if c.is_ascii() {
        return true;
    }
    let mut first = None;
    decompose_compatible(c, |part| first = first.or(Some(part)));
    let first = first.unwrap_or(c);
    canonical_combining_class(first) == 0
        && is_nfc_quick(once(first)) == IsNormalized::Yes
        && !is_selector(c)
}

pub(crate) fn class(c: char) -> Class {
    const WORD: GeneralCategoryGroup = GeneralCategoryGroup::Letter
        .union(GeneralCategoryGroup::Mark)
        .union(GeneralCategoryGroup::Number);
    if !WORD.contains(category(c)) {
        Class::Separator
    } else if is_unspaced(c) {
        Class::Unspaced
    } else {
        Class::Joining
    }
}

pub(crate) fn is_mark(c: char) -> bool {
    GeneralCategoryGroup::Mark.contains(category(c))
}

fn category(c: char) -> GeneralCategory {
    CodePointMapData::new().get(c)
}

pub(super) fn script(c: char) -> Script {
    CodePointMapData::new().get(c)
}

fn is_unspaced(c: char) -> bool {
    // Signs such as `ー` serve several of these scripts, so Unicode assigns them to none.
    matches!(c, '\u{3000}'..='\u{30ff}')
        || matches!(
            script(c),
            Script::Han
                | Script::Hiragana
                | Script::Katakana
                | Script::Bopomofo
                | Script::Yi
                | Script::Tangut
                | Script::Nushu
                | Script::Thai
                | Script::Lao
                | Script::Khmer
                | Script::Myanmar
                | Script::TaiLe
                | Script::NewTaiLue
                | Script::TaiTham
                | Script::TaiViet
                | Script::Ahom
                | Script::Balinese
                | Script::Javanese
                | Script::Buginese
        )
}

fn is_folded(c: char) -> bool {
    !CodePointSetData::new::<ChangesWhenNfkcCasefolded>().contains(c)
}

/// Variation selectors only choose a glyph. Kept as the marks they formally are, the one that ends
/// many an emoji would stick to the next word.
fn is_selector(c: char) -> bool {
    CodePointSetData::new::<VariationSelector>().contains(c)
}

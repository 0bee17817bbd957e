//! Removes accents from Latin and Greek letters, much as PostgreSQL's `unaccent` does.
//!
//! Marks that spell a different sound stay: Indic and Thai vowel signs, Japanese voicing marks,
//! the breve of `й`.

use icu_properties::props::Script;
use unicode_normalization::char::decompose_canonical;

use super::unicode::script;

/// Calls `each` with what is left of `c`, which is case-folded and composed.
pub(super) fn unaccent(c: char, each: &mut impl FnMut(char)) {
    let mut bare = |c| match plain_spelling(c) {
        Some(spelling) => spelling.chars().for_each(&mut *each),
        None => each(c),
    };
    if matches!(script(c), Script::Latin | Script::Greek) {
        decompose_canonical(c, bare);
    } else {
        bare(c);
    }
}

/// Accents themselves, and the letters whose stroke or hook no decomposition removes.
fn plain_spelling(c: char) -> Option<&'static str> {
    Some(match c {
        '\u{300}'..='\u{36f}'
        | '\u{1ab0}'..='\u{1aff}'
        | '\u{1dc0}'..='\u{1dff}'
        | '\u{20d0}'..='\u{20ff}'
        | '\u{fe20}'..='\u{fe2f}' => "",
        'ⱥ' => "a",
        'æ' => "ae",
        'ƀ' | 'ɓ' | 'ƃ' => "b",
        'ƈ' | 'ȼ' | 'ɕ' => "c",
        'ð' | 'đ' | 'ɖ' | 'ɗ' | 'ƌ' | 'ȡ' => "d",
        'ɛ' | 'ɇ' => "e",
        'ƒ' => "f",
        'ǥ' | 'ɠ' | 'ɡ' => "g",
        'ħ' | 'ɦ' => "h",
        'ƕ' => "hv",
        'ı' | 'ɨ' | 'ɩ' | 'ɪ' => "i",
        'ȷ' | 'ɉ' | 'ʝ' => "j",
        'ƙ' => "k",
        'ł' | 'ƚ' | 'ɫ' | 'ɬ' | 'ɭ' | 'ȴ' => "l",
        'ɱ' => "m",
        'ŋ' | 'ɲ' | 'ƞ' | 'ɳ' | 'ȵ' => "n",
        'ø' => "o",
        'œ' => "oe",
        'ƣ' => "oi",
        'ƥ' | 'ᵽ' => "p",
        'ĸ' | 'ʠ' => "q",
        'ɍ' | 'ɽ' => "r",
        'ȿ' | 'ʂ' => "s",
        'ŧ' | 'ƫ' | 'ƭ' | 'ʈ' | 'ȶ' | 'ⱦ' => "t",
        'þ' => "th",
        'ʉ' => "u",
        'ʋ' => "v",
        'ƴ' | 'ɏ' => "y",
        'ƶ' | 'ȥ' | 'ɀ' | 'ʐ' | 'ʑ' => "z",
        'ё' => "е",
        _ => return None,
    })
}

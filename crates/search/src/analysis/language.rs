//! The names that `language =>` takes: PostgreSQL's, and Snowball's for the languages it lacks.

use frostem::Algorithm;

use super::AnalyzerError;

pub(super) const LANGUAGES: &[(&str, Option<Algorithm>)] = &[
    ("simple", None),
    ("arabic", Some(Algorithm::Arabic)),
    ("armenian", Some(Algorithm::Armenian)),
    ("basque", Some(Algorithm::Basque)),
    ("catalan", Some(Algorithm::Catalan)),
    ("czech", Some(Algorithm::Czech)),
    ("danish", Some(Algorithm::Danish)),
    ("dutch", Some(Algorithm::Dutch)),
    ("english", Some(Algorithm::English)),
    ("esperanto", Some(Algorithm::Esperanto)),
    ("estonian", Some(Algorithm::Estonian)),
    ("finnish", Some(Algorithm::Finnish)),
    ("french", Some(Algorithm::French)),
    ("german", Some(Algorithm::German)),
    ("greek", Some(Algorithm::Greek)),
    ("hindi", Some(Algorithm::Hindi)),
    ("hungarian", Some(Algorithm::Hungarian)),
    ("indonesian", Some(Algorithm::Indonesian)),
    ("irish", Some(Algorithm::Irish)),
    ("italian", Some(Algorithm::Italian)),
    ("lithuanian", Some(Algorithm::Lithuanian)),
    ("nepali", Some(Algorithm::Nepali)),
    ("norwegian", Some(Algorithm::Norwegian)),
    ("persian", Some(Algorithm::Persian)),
    ("polish", Some(Algorithm::Polish)),
    ("portuguese", Some(Algorithm::Portuguese)),
    ("romanian", Some(Algorithm::Romanian)),
    ("russian", Some(Algorithm::Russian)),
    ("serbian", Some(Algorithm::Serbian)),
    ("sesotho", Some(Algorithm::Sesotho)),
    ("spanish", Some(Algorithm::Spanish)),
    ("swedish", Some(Algorithm::Swedish)),
    ("tamil", Some(Algorithm::Tamil)),
    ("turkish", Some(Algorithm::Turkish)),
    ("ukrainian", Some(Algorithm::Ukrainian)),
    ("yiddish", Some(Algorithm::Yiddish)),
];

pub(super) fn stemmer(language: &str) -> Result<Option<Algorithm>, AnalyzerError> {
    LANGUAGES
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(language))
        .map(|&(_, stemmer)| stemmer)
        .ok_or(AnalyzerError::Language)
}

pub(super) fn choices() -> String {
    let names: Vec<_> = LANGUAGES.iter().map(|&(name, _)| name).collect();
    names.join(", ")
}
